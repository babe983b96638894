# From the repository's root:
#   docker build -f infra/Dockerfile --target cpu -t sdc-bench:cpu .
#   docker build -f infra/Dockerfile --target cuda -t sdc-bench:cuda .

FROM python:3.11-slim-bookworm AS base
# git for DVC; g++ to compile long runs; the rest for Ray's cluster launcher and KubeRay's probes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory /workspace
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/opt/sdc/constraints.txt \
    RAY_USAGE_STATS_ENABLED=0 DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false
COPY constraints.txt /opt/sdc/
WORKDIR /workspace

FROM base AS cpu
# The default torch wheel runs on a CPU too, but brings gigabytes of CUDA libraries.
# To leave them out, pass the index of PyTorch's CPU wheels.
ARG TORCH_INDEX
RUN pip install ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"} torch torchvision
COPY . /opt/sdc
RUN pip install "/opt/sdc[audit,captioning,change,guide,pooling,vqa]" "ray[default]"

FROM base AS cuda
# The wheels carry CUDA itself; NVIDIA's container runtime adds the host's driver.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install torch torchvision
COPY . /opt/sdc
# The autoscaler on a head node starts EC2 machines through boto3.
RUN pip install "/opt/sdc[audit,captioning,change,guide,pooling,vqa]" "ray[default]" boto3
