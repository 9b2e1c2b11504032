apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: eyescribe
resources:
  - namespace.yaml
  - storage.yaml
  - postgres.yaml
  - mlflow.yaml
  - ray-cluster.yaml
  - sweeps.yaml
  - ray-service.yaml
  - network-policies.yaml
configMapGenerator:
  - name: mlflow-auth
    files: [mlflow-auth.ini]
transformers:
  - same-cluster
