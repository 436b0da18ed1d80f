"""Steps that respell a computation, so that it can be scheduled more freely."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from polyc.errors import ScheduleError
from polyc.ir import Buffer, Guard, Load, Stmt, Store, build
from polyc.ir.operations import identity
from polyc.ir.traversal import conjuncts, find, free_vars, fresh_name, substitute
from polyc.poly import sets
from polyc.poly.analysis.dependences import between, same_cell, same_iteration
from polyc.poly.extraction.privatization import shared_source_depth
from polyc.poly.model.scop import PRIVATE_AXIS, Scop, Statement, label_of
from polyc.poly.plan import State, Step
from polyc.poly.steps.storage import buffers_anywhere
from polyc.poly.tree import Leaf, Tree, UnknownName


def store_named(scop: Scop, tree: Tree, name: str) -> tuple[Statement, Store]:
    statement = scop.statements.get(name) if name in tree.positions else None
    if statement is None or not isinstance(statement.body, Store):
        error = UnknownName if statement is None else ScheduleError
        raise error(f"{name!r} is not a plain assignment among {', '.join(tree.positions)}")
    return statement, statement.body


@dataclass(frozen=True)
class Inline(Step):
    """Remove the only assignment to a scalar temporary, and evaluate its value wherever it is read.

    `inline("S0")`:

        for i in range(n):    ->   for i in range(n):
            d = x[i] - y[i]            s += (x[i] - y[i]) * (x[i] - y[i])
            s += d * d

    Nothing may overwrite an input of the value between the assignment and a use.
    """

    kind = "inline"
    statement: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        writer, store = store_named(scop, tree, self.statement)
        others = [s for s in scop.statements.values() if s is not writer and store.buffer.name in s.touched]
        subscripts = {a.indices for s in (writer, *others) for a in s.accesses if a.buffer == store.buffer}
        is_scalar = store.buffer in scop.temporaries and subscripts == {writer.iterators}
        if not is_scalar or store.buffer in {load.buffer for load in find(store.value, Load)} or find(store, Guard):
            raise ScheduleError(
                f"cannot {self.action()}: it must assign a new scalar in each iteration, and never fail"
            )
        for reader in others:
            if store.buffer.name in reader.written or not _sees_same_inputs(scop, writer, reader):
                raise ScheduleError(f"cannot {self.action()}: its value may have changed by the time of {reader.name}")
            value = {Load(store.buffer, store.indices): store.value}
            scop = scop.replacing(reader.name, replace(reader, body=substitute(reader.body, value)))
        yield scop.replacing(writer.name), tree.replace([writer.name], ())

    def action(self) -> str:
        return f"inline {self.statement}"


def _sees_same_inputs(scop: Scop, writer: Statement, reader: Statement) -> bool:
    """Does the reader follow the writer in each iteration of its loops, with none of its inputs overwritten between?"""
    depth = len(writer.iterators)
    if writer.source.shared_depth(reader.source) < depth or reader.rank < writer.rank or reader.is_opaque:
        return False
    if not (reader.domain & scop.context).is_subset(writer.domain):
        return False
    for other in scop.statements.values():
        in_a_loop_with_reader = other.source.shared_depth(reader.source) > depth
        if writer.source.shared_depth(other.source) == depth and (other.rank < reader.rank or in_a_loop_with_reader):
            for dependence in between(scop, writer, other):
                together = dependence.together(writer.source, other.source, depth)
                if dependence.kind == "anti" and dependence.where(together) is not None:
                    return False
    return True


@dataclass(frozen=True)
class Detach(Step):
    """Let a reduction gather its terms in an accumulator of its own, and fold that into the element at the end.

    The terms then need not wait for the element's first value. `S2` gains `S2_start` before it and `S2_end` after.

    `detach("S2")`:

        for k in range(p):           ->   x_sum = 0
            x[i] += A[i, k] * y[k]        for k in range(p):
                                              x_sum += A[i, k] * y[k]
                                          x[i] += x_sum
    """

    kind = "detach"
    statement: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        whole, store = store_named(scop, tree, self.statement)
        (write,) = (access for access in whole.accesses if access.writes)
        depth = max((k + 1 for k, var in enumerate(whole.iterators) if var in free_vars(store.indices)), default=0)
        leaf, outer = tree.leaf(whole.name), whole.iterators[:depth]
        in_source_order = [level.value for level in leaf.levels] == [level.value for level in whole.source.levels]
        is_alone = all(s is whole or s.source.shared_depth(whole.source) <= depth for s in scop.statements.values())
        if not (write.reduction and write.exact and depth < len(whole.iterators) and is_alone and in_source_order):
            raise ScheduleError(f"cannot {self.action()}: it must be a reduction alone in its inner loops, as written")
        reads = [access for access in whole.accesses if access.buffer == store.buffer and not access.reduction]
        together = sets.where(*same_iteration(whole.source, whole.source, whole, depth))
        if reads and not (same_cell(whole, [write], whole, reads) & together).is_empty():
            raise ScheduleError(f"cannot {self.action()}: its terms read its own partial results")
        name = fresh_name(f"{label_of(store.buffer)}_sum", scop.names_in_use())
        total, element = (
            Buffer(name, store.buffer.dtype, (PRIVATE_AXIS,) * depth)[outer],
            Load(store.buffer, store.indices),
        )
        conditions = tuple(conjuncts(sets.to_condition(sets.project(whole.domain, whole.iterators[depth:]).coalesce())))

        def beside(suffix: str, body: Stmt, rank: int) -> Statement:
            own = fresh_name(f"{whole.name}_{suffix}", scop.statements)
            source = Leaf(own, whole.source.levels[:depth])
            return Statement(own, own, outer, conditions, body, source, (*whole.rank, rank))

        gather = replace(store, buffer=total.buffer, indices=outer, value=substitute(store.value, {element: total}))
        parts = (
            beside("start", replace(gather, value=build.const(identity(write.reduction, total.dtype), total.dtype)), 0),
            replace(whole, body=gather, rank=(*whole.rank, 1)),
            beside("end", replace(store, value=build.op(write.reduction, element, total)), 2),
        )
        scop = replace(scop.replacing(whole.name, *parts), temporaries=scop.temporaries | {total.buffer})
        yield scop, tree.replace([whole.name], (Leaf(s.name, leaf.levels[: len(s.iterators)]) for s in parts))

    def action(self) -> str:
        return f"detach {self.statement}"


@dataclass(frozen=True)
class InPlace(Step):
    """Keep a scalar temporary in the array element that it ends up in.

    `in_place("s")`:

        s = A[i]                       for k in range(i):
        for k in range(i):        ->       A[i] -= L[i, k] * A[k]
            s -= L[i, k] * A[k]        A[i] = A[i] / d
        A[i] = s / d
    """

    kind = "in_place"
    array: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        for buffer in buffers_anywhere(scop, tree, self.array):
            users = sorted((s for s in scop.statements.values() if buffer.name in s.touched), key=lambda s: s.rank)
            element = _final_place(scop, buffer, users) if users else None
            if element is None:
                raise ScheduleError(f"cannot {self.action()}: it must end up in an element that is free until then")
            for user in users:
                new = _stored_in(user, buffer, element)
                if isinstance(new.body, Store) and new.body.value == Load(new.body.buffer, new.body.indices):
                    scop, tree = scop.replacing(user.name), tree.replace([user.name], ())
                else:
                    scop = scop.replacing(user.name, new)
        yield scop, tree

    def action(self) -> str:
        return f"keep {self.array} in place"


def _stored_in(statement: Statement, scalar: Buffer, element: Load) -> Statement:
    return statement.redirected(scalar, element.buffer, lambda _: element.indices)


def _final_place(scop: Scop, scalar: Buffer, users: Sequence[Statement]) -> Load | None:
    """The element that every iteration stores its result in, if nothing else needs it while the scalar lives."""
    depth, first = len(scalar.shape), users[0]
    outer = first.iterators[:depth]
    is_scalar = all(a.indices == outer for user in users for a in user.accesses if a.buffer == scalar)
    if scalar not in scop.temporaries or not is_scalar or shared_source_depth(users) < depth or first.is_opaque:
        return None
    stores = {user: user.body for user in users if isinstance(user.body, Store) and user.iterators == outer}
    finals = {user: store for user, store in stores.items() if store.buffer != scalar}
    places = {Load(store.buffer, store.indices) for store in finals.values()}
    if len(places) != 1 or first not in stores:
        return None
    (element,), final = places, next(iter(finals))
    write = next(access for access in final.accesses if access.writes)
    if not write.exact or element.dtype != scalar.dtype or scop.is_contracted(scalar):
        return None
    stored = sets.union(user.domain for user in finals)
    for user in users:
        iterations = sets.project(user.domain, user.iterators[depth:]) & scop.context
        # Once the element has its result, it still holds the scalar only if that result was a plain copy.
        done = (
            f
            for f in finals
            if f.rank < user.rank and (finals[f].value != scalar[outer] or scalar.name in user.written)
        )
        if not iterations.is_subset(stored) or any(not iterations.is_disjoint(f.domain) for f in done):
            return None
    for other in scop.statements.values():
        if first.rank <= other.rank <= users[-1].rank or any(
            other.source.shared_depth(u.source) > depth for u in users
        ):
            rest = [
                a
                for a in other.accesses
                if a.memory == write.memory and not (other in finals if a.writes else other is first)
            ]
            if rest:
                for each in finals:
                    together = sets.where(*same_iteration(each.source, other.source, other, depth))
                    if not (same_cell(each, [write], other, rest) & together & scop.context).is_empty():
                        return None
    return element
