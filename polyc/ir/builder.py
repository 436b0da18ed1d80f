"""Writing a function's body in program order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from polyc.ir import build
from polyc.ir.algebra import Expr, Var
from polyc.ir.expr import Buffer, Fault, Load
from polyc.ir.stmt import Allocate, Body, Check, For, If, Let, Stmt, Store
from polyc.ir.traversal import fresh_name
from polyc.ir.types import INDEX, DType
from polyc.source import NOWHERE, Location

#: Stands in a list of statements for one that takes all those after it as its body.
_Opening = Callable[[Body], Stmt]


class Builder:
    """Collects statements, gives out unique names, and stamps each statement with the current `location`."""

    def __init__(self, location: Location = NOWHERE) -> None:
        self.location = location
        self._names: set[str] = set()
        self._scopes: list[list[Stmt | _Opening]] = [[]]

    def name(self, stem: str) -> str:
        name = fresh_name(stem, self._names)
        self._names.add(name)
        return name

    def var(self, stem: str, dtype: DType = INDEX) -> Var:
        return Var(self.name(stem), dtype)

    def emit(self, *statements: Stmt) -> None:
        self._scopes[-1].extend(statements)

    def store(self, target: Load, value: Expr) -> None:
        self.emit(Store(target.buffer, target.indices, value, self.location))

    def check(self, condition: Expr, fault: Fault) -> None:
        if condition != build.TRUE:
            self.emit(Check(condition, fault))

    def allocate(self, stem: str, dtype: DType, shape: Sequence[Expr | int] = (), lanes: int = 1) -> Buffer:
        """A local buffer that lives until the current scope ends."""
        buffer = Buffer(self.name(stem), dtype, tuple(map(build.index, shape)), label=stem, lanes=lanes)
        location = self.location
        self._scopes[-1].append(lambda body: Allocate(buffer, body, location))
        return buffer

    def let(self, stem: str, value: Expr) -> Var:
        """A name for the present value of an expression, until the current scope ends."""
        var, location = Var(self.name(stem), value.dtype, value.lanes), self.location
        self._scopes[-1].append(lambda body: Let(var, value, body, location))
        return var

    @contextmanager
    def scope(self, close: Callable[[Body], Stmt | None]) -> Iterator[None]:
        """Collect a body, and emit what `close` makes of it, if anything."""
        self._scopes.append([])
        try:
            yield
        finally:
            items = self._scopes.pop()
        statement = close(_nest(items))
        if statement is not None:
            self.emit(statement)

    @contextmanager
    def loop(self, label: str, start: Expr | int, stop: Expr | int, step: int = 1) -> Iterator[Var]:
        var, location = self.var(label), self.location
        with self.scope(lambda body: For(var, build.index(start), build.index(stop), body, step, label, location)):
            yield var

    @contextmanager
    def loops(self, labels: Sequence[str], extents: Sequence[Expr | int]) -> Iterator[tuple[Var, ...]]:
        """A rectangular nest, outermost first."""
        with ExitStack() as stack:
            yield tuple(stack.enter_context(self.loop(label, 0, extent)) for label, extent in zip(labels, extents))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        location = self.location
        with self.scope(lambda body: If(condition, body, (), location)):
            yield

    def finish(self) -> Body:
        (items,) = self._scopes
        return _nest(items)


def _nest(items: list[Stmt | _Opening]) -> Body:
    body: Body = ()
    for item in reversed(items):
        body = (item, *body) if isinstance(item, Stmt) else (item(body),)
    return body
