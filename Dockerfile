# The targets:
#   berth       Berth alone: for attached servers, or with NVIDIA's Triton image as BASE_IMAGE
#   triton      a CPU Triton from NVIDIA's wheel, for Python and ONNX models
#   standalone  Berth, managing that Triton itself (the default)
ARG GO_IMAGE=golang:1.26-bookworm
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ARG VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags "-X main.version=${VERSION}" -o /berth ./cmd/berth

FROM ${BASE_IMAGE} AS berth
RUN useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/berth berth \
    && install -d -o berth -g berth /var/lib/berth \
    && install -d /etc/berth /models
COPY --chmod=755 deploy/docker/berth deploy/docker/berth-probe /usr/local/bin/
COPY --chmod=644 deploy/docker/managed.yaml /etc/berth/berth.yaml
COPY --from=build /berth /usr/local/libexec/
ENV BERTH_CONFIG=/etc/berth/berth.yaml
USER 10001:10001
WORKDIR /var/lib/berth
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["berth-probe"]
ENTRYPOINT ["berth"]
CMD ["serve"]

FROM berth AS with-runtime
USER root
ENV BERTH_RUNTIME_DIR=/opt/berth
# What your Python models import, with spaces between: "pillow transformers<5".
ARG PYTHON_PACKAGES
RUN --mount=type=cache,target=/root/.cache/pip \
    set -f && berth runtime install $(for package in ${PYTHON_PACKAGES}; do echo "--with=$package"; done)
USER 10001:10001

FROM with-runtime AS triton
ENTRYPOINT ["/opt/berth/current/bin/tritonserver"]
CMD ["--model-repository=/models", "--model-control-mode=explicit", "--strict-readiness=false"]

FROM with-runtime AS standalone
