"""Typical sizes, and the strides that accesses have at those sizes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from polyc.ir import Buffer, Const, Expr, Guard, Op, Select, Var, build
from polyc.ir.algebra import linear
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import free_vars, substitute
from polyc.poly import sets
from polyc.poly.model.scop import Scop, is_private_axis

#: Stands for a size, or a number of iterations, that nothing is known about.
UNKNOWN_SIZE = 200

#: The slope of a subscript that is read from memory.
IRREGULAR = 1e5


def typical(expr: Expr, scop: Scop) -> int | None:
    """The value of an expression of the sizes, at their estimates."""
    if not isinstance(expr, Const):
        known = {
            var: build.const(scop.estimates[var.name], var.dtype)
            for var in free_vars(expr)
            if var.name in scop.estimates
        }
        expr = substitute(expr, known)
    return int(expr.value) if isinstance(expr, Const) else None


def has_known_sizes(scop: Scop) -> bool:
    """Does no loop bound come from data? The context bounds the counters of the affine loops around a child."""
    known = {*scop.estimates, *sets.names(scop.context)}
    return all(
        var in statement.iterators or var.name in known
        for statement in scop.statements.values()
        for var in free_vars(statement.conditions)
    )


def typical_shape(buffer: Buffer, scop: Scop) -> list[int]:
    """The axes that make a temporary private have no extent until code is generated."""
    if isinstance(buffer, HeapBuffer):
        return [UNKNOWN_SIZE] * len(buffer.shape)
    return [
        UNKNOWN_SIZE if is_private_axis(extent) else typical(extent, scop) or UNKNOWN_SIZE for extent in buffer.shape
    ]


def typical_strides(buffer: Buffer, scop: Scop) -> list[int]:
    if buffer.strides is not None:
        return [UNKNOWN_SIZE if (value := typical(stride, scop)) is None else value for stride in buffer.strides]
    strides = [1]
    for extent in reversed(typical_shape(buffer, scop)[1:]):
        strides.append(strides[-1] * extent)
    return strides[::-1][: len(buffer.shape)]


@lru_cache(maxsize=1 << 13)
def slopes(index: Expr, local: bool) -> Mapping[Var, float]:
    """How an index changes with each variable: from one iteration to the next if `local`, else over many."""
    total: dict[Var, float] = {}
    for atom, coefficient in linear(index).terms.items():
        for var, slope in _atom_slopes(atom, local).items():
            total[var] = total.get(var, 0) + coefficient * slope
    return total


def stride(buffer: Buffer, indices: tuple[Expr, ...], var: Var, scop: Scop) -> float:
    """The distance in elements between what consecutive values of a variable access."""
    return abs(signed_stride(buffer, indices, var, scop))


def signed_stride(buffer: Buffer, indices: tuple[Expr, ...], var: Var, scop: Scop) -> float:
    pairs = zip(indices, typical_strides(buffer, scop))
    return sum(slopes(index, local=True).get(var, 0) * step for index, step in pairs)


def _atom_slopes(atom: Expr, local: bool) -> Mapping[Var, float]:
    if isinstance(atom, Var):
        return {atom: 1}
    if isinstance(atom, Guard):
        return slopes(atom.value, local)
    if isinstance(atom, Select):
        return {**slopes(atom.then, local), **slopes(atom.otherwise, local)}
    if isinstance(atom, Op) and atom.name in ("min", "max", "where"):
        return {**slopes(atom.args[-1], local), **slopes(atom.args[-2], local)}
    if isinstance(atom, Op) and atom.name in ("floordiv", "mod") and isinstance(divisor := atom.args[1], Const):
        scale = (0 if local else 1 / (divisor.value or 1)) if atom.name == "floordiv" else 1
        return {var: slope * scale for var, slope in slopes(atom.args[0], local).items()}
    return dict.fromkeys(free_vars(atom), IRREGULAR)
