"""What the cases share: a model to write, load and ask, with ONNX Runtime itself as the oracle."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

REPOSITORY = Path(os.environ["REPOSITORY"])
PROCESS = Path("/proc", os.environ["TRITON_PID"])
CLIENT = triton.InferenceServerClient(os.environ["TRITON_GRPC"])
TIMEOUT = 120

HEADER = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> g '
AFFINE = """(float[N, 2] x) => (float[N, 3] y, int64[N] best)
<float[2, 3] w = {1, 2, 3, -4, 5, 0.5}> { y = MatMul(x, w)  best = ArgMax<axis=1, keepdims=0>(y) }
"""
ROWS = np.array([[1, 2], [3, -4], [0.5, 0]], np.float32)

Feed = dict[str, Any]


class Model:
    def __init__(self, name: str) -> None:
        self.name, self.folder = name, REPOSITORY / name
        self.oracles: dict[str, bytes] = {}

    def write(
        self, graph: str, file: str = "1/model.onnx", *, external: bool = False, **weights: Any
    ) -> Path:
        model = onnx.parser.parse_model(HEADER + graph)
        for tensor in model.graph.initializer:  # only raw data can be external
            array = onnx.numpy_helper.to_array(tensor)
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
        model.graph.initializer.extend(onnx.numpy_helper.from_array(weights[k], k) for k in weights)
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / "w.bin").unlink(missing_ok=True)  # or onnx appends to it
        self.oracles[file.split("/", maxsplit=1)[0]] = model.SerializeToString()
        onnx.save(model, path, save_as_external_data=external, location="w.bin", size_threshold=0)
        return path

    def load(self, config: str | None = None, instances: int = 1) -> Any:
        if config is not None:
            group = f"instance_group {{ count: {instances} kind: KIND_CPU }}\n"
            (self.folder / "config.pbtxt").write_text(group + config)
        CLIENT.load_model(self.name, client_timeout=TIMEOUT)
        return CLIENT.get_model_config(self.name).config

    def unload(self) -> None:
        CLIENT.unload_model(self.name)
        eventually(lambda: self.state() == "UNAVAILABLE")

    def state(self) -> str:
        return next(
            m.state for m in CLIENT.get_model_repository_index().models if m.name == self.name
        )

    def infer(self, feed: Feed, **options: Any) -> Any:
        inputs = [v if isinstance(v, triton.InferInput) else tensor(k, v) for k, v in feed.items()]
        return CLIENT.infer(self.name, inputs, client_timeout=TIMEOUT, **options)

    def agrees(self, feed: Feed, version: str = "1") -> None:
        result = self.infer(feed, model_version=version)
        oracle = ort.InferenceSession(self.oracles[version])
        for output, want in zip(oracle.get_outputs(), oracle.run(None, feed), strict=True):
            got = result.as_numpy(output.name)
            if got.dtype == object:
                got = np.vectorize(bytes.decode, otypes=[object])(got)
            assert got.dtype == want.dtype, (output.name, got.dtype)
            assert got.shape in (want.shape, (*want.shape, 1)), (output.name, got.shape)
            if want.dtype == np.float32:
                np.testing.assert_allclose(got.reshape(want.shape), want, rtol=0, atol=1e-5)
            else:
                np.testing.assert_array_equal(got.reshape(want.shape), want)

    def shapes(self) -> dict[str, list[int]]:
        metadata = CLIENT.get_model_metadata(self.name)
        return {t.name: list(t.shape) for t in (*metadata.inputs, *metadata.outputs)}

    def statistics(self) -> Any:
        return CLIENT.get_inference_statistics(self.name).model_stats[0]

    def warnings(self) -> str:
        lines = Path(os.environ["TRITON_LOG"]).read_text(errors="replace").splitlines()
        return "\n".join(line for line in lines if f"berth: model '{self.name}'" in line)


def tensor(name: str, value: Any) -> Any:
    array = np.atleast_1d(value)
    return triton.InferInput(
        name, array.shape, np_to_triton_dtype(array.dtype)
    ).set_data_from_numpy(array)


def raw(name: str, datatype: str, shape: list[int], data: bytes) -> Feed:
    """Make an input that the client would refuse to."""
    made = triton.InferInput(name, shape, datatype)
    made._raw_content = data  # noqa: SLF001
    return {name: made}


def parameters(**values: object) -> str:
    return "".join(
        f'parameters {{ key: "{k}" value {{ string_value: "{v}" }} }}' for k, v in values.items()
    )


def refusal(call: Callable[..., Any], *args: Any, **options: Any) -> str:
    try:
        call(*args, **options)
    except InferenceServerException as error:
        if error.status() == "StatusCode.UNAVAILABLE":  # Triton has died
            raise
        return str(error.message())
    return "no error"


def refuses(want: str, call: Callable[..., Any], *args: Any, **options: Any) -> None:
    got = refusal(call, *args, **options)
    assert want in got, (want, got)


def together(*calls: Callable[[], Any]) -> list[Any]:
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def threads(policy: int | None = None) -> int:
    count = 0
    for task in (PROCESS / "task").iterdir():
        with suppress(ProcessLookupError):
            count += policy in {None, os.sched_getscheduler(int(task.name))}
    return count


def full_batches(rows: int) -> str:
    """Return config by which nothing runs until there are that many rows."""
    return f"""max_batch_size: {rows}
        dynamic_batching {{ preferred_batch_size: {rows}
                           max_queue_delay_microseconds: 100000000 }} """
