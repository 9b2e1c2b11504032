# A pilot with your hospital's archive, as in docs/pilot.md. Put its address in both other files.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
patches:
  - target: {kind: RayService}
    path: service.yaml
