"""Places for a model's intermediates in one block of memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from polyc.graph.storage import ALIGNMENT

#: The first and the last launch at which a tensor is live.
Lifetime = tuple[int, int]


@dataclass(frozen=True)
class Arena:
    """`live_bytes` is the most that is live at once, which no placement can go below."""

    offsets: tuple[int, ...]
    size: int
    live_bytes: int


def place(lifetimes: Sequence[Lifetime], sizes: Sequence[int]) -> Arena:
    """Tensors that are live together get disjoint places. Each goes into the lowest gap, in the best of some orders."""
    padded = [-(-size // ALIGNMENT) * ALIGNMENT for size in sizes]
    changes = [0] * (max((last for _, last in lifetimes), default=0) + 2)
    for (first, last), size in zip(lifetimes, padded):
        changes[first] += size
        changes[last + 1] -= size
    live, rivals = list(accumulate(changes)), overlaps(lifetimes)
    best: Arena | None = None
    for priority in (
        lambda n: -padded[n],
        lambda n: (-max(live[lifetimes[n][0] : lifetimes[n][1] + 1]), -padded[n]),
        lambda n: -padded[n] * (lifetimes[n][1] - lifetimes[n][0] + 1),
        lambda n: lifetimes[n],
    ):
        offsets = _first_fit(sorted(range(len(sizes)), key=priority), padded, rivals)
        size = max((offset + size for offset, size in zip(offsets, padded)), default=0)
        if best is None or size < best.size:
            best = Arena(offsets, size, max(live))
        if size == max(live):
            break
    assert best is not None
    return best


def overlaps(lifetimes: Sequence[Lifetime]) -> list[list[int]]:
    """For each tensor, the others that are live with it."""
    result: list[list[int]] = [[] for _ in lifetimes]
    live: list[int] = []
    for number in sorted(range(len(lifetimes)), key=lifetimes.__getitem__):
        live = [other for other in live if lifetimes[other][1] >= lifetimes[number][0]]
        for other in live:
            result[other].append(number)
        result[number] += live
        live.append(number)
    return result


def _first_fit(order: Sequence[int], sizes: Sequence[int], rivals: Sequence[Sequence[int]]) -> tuple[int, ...]:
    offsets: dict[int, int] = {}
    for number in order:
        offset = 0
        for start, size in sorted((offsets[other], sizes[other]) for other in rivals[number] if other in offsets):
            if offset + sizes[number] <= start:
                break
            offset = max(offset, start + size)
        offsets[number] = offset
    return tuple(offsets[number] for number in range(len(sizes)))
