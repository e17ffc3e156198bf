"""Scan and sum a matrix along its rows and its columns, on an OpenCL device."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray

try:
    import pyopencl as cl
except ImportError as error:
    message = f"scan2d needs PyOpenCL ({error}): run `berth runtime install --with pyopencl`"
    raise ImportError(message) from None

Floats = NDArray[np.float32]


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        on_gpu = args["model_instance_kind"] == "GPU"
        device = choose_device(int(args["model_instance_device_id"]) if on_gpu else None)
        pb_utils.Logger.log_info(f"scan2d runs on {device.name}")
        self.queue = cl.CommandQueue(cl.Context([device]))
        self.group = min(64, device.max_work_group_size)
        source = Path(__file__).with_name("scan.cl").read_text()
        program = cl.Program(self.queue.context, source).build([f"-DGROUP={self.group}"])
        self.kernels = {"row": program.scan_rows, "column": program.scan_columns}
        # Some drivers compile at a kernel's first run, which no request should wait for.
        for way in self.kernels:
            self.scan(np.ones((1, 1), np.float32), way)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.answer(request) for request in requests]

    def answer(self, request: Any) -> Any:
        matrix = pb_utils.get_input_tensor_by_name(request, "matrix").as_numpy()
        wanted = set(request.requested_output_names())
        outputs: list[Any] = []
        try:
            for way in self.kernels:
                names = (f"{way}_scan", f"{way}_sum")
                if wanted.intersection(names):
                    outputs += map(pb_utils.Tensor, names, self.scan(matrix, way))
        except cl.Error as error:
            message = f"OpenCL failed on a matrix of shape {matrix.shape}: {error}"
            return pb_utils.InferenceResponse(error=pb_utils.TritonError(message))
        return pb_utils.InferenceResponse(outputs)

    def scan(self, matrix: Floats, way: str) -> tuple[Floats, Floats]:
        """Return the running totals and the sum of each row, or of each column."""
        rows, columns = matrix.shape
        lines, groups = (rows, rows) if way == "row" else (columns, math.ceil(columns / self.group))
        scan, sums = np.empty_like(matrix), np.zeros(lines, np.float32)
        if matrix.size == 0:  # OpenCL has no empty buffers
            return scan, sums

        context, flags = self.queue.context, cl.mem_flags
        source = cl.Buffer(context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=matrix)
        results = [cl.Buffer(context, flags.WRITE_ONLY, array.nbytes) for array in (scan, sums)]
        arguments = (source, np.uint64(rows), np.uint64(columns), *results)
        self.kernels[way](self.queue, (groups * self.group,), (self.group,), *arguments)
        for array, result in zip((scan, sums), results, strict=True):
            cl.enqueue_copy(self.queue, array, result)
        return scan, sums


def choose_device(gpu: int | None) -> Any:
    """Return the GPU of that number, or for None the CPU; failing that, any device."""
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:  # how the loader says that it has no driver
        devices = []
    if not devices:
        message = (
            "scan2d found no OpenCL device: install your GPU's OpenCL driver, "
            "or PoCL to use the CPU (apt install pocl-opencl-icd)"
        )
        raise pb_utils.TritonModelException(message)
    kind = cl.device_type.CPU if gpu is None else cl.device_type.GPU
    fitting = [device for device in devices if device.type & kind]
    return (fitting[gpu or 0 :] or devices)[0]
