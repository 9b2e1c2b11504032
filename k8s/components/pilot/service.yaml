- op: replace
  path: /spec/serveConfigV2
  value: |
    http_options:
      host: 0.0.0.0
      port: 8000
      request_timeout_s: 720
    applications:
      - name: eyescribe
        route_prefix: /
        import_path: eyescribe.serving.application:build
        args:
          cpus: 1
          min_replicas: 1
          max_replicas: 4
          models: [clinic-best@champion]
          archive: https://pacs.example.org/dicom-web
          modality: OP
          behind_proxy: true # your Ingress, which must have TLS
# The gateway may run in any serving pod, so each gets the archive's credentials.
- op: add
  path: /spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/envFrom/-
  value: {secretRef: {name: archive}}
- op: add
  path: /spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/envFrom/-
  value: {secretRef: {name: archive}}
