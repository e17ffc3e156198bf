"""Triton's `onnxruntime` backend, for a Triton that has only the Python one.

Triton runs this file for every model whose backend is onnxruntime, one process per instance.
"""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils
from onnx_config import Config, check, complete, is_complete
from onnx_sequence import States
from onnx_session import Session, Tensors, read_signature


class Call:
    """One request, and what has become of it."""

    def __init__(self, request: Any) -> None:
        self.request = request
        self.inputs: Tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        self.wanted: list[str] = request.requested_output_names()
        self.outputs: Tensors = {}
        self.error: str | None = None

    def rows(self) -> int:
        return len(next(iter(self.inputs.values())))

    def layout(self) -> frozenset[tuple[str, tuple[int, ...]]]:
        """Return what calls must share to be joined along the batch dimension."""
        return frozenset((name, array.shape[1:]) for name, array in self.inputs.items())

    def response(self) -> Any:
        if self.error is not None:
            return pb_utils.InferenceResponse(error=pb_utils.TritonError(self.error))
        tensors = [pb_utils.Tensor(name, self.outputs[name]) for name in self.wanted]
        return pb_utils.InferenceResponse(output_tensors=tensors)


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(model_config: Any) -> Any:
        config: Config = model_config.as_dict()
        if not is_complete(config):
            complete(config, read_signature(pb_utils.get_model_dir(), config))
        return model_config

    def initialize(self, args: dict[str, str]) -> None:
        config: Config = json.loads(args["model_config"])
        on_gpu = args["model_instance_kind"] == "GPU"
        gpu = int(args["model_instance_device_id"]) if on_gpu else None
        self.session = Session(pb_utils.get_model_dir(), config, gpu)
        check(config, self.session.signature)
        self.batching: bool = config["max_batch_size"] > 0
        self.states = States(config)
        for warning in self.session.warnings:
            # Berth copies lines with this prefix into its own log.
            pb_utils.Logger.log_warn(f"berth: model '{config['name']}' {warning}")

    def execute(self, requests: list[Any]) -> list[Any]:
        calls = [Call(request) for request in requests]
        batches: dict[object, list[Call]] = defaultdict(list)
        for call in calls:
            self.states.recall(call.request, call.inputs)
            batches[call.layout() if self.batching and call.inputs else call].append(call)
        for batch in batches.values():
            self._run(batch)
        for call in calls:
            self.states.remember(call.request, call.outputs)
        return [call.response() for call in calls]

    def _run(self, batch: list[Call]) -> None:
        names = sorted({name for call in batch for name in call.wanted}.union(self.states.outputs))
        try:
            if len(batch) == 1:
                batch[0].outputs = self.session.run(batch[0].inputs, names)
            else:
                self._run_joined(batch, names)
        except Exception as error:  # noqa: BLE001 (ONNX Runtime's errors have no other base)
            if len(batch) == 1:
                batch[0].error = f"onnx runtime error: {error}"
                return
            for call in batch:  # so that only the request at fault fails
                self._run([call])

    def _run_joined(self, batch: list[Call], names: list[str]) -> None:
        joined = {name: np.concatenate([c.inputs[name] for c in batch]) for name in batch[0].inputs}
        ends = np.cumsum([call.rows() for call in batch])
        for name, output in self.session.run(joined, names).items():
            if len(output) != ends[-1]:
                message = f"output '{name}' has {len(output)} rows for a batch of {ends[-1]}"
                raise ValueError(message)
            for call, rows in zip(batch, np.split(output, ends[:-1]), strict=True):
                call.outputs[name] = rows
