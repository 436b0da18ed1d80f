"""A translation's return value as the buffers that an exported function fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.interface import (
    ArgumentResult,
    ArrayResult,
    ChoiceResult,
    ConstantResult,
    Result,
    ScalarResult,
    TupleResult,
    ViewResult,
)
from polyc.frontend.structures import is_named_tuple
from polyc.ir import Body, Buffer, Const, DType, Expr, For, Store, Var, build
from polyc.ir.traversal import is_pure
from polyc.source import Location


@dataclass(frozen=True)
class _Value:
    """A number or an array. A complex one has a last axis of extent 2. `whole` is an output that holds exactly it."""

    dtype: DType
    shape: tuple[Expr, ...]
    element: Callable[[tuple[Expr, ...]], Expr]
    is_complex: bool = False
    whole: Buffer | None = None


def returned_buffers(
    result: Result, fresh: Callable[[str], str], location: Location
) -> tuple[list[tuple[Buffer, bool]], Body]:
    """A buffer for each value and whether it is complex, and the statements that fill those that are new.

    An argument that is returned as it is needs none.
    """
    buffers: list[tuple[Buffer, bool]] = []
    copies: Body = ()
    for value in _values(result, location):
        buffer = value.whole
        if buffer is None or any(buffer == other for other, _ in buffers):
            buffer = Buffer(fresh("result"), value.dtype, value.shape)
            counters = tuple(Var(fresh(f"result{axis}")) for axis in range(len(value.shape)))
            copy: Body = (Store(buffer, counters, value.element(counters), location),)
            for counter, extent in reversed(list(zip(counters, value.shape))):
                copy = (For(counter, build.ZERO, extent, copy, label=counter.name, location=location),)
            copies += copy
        buffers.append((buffer, value.is_complex))
    return buffers, copies


def _values(result: Result, location: Location) -> list[_Value]:
    match result:
        case TupleResult() if result.constructor is None or is_named_tuple(result.constructor):
            return [value for item in result.items for value in _values(item, location)]
        case ScalarResult(buffer=buffer) | ArrayResult(buffer=buffer):
            return [_Value(buffer.dtype, buffer.shape, buffer.__getitem__, result.is_complex, buffer)]
        case ConstantResult(value=None) | ArgumentResult():
            return []
        case ConstantResult(value=bool() | int() | float() | np.bool() | np.integer() | np.floating() as number):
            constant = build.const(number, DType.of(np.asarray(number).dtype))
            return [_Value(constant.dtype, (), lambda _: constant)]
        case ViewResult() if result.buffer.strides is None and all(map(is_pure, result.shape)):
            return [_view(result)]
        case ChoiceResult():
            options = [_values(option, location) for option in result.options]
            if len({tuple((value.shape, value.is_complex) for value in values) for values in options}) == 1:
                return [_choice(result.selector[()], column) for column in zip(*options)]
    raise UnsupportedError(
        "an exported function must return numbers and arrays whose shapes follow from its sizes", location
    )


def _view(view: ViewResult) -> _Value:
    def element(indices: tuple[Expr, ...]) -> Expr:
        offset = sum((index * stride for index, stride in zip(indices, (*view.strides, build.ONE))), view.offset)
        steps = zip(build.strides(view.buffer), view.buffer.shape)
        return view.buffer[tuple(offset // stride % extent for stride, extent in steps)]

    return _Value(view.buffer.dtype, view.shape + (Const(2),) * view.is_complex, element, view.is_complex)


def _choice(selector: Expr, options: Sequence[_Value]) -> _Value:
    """Where the paths return different types, C gets the one that holds them all."""
    dtype = DType.of(reduce(np.promote_types, [option.dtype.numpy for option in options]))

    def element(indices: tuple[Expr, ...]) -> Expr:
        *others, chosen = (build.cast(option.element(indices), dtype) for option in options)
        for number, other in enumerate(others):
            chosen = build.select(build.eq(selector, number), other, chosen)
        return chosen

    return _Value(dtype, options[0].shape, element, options[0].is_complex)
