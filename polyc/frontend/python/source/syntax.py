"""What the syntax of a function says: its local names, and which variables are live where."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.python.source.lookup import FunctionNode
from polyc.limits import MOST_SYNTAX_DEPTH
from polyc.source import Location

#: The variable that holds a function's result.
RESULT = "$result"

Names = frozenset[str]
_NOTHING: Names = frozenset()
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


class Finish(ast.Return):
    """A `return` after which nothing would run anyway, so that it needs no jump."""


@dataclass(frozen=True)
class LoopNames:
    assigned: Names
    #: Live at the start of a round, when the loop runs out, and after its `else` part.
    live_in: Names
    live_out: Names
    live_after: Names


class Definition:
    """A function's body, with `return` and `continue` turned into plain branches wherever that is possible."""

    def __init__(self, node: FunctionNode) -> None:
        self.node = node
        self.name = getattr(node, "name", "<lambda>")
        body = [ast.copy_location(ast.Return(node.body), node.body)] if isinstance(node, ast.Lambda) else node.body
        end = ast.Return(None, lineno=body[-1].end_lineno or body[-1].lineno, col_offset=0)
        self.body = _restructured([*body, end], ast.Return)
        self.parameters = _parameter_names(node)
        self.locals = frozenset(self.parameters) | _assigned(body)
        own = list(_own_nodes(body))
        #: Variables whose arrays are changed in place.
        self.mutated = frozenset(filter(None, map(_mutated, own)))
        self.yields = [inner for inner in own if isinstance(inner, ast.Yield | ast.YieldFrom)]
        #: Variables whose only use is to be looped over once, which is all that an iterator allows.
        self.consumed = _consumed(body)
        nested = [inner for inner in own if isinstance(inner, FunctionNode)]
        #: Variables that inner functions or a `finally` read. They are live everywhere.
        self.captured = _NOTHING.union(*map(_read, nested), _read_finally(body))
        self.live_after: dict[ast.AST, Names] = {}
        self.loops: dict[ast.AST, LoopNames] = {}
        self._live_before(self.body, _NOTHING, _NOTHING, _NOTHING, record=True)

    def extended(self, body: Sequence[ast.stmt], live: Names) -> Definition:
        """A copy that also knows these statements, which leave no loop around them. `live` is live after them."""
        other = copy(self)
        other.live_after, other.loops = dict(self.live_after), dict(self.loops)
        other.mutated |= frozenset(filter(None, map(_mutated, _own_nodes(body))))
        other.captured |= _read_finally(body)
        other._live_before(body, live, _NOTHING, _NOTHING, record=True)
        return other

    def _live_before(
        self, body: Sequence[ast.stmt], live: Names, on_break: Names, on_next: Names, record: bool
    ) -> Names:
        for statement in reversed(body):
            if record:
                self.live_after[statement] = live | self.captured
            match statement:
                case ast.Return():
                    live = _read(statement)
                case ast.Raise():
                    live = _read(statement)
                case ast.Break():
                    live = on_break
                case ast.Continue():
                    live = on_next
                case ast.If(test, then, otherwise):
                    arms = (self._live_before(arm, live, on_break, on_next, record) for arm in (then, otherwise))
                    live = _read(test).union(*arms)
                case ast.For() | ast.While():
                    out = self._live_before(statement.orelse, live, on_break, on_next, record)
                    live = self._live_before_loop(statement, out, live, record)
                case ast.Try(tried, handlers, otherwise, final):
                    self._live_before(final, live | on_break | on_next, on_break, on_next, record)
                    rescues = [self._live_before(each.body, live, on_break, on_next, record) for each in handlers]
                    live = self._live_before(otherwise, live, on_break, on_next, record)
                    live = self._live_before(tried, live, on_break, on_next, record).union(*rescues)
                    live = live.union(*(_read(handler.type) for handler in handlers if handler.type))
                case ast.With():
                    live = self._live_before(statement.body, live, on_break, on_next, record)
                    live = live.union(*map(_read, getattr(statement, "items", ())))
                case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                    live = live - _targets(getattr(statement, "targets", None) or [statement.target]) | _read(statement)  # type: ignore[union-attr]
                case _:
                    live |= _read(statement)
        return live

    def _live_before_loop(self, loop: ast.For | ast.While, out: Names, after: Names, record: bool) -> Names:
        # What a round reads before it writes does not depend on what is live after it, so one pass is enough.
        targets = _targets([loop.target]) if isinstance(loop, ast.For) else _NOTHING
        is_endless = isinstance(loop, ast.While) and isinstance(loop.test, ast.Constant) and loop.test.value
        head = _NOTHING if is_endless else out
        head |= _read(loop.target if isinstance(loop, ast.For) else loop.test)
        inside = self._live_before(loop.body, head, after, head, record=False) - targets
        head |= inside
        if record:
            self._live_before(loop.body, head, after, head, record=True)
            live_in = inside | _read(loop.target) if isinstance(loop, ast.For) else head
            assigned = _assigned([loop.target if isinstance(loop, ast.For) else loop.test, *loop.body])
            self.loops[loop] = LoopNames(
                assigned, live_in | self.captured - targets, out | self.captured, after | self.captured
            )
        return head | _read(loop.iter) if isinstance(loop, ast.For) else head


