"""Where in a schedule each temporary lives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from polyc.ir import Buffer
from polyc.poly.analysis.dependences import between
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf, Tree


def users_of_temporaries(scop: Scop, tree: Tree) -> dict[Buffer, list[Leaf]]:
    by_name = {buffer.name: buffer for buffer in scop.temporaries}
    users: dict[Buffer, list[Leaf]] = defaultdict(list)
    for leaf in tree.leaves:
        for memory in sorted(scop.statements[leaf.statement].touched & by_name.keys()):
            users[by_name[memory]].append(leaf)
    return users


def private_depth(scop: Scop, buffer: Buffer, users: Sequence[Leaf]) -> int:
    """The number of loops around all uses of a temporary such that no cell is used in two of their iterations."""
    depth = min(users[0].shared_depth(other) for other in users)
    for source in users:
        if depth == 0:
            break
        for sink in users:
            for dependence in between(scop, scop.statements[source.statement], scop.statements[sink.statement]):
                if dependence.buffer == buffer:
                    together = dependence.together(source, sink, depth)
                    apart = (
                        k for k, same in enumerate(together) if dependence.where((*together[:k], ~same)) is not None
                    )
                    depth = next(apart, depth)
    return depth
