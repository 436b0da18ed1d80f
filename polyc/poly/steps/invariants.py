"""Steps that read or compute in the first iteration of a loop what is the same in all of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import islpy as isl

from polyc.errors import ScheduleError
from polyc.ir import Buffer, Expr, Load, Store, Var, build
from polyc.ir.traversal import free_vars, fresh_name, substitute
from polyc.poly import sets
from polyc.poly.analysis.dependences import between, runs_before, same_cell
from polyc.poly.model.scop import PRIVATE_AXIS, Scop, Statement, is_private_axis, label_of
from polyc.poly.plan import State, Step
from polyc.poly.steps.affine import separated
from polyc.poly.steps.rewriting import store_named
from polyc.poly.steps.storage import buffers_named
from polyc.poly.tree import Leaf, Nest, Tree


@dataclass(frozen=True)
class Snapshot(Step):
    """What a statement reads of an array in every iteration of the source loop `along` is copied in the first.

    `snapshot("S0", "A", along="i")`:

        for k in range(n):                    for k in range(n):
            for i in range(k):           ->       for i in range(k):
                A[i] += w[i] * A[k]                   if i == 0: A_seen[k] = A[k]  # S0_seen
                                                      A[i] += w[i] * A_seen[k]

    Later writes of those elements then wait for the copy alone. None may fall between the first read and the last.
    """

    kind = "snapshot"
    statement: str
    array: str
    along: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        reader, store = store_named(scop, tree, self.statement)
        buffers = buffers_named(scop, self.array, [reader.name])
        if self.along not in reader.labels or len(reader.iterators) != len(reader.source.levels):
            raise ScheduleError(f"cannot {self.action()}: it needs a loop of the source around that statement")
        var = reader.iterators[reader.labels.index(self.along)]
        reads = [a for a in reader.accesses if a.buffer in buffers and not a.writes and var not in free_vars(a.indices)]
        if not reads or not all(read.exact and not scop.is_contracted(read.buffer) for read in reads):
            raise ScheduleError(f"cannot {self.action()}: each iteration must read the same elements, without fail")
        others = tuple(other for other in reader.iterators if other != var)
        conditions = (*reader.conditions, build.eq(var, _first(reader, var, reader.domain)))
        for element in dict.fromkeys(Load(read.buffer, read.indices) for read in reads):
            seen = _place_for(element, others, fresh_name(f"{label_of(element.buffer)}_seen", scop.names_in_use()))
            name = fresh_name(f"{reader.name}_seen", scop.statements)
            # It comes straight before its reader: after any statement that an earlier step put there.
            rank = (*reader.rank[:-1], reader.rank[-1] - 1, len(scop.statements) + 2)
            body, source = Store(seen.buffer, seen.indices, element, store.location), Leaf(name, reader.source.levels)
            copy = Statement(name, name, reader.iterators, conditions, body, source, rank)
            if writer := next((s for s in scop.statements.values() if _intervenes(scop, copy, s, reader, var)), None):
                raise ScheduleError(f"cannot {self.action()}: {writer.name} writes those elements between the reads")
            reader = replace(reader, body=substitute(reader.body, {element: seen}))
            scop = replace(scop.replacing(reader.name, copy, reader), temporaries=scop.temporaries | {seen.buffer})
            leaf = tree.leaf(reader.name)
            tree = tree.replace([reader.name], (Leaf(name, leaf.levels), leaf))
        yield scop, tree

    def action(self) -> str:
        return f"snapshot {self.array} for {self.statement} along {self.along}"

    def arguments(self) -> str:
        return f"{self.statement!r}, {self.array!r}, along={self.along!r}"


@dataclass(frozen=True)
class Hoist(Step):
    """Temporaries that each iteration of a source loop fills with the same values are filled once, before it.

    `hoist("i")`:

        for i in range(n):                       for j in range(1, m):
            for j in range(1, m):                    p[j] = c / (b - p[j - 1])
                p[j] = c / (b - p[j - 1])   ->   for i in range(n):
                X[i, j] *= p[j]                      for j in range(1, m):
                                                         X[i, j] *= p[j]
    """

    kind = "hoist"
    loop: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        nest = tree.resolve_one(self.loop)
        writers = invariant_statements(scop, nest)
        if not writers:
            raise ScheduleError(f"cannot {self.action()}: no temporary has the same values in all its iterations")
        var = writers[0].iterators[nest.depth]
        first = build.eq(var, _first(writers[0], var, sets.where(*_bounds(writers[0], var))))
        for writer in writers:
            scop = scop.replacing(writer.name, replace(writer, conditions=(*writer.conditions, first)))
        for buffer in dict.fromkeys(a.buffer for writer in writers for a in writer.accesses if a.writes):
            scop = _without_axis(scop, buffer, var)
        names = {writer.name for writer in writers}
        early = separated([leaf for leaf in nest.leaves if leaf.statement in names], nest.depth)
        yield scop, tree.replace(nest.statements, [*early, *(x for x in nest.leaves if x.statement not in names)])

    def action(self) -> str:
        return f"hoist temporaries out of {self.loop}"


def invariant_statements(scop: Scop, nest: Nest) -> list[Statement]:
    """The statements that fill temporaries of each iteration of a source loop, alike in all its iterations."""
    inside, depth = [scop.statements[name] for name in nest.statements], nest.depth
    source = inside[0].source
    members = {s.name for s in scop.statements.values() if s.source.shared_depth(source) > depth}
    if members != set(nest.statements) or any(len(s.iterators) != len(s.source.levels) for s in inside):
        return []
    if any(leaf.levels[depth].value != source.levels[depth].value for leaf in nest.leaves):
        return []
    var, inner = inside[0].iterators[depth], {var for s in inside for var in s.iterators[depth + 1 :]}
    bounds = frozenset.intersection(*(_bounds(statement, var) for statement in inside))
    if not inner.isdisjoint(free_vars(tuple(bounds))):
        return []
    varying = frozenset().union(*(statement.written for statement in inside))
    fixed = {b.name for b in scop.temporaries if b.name in varying and _axis_of(scop, b, var) is not None}
    while True:
        writers = [statement for statement in inside if statement.written & fixed]
        lost = {
            name
            for writer in writers
            for name in writer.written
            if writer.is_opaque
            or _bounds(writer, var) != bounds
            or writer.touched & (varying - fixed)
            or _uses(scop, writer, var, fixed)
            # Later iterations will see only the last value of each element.
            or any(d.kind == "anti" for s in inside if s not in writers for d in between(scop, s, writer))
        }
        if not lost & fixed:
            return writers
        fixed -= lost


def _bounds(statement: Statement, var: Var) -> frozenset[Expr]:
    return frozenset(condition for condition in statement.conditions if var in free_vars(condition))


def _axis_of(scop: Scop, buffer: Buffer, var: Var) -> int | None:
    """The axis that gives a temporary a copy for each value of a counter."""
    used = [a.indices for s in scop.statements.values() for a in s.accesses if a.buffer == buffer]
    axes = (k for k, extent in enumerate(buffer.shape) if is_private_axis(extent) and all(x[k] == var for x in used))
    return None if scop.is_contracted(buffer) else next(axes, None)


def _uses(scop: Scop, statement: Statement, var: Var, temporaries: Collection[str]) -> bool:
    """Does a statement use a counter, other than to pick its copy of these temporaries?"""
    for buffer in {access.buffer for access in statement.accesses if access.memory in temporaries}:
        statement = _redirected(statement, buffer, _axis_of(scop, buffer, var))[1]
    return var in free_vars(statement.body)


def _without_axis(scop: Scop, buffer: Buffer, var: Var) -> Scop:
    axis = _axis_of(scop, buffer, var)
    for user in [statement for statement in scop.statements.values() if buffer.name in statement.touched]:
        shared, changed = _redirected(user, buffer, axis)
        scop = replace(scop.replacing(user.name, changed), temporaries=scop.temporaries - {buffer} | {shared})
    return scop


def _redirected(statement: Statement, buffer: Buffer, axis: int | None) -> tuple[Buffer, Statement]:
    """The temporary without an axis, and the statement that uses it so."""

    def others(items: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(item for position, item in enumerate(items) if position != axis)

    shared = replace(buffer, shape=others(buffer.shape))
    return shared, statement.redirected(buffer, shared, others)


def _first(statement: Statement, var: Var, points: isl.Set) -> Expr:
    """The first value that a statement's counter takes among some points, given its other counters."""
    values = sets.as_set(points, [var])
    level = statement.source.levels[statement.iterators.index(var)]
    ascends = sets.least(sets.where(build.le(0, var)), level.value) >= 0
    first = values.lexmin_pw_multi_aff() if ascends else values.lexmax_pw_multi_aff()
    return sets.to_expr(first.get_pw_aff(0).coalesce())


def _place_for(element: Load, counters: tuple[Var, ...], name: str) -> Load:
    """A cell of a new temporary for each value of the counters. What is contiguous in the array stays so."""
    last = tuple(var for var in counters if var in element.indices[-1:])
    private = tuple(var for var in counters if var not in last)
    shape = (PRIVATE_AXIS,) * len(private) + (element.buffer.shape[-1:] if last else ())
    return Buffer(name, element.dtype, shape)[private + last]


def _intervenes(scop: Scop, copy: Statement, writer: Statement, reader: Statement, along: Var) -> bool:
    """Does the writer change an element after it is copied, and before a read that the copy stands for?"""
    read = next(access for access in copy.accesses if not access.writes)
    writes = [access for access in writer.accesses if access.writes and access.memory == read.memory]
    if not writes:
        return False
    # Both are sets of { reader, writer' }.
    after_copy = sets.project(same_cell(copy, [read], writer, writes) & runs_before(copy, writer), [along])
    swap = {**writer.primed, **{primed: var for var, primed in reader.primed.items()}}
    before_read = sets.rename(runs_before(writer, reader), swap)
    return not (after_copy & before_read & reader.domain & scop.context).is_empty()
