"""The functions of `math` and `cmath` that the C library or Python computes."""

from __future__ import annotations

import cmath
import math
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.python.external.c_functions import F64, Exported, c_function, libm
from polyc.frontend.python.external.python_calls import Output, call_python
from polyc.frontend.python.library.registry import handles, inlines
from polyc.frontend.python.state.values import Complex, Number
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import DType

_ldexp, _nextafter = libm("ldexp", (F64, DType.INT32)), libm("nextafter", (F64, F64))
_frexp = c_function("frexp", Exported("frexp"), (F64, None), (F64,))

#: Past this, a power of two takes any float to zero or to infinity.
_WIDEST_EXPONENT = 1 << 12


@inlines(math.ldexp)
def ldexp(x: Any, i: Any, /) -> Any:
    return _ldexp(x, max(-_WIDEST_EXPONENT, min(i, _WIDEST_EXPONENT)))


@inlines(math.frexp)
def frexp(x: Any, /) -> Any:
    exponent = np.zeros(1, np.int32)
    fraction = _frexp(x, exponent)
    return fraction, int(exponent[0])


@inlines(math.nextafter)
def nextafter(x: Any, y: Any, /) -> Any:
    return _nextafter(x, y)


@inlines(math.ulp)
def ulp(x: Any, /) -> Any:
    size = math.fabs(x)
    above = _nextafter(size, math.inf)
    if not math.isfinite(size):
        return size
    return size - _nextafter(size, 0.0) if above == math.inf else above - size


handles(math.remainder)(libm("remainder", (F64, F64)).handler)


@handles(math.fsum)
def _fsum(ws: Workspace, items: Any, /) -> Number:
    (total,) = call_python(ws, "math.fsum", math.fsum, [items], {}, [Output((), np.dtype(float))])
    return Number(total.expr, weak=True)


def _of_complex(name: str, ws: Workspace, z: Any, /) -> Complex:
    z = ws.call(complex, z)
    return Complex(*libm(f"c{name}", (F64, F64), (F64, F64)).handler(ws, z.real, z.imag))


for _name in ("tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"):
    handles(getattr(cmath, _name))(partial(_of_complex, _name))
