"""Print, as JSON, what decides whether this Python can host Triton's workers."""

import ctypes
import importlib.util
import json
import os.path
import sys
import sysconfig


def cuda_version() -> int:
    """Return the newest CUDA that the driver supports (12040 is 12.4), or 0 with no driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def main() -> None:
    version = sysconfig.get_python_version()
    folders = [sysconfig.get_config_var("LIBDIR") or "", os.path.join(sys.base_prefix, "lib")]
    libraries = [os.path.join(folder, "libpython" + version + ".so.1.0") for folder in folders]
    facts = {
        "executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
        "version": version,
        "library": next(filter(os.path.exists, libraries), ""),
        "venv": all(map(importlib.util.find_spec, ["venv", "ensurepip"])),
        "cuda": cuda_version(),
    }
    print(json.dumps(facts))


main()
