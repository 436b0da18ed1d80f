"""What compiled code asks of the arrays and sizes of a call. Each condition is stated here, and nowhere else.

`Contract` evaluates the conditions in Python, the fast path assembles them for the native dispatcher, and an exported
function has them compiled in. Each describes its arguments as `PassedArray`s, and what it knows outright folds away.
The types of the arguments are stated by `Translation.arguments`, and are matched before anything here is read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from polyc.call.arguments.operands import overlap, same_elements
from polyc.call.footprints import PassedArray
from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend.arguments import value_at
from polyc.frontend.interface import ArrayArgument, Layout, Path, Size
from polyc.ir import Buffer, Const, Expr, Fault, Status, build
from polyc.ir.interpreter import evaluator
from polyc.ir.printer import to_text

_UNFIT = Fault(Status.VALUE, "an argument is not one that the function was built for")
_OVERLAP = Fault(Status.VALUE, "arrays overlap")


class PythonCall(NamedTuple):
    """The operands of a call, and the value of each variable in its conditions."""

    operands: Sequence[Any]
    variables: dict[str, Any]

    def array(self, array: PassedArray) -> np.ndarray:
        return value_at(self.operands, array.path)


@dataclass(frozen=True)
class Precondition:
    """Unless `condition` holds, a call from Python raises `error`, and a call from C returns the status of `fault`.

    Where no expression can decide, `condition` errs towards refusing, and Python asks `exact` instead.
    """

    condition: Expr
    error: type[Exception]
    message: Callable[[PythonCall], str]
    fault: Fault = _UNFIT
    exact: Callable[[PythonCall], bool] | None = None


def of_array(
    array: PassedArray, argument: ArrayArgument, sizes: dict[str, Expr]
) -> tuple[list[Precondition], PassedArray]:
    """That an array is as described; and the array with the extents that it then has. `sizes` gains new names."""
    shape = tuple(
        sizes.setdefault(extent.name, found) if isinstance(extent, Size) else Const(extent)
        for extent, found in zip(argument.shape, array.shape)
    )
    return [_has_shape(array, shape), *_has_layout(array, argument.layout)], replace(array, shape=shape)


def of_call(
    arrays: Sequence[PassedArray], aliases: Mapping[Path, Path], assumptions: Iterable[Expr]
) -> Iterator[Precondition]:
    """That the code is right for these arguments together. `aliases` pairs arrays that it takes to be one."""
    by_path = {array.path: array for array in arrays}
    for alias, original in aliases.items():
        yield _are_same(by_path[alias], by_path[original])
    buffers = {array.path: array.buffer for array in arrays if array.buffer is not None}
    for first, second in pairs_apart(buffers, [array.path for array in arrays if array.is_written]):
        yield _are_apart(by_path[first], by_path[second])
    for path, buffer in buffers.items():
        yield _has_shape(by_path[path], buffer.shape[: len(by_path[path].shape)])
        if buffer.strides is not None:
            yield _has_strides(by_path[path], buffer)
    yield from map(_is_assumed, assumptions)


def of_writing(array: PassedArray, function: str) -> Iterator[Precondition]:
    """That any code at all may write to the array. Compiling again would not help a call that fails these."""
    yield Precondition(
        array.is_writable, ValueError, lambda _: f"{array.name} is read-only, and {function} writes to it"
    )
    yield Precondition(
        array.has_distinct_elements(),
        UnsupportedError,
        lambda _: f"{array.name} is written, and its elements may overlap one another",
        _OVERLAP,
    )


def pairs_apart(buffers: Mapping[Path, Buffer], written: Sequence[Path]) -> list[tuple[Path, Path]]:
    """The pairs of arrays that the code takes to share no memory: one is written, and they are in no common group."""
    return [
        (first, second)
        for first, second in combinations(buffers, 2)
        if first in written or second in written
        if buffers[first].overlap is None or buffers[first].overlap != buffers[second].overlap
    ]


def _has_shape(array: PassedArray, shape: Sequence[Expr]) -> Precondition:
    def message(call: PythonCall) -> str:
        needed = tuple(evaluator(extent)(call.variables) for extent in shape)
        return f"it needs {array.name} of shape {needed}, not {call.array(array).shape}"

    return Precondition(build.all_of(map(build.eq, array.shape, shape)), ShapeError, message)


def _has_layout(array: PassedArray, layout: Layout) -> Iterator[Precondition]:
    """An unaligned array is passed on as a copy in C order."""
    in_c_order = array.in_c_order | ~array.is_aligned
    match layout:
        case "C":
            fits, words = in_c_order, "in C order"
        case "F":
            fits, words = array.in_f_order & array.is_aligned, "in Fortran order"
        case "rows":
            fits, words = in_c_order | build.eq(array.strides[-1], array.itemsize), "with contiguous rows"
        case _:
            return
    yield Precondition(
        fits,
        UnsupportedError,
        lambda call: f"it was built for {array.name} {words}, not with strides {call.array(array).strides}",
    )


def _has_strides(array: PassedArray, buffer: Buffer) -> Precondition:
    axes = []
    for axis, (extent, stride) in enumerate(zip(array.shape, build.strides(buffer))):
        in_copy = array.itemsize * build.product(array.shape[axis + 1 :])
        found = build.select(array.is_aligned, array.strides[axis], in_copy)
        axes.append(build.le(extent, 1) | build.eq(found, stride * buffer.dtype.size))
    return Precondition(
        array.is_empty | build.all_of(axes),
        UnsupportedError,
        lambda call: f"it was built for {to_text(buffer)}, not for strides {call.array(array).strides}",
    )


def _are_same(alias: PassedArray, original: PassedArray) -> Precondition:
    return Precondition(
        build.eq(alias.identity, original.identity),
        UnsupportedError,
        lambda _: f"it was built for {alias.name} being {original.name}",
        exact=lambda call: same_elements(call.array(alias), call.array(original)),
    )


def _are_apart(first: PassedArray, second: PassedArray) -> Precondition:
    return Precondition(
        first.footprint.is_apart_from(second.footprint),
        UnsupportedError,
        lambda _: f"{first.name} and {second.name} overlap, and one is written",
        _OVERLAP,
        exact=lambda call: not overlap(call.array(first), call.array(second)),
    )


def _is_assumed(condition: Expr) -> Precondition:
    return Precondition(condition, ShapeError, lambda _: f"it was built for calls where {to_text(condition)}")
