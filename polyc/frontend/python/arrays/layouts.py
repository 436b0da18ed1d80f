"""How the elements of a view lie in memory, which decides whether NumPy makes a view or a copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from polyc.frontend.python.state.draft import Write
from polyc.frontend.python.state.facts import box_facts
from polyc.frontend.python.state.values import Array, Shape, alternatives, axis_vars
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.graph.ops.views import matching_runs
from polyc.ir import Const, Expr, Load, Op, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, rewrite

_DOUBT = (
    "polyc cannot tell whether NumPy would make a view or a copy here, and a later write depends on it; add .copy()"
)


def strides_of(array: Array) -> Shape | None:
    """The distances between neighbours, in elements of the buffer, if they are the same everywhere."""
    if not isinstance(array.element, Load):
        return None
    axes, element = axis_vars(len(array.shape)), array.element
    strides: dict[Expr, Expr] = dict.fromkeys(axes, build.index(0))
    for index, stride in zip(element.indices, build.strides(element.buffer)):
        for atom, coefficient in linear(index).terms.items():
            factors = atom.args if isinstance(atom, Op) and atom.name == "mul" else (atom, build.ONE)
            axis, step = sorted(factors, key=lambda factor: factor not in strides)
            if axis in strides and strides.keys().isdisjoint(free_vars(step)):
                strides[axis] += stride * step * coefficient
            elif not strides.keys().isdisjoint(free_vars(atom)):
                return None
    return tuple(strides.values())


def c_strides(shape: Sequence[Expr]) -> Shape:
    return tuple(shapes.volume(shape[axis + 1 :]) for axis in range(len(shape)))


def is_c_ordered(array: Any) -> bool:
    """Would NumPy lay out in C order an array that it computes from this one?"""
    if not isinstance(array, Array) or sum(extent != build.ONE for extent in array.shape) < 2:
        return True
    axes = axis_vars(len(array.shape))
    for load in alternatives(array.element):
        order = [axes.index(var) for index in load.indices for var in free_vars(index) if var in axes]
        if order != sorted(order) and not array.is_dense:
            return False
    return array.c_order


def is_contiguous(ws: Workspace, array: Array, unit: int = 1) -> bool | None:
    """Is it C-contiguous in NumPy? None if that is not known. `unit` is the size of an element in the buffer."""
    axes = [axis for axis, extent in enumerate(array.shape) if extent != build.ONE]
    if array.is_dense or not axes:
        return True
    strides = strides_of(array)
    if strides is not None and strides[axes[-1]] != Const(unit):
        return False if isinstance(strides[axes[-1]], Const) and _is_laid_out_alike(ws, array) else None
    return _can_merge(ws, array, [axes]) if strides is not None else None


def element_unit(ws: Workspace, array: Array, is_complex: bool) -> int:
    """Complex arguments are interleaved, and complex temporaries are two planes."""
    return 2 if is_complex and not ws.is_own(array.buffers[0]) else 1


def reshaped(ws: Workspace, array: Array, shape: Sequence[Expr]) -> Array:
    """`np.reshape`: a view where NumPy makes one, and otherwise a copy."""
    tensor = ws.apply("reshape", ws.lazy_of(array), shape=tuple(shape))
    view = replace(array, shape=tensor.extents, element=tensor.at(axis_vars(tensor.ndim)), is_dense=False)
    view = replace(view, element=_simplified(ws, view))
    verdict = array.is_dense or _can_merge(ws, array, [run for run, _ in matching_runs(array.shape, view.shape)])
    if not verdict:
        return copied(ws, view, is_doubtful=verdict is None)
    return replace(view, is_dense=bool(is_contiguous(ws, array)))


def copied(ws: Workspace, view: Array, is_doubtful: bool) -> Array:
    copy = ws.define(view.shape, view.element)
    assert isinstance(ws.items[-1], Write)
    ws.items[-1].doubt = _DOUBT if is_doubtful else ""
    return copy


def _is_laid_out_alike(ws: Workspace, array: Array) -> bool:
    return array.c_order or not any(map(ws.is_own, array.buffers))


def _can_merge(ws: Workspace, array: Array, runs: list[list[int]]) -> bool | None:
    """Can each run of axes be walked with one stride?"""
    pairs = [pair for run in runs for pair in pairwise(run)]
    if not pairs:
        return True
    if not _is_laid_out_alike(ws, array):
        return None
    if not isinstance(array.element, Load):
        arms = [replace(array, element=load) for load in alternatives(array.element)]
        return all(_can_merge(ws, arm, runs) for arm in arms) or None
    strides = strides_of(array)
    if strides is None:
        return None
    gaps = [shapes.volume([strides[a]]) - shapes.volume([strides[b], array.shape[b]]) for a, b in pairs]
    if all(gap == build.ZERO for gap in gaps):
        return True
    return False if all(isinstance(size, Const) for size in (*gaps, *array.shape)) else None


def _simplified(ws: Workspace, view: Array) -> Expr:
    """The element, without the quotients and remainders that the extents make trivial."""
    facts = ws.facts + box_facts(axis_vars(len(view.shape)), view.shape)

    def rule(expr: Any) -> Expr | None:
        if not isinstance(expr, Op) or expr.name not in ("floordiv", "mod"):
            return None
        dividend, divisor = expr.args
        if ws.prover.proves(dividend, facts) and ws.prover.proves(divisor - dividend - 1, facts):
            return dividend if expr.name == "mod" else build.ZERO
        return None

    def in_indices(expr: Any) -> Load | None:
        return Load(expr.buffer, rewrite(expr.indices, rule)) if isinstance(expr, Load) else None

    return rewrite(view.element, in_indices)
