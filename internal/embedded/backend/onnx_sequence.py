"""Implicit sequence state, which Triton offers to native backends only.

Triton still supplies each state's initial value, and keeps a sequence on one instance.
"""

import time
from collections import OrderedDict
from typing import Any

import triton_python_backend_utils as pb_utils
from onnx_config import Config
from onnx_session import Tensors

# Triton does not tell when it expires a sequence. A request may wait this long in its queue.
EXPIRY_MARGIN_SECONDS = 600


class States:
    def __init__(self, config: Config) -> None:
        batcher = config.get("sequence_batching", {})
        self._inputs: dict[str, str] = {
            state["output_name"]: state["input_name"] for state in batcher.get("state", [])
        }
        self.outputs = list(self._inputs)
        idle = int(batcher.get("max_sequence_idle_microseconds", 0)) / 1e6
        self._lifetime = idle + EXPIRY_MARGIN_SECONDS
        self._open: OrderedDict[int | str, tuple[float, Tensors]] = OrderedDict()  # oldest first

    def recall(self, request: Any, inputs: Tensors) -> None:
        """Put the sequence's state among a request's inputs."""
        if not self._inputs:
            return
        sequence = request.correlation_id()
        if request.flags() & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
            self._open.pop(sequence, None)
        elif sequence in self._open:
            inputs.update(self._open[sequence][1])

    def remember(self, request: Any, outputs: Tensors) -> None:
        """Keep the state among a request's outputs; a failed request has none."""
        if not self._inputs:
            return
        sequence, now = request.correlation_id(), time.monotonic()
        if request.flags() & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            self._open.pop(sequence, None)
        elif outputs and sequence:  # the batcher pads with requests of no sequence
            state = {name: outputs[output].copy() for output, name in self._inputs.items()}
            self._open[sequence] = (now, state)
            self._open.move_to_end(sequence)
        while self._open and next(iter(self._open.values()))[0] < now - self._lifetime:
            self._open.popitem(last=False)
