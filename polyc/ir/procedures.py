"""Recursion. A procedure is written where it is first called, and sees the variables and buffers around it.

    n = 5
    procedure factorial(n):
        k = n
        result = 1
        if k > 1:
            n = k - 1
            factorial()
            result = k * result

Arguments and results pass through scalars that are allocated outside. Of two functions that call each other, one is
inlined in the other.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeGuard

from polyc.ir.external.nodes import External, Routine, Window
from polyc.ir.node import Node, node
from polyc.ir.stmt import While


@node
class Procedure(While):
    """Runs `body` once, and again for each `Reentry` in it, each time with its own variables and local buffers.

    An analysis may take it for a loop of unknown length, since what holds in all rounds of that holds in all calls. Its
    condition is true. No `Exit` leaves it. The scalar `inputs` hold anything once a call has ended, so they can be
    passed in registers. A call that is nested too deeply fails with `Status.RECURSION`.
    """

    label: str = ""
    inputs: tuple[Window, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Reentry(Routine):
    """The enclosing `Procedure` with this label, which is `levels` calls of the source language further out.

    The windows of the call cover each buffer from outside the procedure that its body reads or writes.
    """

    label: str
    levels: int = 1


def is_reentry(part: Node) -> TypeGuard[External]:
    return isinstance(part, External) and isinstance(part.routine, Reentry)


def reentered(nodes: Iterable[Node]) -> set[str]:
    """The labels of the procedures that these nodes call, and that are not among them."""
    nodes = list(nodes)
    routines = (part.routine for part in nodes if isinstance(part, External))
    called = {routine.label for routine in routines if isinstance(routine, Reentry)}
    return called - {part.label for part in nodes if isinstance(part, Procedure)}
