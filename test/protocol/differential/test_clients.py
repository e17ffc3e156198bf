"""NVIDIA's blocking clients, over HTTP and gRPC."""

import os

import numpy as np
from harness import Differential, floats, grpcclient, httpclient, order, outcome, tensor
from tritonclient.utils import shared_memory as shm

NAMES = [("echo", ""), ("echo", "1"), ("echo", "2"), ("echo", "02"), ("echo", "9"), ("echo", "x")]
NAMES += [("count", ""), ("total", "1"), ("nowhere", ""), ("nowhere", "1"), ("ECHO", "")]


class Reading(Differential):
    def test_server(self):
        self.same_in_clients("live", lambda _, c: c.is_server_live())
        self.same_in_clients("ready", lambda _, c: c.is_server_ready())
        self.same_in_clients("metadata", lambda _, c: c.get_server_metadata())
        self.same_in_clients("index", lambda _, c: c.get_model_repository_index())

    def test_models(self):
        for method in ("is_model_ready", "get_model_metadata", "get_model_config"):
            for name in NAMES:
                self.same_in_clients(
                    f"{method}{name}", lambda _, c, m=method, n=name: getattr(c, m)(*n)
                )

    def test_statistics(self):
        for name in (("idle", ""), ("idle", "1"), ("idle", "9"), ("nowhere", "")):
            self.same_in_clients(f"{name}", lambda _, c, n=name: c.get_inference_statistics(*n))


class Inference(Differential):
    def test_names_and_versions(self):
        for name in NAMES:
            self.same_in_clients(f"{name}", lambda m, c, n=name: c.infer(n[0], floats(m), n[1]))

    def test_good(self):
        large = np.arange(3_000_000)
        for label, call in {
            "id": lambda m, c: c.infer("echo", floats(m), request_id='naïve "id"'),
            "no elements": lambda m, c: c.infer("echo", floats(m, [])),
            "not finite": lambda m, c: c.infer("echo", floats(m, [np.nan, np.inf])),
            "12 MB": lambda m, c: c.infer("echo", floats(m, large)),
            "strings": lambda m, c: c.infer("script", order(m, "say 日本語 \0")),
            "priority": lambda m, c: c.infer("echo", floats(m), priority=2, timeout=60_000_000),
            "ensemble": lambda m, c: c.infer("twice", floats(m)),
            "classes": lambda m, c: c.infer(
                "echo", floats(m), outputs=[m.InferRequestedOutput("Y", class_count=2)]
            ),
            "parameters and headers": lambda m, c: c.infer(
                "script",
                order(m, "parameters"),
                parameters={"a": 1, "b": "two", "c": True},
                headers={"x-tenant": "blue"},
            ),
        }.items():
            self.same_in_clients(label, call)

    def test_bad(self):
        for label, call in {
            "name": lambda m, c: c.infer("echo", [tensor(m, "Z", [1], np.float32)]),
            "type": lambda m, c: c.infer("echo", [tensor(m, "X", [1], np.int64)]),
            "shape": lambda m, c: c.infer("echo", floats(m, [[1], [2]])),
            "no inputs": lambda _, c: c.infer("echo", []),
            "output": lambda m, c: c.infer(
                "echo", floats(m), outputs=[m.InferRequestedOutput("Z")]
            ),
            "exception": lambda m, c: c.infer("script", order(m, "raise oh no")),
            "refusal": lambda m, c: c.infer("script", order(m, "refuse <b>no</b>")),
            "decoupled": lambda m, c: c.infer("count", [tensor(m, "N", [1], np.int32)]),
        }.items():
            self.same_in_clients(label, call)

    def test_json_tensors(self):
        def call(m, c):
            outputs = [m.InferRequestedOutput("Y", binary_data=False)]
            return c.infer("echo", floats(m, binary_data=False), outputs=outputs)

        self.same_in_clients("json", call, [httpclient])

    def test_compression(self):
        for algorithm in ("gzip", "deflate"):
            for module, options in (
                (httpclient, ["request_compression_algorithm"]),
                (httpclient, ["request_compression_algorithm", "response_compression_algorithm"]),
                (grpcclient, ["compression_algorithm"]),
            ):
                chosen = dict.fromkeys(options, algorithm)
                self.same_in_clients(
                    f"{chosen}",
                    lambda m, c, o=chosen: c.infer("echo", floats(m, np.zeros(5000)), **o),
                    [module],
                )

    def test_sequences(self):
        def call(m, c):
            def step(sequence, x, **flags):
                inputs = [tensor(m, "X", [x], np.int32)]
                return outcome(lambda: c.infer("total", inputs, sequence_id=sequence, **flags))

            return [
                step(7, 1, sequence_start=True),
                step("7", 100, sequence_start=True),
                step(7, 2),
                step("7", 200, sequence_end=True),
                step(7, 3, sequence_end=True),
                step(8, 1),
                step(0, 1),
            ]

        self.same_in_clients("sequences", call)

    def test_deadline(self):
        def call(m, c):
            c.infer("script", order(m, "say warm"))
            return outcome(lambda: c.infer("script", order(m, "sleep 1"), client_timeout=0.2))[
                "raised"
            ]

        self.same_in_clients("deadline", call, [grpcclient])