@lru_cache(maxsize=256)
def definition_of(node: FunctionNode, file: str = "") -> Definition:
    pending: list[tuple[Any, int, int]] = [(node, 0, node.lineno)]
    while pending:
        inner, depth, line = pending.pop()
        line = getattr(inner, "lineno", line)
        if depth > MOST_SYNTAX_DEPTH:
            cause = f"this is nested more than {MOST_SYNTAX_DEPTH} deep; split it into several statements"
            raise UnsupportedError(cause, Location(file, line))
        pending += [(child, depth + 1, line) for child in ast.iter_child_nodes(inner)]
    return Definition(node)


@lru_cache(maxsize=1 << 12)
def assigned_in(node: ast.AST) -> Names:
    return _assigned([node])


def changed_in(statement: ast.stmt) -> Names:
    """The variables whose objects it may change: by a method, or through an item or an attribute."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return frozenset([name])
    parts = (node for node in _own_nodes([statement]) if isinstance(node, ast.Subscript | ast.Attribute))
    owners = (part.value for part in parts if not isinstance(part.ctx, ast.Load))
    return frozenset(owner.id for owner in owners if isinstance(owner, ast.Name))


def read_in(node: ast.AST) -> Names:
    return _read(node)


def split_by(statement: ast.stmt) -> Names:
    """The variables whose kind is best decided once, before the whole statement."""
    match statement:
        case ast.If(test):
            return _read(test)
        case ast.For() | ast.While():
            return _read(statement) - assigned_in(statement)
        case ast.FunctionDef() | ast.With() | ast.Try():
            return _NOTHING
    return _read(statement)


def counting(loop: ast.While) -> tuple[str, ast.expr, int, int] | None:
    """(i, n, step, reach) for `while i < n: ...; i += step`, where nothing else assigns i or a variable of n.

    `reach` is what to add to n for the bound of a range, since the test may be `<=` or `>=`.
    """
    match loop.test, loop.body[-1]:
        case (
            ast.Compare(ast.Name(name), [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as test], [bound]),
            ast.AugAssign(ast.Name(stepped), ast.Add() | ast.Sub() as op, ast.Constant(int(size))),
        ) if name == stepped and size > 0 and isinstance(op, ast.Add) == isinstance(test, ast.Lt | ast.LtE):
            assigned, sign = _assigned([bound, *loop.body[:-1]]), 1 if isinstance(op, ast.Add) else -1
            skips = any(isinstance(node, ast.Continue) for node in _own_nodes(loop.body))
            if not skips and name not in assigned and _read(bound).isdisjoint(assigned | {name}):
                return name, bound, sign * size, sign * isinstance(test, ast.LtE | ast.GtE)
    return None


def reduces(first: ast.stmt, second: ast.stmt | None) -> bool:
    """Are they like `h *= p` and `h %= m` or `h &= m`, where m is plain arithmetic without h?"""
    match first, second:
        case (ast.AugAssign(ast.Name(name)), ast.AugAssign(ast.Name(again), ast.Mod() | ast.BitAnd(), modulus)):
            is_plain = not any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(modulus))
            return name == again and is_plain and name not in _read(modulus)
    return False


def _restructured(body: Sequence[ast.stmt], jump: type[ast.stmt] | None) -> list[ast.stmt]:
    """The same statements, where running off their end does what `jump` would."""
    result: list[ast.stmt] = []
    for position, statement in enumerate(body):
        rest = list(body[position + 1 :])
        if jump is not None and isinstance(statement, jump):
            last = Finish(statement.value) if isinstance(statement, ast.Return) else ast.Pass()
            return [*result, ast.copy_location(last, statement)]
        statement = copy(statement)
        result.append(statement)
        if isinstance(statement, ast.For | ast.While):
            statement.body = _restructured(statement.body, ast.Continue)
            statement.orelse = _restructured(statement.orelse, None)
        elif isinstance(statement, ast.If):
            then, otherwise = statement.body, statement.orelse
            if jump is not None and (not rest or _ends_in(then, jump) or _ends_in(otherwise, jump)):
                arms = (arm if _ends_in(arm, jump) else arm + rest for arm in (then, otherwise))
                statement.body, statement.orelse = (_restructured(arm, jump) for arm in arms)
                return result
            statement.body, statement.orelse = _restructured(then, None), _restructured(otherwise, None)
    return result


def _ends_in(body: Sequence[ast.stmt], jump: type[ast.stmt]) -> bool:
    last = body[-1] if body else None
    return (
        isinstance(last, jump) or isinstance(last, ast.If) and _ends_in(last.body, jump) and _ends_in(last.orelse, jump)
    )


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope: inner functions are not entered, nor are the targets of comprehensions."""
    pending = list(roots)
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, FunctionNode):
            pending += ast.iter_child_nodes(node)


