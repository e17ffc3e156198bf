"""ONNX Runtime by itself, on all-MiniLM-L6-v2.

path                      prints where the model is, after downloading it
cold MODEL TOKENS         prints the seconds that a session and its first run take
batches MODEL TOKENS ROWS for each count on stdin, prints the seconds that so many runs take
"""

import sys
import time

import numpy as np
import onnxruntime as ort


def feed(rows, tokens):
    ids = np.ones((rows, tokens), np.int64)
    return dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ids)


def path():
    from huggingface_hub import hf_hub_download  # noqa: PLC0415

    print(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def cold(model, tokens):
    start = time.perf_counter()
    session = ort.InferenceSession(model)
    session.run(None, feed(1, int(tokens)))
    print(time.perf_counter() - start)


def batches(model, tokens, rows):
    session, batch = ort.InferenceSession(model), feed(int(rows), int(tokens))
    for count in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(count)):
            session.run(None, batch)
        print(time.perf_counter() - start, flush=True)


globals()[sys.argv[1]](*sys.argv[2:])
