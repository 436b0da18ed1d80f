"""The draft of a function's body: flat, mutable lists of items, in which a whole-array statement is one item.

The interpreter gives every intermediate array a buffer of its own, and may come back to fill a `Slot`. Once the whole
function is known, `inlining` removes the buffers that are not needed, and `assembly` makes the loop IR.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from polyc.frontend.python.state.facts import Facts
from polyc.ir import Buffer, DType, Expr, Fault, Load, NativeRoutine, PythonRoutine, Var
from polyc.ir.node import node
from polyc.ir.procedures import Reentry
from polyc.source import Location


@node
class Fold(Expr):
    """`initial`, combined by `operation` with `term` at each point of a box. It is the whole value of a `Write`."""

    operation: str
    counters: tuple[Var, ...]
    extents: tuple[Expr, ...]
    initial: Expr
    term: Expr

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.term.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return 1


@node
class Part(Expr):
    """`element` for all `axis_vars` below `extents`, as the operand of a `Call`. It becomes a window."""

    element: Load
    extents: tuple[Expr, ...]
    reads: bool
    writes: bool

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.element.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return 1


@dataclass(eq=False)
class Item:
    location: Location

    #: The fields that hold an expression, and those that hold a list of items.
    expressions = ()  # type: tuple[str, ...]
    bodies = ()  # type: tuple[str, ...]

    def rewrite(self, change: Callable[[Any], Any]) -> None:
        for name in self.expressions:
            setattr(self, name, change(getattr(self, name)))


Items = list[Item]


@dataclass(eq=False)
class Write(Item):
    """`target = value` for all `axis_vars` below `extents`, in C order.

    If `defines` is set, the target is a new temporary, which inlining may remove. If `doubt` is set, NumPy may have
    made a view where this makes a copy, and it is the reason to refuse a function that could tell the difference.
    """

    target: Load
    value: Expr
    extents: tuple[Expr, ...] = ()
    facts: Facts = ()
    defines: bool = False
    doubt: str = ""
    expressions = ("target", "value", "extents")


@dataclass(eq=False)
class Call(Item):
    """An external statement. A `Written` follows it for each part that it writes."""

    routine: NativeRoutine | PythonRoutine | Reentry
    operands: tuple[Expr, ...]
    results: tuple[Expr, ...]
    cycles: Expr
    fault: Fault | None
    expressions = ("operands", "results", "cycles")

    def rewrite(self, change: Callable[[Any], Any]) -> None:
        self.operands, self.results = tuple(map(change, self.operands)), tuple(map(change, self.results))
        self.cycles = change(self.cycles)

    @property
    def buffers(self) -> set[Buffer]:
        """Those that must be in memory."""
        return {part.element.buffer for part in (*self.operands, *self.results) if isinstance(part, Part)}


@dataclass(eq=False)
class Written(Write):
    """Shows the passes a write that a `Call` has made, of a value that nothing is known of. It yields no code."""


@dataclass(eq=False)
class Declare(Item):
    """The buffer keeps its contents from here on."""

    buffer: Buffer
    expressions = ("buffer",)


@dataclass(eq=False)
class Name(Item):
    """`var` is the present value of `value`, for the rest of the list."""

    var: Var
    value: Expr
    expressions = ("value",)


@dataclass(eq=False)
class Require(Item):
    condition: Expr
    fault: Fault
    expressions = ("condition",)


@dataclass(eq=False)
class Loop(Item):
    counter: Var
    start: Expr
    stop: Expr
    step: int
    label: str
    body: Items
    is_prange: bool = False
    expressions = ("start", "stop")
    bodies = ("body",)


@dataclass(eq=False)
class Repeat(Item):
    """A `while` loop."""

    condition: Expr
    body: Items
    expressions = ("condition",)
    bodies = ("body",)


@dataclass(eq=False)
class Procedure(Repeat):
    """The body of a recursive function, which the passes may take for a loop. `inputs` are its arguments' cells."""

    label: str
    inputs: list[Buffer]


@dataclass(eq=False)
class Branch(Item):
    condition: Expr
    then: Items
    otherwise: Items = field(default_factory=list)
    expressions = ("condition",)
    bodies = ("then", "otherwise")


@dataclass(eq=False)
class Region(Item):
    """A body that `Leave` jumps to the end of."""

    label: str
    body: Items
    bodies = ("body",)


@dataclass(eq=False)
class Leave(Item):
    label: str


@dataclass(eq=False)
class Slot(Item):
    """A place for items that may turn out to be needed. They belong to the list that the slot is in."""

    body: Items = field(default_factory=list)
    bodies = ("body",)


@dataclass(eq=False)
class Deliver(Slot):
    """The place where the outermost function returns `value`."""

    value: Any = None
    facts: Facts = ()


def all_items(items: Items) -> Iterator[Item]:
    """In program order, parents first."""
    pending = items[::-1]
    while pending:
        item = pending.pop()
        yield item
        for name in reversed(item.bodies):
            pending += reversed(getattr(item, name))


def is_empty(items: Items) -> bool:
    return all(type(item) is Slot for item in all_items(items))


def without_slots(items: Items) -> Items:
    result: Items = []
    for item in items:
        for name in item.bodies:
            setattr(item, name, without_slots(getattr(item, name)))
        result += item.body if isinstance(item, Slot) else [item]
    return result


@dataclass(eq=False)
class Place:
    """Where an item stands. Positions count items in program order."""

    item: Item
    siblings: Items
    index: int
    parent: Place | None
    position: int
    #: The last position inside the item, and the last inside the list that holds it.
    end: int = 0
    list_end: int = 0


def places(items: Items) -> list[Place]:
    """The place of every item, by position."""
    result: list[Place] = []

    def visit(siblings: Items, parent: Place | None) -> None:
        own = []
        for index, item in enumerate(siblings):
            own.append(Place(item, siblings, index, parent, len(result)))
            result.append(own[-1])
            for name in item.bodies:
                visit(getattr(item, name), own[-1])
            own[-1].end = len(result) - 1
        for place in own:
            place.list_end = len(result) - 1

    visit(items, None)
    return result
