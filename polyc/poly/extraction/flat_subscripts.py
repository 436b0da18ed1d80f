"""What can be proved of a subscript such as `i * n + j`, which is not affine.

Where 0 <= j < n, it is the place of (i, j) in rows of length n, and places are ordered as their subscripts are
lexicographically. So it is not negative if i is not, and it is greatest at the last (i, j). Divided by n, it gives i
and leaves j.

    for i in range(m):                       check(m <= 0 or n <= 0 or (m - 1) * n + n - 1 < len(x))
        for j in range(n):              ->   for i in range(m):
            check(i * n + j < len(x))            for j in range(n):
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import islpy as isl

from polyc.ir import INDEX, Buffer, Const, Expr, Op, Var, build
from polyc.ir.traversal import free_vars, is_pure, walk
from polyc.poly import sets
from polyc.poly.extraction.delinearization import delinearize, exact_quotient
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import subscript_vars


@dataclass(frozen=True)
class Rows:
    """The extent of each axis but the first, and the affine subscripts for each flat one."""

    extents: tuple[Expr, ...]
    subscripts: Mapping[Expr, tuple[Expr, ...]]

    def inside(self, subscript: Expr) -> isl.Set:
        """Where a subscript stays within its rows."""
        first, *inner = self.subscripts[subscript]
        limits = (build.le(0, index) & build.lt(index, extent) for index, extent in zip(inner, self.extents))
        return sets.where(build.le(0, first), *limits)


def is_flat(expr: Expr, counters: Collection[Var]) -> bool:
    """Does it multiply a counter by something else than a constant?"""
    products = (node for node in walk(expr) if isinstance(node, Op) and node.name == "mul" and node.dtype is INDEX)
    return any(
        not any(isinstance(factor, Const) for factor in product.args) and any(v in counters for v in free_vars(product))
        for product in products
    )


def possible_rows(uses: Mapping[Expr, isl.Set], counters: Collection[Var]) -> Iterator[Rows]:
    """The ways to read subscripts as places in rows of a symbolic length. Each comes with the points that use it."""

    def is_negative(subscript: Expr, part: Expr) -> bool:
        negative = sets.to_set(build.lt(part, 0))
        return negative is not None and uses[subscript].is_subset(negative)

    if not all(map(is_pure, uses)) or not any(is_flat(subscript, counters) for subscript in uses):
        return
    for keep_factors in (False, True):
        axes = delinearize(uses, lambda var: var not in counters, is_negative, keep_factors)
        if axes is None:
            continue
        quotients = (exact_quotient(outer, inner) for outer, inner in pairwise(axes.strides))
        extents = tuple(extent for extent in quotients if extent is not None)
        is_nested = len(extents) == len(axes.strides) - 1
        if is_nested and all(is_affine(index, counters) for indices in axes.subscripts.values() for index in indices):
            yield Rows(extents, axes.subscripts)


def proved_rows(uses: Mapping[Expr, isl.Set], counters: Collection[Var]) -> Rows | None:
    """Rows that no subscript ever leaves."""
    for rows in possible_rows(uses, counters):
        if all(points.is_subset(rows.inside(subscript)) for subscript, points in uses.items()):
            return rows
    return None


def place_of(indices: Sequence[Expr], extents: Sequence[Expr]) -> Expr:
    """The flat subscript. As a sum of multiples of strides, it shows the step along each axis."""
    return build.offset(Buffer("", INDEX, (build.ONE, *extents)), indices)


def decide(condition: Expr, known: isl.Set, counters: Collection[Var]) -> bool | None:
    """True for `bound <= place` and False for `place < bound`, where the bound is not positive."""
    if not isinstance(condition, Op) or condition.name not in ("le", "lt") or condition.args[0].dtype is not INDEX:
        return None
    bound, subscript = condition.args if condition.name == "le" else reversed(condition.args)
    if proved_rows({subscript: known}, counters) and _is_natural(-bound, known):
        return condition.name == "le"
    return None


def for_all(condition: Expr, known: isl.Set, counters: Sequence[Var], entry: isl.Set) -> Expr | None:
    """The condition on the sizes that `place < bound` holds at all the `known` points, given `entry`."""
    if not isinstance(condition, Op) or condition.name != "lt" or condition.args[0].dtype is not INDEX:
        return None
    subscript, bound = condition.args
    rows = proved_rows({subscript: known}, counters)
    if rows is None or not is_pure(bound) or any(var in counters for var in free_vars(bound)):
        return None
    axes = subscript_vars(len(rows.extents) + 1)
    cells = sets.project(known & sets.where(*map(build.eq, axes, rows.subscripts[subscript])), counters)
    if cells.is_empty():
        return build.TRUE
    last = sets.as_set(cells, axes).lexmax_pw_multi_aff()
    place = place_of([sets.to_expr(last.get_pw_aff(axis).coalesce()) for axis in range(len(axes))], rows.extents)
    runs = sets.to_condition(last.domain().params().gist(entry).coalesce())
    return build.select(runs, build.lt(place, bound), build.TRUE)


def divided(subscript: Expr, divisor: Expr, known: isl.Set, counters: Collection[Var]) -> tuple[Expr, Expr] | None:
    """The quotient and the remainder of a place by one of its strides."""
    rows = proved_rows({subscript: known}, counters)
    if rows is None:
        return None
    indices, extents = rows.subscripts[subscript], rows.extents
    for axis in range(len(extents)):
        if exact_quotient(divisor, build.product(extents[axis:])) == build.ONE:
            return place_of(indices[: axis + 1], extents[:axis]), place_of(indices[axis + 1 :], extents[axis + 1 :])
    return None


def _is_natural(size: Expr, known: isl.Set) -> bool:
    """Is it never negative? An array's size is a product of extents, which ISL sees as an unknown."""
    if isinstance(size, Op) and size.name == "mul" and all(_is_natural(factor, known) for factor in size.args):
        return True
    natural = sets.to_set(build.le(0, size))
    return natural is not None and known.is_subset(natural)
