#!/bin/sh
# NVIDIA's tritonserver, with the environment that its Python backend needs.
# Berth writes this file, and undoes changes to it.
root='@ENVIRONMENT@'
triton="$root/wheel/pytriton/tritonserver"

export PATH="$root/bin:$PATH"
export LD_LIBRARY_PATH="$root/libpython${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export ORT_DISABLE_TELEMETRY="${ORT_DISABLE_TELEMETRY:-1}"

# GPU metrics need parts of DCGM that the wheel lacks. Later flags win.
exec "$triton/bin/tritonserver" \
	--backend-directory="$triton/backends" \
	--cache-directory="$triton/caches" \
	--allow-gpu-metrics=false \
	"$@"
