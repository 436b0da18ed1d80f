"""Algorithms on small directed graphs. NetworkX takes longer to import than most kernels to schedule."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def strong_components(count: int, edges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Those of the nodes below `count`, in topological order. Where there is a choice, the least node comes first."""
    ancestors = [1 << node for node in range(count)]  # as bits, and with the node itself
    for source, sink in edges:
        ancestors[sink] |= 1 << source
    for middle in range(count):  # Warshall's closure
        ancestors = [bits | ancestors[middle] if bits >> middle & 1 else bits for bits in ancestors]
    # Two nodes lie on a cycle just if they have the same ancestors.
    pending: dict[int, list[int]] = {}
    for node, bits in enumerate(ancestors):
        pending.setdefault(bits, []).append(node)
    components, done = [], 0
    while pending:
        ready = next(bits for bits, nodes in pending.items() if (bits & ~done).bit_count() == len(nodes))
        components.append(pending.pop(ready))
        done |= ready
    return components


def shortest_paths(nodes: Iterable[str], edges: Sequence[tuple[str, str, float]]) -> dict[str, float] | None:
    """The length of the shortest path that ends at each node, by Bellman and Ford. None if a cycle is negative."""
    lengths = dict.fromkeys(nodes, 0.0)
    for _ in range(len(lengths) + 1):
        before = dict(lengths)
        for source, sink, weight in edges:
            lengths[sink] = min(lengths[sink], lengths[source] + weight)
        if lengths == before:
            return lengths
    return None
