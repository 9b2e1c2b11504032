apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: eyescribe
resources:
  - ../../base
components:
  - ../../components/s3-store # leave out for a store of your own
images:
  - name: eyescribe
    newName: eyescribe # with your registry in front
    newTag: 0.1.0-cpu
transformers:
  - ../../base/same-cluster
