"""Answer one request with many responses."""

import time
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

PAUSE_SECONDS = 0.05  # so that the streaming can be seen


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            text = pb_utils.get_input_tensor_by_name(request, "text").as_numpy()[0]
            for word in text.split():
                if request.is_cancelled():
                    break
                tensor = pb_utils.Tensor("word", np.array([word], dtype=object))
                sender.send(pb_utils.InferenceResponse([tensor]))
                time.sleep(PAUSE_SECONDS)
            sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
