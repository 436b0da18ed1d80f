"""Statements, their instances and what those access."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import islpy as isl

from polyc.ir import (
    BOOL,
    Allocate,
    Body,
    Buffer,
    Check,
    Expr,
    External,
    FloatMode,
    For,
    Guard,
    If,
    Let,
    Load,
    Select,
    Stmt,
    Store,
    Var,
    While,
    Window,
    build,
)
from polyc.ir.external.nodes import window_axes
from polyc.ir.heap import MOVES_BLOCKS, HeapBuffer
from polyc.ir.node import Node
from polyc.ir.procedures import is_reentry
from polyc.ir.traversal import children, conjuncts, find, free_vars, is_pure, names, rewrite, substitute
from polyc.poly import sets
from polyc.poly.model.control import is_affine, loop_conditions, raises, statements_in
from polyc.poly.model.reductions import reduction_of
from polyc.poly.tree import Leaf, Tree
from polyc.source import Location

#: The extent of an axis that gives a temporary a copy for each iteration of a loop. Code generation sizes it.
PRIVATE_AXIS = build.const(-1)

Reindexing = Callable[[tuple[Expr, ...]], tuple[Expr, ...]]
#: The buffer that takes the place of another, and where each element goes in it.
Redirection = tuple[Buffer, Reindexing]


@cache
def subscript_vars(rank: int) -> tuple[Var, ...]:
    """The variables that stand for an array's subscripts in sets of cells."""
    return tuple(Var(f"#{axis}") for axis in range(rank))


def is_private_axis(extent: Expr) -> bool:
    return extent == PRIVATE_AXIS


def label_of(buffer: Buffer) -> str:
    return buffer.label or buffer.name


@dataclass(frozen=True, eq=False)
class Access:
    """One load or store. It may touch the cells that meet `conditions` for some values of the `hidden` counters.

    It `is_affine` if its subscripts are so in the statement's iterators, and `lazy` if some instances may skip it.
    `reduction` is set on the store of a reduction, and on the load of its running value.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    writes: bool
    conditions: tuple[Expr, ...]
    hidden: tuple[Var, ...]
    is_affine: bool
    lazy: bool
    reduction: str | None
    location: Location

    @property
    def exact(self) -> bool:
        """Does it touch one known cell in every instance?"""
        return self.is_affine and not self.lazy

    @property
    def memory(self) -> str:
        """Buffers that may overlap count as one cell, since nothing is known of how they do."""
        return f"overlap {self.buffer.overlap}" if self.buffer.overlap else self.buffer.name

    @property
    def subscripts(self) -> tuple[Var, ...]:
        return () if self.buffer.overlap else subscript_vars(len(self.indices))

    def cells(self, iterators: Mapping[Any, Expr] | None = None) -> isl.Set:
        """{ iterators, subscripts }, or the same with the iterators given in other terms."""
        hidden = {var: Var(f"{var.name}?") for var in self.hidden}
        return sets.project(sets.where(*substitute(self.conditions, {**(iterators or {}), **hidden})), hidden.values())


@dataclass(frozen=True, eq=False)
class Statement:
    """`body`, run once for each value of the `iterators` that meets the `conditions`.

    A body other than one `Store` is opaque: the model knows what it may access, and nothing of its inner order.
    The stores that may be reordered are marked as reductions.
    `source` and `rank` give its place in the source order. `origin` names the source statement that it came from.
    """

    name: str
    origin: str
    iterators: tuple[Var, ...]
    conditions: tuple[Expr, ...]
    body: Stmt
    source: Leaf
    rank: tuple[int, ...]
    #: What later layers have derived from this statement, by their own keys.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def location(self) -> Location:
        return self.body.location

    @property
    def is_opaque(self) -> bool:
        return not isinstance(self.body, Store)

    @cached_property
    def has_loops(self) -> bool:
        return any(isinstance(inner, For | While) for inner in statements_in(self.body))

    @cached_property
    def is_check(self) -> bool:
        """May the statements after it rely on its not having failed?"""
        return isinstance(self.body, Check) or raises(self.body)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of the iterators, as the user knows them."""
        by_var = {var: level.name for level in self.source.levels for var in free_vars(level.value)}
        return tuple(by_var.get(var, var.name) for var in self.iterators)

    @cached_property
    def domain(self) -> isl.Set:
        return sets.where(*self.conditions)

    @cached_property
    def primed(self) -> dict[Var, Var]:
        """New names for the iterators, for the second instance of a pair."""
        return {var: Var(f"{var.name}'") for var in self.iterators}

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        found = _Accesses(self).of(self.body, _Scope(location=self.location))
        return tuple({(a.buffer, a.indices, a.writes, a.conditions, a.reduction): a for a in found}.values())

    @cached_property
    def written(self) -> frozenset[str]:
        return frozenset(access.memory for access in self.accesses if access.writes)

    @cached_property
    def touched(self) -> frozenset[str]:
        return frozenset(access.memory for access in self.accesses)

    def is_invariant(self, expr: Expr) -> bool:
        """Has this part of a plain store one value in all instances? It is then computed once, before the loops."""
        return not self.is_opaque and is_pure(expr) and set(self.iterators).isdisjoint(free_vars(expr))

    def redirected(self, buffer: Buffer, new: Buffer, indices: Reindexing) -> Statement:
        return replace(self, body=redirect(self.body, buffer, new, indices))


