"""An ONNX Runtime session, set up as a model's configuration asks."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort
from onnx_config import Config, ConfigError, Port, Signature

Array = npt.NDArray[Any]
Tensors = dict[str, Array]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
CUDA_FAILURE = re.compile(r"CU[A-Z]+ failure [^;]*")
OUT_OF_MEMORY = re.compile(r"out of memory|ALLOC_FAILED")

GRAPH_LEVELS = {
    -1: ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    1: ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    2: ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
}

# Parameters that Triton takes as numbers, and ONNX Runtime as names.
CUDA_CHOICES = {
    "cudnn_conv_algo_search": {"0": "EXHAUSTIVE", "1": "HEURISTIC", "2": "DEFAULT"},
    "arena_extend_strategy": {"0": "kNextPowerOfTwo", "1": "kSameAsRequested"},
    "gpu_mem_limit": {},
    "do_copy_in_default_stream": {},
}


class Session:
    def __init__(self, folder: str, config: Config, gpu: int | None) -> None:
        self.warnings: list[str] = []
        path = _model_file(folder, config)
        session = None if gpu is None else self._open_on_gpu(path, config, gpu)
        self._session = session or ort.InferenceSession(path, _options(config), [CPU])
        self.warnings += [
            f"runs without the accelerator '{name}', which needs NVIDIA's Triton image"
            for name in _accelerators(config, "cpu" if gpu is None else "gpu")
            if name != "cuda"
        ]

        self.signature = _signature(self._session)
        self._scalars = {
            tensor["name"]
            for tensor in config["input"]
            if config["max_batch_size"] == 0
            and [int(size) for size in tensor["dims"]] == [1]
            and (port := self.signature["input"].get(tensor["name"]))
            and not port.shape
        }
        self._run_options = ort.RunOptions()
        if arenas := _parameters(config).get("memory.enable_memory_arena_shrinkage"):
            self._run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arenas)

    def _open_on_gpu(self, path: str, config: Config, gpu: int) -> Any:
        session, reason = None, "onnxruntime-gpu is not installed: run `berth runtime install`"
        if CUDA in ort.get_available_providers():
            if hasattr(ort, "preload_dlls"):
                ort.preload_dlls()
            providers = [(CUDA, _cuda_options(config, gpu)), CPU]
            try:
                # Left to itself, ONNX Runtime would move to the CPU for lack of memory too.
                session = ort.InferenceSession(path, _options(config), providers, enable_fallback=0)
                reason = "ONNX Runtime cannot load CUDA's libraries; see Triton's log"
            except Exception as error:
                failure = CUDA_FAILURE.search(str(error))
                if failure is None or OUT_OF_MEMORY.search(str(error)):
                    raise
                reason = failure[0].strip()
        if session is None or CUDA not in session.get_providers():
            self.warnings.append(f"has a GPU but computes on the CPU: {reason}")
        return session

    def run(self, inputs: Tensors, names: list[str]) -> Tensors:
        feed = {name: self._adapt(name, array) for name, array in inputs.items()}
        outputs = self._session.run(names, feed, self._run_options) if names else []
        return {name: np.atleast_1d(array) for name, array in zip(names, outputs, strict=True)}

    def _adapt(self, name: str, array: Array) -> Array:
        if array.dtype == object:  # ONNX Runtime would take bytes for their repr
            array = np.array([b.decode() for b in array.flat], dtype=object).reshape(array.shape)
        return array.reshape(()) if name in self._scalars else array


def read_signature(folder: str, config: Config) -> Signature:
    """Open the model as cheaply as can be, and off the GPU."""
    options = _options(config)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_prepacking", "1")
    return _signature(ort.InferenceSession(_model_file(folder, config), options, [CPU]))


def _signature(session: Any) -> Signature:
    def ports(args: list[Any], *, required: bool = True) -> dict[str, Port]:
        return {
            arg.name: Port(arg.type, [n if isinstance(n, int) else -1 for n in arg.shape], required)
            for arg in args
        }

    optional = ports(session.get_overridable_initializers(), required=False)
    return {"input": ports(session.get_inputs()) | optional, "output": ports(session.get_outputs())}


def _model_file(folder: str, config: Config) -> str:
    path = Path(folder, config["default_model_filename"] or "model.onnx")
    if path.is_dir():
        path /= "model.onnx"
    if not path.is_file():
        message = f"there is no {path}: add it, or name the file in default_model_filename"
        raise ConfigError(message)
    return str(path)


def _parameters(config: Config) -> dict[str, str]:
    return {key: value["string_value"] for key, value in config.get("parameters", {}).items()}


def _accelerators(config: Config, kind: str) -> dict[str, dict[str, str]]:
    listed = config.get("optimization", {}).get("execution_accelerators", {})
    return {a["name"]: a["parameters"] for a in listed.get(kind + "_execution_accelerator", [])}


def _options(config: Config) -> Any:
    parameters = _parameters(config)

    def number(key: str, default: int) -> int:
        text = parameters.get(key, str(default)).strip().lower()
        text = {"true": "1", "on": "1", "false": "0", "off": "0"}.get(text, text)
        if not text.isdecimal():
            message = f"parameter '{key}' must be a whole number, not '{parameters[key]}'"
            raise ConfigError(message)
        return int(text)

    options = ort.SessionOptions()
    options.intra_op_num_threads = number("intra_op_thread_count", 0)
    options.inter_op_num_threads = number("inter_op_thread_count", 0)
    options.enable_cpu_mem_arena = bool(number("enable_mem_arena", 1))
    options.enable_mem_pattern = bool(number("enable_mem_pattern", 1))
    if number("execution_mode", 0):
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    level = config.get("optimization", {}).get("graph", {}).get("level")
    if level in GRAPH_LEVELS:
        options.graph_optimization_level = GRAPH_LEVELS[level]
    # Each instance has a thread pool of its own, so idle ones must not spin.
    entries = {"session.intra_op.allow_spinning": "0"} | parameters
    for key, value in entries.items():
        if key.startswith("session."):
            options.add_session_config_entry(key, value)
    for library in config.get("model_operations", {}).get("op_library_filename", []):
        options.register_custom_ops_library(library)
    return options


def _cuda_options(config: Config, gpu: int) -> dict[str, str]:
    options = {
        key: CUDA_CHOICES[key].get(value, value)
        for key, value in _parameters(config).items()
        if key in CUDA_CHOICES
    }
    return options | _accelerators(config, "gpu").get("cuda", {}) | {"device_id": str(gpu)}
