"""Turn lines such as "5.1, 3.5, 1.4, 0.2" into rows of numbers."""

from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

COLUMNS = 4


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [parse(request) for request in requests]


def parse(request: Any) -> Any:
    lines = pb_utils.get_input_tensor_by_name(request, "line").as_numpy()
    try:
        rows = [[float(cell) for cell in line.split(b",")] for line in lines.flat]
        numbers = np.array(rows, dtype=np.float32).reshape(len(lines), COLUMNS)
    except ValueError:
        message = f"each line must be {COLUMNS} numbers with commas between them"
        error = pb_utils.TritonError(message, pb_utils.TritonError.INVALID_ARG)
        return pb_utils.InferenceResponse(error=error)
    return pb_utils.InferenceResponse([pb_utils.Tensor("numbers", numbers)])
