# One SeaweedFS pod, for a site that has no S3 store.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - seaweedfs.yaml
  - network-policy.yaml
patches:
  - path: create-bucket.yaml
