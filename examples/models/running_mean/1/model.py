"""Keep the mean of each sequence's values."""

import json
import time
from typing import Any, NamedTuple

import numpy as np
import triton_python_backend_utils as pb_utils


class Tally(NamedTuple):
    total: float = 0
    values: int = 0
    touched: float = 0


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        batcher = json.loads(args["model_config"])["sequence_batching"]
        self.lifetime = 2 * int(batcher["max_sequence_idle_microseconds"]) / 1e6
        self.tallies: dict[int | str, Tally] = {}

    def execute(self, requests: list[Any]) -> list[Any]:
        # Triton does not say when it gives up on a sequence.
        oldest = time.monotonic() - self.lifetime
        self.tallies = {key: tally for key, tally in self.tallies.items() if tally.touched > oldest}
        return [self.step(request) for request in requests]

    def step(self, request: Any) -> Any:
        sequence, flags = request.correlation_id(), request.flags()
        tally = self.tallies.pop(sequence, Tally())
        if flags & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
            tally = Tally()
        value = pb_utils.get_input_tensor_by_name(request, "value").as_numpy().item()
        tally = Tally(tally.total + value, tally.values + 1, time.monotonic())
        if not flags & pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            self.tallies[sequence] = tally
        mean = np.array([[tally.total / tally.values]], dtype=np.float32)
        return pb_utils.InferenceResponse([pb_utils.Tensor("mean", mean)])
