# One image for Ray and for MLflow, on CPUs and GPUs. From the top of the checkout:
#
#   docker build -f k8s/Dockerfile -t eyescribe:0.1.0-cpu .
#
# It has one stage and no cache mounts, so that any builder can build it.

ARG PYTHON_IMAGE=python:3.11-slim-bookworm
FROM ${PYTHON_IMAGE}

# KubeRay's probes run bash and wget. METEOR needs Java, figures a Chinese font, and Triton gcc.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash wget default-jre-headless fonts-wqy-microhei gcc libc6-dev libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*
# A named user, since `promote` records who ran it. Commands write their pages into /app, and a
# volume that is mounted on /files takes that folder's owner.
RUN useradd --create-home --uid 1000 --user-group eyescribe \
    && install --directory --owner eyescribe --group eyescribe /app /files
WORKDIR /app

# PyTorch's default wheels run on a CPU too, and bring CUDA and NCCL. Its CPU wheels are 5 GB less.
COPY constraints.txt ./
ARG PIP_INDEX_URL
ARG TORCH_CPU_INDEX
RUN pip install --no-cache-dir --constraint constraints.txt torch torchvision \
    ${TORCH_CPU_INDEX:+--no-deps --index-url "$TORCH_CPU_INDEX"}

# Dependencies and weights come before the source, so that an edit does not fetch them again.
COPY pyproject.toml k8s/requirements.py ./
RUN python requirements.py > requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

# The same as in eyescribe.settings, for processes that KubeRay starts.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HF_HUB_DISABLE_TELEMETRY=1 \
    AWS_EC2_METADATA_DISABLED=true
ENV HOME=/home/eyescribe HF_HOME=/opt/encoders PYTHONUNBUFFERED=1 RAY_worker_niceness=0
# The node supplies NVIDIA's driver, on some clusters in this folder.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Without this file, Ray's head asks cloud metadata addresses at every start.
RUN echo 'provider: {type: local}' > "$HOME/ray_bootstrap_config.yaml"

# Pods reach nothing outside, so the presets' encoders are fetched now.
ARG ENCODERS="resnet18.a1_in1k resnet50.a1_in1k resnet101.tv_in1k vit_small_patch14_dinov2.lvd142m vit_base_patch14_dinov2.lvd142m"
ARG HF_ENDPOINT
RUN mkdir -p "$HF_HOME" \
    && for name in $ENCODERS; do \
        python -c "import timm; timm.create_model('$name', pretrained=True)" || exit 1; \
    done \
    && chown -R eyescribe: "$HF_HOME" "$HOME"
ENV HF_HUB_OFFLINE=1

COPY README.md LICENSE ./
COPY datasets datasets
COPY models models
COPY platform platform
COPY jobs jobs
RUN pip install --no-cache-dir --no-deps .

# By number, which is how Kubernetes tells that it is not root.
USER 1000:1000
CMD ["eyescribe", "--help"]
