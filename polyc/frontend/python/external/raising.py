"""`raise`, of any exception. One that needs no value from the run is a plain check, which can run in vector lanes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from types import CodeType
from typing import Any, NoReturn

from polyc.frontend.python.external.python_calls import call_python, call_recipe
from polyc.frontend.python.state.draft import Require
from polyc.frontend.python.state.values import Deferred, describe, refuse
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import Fault, PythonRoutine, Raise, Status, build
from polyc.source import Location

#: The exceptions that a kernel's status can stand for by itself.
STATUS_OF: dict[type, Status] = {
    ValueError: Status.VALUE,
    IndexError: Status.INDEX,
    ZeroDivisionError: Status.ZERO_DIVISION,
    OverflowError: Status.OVERFLOW,
    AssertionError: Status.ASSERTION,
}


def raise_exception(ws: Workspace, source: str, function_name: str, exception: Any, *cause: Any) -> NoReturn:
    """`raise exception from cause`. `source` is the message for code that runs without Python."""
    kind = exception_class(exception)
    status = next((status for base, status in STATUS_OF.items() if issubclass(kind, base)), Status.VALUE)
    name, thrower = f"raise {kind.__name__}", partial(_throw, ws.location, function_name)
    operands: list[Any] = []
    recipe = call_recipe(ws, thrower, (exception, *cause), {}, operands)
    if operands:
        call_python(ws, name, thrower, (exception, *cause), fault=Fault(status, source, ws.location))
    else:
        routine = PythonRoutine(name, ws.builder.name(f"${name}"), function=lambda: recipe(iter(())))
        ws.emit(Require(ws.location, build.FALSE, Raise(status, source, ws.location, routine)))
    raise Fails


def exception_class(exception: Any) -> type[BaseException]:
    kind = exception.kind if isinstance(exception, Deferred) else exception
    kind = kind if isinstance(kind, type) else type(kind)
    return kind if issubclass(kind, BaseException) else refuse(f"cannot raise {describe(exception)}")


def evaluator(node: ast.expr, names: list[str]) -> Callable[..., Any]:
    """The expression as a Python function of these variables."""
    return eval(f"lambda {', '.join(names)}: ({ast.unparse(node)})", {})


def _throw(location: Location, function_name: str, exception: Any, *cause: Any) -> None:
    """Raise from a frame that a traceback shows as the line of the source."""
    statement = ast.parse("raise exception from cause[0]" if cause else "raise exception")
    for node in ast.walk(statement):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = location.line
            node.col_offset = node.end_col_offset = -1
    code: CodeType = compile(statement, location.file, "exec")
    exec(code.replace(co_name=function_name), {"exception": exception, "cause": cause})
