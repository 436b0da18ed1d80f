"""Steps that give an array a copy for each iteration of a loop, and so remove the dependences of reusing it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polyc.errors import IllegalScheduleError, ScheduleError
from polyc.ir import Buffer, Expr, Load, Store, Var, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import conjuncts, fresh_name, substitute
from polyc.poly import sets
from polyc.poly.analysis.dataflow import nearest, value_flow
from polyc.poly.analysis.dependences import Dependence, runs_before, same_cell, same_iteration
from polyc.poly.analysis.legality import Violation
from polyc.poly.analysis.refusal import refusal
from polyc.poly.extraction.privatization import shared_source_depth, with_leading_axes
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import Access, Scop, Statement, label_of
from polyc.poly.plan import State, Step
from polyc.poly.steps.storage import buffers_named
from polyc.poly.tree import Leaf, Tree


@dataclass(frozen=True)
class _Scope:
    """An array's `users`, of which the `members` are inside the loop. That is the innermost of `depth` source loops."""

    buffer: Buffer
    users: list[Statement]
    members: list[Statement]
    depth: int


@dataclass(frozen=True)
class _Copies(Step):
    """The values that outlive the loop are copied to the array itself, by a statement `S1_out` after their writer."""

    array: str
    at: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        inside = [statement for nest in tree.resolve(self.at) for statement in nest.statements]
        for buffer in buffers_named(scop, self.array, inside):
            scope = self._scope(scop, tree, buffer, inside)
            name = fresh_name(f"{buffer.name}_private", scop.names_in_use())
            part = replace(buffer, shape=tuple(buffer.shape[axis] for axis in self.axes(scope)))
            copies = with_leading_axes(part, scope.depth, name)
            scop, tree = _with_copies(scop, tree, scope, self.redirected(scop, scope, copies))
            scop = replace(scop, temporaries=scop.temporaries | {copies})
        yield scop, tree

    def axes(self, scope: _Scope) -> list[int]:
        """Those of the array that each copy has."""
        return list(range(len(scope.buffer.shape)))

    def redirected(self, scop: Scop, scope: _Scope, copies: Buffer) -> list[Statement]:
        """The members, with their accesses turned to the copies."""
        raise NotImplementedError

    def action(self) -> str:
        return f"{self.kind} {self.array} at {self.at}"

    def arguments(self) -> str:
        return f"{self.array!r}, at={self.at!r}"

    def _scope(self, scop: Scop, tree: Tree, buffer: Buffer, inside: Sequence[str]) -> _Scope:
        users = [statement for statement in scop.statements.values() if buffer.name in statement.touched]
        anchor = next((user for user in users if user.name in inside), None)
        depth = anchor.source.depth_of(self.at.rpartition(".")[2]) if anchor else None
        if isinstance(buffer, HeapBuffer):
            raise ScheduleError(f"cannot {self.action()}: it is on the heap, where its size is not known")
        if anchor is None or depth is None:
            raise ScheduleError(
                f"cannot {self.action()}: it needs a loop of the source, and an array that overlaps none"
            )
        members = [user for user in users if shared_source_depth([anchor, user]) > depth]
        writes = [access for member in members for access in _accesses(member, buffer, writes=True)]
        if not writes or not all(access.exact for access in writes):
            raise ScheduleError(f"cannot {self.action()}: the loop must write it, at affine subscripts")
        if scop.is_contracted(buffer) or any(m.name not in tree.positions for m in members):
            raise ScheduleError(f"cannot {self.action()}: it is contracted, or used elsewhere in the loop")
        if any(len(member.iterators) != len(member.source.levels) for member in members):
            raise ScheduleError(f"cannot {self.action()}: a statement that uses it is recomputed")
        return _Scope(buffer, users, members, depth + 1)


@dataclass(frozen=True)
class Privatize(_Copies):
    """Give each iteration of the source loop `at` its own copy of an array, which it must write before it reads.

    `privatize("w", at="i")`:

        for i in range(n):        for i in range(n):
            w[0] = f(x[i])   ->       w_private[i, 0] = f(x[i])
            y[i] = g(w[0])            if i == n - 1: w[0] = w_private[i, 0]
                                      y[i] = g(w_private[i, 0])

    The anti and output dependences between iterations go. No flow dependence may cross from one to another.
    """

    kind = "privatize"

    def axes(self, scope: _Scope) -> list[int]:
        """An iteration that keeps to its own row needs a copy of that row alone."""
        used = (a.indices for member in scope.members for a in member.accesses if a.buffer == scope.buffer)
        counters = scope.members[0].iterators[: scope.depth]
        return [axis for axis, column in enumerate(zip(*used)) if len(set(column)) > 1 or column[0] not in counters]

    def redirected(self, scop: Scop, scope: _Scope, copies: Buffer) -> list[Statement]:
        flow = value_flow(scope.members, scope.buffer.name, scop.context)
        repair = f'.expand("{self.array}", at="{self.at}")'
        for (a, b), pairs in flow.pairs.items():
            source, sink = scop.statements[a], scop.statements[b]
            crossing = pairs.subtract(sets.where(*same_iteration(source.source, sink.source, sink, scope.depth)))
            if not crossing.is_empty():
                accesses = _accesses(source, scope.buffer, writes=True), _accesses(sink, scope.buffer, writes=False)
                violation = Violation(Dependence("flow", source, sink, crossing, *accesses), crossing, None)
                raise refusal(scop, self.action(), violation, repair, "would now have a copy of its own")
        if flow.has_inputs:
            cause = f"the loop reads values that it did not write\n  try: {repair}"
            raise IllegalScheduleError(f"cannot {self.action()}: {cause}", label_of(scope.buffer))
        counters, axes = scope.members[0].iterators[: scope.depth], self.axes(scope)
        return [m.redirected(scope.buffer, copies, lambda x: (*counters, *(x[k] for k in axes))) for m in scope.members]


