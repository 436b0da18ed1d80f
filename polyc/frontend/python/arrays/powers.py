"""Powers. NumPy computes some of them by other means than `pow`, and that shows in their values and types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.python.arrays import complexes
from polyc.frontend.python.arrays.complexes import MAX_MULTIPLIED, MAX_WRITTEN_OUT, Pair, choose
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.state.values import (
    Number,
    axis_vars,
    dtype_of,
    is_array,
    is_masked,
    is_scalar,
    is_weak,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes, ufuncs
from polyc.graph.probes import power_shortcuts, power_type
from polyc.graph.values import apply
from polyc.ir import INDEX, Const, Status, build


def prepare(
    ws: Workspace, base: Any, exponent: Any, dtype: np.dtype, is_operator: bool, like_python: bool
) -> tuple[Callable[..., Any], tuple[Any, ...], list[np.dtype]]:
    """The rule for a power that is computed in this type, its operands, and their types."""
    known = exponent.constant if isinstance(exponent, Number) else None
    shortcuts: Mapping[float, np.ufunc] = {}
    if not is_masked(exponent) and not exponent.shape:
        kind = python_type(exponent) if is_weak(exponent) else dtype_of(exponent).type
        shortcuts = power_shortcuts(dtype_of(base), kind, is_array(base), is_operator)
        if is_array(base) and is_operator:
            if dtype_of(base).kind == "b" and dtype.kind in "iu" and power_type(dtype_of(base), kind, 2) != dtype:
                known = ws.known(exponent) if isinstance(exponent, Number) else None
                if known is None:
                    refuse("the type of this power of booleans depends on the exponent; convert them with .astype(int)")
            own = None if known is None else power_type(dtype_of(base), kind, known)
            dtype = dtype if own is None else own
    if dtype.kind == "c":
        return partial(_complex_power, ws, known, shortcuts, like_python), (base, exponent), [dtype, dtype]
    if dtype.kind == "i" and dtype_of(exponent).kind == "i" and not (known is not None and known >= 0):
        base, exponent = compressed(ws, (base, exponent))
        exponent = _not_negative(ws, exponent, base.shape)
    return partial(ufuncs.power, known=known, shortcuts=shortcuts), (base, exponent), [dtype, dtype]


def _not_negative(ws: Workspace, exponent: Any, shape: Any) -> Any:
    element = exponent.expr if is_scalar(exponent) else exponent.element
    is_allowed = build.le(0, element) | build.eq(shapes.volume(shape), 0)
    element = ws.guarded(is_allowed, element, Status.VALUE, "integers to negative integer powers are not allowed")
    return replace(exponent, expr=element) if is_scalar(exponent) else ws.define(exponent.shape, element, "tmp")


def _complex_power(
    ws: Workspace, known: Any, shortcuts: Mapping[float, np.ufunc], like_python: bool, z: Pair, exponent: Pair
) -> Pair:
    if known in shortcuts:
        return complexes.RULES[shortcuts[known]](z)
    one, limit = complexes.constant(z, 1), MAX_MULTIPLIED + like_python
    written_out = 0 if like_python else MAX_WRITTEN_OUT
    if known is None:
        count = abs(exponent[0])
        is_whole = apply("eq", exponent[1], 0) & apply("eq", count, apply("rint", count)) & (count < limit)
        is_written_out = (exponent[0] > 0) & (count <= written_out)
        product = _multiplied_out(ws, z, apply("where", is_whole, count, 0).astype(INDEX), is_written_out)
        product = choose(exponent[0] < 0, complexes.divide(one, product, like_python), product)
        result = choose(is_whole, product, complexes.general_power(z, exponent))
    elif 0 < abs(known) < limit and known == int(known):
        product = complexes.whole_power(z, abs(int(known)), None if 0 < known <= written_out else one)
        if known > 0:
            return product
        result = complexes.divide(one, product, like_python)
    else:
        result = complexes.general_power(z, exponent)
    result = complexes.power_at_zeros(z, exponent, result)
    if known is None:
        for value, ufunc in shortcuts.items():
            result = choose(apply("eq", exponent[0], value), complexes.RULES[ufunc](z), result)
    return result


def _multiplied_out(ws: Workspace, z: Pair, count: Any, is_written_out: Any) -> Pair:
    """`complexes.whole_power` for counts that are not known, as a loop over their bits."""
    shape = ws.broadcast(z[0].extents, z[1].extents, count.extents)
    at = axis_vars(len(shape))
    arrays = [ws.allocate(z[0].dtype, shape, "power") for _ in range(4)]

    def update(*tensors: Any) -> None:
        copies = [ws.define(shape, tensor.broadcast_at(at), "tmp") for tensor in tensors]
        for array, copy in zip(arrays, copies):
            ws.write(array.buffers[0][at], copy.element, shape)

    update(*complexes.constant(z, 1), *z)
    real, imag, *rest = map(ws.lazy_of, arrays)
    total, square = (real, imag), (rest[0], rest[1])
    with ws.loop("bit", Const(MAX_MULTIPLIED.bit_length())) as bit:
        weight = ws.lazy_of(Number(build.op("shl", 1, bit)))
        is_first = is_written_out & apply("eq", count & (weight - 1), 0)
        product = choose(is_first, square, complexes.multiply(total, square))
        update(*choose(apply("eq", count & weight, 0), total, product), *complexes.multiply(square, square))
    return total
