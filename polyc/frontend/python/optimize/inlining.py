"""Removing temporaries from a draft, by computing their elements where they are read.

    t[:] = a[:] * b[:]
    c[:] = t[:] + 1          ->      c[:] = a[:] * b[:] + 1

`ir.analysis.inlining` says whether that pays. This pass finds the uses of each temporary, and checks that inlining is
safe: a temporary stays if something that it reads is overwritten too soon, or if it might fail at an element that
nobody reads.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.python.optimize.overflow import Ranges
from polyc.frontend.python.state.draft import Call, Declare, Fold, Item, Items, Loop, Place, Write, places
from polyc.frontend.python.state.hazards import Hazards, loops_between, memory_of, stays_ahead
from polyc.frontend.python.state.values import at_indices, axis_vars
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Expr, Load, Op, build
from polyc.ir.analysis.inlining import MAX_DEPTH, Producer, Use, inlining_pays, repeats, summarize, weigh
from polyc.ir.traversal import is_pure, map_children


@dataclass(frozen=True)
class _Read:
    """A read of a temporary by a statement that stays, through `depth - 1` inlined temporaries."""

    site: Place
    indices: tuple[Expr, ...]
    conditional: bool
    depth: int = field(compare=False)


def inline_temporaries(ws: Workspace, items: Items, kept: set[Buffer]) -> None:
    """Change the draft in place. `kept` buffers are read after it ends."""
    _Inliner(ws, items, kept).run()


class _Inliner:
    def __init__(self, ws: Workspace, items: Items, kept: set[Buffer]) -> None:
        self._ws = ws
        self._places = places(items)
        self._hazards = Hazards(self._places, ws.prover)
        self._summaries = [summarize(*evaluated(place.item)) for place in self._places]
        self._candidates: dict[Buffer, Place] = {}
        self._readers: dict[Buffer, list[int]] = defaultdict(list)
        for place, summary in zip(self._places, self._summaries):
            for read in summary.reads:
                self._readers[read.buffer].append(place.position)
        empty = {place.item.buffer for place in self._places if isinstance(place.item, Declare)}
        passed = {buffer for place in self._places if isinstance(place.item, Call) for buffer in place.item.buffers}
        for place in self._places:
            write = place.item
            if isinstance(write, Write) and self._hazards.is_written_once(write.target.buffer):
                if not (write.defines or write.target.buffer in empty and _fills(write)):
                    continue
                buffer = write.target.buffer
                dominates = all(place.position < reader <= place.list_end for reader in self._readers[buffer])
                if dominates and buffer not in kept and buffer not in passed:
                    self._candidates[buffer] = place
        self._kept = kept
        #: The reads of each temporary, with the number of copies of each.
        self._uses: dict[Buffer, Counter[_Read]] = defaultdict(Counter)
        self._producers: dict[Place, Producer] = {}
        self._inlined: dict[Buffer, Expr] = {}
        self._expanded: dict[Any, Any] = {}
        self._wraps: dict[Buffer, bool] = {}

    def run(self) -> None:
        for place in self._candidates.values():
            self._weigh(place)
        for place in reversed(self._places):
            write = place.item
            if isinstance(write, Write) and write.doubt:
                self._settle_doubt(place, write)
            if isinstance(write, Write) and self._candidates.get(write.target.buffer) is place and self._inlines(place):
                self._inlined[write.target.buffer] = write.value
                for use, copies in self._uses[write.target.buffer].items():
                    self._note_reads(place, use, copies)
            else:
                self._note_reads(place, _Read(place, (), False, 0), 1)
        for place in self._places:
            if not (isinstance(place.item, Write) and place.item.target.buffer in self._inlined):
                place.item.rewrite(self._expand)
        for siblings in {id(place.siblings): place.siblings for place in self._places}.values():
            siblings[:] = [x for x in siblings if not (isinstance(x, Write) and x.target.buffer in self._inlined)]

    def _note_reads(self, place: Place, use: _Read, copies: int) -> None:
        """Pass a use of the place's value on to the temporaries that it reads."""
        summary = self._summaries[place.position]
        for read, mentions in summary.reads.items():
            if read.buffer in self._candidates:
                indices = tuple(at_indices(index, use.indices) for index in read.indices)
                conditional = use.conditional or read not in summary.sure_reads
                self._uses[read.buffer][_Read(use.site, indices, conditional, use.depth + 1)] += copies * mentions

    def _operands(self, place: Place) -> Iterator[tuple[Load, Place | None]]:
        """The reads of a temporary, each with its definition if that is of full size and has no other reader."""
        for read in self._summaries[place.position].reads:
            operand = self._candidates.get(read.buffer)
            is_private = operand is not None and len(self._readers[read.buffer]) == 1
            is_private = is_private and not isinstance(_write(operand).value, Fold)
            yield read, operand if is_private and covers(read.indices, place, operand) else None

    def _weigh(self, place: Place) -> None:
        write = _write(place)
        self._producers[place] = weigh(
            self._summaries[place.position],
            {read: self._producers[operand] for read, operand in self._operands(place) if operand},
            is_float=write.value.dtype.is_float,
            is_scalar=not write.extents,
            is_reduction=isinstance(write.value, Fold),
        )

    def _inlines(self, place: Place) -> bool:
        write, summary = _write(place), self._summaries[place.position]
        uses = self._uses[write.target.buffer]
        if summary.may_fail and not any(self._reads_all(place, use) for use in uses):
            return False
        if not uses:
            return True
        if any(use.depth > MAX_DEPTH or not all(map(is_pure, use.indices)) for use in uses):
            return False
        counted = [Use(use.site, _is_repeated(place, use), copies) for use, copies in uses.items()]
        if not inlining_pays(self._producers[place], counted, in_cache=False):
            return False
        sites = dict.fromkeys(use.site for use in uses)
        if any(self._hazards.is_overwritten(place, summary.reads, site) for site in sites):
            return False
        return not any(self._clobbers(place, use.indices, use.site, use.depth == 1) for use in uses)

    def _reads_all(self, place: Place, use: _Read) -> bool:
        """Is this use sure to read every element, and to do so before the list is left?"""
        between = place.siblings[place.index : use.site.index]
        is_sure = use.site.siblings is place.siblings and not use.conditional and not any(x.bodies for x in between)
        return is_sure and isinstance(use.site.item, Write) and covers(use.indices, use.site, place)

    def _clobbers(self, place: Place, indices: tuple[Expr, ...], site: Place, deep: bool) -> bool:
        """Would the site overwrite what the temporary has yet to read?

        With `deep` this looks through private operands, so that one temporary is kept at the root of an expression,
        and not one at each of its leaves.
        """
        write = site.item
        if not isinstance(write, Write) or write.defines or not write.extents:
            return False
        pending = [(place, indices)]
        while pending:
            source, at = pending.pop()
            for read, operand in self._operands(source):
                if memory_of(read.buffer) == memory_of(write.target.buffer):
                    moved = read.buffer[tuple(at_indices(index, at) for index in read.indices)]
                    if not stays_ahead(moved, write) and not self._hazards.is_apart(source, read, site):
                        return True
                elif deep and operand is not None:
                    pending.append((operand, tuple(at_indices(index, at) for index in read.indices)))
        return False

    def _settle_doubt(self, place: Place, write: Write) -> None:
        buffer, reads = write.target.buffer, self._summaries[place.position].reads
        readers = [self._places[position] for position in self._readers[buffer]]
        if buffer in self._kept:
            readers.append(Place(Item(write.location), [], 0, None, len(self._places)))
        if not self._hazards.is_written_once(buffer) or any(
            self._hazards.is_overwritten(place, reads, reader) for reader in readers
        ):
            raise UnsupportedError(write.doubt, write.location)

    def _expand(self, tree: Any) -> Any:
        if isinstance(tree, tuple | Buffer):
            return tree
        if tree not in self._expanded:
            if isinstance(tree, Load) and tree.buffer in self._inlined:
                value = self._expand(at_indices(self._inlined[tree.buffer], tree.indices))
                self._expanded[tree] = build.wrapped(value) if self._may_wrap(tree.buffer) else value
            else:
                self._expanded[tree] = map_children(tree, self._expand)
        return self._expanded[tree]

    def _may_wrap(self, array: Buffer) -> bool:
        """Is its element a sum of indices that may pass 64 bits? Its readers would take it that it cannot."""
        if array.dtype is not INDEX or not array.shape:
            return False
        if array not in self._wraps:
            element = self._expand(self._inlined[array])
            is_sum = isinstance(element, Op) and build.is_index_sum(element)
            self._wraps[array] = is_sum and not self._ranges.fits_throughout(element, array.shape)
        return self._wraps[array]

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._ws)


