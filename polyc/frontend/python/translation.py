"""The stages of the Python front end, in order."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.interface import Argument, Translation
from polyc.frontend.python.accumulation import accumulate_in_place
from polyc.frontend.python.alignment import align_temporaries
from polyc.frontend.python.assembly import assemble
from polyc.frontend.python.draft import all_items, without_slots
from polyc.frontend.python.fusion import fuse
from polyc.frontend.python.interpreter import Interpreter
from polyc.frontend.python.results import Results
from polyc.frontend.python.surroundings import argument_values
from polyc.frontend.python.workspace import Fails, Workspace
from polyc.ir import FloatMode
from polyc.source import NOWHERE, Location

#: Enough for the deepest syntax that is accepted, at a dozen frames for each level.
_RECURSION_LIMIT = 8000


def translate(
    function: Callable[..., Any], arguments: Sequence[Argument], mode: FloatMode = FloatMode.DEFAULT
) -> Translation:
    """`arguments` describes one value for each parameter of the function's signature, defaults included."""
    code = getattr(function, "__code__", None)
    location = Location(code.co_filename, code.co_firstlineno) if code else NOWHERE
    try:
        with _deep_recursion():
            return _translate(function, arguments, mode, location)
    except RecursionError:
        raise UnsupportedError("the function is nested too deeply, counting the functions called", location) from None
    except UnsupportedError as error:
        raise (UnsupportedError(error.cause, location) if error.location == NOWHERE else error) from None


def _translate(
    function: Callable[..., Any], arguments: Sequence[Argument], mode: FloatMode, location: Location
) -> Translation:
    parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    ws = Workspace(arguments, [parameter.name for parameter in parameters], mode)
    ws.builder.location = location
    values = argument_values(ws, arguments)
    args: list[Any] = []
    keywords = {}
    for parameter, value in zip(parameters, values):
        if parameter.kind is parameter.KEYWORD_ONLY:
            keywords[parameter.name] = value
        elif parameter.kind is not parameter.VAR_KEYWORD:
            args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    with suppress(Fails):
        Interpreter(ws).call(function, *args, **keywords)

    results = Results(ws, values)
    result = results.deliver(ws.items)
    items = without_slots(ws.items)
    for item in all_items(items) if ws.fixed else ():
        item.rewrite(ws.current)
    fuse(items, results.adopted, ws.prover)
    accumulate_in_place(items, results.adopted, ws.prover, mode.is_strict)
    local = ws.locals.keys() - results.adopted
    local.update(align_temporaries(items, local))
    body = assemble(items, local)
    name = getattr(function, "__name__", "kernel").strip("<>")
    return ws.parameters.finish("kernel" if name == "lambda" else name, body, result, mode, location, function)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
