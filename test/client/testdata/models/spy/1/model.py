"""Answers with what reached it of a request, as JSON."""

import json

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [self.answer(request) for request in requests]

    def answer(self, request):
        seen = {
            "id": request.request_id(),
            "sequence": request.correlation_id(),
            "flags": request.flags(),
            "timeout": request.timeout(),
            "parameters": {k.lower(): v for k, v in json.loads(request.parameters()).items()},
        }
        text = json.dumps(seen, sort_keys=True)
        return pb.InferenceResponse([pb.Tensor("SEEN", np.array([text], dtype=object))])
