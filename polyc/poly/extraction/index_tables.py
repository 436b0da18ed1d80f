"""A table of subscripts that a formula fills is replaced by the formula, which the model can read.

after = empty(n)
for j in range(n):                 ->   for j in range(n):
    after[j] = (j + 1) % n                  y[j] = x[(j + 1) % n]
for j in range(n):
    y[j] = x[after[j]]
"""

from __future__ import annotations

from polyc.ir import INDEX, Allocate, Body, For, Let, Load, Store, Var
from polyc.ir.node import Node
from polyc.ir.traversal import buffers_passed, buffers_read, find, free_vars, is_pure, rewrite, substitute, walk
from polyc.poly.model.control import is_affine


def without_index_tables(body: Body) -> Body:
    """A normalized body, which needs normalizing again if it has changed."""
    if not any(map(_may_be_table, find(body, Allocate))):
        return body
    return rewrite(body, lambda node: _inlined(node) if isinstance(node, Allocate) and _may_be_table(node) else None)


def _may_be_table(allocation: Allocate) -> bool:
    return allocation.buffer.dtype is INDEX and bool(allocation.buffer.shape)


def _inlined(allocation: Allocate) -> Body | None:
    """A cell that the one store has not written is unspecified, so the formula is right for it too."""
    table, nodes = allocation.buffer, list(walk(allocation.body))
    accesses = [node for node in nodes if isinstance(node, Load | Store)]
    stores = [access for access in accesses if isinstance(access, Store) and access.buffer == table]
    if len(stores) != 1 or not any(table in buffers_read(access.indices) for access in accesses):
        return None
    if table in buffers_passed(allocation.body):
        return None
    (fill,) = stores
    counters = {index for index in fill.indices if isinstance(index, Var)}
    bound = {node.var for node in nodes if isinstance(node, For | Let)}
    is_formula = is_affine(fill.value, counters) and (bound - counters).isdisjoint(free_vars(fill.value))
    may_fail = any(not is_pure(index) for access in accesses if access.buffer == table for index in access.indices)
    if len(counters) < len(fill.indices) or not is_formula or may_fail:
        return None

    def rule(node: Node) -> Node | Body | None:
        if isinstance(node, Load) and node.buffer == table:
            return substitute(fill.value, dict(zip(fill.indices, node.indices)))
        is_idle = isinstance(node, For) and not node.body and is_pure(node.start) and is_pure(node.stop)
        return () if node == fill or is_idle else None

    return rewrite(allocation.body, rule, only=table.name)
