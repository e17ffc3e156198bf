"""Complete a model's configuration from its ONNX file, and check one against the other."""

from typing import Any, NamedTuple

Config = dict[str, Any]

DEFAULT_MAX_BATCH_SIZE = 4  # as in Triton

DATA_TYPES = {
    "tensor(bool)": "TYPE_BOOL",
    "tensor(float16)": "TYPE_FP16",
    "tensor(float)": "TYPE_FP32",
    "tensor(double)": "TYPE_FP64",
    "tensor(string)": "TYPE_STRING",
    **{f"tensor(int{bits})": f"TYPE_INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"tensor(uint{bits})": f"TYPE_UINT{bits}" for bits in (8, 16, 32, 64)},
}


class Port(NamedTuple):
    """An input or output of an ONNX model."""

    type: str
    shape: list[int]  # -1 where it varies; empty for a scalar, and where the rank is unknown
    required: bool = True  # False for an input that the model has a value for


Signature = dict[str, dict[str, Port]]  # by "input" or "output", then by name


class ConfigError(Exception):
    """The configuration does not fit the model."""


def is_complete(config: Config) -> bool:
    return all(
        config[side] and all(t["dims"] and t["data_type"] != "TYPE_INVALID" for t in config[side])
        for side in ("input", "output")
    )


def complete(config: Config, signature: Signature) -> None:
    """Fill in max_batch_size, the scheduler and the tensors, as the native backend does."""
    if config["max_batch_size"] == 0 and _can_batch(config, signature):
        config["max_batch_size"] = DEFAULT_MAX_BATCH_SIZE
    if config["max_batch_size"] > 1 and "sequence_batching" not in config:
        config.setdefault("dynamic_batching", {})

    for side, ports in signature.items():
        if not config[side]:
            hidden = _scheduler_tensors(config)
            config[side] = [
                {"name": name, "data_type": "TYPE_INVALID", "dims": []}
                for name, port in ports.items()
                # An output such as scikit-learn's ZipMap should not hide the others.
                if port.required and name not in hidden and port.type in DATA_TYPES
            ]
        for tensor in config[side]:
            _complete_tensor(tensor, _port(signature, side, tensor["name"]), config)


def _can_batch(config: Config, signature: Signature) -> bool:
    ports = [p for side in signature.values() for p in side.values() if p.type in DATA_TYPES]
    spelled_out = any(
        len(tensor["dims"]) == len(_port(signature, side, tensor["name"]).shape)
        for side in signature
        for tensor in config[side]
        if "reshape" not in tensor
    )
    return not spelled_out and all(port.shape[:1] == [-1] for port in ports if port.required)


def _complete_tensor(tensor: Config, port: Port, config: Config) -> None:
    if tensor["data_type"] == "TYPE_INVALID":
        tensor["data_type"] = DATA_TYPES[port.type]
    if tensor["dims"]:
        return
    batching = config["max_batch_size"] > 0
    dims = port.shape[1:] if batching else port.shape
    tensor["dims"] = dims or [1]  # Triton has no scalars
    if batching and not dims:
        tensor["reshape"] = {"shape": []}


def check(config: Config, signature: Signature) -> None:
    """Fail the load for a mismatch that would otherwise fail every request."""
    if config.get("batch_input") or config.get("batch_output"):
        message = "ragged batches need the native onnxruntime backend, in NVIDIA's Triton image"
        raise ConfigError(message)
    for side in signature:
        for tensor in config[side]:
            port = _port(signature, side, tensor["name"])
            _check_tensor(tensor, port, batching=config["max_batch_size"] > 0)

    given = {tensor["name"] for tensor in config["input"]} | _scheduler_tensors(config)
    for name, port in signature["input"].items():
        if port.required and name not in given:
            _port(signature, "input", name)
            message = f"the model needs the input '{name}': add it to config.pbtxt"
            raise ConfigError(message)


def _check_tensor(tensor: Config, port: Port, *, batching: bool) -> None:
    if tensor["data_type"] != DATA_TYPES[port.type]:
        message = (
            f"configuration expects datatype {tensor['data_type']} for '{tensor['name']}', "
            f"model provides {DATA_TYPES[port.type]}"
        )
        raise ConfigError(message)
    if not port.shape:
        return
    if batching and port.shape[0] != -1:
        message = (
            f"tensor '{tensor['name']}': for the model to support batching its first dimension "
            f"must be -1, but its shape is {port.shape}; set max_batch_size to 0"
        )
        raise ConfigError(message)
    dims = tensor["reshape"]["shape"] if "reshape" in tensor else tensor["dims"]
    shape = [-1] * batching + [int(size) for size in dims]
    if len(shape) != len(port.shape) or any(
        fixed not in (-1, size) for fixed, size in zip(port.shape, shape, strict=True)
    ):
        message = (
            f"tensor '{tensor['name']}': the model expects shape {port.shape} but the model "
            f"configuration specifies shape {shape}"
        ) + (" (the first -1 comes from max_batch_size)" if batching else "")
        raise ConfigError(message)


def _port(signature: Signature, side: str, name: str) -> Port:
    port = signature[side].get(name)
    if port is None:
        message = f"unexpected {side} '{name}', allowed {side}s are: {', '.join(signature[side])}"
        raise ConfigError(message)
    if port.type not in DATA_TYPES:
        message = f"{side} '{name}' is a {port.type}, which this backend cannot carry"
        raise ConfigError(message)
    return port


def _scheduler_tensors(config: Config) -> set[str]:
    """Return the tensors that belong to the sequence batcher, not to clients."""
    batcher = config.get("sequence_batching", {})
    controls = {control["name"] for control in batcher.get("control_input", [])}
    states = batcher.get("state", [])
    return controls | {state[key] for state in states for key in ("input_name", "output_name")}
