apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {eyescribe/role: mlflow}
  ports:
    - {name: http, port: 5000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate} # the old release must not run on a migrated schema
  selector:
    matchLabels: {eyescribe/role: mlflow}
  template:
    metadata:
      labels: {eyescribe/role: mlflow}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set MLFLOW_PORT, which MLflow reads, to an address
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: migrate
          image: eyescribe
          command: [mlflow, db, upgrade, $(MLFLOW_BACKEND_STORE_URI)]
          env:
            - &database
              name: MLFLOW_BACKEND_STORE_URI
              value: postgresql+psycopg://mlflow@postgres:5432/mlflow
            - &database-password
              name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: postgres, key: password}}
          resources: &resources
            requests: {cpu: 500m, memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: mlflow
          image: eyescribe
          command: [mlflow, server]
          args:
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --app-name=basic-auth
            - --no-serve-artifacts
            - --default-artifact-root=$(EYESCRIBE_STORAGE)/artifacts
            # MLflow matches the Host header with its port. The last two are for port-forward.
            - "--allowed-hosts=mlflow,mlflow:5000,\
              mlflow.$(NAMESPACE),mlflow.$(NAMESPACE):5000,\
              mlflow.$(NAMESPACE).svc,mlflow.$(NAMESPACE).svc:5000,\
              mlflow.$(NAMESPACE).svc.cluster.local,mlflow.$(NAMESPACE).svc.cluster.local:5000,\
              localhost:*,127.0.0.1:*"
          envFrom:
            - configMapRef: {name: storage}
            - secretRef: {name: s3}
          env:
            - *database
            - *database-password
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: MLFLOW_AUTH_CONFIG_PATH, value: /etc/mlflow/mlflow-auth.ini}
            - name: MLFLOW_AUTH_ADMIN_PASSWORD
              valueFrom: {secretKeyRef: {name: mlflow, key: password}}
            - name: MLFLOW_FLASK_SERVER_SECRET_KEY
              valueFrom: {secretKeyRef: {name: mlflow, key: session_key}}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - {name: MLFLOW_ENABLE_AI_GATEWAY, value: "false"}
          ports:
            - {name: http, containerPort: 5000}
          startupProbe:
            httpGet: &health {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          resources: *resources
          securityContext: *unprivileged
          volumeMounts:
            - {name: auth, mountPath: /etc/mlflow, readOnly: true}
      volumes:
        - name: auth
          configMap: {name: mlflow-auth}
