"""Compare scan2d's answers, from the server at the given URL, with NumPy's."""

import json
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
from numpy.testing import assert_allclose

# Empty, thin, and on either side of the work-group size.
SHAPES = [(0, 3), (3, 0), (1, 1), (1, 700), (700, 1), (3, 63), (64, 64), (65, 129), (200, 301)]


def infer(matrix, outputs=()):
    tensor = {"name": "matrix", "datatype": "FP32", "shape": matrix.shape}
    request = {"inputs": [{**tensor, "data": matrix.ravel().tolist()}]}
    if outputs:
        request["outputs"] = [{"name": name} for name in outputs]
    url = sys.argv[1] + "/v2/models/scan2d/infer"
    with build_opener(ProxyHandler({})).open(url, json.dumps(request).encode(), 120) as reply:
        return {o["name"]: np.reshape(o["data"], o["shape"]) for o in json.load(reply)["outputs"]}


def check(matrix, tolerance, outputs=()):
    exact = matrix.astype(np.float64)
    want = {
        "row_scan": exact.cumsum(axis=1),
        "row_sum": exact.sum(axis=1),
        "column_scan": exact.cumsum(axis=0),
        "column_sum": exact.sum(axis=0),
    }
    got = infer(matrix, outputs)
    assert sorted(got) == sorted(outputs or want), sorted(got)
    for name, array in got.items():
        assert array.shape == want[name].shape, (name, matrix.shape, array.shape)
        assert_allclose(array, want[name], rtol=0, atol=tolerance, err_msg=f"{name} {matrix.shape}")


random = np.random.default_rng(0)
for shape in SHAPES:
    # Small integers add up exactly, in any order.
    check(random.integers(-99, 100, shape).astype(np.float32), 0)
check(random.standard_normal((100, 150), np.float32), 1e-4)
check(np.eye(5, 7, dtype=np.float32), 0, ["column_sum"])
