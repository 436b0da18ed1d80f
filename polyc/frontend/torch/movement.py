"""Operators that make or rearrange tensors. A graph has no strides, so what only changes those is the identity."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.torch.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along, sliced
from polyc.graph.values import apply
from polyc.ir import INDEX, DType, build

_END = INDEX.limits[1]


@converter("clone", "alias", "detach", "_to_copy", "lift_fresh_copy")
def identity(call: Call, x: Tensor, **placement: Any) -> Tensor:
    return x


@converter("copy")
def copy(call: Call, target: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    return source.broadcast_to(call.shape)


@converter("view.default", "_unsafe_view", "squeeze", "unsqueeze")
def reshape(call: Call, x: Tensor, how: Any = None) -> Tensor:
    return x.reshape(call.shape)


@converter("expand")
def expand(call: Call, x: Tensor, size: Any, *, implicit: bool = False) -> Tensor:
    return x.broadcast_to(call.shape)


@converter("permute")
def permute(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.transpose(dims) if x.ndim else x


@converter("repeat")
def repeat(call: Call, x: Tensor, repeats: Sequence[Any]) -> Tensor:
    return apply("tile", x.reshape(*[1] * (len(repeats) - x.ndim), *x.extents), repeats=repeats)


@converter("flip")
def flip(call: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = shapes.axes_in(dims, x.ndim)
    return x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]


@converter("slice.Tensor")
def slice_(call: Call, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Tensor:
    if not isinstance(step, int):
        raise UnsupportedError("a symbolic step")
    bounds = shapes.extent(start or 0), shapes.extent(_END if end is None else end)
    return sliced(x, {shapes.axis_in(dim, x.ndim): (*bounds, step)})


@converter("select.int")
def select(call: Call, x: Tensor, dim: int, index: Any) -> Tensor:
    axis, position = shapes.axis_in(dim, x.ndim), shapes.extent(index)
    if not shapes.never_negative(position):
        position = build.select(build.lt(position, 0), position + x.extents[axis], position)
    return along(x, axis, position, 1).reshape(call.shape)


@converter("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tensor:
    axis = shapes.axis_in(dim, x.ndim)
    positions = slice_(call, call.iota([x.extents[axis]]), 0, start, end, step)
    return apply("scatter_nd", x.swapaxes(0, axis), source.astype(x.dtype).swapaxes(0, axis), positions).swapaxes(
        0, axis
    )


@converter("split_with_sizes")
def split(call: Call, x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor]:
    starts = accumulate(sizes, initial=0)
    return [along(x, shapes.axis_in(dim, x.ndim), start, size) for start, size in zip(starts, sizes)]


@converter("cat")
def concat(call: Call, parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    """An empty vector may stand beside tensors of any rank."""
    kept = [part.astype(call.dtype) for part in parts if part.ndim == len(call.shape)]
    return apply("concat", *kept, axis=shapes.axis_in(dim, len(call.shape)))


@converter("constant_pad_nd")
def pad(call: Call, x: Tensor, amounts: Sequence[Any], value: float = 0) -> Tensor:
    """The amounts start at the last axis, and a negative one cuts."""
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2) + list(zip(amounts[::2], amounts[1::2]))[::-1]
    margins = [[build.maximum(shapes.extent(amount), 0) for amount in pair] for pair in pairs]
    starts = [margin[0] - pair[0] for margin, pair in zip(margins, pairs)]
    padded = apply("pad", x, pads=margins, value=x.dtype.normalize(value))
    return apply("slice", padded, starts=starts, steps=[1] * x.ndim, shape=call.shape)


@converter("full", "full_like")
def full(call: Call, size: Any, value: Any, **placement: Any) -> Tensor:
    return call.operand(value, call.dtype).broadcast_to(call.shape)


@converter("scalar_tensor")
def scalar(call: Call, value: Any, **placement: Any) -> Tensor:
    return call.operand(value, call.dtype)


@converter("empty.memory_format", "empty_strided", "empty_permuted")
def empty(call: Call, *layout: Any, **placement: Any) -> Tensor:
    return full(call, None, 0)


@converter("arange.start_step")
def arange(call: Call, start: Any, end: Any, step: Any = 1, **placement: Any) -> Tensor:
    wide = DType.FLOAT64 if call.dtype.is_float else INDEX
    return call.operand(start, wide) + call.iota(call.shape).astype(wide) * call.operand(step, wide)


def _from_front(indices: Tensor) -> Tensor:
    """For the operators in which a negative index is out of range."""
    return apply("where", indices < 0, _END, indices.astype(INDEX))


@converter("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *for_gradients: Any) -> Tensor:
    return apply("gather", table, _from_front(indices), axis=0)


@converter("index_select")
def index_select(call: Call, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    return apply("gather", x, _from_front(indices).reshape(-1), axis=dim)


@converter("gather")
def gather(call: Call, x: Tensor, dim: int, indices: Tensor, *, sparse_grad: bool = False) -> Tensor:
    return apply("gather_elements", x, _from_front(indices), axis=dim)


@converter("scatter.src", "scatter.value", "scatter_add")
def scatter(call: Call, x: Tensor, dim: int, indices: Tensor, source: Any) -> Tensor:
    updates = call.operand(source, x.dtype)
    if updates.ndim:
        updates = apply("slice", updates, starts=[0] * x.ndim, steps=[1] * x.ndim, shape=indices.extents)
    positions = [call.iota(indices.extents, axis) for axis in range(x.ndim)]
    positions[shapes.axis_in(dim, x.ndim)] = _from_front(indices)
    return apply("scatter_nd", x, updates, *positions, reduction="add" if call.name == "scatter_add" else None)


def _indexed_first(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[list[int], list[Tensor], int]:
    """The order that puts the indexed axes first, their indices, and where NumPy's rule puts those in the result."""
    axes, given = zip(*((axis, index) for axis, index in enumerate(indices) if index is not None))
    if any(index.dtype.size == 1 for index in given):
        raise UnsupportedError("a mask as an index")
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    return order, list(given), axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


@converter("index.Tensor", "_unsafe_index.Tensor")
def index(call: Call, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    order, given, place = _indexed_first(x, indices)
    result, rank = apply("gather_nd", x.transpose(order), *given), max(index.ndim for index in given)
    return result.transpose([*range(rank, rank + place), *range(rank), *range(rank + place, result.ndim)])


@converter("index_put")
def index_put(
    call: Call, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    order, given, place = _indexed_first(x, indices)
    rank = max(index.ndim for index in given)
    total = rank + x.ndim - len(given)
    updates = values.astype(x.dtype).reshape(*[1] * (total - values.ndim), *values.extents[-total:])
    updates = updates.transpose([*range(place, place + rank), *range(place), *range(place + rank, total)])
    result = apply("scatter_nd", x.transpose(order), updates, *given, reduction="add" if accumulate else None)
    return result.transpose([order.index(axis) for axis in range(x.ndim)])
