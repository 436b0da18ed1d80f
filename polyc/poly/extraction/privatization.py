"""Remove the dependences that come only from reusing a variable.

For example:

    for i in range(n):        for i in range(n):
        t = x[i] + 1              t_a[i] = x[i] + 1
        y[i] = t * t     ->       y[i] = t_a[i] * t_a[i]
        t = x[i] - 1              t_b[i] = x[i] - 1
        z[i] = t * t              z[i] = t_b[i] * t_b[i]

Writes and reads that values flow between form a *web*: a connected component of the flow graph. Each web gets a
variable of its own, with a subscript for each outer loop along which all its flows have distance 0. The subscripts cost
no memory unless the schedule keeps several of their cells alive at once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from polyc.ir import Buffer
from polyc.ir.traversal import fresh_name
from polyc.poly import sets
from polyc.poly.analysis.dataflow import Flow, value_flow
from polyc.poly.analysis.dependences import same_iteration
from polyc.poly.graphs import strong_components
from polyc.poly.model.scop import PRIVATE_AXIS, Scop, Statement, label_of

#: Dataflow analysis is quadratic in the statements that use a variable.
_MOST_USERS = 48


def privatize_temporaries(scop: Scop, private_depth: Mapping[Buffer, int]) -> Scop:
    """Split each temporary into its independent uses, each private to every loop that carries none of its values."""
    statements, temporaries = dict(scop.statements), set(scop.temporaries)
    users: dict[str, list[str]] = {buffer.name: [] for buffer in temporaries}
    for statement in statements.values():
        for memory in statement.touched & users.keys():
            users[memory].append(statement.name)
    taken = scop.names_in_use()
    for buffer, depth in private_depth.items():
        using = [statements[name] for name in users[buffer.name]]
        if not _may_gain(buffer, depth, using):
            continue
        flow = value_flow(using, buffer.name, scop.context)
        numbers = {statement.name: number for number, statement in enumerate(using)}
        links = [(numbers[a], numbers[b]) for pair in flow.pairs for a, b in (pair, pair[::-1])]
        webs = [[using[number] for number in web] for web in strong_components(len(using), links)]
        for members in sorted(webs, key=lambda web: min(statement.rank for statement in web)):
            new_depth = deepest_private_loop(members, flow)
            private = with_leading_axes(buffer, max(0, new_depth - depth), fresh_name(buffer.name, taken))
            taken.add(private.name)
            temporaries.add(private)
            for member in members:
                statements[member.name] = _made_private(member, buffer, private, depth, new_depth)
        temporaries.remove(buffer)
    return replace(scop, statements=statements, temporaries=frozenset(temporaries))


def with_leading_axes(buffer: Buffer, count: int, name: str) -> Buffer:
    return Buffer(name, buffer.dtype, (PRIVATE_AXIS,) * count + buffer.shape, label=label_of(buffer))


def shared_source_depth(statements: Sequence[Statement]) -> int:
    return min(statements[0].source.shared_depth(other.source) for other in statements)


def deepest_private_loop(members: Sequence[Statement], flow: Flow) -> int:
    """How many of the source loops around all members carry no value between them."""
    by_name = {member.name: member for member in members}
    depth = shared_source_depth(members)
    for (source, sink), pairs in flow.pairs.items():
        if source in by_name and sink in by_name:
            together = same_iteration(by_name[source].source, by_name[sink].source, by_name[sink], depth)
            depth = next((k for k, same in enumerate(together) if not pairs.is_subset(sets.where(same))), depth)
    return depth


def _may_gain(buffer: Buffer, depth: int, using: Sequence[Statement]) -> bool:
    writers = [statement for statement in using if buffer.name in statement.written]
    if not writers or len(using) > _MOST_USERS:
        return False
    if shared_source_depth(using) > depth:
        return True
    # Only a scalar is worth splitting: the uses of an array are better off sharing its memory.
    return len(buffer.shape) == depth and sum(len(writer.iterators) > depth for writer in writers) > 1


def _made_private(statement: Statement, buffer: Buffer, private: Buffer, depth: int, new_depth: int) -> Statement:
    return statement.redirected(buffer, private, lambda x: x[:depth] + statement.iterators[depth:new_depth] + x[depth:])
