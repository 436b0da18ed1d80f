"""Calls. A function of the library has a handler, and any other is inlined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numba import trusts_prange
from polyc.frontend.python import containers, library
from polyc.frontend.python.control.frames import Closure, Frame
from polyc.frontend.python.control.generators import Generator
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.control.recursion import Activation, CallStack
from polyc.frontend.python.exceptions import Exceptions
from polyc.frontend.python.external import catching, text
from polyc.frontend.python.external.handlers import external_handler
from polyc.frontend.python.heap.blocks import buffers_in
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.source.lookup import is_numba_stub, location_in, read_function
from polyc.frontend.python.source.syntax import (
    RESULT,
    definition_of,
)
from polyc.frontend.python.state.heap import kinds_in
from polyc.frontend.python.state.refusals import require_known
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Container,
    Keywords,
    Series,
    container_of,
    describe,
    map_leaves,
    refuse,
)
from polyc.frontend.python.state.workspace import Fails
from polyc.frontend.python.structures.named import Constructor, construct
from polyc.frontend.python.structures.records import new_records
from polyc.frontend.python.surroundings import constructor_of, defaults_of, from_python, partial_call
from polyc.frontend.structures import is_named_tuple
from polyc.limits import MOST_CALL_DEPTH


class Calls(Exceptions):
    _frames: list[Frame]
    _stack: CallStack
    _steps: int

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        ws = self.ws
        if isinstance(function, Closure):
            parent = function.parent
            frame = Frame(ws, function.definition, parent.function, parent.lines, parent)
            return self._inline(frame, args, keywords, function.defaults)
        if self._frames and (routine := containers.routine_for(ws, function, args, keywords)) is not None:
            return self.call(routine[0], *routine[1], **keywords)
        if isinstance(function, containers.Primitive):
            return self.by_cases(partial(function.handler, ws), *args)
        if is_named_tuple(function) or isinstance(function, Constructor):
            require_known([*args, *keywords.values()])
            return construct(constructor_of(ws, function) if isinstance(function, type) else function, args, keywords)
        if self._frames and (records := new_records(ws, function, args, keywords)):
            return records
        if self._frames and (handler := text.handler_for(function)) is not None:
            require_known([*args, *keywords.values()])
            return handler(ws, *args, **keywords)
        if self._frames and (handler := external_handler(function) or library.handler_for(function)) is not None:
            require_known([*args, *keywords.values()])
            args = library.with_plain_sizes(ws, function, args)
            return self.by_cases(partial(self._handle, function, handler, list(keywords)), args, *keywords.values())
        if type(function).__call__ is partial.__call__:
            callee, positional, named = partial_call(ws, function, args, keywords)
            return self.call(callee, *positional, **named)
        if isinstance(function, MethodType):
            return self.call(function.__func__, from_python(ws, function.__self__, "self"), *args, **keywords)
        if not isinstance(function, FunctionType) and isinstance(getattr(function, "py_func", None), FunctionType):
            outer, ws.trusts_prange = ws.trusts_prange, trusts_prange(function)
            try:
                return self.call(ws.parameters.look_up(function, "py_func", is_attribute=True), *args, **keywords)
            finally:
                ws.trusts_prange = outer
        if not isinstance(function, FunctionType) or library.is_foreign(function):
            refuse(
                f"{library.name_of(function)} is not supported"
                if callable(function)
                else f"cannot call {describe(function)}"
            )
        node, lines = read_function(function)
        if is_numba_stub(function, node):
            refuse(f"{function.__name__} is an empty stub whose code is a Numba overload; give it a body in Python")
        is_own = library.is_routine(function)
        if not is_own:
            ws.called.add(node)
        defaults = defaults_of(ws, function, is_watched=not is_own)
        frame = Frame(ws, definition_of(node, function.__code__.co_filename), function, None if is_own else lines)
        return self._inline(frame, args, keywords, defaults, convert=True)

    def _handle(self, function: Any, handler: Any, names: list[str], args: tuple[Any, ...], *named: Any) -> Any:
        for owner in (value for value in (*args, *named) if isinstance(value, Structure)):
            if (result := owner.passed_to(self.ws, function, args, dict(zip(names, named)))) is not NotImplemented:
                return result
        if self.frame.lines is not None:
            catching.check_function(self.ws, function)
        library.check_mixtures(self.ws, function, (*args, *named))
        if getattr(function, "__module__", None) not in ("builtins", "math", "_operator"):
            args = tuple(replace(x, container=None) if container_of(x) else x for x in args)
            args, named = map_leaves((), (args, named), self._as_array)
        return self.by_kinds(lambda args, named: handler(self.ws, *args, **dict(zip(names, named))), args, named)

    def _as_array(self, _: Any, value: Any) -> Any:
        """For a function of NumPy, which makes an array of a list."""
        if not isinstance(value, Container) or value.type is not list:
            return value
        array = self.call(np.array, value)
        self.ws.frozen.update(dict.fromkeys(buffers_in(array), "this changes an array made of a list; use np.array()"))
        return array

    def _inline(
        self,
        frame: Frame,
        args: Sequence[Any],
        keywords: dict[str, Any],
        defaults: dict[str, Any],
        convert: bool = False,
    ) -> Any:
        ws, location = self.ws, self.ws.location
        if len(self._frames) >= MOST_CALL_DEPTH:
            refuse(f"calls are nested more than {MOST_CALL_DEPTH} deep; a recursion must pass values of the same kinds")
        given = _bound_arguments(frame, args, keywords, defaults)
        for name in frame.definition.parameters:
            value = (
                given[name] if name in given else from_python(ws, defaults[name], name) if convert else defaults[name]
            )
            is_passed_on = frame.lines is None or isinstance(value, Generator) and name in frame.definition.consumed
            frame.env[name] = held(ws, value if is_passed_on else storable(value))
        if frame.definition.yields:  # even one that never runs makes the function a generator
            if not self._frames:
                place = location_in(frame.function, frame.lines, frame.definition.yields[0].lineno)
                raise UnsupportedError("yield is not supported in the function that Python calls", place or location)
            return Generator(type=GeneratorType, frame=frame)
        if frame.lines is None:
            return self._run_frame(frame)
        if reentry := self._stack.reentry(frame, self._steps):
            if any(each.handlers for each in self._frames):
                refuse("an except or a finally cannot hold a recursive call; move the call out of it")
            return reentry()
        with self._stack.entered(frame, self._steps) as activation:
            return self._run_frame(frame, activation if activation.is_procedure else None)

    def _run_frame(self, frame: Frame, procedure: Activation | None = None) -> Any:
        ws, location = self.ws, self.ws.location
        before, mark = dict(frame.env), ws.mark()
        self._frames.append(frame)
        outer, self.frame = getattr(self, "frame", frame), frame
        try:
            if len(self._frames) == 1 and any(
                x.type is not list for k in ws.heap.arguments.values() for x in kinds_in(k)
            ):
                self.call(containers.prepare, tuple(frame.env.values()))
            if procedure:
                self._return(procedure.translate(self._run_frame))
            else:
                self.run(frame.definition.body)
            if frame.returns.edges:
                edges = frame.returns.edges + ([frame.edge()] if frame.is_reachable else [])
                ws.enclose(mark, frame.returns.label)
                merge(frame, before, edges, frame.definition.captured)
        finally:
            self._frames.pop()
            self.frame, ws.builder.location = outer, location
        if not frame.is_reachable:
            raise Fails
        return self.usable(frame.env.pop(RESULT, None))


def storable(value: Any) -> Any:
    if isinstance(value, Series) and not value.is_range or isinstance(value, Generator):
        refuse("an iterator can be used only where it is made")
    return replace(value, is_named=True) if isinstance(value, library.Flat) else value


def _bound_arguments(
    frame: Frame, args: Sequence[Any], keywords: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    spec, name = frame.definition.node.args, frame.definition.name
    positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
    given = dict(zip(positional, args))
    if spec.vararg:
        given[spec.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        refuse(f"{name} is supported with at most {len(positional)} positional arguments")
    others, named = {}, {arg.arg for arg in (*spec.args, *spec.kwonlyargs)}
    for keyword, value in keywords.items():
        if keyword in named and keyword not in given:
            given[keyword] = value
        elif spec.kwarg and keyword not in named:
            others[keyword] = held(frame.ws, value)
        else:
            refuse(f"{name} does not take '{keyword}' here")
    if spec.kwarg:
        given[spec.kwarg.arg] = Keywords(others)
    if missing := [parameter for parameter in frame.definition.parameters if parameter not in given | defaults]:
        refuse(f"{name} needs the argument '{missing[0]}'")
    return given
