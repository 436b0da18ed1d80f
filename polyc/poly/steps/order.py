"""A whole order at once, as other schedulers give it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from polyc.errors import ScheduleError
from polyc.ir import Const, Expr, Op, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, fresh_name
from polyc.poly.analysis.statement_order import sorted_by_dependence
from polyc.poly.model.relations import time_map
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import State, Step
from polyc.poly.steps.arguments import read_index
from polyc.poly.tree import Leaf, Level, Loop, Tree, UnknownName


@dataclass(frozen=True)
class Order(Step):
    """Run all instances in the lexicographic order of their `times`, in place of the present loops and their marks.

    A position at which neighbouring statements all have constants orders them; any other becomes a loop, named after
    the source loop that it brings in. Instances with equal times keep their source order.

    `order({"S0": [0, "j", "i"], "S1": [1, "i"]})`:

        for i in range(n):            for j in range(m):
            for j in range(m):   ->       for i in range(n):
                S0(i, j)                      S0(i, j)
            S1(i)                     for i in range(n):
                                          S1(i)
    """

    kind = "order"
    mapping = "times"
    times: tuple[tuple[str, tuple[str | int, ...]], ...]

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        if sorted(name for name, _ in self.times) != sorted(tree.positions):
            error = ScheduleError if any(name in tree.positions for name, _ in self.times) else UnknownName
            raise error(f"an order needs one time for each of {', '.join(tree.positions)}")
        length = max((len(time) for _, time in self.times), default=0)
        times = {
            name: [read_index(str(text), scop.statements[name], scop=scop) for text in time]
            + [build.ZERO] * (length - len(time))
            for name, time in self.times
        }
        leaves = sorted(map(Leaf, times), key=lambda leaf: scop.statements[leaf.statement].rank)
        yield scop, Tree.of(_nested(scop, leaves, times, 0)) if leaves else tree

    def action(self) -> str:
        return "take this order"

    def arguments(self) -> str:
        return repr({name: list(time) for name, time in self.times})


def _nested(scop: Scop, leaves: Sequence[Leaf], times: Mapping[str, Sequence[Expr]], position: int) -> list[Leaf]:
    """The tree for leaves whose times agree on the loops and the constants before `position`."""
    if position == len(times[leaves[0].statement]):
        return _with_ties_broken(scop, leaves)
    values = [times[leaf.statement][position] for leaf in leaves]
    if all(isinstance(value, Const) for value in values):
        constants = sorted(set(values), key=lambda value: linear(value).constant)
        groups = [[leaf for leaf, value in zip(leaves, values) if value == constant] for constant in constants]
    else:
        loop = Loop()
        names = [_name(scop.statements[leaf.statement], leaf, value) for leaf, value in zip(leaves, values)]
        common = next((name for name in names if name), (f"c{len(leaves[0].levels)}", f"order {loop.serial}"))
        groups = [[]]
        for leaf, value, own in zip(leaves, values, names):
            name, origin = own or common
            level = Level(loop, fresh_name(name, [outer.name for outer in leaf.levels]), value, origin)
            groups[0].append(leaf.with_levels((*leaf.levels, level)))
    return [leaf for group in groups for leaf in _nested(scop, group, times, position + 1)]


def _name(statement: Statement, leaf: Leaf, value: Expr) -> tuple[str, str] | None:
    """The name and origin of the innermost source loop in `value` that no outer loop is named after."""
    is_tile = any(isinstance(atom, Op) and atom.name == "floordiv" for atom in linear(value).terms)
    taken = {level.name for level in leaf.levels}
    for var, level in reversed(list(zip(statement.iterators, statement.source.levels))):
        name = f"{level.name}_tile" if is_tile and value != level.value else level.name
        if var in free_vars(value) and name not in taken:
            return name, level.origin
    return None


def _with_ties_broken(scop: Scop, leaves: Sequence[Leaf]) -> list[Leaf]:
    """Where a time leaves the order of a statement's instances open, its source loops go inside."""
    statements = [scop.statements[leaf.statement] for leaf in leaves]
    is_open = any(
        not time_map(statement, [level.value for level in leaf.levels]).intersect_params(scop.context).is_injective()
        for statement, leaf in zip(statements, leaves)
    )
    depth, result = len(leaves[0].levels), []
    for statement, leaf in zip(statements, leaves):
        levels = list(leaf.levels)
        recomputed = statement.iterators[len(statement.source.levels) :]
        if is_open:
            for level in (*statement.source.levels, *(Level(Loop(), v.name, v) for v in recomputed)):
                levels.append(replace(level, name=fresh_name(level.name, [outer.name for outer in levels])))
        result.append(leaf.with_levels(levels))
    return result if is_open else sorted_by_dependence(scop, result, depth)
