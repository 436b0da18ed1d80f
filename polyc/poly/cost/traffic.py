"""Bytes that cross into each cache.

If what one iteration of a loop touches fits in a cache, all reuse across that loop is caught, and each run of it
loads its footprint once. If not, its children each pay for themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from polyc.ir import Buffer
from polyc.poly.cost.geometry import Geometry
from polyc.poly.cost.streams import LINE, PAGE, Footprint, Stream, footprint
from polyc.poly.tree import Leaf, Nest, leaves_of

#: A footprint of this share of a cache stays in it, and from the second share on nothing does.
_FITS, _THRASHES = 0.6, 1.4

#: Contiguous runs shorter than this many bytes leave the prefetcher behind, the more so the shorter they are.
_STREAMING_BYTES = 4096.0

#: Pages that the first TLB maps.
_MAPPED_PAGES = 64


@dataclass(frozen=True)
class Use:
    """A statement's stream, as it behaves from depth `start` inwards.

    A temporary or a packed copy is used over and over in the loops outside `start`. A copy is `dense`, and it is
    filled from the original stream once for each run of the loop at `start`.
    """

    leaf: Leaf
    shape: Geometry
    blocks: tuple[int, ...]
    stream: Stream
    start: int = 0
    dense: bool = False

    @cached_property
    def _lines(self) -> Footprint:
        return footprint(self.stream, self.shape, self.blocks)

    def runs(self, depth: int) -> float:
        """How often the loop at this depth is entered by a block of lock-step iterations."""
        return self.shape.runs(depth) / prod(self.blocks[:depth])

    def elements(self, depth: int) -> float:
        return float(self._lines.elements[depth])

    def page_cost(self, depth: int, column_cost: float) -> float:
        """A walk down a column also pays for a page translation at each line."""
        lines = self._lines
        is_column = lines.run_bytes[depth] <= LINE and lines.bytes[depth] > _MAPPED_PAGES * LINE and not self.dense
        pitch = min((step for step in self.stream.steps[depth:] if step), default=0) * self.stream.buffer.dtype.size
        return 1 + (column_cost - 1) * min(1.0, max(0.0, pitch / PAGE - 1) / 2) if is_column else 1.0

    def footprint(self, depth: int) -> tuple[float, float, float]:
        """In one run of a loop: the bytes touched, the room they take, and the cost of each byte against streaming."""
        if self.dense and depth >= self.start:
            size = self.elements(depth) * self.stream.buffer.dtype.size
            return size, size, 1.0
        lines, depth = self._lines, depth if self.dense else max(depth, self.start)
        scatter = max(1.0, _STREAMING_BYTES / max(float(lines.run_bytes[depth]), LINE)) ** 0.5
        return float(lines.bytes[depth]), float(lines.scope[depth]), scatter


@dataclass
class Traffic:
    """By statement: the `bytes` moved, and their `effort`, the streamed bytes that would take as long."""

    bytes: dict[str, float]
    effort: dict[str, float]


def traffic(
    roots: Sequence[Nest | Leaf], uses: Mapping[str, Sequence[Use]], capacity: float, dearest: float, column_cost: float
) -> Traffic:
    """`dearest` is the most that a line costs here out of sequence, against one in a stream."""
    result = Traffic(defaultdict(float), defaultdict(float))

    def charge(use: Use, depth: int, share: float) -> None:
        size, _, scatter = use.footprint(depth)
        moved = share * use.runs(depth) * size * (2 if use.stream.writes else 1)
        result.bytes[use.leaf.statement] += moved
        result.effort[use.leaf.statement] += moved * min(scatter, dearest) * use.page_cost(depth, column_cost)

    def visit(node: Nest | Leaf, depth: int, share: float) -> None:
        inside = [use for leaf in leaves_of(node) for use in uses[leaf.statement]]
        caught = 1.0 if isinstance(node, Leaf) else fitting(scope(inside, depth + 1), capacity)
        if caught:
            for use in _distinct(inside, depth):
                if use.dense or depth >= use.start:
                    charge(use, depth, share * caught)
        if isinstance(node, Nest) and caught < 1:
            for use in inside:
                if use.dense and use.start == depth + 1:  # the copy is read from the original
                    charge(replace(use, start=0, dense=False), depth + 1, share * (1 - caught))
            for child in node.children:
                visit(child, depth + 1, share * (1 - caught))

    for root in roots:
        visit(root, 0, 1.0)
    return result


def fitting(size: float, capacity: float) -> float:
    """The share of a footprint that is still there when it is used again."""
    return min(1.0, max(0.0, (_THRASHES - size / capacity) / (_THRASHES - _FITS)))


def scope(uses: Iterable[Use], depth: int) -> float:
    return sum(use.footprint(depth)[1] for use in _distinct(uses, depth))


def _distinct(uses: Iterable[Use], depth: int) -> list[Use]:
    """One use for each piece of memory. Streams of one array that move alike, or that cover as much, are one."""
    largest: dict[tuple[Buffer, object], Use] = {}
    for use in uses:
        outer = use.stream.steps[:depth]
        key = (use.stream.buffer, use.stream.key if use.dense and depth >= use.start else outer)
        if key not in largest or _weight(use, depth) > _weight(largest[key], depth):
            largest[key] = use
    return list(largest.values())


def _weight(use: Use, depth: int) -> float:
    return use.footprint(depth)[0] * (2 if use.stream.writes else 1)
