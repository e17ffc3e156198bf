"""Check the embedded ONNX backend against onnxruntime. Arguments: REPOSITORY GRPC_ADDRESS.

Each case gets a model of its own name. The output maps each to its traceback, or "".
"""

import json
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

REPOSITORY = Path(sys.argv[1])
CLIENT = triton.InferenceServerClient(sys.argv[2])
ONE_INSTANCE = "instance_group { count: 1 kind: KIND_CPU }\n"
TIMEOUT = 120

AFFINE = """(float[N, 2] x) => (float[N, 3] y, int64[N] best)
<float[2, 3] w = {1, 2, 3, -4, 5, 0.5}> { y = MatMul(x, w)  best = ArgMax<axis=1, keepdims=0>(y) }
"""
ROWS = np.array([[1, 2], [3, -4], [0.5, 0]], np.float32)


class Model:
    def __init__(self, name):
        self.name, self.folder, self.oracles = name, REPOSITORY / name, {}

    def write(self, graph, file="1/model.onnx", *, external=False):
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]> g ' + graph)
        for weights in model.graph.initializer:  # only raw data can be external
            array = onnx.numpy_helper.to_array(weights)
            weights.CopyFrom(onnx.numpy_helper.from_array(array, weights.name))
        path = self.folder / file
        path.parent.mkdir(parents=True, exist_ok=True)
        self.oracles[file.split("/")[0]] = ort.InferenceSession(model.SerializeToString())
        onnx.save(model, path, save_as_external_data=external, location="w.bin", size_threshold=0)

    def load(self, config=None):
        if config is not None:
            (self.folder / "config.pbtxt").write_text(ONE_INSTANCE + config)
        CLIENT.load_model(self.name, client_timeout=TIMEOUT)
        return CLIENT.get_model_config(self.name).config

    def infer(self, feed, **options):
        inputs = []
        for name, array in feed.items():
            tensor = np.atleast_1d(array)
            inputs.append(triton.InferInput(name, tensor.shape, np_to_triton_dtype(tensor.dtype)))
            inputs[-1].set_data_from_numpy(tensor)
        return CLIENT.infer(self.name, inputs, client_timeout=TIMEOUT, **options)

    def agrees(self, feed, version="1"):
        result, oracle = self.infer(feed, model_version=version), self.oracles[version]
        for output, want in zip(oracle.get_outputs(), oracle.run(None, feed), strict=True):
            got = result.as_numpy(output.name)
            if got.dtype == object:
                got = np.vectorize(bytes.decode, otypes=[object])(got)
            assert got.dtype == want.dtype, (output.name, got.dtype)
            assert got.shape in (want.shape, (*want.shape, 1)), (output.name, got.shape)
            np.testing.assert_array_equal(got.reshape(want.shape), want)

    def batch_sizes(self):
        stats = CLIENT.get_inference_statistics(self.name).model_stats[0]
        return [batch.batch_size for batch in stats.batch_stats]


def refusal(call, *args, **options):
    try:
        call(*args, **options)
    except InferenceServerException as error:
        return error.message()
    return "no error"


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def case_no_config(m):
    m.write(AFFINE)
    config = m.load()
    assert (config.max_batch_size, config.HasField("dynamic_batching")) == (4, True), config
    assert {t.name: list(t.dims) for t in config.output} == {"y": [3], "best": [1]}, config
    m.agrees({"x": ROWS})
    only = m.infer({"x": ROWS}, outputs=[triton.InferRequestedOutput("best")])
    assert [output.name for output in only.get_response().outputs] == ["best"]
    assert not list(m.folder.rglob("__pycache__"))


def case_every_type_and_scalars(m):
    m.write("""(string[2] s, bool[2] b, float16[2] h, uint8[2] u, double k)
        => (string[2] s2, bool[2] b2, float16[2] h2, uint8[2] u2, double k2)
        { s2 = Identity(s)  b2 = Not(b)  h2 = Add(h, h)  u2 = Identity(u)  k2 = Sqrt(k) }""")
    assert m.load('backend: "onnxruntime"').max_batch_size == 0
    feed = {
        "s": np.array(["żółć", ""], object),
        "b": np.array([True, False]),
        "h": np.array([0.1, -300], np.float16),
        "u": np.array([0, 255], np.uint8),
        "k": np.array(2.0),
    }
    m.agrees(feed)
    assert "utf-8" in refusal(m.infer, feed | {"s": np.array([b"\xff", b""], object)})


def case_partial_config_with_labels_and_external_data(m):
    m.write(AFFINE, "1/net.onnx/model.onnx", external=True)
    assert (m.folder / "1/net.onnx/w.bin").stat().st_size > 0
    (m.folder / "labels.txt").write_text("ant\nbee\ncat\n")
    config = m.load("""platform: "onnxruntime_onnx" max_batch_size: 16
        default_model_filename: "net.onnx"
        output { name: "y" data_type: TYPE_FP32 dims: 3 label_filename: "labels.txt" }""")
    assert (config.max_batch_size, len(config.input), len(config.output)) == (16, 1, 1), config
    top = m.infer({"x": ROWS[:2]}, outputs=[triton.InferRequestedOutput("y", class_count=1)])
    assert [row[0].split(b":")[-1] for row in top.as_numpy("y")] == [b"bee", b"ant"]


