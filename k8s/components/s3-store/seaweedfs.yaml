apiVersion: v1
kind: Service
metadata:
  name: s3
spec:
  selector: {eyescribe/role: s3}
  ports:
    - {name: s3, port: 8333}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: s3
spec:
  serviceName: s3
  selector:
    matchLabels: {eyescribe/role: s3}
  template:
    metadata:
      labels: {eyescribe/role: s3}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seaweedfs
          image: chrislusf/seaweedfs:4.18
          command: [weed, server]
          args:
            - -dir=/data
            - -ip=127.0.0.1 # master, volume server and filer ask for no key
            - -master.telemetry=false
            # Every 15 minutes it rewrites the volumes with this share of deleted bytes. By default
            # that is 30%, which would leave a withdrawn patient's images on the disk.
            - -master.garbageThreshold=1e-12
            - -master.volumeSizeLimitMB=1024
            - -volume.max=0 # as many as the disk holds
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port=8333
            - -s3.port.iceberg=0
          envFrom:
            - secretRef: {name: s3} # without keys, SeaweedFS would let anyone in
          ports:
            - {name: s3, containerPort: 8333}
          startupProbe:
            httpGet: &health {path: /healthz, port: s3}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe: {httpGet: *health, timeoutSeconds: 5}
          livenessProbe: {httpGet: *health, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
