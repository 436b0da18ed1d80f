"""The variables of one call of a function.

A scalar that is a constant, or a pure integer expression, stays an expression. Any other lives in a cell, a buffer
with no dimensions. Each assignment takes a new cell, unless paths will meet that need the variable in one place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType
from typing import Any

from polyc.frontend.python.scalars.conversions import cast, held
from polyc.frontend.python.source.syntax import Definition
from polyc.frontend.python.state.draft import Items, Write
from polyc.frontend.python.state.values import Number, Path, map_leaves
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Buffer, DType, Expr
from polyc.ir.traversal import children, free_vars, is_pure

Environment = dict[str, Any]

#: Integer expressions with more nodes than this are stored, so that chains of them cannot grow without bound.
MAX_SYMBOLIC_SIZE = 100


@dataclass
class Edge:
    """A path that reaches a meeting point: its variables, and the list that ends it."""

    env: Environment
    items: Items


@dataclass
class Jumps:
    """The paths that jump to the end of one region."""

    label: str
    edges: list[Edge] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Closure:
    """A function that is defined inside the code being translated."""

    definition: Definition
    parent: Frame
    defaults: dict[str, Any]


class Frame:
    """`function` supplies globals and closure cells. `lines` is None inside polyc's own routines."""

    def __init__(
        self,
        ws: Workspace,
        definition: Definition,
        function: FunctionType,
        lines: tuple[str, ...] | None,
        parent: Frame | None = None,
    ) -> None:
        self.ws = ws
        self.definition = definition
        self.function = function
        self.lines = lines
        self.parent = parent
        self.locals = definition.locals
        self.env: Environment = {}
        #: False after a jump or a sure failure, until paths meet again.
        self.is_reachable = True
        #: Buffers with a lower number in `ws.locals` may be known to the caller.
        self.first_buffer = len(ws.locals)
        self.returns = Jumps(ws.builder.name("return"))
        #: For each enclosing loop, its `break` and `continue` paths.
        self.loops: list[tuple[Jumps, Jumps]] = []
        #: For each enclosing `except`, the name of its exception, and what raises that again.
        self.handlers: list[tuple[str | None, Callable[[], None]]] = []
        #: The number of `finally` clauses that a `return` would have to run first.
        self.finally_depth = 0
        self._pinned: frozenset[str] = frozenset()
        self._cells: dict[str, dict[tuple[Path, DType], Buffer]] = {}

    def bind(self, name: str, value: Any) -> None:
        ws = self.ws
        if name not in self._pinned:
            self._cells[name] = {}

        def settled(path: Path, part: Any) -> Any:
            if not isinstance(part, Number):
                return part
            if self._stays_symbolic(part.expr):
                return Number(part.expr, part.weak, ws.slot(), mixture=part.mixture)
            cell = self.cell(path, part.dtype)
            ws.store(cell, part.expr)
            ws.epoch += name in self._pinned
            return Number(cell[()], part.weak, mixture=part.mixture)

        self.env[name] = map_leaves((name,), value if isinstance(value, Number) else held(ws, value), settled)

    def cell(self, path: Path, dtype: DType) -> Buffer:
        cells = self._cells.setdefault(path[0], {}) if path[0].isidentifier() else {}
        if (path, dtype) not in cells:
            cells[path, dtype] = self.ws.buffer("_".join(map(str, path)).lstrip("$"), dtype)
        return cells[path, dtype]

    def put(self, cell: Buffer, number: Number, items: Items) -> None:
        """See to it that the cell holds the number at the end of the list, by its own assignment if possible."""
        if number.expr == cell[()]:
            return
        slot, location = number.slot, self.ws.location
        if slot is not None:
            items, location = slot.body, slot.location
            if any(isinstance(item, Write) and item.target.buffer == cell for item in items):
                return
        items.append(Write(location, cell[()], cast(number.expr, cell.dtype)))
        self.ws.epoch += 1

    @contextmanager
    def pinned(self, names: Iterable[str]) -> Iterator[None]:
        """Keep each of these variables in its present cells."""
        outer = self._pinned
        self._pinned = outer.union(names)
        try:
            yield
        finally:
            self._pinned = outer

    def jump(self, jumps: Jumps) -> None:
        jumps.edges.append(self.edge())
        self.ws.leave(jumps.label)
        self.is_reachable = False

    def edge(self) -> Edge:
        return Edge(dict(self.env), self.ws.slot().body)

    def _stays_symbolic(self, expr: Expr) -> bool:
        if not is_pure(expr) or _size(expr) > MAX_SYMBOLIC_SIZE:
            return False
        if not expr.dtype.is_float or _size(expr) == 1:
            return True
        # A float such as n / 2 may yet become a size.
        return all(var in self.ws.integer_arguments or self.ws.prover.is_parametric(var) for var in free_vars(expr))


@lru_cache(maxsize=1 << 12)
def _size(expr: Any) -> int:
    return 1 + sum(map(_size, children(expr)))
