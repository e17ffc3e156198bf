"""Call each model of a repository through Berth, and compare its answer with ONNX Runtime's."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime as ort
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

TOLERANCE = 1e-4


def random_input(name: str, random: np.random.Generator) -> npt.NDArray[Any]:
    if name == "pixel_values":
        return random.standard_normal((1, 3, 224, 224), dtype=np.float32)
    if name == "input_ids":
        return random.integers(1000, 20000, (1, 16), dtype=np.int64)
    return np.full((1, 16), name == "attention_mask", dtype=np.int64)


def check(url: str, folder: Path) -> bool:
    session = ort.InferenceSession(folder / "1" / "model.onnx")
    random = np.random.default_rng()
    feed = {port.name: random_input(port.name, random) for port in session.get_inputs()}
    output = session.get_outputs()[0].name
    [expected] = session.run([output], feed)

    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in feed.items()
    ]
    start = time.monotonic()
    with triton.InferenceServerClient(url, network_timeout=120) as client:
        answer = client.infer(folder.name, inputs).as_numpy(output)
    seconds = time.monotonic() - start

    error = float(np.abs(answer - expected).max())
    print(f"{folder.name:14} {seconds:6.2f} s   differs by at most {error:.1e}", flush=True)
    return error < TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--url", default="127.0.0.1:8000")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()

    folders = sorted(args.repository.iterdir()) * args.rounds
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda folder: check(args.url, folder), folders))
    print(f"{sum(results)} of {len(results)} answers match")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