def case_versions_without_batching(m):
    m.write("(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
    m.write("(float[N, 2] x) => (float[N, 2] y) { y = Abs(x) }", "2/model.onnx")
    config = m.load("""backend: "onnxruntime" version_policy { all {} }
        input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] }
        output { name: "y" data_type: TYPE_FP32 dims: [-1, 2] }""")
    assert config.max_batch_size == 0
    m.agrees({"x": ROWS}, "1")
    m.agrees({"x": ROWS}, "2")


def case_requests_run_as_one_batch_and_fail_alone(m):
    # Beside each looked-up value, the model tells how many rows it was run with.
    m.write("""(int64[N] i) => (float[N] v, int64[N] rows) <float[3] table = {10, 20, 30}>
        { v = Gather(table, i)  n = Shape(i)  rows = Expand(n, n) }""")
    m.load("""backend: "onnxruntime" max_batch_size: 4
        input { name: "i" data_type: TYPE_INT64 dims: 1 reshape { shape: [] } }
        dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 100000000 }""")

    def look_up(*indexes):
        result = m.infer({"i": np.array(indexes)[:, None]})
        return result.as_numpy("v").ravel().tolist(), result.as_numpy("rows")[0, 0]

    got = together(lambda: look_up(2), lambda: look_up(0, 1), lambda: look_up(1))
    assert got == [([30], 4), ([10, 20], 4), ([20], 4)], got
    good, bad = together(lambda: look_up(0, 1, 2), lambda: refusal(look_up, 7))
    assert good[0] == [10, 20, 30], good
    assert "out of data bounds" in bad, bad
    assert m.batch_sizes() == [4]


def case_optional_input(m):
    m.write("(float[2] x, float[2] k) => (float[2] y) <float[2] k = {2, 3}> { y = Mul(x, k) }")
    m.load("""backend: "onnxruntime"
        input { name: "x" data_type: TYPE_FP32 dims: 2 }
        input { name: "k" data_type: TYPE_FP32 dims: 2 optional: true }""")
    m.agrees({"x": ROWS[0]})
    m.agrees({"x": ROWS[0], "k": ROWS[1]})


def case_implicit_sequence_state(m):
    m.write("""(float[N, 1] x, float[N, 1] before) => (float[N, 1] sum, float[N, 1] after)
        { sum = Add(x, before)  after = Identity(sum) }""")
    m.load("""backend: "onnxruntime" max_batch_size: 2
        sequence_batching { max_sequence_idle_microseconds: 100000000 state {
          input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: 1
          initial_state { name: "zero" data_type: TYPE_FP32 dims: 1 zero_data: true } } }""")

    def add(sequence, value, **flags):
        result = m.infer({"x": np.float32([[value]])}, sequence_id=sequence, **flags)
        return result.as_numpy("sum").item()

    got = [add(1, 1, sequence_start=True), add(2, 10, sequence_start=True), add(1, 2), add(2, 20)]
    got += [add(1, 3, sequence_end=True), add(2, 5, sequence_start=True)]
    assert got == [1, 10, 3, 30, 6, 5], got


def case_thread_counts(m):
    def threads():
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if str(m.folder).encode() in (process / "cmdline").read_bytes():
                    return len(list((process / "task").iterdir()))
            except OSError:
                continue
        return 0

    m.write(AFFINE)
    m.load('parameters { key: "intra_op_thread_count" value { string_value: "150" } }')
    assert threads() >= 150, threads()
    m.agrees({"x": ROWS})


def case_refuses_what_does_not_fit(m):
    m.write(AFFINE)
    for config, want in {
        'input { name: "z" data_type: TYPE_FP32 dims: 2 }': "allowed inputs are: x",
        'input { name: "x" data_type: TYPE_INT8 dims: 2 }': "model provides TYPE_FP32",
        'input { name: "x" data_type: TYPE_FP32 dims: 5 }': "the model expects shape [-1, 2]",
        'backend: "onnxruntime" default_model_filename: "gone.onnx"': "1/gone.onnx: add it",
    }.items():
        assert want in (got := refusal(m.load, config)), got


def case_refuses_a_damaged_file(m):
    m.write(AFFINE)
    (m.folder / "1/model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Protobuf parsing failed" in (got := refusal(m.load)), got


def attempt(name):
    try:
        globals()["case_" + name](Model(name))
    except Exception:  # noqa: BLE001
        return traceback.format_exc()
    return ""


names = [name.removeprefix("case_") for name in dir() if name.startswith("case_")]
with ThreadPoolExecutor(4) as workers:
    print(json.dumps(dict(zip(names, workers.map(attempt, names), strict=True))))
