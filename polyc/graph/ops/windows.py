"""Sliding windows, and pooling over them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, computing_type
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.shapes import describe
from polyc.graph.values import Value, apply
from polyc.ir import Expr, build
from polyc.ir.operations import identity

NO_PADS = (0, 0)


@dataclass(frozen=True)
class Window:
    """Along each axis, tap k of window o reads element `o * stride + k * dilation` of the padded operand."""

    kernel: tuple[Any, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[tuple[Any, Any], ...]

    @staticmethod
    def of(kernel: Sequence[Any], strides: Any = None, dilations: Any = None, pads: Any = None) -> Window:
        rank = len(kernel)
        parts: list[Any] = [
            tuple(given or (unit,) * rank) for given, unit in ((strides, 1), (dilations, 1), (pads, NO_PADS))
        ]
        if any(len(part) != rank for part in parts) or min((*parts[0], *parts[1]), default=1) < 1:
            raise ShapeError(f"strides {strides}, dilations {dilations} and pads {pads} do not fit {rank} dimensions")
        return Window(tuple(kernel), *parts)

    @property
    def is_padded(self) -> bool:
        return any(shapes.static(size) != 0 for pair in self.pads for size in pair)

    def counts(self, lowering: Lowering, space: Sequence[Expr]) -> list[Expr]:
        """The number of windows along each axis."""
        result = []
        for size, taps, stride, dilation, (before, after) in zip(space, *vars(self).values()):
            slack = size + before + after - (shapes.extent(taps) - 1) * dilation - 1
            message = f"a window of {describe(self.kernel)} does not fit in {describe(tuple(space))}"
            lowering.require(build.le(0, slack), message)
            result.append(slack // stride + 1)
        return result

    def source(self, position: Sequence[Any], taps: Sequence[Any]) -> list[Any]:
        return [o * s + k * d for o, k, s, d in zip(position, taps, self.strides, self.dilations)]


def same_pads(
    space: Sequence[Expr], kernel: Sequence[Any], strides: Sequence[int], dilations: Sequence[int], larger_last: bool
) -> list[tuple[Expr, Expr]]:
    """The pads with which each axis has ⌈size / stride⌉ windows."""
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations)]
    totals = [build.maximum(span - 1 - (size - 1) % stride, 0) for size, span, stride in zip(space, spans, strides)]
    return [halves(total, larger_last) for total in totals]


def halves(total: Expr, larger_last: bool) -> tuple[Expr, Expr]:
    return (total // 2, total - total // 2) if larger_last else (total - total // 2, total // 2)


def window_view(x: np.ndarray, axes: Iterable[int], window: Window) -> np.ndarray:
    axes = tuple(axes)
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(window.kernel, window.dilations)]
    steps = [dict(zip(axes, window.strides)).get(axis, 1) for axis in range(x.ndim)] + list(window.dilations)
    view = np.lib.stride_tricks.sliding_window_view(x, spans, axes)
    return view[tuple(slice(None, None, step) for step in steps)]


@primitive("windows", Kind.VIEW, lambda x, axes, **window: window_view(x, axes, Window.of(**window)))
def windows(
    lowering: Lowering,
    x: Lazy,
    *,
    axes: Sequence[int],
    kernel: Sequence[int],
    strides: Any = None,
    dilations: Any = None,
) -> Lazy:
    """Each of `axes` counts windows, and the taps are new axes at the end."""
    axes, window = shapes.axes_in(axes, x.ndim), Window.of(kernel, strides, dilations)
    if len(axes) != len(kernel):
        raise ShapeError(f"a window of {describe(kernel)} does not fit shape {describe(x.extents)}")
    counts = dict(zip(axes, window.counts(lowering, [x.extents[axis] for axis in axes])))

    def element(at: Indices) -> Expr:
        source = dict(zip(axes, window.source([at[axis] for axis in axes], at[x.ndim :])))
        return x.at([source.get(axis, at[axis]) for axis in range(x.ndim)])

    return lowering.lazy(x.dtype, [counts.get(n, size) for n, size in enumerate(x.extents)] + list(kernel), element)


@composite("max_pool")
def max_pool(x: Value, **window: Any) -> Any:
    """x is [n, c, *space]. `window` takes kernel, strides, dilations and (before, after) pads."""
    return _pooled("reduce_max", x, Window.of(**window), identity("max", x.dtype))


@composite("avg_pool")
def avg_pool(x: Value, *, count_pads: bool = False, **window: Any) -> Any:
    """Like `max_pool`. Padding counts in the divisor only with `count_pads`."""
    geometry, dtype = Window.of(**window), computing_type(x.dtype)
    total = _pooled("reduce_sum", x.astype(dtype), geometry, 0)
    count: Any = shapes.volume(shapes.extents(geometry.kernel))
    if geometry.is_padded and not count_pads:
        shape = (1, 1, *x.extents[2:])
        count = _pooled("reduce_sum", x.context.apply("full", shape=shape, value=1, dtype=dtype), geometry, 0)
    return apply("div", total, count).astype(x.dtype)


def _pooled(reduction: str, x: Value, window: Window, fill: float) -> Any:
    rank = len(window.kernel)
    if x.ndim != rank + 2:
        raise ShapeError(f"a window of {describe(window.kernel)} does not fit shape {describe(x.extents)}")
    if window.is_padded:
        x = apply("pad", x, pads=(NO_PADS, NO_PADS, *window.pads), value=fill)
    axes = tuple(range(2, x.ndim))
    taps = apply("windows", x, axes=axes, kernel=window.kernel, strides=window.strides, dilations=window.dilations)
    return apply(reduction, taps, axes=tuple(range(x.ndim, taps.ndim)), keepdims=False)
