"""The order in which a model's kernels run: topological, and low in peak memory."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    """The distinct intermediates that a kernel reads, and those that it makes."""

    reads: tuple[Hashable, ...]
    makes: tuple[Hashable, ...]


def low_memory_order(tasks: Sequence[Task], sizes: Mapping[Hashable, int]) -> list[int] | None:
    """The better of two heuristics (the exact problem is NP-hard), or None if the tasks form a cycle."""
    maker = {item: number for number, task in enumerate(tasks) for item in task.makes}
    greedy = _least_growth(tasks, sizes, maker)
    if len(greedy) < len(tasks):
        return None
    return min(_on_demand(tasks, maker, greedy), greedy, key=lambda order: peak([tasks[n] for n in order], sizes))


def peak(tasks: Sequence[Task], sizes: Mapping[Hashable, int]) -> int:
    """The most bytes that are live at once."""
    uses, live, most = Counter(item for task in tasks for item in task.reads), 0, 0
    for task in tasks:
        live += sum(sizes[item] for item in task.makes)
        most = max(most, live)
        uses.subtract(task.reads)
        live -= sum(sizes[item] for item in task.reads + task.makes if not uses[item])
    return most


def _least_growth(tasks: Sequence[Task], sizes: Mapping[Hashable, int], maker: Mapping[Hashable, int]) -> list[int]:
    """Of the tasks that are ready, always the one that adds least to what is live."""
    readers: defaultdict[Hashable, set[int]] = defaultdict(set)
    for number, task in enumerate(tasks):
        for item in task.reads:
            readers[item].add(number)
    missing = [len(task.reads) for task in tasks]
    ready: list[tuple[int, int]] = []
    order: dict[int, None] = {}

    def offer(number: int) -> None:
        if not missing[number]:
            freed = sum(sizes[item] for item in tasks[number].reads if len(readers[item]) == 1)
            heapq.heappush(ready, (sum(sizes[item] for item in tasks[number].makes) - freed, number))

    for number in range(len(tasks)):
        offer(number)
    while ready:
        _, number = heapq.heappop(ready)
        if number in order:
            continue
        order[number] = None
        for item in tasks[number].reads:
            readers[item].discard(number)
            if len(readers[item]) == 1:
                offer(*readers[item])
        for item in tasks[number].makes:
            for reader in readers[item]:
                missing[reader] -= 1
                offer(reader)
    return list(order)


def _on_demand(tasks: Sequence[Task], maker: Mapping[Hashable, int], topological: Sequence[int]) -> list[int]:
    """Depth first from the results, the longest branch first: nothing is made long before it is needed."""
    depth: dict[int, int] = {}
    for number in topological:
        depth[number] = 1 + max((depth[maker[item]] for item in tasks[number].reads), default=0)
    needed = {maker[item] for task in tasks for item in task.reads}
    pending = [number for number in reversed(range(len(tasks))) if number not in needed]
    order: dict[int, None] = {}
    while pending:
        waiting = [maker[item] for item in tasks[pending[-1]].reads if maker[item] not in order]
        if waiting:
            pending += sorted(waiting, key=lambda number: (depth[number], -number))
        else:
            order[pending.pop()] = None
    return list(order)
