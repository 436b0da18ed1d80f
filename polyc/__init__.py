"""A polyhedral optimizer for Python loops, NumPy code, C loop nests and operator graphs."""

from importlib import import_module
from typing import Any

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
    "Delegate": "polyc.api.delegates",
    "Graph": "polyc.api.graph",
    "Kernel": "polyc.api.kernel",
    "Machine": "polyc.hardware",
    "Model": "polyc.api.model",
    "Picture": "polyc.viz.picture",
    "Program": "polyc.api.programs",
    "Schedule": "polyc.api.schedule",
    "compile": "polyc.api.model",
    "draw": "polyc.api.pictures",
    "from_c": "polyc.api.c_programs",
    "from_onnx": "polyc.api.importing",
    "from_torch": "polyc.api.importing",
    "jit": "polyc.api.jitted",
    "machine": "polyc.driver.calibration",
    "optimize": "polyc.api.graph",
    "program": "polyc.api.programs",
    "report": "polyc.api.pictures",
    "trace": "polyc.api.graph",
    "tune": "polyc.api.tuning",
}
_SUBMODULES = ("ops",)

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


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"polyc.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'polyc' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
