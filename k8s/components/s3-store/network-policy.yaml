apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
spec:
  podSelector:
    matchLabels: {eyescribe/role: s3}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: eyescribe/role, operator: In, values: [training, serving, mlflow]}
      ports:
        - {port: 8333}
