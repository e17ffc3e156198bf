"""Calls rig models with NVIDIA's client, as a program written for Triton does.

Its arguments are the HTTP and gRPC addresses. It reads a JSON list of callers, each a list of
calls, runs the callers side by side, and prints their answers in the same shape.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tritonclient.grpc
import tritonclient.http

HTTP, GRPC = sys.argv[1:]


def infer(call):
    values = np.array(call["Input"], dtype=np.int64)
    if call["Protocol"] == "grpc":
        api, options = tritonclient.grpc, {}
        client = api.InferenceServerClient(GRPC)
    else:
        api, options = tritonclient.http, {"binary_data": call["Protocol"] == "binary"}
        client = api.InferenceServerClient(HTTP, network_timeout=120)
    with client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready(call["Model"])
        tensor = api.InferInput("INPUT", list(values.shape), "INT64")
        tensor.set_data_from_numpy(values, **options)
        outputs = [api.InferRequestedOutput(name, **options) for name in ("OUTPUT", "GPU")]
        result = client.infer(call["Model"], [tensor], outputs=outputs)
    gpu = result.as_numpy("GPU")[0]
    return {
        "Output": result.as_numpy("OUTPUT").tolist(),
        "GPU": gpu.decode() if isinstance(gpu, bytes) else gpu,
    }


callers = json.load(sys.stdin)
with ThreadPoolExecutor(len(callers)) as pool:
    json.dump(list(pool.map(lambda calls: [infer(call) for call in calls], callers)), sys.stdout)
