"""Graph operators that emit loops of their own, such as a sort, in a compiled function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from polyc.errors import InternalError
from polyc.frontend.python.state.draft import Declare, Loop, Name, Repeat
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Allocate, Body, For, Let, Store, While


@contextmanager
def drafting(ws: Workspace) -> Iterator[None]:
    """The statements that operators emit through the builder go to the end of the draft."""
    with ws.builder.scope(lambda body: _draft(ws, body)):
        yield


def _draft(ws: Workspace, body: Body) -> None:
    for statement in body:
        match statement:
            case Store():
                ws.write(statement.buffer[statement.indices], statement.value)
            case Allocate():
                ws.locals[statement.buffer] = len(ws.locals)
                ws.emit(Declare(ws.location, statement.buffer))
                _draft(ws, statement.body)
            case Let():
                ws.emit(Name(ws.location, statement.var, statement.value))
                _draft(ws, statement.body)
            case For():
                with ws.loop_body(statement.var, ()) as items:
                    _draft(ws, statement.body)
                bounds = statement.start, statement.stop, statement.step
                ws.emit(Loop(ws.location, statement.var, *bounds, statement.label, items))
            case While():
                with ws.loop_body(None, ()) as items:
                    _draft(ws, statement.body)
                ws.emit(Repeat(ws.location, statement.condition, items))
            case _:
                raise InternalError(f"a draft has no item for {type(statement).__name__}")
