"""Find, for every statement of a cycle, the value that it takes in a new outer loop.

A *row* is one such value for each statement: a row of the matrix of an affine schedule. With k for S0 and i for S1:

    for i in range(n):                          for k in range(n):
        for k in range(i):                 ->       x[k] /= L[k, k]
            x[i] -= L[i, k] * x[k]  # S0            for i in range(k + 1, n):
        x[i] /= L[i, i]  # S1                           x[i] -= L[i, k] * x[k]

A row is legal if value(sink) - value(source) ≥ 0 for every dependence that the outer loops leave open.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from polyc.ir import Expr, Var
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, fresh_name
from polyc.poly.analysis.dependences import between, is_negative
from polyc.poly.auto.search import reference
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.steps import Band, Reorder
from polyc.poly.steps.arguments import write_index
from polyc.poly.tree import Leaf

Row = dict[str, Expr]

#: The search backtracks, so it is given up after this many trials.
_MOST_TRIALS = 300


def iterator_of(scop: Scop, leaf: Leaf, depth: int) -> Var | None:
    """The one iterator that a loop runs over, given the loops outside it."""
    outer = tuple([level.value for level in leaf.levels[:depth]])
    return _last_iterator(scop.statements[leaf.statement].iterators, outer, leaf.levels[depth].value)


@lru_cache(maxsize=1 << 12)
def _last_iterator(iterators: tuple[Var, ...], outer: tuple[Expr, ...], value: Expr) -> Var | None:
    fixed = {var for each in outer if _is_plain(each) for var in free_vars(each)}
    own = [var for var in free_vars(value) if var in iterators and var not in fixed]
    return own[0] if len(own) == 1 else None


def find_row(plan: Plan, depth: int, anchor: Leaf, value: Expr) -> Row | None:
    """Values in which no dependence runs backwards, with `value` for the anchor. Each is a loop's own, ±1."""
    others = sorted((leaf for leaf in plan.tree.leaves if leaf is not anchor), key=lambda leaf: -len(leaf.levels))
    trials = iter(range(_MOST_TRIALS))
    wanted = next((level.loop for level in anchor.levels if level.value in (value, -value)), None)

    def fits(leaf: Leaf, row: Row) -> bool:
        placed = (plan.tree.leaf(name) for name in row)
        return all(
            _is_forward(plan.scop, a, b, row, depth) for other in placed for a, b in ((leaf, other), (other, leaf))
        )

    def extend(row: Row, remaining: Sequence[Leaf]) -> Row | None:
        if not remaining:
            return row
        leaf = remaining[0]
        levels = sorted(reversed(leaf.levels[depth:]), key=lambda level: level.loop != wanted)
        for option in _near([level.value for level in levels]):
            longer = {**row, leaf.statement: option}
            if next(trials, None) is not None and fits(leaf, longer) and (found := extend(longer, remaining[1:])):
                return found
        return None

    start = {anchor.statement: value}
    return extend(start, others) if fits(anchor, start) else None


def hoisted(plan: Plan, depth: int, anchor: Leaf, name: str, row: Row) -> Plan | None:
    """The plan with a loop of these values outermost: by `reorder` where that is all it takes."""
    position = anchor.depth_of(name)
    leaves = plan.tree.leaves
    if position is not None and all(
        leaf.shared_depth(anchor) > position and leaf.levels[position].value == row[leaf.statement] for leaf in leaves
    ):
        order = (position, *range(depth, position))
        return plan if position == depth else plan.attempt(Reorder(tuple(reference(anchor, d) for d in order)))
    return banded(plan, depth, [name], [row])


def banded(plan: Plan, depth: int, names: Sequence[str], rows: Sequence[Row]) -> Plan | None:
    taken = [level.name for leaf in plan.tree.leaves for level in leaf.levels[:depth]]
    for name in names:
        taken.append(fresh_name(name, taken))
    values = tuple(
        (name, tuple(write_index(row[name], plan.scop.statements[name]) for row in rows))
        for name in plan.tree.positions
    )
    return plan.attempt(Band(tuple(taken[-len(names) :]), values, depth))


def _is_plain(value: Expr) -> bool:
    return all(isinstance(atom, Var) for atom in linear(value).terms)


def _near(values: Sequence[Expr]) -> Iterator[Expr]:
    for offset in (0, -1, 1):
        for sign in (1, -1):
            yield from (sign * value + offset for value in values)


def _is_forward(scop: Scop, source: Leaf, sink: Leaf, row: Row, depth: int) -> bool:
    return all(
        dependence.reduction
        or dependence.where(
            (
                *dependence.together(source, sink, depth),
                is_negative(dependence.distance(row[source.statement], row[sink.statement])),
            )
        )
        is None
        for dependence in between(scop, scop.statements[source.statement], scop.statements[sink.statement])
    )
