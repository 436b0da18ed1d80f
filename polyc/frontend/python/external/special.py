"""The ufuncs of `scipy.special`, through the C functions of `scipy.special.cython_special`."""

from __future__ import annotations

import ctypes
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.deferred import deferred
from polyc.frontend.arguments import element_type
from polyc.frontend.generators import capsule_pointer
from polyc.frontend.python.external.array_routines import cycles
from polyc.frontend.python.external.c_functions import F64, address_of, c_function, fill
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python, common_shape
from polyc.frontend.python.library.registry import checked, operand
from polyc.frontend.python.state.values import (
    Complex,
    Number,
    dtype_of,
    each_part,
    from_parts,
    integer,
    is_weak,
    literal,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, DType, Expr

cython_special = deferred("scipy.special.cython_special")

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))

#: By NumPy's kind: the types that the C functions have for it. A complex number is passed as two doubles.
_C_TYPES = {"f": "double", "c": "__pyx_t_double_complex", "i": "(long|Py_ssize_t)"}
_DTYPES = {"f": (F64,), "c": (F64, F64), "i": (INDEX,)}

_CYCLES = 150


@dataclass(frozen=True)
class EntryPoint:
    """Finds a function by its name in the module's table."""

    key: str

    @property
    def signature(self) -> bytes:
        return _capsule_name(cython_special.__pyx_capi__[self.key])

    def __call__(self) -> int:
        return capsule_pointer(cython_special.__pyx_capi__[self.key], self.signature)


def entry_point_at(pointer: Any) -> EntryPoint | None:
    """The function that a ctypes pointer points to, if it is one of these."""
    return _by_address().get(address_of(pointer)) if "scipy.special.cython_special" in sys.modules else None


@cache
def _by_address() -> dict[int, EntryPoint]:
    return {entry(): entry for entry in map(EntryPoint, cython_special.__pyx_capi__)}


def handler_for(function: Any) -> Callable[..., Any] | None:
    module = sys.modules.get("scipy.special")
    if not isinstance(function, np.ufunc) or id(getattr(module, function.__name__, None)) != id(function):
        return None
    return checked(partial(_call, function), f"scipy.special.{function.__name__}")


def _call(ufunc: np.ufunc, ws: Workspace, /, *args: Any) -> Any:
    name, values = f"scipy.special.{ufunc.__name__}", [operand(ws, value) for value in args]
    keys = (python_type(x) if is_weak(x) and python_type(x) is not bool else dtype_of(x) for x in values)
    try:
        dtypes = ufunc.resolve_dtypes((*keys, *[None] * ufunc.nout))
    except TypeError as error:
        refuse(f"{name} is not supported with these arguments: {error}")
    inputs, outputs, shape = dtypes[: ufunc.nin], dtypes[ufunc.nin :], common_shape(ws, values)
    entry = _entry_point(ufunc.__name__, inputs, outputs)
    if entry is None:
        work = PYTHON_CYCLES + cycles((*shape, _CYCLES))
        results = call_python(ws, name, ufunc, values, {}, [Output(shape, dtype) for dtype in outputs], work)
        return results[0] if len(results) == 1 else tuple(results)
    parameters = [*(each for dtype in inputs for each in _DTYPES[dtype.kind]), DType.INT32]
    function = c_function(name, entry, parameters, _DTYPES[outputs[0].kind], cycles=_CYCLES, symbol=entry.key)
    extents = tuple(map(integer, shape))
    typed = [ws.call(np.asarray, x, dtype) for x, dtype in zip(values, inputs)]
    spread = [part for x in typed for part in parts(ws.call(np.broadcast_to, x, extents))]

    def element(at: Sequence[Expr]) -> Any:
        result = function.handler(ws, *(Number(part.at(at)) for part in spread), literal(0))
        return Complex(*result) if isinstance(result, tuple) else result

    real, is_complex = element_type(outputs[0], f"the result of {name}")
    result = from_parts([ws.allocate(real, shape) for _ in range(1 + is_complex)])
    fill(ws, result, shape, element)
    return result if shape else each_part(result, lambda part: Number(part.element))


def _entry_point(name: str, inputs: Sequence[np.dtype], outputs: Sequence[np.dtype]) -> EntryPoint | None:
    """The one of these types, in double precision. Cython gives each a last parameter, which is to be 0."""
    if len(outputs) > 1 or not all(dtype.kind in _C_TYPES for dtype in (*inputs, *outputs)):
        return None
    parameters = "".join(f"{_C_TYPES[dtype.kind]}, " for dtype in inputs)
    signature = re.compile(rf"{_C_TYPES[outputs[0].kind]} \({parameters}int __pyx_skip_dispatch\)")
    keys = (key for key in cython_special.__pyx_capi__ if re.fullmatch(rf"(__pyx_fuse_[\d_]*\d)?{name}", key))
    return next((entry for entry in map(EntryPoint, keys) if signature.fullmatch(entry.signature.decode())), None)