def _assigned(roots: Iterable[ast.AST]) -> Names:
    names = set()
    for node in _own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
    return frozenset(names)


def _read_finally(body: Sequence[ast.stmt]) -> Names:
    final = (x for node in _own_nodes(body) if isinstance(node, ast.Try) for x in node.finalbody)
    return _NOTHING.union(*map(_read, final))


def _consumed(body: Sequence[ast.stmt]) -> Names:
    names = (node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name))
    uses = Counter(name.id for name in names if isinstance(name.ctx, ast.Load))
    looped = (getattr(statement.iter, "id", "") for statement in body if isinstance(statement, ast.For))
    return frozenset(name for name in looped if uses[name] == 1)


def _mutated(node: ast.AST) -> str | None:
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return getattr(node.value, "id", None)
    return getattr(node.target, "id", None) if isinstance(node, ast.AugAssign) else None


def _targets(targets: Iterable[ast.AST]) -> Names:
    """The names that are sure to be bound."""
    names: set[str] = set()
    for target in targets:
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _targets(target.elts)
    return frozenset(names)


@lru_cache(maxsize=1 << 12)
def _read(root: Any) -> Names:
    """The names that it may read from its surroundings."""
    names, pending = set(), [root]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
        if isinstance(node, FunctionNode):
            body = [node.body] if isinstance(node, ast.Lambda) else node.body
            names |= _NOTHING.union(*map(_read, body)) - _assigned(body) - set(_parameter_names(node))
            pending += [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        elif isinstance(node, _COMPREHENSIONS):
            bound = _targets(loop.target for loop in node.generators)
            names |= _NOTHING.union(*map(_read, ast.iter_child_nodes(node))) - bound
            pending.append(node.generators[0].iter)
        else:
            pending += ast.iter_child_nodes(node)
    return frozenset(names)


def _parameter_names(node: FunctionNode) -> list[str]:
    spec = node.args
    return [x.arg for x in (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg) if x is not None]
