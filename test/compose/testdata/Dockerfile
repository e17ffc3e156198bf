# Stands in for NVIDIA's image: a Triton in /opt/tritonserver, and none of Berth's settings.
ARG TRITON
ARG BASE_IMAGE

FROM ${TRITON} AS triton

FROM ${BASE_IMAGE}
COPY --from=triton /opt/berth /opt/berth
RUN mkdir -p /opt/tritonserver/bin && ln -s /opt/berth/current/bin/tritonserver /opt/tritonserver/bin/
