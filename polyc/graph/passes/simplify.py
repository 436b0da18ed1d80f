"""Algebraic identities. The exact ones hold for every operand: NaN, infinities and both zeros included.

before:  y = mul(x, 1)
         z = neg(neg(y))
         w = pow(z, 2)
after:   w = mul(x, x)
"""

import math
from typing import Any

import numpy as np

from polyc.graph.dag import Node, Tensor
from polyc.graph.passes.canonicalize import fill_value
from polyc.graph.passes.engine import either_order, rebuilt, rule, uniform_value, used_once
from polyc.graph.values import apply
from polyc.ir import BOOL, DType, FloatMode
from polyc.ir.operations import identity


def _as_result(x: Tensor, node: Node) -> Tensor:
    return x if x.extents == node.output.extents else x.broadcast_to(node.output.extents)


def _is_neutral(op: str, value: Any, dtype: DType) -> bool:
    """Is `x op value` always x? Among floats, -0.0 + 0.0 is 0.0, so adding 0.0 is not neutral and adding -0.0 is."""
    if op in ("add", "sub"):
        return value == 0 and (not dtype.is_float or (math.copysign(1, value) < 0) == (op == "add"))
    if op in ("and", "or"):
        return dtype is BOOL and value == (op == "and")
    return value == 1


@rule("add", "sub", "mul", "div", "truncdiv", "pow", "and", "or")
def drop_neutral(node: Node) -> Any:
    """An operand that changes nothing is dropped.

    before:  y = mul(x, 1)
             z = exp(y)
    after:   z = exp(x)
    """
    for x, other in either_order(node.inputs)[: 2 if node.op in ("add", "mul", "and", "or") else 1]:
        value = uniform_value(other)
        if value is not None and _is_neutral(node.op, value, x.dtype):
            return _as_result(x, node)
    return None


@rule("neg", "not")
def drop_involution(node: Node) -> Any:
    """These undo themselves.

    before:  y = neg(neg(x))
             z = exp(y)
    after:   z = exp(x)
    """
    (x,) = node.inputs
    return x.node.inputs[0] if x.op == node.op else None


@rule("abs", "relu", "floor", "ceil", "trunc", "rint", "round")
def drop_repetition(node: Node) -> Any:
    """A second application changes nothing.

    before:  y = relu(relu(x))
    after:   y = relu(x)
    """
    (x,) = node.inputs
    return x if x.op == node.op else None


@rule("add", "sub")
def cancel(node: Node) -> Any:
    """(a + b) - b and (a - b) + b are a for integers, which wrap. Floats round, so for them it is not so.

    before:  s = add(a, b)
             y = sub(s, b)
             z = mul(y, 3)
    after:   z = mul(a, 3)
    """
    if not node.output.dtype.is_integer:
        return None
    for first, second in either_order(node.inputs)[: 2 if node.op == "add" else 1]:
        if {first.op, node.op} == {"add", "sub"}:
            for a, b in either_order(first.node.inputs)[: 2 if first.op == "add" else 1]:
                if b is second:
                    return _as_result(a, node)
    return None


@rule("where")
def choose(node: Node) -> Any:
    """A choice by a constant, or between equal arms, is no choice.

    before:  y = where(constant(True), a, b)
             z = exp(y)
    after:   z = exp(a)
    """
    condition, then, otherwise = node.inputs
    known = True if then is otherwise else uniform_value(condition)
    return None if known is None else _as_result(then if known else otherwise, node)


@rule("cast")
def merge_casts(node: Node) -> Any:
    """A cast that widens within one kind loses nothing.

    before:  y = int32(x: int8)
             z = float32(y)
    after:   z = float32(x)
    """
    (x,) = node.inputs
    if x.op != "cast":
        return None
    source = x.node.inputs[0]
    widens = source.dtype is BOOL or source.dtype.kind == x.dtype.kind and source.dtype.size < x.dtype.size
    return source.astype(node.output.dtype) if widens else None


@rule("pow")
def square(node: Node) -> Any:
    """One product rounds as the power does.

    before:  y = pow(x, 2)
    after:   y = mul(x, x)
    """
    x, exponent = node.inputs
    return _as_result(x * x, node) if uniform_value(exponent) == 2 else None


