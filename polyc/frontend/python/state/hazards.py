"""Whether a computation may be put off: it may if nothing that it reads is overwritten in the meantime."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from polyc.frontend.python.state.draft import Fold, Loop, Place, Repeat, Write
from polyc.frontend.python.state.facts import Prover, box_facts, never_zero
from polyc.frontend.python.state.values import at_indices, axis_vars
from polyc.ir import Buffer, Expr, Load, Var
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, is_pure


def memory_of(buffer: Buffer) -> Buffer | str:
    """Equal for buffers that may share memory."""
    return buffer.overlap or buffer


def loops_between(first: Place, later: Place) -> list[Place]:
    """The loops that repeat `later` and not `first`, innermost first."""
    loops = [later] if isinstance(later.item, Repeat) else []
    place = later.parent
    while place is not None and place.position > first.position:
        loops += [place] if isinstance(place.item, Loop | Repeat) else []
        place = place.parent
    return loops


class Hazards:
    def __init__(self, places: Sequence[Place], prover: Prover) -> None:
        self._prover = prover
        self._places = places
        self._writes: dict[Buffer | str, list[int]] = defaultdict(list)
        for place in places:
            if isinstance(place.item, Write):
                self._writes[memory_of(place.item.target.buffer)].append(place.position)

    def is_written_once(self, buffer: Buffer) -> bool:
        return len(self._writes[buffer]) == 1

    def is_overwritten(self, source: Place, reads: Iterable[Load], site: Place) -> bool:
        """May something that `source` reads change before `site` starts to run, for the last time?"""
        loops = loops_between(source, site)
        last = loops[-1].end if loops else site.position - 1
        for read in reads:
            positions = self._writes[memory_of(read.buffer)]
            for position in positions[bisect_right(positions, source.position) : bisect_right(positions, last)]:
                if not self.is_apart(source, read, self._places[position]):
                    return True
        return False

    def is_apart(self, reader: Place, read: Load, writer: Place) -> bool:
        """Does the writer leave alone every element that the reader reads here, within one round of the loops that
        hold them both?"""
        source, write = reader.item, writer.item
        assert isinstance(source, Write) and isinstance(write, Write)
        if memory_of(read.buffer) != memory_of(write.target.buffer):
            return True
        if read.buffer != write.target.buffer:
            return False
        others = [Var(f"@w{axis}") for axis in range(len(write.extents))]
        pairs = [(a, b) for a, b in zip(read.indices, write.target.indices) if is_pure(a) and is_pure(b)]
        differences = [a - at_indices(b, others) for a, b in pairs]
        if any(map(never_zero, differences)):
            return True
        facts = source.facts + box_facts(axis_vars(len(source.extents)), source.extents)
        facts += write.facts + box_facts(others, write.extents)
        if isinstance(source.value, Fold):
            facts += box_facts(source.value.counters, source.value.extents)
        return bool(pairs) and self._prover.refutes(tuple(x for d in differences for x in (d, -d)), facts)


def stays_ahead(read: Load, write: Write) -> bool:
    """Does each round of a statement read only the element that it writes, or one that a later round writes?"""
    target, axes = write.target, axis_vars(len(write.extents))
    if not axes:
        return True
    if read.buffer != target.buffer or not all(map(is_pure, read.indices + target.indices)):
        return False
    lead: dict[Expr, int] = {}
    for here, there in zip(read.indices, target.indices):
        difference = linear(here - there)
        if difference.terms:
            return False
        if difference.constant:
            moving = [var for var in free_vars(there) if var in axes]
            if len(moving) != 1 or not _is_plain(target, moving[0]):
                return False
            lead[moving[0]] = difference.constant * linear(there).terms[moving[0]]
    return not lead or all(_is_plain(target, axis) for axis in axes) and lead[min(lead, key=axes.index)] > 0


def _is_plain(target: Load, axis: Var) -> bool:
    """Does the axis move at most one subscript, by a constant step, and does no other axis move that?"""
    moved = [index for index in target.indices if axis in free_vars(index)]
    return len(moved) <= 1 and all(
        [atom for atom in linear(index).terms if any(var.name[0] == "@" for var in free_vars(atom))] == [axis]
        for index in moved
    )
