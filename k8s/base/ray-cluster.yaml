# For imports and everyday commands. Each sweep gets a cluster of its own with this same spec.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: eyescribe
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token, secretName: ray}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    # Kubernetes does not restart this sidecar, and it exits if the API server is out of reach.
    args: ["until $KUBERAY_GEN_AUTOSCALER_START_CMD; do sleep 15; done"]
    idleTimeoutSeconds: 300 # longer than the gap between two trials
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {cpu: 500m, memory: 512Mi}
    securityContext: &unprivileged
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      dashboard-host: 0.0.0.0
      object-store-memory: "1073741824"
    template:
      metadata:
        labels: {eyescribe/role: training}
      spec:
        enableServiceLinks: false
        securityContext: &non-root
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: eyescribe
            envFrom: &storage
              - configMapRef: {name: storage}
              - secretRef: {name: s3}
            env: &tracking
              - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              - {name: MLFLOW_TRACKING_USERNAME, value: eyescribe}
              - name: MLFLOW_TRACKING_PASSWORD
                valueFrom: {secretKeyRef: {name: mlflow, key: password}}
              - name: EYESCRIBE_PSEUDONYM_KEY
                valueFrom: {secretKeyRef: {name: pseudonyms, key: key}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            # 2 GiB, 1 GiB for each of 8 trials under Ray Train, the object store, and 1 GiB to spare.
            resources:
              requests: {cpu: "1", memory: 12Gi}
              limits: {cpu: "4", memory: 12Gi}
            securityContext: *unprivileged
            volumeMounts:
              - {name: files, mountPath: /files}
        volumes:
          - name: files # what is to be imported; it goes with the pod
            emptyDir: {sizeLimit: 50Gi}
  workerGroupSpecs:
    - groupName: workers
      minReplicas: 0
      maxReplicas: 4
      rayStartParams:
        object-store-memory: "4294967296"
      template:
        metadata:
          labels: {eyescribe/role: training}
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *non-root
          containers:
            - name: ray
              image: eyescribe
              envFrom: *storage
              env: *tracking
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
              securityContext: *unprivileged
