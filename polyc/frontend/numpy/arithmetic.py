"""Products, rounding and the standard deviation."""

from __future__ import annotations

import math
from itertools import pairwise
from string import ascii_letters
from typing import Any

import numpy as np

from polyc.frontend.numpy.namespace import Namespace
from polyc.frontend.numpy.table import Group, macro, unsupported
from polyc.ir import BOOL, Const, build

#: No float holds ten to this power.
_OVERFLOWING_DIGITS = 309


def _vector(xp: Namespace, a: Any) -> Any:
    return a if xp.ndim(a) == 1 else xp.call(np.ravel, a)


@macro(Group.PRODUCTS, "dot")
def dot(xp: Namespace, a: Any, b: Any, out: Any = None) -> Any:
    a, b = xp.operand(a), xp.operand(b)
    if not xp.ndim(a) or not xp.ndim(b):
        return xp.into(out, xp.call(np.multiply, a, b))
    if xp.ndim(b) <= 2:
        return xp.into(out, xp.call(np.matmul, a, b))
    return xp.into(out, xp.contract(a, b, [xp.ndim(a) - 1], [xp.ndim(b) - 2]))


@macro(Group.PRODUCTS, "inner")
def inner(xp: Namespace, a: Any, b: Any, /) -> Any:
    a, b = xp.operand(a), xp.operand(b)
    if not xp.ndim(a) or not xp.ndim(b):
        return xp.call(np.multiply, a, b)
    return xp.contract(a, b, [xp.ndim(a) - 1], [xp.ndim(b) - 1])


@macro(Group.PRODUCTS, "vdot")
def vdot(xp: Namespace, a: Any, b: Any, /) -> Any:
    a, b = (_vector(xp, x) for x in (xp.operand(a), xp.operand(b)))
    return xp.call(np.matmul, xp.call(np.conjugate, a) if xp.dtype(a).kind == "c" else a, b)


@macro(Group.PRODUCTS, "outer", "linalg.outer")
def outer(xp: Namespace, a: Any, b: Any, out: Any = None) -> Any:
    a, b = (_vector(xp, x) for x in (xp.operand(a), xp.operand(b)))
    return xp.into(out, xp.outer(np.multiply, a, b))


@macro(Group.PRODUCTS, "tensordot", "linalg.tensordot")
def tensordot(xp: Namespace, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = xp.operand(a), xp.operand(b)
    if xp.is_sequence(axes):
        pair = xp.items(axes)
    else:
        count = xp.static(axes, "axes")
        pair = tuple(range(-count, 0)), tuple(range(count))
    if len(pair) != 2:
        unsupported("axes must be a number or a pair")
    first, second = xp.axes(pair[0], xp.ndim(a)), xp.axes(pair[1], xp.ndim(b))
    xp.require(Const(len(first) == len(second), BOOL), f"cannot sum {len(first)} axes against {len(second)}")
    return xp.array(xp.contract(a, b, first, second))


@macro(Group.PRODUCTS, "linalg.multi_dot")
def multi_dot(xp: Namespace, arrays: Any, *, out: Any = None) -> Any:
    """A chain of matrices, multiplied in the cheapest order. The first and the last may be vectors."""
    factors = [xp.array(x) for x in xp.items(arrays)]
    xp.require(Const(len(factors) > 1, BOOL), "np.linalg.multi_dot needs at least two arrays")
    if len(factors) == 2:
        return dot(xp, factors[0], factors[1], out)
    if len(factors) >= len(ascii_letters):
        unsupported(f"np.linalg.multi_dot takes fewer than {len(ascii_letters)} arrays")
    labels = [ascii_letters[n : n + 2] for n in range(len(factors))]
    labels[0] = labels[0][1:] if xp.ndim(factors[0]) == 1 else labels[0]
    labels[-1] = labels[-1][:1] if xp.ndim(factors[-1]) == 1 else labels[-1]
    are_matrices = all(xp.ndim(x) == len(names) for x, names in zip(factors, labels))
    xp.require(Const(are_matrices, BOOL), "the arrays of np.linalg.multi_dot must have two dimensions")
    for left, right in pairwise(factors):
        xp.require(build.eq(xp.shape(left)[-1], xp.shape(right)[0]), "the shapes of a matrix product do not match")
    equation = f"{','.join(labels)}->{labels[0][:-1]}{labels[-1][1:]}"
    return xp.into(out, xp.call(np.einsum, equation, *factors, optimize="optimal"))


@macro(Group.ELEMENTWISE, "round", "around", masks=True)
def round_(xp: Namespace, a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, digits = xp.operand(a), xp.static(decimals, "decimals")
    kind = xp.dtype(a).kind
    if kind == "b" and digits or kind in "iu" and digits < 0:
        unsupported("np.round of booleans to any decimals, or of integers to negative ones, is not supported")

    def rounded(x: Any) -> Any:
        if kind in "iu" or not digits:
            return xp.call(np.positive if kind in "iu" else np.rint, x)
        forth, back = (np.multiply, np.divide) if digits > 0 else (np.divide, np.multiply)
        # NumPy multiplies the tens out, which beyond 1e22 rounds more than once.
        scale = math.prod([10.0] * min(abs(digits), _OVERFLOWING_DIGITS))
        return xp.call(back, xp.call(np.rint, xp.call(forth, x, scale)), scale)

    return xp.into(out, xp.each_part(a, rounded))


@macro(Group.REDUCTIONS, "std", masks=True)
def std(xp: Namespace, a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return xp.call(np.sqrt, xp.call(np.var, a, axis, dtype, ddof=ddof, keepdims=keepdims))
