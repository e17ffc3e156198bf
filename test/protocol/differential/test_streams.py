"""ModelStreamInfer, the asyncio clients, and gRPC calls that no client wraps."""

import asyncio

import grpc
import numpy as np
import tritonclient.grpc.aio as grpcaio
import tritonclient.http.aio as httpaio
from harness import Differential, floats, grpcclient, order, plain, tensor
from tritonclient.grpc import service_pb2, service_pb2_grpc


def count(n, **options):
    return {"model_name": "count", "inputs": [tensor(grpcclient, "N", [n], np.int32)], **options}


def echo(x, model="echo", **options):
    return {"model_name": model, "inputs": floats(grpcclient, [x]), **options}


def script(text, **options):
    return {"model_name": "script", "inputs": order(grpcclient, text), **options}


def step(x, **flags):
    inputs = [tensor(grpcclient, "X", [x], np.int32)]
    return {"model_name": "total", "inputs": inputs, "sequence_id": 21, **flags}


def stream(client, requests, headers=None):
    seen = []
    client.start_stream(lambda result, error: seen.append(plain(result or error)), headers=headers)
    for request in requests:
        client.async_stream_infer(**request)
    client.stop_stream()
    return seen


class Streams(Differential):
    def check(self, label, requests, arrange=list, **options):
        self.same_in_clients(
            label, lambda _, c: arrange(stream(c, requests, **options)), [grpcclient]
        )

    def test_order_across_models_and_errors(self):
        self.check("nothing", [])
        self.check(
            "a slow model first",
            [script("sleep 0.3"), echo(1), echo(2, "nowhere", request_id="x"), echo(3, "twice")],
        )
        self.check("errors", [script("refuse no"), echo(1, model_version="9"), echo([2]), echo(3)])
        self.check("many", [echo(i, ("echo", "twice")[i % 2]) for i in range(300)])

    def test_sequence(self):
        steps = [step(1, sequence_start=True), *map(step, range(30)), step(5, sequence_end=True)]
        self.check("sequence", steps)

    def test_decoupled(self):
        for n in (0, 1, 5, -2):
            for final in (False, True):
                request = count(n, request_id="a", enable_empty_final_response=final)
                self.check(f"{n} responses, empty final {final}", [request])

    def test_decoupled_side_by_side(self):
        def unordered(seen):
            return sorted(map(str, seen))

        # With a model that is not decoupled on the same stream, Triton 2.51 itself may abort.
        self.check("no ids", [count(3), count(0), count(2)], unordered)
        self.check("ids", [count(n, request_id=str(n)) for n in range(-2, 6)], unordered)

    def test_errors_as_status(self):
        strict = {"triton_grpc_error": "true"}
        self.check("at submission", [echo(1, "nowhere"), echo(2)], headers=strict)
        self.check("from the model", [script("refuse no")], headers=strict)


class Asyncio(Differential):
    def test_calls(self):
        async def calls(module, address):
            async with module.InferenceServerClient(address) as c:
                results = await asyncio.gather(
                    c.is_server_ready(),
                    c.get_model_metadata("echo"),
                    c.get_model_config("total"),
                    c.infer("nowhere", floats(module)),
                    *(c.infer("echo", floats(module, [i])) for i in range(20)),
                    return_exceptions=True,
                )
            return plain(results)

        self.same("http", lambda s: asyncio.run(calls(httpaio, s.http)))
        self.same("grpc", lambda s: asyncio.run(calls(grpcaio, s.grpc)))

    def test_stream(self):
        async def requests():
            for request in (echo(1), echo(2, "nowhere"), script("say hi")):
                yield request

        async def calls(address):
            async with grpcaio.InferenceServerClient(address) as c:
                return [pair async for pair in c.stream_infer(requests())]

        self.same("stream", lambda s: asyncio.run(calls(s.grpc)))


class Stubs(Differential):
    def check(self, method, request):
        def call(server):
            with grpc.insecure_channel(server.grpc) as channel:
                return getattr(service_pb2_grpc.GRPCInferenceServiceStub(channel), method)(request)

        self.same(f"{method} {request}", call)

    def test_typed_contents(self):
        x = {"name": "X", "datatype": "FP32", "shape": [2], "contents": {"fp32_contents": [1, 2]}}
        request = service_pb2.ModelInferRequest(model_name="echo", inputs=[x])
        self.check("ModelInfer", request)
        request.raw_input_contents.append(bytes(8))
        self.check("ModelInfer", request)

    def test_repository(self):
        self.check("RepositoryIndex", service_pb2.RepositoryIndexRequest(ready=True))
        self.check("RepositoryIndex", service_pb2.RepositoryIndexRequest(repository_name="r"))
        load, unload = (
            service_pb2.RepositoryModelLoadRequest,
            service_pb2.RepositoryModelUnloadRequest,
        )
        self.check("RepositoryModelLoad", load(repository_name="r", model_name="echo"))
        number = {"int64_param": 1}
        for key in ("config", "file:1/x", "colour"):
            self.check("RepositoryModelLoad", load(model_name="echo", parameters={key: number}))
        self.check(
            "RepositoryModelUnload",
            unload(model_name="nowhere", parameters={"unload_dependents": number}),
        )

    def test_health(self):
        def call(server):
            with grpc.insecure_channel(server.grpc) as channel:
                return channel.unary_unary("/grpc.health.v1.Health/Check")(b"")

        self.same("health", call)
