"""Configs that are missing, partial, whole or wrong."""

import os

import numpy as np
from harness import (
    AFFINE,
    CLIENT,
    REPOSITORY,
    ROWS,
    Model,
    parameters,
    refuses,
    threads,
    together,
    triton,
)


def case_no_config(m: Model) -> None:
    m.write(AFFINE)
    assert not m.load().HasField("dynamic_batching")
    assert m.shapes() == {"x": [-1, 2], "y": [-1, 3], "best": [-1, 1]}, m.shapes()
    m.agrees({"x": ROWS})
    m.agrees({"x": np.tile(ROWS, (50_000, 1))})
    only = m.infer({"x": ROWS}, outputs=[triton.InferRequestedOutput("best")])
    assert [output.name for output in only.get_response().outputs] == ["best"]
    top = m.infer({"x": ROWS}, outputs=[triton.InferRequestedOutput("y", class_count=2)])
    assert top.as_numpy("y").shape == (3, 2)


def case_callers_rows_are_not_mixed_unasked(m: Model) -> None:
    m.write("(float[docs, 1] x) => (float[docs, 1] y) { y = Softmax<axis=0>(x) }")

    def sums() -> list[float]:
        return [m.infer({"x": ROWS[:2, :1]}).as_numpy("y").sum() for _ in range(10)]

    for config in (None, 'backend: "onnxruntime" max_batch_size: 8'):
        assert not m.load(config).HasField("dynamic_batching")
        np.testing.assert_allclose(together(*[sums] * 16), 1, atol=1e-6)


def case_inputs_with_different_numbers_of_rows(m: Model) -> None:
    m.write("""(float[Q] query, float[D, 2] docs) => (float[D] y) <int64[1] axis = {1}>
        { q = ReduceSum(query)  d = ReduceSum<keepdims=0>(docs, axis)  y = Mul(d, q) }""")
    m.load()
    assert m.shapes() == {"query": [-1, 1], "docs": [-1, 2], "y": [-1, 1]}, m.shapes()
    y = m.infer({"query": np.float32([[2]]), "docs": ROWS}).as_numpy("y")
    assert y.tolist() == [[6], [-2], [1]], y


def case_an_output_with_rows_of_its_own(m: Model) -> None:
    m.write("(float[N, 2] x) => (int64[M, 2] at) { n = NonZero(x)  at = Transpose(n) }")
    m.load()
    m.agrees({"x": ROWS})
    m.agrees({"x": ROWS * 0})


def case_a_batcher_without_a_size(m: Model) -> None:
    m.write(AFFINE)
    config = m.load("dynamic_batching {}")
    assert (config.max_batch_size, config.HasField("dynamic_batching")) == (4, True), config
    m.agrees({"x": ROWS})


def case_a_step_of_a_batching_ensemble(m: Model) -> None:
    m.write(AFFINE)
    (REPOSITORY / "ensemble/1").mkdir(parents=True)
    (REPOSITORY / "ensemble/config.pbtxt").write_text(f"""platform: "ensemble" max_batch_size: 8
        input {{ name: "x" data_type: TYPE_FP32 dims: 2 }}
        output {{ name: "best" data_type: TYPE_INT64 dims: 1 }}
        ensemble_scheduling {{ step {{ model_name: "{m.name}" model_version: -1
          input_map {{ key: "x" value: "x" }} output_map {{ key: "best" value: "best" }} }} }}""")
    CLIENT.load_model("ensemble")
    assert Model("ensemble").infer({"x": ROWS}).as_numpy("best").tolist() == [[1], [0], [2]]


def case_partial_config_with_labels_and_external_data(m: Model) -> None:
    m.write(AFFINE, "1/net.onnx/model.onnx", external=True)
    (m.folder / "labels.txt").write_text("ant\nbee\ncat\n")
    config = m.load(r"""platform: "onnxruntime_onnx" max_batch_size: 16
        default_model_filename: "net.onnx"
        parameters { key: "ż\"\\\n\001" value { string_value: "" } }
        output { name: "y" data_type: TYPE_FP32 dims: 3 label_filename: "labels.txt" }""")
    assert (config.max_batch_size, len(config.input), len(config.output)) == (16, 1, 1), config
    top = m.infer({"x": ROWS[:2]}, outputs=[triton.InferRequestedOutput("y", class_count=1)])
    assert [row[0].split(b":")[-1] for row in top.as_numpy("y")] == [b"bee", b"ant"]


def case_versions_without_batching(m: Model) -> None:
    m.write("(float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }")
    m.write("(float[N, 2] x) => (float[N, 2] y) { y = Abs(x) }", "2/model.onnx")
    config = m.load("""backend: "onnxruntime" version_policy { all {} }
        input { name: "x" data_type: TYPE_FP32 dims: [-1, 2] }
        output { name: "y" data_type: TYPE_FP32 dims: [-1, 2] }""")
    assert config.max_batch_size == 0
    m.agrees({"x": ROWS}, "1")
    m.agrees({"x": ROWS}, "2")


