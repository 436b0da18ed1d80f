"""The stages of the Python front end, in order."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.errors import InternalError, UnsupportedError
from polyc.frontend.interface import Argument, Translation
from polyc.frontend.python.control.recursion import OUTGROWN, UNROLLS
from polyc.frontend.python.interpreter import Interpreter
from polyc.frontend.python.optimize.accumulation import accumulate_in_place
from polyc.frontend.python.optimize.alignment import align_temporaries
from polyc.frontend.python.optimize.assembly import assemble
from polyc.frontend.python.optimize.chains import reorder_chains
from polyc.frontend.python.optimize.collection import collect_garbage
from polyc.frontend.python.optimize.headers import simplify_headers
from polyc.frontend.python.optimize.inlining import inline_temporaries
from polyc.frontend.python.optimize.overflow import wrong_guesses
from polyc.frontend.python.optimize.procedures import declare_accesses
from polyc.frontend.python.optimize.wrapping import watch_sums
from polyc.frontend.python.results import Results
from polyc.frontend.python.source.identity import identity_of
from polyc.frontend.python.state.draft import all_items, without_slots
from polyc.frontend.python.state.heap import STATE, Lessons, Retry, settled
from polyc.frontend.python.state.refusals import advised
from polyc.frontend.python.state.versions import HAS_VERSIONS, STAYS_REAL
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.frontend.python.surroundings import argument_values
from polyc.ir import FloatMode
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import free_buffers
from polyc.source import NOWHERE, Location

#: Enough for the deepest syntax that is accepted, at a dozen frames for each level.
_RECURSION_LIMIT = 8000


def translate(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    mode: FloatMode = FloatMode.DEFAULT,
    parallel: bool = True,
    is_exported: bool = False,
) -> Translation:
    """`arguments` describes one value for each parameter of the function's signature, defaults included.

    Unless it is `parallel`, the function's own `prange` loops promise nothing. An exported function has no procedures
    and no heap, so it inlines any recursion that ends at compile time, and its results are separate copies.
    """
    code = getattr(function, "__code__", None)
    location = Location(code.co_filename, code.co_firstlineno) if code else NOWHERE
    try:
        with _deep_recursion():
            return _translate(function, arguments, mode, location, parallel, is_exported)
    except RecursionError:
        raise UnsupportedError("the function is nested too deeply, counting the functions called", location) from None
    except UnsupportedError as error:
        if len(error.refusals) > 1:
            raise error from None
        raise advised(error.cause, location if error.location == NOWHERE else error.location) from None


def _translate(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    mode: FloatMode,
    location: Location,
    parallel: bool,
    is_exported: bool,
) -> Translation:
    draft = partial(_draft, function, arguments, mode, location, parallel)
    ws, values = _inlined_draft(draft) if is_exported else _any_draft(draft)
    results = Results(ws, values, keeps_aliases=not is_exported)
    result = results.deliver(ws.items)
    items = without_slots(ws.items)
    if ws.fixed:
        for item in all_items(items):
            item.rewrite(ws.current)
    declare_accesses(items, ws.locals, ws.heap.headers)
    inline_temporaries(ws, items, results.adopted)
    if mode.is_fast:
        reorder_chains(ws, items, results.adopted)
    accumulate_in_place(items, results.adopted, ws.prover, mode.is_strict)
    overflows = watch_sums(ws, items, ws.locals.keys() - results.adopted)
    local = ws.locals.keys() - results.adopted
    local.update(align_temporaries(items, local))
    simplify_headers(ws.heap, items)
    local.update(collect_garbage(ws, items))
    declare_accesses(items, local, ws.heap.headers)
    body = assemble(items, local)
    ws.parameters.use_heap(x for x in free_buffers(body) if isinstance(x, HeapBuffer) or x == STATE)
    name = getattr(function, "__name__", "kernel").strip("<>")
    translation = ws.parameters.finish("kernel" if name == "lambda" else name, body, result, mode, location, function)
    containers = tuple((path, settled(kind)) for path, kind in ws.heap.arguments.items())
    identified = replace(translation.function, identity=identity_of(translation, ws.called))
    return replace(translation, function=identified, overflows=overflows, containers=containers, parallel=parallel)


def _any_draft(
    draft: Callable[[Lessons], tuple[Workspace, tuple[Any, ...]]], *known: Hashable
) -> tuple[Workspace, tuple[Any, ...]]:
    """If it is refused, do without complex versions, and then inline a large recursion, whose arguments may be axes."""
    lessons = Lessons(*known)
    try:
        return draft(lessons)
    except UnsupportedError:
        if HAS_VERSIONS in lessons:
            return _any_draft(draft, STAYS_REAL)
        if OUTGROWN in lessons:
            with suppress(UnsupportedError):
                return draft(Lessons(STAYS_REAL, UNROLLS))
        raise


def _inlined_draft(draft: Callable[[Lessons], tuple[Workspace, tuple[Any, ...]]]) -> tuple[Workspace, tuple[Any, ...]]:
    """With procedures only if inlining does not end."""
    with suppress(UnsupportedError):
        return _any_draft(draft, UNROLLS)
    return _any_draft(draft)


def _draft(
    function: Callable[..., Any],
    arguments: Sequence[Argument],
    mode: FloatMode,
    location: Location,
    parallel: bool,
    lessons: Lessons,
) -> tuple[Workspace, tuple[Any, ...]]:
    """Run the function until none of the guesses made is wrong. Also returns the values of its arguments."""
    parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
    refuted: set[Hashable] = set()
    while True:
        ws = Workspace(arguments, [parameter.name for parameter in parameters], mode, lessons)
        ws.builder.location, ws.guesses.refuted, ws.trusts_prange = location, refuted, parallel
        values = argument_values(ws, arguments)
        try:
            _run(ws, function, parameters, values)
        except Retry:
            continue
        except UnsupportedError as error:
            ws.refusals.add(error.cause, location if error.location == NOWHERE else error.location)
        except Exception:
            if not ws.refusals:  # after one, the draft lacks statements, and its failures mean nothing
                raise
        if not ws.refusals:
            wrong = wrong_guesses(ws)
        else:
            # The refusal may be of a promoted type that the scalar never has.
            wrong = {guess.subject for guess in ws.guesses.made if guess.operation is None}
            if wrong <= refuted:
                raise ws.refusals.error()
        if not wrong:
            return ws, values
        if wrong <= refuted:
            raise InternalError("a guess was made again after it had been refuted")
        refuted |= wrong


def _run(
    ws: Workspace, function: Callable[..., Any], parameters: Sequence[inspect.Parameter], values: Sequence[Any]
) -> None:
    args: list[Any] = []
    keywords = {}
    for parameter, value in zip(parameters, values):
        if parameter.kind is parameter.KEYWORD_ONLY:
            keywords[parameter.name] = value
        elif parameter.kind is not parameter.VAR_KEYWORD:
            args += value if parameter.kind is parameter.VAR_POSITIONAL else [value]
    with suppress(Fails):
        Interpreter(ws).call(function, *args, **keywords)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
