# The application of jobs/deploy.py, for `serve deploy jobs/serve.yaml` or a RayService.
# Storage, MLflow and the token come from the cluster's environment.
http_options:
  host: 127.0.0.1  # any other needs EYESCRIBE_SERVE_TOKEN, and TLS here or in a proxy
  port: 8000
  request_timeout_s: 720
applications:
  - name: eyescribe
    route_prefix: /
    import_path: eyescribe.serving.application:build
    args:  # the settings of `eyescribe serve`
      batch_size: 16
      max_replicas: 2
      behind_proxy: false