def _write(place: Place | None) -> Write:
    assert place is not None and isinstance(place.item, Write)
    return place.item


def _is_repeated(place: Place, use: _Read) -> bool:
    """Would this use compute an element of the place's temporary more than once?"""
    loops = [loop.item for loop in loops_between(place, use.site)]
    counters = {loop.counter for loop in loops if isinstance(loop, Loop)}
    return not all(isinstance(loop, Loop) for loop in loops) or repeats(use.indices, {*_box(use.site), *counters})


def _fills(write: Write) -> bool:
    """Does it give each element of an array its value?"""
    whole = write.target.buffer[axis_vars(len(write.extents))]
    return bool(write.extents) and write.target == whole and write.extents == whole.buffer.shape


def evaluated(item: Item) -> tuple[Expr, ...]:
    """The expressions whose values the item needs."""
    if isinstance(item, Write):
        return item.value, *item.target.indices
    if isinstance(item, Call):
        return item.operands
    return tuple(expr for name in item.expressions if isinstance(expr := getattr(item, name), Expr))


def _box(site: Place) -> dict[Expr, Expr]:
    """The counters of a statement's own loops, with their extents. Those of extent 1 are left out."""
    write = site.item
    if not isinstance(write, Write):
        return {}
    box: dict[Expr, Expr] = dict(zip(axis_vars(len(write.extents)), write.extents))
    if isinstance(write.value, Fold):
        box.update(zip(write.value.counters, write.value.extents))
    return {counter: extent for counter, extent in box.items() if extent != build.ONE}


def covers(indices: tuple[Expr, ...], site: Place, source: Place | None) -> bool:
    """Do the site's rounds read each element of the source once, at these indices?"""
    read = [(index, extent) for index, extent in zip(indices, _write(source).extents) if extent != build.ONE]
    return len(read) == len(_box(site)) and dict(read) == _box(site)
