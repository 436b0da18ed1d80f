"""Products of small integers use the processor's dot-product instructions.

Each operand is packed, two or four elements to an int32 word, and the contraction sums a dot product of words. It is
then scheduled like any other. Any grouping of the terms gives the same sum, so word k holds the elements k, k + K/n,
k + 2K/n, ... of an axis of K, and packing reads n contiguous runs.

before:  y = matmul(int32(a[M, 64]), int32(B[64, N]))
after:   y = contract(words(a)[M, 16], words(B)[16, N], product="dot4")
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.ops import Kind
from polyc.graph.ops.contractions import spatial_labels
from polyc.graph.ops.indexing import along
from polyc.graph.ops.windows import NO_PADS, Window
from polyc.graph.passes.engine import Rule, frozen_constant, rebuilt, used_once
from polyc.graph.values import apply
from polyc.hardware import Machine
from polyc.ir import DType, build
from polyc.ir.analysis.bounds import Range, interval, within
from polyc.ir.operations import DOT_PRODUCTS

Packer = Callable[[Tensor, int, str], Tensor]

_FARTHEST_LOOK = 12


def rules(machine: Machine) -> tuple[Rule, ...]:
    features = set(machine.features)
    on_bytes = "dot4u" if features & {"avx512vnni", "avxvnni", "i8mm"} else "dot4" if "dotprod" in features else None
    words_of = cache(_words)

    def pack_operands(node: Node) -> Any:
        """Bytes go four to a word if the processor can multiply them so; otherwise 16-bit values go two to a word.

        before:  y = matmul(int32(a: int16[M, 64]), int32(b: int16[64, N]))
        after:   y = contract(words(a)[M, 32], words(b)[32, N], product="dot2")
        """
        a, b = node.inputs
        is_conv = node.op == "conv"
        if (
            a.dtype is not DType.INT32
            or b.ndim < 2
            or not is_conv
            and b.ndim > 2
            or node.attributes.get("groups", 1) > 1
        ):
            return None
        if not shapes.static(b.extents[1 if is_conv else 0]):
            return None
        contract = partial(_convolution if is_conv else _product, words_of)
        if on_bytes and b.array is not None and within(bounds(b), DType.INT8):
            result = _byte_product(node, on_bytes, contract)
            if result is not None:
                return result
        if within(bounds(a), DType.INT16) and within(bounds(b), DType.INT16):
            return contract(node, a, "dot2", 0)
        return None

    return (Rule(("matmul", "conv"), pack_operands),)


def bounds(x: Tensor, look: int = _FARTHEST_LOOK) -> Range:
    """No element of this tensor of integers lies outside."""
    found = x.dtype.limits
    if x.array is not None and x.array.size:
        return int(x.array.min()), int(x.array.max())
    if look and x.op in ("cast", "transpose", "reshape", "slice", "broadcast", "gather"):
        found = found if x.node.inputs[0].dtype.is_float else bounds(x.node.inputs[0], look - 1)
    elif look and x.op in ("add", "sub"):
        found = interval(x.op, [bounds(operand, look // 2) for operand in x.node.inputs])
    return found if within(found, x.dtype) else x.dtype.limits


def _byte_product(node: Node, product: str, contract: Any) -> Tensor | None:
    """Σ (x - z) b = Σ (x + shift) b - (z + shift) Σ b, where the shift moves x into the range of a byte."""
    x, weights = node.inputs
    zero: Any = 0
    if node.op == "matmul" and x.op == "sub" and x.node.inputs[1].extents[-1:] in ((), (build.ONE,)):
        if x.node.inputs[0].extents == x.extents and x.ndim > 1:
            x, zero = x.node.inputs
    low, high = min(bounds(x)[0], 0), max(bounds(x)[1], 0)
    if high - low > 255 or weights.array is None:
        return None
    shift = (0 if DOT_PRODUCTS[product][1] else -128) - low
    if node.op == "conv":
        sums = weights.array.sum(tuple(range(1, weights.ndim)), np.int32).reshape(-1, *[1] * (weights.ndim - 2))
    else:
        sums = weights.array.sum(0, np.int32)
    return contract(node, x + shift, product, shift) - (zero + shift) * frozen_constant(x.context, sums)


def _product(words_of: Packer, node: Node, a: Tensor, product: str, _: int) -> Tensor:
    rows = [*(f"b{axis}" for axis in range(a.ndim - 2)), "i"][: a.ndim - 1]
    operands = words_of(a, a.ndim - 1, product), words_of(node.inputs[1], 0, product)
    labels = {"first": [*rows, "k"], "second": ["k", "j"], "result": [*rows, "j"], "summed": ["k"]}
    return apply("contract", *operands, product=product, **labels)


def _convolution(words_of: Packer, node: Node, x: Tensor, product: str, zero: int) -> Tensor:
    """With the channels last. `zero` is what stands for 0 in `x`, and so pads it."""
    w, rank, fields = node.inputs[1], x.ndim - 2, DOT_PRODUCTS[product][0]
    window = Window.of(w.extents[2:], *(node.attributes.get(key) for key in ("strides", "dilations", "pads")))
    space, positions, taps = range(2, x.ndim), spatial_labels("o", rank), spatial_labels("k", rank)
    fill = int(np.full(fields, zero).astype(f"i{4 // fields}").view(np.int32)[0])
    words = apply(
        "pad", words_of(x.transpose(0, *space, 1), rank + 1, product), pads=(NO_PADS, *window.pads, NO_PADS), value=fill
    )
    geometry = {"kernel": window.kernel, "strides": window.strides, "dilations": window.dilations}
    operands = (
        apply("windows", words, axes=range(1, rank + 1), **geometry),
        words_of(w.transpose(*space, 1, 0), rank, product),
    )
    labels = {"first": ["n", *positions, "ci", *taps], "second": [*taps, "ci", "co"], "result": ["n", *positions, "co"]}
    result = apply("contract", *operands, product=product, summed=[*taps, "ci"], **labels)
    return result.transpose(0, rank + 1, *range(1, rank + 1))


def _words(x: Tensor, axis: int, product: str) -> Tensor:
    fields = DOT_PRODUCTS[product][0]
    bits, count = 32 // fields, (x.extents[axis] + (fields - 1)) // fields
    if count * fields != x.extents[axis]:
        x = apply("pad", x, pads=shapes.replaced([NO_PADS] * x.ndim, axis, (0, count * fields - x.extents[axis])))
    words = _run(x, axis, 0, count) & ((1 << bits) - 1)
    for n in range(1, fields):
        run = _run(x, axis, n * count, count)
        words = words | apply("shl", run if n == fields - 1 else run & ((1 << bits) - 1), n * bits)
    return words


def _run(x: Tensor, axis: int, start: Any, count: Any, look: int = _FARTHEST_LOOK) -> Tensor:
    """A slice, taken before the element-wise steps that quantize `x`, so that they fuse with the packing."""
    node = x.node
    if look and x.op == "transpose":
        perm = node.attributes["perm"]
        return _run(node.inputs[0], perm[axis], start, count, look - 1).transpose(perm)
    if look and node.kind is Kind.ELEMENTWISE and (not x.dtype.is_float or used_once(x)):
        varying = [y for y in node.inputs if x.ndim - axis <= y.ndim and y.extents[axis - x.ndim] != build.ONE]
        if len(varying) == 1 and varying[0].ndim == x.ndim:
            return rebuilt(node, *(_run(y, axis, start, count, look - 1) if y in varying else y for y in node.inputs))
    return along(x, axis, start, count)
