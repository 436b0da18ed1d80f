"""`dot`, `outer`, `einsum` and their kin."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.arrays.contractions import contract, matmul, parse_subscripts
from polyc.frontend.python.arrays.ufuncs import apply_ufunc
from polyc.frontend.python.library.arrangement import ravel
from polyc.frontend.python.library.elementwise import into, outer
from polyc.frontend.python.library.registry import axes_argument, handles, tensor
from polyc.frontend.python.state.values import Complex, axis_vars, each_part, literal, refuse
from polyc.frontend.python.state.workspace import Workspace


def _summed_over(ws: Workspace, a: Any, b: Any, first: tuple[int, ...], second: tuple[int, ...]) -> Any:
    """The sum of products over these pairs of axes. The other axes of `a` come before those of `b`."""
    if len(first) != len(second):
        refuse("the two lists of axes differ in length")
    for m, n in zip(first, second):
        ws.same(a.shape[m], b.shape[n], "the extents to sum over differ")
    left = [("a", axis) for axis in range(len(a.shape))]
    right = [left[first[second.index(axis)]] if axis in second else ("b", axis) for axis in range(len(b.shape))]
    return contract(ws, (a, b), (left, right), [name for name in left + right if (name in left) != (name in right)])


@handles(np.dot)
def _dot(ws: Workspace, a: Any, b: Any, out: Any = None) -> Any:
    a, b = tensor(ws, a), tensor(ws, b)
    if not a.shape or not b.shape:
        return into(ws, out, apply_ufunc(ws, np.multiply, a, b))
    if len(b.shape) <= 2:
        return into(ws, out, matmul(ws, a, b))
    return into(ws, out, _summed_over(ws, a, b, (len(a.shape) - 1,), (len(b.shape) - 2,)))


@handles(np.inner)
def _inner(ws: Workspace, a: Any, b: Any, /) -> Any:
    a, b = tensor(ws, a), tensor(ws, b)
    if not a.shape or not b.shape:
        return apply_ufunc(ws, np.multiply, a, b)
    return _summed_over(ws, a, b, (len(a.shape) - 1,), (len(b.shape) - 1,))


@handles(np.vdot)
def _vdot(ws: Workspace, a: Any, b: Any, /) -> Any:
    a, b = (x if len(x.shape) == 1 else ravel(ws, x) for x in (tensor(ws, a), tensor(ws, b)))
    return matmul(ws, apply_ufunc(ws, np.conjugate, a) if isinstance(a, Complex) else a, b)


@handles(np.outer)
def _outer(ws: Workspace, a: Any, b: Any, out: Any = None) -> Any:
    a, b = (x if len(x.shape) == 1 else ravel(ws, x) for x in (tensor(ws, a), tensor(ws, b)))
    return outer(ws, np.multiply, a, b, out=out)


@handles(np.tensordot)
def _tensordot(ws: Workspace, a: Any, b: Any, axes: Any = None) -> Any:
    a, b = tensor(ws, a), tensor(ws, b)
    if not isinstance(axes, tuple):
        count = 2 if axes is None else ws.static(axes, "axes")
        axes = tuple(map(literal, range(-count, 0))), tuple(map(literal, range(count)))
    if len(axes) != 2:
        refuse("axes must be a number or a pair")
    product = _summed_over(ws, a, b, axes_argument(ws, axes[0], len(a.shape)), axes_argument(ws, axes[1], len(b.shape)))
    return ws.call(np.asarray, product)


@handles(np.einsum)
def _einsum(ws: Workspace, subscripts: Any, first: Any, /, *others: Any, out: Any = None, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str):
        refuse("np.einsum needs its subscripts as a string")
    operands = [tensor(ws, value) for value in (first, *others)]
    labels, output = parse_subscripts(subscripts, [len(value.shape) for value in operands])
    if not others and output and set(output) == set(labels[0]):
        # With nothing to sum or multiply, NumPy gives a view.
        extents = dict(zip(labels[0], operands[0].shape))
        for name, extent in zip(labels[0], operands[0].shape):
            ws.same(extents[name], extent, "the extents of a diagonal differ")
        at = [axis_vars(len(output))[output.index(name)] for name in labels[0]]
        return into(ws, out, each_part(operands[0], lambda part: part.view([extents[name] for name in output], at)))
    return into(ws, out, contract(ws, operands, labels, output))
