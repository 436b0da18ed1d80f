"""Convolutions, reductions over windows, and their derivatives."""

from __future__ import annotations

import math
from typing import Any

from jax.extend import core

from polyc.errors import UnsupportedError
from polyc.frontend.jax.importer import Call, converter
from polyc.frontend.jax.movement import empty, padded
from polyc.frontend.jax.reductions import factors, folded
from polyc.graph.dag import Tensor
from polyc.graph.ops.views import inverse
from polyc.graph.values import apply
from polyc.ir import DType
from polyc.ir.operations import identity

#: The comparison that selects an element of a window -> the reduction that finds it.
_EXTREMES = {"ge": "max", "le": "min"}


@converter("conv_general_dilated")
def conv(call: Call, x: Tensor, w: Tensor) -> Tensor:
    params, (x_axes, w_axes, result_axes) = call.params, call.params["dimension_numbers"]
    if 0 in (*call.shape, *w.shape):
        return empty(call)
    x, w = factors(call, x.transpose(x_axes), w.transpose(w_axes))
    groups, pads = params["feature_group_count"], params["padding"]
    if (parts := params["batch_group_count"]) > 1:  # each part of the batch is a group of channels
        batch, channels, *space = x.shape
        x = x.reshape(parts, batch // parts, channels, *space).swapaxes(0, 1).reshape(batch // parts, -1, *space)
        groups = parts
    if not pads:
        return apply("conv", x[..., None], w[..., None], groups=groups)[..., 0].transpose(inverse(result_axes))
    if max(params["lhs_dilation"]) > 1 or min(map(min, pads)) < 0:
        config = [(*pair, dilation - 1) for pair, dilation in zip(pads, params["lhs_dilation"])]
        x, pads = padded(x, [(0, 0, 0)] * 2 + config, 0), [(0, 0)] * len(pads)
    window = {"strides": params["window_strides"], "dilations": params["rhs_dilation"], "pads": pads}
    return apply("conv", x, w, groups=groups, **window).transpose(inverse(result_axes))


@converter("reduce_window_sum", "reduce_window_max", "reduce_window_min")
def pool(call: Call, x: Tensor) -> Tensor:
    if 0 in call.shape:
        return empty(call)
    name = call.name.removeprefix("reduce_window_")
    taps = _windows(call, x, 0 if name == "sum" else identity(name, x.dtype))
    return apply(f"reduce_{name}", taps, axes=range(x.ndim, taps.ndim))


@converter("reduce_window")
def reduce_window(call: Call, *operands: Tensor) -> list[Tensor]:
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    inside = _windows(call, call.graph.apply("full", shape=arrays[0].shape, value=True, dtype=DType.BOOL), False)
    taps = [apply("where", inside, _windows(call, x, 0), fill) for x, fill in zip(arrays, initial)]
    combine = core.jaxpr_as_fun(core.ClosedJaxpr(call.params["jaxpr"], call.params["consts"]))
    return folded(call, combine, initial, taps, range(arrays[0].ndim, inside.ndim))


@converter("select_and_gather_add")
def select_and_gather(call: Call, tangents: Tensor, x: Tensor) -> Tensor:
    chosen = apply("where", _selected(call, x), _windows(call, tangents, 0), 0)
    return apply("reduce_sum", chosen, axes=range(x.ndim, chosen.ndim))


@converter("select_and_scatter_add")
def select_and_scatter(call: Call, source: Tensor, x: Tensor) -> Tensor:
    """The gradient of a pool: each element of `source` goes to the extreme of its window."""
    params, axes, selected = call.params, _sliding_axes(call), _selected(call, x)
    taps = apply("where", selected, source.reshape(*source.shape, *[1] * len(axes)), 0)
    sizes = [call.shape[axis] + sum(params["padding"][axis]) for axis in axes]
    total = apply("overlap_add", taps, axes=axes, sizes=sizes, strides=[params["window_strides"][n] for n in axes])
    return padded(total, [(-before, -after, 0) for before, after in params["padding"]], 0)


def _selected(call: Call, x: Tensor) -> Tensor:
    """For each tap of each window, whether it is the first extreme."""
    extreme = _EXTREMES.get(call.params["select_prim"].name)
    if extreme is None:
        raise UnsupportedError(f"selection by {call.params['select_prim']}")
    taps = _windows(call, x, identity(extreme, x.dtype))
    kernel, axes = taps.shape[x.ndim :], range(x.ndim, taps.ndim)
    numbers = call.iota([math.prod(kernel)]).astype(DType.INT32).reshape(kernel)
    is_extreme = apply("eq", taps, apply(f"reduce_{extreme}", taps, axes=axes, keepdims=True)) | apply("ne", taps, taps)
    first = apply("where", is_extreme, numbers, math.prod(kernel)).min(tuple(axes), keepdims=True)
    return apply("eq", numbers, first)


def _sliding_axes(call: Call) -> list[int]:
    pairs = zip(call.params["window_dimensions"], call.params["window_strides"])
    return [axis for axis, pair in enumerate(pairs) if pair != (1, 1)]


def _windows(call: Call, x: Tensor, fill: Any) -> Tensor:
    """The result has an axis of taps for each sliding axis."""
    params, axes, ones = call.params, _sliding_axes(call), [1] * x.ndim
    x = padded(x, [(*pair, n - 1) for pair, n in zip(params["padding"], params.get("base_dilation", ones))], fill)
    window = params["window_dimensions"], params["window_strides"], params.get("window_dilation", ones)
    kernel, strides, dilations = ([sizes[axis] for axis in axes] for sizes in window)
    return apply("windows", x, axes=axes, kernel=kernel, strides=strides, dilations=dilations) if axes else x
