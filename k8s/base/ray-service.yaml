# Serves every @champion, on a cluster of its own so that no sweep can starve it.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: reports
spec:
  serveConfigV2: |
    http_options:
      host: 0.0.0.0
      port: 8000
      request_timeout_s: 720
    applications:
      - name: eyescribe
        route_prefix: /
        import_path: eyescribe.serving.application:build
        args:  # the settings of `eyescribe serve`
          cpus: 1
          min_replicas: 1
          max_replicas: 4
          behind_proxy: true # kubectl's port-forward, or your Ingress, which must have TLS
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token, secretName: ray}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      # Kubernetes does not restart this sidecar, and it exits if the API server is out of reach.
      args: ["until $KUBERAY_GEN_AUTOSCALER_START_CMD; do sleep 15; done"]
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
          labels: {eyescribe/role: serving}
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
              env: &tracking-and-token
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
                - {name: MLFLOW_TRACKING_USERNAME, value: eyescribe}
                - name: MLFLOW_TRACKING_PASSWORD
                  valueFrom: {secretKeyRef: {name: mlflow, key: password}}
                - name: EYESCRIBE_PSEUDONYM_KEY
                  valueFrom: {secretKeyRef: {name: pseudonyms, key: key}}
                - name: EYESCRIBE_SERVE_TOKEN
                  valueFrom: {secretKeyRef: {name: serve, key: token}}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                requests: {cpu: "1", memory: 6Gi}
                limits: {cpu: "2", memory: 6Gi}
              securityContext: *unprivileged
    workerGroupSpecs:
      # One replica a pod, as KubeRay counts a worker without any as not ready.
      - groupName: replicas
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams:
          num-cpus: "1"
          object-store-memory: "1073741824"
        template:
          metadata:
            labels: {eyescribe/role: serving}
          spec:
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext: *non-root
            containers:
              - name: ray
                image: eyescribe
                envFrom: *storage
                env: *tracking-and-token
                ports:
                  - {name: serve, containerPort: 8000}
                resources:
                  requests: {cpu: "1", memory: 6Gi}
                  limits: {cpu: "2", memory: 6Gi}
                securityContext: *unprivileged
