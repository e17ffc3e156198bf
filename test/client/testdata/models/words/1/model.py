"""Sends a response for each word. It fails at "!", and at "..." repeats itself until cancelled."""

import threading
import time

import numpy as np
import triton_python_backend_utils as pb

FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(word):
    return pb.InferenceResponse([pb.Tensor("WORD", np.array([word], dtype=object))])


def speak(sender, words):
    for word in words:
        if word == b"!":
            sender.send(pb.InferenceResponse(error=pb.TritonError("lost for words")), flags=FINAL)
            return
        sender.send(response(word))
        while word == b"...":
            if sender.is_cancelled():
                print("cancelled before", words[-1].decode(), flush=True)
                sender.send(flags=FINAL)
                return
            time.sleep(0.02)
            sender.send(response(word))
    sender.send(flags=FINAL)


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            words = pb.get_input_tensor_by_name(request, "TEXT").as_numpy()[0].split()
            threading.Thread(
                target=speak, args=(request.get_response_sender(), words), daemon=True
            ).start()
