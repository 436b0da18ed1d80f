"""Removing temporaries from a draft, by computing their elements where they are read.

Temporaries are decided last to first, so that the final readers of each are known. One stays in memory if something
that it reads is overwritten too soon, if recomputing it would cost more than storing it, or if it might fail at an
element that nobody reads.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.python.state.draft import Declare, Fold, Item, Items, Loop, Place, Write, places
from polyc.frontend.python.state.facts import Prover
from polyc.frontend.python.state.hazards import Hazards, loops_between, memory_of, stays_ahead
from polyc.frontend.python.state.values import at_indices, axis_vars
from polyc.ir import Buffer, Expr, Guard, Load, Op, Select, build
from polyc.ir.costs import slots
from polyc.ir.traversal import children, free_vars, is_pure, map_children

#: Costs, in simple vector operations. A temporary costs about as much as this many, for its trip through memory.
TEMPORARY_COST = 28
LOAD_COST = 4
#: The longest chain of temporaries that is fused into one expression.
MAX_CHAIN = 48


@dataclass
class _Summary:
    """What an expression does. Each read has a flag that says whether it is evaluated only on some condition."""

    reads: dict[Load, bool] = field(default_factory=dict)
    cost: int = 0
    may_fail: bool = False


@dataclass(frozen=True)
class _Use:
    site: Place
    indices: tuple[Expr, ...]
    conditional: bool
    chain: int = field(compare=False)


def fuse(items: Items, kept: set[Buffer], prover: Prover) -> None:
    """Change the draft in place. `kept` buffers are read after it ends."""
    _Fusion(items, kept, prover).run()


def cost_of(expr: Expr) -> int:
    return _summary([expr]).cost


class _Fusion:
    def __init__(self, items: Items, kept: set[Buffer], prover: Prover) -> None:
        self._places = places(items)
        self._hazards = Hazards(self._places, prover)
        self._summaries = [_summary(_evaluated(place.item)) for place in self._places]
        self._candidates: dict[Buffer, Place] = {}
        self._readers: dict[Buffer, list[int]] = defaultdict(list)
        for place, summary in zip(self._places, self._summaries):
            for read in summary.reads:
                self._readers[read.buffer].append(place.position)
        empty = {place.item.buffer for place in self._places if isinstance(place.item, Declare)}
        for place in self._places:
            write = place.item
            if isinstance(write, Write) and self._hazards.is_written_once(write.target.buffer):
                if not (write.defines or write.target.buffer in empty and _fills(write)):
                    continue
                buffer = write.target.buffer
                dominates = all(place.position < reader <= place.list_end for reader in self._readers[buffer])
                if dominates and buffer not in kept:
                    self._candidates[buffer] = place
        self._kept = kept
        self._uses: dict[Buffer, dict[_Use, None]] = defaultdict(dict)
        self._weights: dict[Place, tuple[int, int]] = {}
        self._inlined: dict[Buffer, Expr] = {}
        self._expanded: dict[Any, Any] = {}

    def run(self) -> None:
        for place in self._candidates.values():
            self._weigh(place)
        for place in reversed(self._places):
            write = place.item
            if isinstance(write, Write) and write.doubt:
                self._settle_doubt(place, write)
            if isinstance(write, Write) and self._candidates.get(write.target.buffer) is place and self._inlines(place):
                self._inlined[write.target.buffer] = write.value
                for use in self._uses[write.target.buffer]:
                    self._note_reads(place, use)
            else:
                self._note_reads(place, _Use(place, (), False, 0))
        for place in self._places:
            if not (isinstance(place.item, Write) and place.item.target.buffer in self._inlined):
                place.item.rewrite(self._expand)
        for siblings in {id(place.siblings): place.siblings for place in self._places}.values():
            siblings[:] = [x for x in siblings if not (isinstance(x, Write) and x.target.buffer in self._inlined)]

    def _note_reads(self, place: Place, use: _Use) -> None:
        for read, conditional in self._summaries[place.position].reads.items():
            if read.buffer in self._candidates:
                indices = tuple(at_indices(index, use.indices) for index in read.indices)
                self._uses[read.buffer][_Use(use.site, indices, conditional or use.conditional, use.chain + 1)] = None

    def _operands(self, place: Place) -> Iterator[tuple[Load, Place | None]]:
        """The reads of a temporary, each with its definition if that is of full size and has no other reader."""
        for read in self._summaries[place.position].reads:
            operand = self._candidates.get(read.buffer)
            is_private = operand is not None and len(self._readers[read.buffer]) == 1
            fuses = is_private and not isinstance(_write(operand).value, Fold) and covers(read.indices, place, operand)
            yield read, operand if fuses else None

    def _weigh(self, place: Place) -> None:
        """Find the cost of an element and the number of arrays that it reads, its private operands included."""
        cost, arrays = self._summaries[place.position].cost, 0
        for read, operand in self._operands(place):
            more = self._weights[operand] if operand else (0, int(bool(read.indices)))
            cost, arrays = cost + more[0], arrays + more[1]
        self._weights[place] = cost, arrays

    def _inlines(self, place: Place) -> bool:
        write, summary = _write(place), self._summaries[place.position]
        uses = list(self._uses[write.target.buffer])
        if summary.may_fail and not any(self._reads_all(place, use) for use in uses):
            return False
        if not uses:
            return True
        if isinstance(write.value, Fold) or any(use.chain > MAX_CHAIN for use in uses):
            return False
        if not all(is_pure(index) for use in uses for index in use.indices) or not self._pays(place, uses):
            return False
        sites = dict.fromkeys(use.site for use in uses)
        if any(self._hazards.is_overwritten(place, summary.reads, site) for site in sites):
            return False
        return not any(self._clobbers(place, use.indices, use.site, use.chain == 1) for use in uses)

    def _pays(self, place: Place, uses: list[_Use]) -> bool:
        cost, arrays = self._weights[place]
        if any(self._repeats(place, use) for use in uses):
            if not arrays and not _write(place).value.dtype.is_float:
                return cost <= LOAD_COST
            # A scaled operand may stay in a product, since the scheduler packs it once.
            return cost <= 1 and arrays <= 1 if _write(place).extents else cost <= 2
        sites = len({use.site for use in uses})
        return (len(uses) - 1) * cost + (sites - 1) * max(arrays - 1, 0) * LOAD_COST <= TEMPORARY_COST

    def _repeats(self, place: Place, use: _Use) -> bool:
        """Would this use compute an element more than once?"""
        loops = [loop.item for loop in loops_between(place, use.site)]
        if not all(isinstance(loop, Loop) for loop in loops):
            return True
        counters = {*_box(use.site), *(loop.counter for loop in loops if isinstance(loop, Loop))}
        return len(counters) > len(use.indices) or not counters.issubset(free_vars(use.indices))

    def _reads_all(self, place: Place, use: _Use) -> bool:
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
                self._expanded[tree] = self._expand(at_indices(self._inlined[tree.buffer], tree.indices))
            else:
                self._expanded[tree] = map_children(tree, self._expand)
        return self._expanded[tree]


def _write(place: Place | None) -> Write:
    assert place is not None and isinstance(place.item, Write)
    return place.item


def _fills(write: Write) -> bool:
    """Does it give each element of an array its value?"""
    whole = write.target.buffer[axis_vars(len(write.extents))]
    return bool(write.extents) and write.target == whole and write.extents == whole.buffer.shape


def _evaluated(item: Item) -> list[Expr]:
    if isinstance(item, Write):
        return [item.value, *item.target.indices]
    return [expr for name in item.expressions if isinstance(expr := getattr(item, name), Expr)]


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


def _summary(exprs: list[Expr]) -> _Summary:
    summary, seen = _Summary(), set()
    pending = [(expr, False) for expr in reversed(exprs)]
    while pending:
        expr, conditional = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if isinstance(expr, Load):
            summary.reads[expr] = summary.reads.get(expr, True) and conditional
            gathered = [index for index in expr.indices if not is_pure(index)]
            summary.cost += LOAD_COST * len(gathered)
            pending += [(index, conditional) for index in gathered]
        elif isinstance(expr, Select):
            summary.cost += 1
            pending += [(expr.otherwise, True), (expr.then, True), (expr.condition, conditional)]
        else:
            summary.cost += slots(expr.name) if isinstance(expr, Op) and expr.name != "cast" else 0
            summary.may_fail |= isinstance(expr, Guard)
            pending += [(child, conditional) for child in children(expr) if isinstance(child, Expr)]
    return summary
