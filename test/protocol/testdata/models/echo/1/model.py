"""Answers X times its own version number."""

import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args):
        self.version = int(args["model_version"])

    def execute(self, requests):
        inputs = (pb.get_input_tensor_by_name(r, "X").as_numpy() for r in requests)
        return [pb.InferenceResponse([pb.Tensor("Y", x * self.version)]) for x in inputs]