class Control(Differential):
    def test_load_and_unload(self):
        def call(m, c):
            c.unload_model("spare")
            off = [c.is_model_ready("spare"), outcome(c.infer, "spare", floats(m))["raised"]]
            c.load_model("spare")
            c.load_model("spare")
            return [off, c.is_model_ready("spare"), c.infer("spare", floats(m))]

        self.same_in_clients("unload and load", call)
        self.same_in_clients("load unknown", lambda _, c: c.load_model("nowhere"))
        self.same_in_clients("unload unknown", lambda _, c: c.unload_model("nowhere"))

    def test_settings(self):
        def call(_, c):
            return [
                outcome(c.update_log_settings, {"log_warning": False}),
                outcome(c.update_log_settings, {"log_format": "plaid"}),
                outcome(c.update_log_settings, {"log_file": "elsewhere.log"}),
                c.get_log_settings(),
                outcome(c.update_trace_settings, None, {"trace_rate": "50"}),
                outcome(c.update_trace_settings, "echo", {"trace_rate": "7"}),
                outcome(c.update_trace_settings, None, {"trace_rate": "often"}),
                outcome(c.get_trace_settings),
                outcome(c.get_trace_settings, "echo"),
            ]

        self.same_in_clients("settings", call)

    def test_shared_memory(self):
        key = f"/berth_differential_{os.getpid()}"
        region = shm.create_shared_memory_region("io", key, 24)
        self.addCleanup(shm.destroy_shared_memory_region, region)

        def call(m, c):
            shm.set_shared_memory_region(region, [np.array([1, 2, 3, 0, 0, 0], dtype=np.float32)])
            x, y = m.InferInput("X", [3], "FP32"), m.InferRequestedOutput("Y")
            x.set_shared_memory("io", 12)
            y.set_shared_memory("io", 12, offset=12)
            return [
                c.register_system_shared_memory("io", key, 24),
                outcome(c.register_system_shared_memory, "io", key, 24),
                outcome(c.register_system_shared_memory, "lost", key + "_missing", 24),
                c.get_system_shared_memory_status(),
                outcome(c.get_system_shared_memory_status, "lost"),
                c.get_cuda_shared_memory_status(),
                c.infer("echo", [x], outputs=[y]).get_response(),
                shm.get_contents_as_numpy(region, np.float32, [6]).copy(),
                c.unregister_system_shared_memory(),
                c.unregister_cuda_shared_memory(),
                outcome(lambda: c.infer("echo", [x], outputs=[y])),
            ]

        self.same_in_clients("shared memory", call)
