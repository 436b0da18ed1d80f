"""The layers of neural networks, by decomposition. The 16-bit floats are computed in float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from polyc.errors import UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.table import composite
from polyc.graph.values import Value, apply


def _wide(x: Value) -> Any:
    if not x.dtype.is_float:
        raise UnsupportedError(f"elements must be floats, not {x.dtype}")
    return x.astype(computing_type(x.dtype))


@composite("identity")
def identity(x: Value) -> Any:
    return x


@composite("relu")
def relu(x: Value) -> Any:
    return apply("max", x, 0)


@composite("sigmoid")
def sigmoid(x: Value) -> Any:
    return (1 / (1 + apply("exp", -_wide(x)))).astype(x.dtype)


@composite("gelu")
def gelu(x: Value, *, approximate: bool = False) -> Any:
    """x Φ(x), or with `approximate` its usual form with tanh."""
    v = _wide(x)
    if approximate:
        # (1 + tanh u) / 2 = 1 / (1 + exp(-2u)), which does not cancel for a negative u.
        return (v / (1 + apply("exp", -math.sqrt(8 / math.pi) * (v + 0.044715 * (v * v * v))))).astype(x.dtype)
    result = 0.5 * v * (1 + apply("erf", v * math.sqrt(0.5)))
    if v.dtype.size == 4:
        # Far to the left 1 + erf cancels in float32, and Laplace's continued fraction for Φ is the more accurate.
        square = v * v
        tail = apply("exp", -0.5 * square) * (1 / (square + 3 - 6 / (square + 7)) - 1) * (2 * math.pi) ** -0.5
        result = apply("where", v < -3.5, tail, result)
    return result.astype(x.dtype)


@composite("softmax")
def softmax(x: Value, *, axis: int = -1) -> Any:
    v = _wide(x)
    weights = apply("exp", v - v.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


@composite("log_softmax")
def log_softmax(x: Value, *, axis: int = -1) -> Any:
    v = _wide(x)
    shifted = v - v.max(axis, keepdims=True)
    return (shifted - log_sum_exp(shifted, axis, keepdims=True)).astype(x.dtype)


def log_sum_exp(shifted: Any, axes: int | Sequence[int], keepdims: bool) -> Any:
    """log Σ eˣ where the greatest x is 0. Its term, 1, stays out of the sum, where it would swallow small ones."""
    is_peak = apply("eq", shifted, 0)
    others = apply("where", is_peak, 0, apply("exp", shifted)).sum(axes, keepdims)
    return apply("log1p", others + (is_peak.astype(shifted.dtype).sum(axes, keepdims) - 1))


@composite("layer_norm")
def layer_norm(
    x: Value,
    scale: Value | None = None,
    bias: Value | None = None,
    *,
    axes: Sequence[int] = (-1,),
    epsilon: float = 1e-5,
) -> Any:
    """Mean 0 and variance 1 along `axes`; then `scale` and `bias`, which broadcast."""
    v = _wide(x)
    centered = v - v.mean(axes, keepdims=True)
    result = centered / apply("sqrt", (centered * centered).mean(axes, keepdims=True) + float(epsilon))
    result = result if scale is None else result * scale.astype(v.dtype)
    return (result if bias is None else result + bias.astype(v.dtype)).astype(x.dtype)


@composite("batch_norm")
def batch_norm(
    x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *, epsilon: float = 1e-5, axis: int = 1
) -> Any:
    """Normalization by stored statistics, each a vector along `axis`."""
    v, trailing = _wide(x), [1] * (x.ndim - 1 - shapes.axis_in(axis, x.ndim))
    gain, shift, center, spread = (p.astype(v.dtype).reshape(-1, *trailing) for p in (scale, bias, mean, variance))
    return ((v - center) * (gain / apply("sqrt", spread + float(epsilon))) + shift).astype(x.dtype)


@composite("attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
) -> Any:
    """softmax(scale · q kᵀ + mask) v over the last two axes. A bool mask keeps where it is true.

    `scale` defaults to 1 / √depth. With `causal`, query i sees the keys up to i.
    """
    q, k, v = _wide(query), _wide(key), _wide(value)
    scores = q @ k.swapaxes(-1, -2)
    if scale is None:
        scores = scores * (1 / apply("sqrt", q.context.apply("scalar", value=q.extents[-1]).astype(q.dtype)))
    else:
        scores = scores * float(scale)
    if mask is not None:
        scores = scores + mask.astype(q.dtype) if mask.dtype.is_float else apply("where", mask, scores, -math.inf)
    if causal:
        rows, columns = (q.context.apply("iota", shape=scores.extents[-2:], axis=axis) for axis in (0, 1))
        scores = apply("where", columns <= rows, scores, -math.inf)
    return (apply("softmax", scores, axis=-1) @ v).astype(query.dtype)
