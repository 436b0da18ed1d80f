"""A polyhedral optimizer for Python loops, NumPy code, C loop nests and operator graphs."""

import os
import sys
from typing import Any

from polyc.deferred import deferred, load
from polyc.errors import (
    IllegalScheduleError,
    InvalidModelError,
    MismatchError,
    PolycError,
    ScheduleError,
    ShapeError,
    UnsupportedError,
)
from polyc.version import VERSION as __version__

# Public name -> the module that defines it. Each loads on first use, so `import polyc` pays for neither ISL nor LLVM.
_HOMES = {
    "Delegate": deferred("polyc.api.models.delegates"),
    "Graph": deferred("polyc.api.graph"),
    "Kernel": deferred("polyc.api.kernel"),
    "Machine": deferred("polyc.hardware"),
    "Model": deferred("polyc.api.models.model"),
    "Picture": deferred("polyc.viz.picture"),
    "Program": deferred("polyc.api.programs"),
    "Schedule": deferred("polyc.api.schedule"),
    "compile": deferred("polyc.api.models.compilation"),
    "draw": deferred("polyc.api.pictures.galleries"),
    "from_c": deferred("polyc.api.c_programs"),
    "from_jax": deferred("polyc.api.importing"),
    "from_onnx": deferred("polyc.api.importing"),
    "from_tflite": deferred("polyc.api.importing"),
    "from_torch": deferred("polyc.api.importing"),
    "jit": deferred("polyc.api.jitted"),
    "machine": deferred("polyc.driver.calibration"),
    "optimize": deferred("polyc.api.graph"),
    "prange": deferred("polyc.frontend.numba"),
    "program": deferred("polyc.api.python_programs"),
    "report": deferred("polyc.api.pictures.galleries"),
    "trace": deferred("polyc.api.graph"),
    "tune": deferred("polyc.api.tuning"),
    "vectorize": deferred("polyc.api.vectorized"),
}
_SUBMODULES = {"ops": deferred("polyc.ops")}

__all__ = [
    "IllegalScheduleError",
    "InvalidModelError",
    "MismatchError",
    "PolycError",
    "ScheduleError",
    "ShapeError",
    "UnsupportedError",
    "__version__",
    *_HOMES,
    *_SUBMODULES,
]


def _check_system() -> None:
    """Generated code is 64-bit ELF that calls Linux, and reads CPython's objects."""
    if sys.platform != "linux":
        found = {"darwin": "macOS", "win32": "Windows"}.get(sys.platform, sys.platform)
    elif os.uname().machine not in ("x86_64", "aarch64"):
        found = f"Linux on {os.uname().machine}"
    elif sys.maxsize < 1 << 32:
        found = "a 32-bit Python"
    elif sys.implementation.name != "cpython":
        found = sys.implementation.name
    else:
        return
    raise ImportError(
        f"polyc needs 64-bit CPython on Linux, on x86-64 or AArch64, and this is {found}. "
        "It does run in such a container or virtual machine, and in WSL."
    )


_check_system()


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return load(_SUBMODULES[name])
    if name not in _HOMES:
        raise AttributeError(f"module 'polyc' has no attribute {name!r}")
    value = globals()[name] = getattr(_HOMES[name], name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
