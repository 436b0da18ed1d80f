"""Random numbers as a pure function of a key and a position, so that loops over them run in any order.

The bits at position i are the output of SplitMix64 after i + 1 steps from the key, which needs no earlier output.
`threefry` is another such function, for programs that need its very bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Lazy, Lowering, computing_type, same_type
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.shapes import Size
from polyc.graph.values import Value, apply
from polyc.ir import DType, build
from polyc.ir.arithmetic import array_meaning

#: 2⁶⁴ over the golden ratio.
_STEP = np.uint64(0x9E3779B97F4A7C15)
#: The bits of a significand.
_PRECISION = {DType.FLOAT16: 11, DType.BFLOAT16: 8, DType.FLOAT32: 24, DType.FLOAT64: 53}
#: Threefry's constants.
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def derived_key(key: Value, number: Any) -> Any:
    """A uint64 that looks independent of the key, and of what other numbers give."""
    bits = key + (number + np.uint64(1)) * key.context.constant(_STEP)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ apply("shr", bits, shift)) * np.uint64(factor)
    return bits ^ apply("shr", bits, 31)


@composite("random_uniform")
def random_uniform(key: Value, *, shape: Sequence[Size], dtype: DType) -> Any:
    """Evenly spaced numbers of [0, 1), as many as the type holds exactly."""
    extents, precision = shapes.extents(shape), _PRECISION[dtype]
    positions = key.context.apply("iota", shape=(shapes.volume(extents),), axis=0).astype(DType.UINT64)
    count = apply("shr", derived_key(key, positions), 64 - precision).astype(
        DType.INT64 if precision > 31 else DType.INT32
    )
    return (count.astype(computing_type(dtype)) * 2.0**-precision).astype(dtype).reshape(extents)


@composite("random_normal")
def random_normal(key: Value, *, shape: Sequence[Size], dtype: DType) -> Any:
    """Mean 0 and variance 1, by the Box-Muller transform."""
    keys = (derived_key(key, np.uint64(n)) for n in range(2))
    u, v = (apply("random_uniform", part, shape=shape, dtype=computing_type(dtype)) for part in keys)
    return (apply("sqrt", -2 * apply("log", 1 - u)) * apply("cos", 2 * math.pi * v)).astype(dtype)


def _rounds(op: Callable[..., Any], k0: Any, k1: Any, x0: Any, x1: Any) -> tuple[Any, Any]:
    """Five groups of four rounds, with the key added before the first and after each. `op` applies an operation."""
    keys = k0, k1, op("xor", op("xor", k0, k1), _PARITY)
    x0, x1 = op("add", x0, k0), op("add", x1, k1)
    for group in range(1, 6):
        for bits in _ROTATIONS[1 - group % 2]:
            x0 = op("add", x0, x1)
            x1 = op("xor", op("or", op("shl", x1, bits), op("shr", x1, 32 - bits)), x0)
        x0, x1 = op("add", x0, keys[group % 3]), op("add", x1, op("add", keys[(group + 1) % 3], group))
    return x0, x1


def _threefry_reference(*words: np.ndarray) -> tuple[Any, Any]:
    return _rounds(lambda name, a, b: array_meaning(name)(a, b), *words)


@primitive("threefry", Kind.OPAQUE, _threefry_reference)
def threefry(lowering: Lowering, *words: Lazy) -> tuple[Lazy, ...]:
    """Threefry-2x32 with 20 rounds: two words of key and two of counter, which broadcast, give two random words."""
    if len(words) != 4 or same_type(*words) is not DType.UINT32:
        raise ShapeError("the operands must be four tensors of uint32")
    builder, shape = lowering.builder, lowering.broadcast(*(x.extents for x in words))
    results = [builder.allocate("bits", DType.UINT32, shape) for _ in range(2)]

    def named(name: str, a: Any, b: Any) -> Any:
        """A sum or a mix is read several times, so as one expression the rounds would grow exponentially."""
        value = build.op(name, a, b)
        return builder.let("word", value) if name in ("add", "xor") else value

    with lowering.loops(shape) as at:
        for result, word in zip(results, _rounds(named, *(x.broadcast_at(at) for x in words))):
            builder.store(result[at], word)
    return tuple(map(lowering.view, results))
