"""Splitting a loop whose counter is divided, as after a reshape, so that no division is left in the subscripts.

for i in range(n * m):                      for q in range(n):
    b[i] = a[i // m, i % m]        ->           for r in range(m):
                                                    b[q * m + r] = a[q, r]
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from polyc.graph import shapes
from polyc.ir import Const, Expr, Load, Op, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, free_vars, is_pure, rewrite, substitute


class Axis(NamedTuple):
    """A counter that runs from 0. The extent may depend on the axes outside it."""

    counter: Var
    extent: Expr
    label: str


def split_divided(axis: Axis, exprs: tuple[Expr, ...]) -> tuple[list[Axis], tuple[Expr, ...]]:
    """Axes that visit the same points in the same order, outermost first, and the expressions in their terms."""
    divisions = _divisions(axis.counter, exprs)
    divisor = _divisor(axis.extent, [division.args[1] for division in divisions])
    if divisor is None:
        return [axis], exprs
    whole, rest = Var(f"{axis.counter.name}q"), Var(f"{axis.counter.name}r")

    def undivided(node: Any) -> Expr | None:
        if node not in divisions or (factor := shapes.quotient([node.args[1]], [divisor])) is None:
            return None
        return whole // factor if node.name == "floordiv" else whole % factor * divisor + rest

    exprs = substitute(rewrite(exprs, undivided), {axis.counter: whole * divisor + rest})
    count, length = shapes.quotient([axis.extent], [divisor]), divisor
    if count is None:
        count, length = (axis.extent + divisor - 1) // divisor, build.minimum(divisor, axis.extent - whole * divisor)
    outer, exprs = split_divided(Axis(whole, count, axis.label), exprs + (length,))
    return [*outer, Axis(rest, exprs[-1], f"{axis.label}_{len(outer)}")], exprs[:-1]


def _divisions(counter: Var, exprs: Sequence[Expr]) -> list[Op]:
    """The quotients and remainders of the counter that views have put in subscripts. Their divisors are extents."""
    found, pending = [], [index for load in find(tuple(exprs), Load) for index in load.indices]
    while pending:
        for atom in linear(pending.pop()).terms:
            if isinstance(atom, Op) and atom.name in ("floordiv", "mod", "mul"):
                pending += atom.args
                found += [atom] if atom.name != "mul" and atom.args[0] == counter else []
    return found


def _divisor(extent: Expr, divisors: Sequence[Expr]) -> Expr | None:
    """The divisor that divides the most of the others."""
    usable = [
        divisor
        for divisor in divisors
        if is_pure(divisor) and not any(var.name.startswith("@") for var in free_vars(divisor))
        if not isinstance(divisor, Const) or divisor.value > 1 and shapes.quotient([extent], [divisor])
    ]
    return max(usable, key=lambda d: sum(bool(shapes.quotient([other], [d])) for other in divisors), default=None)
