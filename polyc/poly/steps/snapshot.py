"""A step that copies values before they are overwritten, so that their readers may run later."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from polyc.errors import ScheduleError
from polyc.ir import Buffer, Expr, Load, Store, Var, build
from polyc.ir.traversal import free_vars, fresh_name, substitute
from polyc.poly import sets
from polyc.poly.analysis.dependences import runs_before, same_cell
from polyc.poly.model.scop import PRIVATE_AXIS, Scop, Statement, label_of
from polyc.poly.plan import State, Step
from polyc.poly.steps.rewriting import store_named
from polyc.poly.steps.storage import buffers_named
from polyc.poly.tree import Leaf, Tree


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
        conditions = (*reader.conditions, build.eq(var, _first(reader, var)))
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


def _first(statement: Statement, var: Var) -> Expr:
    """The first value that a counter takes, given the others."""
    values = sets.as_set(statement.domain, [var])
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
