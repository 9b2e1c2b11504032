# Nothing comes in. Out goes only DNS, and traffic within the namespace that its receiver admits.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector: {}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
# Any port: Ray's workers, Gloo and NCCL choose their own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: training
spec:
  podSelector:
    matchLabels: {eyescribe/role: training}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {eyescribe/role: training}
    - from:
        - podSelector:
            matchLabels: {eyescribe/role: submitter}
      ports:
        - {port: 8265}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: serving
spec:
  podSelector:
    matchLabels: {eyescribe/role: serving}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {eyescribe/role: serving}
    - from:
        - namespaceSelector:
            matchLabels: {eyescribe/client: "true"}
      ports:
        - {port: 8000}
---
# KubeRay asks a head's dashboard and Serve proxy, and a head's autoscaler asks the API server.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ray-heads
spec:
  podSelector:
    matchLabels: {ray.io/node-type: head}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ray-system}
      ports:
        - {port: 8265}
        - {port: 8000}
  egress:
    - to: # narrow these to what `kubectl -n default get endpointslice kubernetes` shows
        - ipBlock: {cidr: 10.0.0.0/8}
        - ipBlock: {cidr: 172.16.0.0/12}
        - ipBlock: {cidr: 192.168.0.0/16}
        - ipBlock: {cidr: 100.64.0.0/10}
      ports:
        - {port: 443}
        - {port: 6443} # kubeadm, kind, k3s, RKE2 and OpenShift
        - {port: 8443} # minikube
        - {port: 16443} # MicroK8s
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow
spec:
  podSelector:
    matchLabels: {eyescribe/role: mlflow}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: eyescribe/role, operator: In, values: [training, serving]}
      ports:
        - {port: 5000}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {eyescribe/role: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {eyescribe/role: mlflow}
      ports:
        - {port: 5432}
