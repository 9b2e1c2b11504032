# The whole platform on one server. In this folder:
#
#   ./setup.sh FOLDER && docker compose up --detach --wait
name: eyescribe

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]

x-eyescribe: &eyescribe
  <<: *service
  image: eyescribe:0.1.0-cpu
  init: true
  cap_drop: [ALL]

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${SECRET_AWS_ACCESS_KEY_ID:?run ./setup.sh first}
  AWS_SECRET_ACCESS_KEY: ${SECRET_AWS_SECRET_ACCESS_KEY:?}

x-storage: &storage
  <<: *keys
  EYESCRIBE_STORAGE: s3://eyescribe/storage
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1

services:
  postgres:
    <<: *service
    image: postgres:18.6
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${SECRET_POSTGRES_PASSWORD:?}
    volumes: [database:/var/lib/postgresql]

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed, server]
    command: # k8s/components/s3-store/seaweedfs.yaml gives the reasons
      - -dir=/data
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.garbageThreshold=1e-12
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *keys
    volumes: [storage:/data]
    stop_grace_period: 30s

  mlflow:
    <<: *eyescribe
    depends_on: [postgres, s3]
    command:
      - bash
      - -c
      - |
        until python -c "import boto3; s3 = boto3.client('s3')
        s3.list_buckets()['Buckets'] or s3.create_bucket(Bucket='eyescribe')"; do sleep 2; done
        until mlflow db upgrade "$$MLFLOW_BACKEND_STORE_URI"; do sleep 2; done
        printf '%s\n' '[mlflow]' default_permission=READ admin_username=eyescribe \
            auth_cache_ttl_seconds=60 "database_uri=$$MLFLOW_BACKEND_STORE_URI" \
            > "$$MLFLOW_AUTH_CONFIG_PATH"
        exec mlflow server --host=0.0.0.0 --workers=2 --app-name=basic-auth --no-serve-artifacts \
            --default-artifact-root="$$EYESCRIBE_STORAGE/artifacts" \
            --allowed-hosts='mlflow:5000,localhost:*,127.0.0.1:*'
    environment:
      <<: *storage
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow@postgres:5432/mlflow
      PGPASSWORD: ${SECRET_POSTGRES_PASSWORD:?}
      MLFLOW_AUTH_CONFIG_PATH: /tmp/mlflow-auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${SECRET_MLFLOW_PASSWORD:?}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${SECRET_MLFLOW_SESSION_KEY:?}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
    ports: ["127.0.0.1:5000:5000"]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:5000/health"]
      start_period: 5m

  # One Ray node, which trains and also serves every @champion.
  ray:
    <<: *eyescribe
    build: {context: .., dockerfile: k8s/Dockerfile}
    depends_on: [mlflow]
    command:
      - bash
      - -c
      - |
        # Its port is published to this machine alone, so nothing crosses a network.
        sed 's/host: 127.0.0.1/host: 0.0.0.0/; s/behind_proxy: false/behind_proxy: true/' \
            jobs/serve.yaml > /tmp/serve.yaml
        until sleep 5 && serve deploy /tmp/serve.yaml 2> /tmp/serve.log; do :; done &
        exec ray start --head --block --dashboard-host=0.0.0.0 --object-store-memory=2000000000
    environment:
      <<: *storage
      MLFLOW_TRACKING_URI: http://mlflow:5000
      MLFLOW_TRACKING_USERNAME: eyescribe
      MLFLOW_TRACKING_PASSWORD: ${SECRET_MLFLOW_PASSWORD:?}
      EYESCRIBE_PSEUDONYM_KEY: ${SECRET_PSEUDONYM_KEY:?}
      EYESCRIBE_SERVE_TOKEN: ${SECRET_SERVE_TOKEN:?}
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${SECRET_RAY_AUTH_TOKEN:?}
      RAY_ADDRESS: 127.0.0.1:6379
    shm_size: 4gb # Ray's object store; a container has 64 MB otherwise
    volumes:
      - {type: bind, source: "${FILES:?}", target: /files, read_only: true}
    ports: ["127.0.0.1:8265:8265", "127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8000/healthz"]
      start_period: 5m

volumes:
  database:
  storage:
