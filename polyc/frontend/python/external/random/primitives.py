"""What the distributions are built from: NumPy's C functions on a `bitgen_t`, and the spare normal number."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.external.c_functions import F64, Exported, Intrinsic, c_function
from polyc.frontend.python.scalars.conversions import cast
from polyc.frontend.python.state.values import Number, integer
from polyc.frontend.python.state.workspace import Workspace, fold_constants
from polyc.ir import BOOL, INDEX, DType, NativeRoutine, Op
from polyc.ir.traversal import rewrite

#: Two generators may share their bits, so all draws keep their order.
EFFECTS = ("the random state",)


def sampler(name: str, parameters: Sequence[DType | None] = (), result: DType = F64) -> Intrinsic:
    """A function of NumPy's `numpy/random/distributions.h`. Its first argument is the address of the bits."""
    symbol = f"random_{name}"
    return c_function(
        symbol, Exported(symbol, "numpy.random._generator"), (INDEX, *parameters), (result,), EFFECTS, cycles=20
    )


next_double = sampler("standard_uniform")
#: From 0 to its argument, by masking.
interval = sampler("interval", [INDEX], INDEX)
#: `offset, span, mask, is_masked`: from the offset to the offset plus the span.
bounded = sampler("bounded_uint64", [INDEX, INDEX, INDEX, BOOL], INDEX)

_READ, _WRITE = (
    NativeRoutine(name, name, EFFECTS, address=Exported("memcpy")) for name in ("read_spare", "write_spare")
)


def _read(dtype: DType, offset: int, ws: Workspace, spare: Number) -> Number:
    cell = ws.allocate(dtype, (), "spare")
    call_routine(ws, _READ, [Changed(cell), integer(spare.expr + offset), integer(dtype.size)], cycles=5)
    return Number(cell.element)


def _write(dtype: DType, offset: int, ws: Workspace, spare: Number, value: Number) -> None:
    cell = ws.define((), cast(value.expr, dtype), "spare")
    call_routine(ws, _WRITE, [integer(spare.expr + offset), cell, integer(dtype.size)], cycles=5)


has_spare, set_has_spare = (Intrinsic(partial(access, DType.INT32, 0)) for access in (_read, _write))
get_spare, set_spare = (Intrinsic(partial(access, F64, 8)) for access in (_read, _write))


@Intrinsic
def bits_of(ws: Workspace, x: Any) -> Number:
    """Of the nearest float64."""
    return integer(rewrite(Op("bitcast", (cast(x.expr, F64),), INDEX), fold_constants))
