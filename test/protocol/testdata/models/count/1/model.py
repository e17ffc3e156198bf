"""Sends the numbers below N, one response each. A negative N ends in an error."""

import threading
import time

import numpy as np
import triton_python_backend_utils as pb


def count(sender, n, pause):
    for i in range(abs(n)):
        if sender.is_cancelled():
            break
        sender.send(pb.InferenceResponse([pb.Tensor("I", np.array([i], dtype=np.int32))]))
        time.sleep(pause)
    last = pb.InferenceResponse(error=pb.TritonError("N is negative")) if n < 0 else None
    sender.send(last, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            n = int(pb.get_input_tensor_by_name(request, "N").as_numpy()[0])
            pause = pb.get_input_tensor_by_name(request, "PAUSE_MS")
            seconds = 0 if pause is None else int(pause.as_numpy()[0]) / 1000
            threading.Thread(target=count, args=(request.get_response_sender(), n, seconds)).start()
