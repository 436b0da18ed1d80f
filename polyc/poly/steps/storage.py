"""Steps that change where values are kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polyc.errors import ScheduleError
from polyc.ir import Buffer, Load, Store
from polyc.ir.traversal import fresh_name
from polyc.poly import sets
from polyc.poly.control import conjuncts
from polyc.poly.dataflow import value_flow
from polyc.poly.dependences import runs_before, same_cell, same_iteration
from polyc.poly.model import Access, Fold, Model, Statement, label_of
from polyc.poly.plan import State, Step
from polyc.poly.privatization import shared_source_depth, with_leading_axes
from polyc.poly.steps.arguments import whole_number
from polyc.poly.tree import Leaf, Packing, Tree


def buffers_named(model: Model, array: str, statements: Sequence[str]) -> list[Buffer]:
    found = model.buffers_named(array, tuple(statements))
    if not found:
        used = dict.fromkeys(label_of(a.buffer) for name in statements for a in model.statements[name].accesses)
        raise ScheduleError(f"no array {array!r} is used there; the arrays are {', '.join(used)}")
    return found


@dataclass(frozen=True)
class Pack(Step):
    """Copy what one iteration of `at` uses of an array into a buffer of its own, and back if it is written.

    `along` picks only the reads that vary with that loop, where one array is both operands of a product.
    """

    kind = "pack"
    array: str
    at: str
    along: str | None = None

    def outcomes(self, model: Model, tree: Tree) -> Iterator[State]:
        nests = tree.resolve(self.at)
        buffers_named(model, self.array, [name for nest in nests for name in nest.statements])
        if self.along is not None:
            tree.resolve(self.along)
        packing = Packing(self.array, self.along and self.along.rpartition(".")[2])
        for nest in nests:
            if model.buffers_named(self.array, nest.statements):
                tree = tree.mark(nest, packings=tuple(dict.fromkeys((*nest.loop.packings, packing))))
        yield model, tree

    def action(self) -> str:
        return f"pack {self.array} at {self.at}"

    def arguments(self) -> str:
        return f"{self.array!r}, at={self.at!r}" + (f", along={self.along!r}" if self.along else "")


@dataclass(frozen=True)
class Privatize(Step):
    """Give each iteration of the source loop `at` its own copy of an array, which it must write before it reads.

    The values that outlive the loop are copied to the array itself, by a new statement `S1_out` after their writer.
    """

    kind = "privatize"
    array: str
    at: str

    def outcomes(self, model: Model, tree: Tree) -> Iterator[State]:
        nests, name = tree.resolve(self.at), self.at.rpartition(".")[2]
        for buffer in buffers_named(model, self.array, [statement for nest in nests for statement in nest.statements]):
            anchor = next(
                model.statements[s]
                for nest in nests
                for s in nest.statements
                if buffer.name in model.statements[s].touched
            )
            depth = anchor.source.depth_of(name)
            if depth is None or buffer.overlap:
                raise ScheduleError(
                    f"cannot {self.action()}: it needs a loop of the source, and an array that overlaps no other"
                )
            users = [s for s in model.statements.values() if buffer.name in s.touched]
            members = [s for s in users if shared_source_depth([anchor, s]) > depth]
            self._require_private(model, buffer, members, depth + 1)
            model, tree = _privatized(model, tree, buffer, users, members, depth + 1)
        yield model, tree

    def _require_private(self, model: Model, buffer: Buffer, members: list[Statement], depth: int) -> None:
        flow = value_flow(members, buffer.name, model.context)
        by_name = {member.name: member for member in members}
        crossing = any(
            not pairs.is_subset(sets.where(*same_iteration(by_name[a].source, by_name[b].source, by_name[b], depth)))
            for (a, b), pairs in flow.pairs.items()
        )
        inexact = any(a.buffer == buffer and a.writes and not a.exact for member in members for a in member.accesses)
        if flow.has_inputs or crossing or inexact:
            raise ScheduleError(
                f"cannot {self.action()}: an iteration may read a value of {self.array} that it did not write"
            )

    def action(self) -> str:
        return f"privatize {self.array} at {self.at}"

    def arguments(self) -> str:
        return f"{self.array!r}, at={self.at!r}"


def _privatized(
    model: Model, tree: Tree, buffer: Buffer, users: list[Statement], members: list[Statement], depth: int
) -> State:
    taken = {memory for statement in model.statements.values() for memory in statement.touched}
    private = with_leading_axes(buffer, depth, fresh_name(f"{buffer.name}_private", taken))
    flow = value_flow(users, buffer.name, model.context)
    outsiders = {user.name for user in users} - {member.name for member in members}
    for member in members:
        new = [member.redirected(buffer, private, lambda x, m=member: m.iterators[:depth] + x)]  # type: ignore[misc]
        if buffer.name in member.written:
            seen = [
                pairs for (source, sink), pairs in flow.pairs.items() if source == member.name and sink in outsiders
            ]
            primed = [var for user in users for var in user.primed.values()]
            last = [] if buffer in model.temporaries else [_never_overwritten(model, member, members, buffer)]
            live = sets.union([*(sets.project(pairs, primed) for pairs in seen), *last])
            new += [] if live.is_empty() else [_copy_out(member, new[0], live, model)]
        leaf = tree.leaf(member.name)
        model, tree = (
            model.replacing(member.name, *new),
            tree.replace([member.name], (Leaf(s.name, leaf.levels) for s in new)),
        )
    return replace(model, temporaries=model.temporaries | {private}), tree


def _never_overwritten(model: Model, writer: Statement, members: list[Statement], buffer: Buffer) -> isl.Set:
    def writes(statement: Statement) -> list[Access]:
        return [access for access in statement.accesses if access.buffer == buffer and access.writes]

    last = writer.domain & model.context
    for other in (member for member in members if writes(member)):
        pairs = same_cell(writer, writes(writer), other, writes(other)) & runs_before(writer, other)
        last = last.subtract(sets.project(pairs, other.primed.values())).coalesce()
    return last


def _copy_out(writer: Statement, private_writer: Statement, live: isl.Set, model: Model) -> Statement:
    shared, private = writer.body, private_writer.body
    assert isinstance(shared, Store) and isinstance(private, Store)
    name = fresh_name(f"{writer.name}_out", model.statements)
    conditions = (*writer.conditions, *conjuncts(sets.to_condition(live.gist(writer.domain & model.context))))
    body = replace(shared, value=Load(private.buffer, private.indices))
    source = Leaf(name, writer.source.levels)
    return replace(
        writer, name=name, origin=name, conditions=conditions, body=body, source=source, rank=(*writer.rank, 1)
    )


@dataclass(frozen=True)
class Contract(Step):
    """Keep only `size` slices of a temporary along one axis, as a ring. Axes count as in `Statement.writes`: first one
    for each loop that the temporary is private to, then its own.
    """

    kind = "contract"
    array: str
    axis: int
    size: int

    def outcomes(self, model: Model, tree: Tree) -> Iterator[State]:
        buffers = [b for b in buffers_named(model, self.array, list(tree.positions)) if b in model.temporaries]
        if not buffers:
            raise ScheduleError(f"cannot contract {self.array}: it is not a temporary")
        if any(fold.buffer in buffers for fold in model.folds):
            raise ScheduleError(f"{self.array} is contracted already")
        axis = whole_number(self.axis, f"an axis of {self.array}", 0, min(len(buffer.shape) for buffer in buffers) - 1)
        size = whole_number(self.size, "the size of a ring", 1)
        for ascending in (False, True):
            yield (
                replace(model, folds=(*model.folds, *(Fold(buffer, axis, size, ascending) for buffer in buffers))),
                tree,
            )

    def action(self) -> str:
        return f"contract axis {self.axis} of {self.array} to {self.size}"
