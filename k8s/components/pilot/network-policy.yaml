apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: archive
spec:
  podSelector:
    matchLabels: {eyescribe/role: serving}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 192.0.2.10/32} # the archive's own address
      ports:
        - {port: 443}
