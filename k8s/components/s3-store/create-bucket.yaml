# In MLflow's pod and not a Job, so that it is tried until the store is up, however long that takes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  template:
    spec:
      initContainers:
        - name: create-bucket
          image: eyescribe
          command:
            - python
            - -c
            - |
              import os
              import boto3

              bucket = os.environ["EYESCRIBE_STORAGE"].split("/")[2]
              s3 = boto3.client("s3")
              if bucket not in [each["Name"] for each in s3.list_buckets()["Buckets"]]:
                  s3.create_bucket(Bucket=bucket)
          envFrom:
            - configMapRef: {name: storage}
            - secretRef: {name: s3}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
