"""Cycles of dependences that keep an innermost loop out of vector lanes, though no value goes round them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import islpy as isl

from polyc.ir import Allocate, Body, Buffer, Const, Expr, For, Guard, If, Load, Select, Store, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, free_vars, is_pure, names, substitute, walk
from polyc.poly import sets
from polyc.poly.graphs import strong_components
from polyc.poly.model.control import apart, is_affine

#: All pairs of accesses are compared.
_MOST_ACCESSES = 48


@dataclass(frozen=True)
class _Access:
    statement: int
    element: Load
    writes: bool


def with_split_nodes(loop: For, name: Callable[[str], str]) -> Body | None:
    """Node splitting: an element is read early, into a scalar, so that the store which overwrites it need not wait.

    for i in range(n):                  for i in range(n):
        a[i] = b[i] * c[i]         ->       early = a[i + 1]
        b[i] = a[i] * a[i + 1]              a[i] = b[i] * c[i]
                                            b[i] = a[i] * early

    The statements are then sorted so that every dependence leads forward, which lets them run in lock step.
    """
    stores, local = _straight_line(loop.body)
    dependences = _dependences(loop, stores) if len(stores) > 1 else None
    if not dependences:
        return None

    def sorted_nodes(early: list[_Access]) -> list[list[int]]:
        """The cycles in the order of their dependences. The early loads have the numbers after the statements."""
        node = {access: len(stores) + k for k, access in enumerate(early)}
        edges = [(node.get(source, source.statement), node.get(sink, sink.statement)) for source, sink in dependences]
        return strong_components(len(stores) + len(early), [*edges, *((node[a], a.statement) for a in early)])

    cycle = {node: k for k, nodes in enumerate(sorted_nodes([])) for node in nodes}
    late = (a for a, b in dependences if a.statement != b.statement and cycle[a.statement] == cycle[b.statement])
    early = [
        each for each in dict.fromkeys(late) if not each.writes and _is_certain(each.element, stores[each.statement])
    ]
    order = sorted_nodes(early)
    feeds_itself = any(source.writes and source.statement == sink.statement for source, sink in dependences)
    if not early or feeds_itself or len(order) < len(stores) + len(early):
        return None
    body: Body = ()
    for (node,) in order:
        if node < len(stores):
            body += (stores[node],)
            continue
        load = early[node - len(stores)]
        scalar, store = Buffer(name("early"), load.element.dtype), stores[load.statement]
        local.append(scalar)
        body += (Store(scalar, (), load.element, store.location),)
        stores[load.statement] = replace(store, value=substitute(store.value, {load.element: Load(scalar)}))
    for scalar in reversed(local):
        body = (Allocate(scalar, body, loop.location),)
    return (replace(loop, body=body),)


def split_at_crossing(loop: For) -> Body | None:
    """Index-set splitting: subscripts that move towards each other tie only iterations on opposite sides of the middle.

    for i in range(n):             ->   for i in range((n + 1) // 2): a[i] += a[n - 1 - i]
        a[i] += a[n - 1 - i]            for i in range((n + 1) // 2, n): a[i] += a[n - 1 - i]
    """
    for first, second in _along_one_axis(loop):
        slope = linear(first).terms[loop.var]
        if linear(second).terms.get(loop.var) == -slope:
            gap = substitute(second - first if slope > 0 else first - second, {loop.var: build.ZERO})
            middle = gap // (2 * abs(slope)) + 1
            divides = build.lt(loop.start + 1, middle) & build.lt(middle, loop.stop)
            if is_affine(divides, ()) and not sets.where(divides).is_empty():
                before = replace(loop, stop=build.minimum(middle, loop.stop))
                return before, replace(loop, start=build.maximum(middle, loop.start))
    return None


def versioned_by_distance(loop: For, parameters: Collection[Var], known: isl.Set) -> Body | None:
    """Where the direction of a dependence hangs on a parameter, a test picks a copy in which it leads forward.

    for i in range(n):             ->   if k >= 0 or -k >= n: (the loop)
        a[i] += a[i + k]                else: (the loop)
    """
    tests = []
    for first, second in _along_one_axis(loop):
        gap, slope = first - second, linear(first).terms[loop.var]
        if abs(slope) == 1 and not isinstance(gap, Const) and all(var in parameters for var in free_vars(gap)):
            distance = gap * slope
            tests.append(build.le(0, distance) | build.le(loop.stop - loop.start, -distance))
    is_forward = build.all_of(dict.fromkeys(tests))
    if not tests or not all(var in parameters for var in free_vars(is_forward)) or not is_affine(is_forward, ()):
        return None
    holds = sets.where(is_forward)
    if known.is_subset(holds) or known.is_disjoint(holds):
        return None
    return (If(is_forward, (loop,), (apart((loop,)),), loop.location),)


def _is_certain(load: Load, store: Store) -> bool:
    return not any(load in find((choice.then, choice.otherwise), Load) for choice in find(store, Select))


def _straight_line(body: Body) -> tuple[list[Store], list[Buffer]]:
    """The stores and the local scalars of a body. It has none if it holds anything else, or may fail."""
    stores: list[Store] = []
    local: list[Buffer] = []
    pending = list(body)
    while pending:
        statement = pending.pop(0)
        if isinstance(statement, Allocate) and not statement.buffer.shape and statement.buffer not in local:
            local.append(statement.buffer)
            pending[:0] = statement.body
        elif isinstance(statement, Store) and not find(statement, Guard):
            stores.append(statement)
        else:
            return [], []
    return stores, local


def _pairs(stores: list[Store]) -> list[tuple[_Access, _Access]] | None:
    """The accesses to one buffer of which at least one writes, each pair in the order of the text."""
    written, accesses = {store.buffer for store in stores}, []
    for position, store in enumerate(stores):
        accesses += [_Access(position, load, False) for load in find(store, Load) if load.buffer in written]
        accesses.append(_Access(position, Load(store.buffer, store.indices), True))
    is_plain = all(not each.element.buffer.overlap and all(map(is_pure, each.element.indices)) for each in accesses)
    if not is_plain or len(accesses) > _MOST_ACCESSES:
        return None
    pairs = combinations(accesses, 2)
    return [(a, b) for a, b in pairs if a.element.buffer == b.element.buffer and (a.writes or b.writes)]


def _dependences(loop: For, stores: list[Store]) -> list[tuple[_Access, _Access]] | None:
    """Each source with its sink, if all distances are constant. A scalar counts as new in each iteration."""
    found = []
    for first, second in _pairs(stores) or ():
        axes = []
        for here, there in zip(first.element.indices, second.element.indices):
            gap, slope = here - there, substitute(here, {loop.var: loop.var + loop.step}) - here
            if not isinstance(gap, Const) or not isinstance(slope, Const):
                return None
            axes.append((int(gap.value), int(slope.value)))
        distance = next((gap // slope for gap, slope in axes if slope), 0)
        if any(gap != slope * distance for gap, slope in axes):
            continue
        if axes and not any(slope for _, slope in axes):
            return None
        found.append((first, second) if distance >= 0 else (second, first))
    return found


def _along_one_axis(loop: For) -> Iterator[tuple[Expr, Expr]]:
    """The subscripts of pairs of accesses that differ in these alone, and of which the first moves with the loop."""
    stores = [node for node in walk(loop.body) if isinstance(node, Store)] if loop.step == 1 else []
    for first, second in _pairs(stores) or ():
        differing = [pair for pair in zip(first.element.indices, second.element.indices) if pair[0] != pair[1]]
        moving = [index for index in first.element.indices if loop.var.name in names(index)]
        if len(differing) == 1 and moving == [differing[0][0]] and loop.var in linear(moving[0]).terms:
            if all(is_affine(index, (loop.var,)) for index in differing[0]):
                yield differing[0]
