"""Calls of functions under `vectorize` and `guvectorize`: a loop for each broadcast axis, around the inlined body."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from polyc.frontend.numba import Operand, UserUfunc
from polyc.frontend.python.arrays.indexing import get_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.library.primitives.creation import filled
from polyc.frontend.python.library.primitives.elementwise import into
from polyc.frontend.python.library.registry import operand
from polyc.frontend.python.scalars.conversions import held, promotion_key
from polyc.frontend.python.state.values import (
    Shape,
    Tagged,
    describe,
    dtype_of,
    each_part,
    integer,
    is_array,
    is_scalar,
    is_weak,
    parts,
    refuse,
)
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import Expr, build


def call_user_ufunc(ws: Workspace, /, *args: Any, ufunc: UserUfunc, out: Any = None, **others: Any) -> Any:
    name, count = ufunc.function.__name__, 1 if ufunc.core is None else len(ufunc.core) - ufunc.inputs
    outputs = [*args[ufunc.inputs :], *(() if out is None else out if isinstance(out, tuple) else (out,))]
    if others or len(args) < ufunc.inputs or len(outputs) > count:
        refuse(f"{name} is not supported with {next(iter(others), 'this number of arguments')}")
    outputs = [compressed(ws, output) for output in outputs] + [None] * (count - len(outputs))
    if wrong := [output for output in outputs if output is not None and not is_array(output)]:
        refuse(f"out must be an array, not {describe(wrong[0])}")
    inputs = [operand(ws, compressed(ws, value)) for value in args[: ufunc.inputs]]
    types = ufunc.types_for([dtype_of(value) for value in inputs], [is_weak(value) for value in inputs])
    inputs = [_converted(ws, value, kind.dtype) for value, kind in zip(inputs, types)]
    if ufunc.core is None:
        return _map_elements(ws, ufunc, inputs, outputs[0], types[-1].dtype if ufunc.loops else None)
    return _map_subarrays(ws, ufunc, inputs, outputs, types)


def _converted(ws: Workspace, value: Any, dtype: np.dtype) -> Any:
    return held(ws, ws.call(dtype.type, value)) if is_scalar(value) else ws.call(np.asarray, value, dtype)


def _map_elements(ws: Workspace, ufunc: UserUfunc, inputs: list[Any], out: Any, dtype: np.dtype | None) -> Any:
    shape = _common_shape(ws, [value.shape for value in inputs], [] if out is None else [out.shape])
    inputs = [_apart(ws, _stretched(ws, value, shape), [out], in_step=True) for value in inputs]
    before, result = ws.slot(), out

    def element(*index: Any) -> None:
        nonlocal result
        value = ws.call(ufunc.function, *(x if is_scalar(x) else get_item(ws, x, index) for x in inputs))
        own = result_type(ufunc.function.__name__, value, dtype)
        if result is None:
            with ws.inside(before.body):
                result = filled(ws, shape, own, None)
        elif not np.can_cast(own, dtype_of(result), "same_kind"):
            refuse(f"NumPy cannot put this {own} result in an array of {dtype_of(result)}")
        ws.call(store_item, result, index, value if own == dtype_of(result) else ws.call(own.type, value))

    for_each(ws, shape, element)
    if result is None:  # every element raises, so only an empty array gets here
        return filled(ws, shape, dtype or dtype_of(inputs[0]), None)
    return get_item(ws, result, ()) if out is None and not shape else result


def result_type(name: str, value: Any, declared: np.dtype | None = None) -> np.dtype:
    """The dtype of an array of what a function returns."""
    if not isinstance(value, Tagged) and not is_scalar(value):
        refuse(f"{name} must return a number, not {describe(value)}")
    return declared or np.result_type(*map(promotion_key, value.options if isinstance(value, Tagged) else [value]))


def store_item(array: Any, index: Any, value: Any) -> None:
    array[index] = value


def _map_subarrays(
    ws: Workspace, ufunc: UserUfunc, inputs: list[Any], outputs: list[Any], types: Sequence[Operand]
) -> Any:
    assert ufunc.core is not None
    name, sizes = ufunc.function.__name__, dict[str, Expr]()
    outer: list[list[Shape]] = [[], []]
    for position, (value, axes) in enumerate(zip(inputs + outputs, ufunc.core)):
        if value is not None:
            split = len(value.shape) - len(axes)
            ws.require(build.le(0, split), f"operand {position} of {name} has too few axes")
            outer[position >= len(inputs)].append(value.shape[:split])
            for axis, extent in zip(axes, value.shape[split:]):
                sizes[axis] = ws.same(sizes.get(axis, extent), extent, f"the extents of {name}'s axis {axis} differ")
    shape = _common_shape(ws, *outer)
    if any(output is None for output in outputs) and (not ufunc.loops or set().union(*ufunc.core) - set(sizes)):
        refuse(f"{name} needs its outputs as arguments")
    shapes = [(*shape, *(sizes[axis] for axis in axes)) for axes in ufunc.core]
    inputs = [_apart(ws, _stretched(ws, value, own), outputs) for value, own in zip(inputs, shapes)]
    dtypes = [kind.dtype for kind in types[len(inputs) :]] or [dtype_of(output) for output in outputs]
    results = [
        filled(ws, own, dtype, None) if output is None else ws.call(np.asarray, output, dtype)
        for output, own, dtype in zip(outputs, shapes[len(inputs) :], dtypes)
    ]

    def argument(position: int, value: Any, index: tuple[Any, ...]) -> Any:
        """One with no core axes comes as an array of one element, unless it is an input declared as a scalar."""
        if shapes[position] != shape or position < len(inputs) and types[position].rank is None:
            return value if is_scalar(value) else get_item(ws, value, index)
        return ws.call(np.atleast_1d, value) if is_scalar(value) else get_item(ws, value, (*index, None))

    def subarray(*index: Any) -> None:
        ws.call(ufunc.function, *(argument(*pair, index) for pair in enumerate(inputs + results)))

    for_each(ws, shape, subarray)
    returned = [_returned(ws, output, result) for output, result in zip(outputs, results)]
    return returned[0] if len(returned) == 1 else tuple(returned) or None


def _returned(ws: Workspace, output: Any, result: Any) -> Any:
    if output is None:
        return result if result.shape else get_item(ws, result, ())
    return output if dtype_of(output) == dtype_of(result) else into(ws, output, result)


def _common_shape(ws: Workspace, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> Shape:
    """Inputs stretch to it, and outputs do not."""

    def decided(extent: Expr) -> Expr:
        is_one = ws.prover.is_parametric(extent) and ws.parameters.example(extent) == 1
        return build.ONE if is_one and ws.prover.decide(build.eq(extent, 1)) else extent

    common = tuple(ws.broadcast(*(tuple(map(decided, shape)) for shape in (*inputs, *outputs))))
    message = "an output does not have the shape that the inputs broadcast to"
    for shape in outputs:
        ws.require(build.eq(len(shape), len(common)), message)
        for extent, wanted in zip(shape, common):
            ws.same(extent, wanted, message)
    return common


def _stretched(ws: Workspace, value: Any, shape: Shape) -> Any:
    if is_scalar(value) or value.shape == shape:
        return value
    return ws.call(np.broadcast_to, value, tuple(map(integer, shape)))


def _apart(ws: Workspace, value: Any, outputs: Sequence[Any], in_step: bool = False) -> Any:
    """The input, copied if an output may overwrite it. `in_step`, each element is read before it is written."""
    written = [output for output in outputs if output is not None and not (in_step and output == value)]
    return each_part(value, ws.copy_of) if is_array(value) and overlaps(value, written) else value


def overlaps(array: Any, others: Sequence[Any]) -> bool:
    def memory(array: Any) -> set[Any]:
        return {buffer.overlap or buffer for part in parts(array) for buffer in part.buffers}

    return any(memory(array) & memory(other) for other in others)


def for_each(ws: Workspace, shape: Shape, body: Callable[..., None]) -> None:
    if not shape:
        return body()
    with ExitStack() as loops:
        counters = [loops.enter_context(ws.loop(f"ax{axis}", extent)) for axis, extent in enumerate(shape)]
        with suppress(Fails):
            body(*map(integer, counters))
