"""The steps that can be taken from a schedule."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations
from math import log2

from polyc.poly import steps
from polyc.poly.cost.geometry import geometry
from polyc.poly.model.scop import is_private_axis, label_of
from polyc.poly.plan import Plan, Step
from polyc.poly.steps.storage import array_reference
from polyc.poly.tree import Leaf, Nest, Tree, nests_in

_TILE, _UNROLL = 32, 4


def legal_moves(plan: Plan, kinds: Collection[str] | None = None) -> dict[Step, Plan]:
    """Each proposal that is legal, with the plan that it leads to."""
    wanted = (step for step in proposals(plan) if kinds is None or step.kind in kinds)
    return {step: after for step in wanted if (after := plan.attempt(step)) is not None}


def proposals(plan: Plan) -> list[Step]:
    """Steps that would change something, legal or not. One size or factor stands for all those of a step."""
    return [step for member in plan.family() for step in _on_own_tree(member)]


def _on_own_tree(plan: Plan) -> list[Step]:
    names = _Names(plan.tree)
    found: list[Step] = list(_fusions(plan.tree.roots, names))
    for nest in plan.tree.nests:
        found += _on_one_loop(plan, nest, names[nest])
        found += _on_storage(plan, nest, names[nest])
        found += _fusions(nest.children, names)
        for inner in nests_in(nest.children):
            found += _on_two_loops(plan, nest, inner, names)
    found += _contractions(plan)
    return list(dict.fromkeys(found))


class _Names(dict[Nest, str]):
    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self._tree = tree

    def __missing__(self, nest: Nest) -> str:
        return self.setdefault(nest, self._tree.shortest_name(nest))


def _trip(plan: Plan, nest: Nest) -> float:
    return max(geometry(plan.scop, leaf).trip(nest.depth) for leaf in nest.leaves)


def _tile_size(plan: Plan, nest: Nest) -> int:
    """A power of two that cuts the loop into at least two tiles, or 0 if it is too short."""
    trip = _trip(plan, nest)
    return min(_TILE, 1 << int(log2(trip - 1))) if trip >= 3 else 0


def _on_one_loop(plan: Plan, nest: Nest, name: str) -> Iterator[Step]:
    loop = nest.loop
    yield steps.Reverse(name)
    if size := _tile_size(plan, nest):
        yield steps.Tile(((name, size),))
    if not loop.parallel:
        yield steps.Parallel(name)
    if not loop.vector:
        yield steps.Vectorize(name)
    if loop.unroll == loop.repeat == 1:
        yield from (steps.Unroll(name, factor) for factor in (2, _UNROLL))
    if len(nest.children) > 1:
        yield steps.Distribute(name)
    # A loop is shifted to bring a statement into line with the others, or with a neighbour before they are fused.
    if len(plan.tree.leaves) > 1:
        for leaf in nest.leaves:
            own = f"{leaf.statement}.{leaf.levels[nest.depth].name}"
            yield from (steps.Shift(own, amount) for amount in (1, -1))


def _on_two_loops(plan: Plan, outer: Nest, inner: Nest, names: _Names) -> Iterator[Step]:
    first, second = names[outer], names[inner]
    yield steps.Interchange(first, second)
    yield from (steps.Skew(second, first, factor) for factor in (1, -1))
    band = [plan.tree.nest(inner.statements[0], depth) for depth in range(outer.depth, inner.depth + 1)]
    sizes = tuple((names[nest], _tile_size(plan, nest)) for nest in band)
    if all(size for _, size in sizes):
        yield steps.Tile(sizes)
    if len(band) == 2:
        if not inner.loop.parallel:
            yield steps.Wavefront(first, second)
        if len(outer.children) == 1 and not outer.loop.collapsed:
            yield steps.Collapse(first, second)
        if sizes[1][1]:
            yield steps.Diamond(first, second, sizes[1][1])


def _fusions(siblings: tuple[Nest | Leaf, ...], names: _Names) -> Iterator[Step]:
    for first, second in combinations([node for node in siblings if isinstance(node, Nest)], 2):
        yield steps.Fuse(names[first], names[second])


def _on_storage(plan: Plan, nest: Nest, name: str) -> Iterator[Step]:
    scop = plan.scop
    inside = [scop.statements[each] for each in nest.statements]
    packed = {packing.array for packing in nest.loop.packings}
    has_loops = any(isinstance(child, Nest) for child in nest.children)
    for buffer in dict.fromkeys(access.buffer for statement in inside for access in statement.accesses):
        array = label_of(buffer) if scop.buffers_named(label_of(buffer), nest.statements) == [buffer] else buffer.name
        is_written = any(buffer.name in statement.written for statement in inside)
        if has_loops and array not in packed and not all(map(is_private_axis, buffer.shape)):
            yield steps.Pack(array, name)
        if is_written and sum(map(is_private_axis, buffer.shape)) <= nest.depth:
            yield from (steps.Privatize(array, name), steps.Expand(array, name))
        if not is_written and buffer in scop.temporaries:
            yield steps.ComputeAt(array, name)


def _contractions(plan: Plan) -> Iterator[Step]:
    used = dict.fromkeys(a.buffer for name in plan.tree.positions for a in plan.scop.statements[name].accesses)
    for buffer in (buffer for buffer in used if buffer in plan.scop.temporaries):
        array = array_reference(plan.tree, buffer)
        yield from (steps.Contract(array, axis, size) for axis in range(len(buffer.shape)) for size in (1, 2))
