"""Element-wise operations on scalars and arrays. NumPy picks the types, and the operator table does the rest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from polyc.frontend.python.arrays import complexes, powers
from polyc.frontend.python.arrays.layouts import is_c_ordered
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.scalars.conversions import as_type, strong
from polyc.frontend.python.scalars.integers import settled
from polyc.frontend.python.state.values import (
    Masked,
    Number,
    Shape,
    dtype_of,
    each_part,
    from_parts,
    is_masked,
    is_scalar,
    is_weak,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.shapes import as_tuple
from polyc.graph.ufuncs import COMPARISONS, ORDERINGS, RULES, Key, loop_types
from polyc.ir import Const, build
from polyc.ir.analysis.costs import LIBRARY_FUNCTION
from polyc.ir.analysis.inlining import summarize
from polyc.ir.traversal import is_pure

#: A scalar that costs as much as this is computed once, before the loops that use it.
_COSTLY_SCALAR = LIBRARY_FUNCTION.slots

#: These give the same low 64 bits whether or not an operand has wrapped.
_MODULAR = (np.add, np.subtract, np.multiply, np.negative, np.positive, np.bitwise_and, np.bitwise_or, np.bitwise_xor)

#: Who computes: a ufunc that is called, an operator on NumPy's values, or an operator on Python's own numbers.
Form = Literal["call", "operator", "python"]


def apply_ufunc(
    ws: Workspace, ufunc: np.ufunc, *operands: Any, form: Form = "operator", dtype: np.dtype | None = None
) -> Any:
    """A new array, or a NumPy scalar."""
    if form != "python" and ufunc not in _MODULAR:
        operands = tuple(settled(ws, operand) for operand in operands)
    if dtype is None and all(map(is_weak, operands)):
        operands = tuple(map(strong, operands))
    dtypes: Sequence[np.dtype] = loop_types(ufunc, tuple(map(_loop_key, operands)), dtype)
    is_complex = dtypes[0].kind == "c"
    rule = (complexes.RULES if is_complex else RULES).get(ufunc)
    if ufunc is np.power:
        base, exponent = operands
        rule, operands, dtypes = powers.prepare(ws, base, exponent, dtypes[0], form != "call", form == "python")
    elif ufunc is np.divide and is_complex and form == "python":
        rule = partial(complexes.divide, like_python=True)
    elif ufunc in COMPARISONS and all(dtype_of(operand).kind in "iu" for operand in operands):
        rule, dtypes = _integer_comparison(ufunc, operands)
    elif ufunc in ORDERINGS and is_complex and form != "call" and all(map(is_scalar, operands)):
        refuse("complex scalars have no order")
    if rule is None:
        refuse(f"np.{ufunc.__name__} is not supported" + " on complex numbers" * is_complex)
    return pointwise(ws, rule, operands, dtypes)


def pointwise(ws: Workspace, rule: Callable[..., Any], operands: Sequence[Any], dtypes: Sequence[np.dtype]) -> Any:
    """`rule` on the operands, as tensors of these dtypes. It takes and gives a pair for a complex tensor."""
    selections = [parts(operand)[0] for operand in operands if is_masked(operand)]
    if selections:
        mask, key = selections[0].mask, selections[0].key
        if not all(is_scalar(x) or is_masked(x) and parts(x)[0].key == key for x in operands):
            return pointwise(ws, rule, compressed(ws, tuple(operands)), dtypes)
        in_place = [each_part(x, lambda part: part.values) if is_masked(x) else x for x in operands]
        return each_part(pointwise(ws, rule, in_place, dtypes), lambda values: Masked(values, mask, key))
    shape, operands = broadcast_together(ws, operands)
    tensors = [as_type(ws, operand, dtype) for operand, dtype in zip(operands, dtypes)]
    result = rule(*(tuple(tensor) if len(tensor) == 2 else tensor[0] for tensor in tensors))
    c_order = all(is_c_ordered(parts(operand)[0]) for operand in operands)
    return from_parts(
        [
            ws.value_of(part if part.extents == shape else ws.lazy(part.dtype, shape, part.broadcast_at), c_order)
            for part in as_tuple(result)
        ]
    )


def broadcast_together(ws: Workspace, operands: Sequence[Any], target: Shape = ()) -> tuple[Shape, list[Any]]:
    """The common shape, and the operands with the constant 1 for each extent that stretches.

    What will be read many times gets a temporary of its own, so that inlining can keep just that.
    """
    if not target and not any(operand.shape for operand in operands):
        return (), list(operands)
    given = [target, *(operand.shape for operand in operands)]
    rank = max(map(len, given))
    padded = [[build.ONE] * (rank - len(shape)) + list(shape) for shape in given]
    for axis in range(rank):
        column = [shape[axis] for shape in padded]
        if len(set(column) - {build.ONE}) < 2:
            continue
        is_one = [ws.prover.is_parametric(size) and ws.parameters.example(size) == 1 for size in set(column)]
        if any(is_one) and not all(is_one):
            for shape in padded[1:]:
                if ws.prover.is_parametric(shape[axis]) and ws.parameters.example(shape[axis]) == 1:
                    ws.prover.decide(build.eq(shape[axis], 1))
                    shape[axis] = build.ONE
        longer = [size for size in column if not ws.prover.proves(1 - size, ws.facts)]
        if not longer:
            continue
        for shape in padded[1:]:
            if not isinstance(shape[axis], Const) and shape[axis] not in longer:
                ws.require(build.eq(shape[axis], 1), "an empty slice does not broadcast")
                shape[axis] = build.ONE
    owns = [tuple(shape[rank - len(old) :]) for shape, old in zip(padded, given)]
    common = ws.broadcast(*owns)

    def prepared(part: Any, own: Shape) -> Any:
        if isinstance(part, Number):
            if is_pure(part.expr) and summarize(part.expr).work >= _COSTLY_SCALAR:
                return Number(ws.define((), part.expr, "tmp").element, part.weak)
            return ws.hold(part)
        aligned = tuple(a if a == build.ONE else b for a, b in zip(own, common[rank - len(own) :]))
        array = replace(part, shape=aligned)
        stretches = sum(size != build.ONE for size in aligned) < sum(size != build.ONE for size in common)
        return ws.copy_of(array) if stretches and not (part.is_whole and part.buffers[0] in ws.definitions) else array

    return common, [each_part(x, partial(prepared, own=own)) for x, own in zip(operands, owns[1:])]


def _loop_key(operand: Any) -> Key:
    return python_type(operand) if is_weak(operand) and dtype_of(operand).kind != "b" else dtype_of(operand)


def _integer_comparison(ufunc: np.ufunc, operands: Sequence[Any]) -> tuple[Callable[..., Any], list[np.dtype]]:
    """The rule compares by value, so it gets each operand in its own type, and a Python constant as it is."""
    constants = [operand.constant if is_weak(operand) else None for operand in operands]

    def compare(*tensors: Any) -> Any:
        return RULES[ufunc](*(x if constant is None else constant for x, constant in zip(tensors, constants)))

    return compare, [dtype_of(x) if constant is None else np.dtype(bool) for x, constant in zip(operands, constants)]