def redirect(tree: Any, buffer: Buffer, new: Buffer, indices: Reindexing) -> Any:
    """Turn each access `buffer[x]` into `new[indices(x)]`."""
    return rewrite(tree, partial(_redirected, {buffer.name: (new, indices)}), only=buffer.name)


def redirect_all(tree: Any, redirections: Mapping[str, Redirection]) -> Any:
    """`redirect` for any number of buffers, by their names, in one pass."""
    return rewrite(tree, partial(_redirected, redirections)) if redirections else tree


def _redirected(redirections: Mapping[str, Redirection], node: Node) -> Node | None:
    if not isinstance(node, Load | Store | Window) or node.buffer.name not in redirections:
        return None
    new, indices = redirections[node.buffer.name]
    return replace(node, buffer=new, indices=indices(node.indices))


@dataclass(frozen=True)
class Fold:
    """A temporary stored with one subscript taken modulo `size`. Cells that meet are used in this order of it."""

    buffer: Buffer
    axis: int
    size: int
    ascending: bool = True


@dataclass(frozen=True)
class Promise:
    """A `prange`: the source loop with this `origin`, at `depth`.

    Its word is taken for the conflicts on `arrays`. If it is not believed, `doubt` says why.
    """

    origin: str
    depth: int
    location: Location
    arrays: frozenset[Buffer] = frozenset()
    doubt: str = ""

    def covers(self, statement: Statement) -> bool:
        return any(level.origin == self.origin for level in statement.source.levels[self.depth : self.depth + 1])


@dataclass(frozen=True, eq=False)
class Scop:
    """A static control part: a run of code as statements, after a `prologue` of checks that establish the `context`.

    `temporaries` are the local buffers, each with a leading subscript for every loop that it is private to. They
    have no size here: code generation gives them the storage that the schedule needs. `views` gives the flat array
    behind each buffer whose axes were recovered from its subscripts.
    """

    name: str
    statements: Mapping[str, Statement]
    prologue: Body
    context: isl.Set
    temporaries: frozenset[Buffer]
    estimates: Mapping[str, int]
    mode: FloatMode
    location: Location
    folds: tuple[Fold, ...] = ()
    views: Mapping[Buffer, Buffer] = field(default_factory=dict)
    promises: tuple[Promise, ...] = ()
    #: What statements with like loops have in common. Steps hand it on; another context or other estimates may not.
    memo: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    def source_tree(self) -> Tree:
        return Tree.of(statement.source for statement in self.statements.values())

    def names_in_use(self) -> set[str]:
        """What a new buffer may not be called: buffers are redirected by name, even inside opaque statements."""
        nodes = (node for s in self.statements.values() for node in (s.body, *s.iterators, *s.conditions))
        return set().union(*map(names, nodes))

    def is_contracted(self, buffer: Buffer) -> bool:
        return any(fold.buffer == buffer for fold in self.folds)

    def ring_size(self, buffer: Buffer, axis: int) -> int | None:
        return next((fold.size for fold in self.folds if (fold.buffer, fold.axis) == (buffer, axis)), None)

    def buffers_named(self, array: str, statements: tuple[str, ...] | None = None) -> list[Buffer]:
        used = dict.fromkeys(a.buffer for name in statements or self.statements for a in self.statements[name].accesses)
        return [buffer for buffer in used if buffer.name == array] or [b for b in used if label_of(b) == array]

    def replacing(self, name: str, *statements: Statement) -> Scop:
        pairs = ((s.name, s) for old in self.statements.values() for s in (statements if old.name == name else (old,)))
        return replace(self, statements=dict(pairs))


@dataclass(frozen=True)
class _Scope:
    """Where in a statement's body a node stands."""

    location: Location
    conditions: tuple[Expr, ...] = ()
    hidden: tuple[Var, ...] = ()
    unknown: frozenset[Var] = frozenset()
    private: frozenset[Buffer] = frozenset()
    lazy: bool = False


