"""Turn titles into the form that a URL would have them in."""

import re
import unicodedata
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            texts = pb_utils.get_input_tensor_by_name(request, "text").as_numpy()
            slugs = np.array([slug(text.decode(errors="replace")) for text in texts], dtype=object)
            responses.append(pb_utils.InferenceResponse([pb_utils.Tensor("slug", slugs)]))
        return responses


def slug(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return "-".join(re.findall(r"\w+", unaccented))
