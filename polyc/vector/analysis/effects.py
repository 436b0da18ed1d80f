"""What a piece of code reads, writes and binds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

from polyc.ir import (
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Exit,
    Expr,
    External,
    For,
    Guard,
    If,
    Let,
    Load,
    Op,
    Select,
    Stmt,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    While,
    Window,
)
from polyc.ir.algebra import linear
from polyc.ir.analysis.costs import instructions
from polyc.ir.node import Node
from polyc.ir.procedures import is_reentry
from polyc.ir.traversal import Tree, buffers_read, children, find, is_pure, nested, walk
from polyc.vector.analysis.indices import divisor_of

S = TypeVar("S", bound=Stmt)

Access = Load | Store | VectorLoad | VectorStore


def storage(buffer: Buffer) -> tuple[bool, str]:
    """Equal for buffers that may share memory."""
    return (True, buffer.overlap) if buffer.overlap else (False, buffer.name)


def element(store: Store) -> Load:
    return Load(store.buffer, store.indices)


def aliases(target: Load, tree: Tree) -> list[Access | Window]:
    """The accesses that may touch this buffer's memory, other than those spelled just like the target."""
    accesses = (node for node in walk(tree) if isinstance(node, Access | Window))
    found = (access for access in accesses if storage(access.buffer) == storage(target.buffer))
    return [a for a in found if not isinstance(a, Load | Store) or Load(a.buffer, a.indices) != target]


def is_isolated(target: Load, tree: Stmt | Body) -> bool:
    return any(store.isolated and element(store) == target for store in statements(tree, Store))


def has_no_aliases(target: Load, tree: Stmt | Body) -> bool:
    """In all iterations that run in lock step, is this element accessed only through these very subscripts?"""
    return is_isolated(target, tree) or not aliases(target, tree)


def differ_by_constant(first: Access | Window, second: Access | Window) -> bool:
    """Are these single elements of one array, a constant distance apart along some axis?"""
    if not (isinstance(first, Load | Store) and isinstance(second, Load | Store)) or first.buffer.overlap:
        return False
    distances = (a - b for a, b in zip(first.indices, second.indices) if is_pure(a) and is_pure(b))
    return first.buffer == second.buffer and any(isinstance(d, Const) and d.value for d in distances)


def is_injective_in(target: Load, wanted: Iterable[Var], varying: set[Var]) -> bool:
    """Do different values of the `wanted` variables give different elements, whatever the other `varying` ones hold?"""

    def sole_term(index: Expr) -> set[Expr]:
        moving = {atom for atom in linear(index).terms if varying.intersection(find(atom, Var))}
        return moving if len(moving) == 1 else set()

    known = {atom for index in target.indices for atom in sole_term(index)}
    for atom in list(known):
        if isinstance(atom, Op) and divisor_of(atom, "mod") and atom.args[0] // atom.args[1] in known:
            known |= sole_term(atom.args[0])
    return known.issuperset(wanted)


def statements(tree: Stmt | Body, kind: type[S]) -> Iterator[S]:
    """The statements of one class, parents first. This is much quicker than a walk, as it skips expressions."""
    pending = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while pending:
        statement = pending.pop()
        if isinstance(statement, kind):
            yield statement
        pending.extend(reversed(nested(statement)))


def has_loops(tree: Stmt | Body) -> bool:
    return any(isinstance(statement, For | While) for statement in statements(tree, Stmt))


def labels_left(tree: Stmt | Body) -> set[str]:
    """The blocks around this code that it may jump to the end of."""
    return {jump.label for jump in statements(tree, Exit)} - {block.label for block in statements(tree, Block)}


def may_stop(tree: Tree) -> bool:
    """May it fail or be left early, so that what comes later need not be valid?"""
    return any(
        isinstance(node, Check | Guard | Exit) or isinstance(node, External) and node.needs_python or is_reentry(node)
        for node in walk(tree)
    )


def runs_in_lockstep(loop: For) -> bool:
    return loop.lanes * loop.unroll > 1


def mentions(tree: Tree, wanted: Node) -> bool:
    return any(node == wanted for node in walk(tree))


def size(tree: Tree) -> int:
    """About how many instructions this is, leaving out subscripts."""
    total = 0
    for node in walk(tree):
        if isinstance(node, Access):
            total += bool(node.indices)
        elif isinstance(node, Op) and node.args[0].dtype is not INDEX:
            total += instructions(node.name)
    return total


def unprotected(roots: Iterable[Expr]) -> Iterator[Expr]:
    """The parts of expressions that no test or check among them protects."""
    pending, seen = list(roots), set()
    while pending:
        if (expr := pending.pop()) not in seen:
            seen.add(expr)
            yield expr
            inside = [expr.condition] if isinstance(expr, Select | Guard) else children(expr)
            pending += (child for child in inside if isinstance(child, Expr))


def unconditional_loads(expr: Expr) -> Iterator[Load | VectorLoad]:
    """The loads that every evaluation makes."""
    pending, seen = [expr], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Load | VectorLoad):
            yield node
        if isinstance(node, Select):
            pending.append(node.condition)
            otherwise = set(unconditional_loads(node.otherwise))
            yield from (load for load in unconditional_loads(node.then) if load in otherwise)
        else:
            pending.extend(child for child in children(node) if isinstance(child, Expr))


def always_loaded(body: Body) -> Iterator[Load]:
    """Elements that every run of the body reads, before anything in it can fail or leave."""
    for position, statement in enumerate(body):
        if isinstance(statement, Store | Let | If):
            first = statement.condition if isinstance(statement, If) else statement.value
            if may_stop(statement if isinstance(statement, Store) else first):
                return
            yield from (load for load in unconditional_loads(first) if isinstance(load, Load))
        if isinstance(statement, Let | Allocate | Block):
            yield from always_loaded(statement.body)
        if position + 1 < len(body) and may_stop(statement):
            return


class Region:
    """A piece of code, asked what stays the same throughout it."""

    def __init__(self, tree: Stmt | Body) -> None:
        self.tree = tree
        nodes = list(statements(tree, Stmt))
        self.bound = {node.var for node in nodes if isinstance(node, For | Let)}
        self.named = {node.var for node in nodes if isinstance(node, Let)}
        self.local = {node.buffer for node in nodes if isinstance(node, Allocate)}
        self.stores: list[Store | VectorStore | Window] = [
            node for node in nodes if isinstance(node, Store | VectorStore)
        ]
        self.stores += [part for node in nodes if isinstance(node, External) for part in node.windows if part.writes]
        self.written = {storage(buffer) for buffer in {store.buffer for store in self.stores} | self.local}

    @property
    def may_stop(self) -> bool:
        """May it fail or be left early, so that what comes later in it need not be valid?"""
        return may_stop(self.tree)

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
