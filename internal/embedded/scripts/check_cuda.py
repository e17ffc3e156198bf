"""Print, as JSON, why the ONNX model on standard input cannot run on the GPU; "" if it can."""

import json
import sys

import onnxruntime as ort

CUDA = "CUDAExecutionProvider"


def obstacle() -> str:
    if CUDA not in ort.get_available_providers():
        return "the installed onnxruntime has no CUDA support"
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    session = ort.InferenceSession(sys.stdin.buffer.read(), providers=[CUDA])
    if CUDA not in session.get_providers():
        return "onnxruntime-gpu cannot start CUDA; check that nvidia-smi lists a GPU"
    return ""


print(json.dumps(obstacle()))
