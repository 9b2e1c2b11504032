# For Ray's pods and MLflow, with the keys in the Secret `s3`. Running pods do not see a change.
apiVersion: v1
kind: ConfigMap
metadata:
  name: storage
data:
  EYESCRIBE_STORAGE: s3://eyescribe/storage
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