def case_reshape(m: Model) -> None:
    m.write("(float[N, 2, K] x) => (float[N, K, 2] y) { y = Transpose<perm=[0, 2, 1]>(x) }")
    m.load("""max_batch_size: 4
        input { name: "x" data_type: TYPE_FP32 dims: [1, 2, -1] reshape { shape: [2, -1] } }
        output { name: "y" data_type: TYPE_FP32 dims: [-1, 1, 2] reshape { shape: [-1, 2] } }""")
    x = np.arange(12, dtype=np.float32).reshape(2, 1, 2, 3)
    np.testing.assert_array_equal(m.infer({"x": x}).as_numpy("y"), x.transpose(0, 3, 1, 2))

    m.load(
        """max_batch_size: 4
        output { name: "y" data_type: TYPE_FP32 dims: 8 reshape { shape: [4, 2] } }"""
    )
    refuses("its reshape says [-1, 4, 2]", m.infer, {"x": x[:, 0]})


def case_optional_inputs(m: Model) -> None:
    m.write("""(float[2] x, float[2] k, optional(float[2]) o) => (float[2] y, bool given)
        <float[2] k = {2, 3}> { y = Mul(x, k)  given = OptionalHasElement(o) }""")
    assert [tensor.name for tensor in m.load().input] == ["x"]
    m.load("""input { name: "x" data_type: TYPE_FP32 dims: 2 }
        input { name: "k" data_type: TYPE_FP32 dims: 2 optional: true }
        input { name: "o" data_type: TYPE_FP32 dims: 2 optional: true }""")
    m.agrees({"x": ROWS[0]})
    m.agrees({"x": ROWS[0], "k": ROWS[1], "o": ROWS[2]})


def case_instances_share_a_session(m: Model) -> None:
    m.write(AFFINE)
    before = threads()
    m.load(parameters(intra_op_thread_count=100), instances=3)
    assert 90 <= threads() - before < 150, threads() - before
    assert threads(os.SCHED_BATCH) >= 99, threads(os.SCHED_BATCH)
    together(*[lambda: m.agrees({"x": ROWS})] * 6)
    m.unload()
    assert threads() - before < 50


def case_parameters_and_their_edges(m: Model) -> None:
    m.write(AFFINE)
    shrinkage = "memory.enable_memory_arena_shrinkage"
    for config in (
        parameters(intra_op_thread_count=-1, inter_op_thread_count=0, execution_mode=1),
        parameters(intra_op_thread_count=" 1 ", inter_op_thread_count=2, execution_mode=1),
        parameters(enable_mem_arena="False", enable_mem_pattern="off", **{shrinkage: "cpu:0"}),
        parameters(enable_mem_arena="", gpu_mem_limit=1, **{shrinkage: "cpu:0;gpu:0"}),
        parameters(
            **{
                "session.intra_op.allow_spinning": "false",
                "session.use_device_allocator_for_initializers": 1,
            }
        ),
        *(f"optimization {{ graph {{ level: {level} }} }}" for level in (-1, 0, 1, 2, 3)),
        """optimization { execution_accelerators {
            cpu_execution_accelerator { name: "openvino" } } }""",
    ):
        m.load(config)
        m.agrees({"x": ROWS})
    assert "without the accelerator 'openvino'" in m.warnings()
    for key, value in (
        ("intra_op_thread_count", "many"),
        ("intra_op_thread_count", 10**6),
        ("inter_op_thread_count", 10**30),
        ("execution_mode", 2),
        ("enable_mem_arena", "perhaps"),
    ):
        refuses(f"parameter '{key}' must be", m.load, parameters(**{key: value}))


def case_refuses_what_does_not_fit(m: Model) -> None:
    m.write(AFFINE)
    for config, want in {
        'input { name: "z" data_type: TYPE_FP32 dims: 2 }': "allowed inputs are: x",
        'input { name: "x" data_type: TYPE_INT8 dims: 2 }': "model provides TYPE_FP32",
        'input { name: "x" data_type: TYPE_FP32 dims: 5 }': "the model expects shape [-1, 2]",
        'output { name: "y" data_type: TYPE_FP32 dims: 5 }': "the model expects shape [-1, 3]",
        'backend: "onnxruntime" default_model_filename: "gone.onnx"': "1/gone.onnx: add it",
        'model_operations { op_library_filename: "/no/ops.so" }': "/no/ops.so",
    }.items():
        refuses(want, m.load, config)
    m.write("(float[2] x, float[2] k) => (float[2] y) { y = Mul(x, k) }")
    refuses("needs the input 'k'", m.load, 'input { name: "x" data_type: TYPE_FP32 dims: 2 }')
    refuses("set max_batch_size to 0", m.load, "max_batch_size: 2")
