"""Operators that draw random numbers. Each node's key comes from the graph's input `random_draw`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.files import CODES, dtype_of
from polyc.frontend.onnx.registry import Call, converter
from polyc.graph.arguments import RANDOM_DRAW
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.random import derived_key
from polyc.graph.shapes import Size
from polyc.graph.values import apply
from polyc.ir import DType

OPERATORS = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


def _drawn(call: Call, op: str, shape: Sequence[Size], dtype: DType, seed: float | None) -> Tensor:
    """With a seed, the numbers depend on it, on the node and on the number of the call alone."""
    if call.graph is not call.knowledge.root:
        raise UnsupportedError("random numbers in the body of a loop")
    if not dtype.is_float:
        raise InvalidModelError(f"random numbers must be floats, not {dtype}")
    draw = next(x for x in call.graph.inputs if x.name == RANDOM_DRAW)
    start = draw[1] if seed is None else call.constant(np.float64(seed).view(np.uint64))
    key = derived_key(derived_key(start, np.uint64(next(call.knowledge.random_nodes))), draw[0])
    return apply(op, key, shape=shape, dtype=dtype)


@converter("RandomNormal")
def normal(
    call: Call, *, shape: Sequence[Size], dtype: int, mean: float, scale: float, seed: float | None = None
) -> Tensor:
    return _drawn(call, "random_normal", shape, dtype_of(dtype), seed) * scale + mean


@converter("RandomUniform")
def uniform(
    call: Call, *, shape: Sequence[Size], dtype: int, low: float, high: float, seed: float | None = None
) -> Tensor:
    return _drawn(call, "random_uniform", shape, dtype_of(dtype), seed) * (high - low) + low


@converter("RandomNormalLike", "RandomUniformLike")
def random_like(call: Call, x: Tensor, *, dtype: int = TensorProto.UNDEFINED, **form: float) -> Tensor:
    draw = normal if call.op_type == "RandomNormalLike" else uniform
    return draw(call, shape=x.extents, dtype=dtype or CODES[x.dtype], **form)


@converter("Bernoulli")
def bernoulli(call: Call, p: Tensor, *, dtype: int = TensorProto.UNDEFINED, seed: float | None = None) -> Tensor:
    """1 with probability p, as the standard's text says. Its function body gives 1 with probability 1 - p."""
    u = _drawn(call, "random_uniform", p.extents, computing_type(p.dtype), seed)
    return (u < p.astype(u.dtype)).astype(dtype_of(dtype) if dtype else p.dtype)


@converter("Multinomial")
def multinomial(call: Call, logits: Tensor, *, dtype: int, sample_size: int, seed: float | None = None) -> Tensor:
    """A sample is the number of classes whose running total of weights it has reached."""
    wide = logits.astype(DType.FLOAT64)
    totals = apply("cumsum", apply("exp", wide - wide.max(1, keepdims=True)), axis=1)[:, None]
    u = _drawn(call, "random_uniform", (logits.extents[0], sample_size, 1), DType.FLOAT64, seed)
    return (totals <= u * totals.max(2, keepdims=True)).sum(2).astype(dtype_of(dtype))
