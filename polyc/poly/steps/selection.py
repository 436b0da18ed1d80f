"""Steps on several loops at once, in nests where some statements are outside some of those loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from polyc.errors import ScheduleError
from polyc.ir import Expr, Var, build
from polyc.ir.traversal import fresh_name, substitute
from polyc.poly import sets
from polyc.poly.model.scop import Scop
from polyc.poly.plan import State
from polyc.poly.tree import Leaf, Level, Tree

#: For one leaf, the depth of each named loop, or None if the leaf is not inside it.
Depths = list[int | None]


def edit_nested(scop: Scop, tree: Tree, names: Sequence[str], edit: Callable[[Leaf, Depths], Leaf]) -> Iterator[State]:
    """Edit each leaf under the named loops, which must nest.

    A statement outside some of them first keeps to the loops it has, so that it is distributed. Failing that, it is
    sunk into the others, at their first iteration if it came before them, and past or at their last if it came after.
    """
    named = [{nest.loop.serial for nest in tree.resolve(name)} for name in names]

    def depths(leaf: Leaf) -> Depths:
        return [
            next((d for d, level in enumerate(leaf.levels) if level.loop.serial in serials), None) for serials in named
        ]

    def is_inside_all(leaf: Leaf) -> bool:
        return None not in depths(leaf) and len(set(depths(leaf))) == len(names)

    complete = [leaf for leaf in tree.leaves if is_inside_all(leaf)]
    if not complete:
        raise ScheduleError(f"{', '.join(names)} must be different loops, one inside another")
    partial = {
        leaf.statement for leaf in tree.leaves if any(d is not None for d in depths(leaf)) and not is_inside_all(leaf)
    }

    def edited(leaves: Sequence[Leaf]) -> State:
        return scop, Tree.of(
            edit(leaf, depths(leaf)) if any(d is not None for d in depths(leaf)) else leaf for leaf in leaves
        )

    def sunk(leaf: Leaf, past: int) -> Leaf:
        position = tree.positions[leaf.statement]
        host = max(
            complete, key=lambda other: (leaf.shared_depth(other), -abs(tree.positions[other.statement] - position))
        )
        deepest = max(depth or 0 for depth in depths(host))
        if any(depth is not None and depth >= leaf.shared_depth(host) for depth in depths(leaf)):
            return leaf
        return _sunk(scop, leaf, host, deepest, past if position > tree.positions[host.statement] else None)

    yield edited(tree.leaves)
    if partial:
        for past in (0, 1):
            yield edited([sunk(leaf, past) if leaf.statement in partial else leaf for leaf in tree.leaves])


def _sunk(scop: Scop, leaf: Leaf, host: Leaf, deepest: int, past: int | None) -> Leaf:
    """The leaf inside the host's loops down to `deepest`: at their start, or `past` iterations after their last."""
    shared = leaf.shared_depth(host)
    levels = list(leaf.levels[:shared])
    for depth in range(shared, deepest + 1):
        level = host.levels[depth]
        value = _bound(scop, host, [outer.value for outer in levels], upper=past is not None) + (past or 0)
        levels.append(Level(level.loop, level.name, value, level.origin))
    for level in leaf.levels[shared:]:
        levels.append(
            Level(level.loop, fresh_name(level.name, [outer.name for outer in levels]), level.value, level.origin)
        )
    return leaf.with_levels(levels)


def _bound(scop: Scop, host: Leaf, outer: Sequence[Expr], upper: bool) -> Expr:
    """A bound of the host's loop inside those with the values `outer`. Any guess is safe, as the result is checked."""
    statement = scop.statements[host.statement]
    *outer_vars, var = (Var(f"@{depth}") for depth in range(len(outer) + 1))
    image = statement.domain & sets.where(
        *(build.eq(v, level.value) for v, level in zip((*outer_vars, var), host.levels))
    )
    hull = sets.shadow(image, statement.iterators).simple_hull().remove_redundancies()
    bounds = []
    for form in sets.constraints(hull):
        coefficient = form.terms.get(var, 0)
        if coefficient and (coefficient < 0) == upper:
            rest = form.expr() - coefficient * var
            bounds.append(rest // -coefficient if upper else (coefficient - 1 - rest) // coefficient)
    bound = (build.minimum if upper else build.maximum)(*bounds or [0])
    return substitute(bound, dict(zip(outer_vars, outer)))
