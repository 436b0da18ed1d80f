"""The statement that calls a routine, with the accesses that it declares.

    np.sort(read(x[i, :n]), write(t[:n]))

The stages know nothing of a routine but what is declared here, and rely on it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from polyc.ir.algebra import Const, Expr, Var, linear
from polyc.ir.expr import Buffer, Fault
from polyc.ir.node import Node, node
from polyc.ir.stmt import Stmt
from polyc.source import NOWHERE, Location


@dataclass(frozen=True)
class Routine:
    """`name` is for people. Machine code knows it by `symbol`, which no other routine of the function has.

    `effects` names the state outside all buffers that it reads and changes, such as that of a random generator. Calls
    with an effect in common keep their order, and run on the thread that called the kernel. One that `is_visible`, as
    output is, also keeps its place among failures.

    `loops` may write to a `Builder` code that does what a given call does, for a library that runs without Python.
    """

    name: str
    symbol: str
    effects: tuple[str, ...] = ()
    is_visible: bool = False
    loops: Callable[[Any, External], None] | None = field(default=None, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class NativeRoutine(Routine):
    """A C function that needs no GIL and cannot fail. `address` finds it when a kernel is loaded.

    It takes a number by value. For a window it takes the address of the first element, and if it `takes_strides` then
    an int64 for each axis, in elements. Without those, a window has at most one axis, and is contiguous.
    """

    address: Callable[[], int] = field(repr=False)
    takes_strides: bool = False


@dataclass(frozen=True, kw_only=True)
class PythonRoutine(Routine):
    """A Python function, which is called with the GIL on whichever thread runs the statement. It may raise.

    It takes the numbers and a copy of each window that is read, and returns a value for each window that is written.
    It may instead be a generator that yields those values once. That is closed when the kernel ends, however it does.
    """

    function: Callable[..., Any] = field(repr=False)


@node
class Raise(Fault):
    """A fault whose exception `routine` raises. Code that runs without Python has only the status."""

    location: Location = field()
    routine: PythonRoutine  # type: ignore[misc]


@cache
def window_axes(rank: int) -> tuple[Var, ...]:
    """The variables that run over a window. Each window binds them."""
    return tuple(Var(f"$axis{axis}") for axis in range(rank))


def is_window_axis(var: Var) -> bool:
    return var.name.startswith("$axis")


@node
class Window(Node):
    """`buffer[indices]` for all `window_axes` below `extents`. Each axis moves each index by a constant step.

    The elements lie within the buffer. A routine sets every element of a window that it writes and does not read.
    """

    buffer: Buffer
    indices: tuple[Expr, ...] = ()
    extents: tuple[Expr, ...] = ()
    reads: bool = True
    writes: bool = False

    @property
    def steps(self) -> list[list[int]]:
        """How far each axis moves each index."""
        return [[linear(index).terms.get(axis, 0) for index in self.indices] for axis in window_axes(len(self.extents))]

    @property
    def first(self) -> tuple[Expr, ...]:
        """The indices where every axis is 0."""
        axes = window_axes(len(self.extents))
        return tuple(
            index - sum((axis * step[position] for axis, step in zip(axes, self.steps)), Const(0))
            for position, index in enumerate(self.indices)
        )


@node
class External(Stmt):
    """`results = routine(*operands)`. Only a native routine has results, each one element; two are a C struct.

    `cycles` estimates the time of a call. With a `fault`, the routine always raises, and code that runs without Python
    fails with that fault instead.
    """

    routine: Routine
    operands: tuple[Expr | Window, ...] = ()
    results: tuple[Window, ...] = ()
    cycles: Expr = Const(20)
    fault: Fault | None = None
    location: Location = NOWHERE

    @property
    def windows(self) -> tuple[Window, ...]:
        return (*(operand for operand in self.operands if isinstance(operand, Window)), *self.results)

    @property
    def needs_python(self) -> bool:
        return isinstance(self.routine, PythonRoutine)
