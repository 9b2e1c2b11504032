# An overlay lists this again, so that its patches to the RayCluster reach the sweeps.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: same-cluster
replacements:
  - source: {kind: RayCluster, name: eyescribe, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
        options: {create: true}
  - source: {kind: RayJob, name: tune-cmn, fieldPath: spec.submitterPodTemplate}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.submitterPodTemplate]
        options: {create: true}
