"""Calls of ufuncs, and the other functions that work element by element."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.python.arrays import complexes
from polyc.frontend.python.arrays.indexing import assign, get_item, set_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.arrays.ufuncs import apply_ufunc, pointwise
from polyc.frontend.python.library.registry import array, handles, operand, tensor, wrapped_by
from polyc.frontend.python.operators import operate
from polyc.frontend.python.scalars.conversions import dtype_argument, promotion_key
from polyc.frontend.python.state.values import (
    Number,
    axis_vars,
    describe,
    dtype_of,
    each_part,
    integer,
    is_array,
    literal,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.probes import REJECTS_WIDE_INT
from polyc.graph.ufuncs import loop_types
from polyc.graph.values import apply
from polyc.ir import INDEX, build


def call_ufunc(
    ws: Workspace, /, *args: Any, ufunc: np.ufunc, out: Any = None, where: Any = None, dtype: Any = None, **others: Any
) -> Any:
    if others or not ufunc.nin <= len(args) <= ufunc.nin + (out is None):
        refuse(f"np.{ufunc.__name__} is not supported with {next(iter(others), 'this number of arguments')}")
    operands, out = [operand(ws, value) for value in args[: ufunc.nin]], args[ufunc.nin] if args[ufunc.nin :] else out
    dtype = None if dtype is None else dtype_argument(ws, dtype)
    if ufunc is not np.matmul:
        result = apply_ufunc(ws, ufunc, *operands, form="call", dtype=dtype)
    elif dtype is None:
        result = operate(ws, ast.MatMult, *operands)
    else:
        types = loop_types(ufunc, tuple(map(dtype_of, operands)), dtype)
        result = operate(ws, ast.MatMult, *(ws.call(np.asarray, x, own) for x, own in zip(operands, types)))
    if where is None:
        return into(ws, out, result)
    if out is None:
        refuse("where= needs out=")
    return into(ws, out, result, where)


def into(ws: Workspace, out: Any, result: Any, where: Any = None) -> Any:
    """What a function returns, given its `out` argument."""
    if out is None:
        return result
    out = compressed(ws, out[0] if isinstance(out, tuple) and len(out) == 1 else out)
    if not is_array(out):
        refuse(f"out must be an array, not {describe(out)}")
    if not np.can_cast(dtype_of(result), dtype_of(out), "same_kind"):
        refuse(f"NumPy cannot put this {dtype_of(result)} result in an array of {dtype_of(out)}")
    shape = tuple(map(integer, out.shape))
    mask = where and ws.call(np.broadcast_to, ws.call(np.asarray, where, bool), shape)
    assign(ws, out, result, mask, is_basic=False)
    return out


def outer(ws: Workspace, ufunc: np.ufunc, a: Any, b: Any, /, *, out: Any = None) -> Any:
    a, b = array(ws, a), array(ws, b)
    shape = (*a.shape, *[build.ONE] * len(b.shape))
    return into(
        ws, out, apply_ufunc(ws, ufunc, each_part(a, lambda part: part.view(shape, axis_vars(len(a.shape)))), b)
    )


def at(ws: Workspace, ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    """`ufunc.at`: one element after the other, so that repeated indices add up."""
    keys = [array(ws, key) for key in (indices if type(indices) is tuple else (indices,))]
    if not is_array(a) or not all(dtype_of(key).kind in "iu" for key in keys):
        refuse(f"np.{ufunc.__name__}.at is supported on an array and arrays of integers")
    common = tuple(map(integer, ws.broadcast(*(key.shape for key in keys))))
    keys = [ws.call(np.broadcast_to, ws.copy_of(key), common) for key in keys]
    rest = tuple(map(integer, a.shape[len(keys) :]))
    values = ws.call(np.broadcast_to, ws.call(np.array, b), common + rest)

    def update(position: tuple[Number, ...]) -> None:
        if len(position) < len(common):
            with ws.loop(f"ax{len(position)}", common[len(position)].expr) as counter:
                return update((*position, integer(counter)))
        key = tuple(get_item(ws, key, position) for key in keys)
        new = apply_ufunc(ws, ufunc, get_item(ws, a, key), get_item(ws, values, position))
        set_item(ws, a, key, ws.call(dtype_of(a).type, new))

    update(())


@handles(np.where, masks=True)
def _where(ws: Workspace, condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return ws.call(np.nonzero, condition)
    condition, x, y = (operand(ws, value) for value in (condition, x, y))
    dtype = np.result_type(promotion_key(x), promotion_key(y))
    x, y = (wrapped_by(np.where, arm, dtype) for arm in (x, y))

    def rule(mask: Any, a: Any, b: Any) -> Any:
        return tuple(map(partial(apply, "where", mask), a, b)) if dtype.kind == "c" else apply("where", mask, a, b)

    return array(ws, pointwise(ws, rule, (condition, x, y), (np.dtype(bool), dtype, dtype)))


@handles(np.clip, masks=True)
def _clip(
    ws: Workspace, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    result = tensor(ws, a)
    given = {np.maximum: a_min or min, np.minimum: a_max or max}
    bounds = {ufunc: operand(ws, bound) for ufunc, bound in given.items() if bound is not None}
    if dtype_of(result).kind in "iu" and not REJECTS_WIDE_INT[np.clip]:
        bounds = {ufunc: _reachable(ufunc, bound, dtype_of(result)) for ufunc, bound in bounds.items()}
    dtype = np.result_type(dtype_of(result), *map(promotion_key, bounds.values()))
    if dtype.kind == "c" and len(bounds) == 2:
        return into(ws, out, pointwise(ws, complexes.clip, (result, *bounds.values()), [dtype] * 3))
    for ufunc, bound in bounds.items():
        result = apply_ufunc(ws, ufunc, result, bound, dtype=dtype)
    return into(ws, out, result if bounds else apply_ufunc(ws, np.positive, result))


def _reachable(ufunc: np.ufunc, bound: Any, dtype: np.dtype) -> Any:
    """A Python int beyond the range of an integer type bounds nothing, and nor does the end of that range."""
    if python_type(bound) is not int:
        return bound
    end, tighter = (np.iinfo(dtype).min, max) if ufunc is np.maximum else (np.iinfo(dtype).max, min)
    if bound.constant is not None:
        return literal(tighter(bound.constant, end))
    return integer(build.op(tighter.__name__, bound.expr, min(end, INDEX.limits[1])))
