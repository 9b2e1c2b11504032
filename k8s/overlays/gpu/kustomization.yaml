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
    newTag: 0.1.0-cuda
patches:
  - target: {kind: RayCluster}
    path: gpu-workers.yaml
  # The searches around the published sizes.
  - target: {kind: RayJob, name: tune-cmn}
    patch: |
      - {op: replace, path: /spec/entrypoint, value: eyescribe tune cmn-gpu}
  - target: {kind: RayJob, name: tune-r2gen}
    patch: |
      - {op: replace, path: /spec/entrypoint, value: eyescribe tune r2gen-gpu}
  - target: {kind: RayJob, name: tune-keyword-fusion}
    patch: |
      - {op: replace, path: /spec/entrypoint, value: eyescribe tune keyword-fusion-gpu}
transformers:
  - ../../base/same-cluster
