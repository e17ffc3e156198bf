"""Keeps a running total for each sequence."""

import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, _):
        self.totals = {}

    def execute(self, requests):
        return [self.add(request) for request in requests]

    def add(self, request):
        sequence = request.correlation_id()
        if request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START:
            self.totals[sequence] = 0
        self.totals[sequence] += pb.get_input_tensor_by_name(request, "X").as_numpy()
        return pb.InferenceResponse([pb.Tensor("TOTAL", self.totals[sequence])])