@rule("pow", needs=FloatMode.FAST)
def cube(node: Node) -> Any:
    """Two products round twice, so this needs fastmath.

    before:  y = pow(x, 3)
    after:   y = mul(mul(x, x), x)
    """
    x, exponent = node.inputs
    return _as_result(x * x * x, node) if uniform_value(exponent) == 3 and not x.dtype.is_storage_only else None


@rule("div", needs=FloatMode.FAST)
def multiply_by_reciprocal(node: Node) -> Any:
    """A divisor that is reused is inverted once, where its reciprocal is sure to be a normal number (or 0, ∞, NaN).

    before:  y = div(x[8, 64], sqrt(v[8, 1]))
    after:   r = div(1, sqrt(v))
             y = mul(x, r)
    """
    x, divisor = node.inputs
    if x.dtype.is_storage_only or divisor.extents == node.output.extents or uniform_value(x) == 1:
        return None
    if divisor.array is not None:
        tiny, magnitude = np.finfo(divisor.array.dtype).tiny, np.abs(divisor.array)
        safe = bool(((magnitude >= tiny) & (magnitude <= 1 / tiny)).all())
    else:
        safe = divisor.op == "sqrt" or _is_softmax_total(divisor)
    return x * (1 / divisor) if safe else None


def _is_softmax_total(total: Tensor) -> bool:
    """Σ exp(x - max x) along the same axes lies between 1 and the number of terms."""
    if total.op != "reduce_sum" or (weights := total.node.inputs[0]).op != "exp":
        return False
    if (shifted := weights.node.inputs[0]).op != "sub" or not total.node.attributes.get("keepdims"):
        return False
    x, peak = shifted.node.inputs
    return peak.op == "reduce_max" and peak.node.inputs[0] is x and peak.node.attributes == total.node.attributes


@rule("reduce_sum", "reduce_max")
def trim_window(node: Node) -> Any:
    """The last taps of a window are dropped if they only ever read padding that leaves the result as it is.

    before:  y = reduce_sum(windows(pad(x[2], (0, 3)), kernel=5))
    after:   y = reduce_sum(windows(pad(x, (0, 0)), kernel=2))
    """
    (taps,) = node.inputs
    if taps.op != "windows" or (padded := taps.node.inputs[0]).op != "pad":
        return None
    neutral = 0 if node.op == "reduce_sum" else identity("max", taps.dtype)
    if fill_value(padded.node) != neutral or node.attributes["axes"] != tuple(range(padded.ndim, taps.ndim)):
        return None
    (x,), window, pads = padded.node.inputs, taps.node.attributes, list(padded.node.attributes["pads"])
    kernel = list(window["kernel"])
    for number, (axis, dilation) in enumerate(zip(window["axes"], window.get("dilations") or [1] * len(kernel))):
        (before, after), size = pads[axis], x.shape[axis]
        if all(isinstance(value, int) for value in (before, after, size)):
            idle = kernel[number] - max(1, -(-(before + size) // dilation))
            idle = max(0, min(idle, after // dilation))
            kernel[number], pads[axis] = kernel[number] - idle, (before, after - idle * dilation)
    if kernel == list(window["kernel"]):
        return None
    return rebuilt(node, rebuilt(taps.node, rebuilt(padded.node, x, pads=pads), kernel=kernel))


@rule("matmul", needs=FloatMode.FAST)
def scale_product(node: Node) -> Any:
    """(c a) b = c (a b): the factor moves to the epilogue, and the operand need not be stored.

    before:  k = mul(transpose(b), 0.125)
             y = matmul(a, k)
    after:   p = matmul(a, transpose(b))
             y = mul(p, 0.125)
    """
    if node.output.dtype not in (DType.FLOAT32, DType.FLOAT64):
        return None
    for position, operand in enumerate(node.inputs):
        if operand.op == "mul" and used_once(operand):
            x, factor = operand.node.inputs
            value = uniform_value(factor)
            # A factor far from 1 may be what keeps the sum from overflowing.
            if (
                value is not None
                and 1 / 32 <= abs(value) <= 32
                and x.extents == operand.extents
                and x.op == "transpose"
            ):
                with x.context.named(*node.origins, *operand.node.origins):
                    return apply("mul", rebuilt(node, *node.inputs[:position], x, *node.inputs[position + 1 :]), value)
    return None