class _Accesses:
    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._seen: set[tuple[int, _Scope, Load | None]] = set()

    def of(self, node: Node, scope: _Scope, running: tuple[Load, str] | None = None) -> Iterator[Access]:
        if isinstance(node, Buffer) or isinstance(node, Expr) and is_pure(node):
            return
        key = (id(node), scope, running and running[0])
        if key in self._seen:
            return
        self._seen.add(key)
        if isinstance(node, Stmt) and node.location.line and node.location is not scope.location:
            scope = replace(scope, location=node.location)
        if isinstance(node, Store):
            operation = reduction_of(node)
            running = (Load(node.buffer, node.indices), operation) if operation else None
        if isinstance(node, Load | Store) and node.buffer not in scope.private:
            accumulates = running and (isinstance(node, Store) or node == running[0])
            yield self._access(node, scope, running[1] if running and accumulates else None)
        if isinstance(node, Load | Store | Window) and isinstance(node.buffer, HeapBuffer):
            yield self._access(Load(Buffer(MOVES_BLOCKS, BOOL)), scope, None)
        if isinstance(node, External) and not is_reentry(node):  # its procedure has the same accesses, more exactly
            yield from self._declared(node, scope)
        for child, inner in self._parts(node, scope):
            yield from self.of(child, inner, running)

    def _declared(self, external: External, scope: _Scope) -> Iterator[Access]:
        """A window is accessed as by a loop over it. An effect is a cell that is read and written."""
        effects = (Window(Buffer(effect, BOOL), writes=True) for effect in external.routine.effects)
        for window in (*external.windows, *effects):
            if window.buffer in scope.private:
                continue
            extents = dict(zip(window_axes(len(window.extents)), window.extents))
            known = tuple(axis for axis, extent in extents.items() if self._is_affine(extent, scope))
            box = (bound for axis in known for bound in (build.le(0, axis), build.lt(axis, extents[axis])))
            inner = replace(
                scope,
                conditions=(*scope.conditions, *box),
                hidden=scope.hidden + known,
                unknown=scope.unknown | (extents.keys() - known),
                lazy=scope.lazy or bool(extents),
            )
            element = Load(window.buffer, window.indices)
            if window.reads:
                yield self._access(element, inner, None)
            if window.writes:
                yield self._access(Store(window.buffer, window.indices, element), inner, None)

    def _parts(self, node: Node, scope: _Scope) -> Iterator[tuple[Node, _Scope]]:
        if isinstance(node, Select | If):
            yield node.condition, scope
            for arm, condition in ((node.then, node.condition), (node.otherwise, ~node.condition)):
                known = tuple(part for part in conjuncts(condition) if self._is_affine(part, scope))
                inner = replace(scope, conditions=scope.conditions + known, lazy=True)
                yield from ((part, inner) for part in (arm if isinstance(arm, tuple) else (arm,)))
            return
        if isinstance(node, Guard):
            yield from ((node.condition, scope), (node.value, replace(scope, lazy=True)))
            return
        is_compound = isinstance(node, Stmt) and not isinstance(node, Store)
        inner = replace(scope, lazy=True) if is_compound and not scope.lazy else scope
        if isinstance(node, For) and all(self._is_affine(bound, scope) for bound in (node.start, node.stop)):
            inner = replace(
                inner, conditions=scope.conditions + loop_conditions(node), hidden=(*scope.hidden, node.var)
            )
        elif isinstance(node, For | Let):
            inner = replace(inner, unknown=scope.unknown | {node.var})
        elif isinstance(node, Allocate):
            inner = replace(inner, private=scope.private | {node.buffer})
            yield from ((extent, scope) for extent in node.buffer.shape)
        yield from ((child, inner if isinstance(child, Stmt) else scope) for child in children(node))

    def _is_affine(self, expr: Expr, scope: _Scope) -> bool:
        counters = self._statement.iterators + scope.hidden
        return is_affine(expr, counters) and (not scope.unknown or scope.unknown.isdisjoint(find(expr, Var)))

    def _access(self, node: Load | Store, scope: _Scope, reduction: str | None) -> Access:
        buffer, conditions, affine = node.buffer, list(scope.conditions), not scope.hidden and not node.buffer.overlap
        for var, position, extent in zip(subscript_vars(len(node.indices)), node.indices, buffer.shape):
            if buffer.overlap:
                break
            if self._is_affine(position, scope):
                conditions.append(build.eq(var, position))
            else:
                affine = False
                conditions += [build.le(0, var), *([build.lt(var, extent)] if self._is_affine(extent, scope) else [])]
        writes = isinstance(node, Store)
        return Access(
            buffer, node.indices, writes, tuple(conditions), scope.hidden, affine, scope.lazy, reduction, scope.location
        )
