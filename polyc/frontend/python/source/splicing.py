"""A loop over a generator as one piece of code: the generator's body, with the loop's body in place of each `yield`.

    def pairs(n):                            for i in range(n_2):
        for i in range(n):                       for j in range(i):
            for j in range(i):        ->             for a, b in ((i, j),):
                yield i, j                               x[a] += y[b]
    for a, b in pairs(n):
        x[a] += y[b]

A `break` of the loop, or a `return` of the generator, sets a flag, which is tested after each loop that it must leave.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

from polyc.errors import UnsupportedError
from polyc.frontend.python.source.lookup import FunctionNode, location_in
from polyc.frontend.python.source.syntax import Definition, Finish, read_in
from polyc.ir.traversal import fresh_name


class GlobalName(ast.expr):
    """A name that a generator reads from the surroundings of its own `function`."""

    name: str
    function: Any


class Source(NamedTuple):
    """A generator function. Unless it `is_inner`, it has surroundings of its own. Without `lines`, it is polyc's."""

    definition: Definition
    function: Any
    lines: tuple[str, ...] | None
    is_inner: bool


class Splice:
    """`body` is the code. `names` renames the generator's variables, and `locals` has all the new ones.

    `stopped` is the flag that a `break` sets, if the loop has one. The loop's `else` part is left out.
    """

    def __init__(self, loop: ast.For, source: Source, taken: frozenset[str]) -> None:
        self._loop, self._source = loop, source
        node = source.definition.node
        if isinstance(node, ast.Lambda) or any(isinstance(inner, FunctionNode) for inner in _nodes(node.body)):
            raise UnsupportedError("a generator with an inner function or a lambda is not supported")
        stored = (x.id for x in _nodes(node.body) if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Load))
        own = source.definition.locals.union(stored)
        if shadowed := own & read_in(node):
            raise UnsupportedError(f"'{min(shadowed)}' has two meanings in this generator; rename one")
        self._taken = {*taken, *read_in(node), *(x.id for x in ast.walk(loop) if isinstance(x, ast.Name))}
        self.locals: set[str] = set()
        self.names = {name: self._fresh(name) for name in sorted(own)}
        self.stopped = self._fresh("stopped") if any(_breaks(loop.body)) else None
        self._done = self._fresh("done") if any(type(x) is ast.Return for x in _nodes(source.definition.body)) else None
        self._flags = [flag for flag in (self.stopped, self._done) if flag]
        self.body = self._block([self._renamed(statement) for statement in source.definition.body])
        if self._flags:
            starts = [self._set(flag, False) for flag in self._flags]
            self.body = [*starts, self._once(ast.Name(self._fresh("once"), ast.Store()), None, self.body)]

    def _fresh(self, stem: str) -> str:
        name = fresh_name(stem, self._taken | self.locals)
        self.locals.add(name)
        return name

    def _renamed(self, node: Any) -> Any:
        """A copy of a part of the generator, each of whose nodes knows its `origin`."""
        source = self._source
        if isinstance(node, ast.Name) and node.id not in self.names and not source.is_inner:
            new: Any = ast.copy_location(GlobalName(), node)
            new.name, new.function = node.id, source.function
        else:
            new = _copied(node, self._renamed)
        if isinstance(new, ast.Name):
            new.id = self.names.get(new.id, new.id)
        if isinstance(new, ast.alias):
            new.asname = self.names[new.asname or new.name]
        if isinstance(new, ast.stmt | ast.expr):
            vars(new).setdefault("origin", location_in(source.function, source.lines, new.lineno))
        return new

    def _block(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        return [new for statement in body for new in self._statement(statement)]

    def _statement(self, statement: Any) -> list[ast.stmt]:
        match statement:
            case ast.Expr(ast.Yield(value)):
                body = [self._with_flag(each) for each in self._loop.body]
                once = self._once(_copied(self._loop.target), value, [new for each in body for new in each])
                return [once, *self._leave_if([self.stopped] if self.stopped else [])]
            case ast.Expr(ast.YieldFrom(items)):
                name = self._fresh("item")
                inner: list[ast.stmt] = [ast.Expr(ast.Yield(self._placed(ast.Name(name, ast.Load()))))]
                return self._statement(self._placed(ast.For(ast.Name(name, ast.Store()), items, inner, [], None)))
            case ast.Return(value):
                effects = self._placed(ast.Expr(value) if value else ast.Pass())
                if isinstance(statement, Finish) or not self._done:
                    return [effects]
                return [effects, self._set(self._done, True), self._placed(ast.Break())]
        leaves = any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Return) for node in ast.walk(statement))
        for part in ("body", "orelse"):
            if hasattr(statement, part):
                setattr(statement, part, self._block(getattr(statement, part)))
        return [
            statement,
            *self._leave_if(self._flags if leaves and isinstance(statement, ast.For | ast.While) else []),
        ]

    def _with_flag(self, statement: ast.stmt) -> list[ast.stmt]:
        """A copy of a statement of the loop, in which each `break` of that loop sets the flag."""
        if isinstance(statement, ast.Break) and self.stopped:
            return [self._set(self.stopped, True), _copied(statement)]
        new = _copied(statement)
        for part in _own_blocks(new):
            setattr(new, part, [each for inner in getattr(statement, part) for each in self._with_flag(inner)])
        return [new]

    def _once(self, target: ast.expr, value: ast.expr | None, body: list[ast.stmt]) -> ast.stmt:
        """A loop of one round, which `continue` and `break` can leave."""
        return self._placed(ast.For(target, ast.Tuple([value or ast.Constant(None)], ast.Load()), body, [], None))

    def _set(self, flag: str, value: bool) -> ast.stmt:
        return self._placed(ast.Assign([ast.Name(flag, ast.Store())], ast.Constant(value)))

    def _leave_if(self, flags: Sequence[str]) -> list[ast.stmt]:
        return [self._placed(ast.If(ast.Name(flag, ast.Load()), [ast.Break()], [])) for flag in flags]

    def _placed(self, root: Any) -> Any:
        """New nodes stand at the loop's line."""
        for node in ast.walk(root):
            if isinstance(node, ast.stmt | ast.expr) and not hasattr(node, "lineno"):
                ast.copy_location(node, self._loop)
                vars(node).update({key: value for key, value in vars(self._loop).items() if key == "origin"})
        return root


spliced = lru_cache(maxsize=256)(Splice)


def _nodes(roots: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (node for root in roots for node in ast.walk(root))


def _copied(node: Any, copy_child: Any = None) -> Any:
    """Liveness is recorded for each statement, so no two places may share one."""
    new, copy_child = copy(node), copy_child or _copied
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            setattr(new, name, [copy_child(item) if isinstance(item, ast.AST) else item for item in value])
        elif isinstance(value, ast.AST):
            setattr(new, name, copy_child(value))
    return new


def _own_blocks(statement: ast.stmt) -> list[str]:
    """The parts in which a `break` leaves the loop around the statement."""
    parts = () if isinstance(statement, ast.FunctionDef) else ("body", "orelse")
    return [
        x for x in parts if hasattr(statement, x) and not (x == "body" and isinstance(statement, ast.For | ast.While))
    ]


def _breaks(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.Break):
            yield statement
        for part in _own_blocks(statement):
            yield from _breaks(getattr(statement, part))
