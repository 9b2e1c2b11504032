# Suspended, since there is no data yet: start-sweep.sh runs a copy. same-cluster/ gives each the
# spec of ray-cluster.yaml, and the first one's submitter.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune-cmn
spec:
  entrypoint: eyescribe tune cmn
  suspend: true
  backoffLimit: 2 # a new cluster resumes the sweep from S3
  preRunningDeadlineSeconds: 1800
  activeDeadlineSeconds: 604800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  # KubeRay's own submitter would not meet the namespace's security level.
  submitterPodTemplate:
    metadata:
      labels: {eyescribe/role: submitter}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: submitter
          image: eyescribe
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune-r2gen
spec:
  entrypoint: eyescribe tune r2gen
  suspend: true
  backoffLimit: 2
  preRunningDeadlineSeconds: 1800
  activeDeadlineSeconds: 604800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune-keyword-fusion
spec:
  entrypoint: eyescribe tune keyword-fusion
  suspend: true
  backoffLimit: 2
  preRunningDeadlineSeconds: 1800
  activeDeadlineSeconds: 604800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