@dataclass(frozen=True)
class Expand(_Copies):
    """Each iteration of the source loop `at` writes its own copy of an array, and each read goes to the copy that
    holds its value, or to the array itself for a value from outside the loop.

    `expand("w", at="i")`:

        for i in range(n):        for i in range(n):
            y[i] = g(w[0])   ->       y[i] = g(w_private[i - 1, 0] if i > 0 else w[0])
            w[0] = f(x[i])            w_private[i, 0] = f(x[i])
                                      if i == n - 1: w[0] = w_private[i, 0]
    """

    kind = "expand"

    def redirected(self, scop: Scop, scope: _Scope, copies: Buffer) -> list[Statement]:
        result = []
        for member in scope.members:
            reads = dict.fromkeys(access.indices for access in _accesses(member, scope.buffer, writes=False))
            if member.is_opaque or not all(is_affine(x, member.iterators) for indices in reads for x in indices):
                raise ScheduleError(f"cannot {self.action()}: {member.name} must read it at affine subscripts")
            values = {Load(scope.buffer, x): self._value(scop, scope, copies, member, x) for x in reads}
            body = substitute(member.body, values)
            if isinstance(body, Store) and body.buffer == scope.buffer:
                body = replace(body, buffer=copies, indices=member.iterators[: scope.depth] + body.indices)
            result.append(replace(member, body=body))
        return result

    def _value(self, scop: Scop, scope: _Scope, copies: Buffer, reader: Statement, indices: tuple[Expr, ...]) -> Expr:
        """What stands for one read: the iteration of the last write is a piecewise affine function of the reader's."""
        reads = [access for access in _accesses(reader, scope.buffer, writes=False) if access.indices == indices]
        flow = nearest(scope.users, scope.buffer.name, scop.context, lambda a: a.writes, reads.__contains__)
        iteration = [Var(f"#w{k}") for k in range(scope.depth)]
        inside, outside = sets.EMPTY, sets.EMPTY
        for (name, _), pairs in flow.pairs.items():
            source = scop.statements[name]
            if source in scope.members:
                pairs = sets.project(pairs, source.iterators[scope.depth :])
                inside = inside.union(sets.rename(pairs, dict(zip(source.iterators, iteration))))
            else:
                outside = outside.union(sets.project(pairs, source.iterators))
        if inside.is_empty():
            return Load(scope.buffer, indices)
        unprimed = {primed: var for var, primed in reader.primed.items()}
        last = sets.as_set(sets.rename(inside, unprimed).coalesce(), iteration).lexmax_pw_multi_aff()
        written, known = last.domain().params(), reader.domain & scop.context
        if not written.is_disjoint(sets.rename(outside, unprimed)):
            raise ScheduleError(f"cannot {self.action()}: which write {reader.name} sees depends on the data")
        which = tuple(sets.to_expr(last.get_pw_aff(k).coalesce()) for k in range(scope.depth))
        condition = sets.to_condition(written.gist(known).coalesce())
        return build.select(condition, Load(copies, which + indices), Load(scope.buffer, indices))


def _accesses(statement: Statement, buffer: Buffer, writes: bool) -> tuple[Access, ...]:
    return tuple(access for access in statement.accesses if access.buffer == buffer and access.writes == writes)


def _with_copies(scop: Scop, tree: Tree, scope: _Scope, redirected: Sequence[Statement]) -> State:
    """Put the redirected members in place, each writer followed by the copying of what is seen outside the loop."""
    flow = value_flow(scope.users, scope.buffer.name, scop.context)
    outsiders = {user.name for user in scope.users} - {member.name for member in scope.members}
    primed = [var for user in scope.users for var in user.primed.values()]
    for member, changed in zip(scope.members, redirected):
        new = [changed]
        if scope.buffer.name in member.written:
            seen = (
                pairs for (source, sink), pairs in flow.pairs.items() if source == member.name and sink in outsiders
            )
            last = [] if scope.buffer in scop.temporaries else [_never_overwritten(scop, member, scope)]
            live = sets.union([*(sets.project(pairs, primed) for pairs in seen), *last])
            new += [] if live.is_empty() else [_copy_out(member, changed, live, scop)]
        levels = tree.leaf(member.name).levels
        scop = scop.replacing(member.name, *new)
        tree = tree.replace([member.name], (Leaf(statement.name, levels) for statement in new))
    return scop, tree


def _never_overwritten(scop: Scop, writer: Statement, scope: _Scope) -> isl.Set:
    last, own = writer.domain & scop.context, _accesses(writer, scope.buffer, writes=True)
    for other in scope.members:
        if writes := _accesses(other, scope.buffer, writes=True):
            pairs = same_cell(writer, own, other, writes) & runs_before(writer, other)
            last = last.subtract(sets.project(pairs, other.primed.values())).coalesce()
    return last


def _copy_out(writer: Statement, private_writer: Statement, live: isl.Set, scop: Scop) -> Statement:
    shared, private = writer.body, private_writer.body
    assert isinstance(shared, Store) and isinstance(private, Store)
    name = fresh_name(f"{writer.name}_out", scop.statements)
    conditions = (*writer.conditions, *conjuncts(sets.to_condition(live.gist(writer.domain & scop.context))))
    body = replace(shared, value=Load(private.buffer, private.indices))
    source = Leaf(name, writer.source.levels)
    # It comes straight after its writer: before any copy that an earlier step put there.
    rank = (*writer.rank, -len(scop.statements))
    return replace(writer, name=name, origin=name, conditions=conditions, body=body, source=source, rank=rank)
