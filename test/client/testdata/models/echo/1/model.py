"""Returns its inputs untouched, so that even BF16, which numpy lacks, comes back."""

import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        return [pb.InferenceResponse(request.inputs()) for request in requests]
