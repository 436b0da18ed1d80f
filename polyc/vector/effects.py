"""What a piece of code reads, writes and binds."""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import (
    Allocate,
    Buffer,
    Expr,
    For,
    Guard,
    Let,
    Load,
    Op,
    Select,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    While,
)
from polyc.ir.node import Node
from polyc.ir.traversal import Tree, buffers_read, buffers_written, children, walk

Access = Load | Store | VectorLoad | VectorStore


def storage(buffer: Buffer) -> tuple[bool, str]:
    """Equal for buffers that may share memory."""
    return (True, buffer.overlap) if buffer.overlap else (False, buffer.name)


def element(store: Store) -> Load:
    return Load(store.buffer, store.indices)


def accesses(tree: Tree, buffer: Buffer) -> list[Access]:
    """The loads and stores that may touch this buffer's memory."""
    return [node for node in walk(tree) if isinstance(node, Access) and storage(node.buffer) == storage(buffer)]


def is_alone(target: Load, tree: Tree, trust_marks: bool = True) -> bool:
    """Is this element touched only under this name?"""
    found = accesses(tree, target.buffer)
    same = [
        a for a in found if isinstance(a, Load | Store) and (a.buffer, a.indices) == (target.buffer, target.indices)
    ]
    return len(same) == len(found) or trust_marks and any(isinstance(a, Store) and a.isolated for a in same)


def has_loops(tree: Tree) -> bool:
    return any(isinstance(node, For | While) for node in walk(tree))


def mentions(tree: Tree, wanted: Node) -> bool:
    return any(node == wanted for node in walk(tree))


def size(tree: Tree) -> int:
    """About how many instructions this is."""
    return sum(isinstance(node, Access) or isinstance(node, Op) and node.dtype.is_float for node in walk(tree))


def certain_loads(expr: Expr) -> Iterator[Load]:
    """The loads that every evaluation makes."""
    pending, seen = [expr], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Load):
            yield node
        if isinstance(node, Select):
            pending.append(node.condition)
            yield from set(certain_loads(node.then)).intersection(certain_loads(node.otherwise))
        else:
            pending.extend(child for child in children(node) if isinstance(child, Expr))


class Region:
    """A piece of code, asked what stays the same throughout it."""

    def __init__(self, tree: Tree) -> None:
        nodes = list(walk(tree))
        self.bound = {node.var for node in nodes if isinstance(node, For | Let)}
        self.named = {node.var for node in nodes if isinstance(node, Let)}
        self.local = {node.buffer for node in nodes if isinstance(node, Allocate)}
        self.written = {storage(buffer) for buffer in buffers_written(tree) | self.local}

    def changes(self, tree: Tree) -> bool:
        """May the region write something that `tree` reads?"""
        return any(storage(buffer) in self.written for buffer in buffers_read(tree))

    def is_invariant(self, tree: Tree) -> bool:
        """Can this be evaluated outside the region, to the same value and with no fault?"""
        return not self.changes(tree) and not any(
            isinstance(node, Guard) or isinstance(node, Var) and node in self.bound for node in walk(tree)
        )

    def is_fixed(self, target: Load) -> bool:
        """Is this one and the same element throughout, of a buffer that outlives the region?"""
        return target.buffer not in self.local and self.is_invariant(target.indices)
