"""Prints the microseconds of CPU that NVIDIA's client spends on one request."""

import importlib
import os
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin, which is not the client's doing

import numpy as np

transport, address = sys.argv[1:3]
side, warm_up, requests = map(int, sys.argv[3:])
triton = importlib.import_module("tritonclient." + transport.lower())

data = np.zeros((1, 3, side, side), dtype=np.float32)
with triton.InferenceServerClient(address) as client:
    for i in range(warm_up + requests):
        if i == warm_up:
            before = time.process_time()
        data[0, -1, -1, -1] = i
        tensor = triton.InferInput("x", data.shape, "FP32").set_data_from_numpy(data)
        assert client.infer("image", [tensor]).as_numpy("x")[0, -1, -1, -1] == i
    print((time.process_time() - before) * 1e6 / requests)
