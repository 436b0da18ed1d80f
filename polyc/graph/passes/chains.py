"""Products of three matrices get the cheaper bracketing. Applied again and again, that orders a longer chain.

before:  p = matmul(a[500, 500], b[500, 500])
         y = matmul(p, v[500])
after:   u = matmul(b, v)
         y = matmul(a, u)
"""

from __future__ import annotations

from itertools import zip_longest
from math import prod
from typing import Any

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.passes.engine import rule, used_once
from polyc.ir import DType, FloatMode

#: The brackets stay, unless moving them leaves no more than this share of the terms.
_WORTHWHILE = 0.8

_Shape = tuple[int, ...]


@rule("matmul", needs=FloatMode.FAST)
def reassociate(node: Node) -> Any:
    """(a b) c = a (b c), in either direction.

    before:  y = matmul(u[500], matmul(a[500, 500], b[500, 500]))
    after:   y = matmul(matmul(u, a), b)
    """
    left, right = node.inputs
    if node.output.dtype not in (DType.FLOAT32, DType.FLOAT64):
        return None
    if left.op == "matmul" and used_once(left):
        a, b = left.node.inputs
        if (terms := _terms(a, b, right)) and terms[1] < _WORTHWHILE * terms[0]:
            with a.context.named(*node.origins, *left.node.origins):
                return a @ (b @ right)
    if right.op == "matmul" and used_once(right):
        b, c = right.node.inputs
        if (terms := _terms(left, b, c)) and terms[0] < _WORTHWHILE * terms[1]:
            with b.context.named(*node.origins, *right.node.origins):
                return (left @ b) @ c
    return None


def _terms(a: Tensor, b: Tensor, c: Tensor) -> tuple[int, int] | None:
    """Those of (a b) c and of a (b c) at typical sizes, if both mean the same. A vector has no batch to keep apart."""
    if b.ndim < 2 or b.ndim > 2 and min(a.ndim, c.ndim) < 2:
        return None
    first, middle, last = (tuple(shapes.static(n) or shapes.TYPICAL_SIZE for n in x.extents) for x in (a, b, c))
    first, last = (1,) * (a.ndim == 1) + first, last + (1,) * (c.ndim == 1)
    (ab, early), (bc, late) = _product(first, middle), _product(middle, last)
    return early + _product(ab, last)[1], late + _product(first, bc)[1]


def _product(left: _Shape, right: _Shape) -> tuple[_Shape, int]:
    """Its shape, and the number of its terms."""
    batches = zip_longest(reversed(left[:-2]), reversed(right[:-2]), fillvalue=1)
    shape = (*reversed([max(pair) for pair in batches]), left[-2], right[-1])
    return shape, prod(shape) * left[-1]
