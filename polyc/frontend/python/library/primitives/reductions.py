"""Reductions and scans along axes."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.numpy import REDUCTIONS
from polyc.frontend.python.arrays.layouts import is_c_ordered
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.arrays.ufuncs import apply_ufunc
from polyc.frontend.python.library import routines
from polyc.frontend.python.library.primitives.elementwise import into
from polyc.frontend.python.library.registry import axes_argument, flag_argument, handles, tensor
from polyc.frontend.python.operators import operate
from polyc.frontend.python.scalars.conversions import as_scalar, as_type, dtype_argument, strong
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Masked,
    Number,
    axis_vars,
    dtype_of,
    each_part,
    from_parts,
    is_array,
    is_masked,
    literal,
    parts,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.graph.ops import lazy
from polyc.graph.ufuncs import COMPARISONS, loop_types
from polyc.graph.values import apply
from polyc.ir import Const, DType, Expr, Op, Status, build
from polyc.ir.operations import identity
from polyc.ir.traversal import free_vars

_ZERO = literal(0)
#: NumPy sums in pairs only above this many terms.
_PAIRWISE_BLOCK = 128
_COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "any": "or", "all": "and"}
_UFUNCS = {kind: ufunc for ufunc, kind in REDUCTIONS.items()}


def count_selected(ws: Workspace, selection: Masked) -> Expr:
    return _reduce("sum", ws, selection.mask).expr


def _reduce(
    kind: str,
    ws: Workspace,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = None,
) -> Any:
    a, keeps = tensor(ws, a), flag_argument(ws, keepdims)
    a = a if axis is None and not keeps else compressed(ws, a)
    dtype = np.dtype(bool) if kind in ("any", "all") else _total_type(ws, kind, a, dtype, out)
    if dtype.kind == "c" and kind != "sum":
        refuse(f"np.{kind} of complex numbers is not supported")
    selection = parts(a)[0] if is_masked(a) else None
    values = each_part(a, lambda part: part.values) if selection else a
    axes = tuple(sorted(axes_argument(ws, axis, len(values.shape))))
    if kind in ("max", "min") and initial is None:
        sizes = [count_selected(ws, selection)] if selection else [values.shape[n] for n in axes]
        ws.check(build.all_of(build.lt(0, size) for size in sizes), Status.VALUE, f"an empty array has no {kind}imum")
    if dtype.kind == "b":
        kind = "any" if kind in ("sum", "max", "any") else "all"
    results = []
    for terms in as_type(ws, values, dtype):
        real = terms.dtype
        if terms.extents != values.shape:
            terms = terms.broadcast_to(values.shape)
        # NumPy sums along the last axis in pairs. A wider total is at least as accurate, in any order.
        if (
            kind == "sum"
            and real is DType.FLOAT32
            and len(values.shape) - 1 in axes
            and not _is_contraction(ws, values)
            and not _is_short([values.shape[n] for n in axes])
        ):
            terms = terms.astype(DType.FLOAT64)
        if selection:
            neutral = lazy.literal(0 if kind == "sum" else identity(_COMBINERS[kind], terms.dtype), terms.dtype)
            terms = apply("where", ws.lazy_of(selection.mask), terms, ws.lazy_of(Number(neutral)))
        total = apply(f"reduce_{kind}", terms, axes=axes, keepdims=keeps).astype(real)
        results.append(ws.value_of(total, is_c_ordered(parts(values)[0])))
    result = from_parts(results)
    if initial is not None:
        start = ws.call(dtype.type, as_scalar(initial, "initial"))
        result = apply_ufunc(ws, _UFUNCS[kind], start, result)
    return into(ws, out, result)


def _is_short(extents: list[Expr]) -> bool:
    """Are there so few terms that NumPy adds them up as one block, and not in pairs?"""
    count = shapes.volume(extents)
    return isinstance(count, Const) and count.value <= _PAIRWISE_BLOCK


def _is_contraction(ws: Workspace, terms: Any) -> bool:
    """Is it a product of arrays that are broadcast against each other? Its sum is then a matrix product."""
    element, _ = ws.definitions.get(terms.buffers[0], (None, 0)) if isinstance(terms, Array) else (None, 0)
    if not isinstance(element, Op) or element.name != "mul":
        return False
    first, second = ({var for var in free_vars(arg) if var in axis_vars(len(terms.shape))} for arg in element.args)
    return bool(first - second and second - first)


def _total_type(ws: Workspace, kind: str, a: Any, dtype: Any, out: Any) -> np.dtype:
    """The type that a reduction or a scan computes in."""
    default = dtype_of(a)
    if is_array(out):
        default = np.result_type(default, dtype_of(out))
    elif kind in ("sum", "prod") and default.kind in "biu":
        default = np.dtype("u8" if default.kind == "u" else "i8")
    return dtype_argument(ws, dtype, default)


def _total(
    kind: str, ws: Workspace, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False
) -> Any:
    return _reduce(kind, ws, a, axis, dtype, out, keepdims)


def _extreme(
    kind: str, ws: Workspace, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = None
) -> Any:
    return _reduce(kind, ws, a, axis, None, out, keepdims, initial)


def _truth(kind: str, ws: Workspace, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    return _reduce(kind, ws, a, axis, None, out, keepdims)


handles(np.sum, masks=True)(partial(_total, "sum"))
handles(np.prod, masks=True)(partial(_total, "prod"))
handles(np.max, np.amax, masks=True)(partial(_extreme, "max"))
handles(np.min, np.amin, masks=True)(partial(_extreme, "min"))
handles(np.any, masks=True)(partial(_truth, "any"))
handles(np.all, masks=True)(partial(_truth, "all"))


def reduce_by(
    ws: Workspace, ufunc: np.ufunc, array: Any, axis: Any = _ZERO, dtype: Any = None, *, keepdims: Any = False
) -> Any:
    if ufunc not in REDUCTIONS:
        refuse(f"np.{ufunc.__name__}.reduce is not supported")
    return _reduce(REDUCTIONS[ufunc], ws, array, axis, dtype, None, keepdims)


@handles(np.count_nonzero)
def _count_nonzero(ws: Workspace, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = _reduce("sum", ws, ws.call(np.asarray, a, bool), axis, keepdims=keepdims)
    # Before NumPy 2.3, the count of a whole array is a Python int.
    is_weak = type(np.count_nonzero(())) is int and axis is None and not flag_argument(ws, keepdims)
    return Number(count.expr, weak=True) if is_weak else count


def _count(ws: Workspace, a: Any, axis: Any) -> Number:
    """The number of elements that go into each result."""
    if is_masked(a):
        return Number(count_selected(ws, parts(a)[0]))
    return Number(shapes.volume(a.shape[n] for n in axes_argument(ws, axis, len(a.shape))))


def _divided(ws: Workspace, total: Any, count: Number) -> Any:
    """The quotient, in the type of the total. NumPy divides in double precision, which holds any count."""
    return ws.call(dtype_of(total).type, operate(ws, ast.Div, total, strong(count)))


@handles(np.mean, masks=True)
def _mean(ws: Workspace, a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    a = tensor(ws, a if axis is None else compressed(ws, a))
    dtype = dtype_argument(ws, dtype, dtype_of(a) if dtype_of(a).kind in "fc" else float)
    if dtype.kind not in "fc":
        refuse("a mean in an integer dtype is not supported")
    total = _reduce("sum", ws, a, axis, np.result_type(dtype, np.float32), None, keepdims)
    return into(ws, out, ws.call(dtype.type, _divided(ws, total, _count(ws, a, axis))))


@handles(np.var, masks=True)
def _var(
    ws: Workspace, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = _ZERO, keepdims: Any = False
) -> Any:
    a = tensor(ws, a if axis is None else compressed(ws, a))
    deviation = operate(ws, ast.Sub, a, _mean(ws, a, axis, dtype, None, axis is not None))
    squares = [apply_ufunc(ws, np.square, part) for part in parts(deviation)]
    squared = operate(ws, ast.Add, *squares) if isinstance(deviation, Complex) else squares[0]
    freedom = ws.call(max, operate(ws, ast.Sub, _count(ws, a, axis), ddof), _ZERO)
    return _divided(ws, _reduce("sum", ws, squared, axis, dtype, None, keepdims), freedom)


def accumulate_by(
    ws: Workspace, ufunc: np.ufunc, array: Any, axis: Any = _ZERO, dtype: Any = None, out: Any = None
) -> Any:
    array = tensor(ws, array)
    given = _total_type(ws, REDUCTIONS.get(ufunc, ""), array, dtype, out)
    if ufunc.nin != 2:
        refuse(f"np.{ufunc.__name__} does not take two operands")
    # Each result is the next operand, so the loop must give the type that it takes.
    dtype = loop_types(ufunc, (given, given), None if dtype is None else given)[0]
    if ufunc in COMPARISONS and dtype.kind != "b":
        refuse(f"np.{ufunc.__name__}.accumulate does not take {dtype}")
    return into(ws, out, ws.call(routines.accumulate, ufunc, array, axis, dtype))


def _cumulative(ufunc: np.ufunc, ws: Workspace, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return accumulate_by(ws, ufunc, ws.call(np.ravel, a) if axis is None else a, axis or _ZERO, dtype, out)


handles(np.cumsum)(partial(_cumulative, np.add))
handles(np.cumprod)(partial(_cumulative, np.multiply))
