"""A statement in the coordinates of its schedule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import islpy as isl

from polyc.ir import Const, Expr, Op, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import free_vars, substitute
from polyc.poly import sets
from polyc.poly.model.scop import Access, Statement


@dataclass(frozen=True, eq=False)
class Placement:
    """`image` is the set of values of the loop `counters` at which an instance runs, and `solution` says which."""

    statement: Statement
    counters: tuple[Var, ...]
    solution: dict[Expr, Expr]
    image: isl.Set

    @cached_property
    def shadows(self) -> list[isl.Set]:
        """For each depth, a superset of the values of the counters down to that depth."""
        shadows = [self.image.remove_divs()]
        for counter in reversed(self.counters[1:]):
            shadows.append(sets.shadow(shadows[-1], [counter]).coalesce())
        return shadows[::-1]

    def innermost(self, expr: Expr) -> int:
        """The depth of the innermost loop that an expression varies with, or -1."""
        used = free_vars(substitute(expr, self.solution))
        return max((depth for depth, counter in enumerate(self.counters) if counter in used), default=-1)

    def cells(self, access: Access) -> isl.Set:
        """{ counters, subscripts }."""
        return access.cells(self.solution) & self.image


def place(statement: Statement, counters: Sequence[Var], values: Sequence[Expr], context: isl.Set) -> Placement:
    """Solve `counters = values` for the statement's iterators."""
    key = ("placement", tuple(counters), tuple(values))
    if key not in statement.memo:
        statement.memo[key] = _place(statement, counters, values, context)
    return statement.memo[key]


def _place(statement: Statement, counters: Sequence[Var], values: Sequence[Expr], context: isl.Set) -> Placement:
    solution, remaining = _eliminate(statement, [linear(value - counter) for counter, value in zip(counters, values)])
    conditions = [*statement.conditions, *(build.eq(form.expr(), 0) for form in remaining)]
    for atom, value in solution.items():
        if not isinstance(atom, Var):
            conditions.append(_definition(atom, value))
    image = sets.where(*substitute(tuple(conditions), solution)) & context
    unsolved = [var for var in statement.iterators if var not in solution]
    if unsolved and not image.is_empty():
        inverse = sets.as_set(image, unsolved).lexmin_pw_multi_aff()
        found: dict[Expr, Expr] = {
            var: sets.to_expr(inverse.get_pw_aff(k).coalesce()) for k, var in enumerate(unsolved)
        }
        solution = {**{atom: substitute(value, found) for atom, value in solution.items()}, **found}
        image = inverse.domain().params()
    return Placement(statement, tuple(counters), solution, image.coalesce())


def _eliminate(statement: Statement, equations: list[Linear]) -> tuple[dict[Expr, Expr], list[Linear]]:
    """Gaussian elimination with unit pivots. A quotient such as ⌊i / 32⌋ is an unknown like any iterator, so that
    tiles give plain inequalities. Returns the solution, and the equations (forms = 0) that are left over.
    """
    iterators = set(statement.iterators)
    solved: dict[Expr, Linear] = {}
    remaining = []

    def replaced(form: Linear, atom: Expr, value: Linear) -> Linear:
        coefficient = form.terms.get(atom, 0)
        return form + (value - Linear({atom: 1})) * coefficient if coefficient else form

    for equation in sorted(equations, key=lambda form: len(form.terms)):
        for atom, value in solved.items():
            equation = replaced(equation, atom, value)
        pivots = (a for a, c in equation.terms.items() if abs(c) == 1 and _is_unknown(a, iterators))
        pivot = next(pivots, None)
        if pivot is None:
            remaining.append(equation)
            continue
        value = Linear({pivot: 1}) - equation * equation.terms[pivot]
        solved = {atom: replaced(form, pivot, value) for atom, form in solved.items()} | {pivot: value}
    # What is left of an unknown inside an atom, as of i in min(i, j), is for ISL to solve.
    solution = {atom: form.expr() for atom, form in solved.items()}
    closed = {atom: value for atom, value in solution.items() if _is_linear_in(value, iterators)}
    remaining += [linear(atom - value) for atom, value in solution.items() if atom not in closed]
    return closed, remaining


def _is_unknown(atom: Expr, iterators: set[Var]) -> bool:
    is_quotient = isinstance(atom, Op) and atom.name == "floordiv" and isinstance(atom.args[1], Const)
    return atom in iterators or (is_quotient and not iterators.isdisjoint(free_vars(atom)))


def _is_linear_in(value: Expr, iterators: set[Var]) -> bool:
    return all(isinstance(atom, Var) or iterators.isdisjoint(free_vars(atom)) for atom in linear(value).terms)


def _definition(quotient: Expr, value: Expr) -> Expr:
    """q = ⌊e / d⌋ as d·q ≤ e < d·q + d."""
    assert isinstance(quotient, Op)
    dividend, divisor = quotient.args
    return build.le(divisor * value, dividend) & build.lt(dividend, divisor * value + divisor)
