"""Primitives that make, move and index elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from jax.lax import GatherScatterMode

from polyc.errors import UnsupportedError
from polyc.frontend.jax.importer import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.ops.views import inverse
from polyc.graph.shapes import replaced
from polyc.graph.values import apply
from polyc.ir import INDEX, DType

_REDUCTIONS = {"scatter": None, "scatter-sub": "add"} | {f"scatter-{op}": op for op in ("add", "mul", "min", "max")}


@converter("copy", "stop_gradient", "name", "device_put", "optimization_barrier")
@converter("sharding_constraint", "layout_constraint", "reshard")
def identity(call: Call, *operands: Tensor) -> Sequence[Tensor]:
    return operands


@converter("iota")
def iota(call: Call) -> Tensor:
    return call.iota(call.shape, call.params["dimension"])


@converter("empty", "empty2")
def empty(call: Call) -> Tensor:
    return call.graph.apply("full", shape=call.shape, value=0, dtype=call.dtype)


@converter("broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Tensor) -> Tensor:
    axes = list(call.params["broadcast_dimensions"])
    sizes, x = dict(zip(axes, x.shape)), x.transpose([axes.index(axis) for axis in sorted(axes)])
    return x.reshape([sizes.get(axis, 1) for axis in range(len(call.shape))]).broadcast_to(call.shape)


@converter("squeeze")
def squeeze(call: Call, x: Tensor) -> Tensor:
    return x.reshape(call.shape)


@converter("reshape")
def reshape(call: Call, x: Tensor) -> Tensor:
    order = call.params["dimensions"]
    return (x if order is None else x.transpose(order)).reshape(call.shape)


@converter("transpose")
def transpose(call: Call, x: Tensor) -> Tensor:
    return x.transpose(call.params["permutation"])


@converter("rev")
def rev(call: Call, x: Tensor) -> Tensor:
    return x[tuple(slice(None, None, -1 if axis in call.params["dimensions"] else 1) for axis in range(x.ndim))]


@converter("slice")
def slice_(call: Call, x: Tensor) -> Tensor:
    steps = call.params["strides"] or [1] * x.ndim
    return apply("slice", x, starts=call.params["start_indices"], steps=steps, shape=call.shape)


@converter("concatenate")
def concatenate(call: Call, *parts: Tensor) -> Tensor:
    return apply("concat", *parts, axis=call.params["dimension"])


@converter("stack")
def stack(call: Call, *parts: Tensor) -> Tensor:
    axis = call.params["axis"]
    return apply("concat", *(x.reshape(replaced(call.shape, axis, 1)) for x in parts), axis=axis)


@converter("split")
def split(call: Call, x: Tensor) -> list[Tensor]:
    sizes = [*map(int, call.params["sizes"])]
    return [along(x, call.params["axis"], start, size) for start, size in zip(accumulate(sizes, initial=0), sizes)]


@converter("unstack")
def unstack(call: Call, x: Tensor) -> list[Tensor]:
    return [along(x, call.params["axis"], n, 1).reshape(call.shape) for n in range(len(call.equation.outvars))]


@converter("tile")
def tile(call: Call, x: Tensor) -> Tensor:
    return apply("tile", x, repeats=call.params["reps"])


@converter("pad")
def pad(call: Call, x: Tensor, value: Tensor) -> Tensor:
    config = call.params["padding_config"]
    if value.array is not None:
        return padded(x, config, value.array.item())
    inside = call.graph.apply("full", shape=x.shape, value=True, dtype=DType.BOOL)
    return apply("where", padded(inside, config, False), padded(x, config, 0), value)


def padded(x: Tensor, config: Sequence[tuple[int, int, int]], value: Any) -> Tensor:
    """`config` has the padding before, after and between the elements of each axis. A negative amount cuts."""
    for axis, (_, _, between) in enumerate(config):
        if between and (size := shapes.static(x.extents[axis])):
            x = x.reshape(replaced(x.shape, axis, size, 1))
            x = apply("pad", x, pads=replaced([(0, 0)] * x.ndim, axis + 1, (0, between)), value=value)
            x = x.reshape(*x.shape[:axis], size * (between + 1), *x.shape[axis + 2 :])
            x = along(x, axis, 0, size * (between + 1) - between)
    shape = [size + int(before + after) for size, (before, after, _) in zip(x.extents, config)]
    x = apply("pad", x, pads=[(max(before, 0), max(after, 0)) for before, after, _ in config], value=value)
    return apply("slice", x, starts=[max(-before, 0) for before, _, _ in config], steps=[1] * x.ndim, shape=shape)


@converter("dynamic_slice")
def dynamic_slice(call: Call, x: Tensor, *starts: Tensor) -> Tensor:
    return apply("gather_slices", x, *map(_index, starts), axes=range(x.ndim), sizes=call.shape)


@converter("dynamic_update_slice")
def dynamic_update_slice(call: Call, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    return apply("scatter_slices", x, update, *map(_index, starts), axes=range(x.ndim))


@converter("gather")
def gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    numbers, sizes, batch = call.params["dimension_numbers"], call.params["slice_sizes"], indices.shape[:-1]
    if 0 in call.shape:
        return empty(call)
    starts = _starts(
        call, indices, numbers.start_index_map, numbers.operand_batching_dims, numbers.start_indices_batching_dims
    )
    slices = apply("gather_slices", x, *starts.values(), axes=tuple(starts), sizes=sizes).broadcast_to((*batch, *sizes))
    if call.params["mode"] is GatherScatterMode.FILL_OR_DROP:
        fill = call.importer.constant(call.params["fill_value"], call.equation.outvars[0].aval.update(shape=()))
        for axis in numbers.start_index_map:
            is_inside = (starts[axis] >= 0) & (starts[axis] <= x.shape[axis] - sizes[axis])
            slices = apply("where", is_inside.reshape(*batch, *[1] * x.ndim), slices, fill)
    order = _batch_first(len(call.shape), numbers.offset_dims)
    return slices.reshape([call.shape[axis] for axis in order]).transpose(inverse(order))


@converter(*_REDUCTIONS)
def scatter(call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    numbers, batch = call.params["dimension_numbers"], indices.shape[:-1]
    if call.name == "scatter" and call.params["update_jaxpr"] is not None:
        raise UnsupportedError("with a function of its own, as in `.at[].apply`")
    if 0 in (*x.shape, *updates.shape):
        return x
    axes, batching = numbers.scatter_dims_to_operand_dims, numbers.operand_batching_dims
    starts = _starts(call, indices, axes, batching, numbers.scatter_indices_batching_dims)
    window = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in (*numbers.inserted_window_dims, *batching) else next(window) for axis in range(x.ndim)]
    slices = updates.transpose(_batch_first(updates.ndim, numbers.update_window_dims)).reshape(*batch, *sizes)
    return apply(
        "scatter_slices",
        x,
        -slices if call.name == "scatter-sub" else slices,
        *starts.values(),
        axes=tuple(starts),
        reduction=_REDUCTIONS[call.name],
        drop=call.params["mode"] is not GatherScatterMode.CLIP,
    )


def _starts(
    call: Call, indices: Tensor, axes: Sequence[int], batching: Sequence[int], batch_axes: Sequence[int]
) -> dict[int, Tensor]:
    """Where the slices start along some axes of the operand. An axis that `vmap` added follows one of the batch."""
    starts = {axis: _index(indices[..., n]) for n, axis in enumerate(axes)}
    return starts | {axis: call.iota(indices.shape[:-1], own) for axis, own in zip(batching, batch_axes)}


def _index(x: Tensor) -> Tensor:
    return apply("min", x, INDEX.limits[1]) if x.dtype is DType.UINT64 else x


def _batch_first(rank: int, window_axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in window_axes] + list(window_axes)
