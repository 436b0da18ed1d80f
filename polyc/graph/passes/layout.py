"""Layout assignment. Each convolution gets the layout that suits its register tile, between two conversions.

The conversions are views, which `sink_views` moves through the operators that follow. Those between neighbours in the
same layout cancel, so only the edges of a region are left.

before:  y = conv(x, v)
         z = conv(y, w)
after:   y = nchw(contract(windows(nhwc(x)), v))
         z = nchw(contract(windows(nhwc(y)), w))
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.ops.contractions import spatial_labels
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.windows import NO_PADS, Window
from polyc.graph.passes.engine import Rule, rebuilt
from polyc.graph.values import apply
from polyc.hardware import Machine

LAYOUTS = ("nchw", "nhwc", "blocked")


def rules(machine: Machine, pinned: Mapping[str, str], strict: bool) -> tuple[Rule, ...]:
    """`pinned` gives the layouts of some convolutions, by name. A layout orders the sum, so `strict` keeps the rest."""

    def assign(node: Node) -> Any:
        """A convolution is spelled as a contraction in its layout. Here that is nhwc.

        before:  y = conv(x[n, ci, h, w], k)
        after:   t = windows(pad(transpose(x, (0, 2, 3, 1))))
                 c = contract(t, transpose(k, (2, 3, 1, 0)))
                 y = transpose(c, (0, 3, 1, 2))
        """
        layout = next((pinned[name] for name in node.origins if name in pinned), None)
        layout = layout or ("nchw" if strict else _preferred(node, machine))
        x, w = node.inputs
        window = Window.of(w.extents[2:], *(node.attributes.get(key) for key in ("strides", "dilations", "pads")))
        if layout == "nhwc":
            return _channels_last(x, w, window, node.attributes.get("groups", 1))
        if layout == "blocked":
            return _blocked(node, window, machine.panel_width(computing_type(x.dtype).size))
        return rebuilt(node, _padded(x, 2, window), w, pads=None) if window.is_padded else None

    return (Rule(("conv",), assign),)


def _preferred(node: Node, machine: Machine) -> str:
    """Lanes run along the last axis, so channels go last unless too few of them share their inputs to fill a vector."""
    w, groups = node.inputs[1], node.attributes.get("groups", 1)
    filters, lanes = shapes.static(w.extents[0]), machine.lanes(computing_type(w.dtype).size)
    if filters is None or any(shapes.static(size) is None for size in w.extents):
        return "nchw"
    along_lanes = filters if _is_depthwise(w, groups) else filters // groups
    return "nhwc" if 2 * along_lanes >= lanes else "nchw"


def _is_depthwise(w: Tensor, groups: int) -> bool:
    return groups > 1 and w.shape[:2] == (groups, 1)


def _padded(x: Tensor, first: int, window: Window) -> Tensor:
    after = x.ndim - first - len(window.pads)
    return apply("pad", x, pads=(*[NO_PADS] * first, *window.pads, *[NO_PADS] * after))


def _windows(x: Tensor, first: int, window: Window) -> Tensor:
    axes = range(first, first + len(window.kernel))
    return apply("windows", x, axes=axes, kernel=window.kernel, strides=window.strides, dilations=window.dilations)


def _channels_last(x: Tensor, w: Tensor, window: Window, groups: int) -> Tensor:
    space = range(2, x.ndim)
    positions, taps = spatial_labels("o", len(space)), spatial_labels("k", len(space))
    filters, depth = w.extents[:2]
    x = _padded(x.transpose(0, *space, 1), 1, window)
    if _is_depthwise(w, groups):
        w = w.reshape(filters, *window.kernel).transpose(*range(1, x.ndim - 1), 0)
        reads, weights, writes, summed = ["co"], [*taps, "co"], ["co"], taps
    else:
        x = x.reshape(*x.extents[:-1], groups, depth)
        w = w.reshape(groups, filters // groups, *w.extents[1:]).transpose(0, *range(3, w.ndim + 1), 2, 1)
        reads, weights, writes, summed = ["g", "ci"], ["g", *taps, "ci", "co"], ["g", "co"], [*taps, "ci"]
        if groups == 1:
            x, w = x.reshape(*x.extents[:-2], depth), w.reshape(w.extents[1:])
            reads, weights, writes = reads[1:], weights[1:], writes[1:]
    first, result = ["n", *positions, *reads, *taps], ["n", *positions, *writes]
    y = apply("contract", _windows(x, 1, window), w, first=first, second=weights, result=result, summed=summed)
    return y.reshape(*y.extents[: 1 + len(space)], filters).transpose(0, len(space) + 1, *range(1, len(space) + 1))


def _blocked(node: Node, window: Window, width: int) -> Tensor:
    """[n, channels / width, *space, width]. Channels that the width does not divide make one block."""
    x, w = node.inputs
    if node.attributes.get("groups", 1) > 1:
        raise ShapeError(f"node {node.name} has groups, so its layout cannot be blocked")
    rank = x.ndim - 2
    positions, taps = spatial_labels("o", rank), spatial_labels("k", rank)
    filters, depth = (
        (size // width, width) if shapes.static(size % width) == 0 else (1, size) for size in w.extents[:2]
    )
    x = x.reshape(x.extents[0], *depth, *x.extents[2:]).transpose(0, 1, *range(3, rank + 3), 2)
    w = w.reshape(*filters, *depth, *window.kernel).transpose(0, 2, *range(4, rank + 4), 3, 1)
    y = apply(
        "contract",
        _windows(_padded(x, 2, window), 2, window),
        w,
        first=["n", "ci_block", *positions, "ci", *taps],
        second=["co_block", "ci_block", *taps, "ci", "co"],
        result=["n", "co_block", *positions, "co"],
        summed=["ci_block", *taps, "ci"],
    )
    return y.transpose(0, 1, rank + 2, *range(2, rank + 2)).reshape(node.output.extents)
