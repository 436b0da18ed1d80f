"""Running statements and calls on abstract values. Every call is inlined."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from itertools import zip_longest
from types import FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numba import trusts_prange
from polyc.frontend.python import containers, library
from polyc.frontend.python.arrays.indexing import assign, set_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.control.frames import Closure, Frame
from polyc.frontend.python.control.generators import Generator, run_generator
from polyc.frontend.python.control.loops import LoopTranslation
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.control.sequences import items_of, iterable
from polyc.frontend.python.exceptions import Exceptions
from polyc.frontend.python.external import catching, text
from polyc.frontend.python.external.handlers import external_handler
from polyc.frontend.python.heap.blocks import born, buffers_in
from polyc.frontend.python.heap.rows import new_list
from polyc.frontend.python.operators import UFUNCS, deferred, reduced
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.scalars.integers import Term, compute, is_int
from polyc.frontend.python.scalars.mixtures import check_returned
from polyc.frontend.python.scalars.ranges import exact_size, range_of
from polyc.frontend.python.source.generators import generator_form
from polyc.frontend.python.source.lookup import is_numba_stub, location_in, read_function
from polyc.frontend.python.source.syntax import (
    RESULT,
    Finish,
    assigned_in,
    changed_in,
    counting,
    definition_of,
    reduces,
)
from polyc.frontend.python.state.draft import Deliver, is_empty
from polyc.frontend.python.state.refusals import UNKNOWN, require_known
from polyc.frontend.python.state.values import (
    Container,
    Keywords,
    List,
    Number,
    Series,
    Structure,
    container_of,
    describe,
    dtype_of,
    integer,
    is_array,
    is_masked,
    leaves,
    map_leaves,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.frontend.python.structures.named import Constructor, construct
from polyc.frontend.python.structures.records import new_records
from polyc.frontend.python.surroundings import constructor_of, defaults_of, from_python, partial_call
from polyc.frontend.structures import is_named_tuple
from polyc.ir import INDEX, Guard, Status, build
from polyc.ir.traversal import find, free_vars, is_pure
from polyc.limits import MOST_CALL_DEPTH, MOST_STATEMENTS

_KEYWORDS = {
    "ClassDef": "class",
    "TryStar": "try",
    "AsyncFunctionDef": "async",
    "AsyncFor": "async",
    "AsyncWith": "async",
}


class Interpreter(Exceptions):
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws
        self.settled_types: dict[Hashable, Any] = {}
        self._frames: list[Frame] = []
        self._steps = 0
        ws.call = self.call

    # Calls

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
        return handler(self.ws, *args, **dict(zip(names, named)))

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
        if len(self._frames) == MOST_CALL_DEPTH:
            refuse(f"calls are nested more than {MOST_CALL_DEPTH} deep; recursion must end at compile time")
        given = _bound_arguments(frame, args, keywords, defaults)
        for name in frame.definition.parameters:
            value = (
                given[name] if name in given else from_python(ws, defaults[name], name) if convert else defaults[name]
            )
            is_passed_on = frame.lines is None or name in frame.definition.consumed
            frame.env[name] = held(ws, value if is_passed_on else _storable(value))
        if frame.definition.yields:  # even one that never runs makes the function a generator
            if not self._frames:
                place = location_in(frame.function, frame.lines, frame.definition.yields[0].lineno)
                raise UnsupportedError("yield is not supported in the function that Python calls", place or location)
            return Generator(type=GeneratorType, frame=frame)
        before, mark = dict(frame.env), ws.mark()
        self._frames.append(frame)
        outer, self.frame = getattr(self, "frame", frame), frame
        try:
            if len(self._frames) == 1:
                self._index_tables(tuple(frame.env.values()))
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

    def _index_tables(self, arguments: tuple[Any, ...]) -> None:
        """The caller passes only the rows of a dict or a set."""
        for part in leaves((), arguments).values():
            if isinstance(part, Container) and part.type is not list:
                self.call(containers.prepare, part)

    # Statements

    def run(self, body: Sequence[ast.stmt]) -> None:
        frame = self.frame
        for statement, following in zip_longest(body, body[1:]):
            if not frame.is_reachable:
                return
            self.ws.builder.location = self.location_of(statement)
            self._steps += 1
            if self._steps > MOST_STATEMENTS:
                cause = f"the function grows past {MOST_STATEMENTS} statements as its calls are inlined"
                raise UnsupportedError(cause, self.ws.location)
            if self.tolerating(partial(self._execute, statement, following)) is UNKNOWN:
                self._pass_over(statement)

    def _execute(self, statement: ast.stmt, following: ast.stmt | None) -> None:
        kind = type(statement).__name__
        with self.blaming(statement):
            if not hasattr(self, f"_do_{kind}"):
                refuse(f"'{_KEYWORDS.get(kind, kind.lower())}' is not supported")
            try:
                if not (reduces(statement, following) and self._defers(statement)):
                    getattr(self, f"_do_{kind}")(statement)
            except Fails:
                self.frame.is_reachable = False

    def _pass_over(self, statement: ast.stmt) -> None:
        """Go on after a refused statement, knowing nothing of the variables that it would have bound or changed."""
        frame = self.frame
        changed = {name for name in changed_in(statement) if name in frame.env and not is_array(frame.env[name])}
        is_in_place = isinstance(statement, ast.AugAssign) and is_array(frame.env.get(ast.unparse(statement.target)))
        frame.env.update(dict.fromkeys(changed if is_in_place else changed | assigned_in(statement), UNKNOWN))
        match statement:
            case ast.With() | ast.Try():
                self.run(statement.body)
            case ast.Raise():
                frame.is_reachable = False
            case ast.Return():
                frame.env[RESULT] = UNKNOWN
                if not isinstance(statement, Finish):
                    frame.jump(frame.returns)

    def assign(self, target: ast.expr, value: Any) -> None:
        ws = self.ws
        if isinstance(target, ast.Name):
            self.frame.bind(target.id, _storable(value))
        elif value is UNKNOWN:
            self.frame.env.update(dict.fromkeys(assigned_in(target), UNKNOWN))
        elif isinstance(target, ast.Subscript):
            thunks = (partial(self.evaluate, node) for node in (target.value, target.slice))
            self._store(*self.in_order(lambda: value, *thunks))
        elif isinstance(target, ast.Tuple | ast.List):
            stars = [n for n, inner in enumerate(target.elts) if isinstance(inner, ast.Starred)]
            items = list(items_of(ws, value, None if stars else len(target.elts)))
            if stars and (stop := stars[0] + len(items) - len(target.elts) + 1) >= stars[0]:
                items[stars[0] : stop] = [new_list(ws, items[stars[0] : stop])]
            elif len(items) != len(target.elts):
                ws.fail(Status.VALUE, f"expected {len(target.elts)} values to unpack, not {len(items)}")
            for inner, item in zip(target.elts, items):
                self.assign(inner.value if isinstance(inner, ast.Starred) else inner, item)
        else:
            assert isinstance(target, ast.Attribute)
            self._store_attribute(*self.in_order(lambda: value, partial(self.evaluate, target.value)), name=target.attr)

    def _store_attribute(self, value: Any, owner: Any, *, name: str) -> None:
        if isinstance(owner, Structure):
            self.apply("tmp", owner.set_attribute, name, value)
        elif name in ("real", "imag"):
            self._store(value, self.apply("tmp", library.attribute, owner, name), Ellipsis)
        else:
            refuse("assigning to an attribute is not supported")

    def _store(self, value: Any, array: Any, key: Any) -> None:
        if isinstance(array, Container | List):
            return self.call(operator.setitem, array, key, value)
        if isinstance(array, Structure):
            return self.apply("tmp", array.set_item, key, value)
        value = value.stored() if isinstance(value, Structure) else value
        if not is_array(array):
            refuse(f"cannot assign to an item of {describe(array)}; only arrays and containers can be changed")
        self.apply("tmp", set_item, array, key, value)

    def _do_Assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        value = self.evaluate(node.value, first.id if isinstance(first, ast.Name) else "tmp")
        if len(node.targets) > 1:
            value = held(self.ws, value)
        elif is_masked(value) and getattr(first, "id", None) in self.frame.definition.mutated:
            named = (part for frame in self._frames for part in leaves((), tuple(frame.env.values())).values())
            value = compressed(self.ws, value, for_good=not any(part is parts(value)[0] for part in named))
        for target in node.targets:
            self.assign(target, value)

    def _do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._do_Assign(ast.Assign([node.target], node.value))

    def _defers(self, node: Any) -> bool:
        """Run `h *= p` on a Python int, but leave its arithmetic to the `h %= m` or `h &= m` that comes next."""
        if not is_int(self.frame.env.get(node.target.id)):
            return False
        value = self.operation(node, "tmp", deferred, *self.terms(node.target, node.value))
        if isinstance(value, Term):
            self.frame.env[node.target.id] = held(self.ws, value)
        else:
            self.assign(node.target, value)
        return True

    def _do_AugAssign(self, node: ast.AugAssign) -> None:
        target, operand = node.target, partial(self.evaluate, node.value)
        if isinstance(target, ast.Subscript):
            array, key = self.evaluate_all([target.value, target.slice])
            key, old, other = self.in_order(lambda: key, lambda: self.apply("tmp", library.item, array, key), operand)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            old, other = self.in_order(partial(self.apply, "tmp", library.attribute, owner, target.attr), operand)
        else:
            old, other = self.in_order(partial(self.evaluate, target), operand)
        if isinstance(old, Structure):
            refuse(f"{describe(old)} cannot be changed in place; work on its arrays, such as its .values")
        if isinstance(other, Structure) and is_array(old):
            refuse(f"an array cannot be updated with {describe(other)}; use its arrays, such as its .values")
        if isinstance(old, Container | List):
            new = self.call(getattr(operator, "i" + UFUNCS[type(node.op)][1].__name__.strip("_")), old, other)
        else:
            first_local = len(self.ws.locals)
            new = self.operation(node, "tmp", reduced, old, other)
            new = new if is_array(old) else born(self.ws, new, first_local)
        if is_array(old) and not np.can_cast(dtype_of(new), dtype_of(old), "same_kind"):
            refuse(f"NumPy cannot put this {dtype_of(new)} result back in an array of {dtype_of(old)}")
        if isinstance(target, ast.Subscript):
            self._store(new, array, key)
        elif is_array(old):
            self.apply("tmp", assign, compressed(self.ws, old), new, is_basic=False)
        elif isinstance(target, ast.Attribute):
            self._store_attribute(new, owner, name=target.attr)
        else:
            self.assign(target, new)

    def _do_Expr(self, node: ast.Expr) -> None:
        for part in leaves((), self.evaluate(node.value)).values():
            if isinstance(part, Number) and find(part.expr, Guard):
                self.ws.hold(part)

    def _do_Pass(self, node: ast.Pass) -> None:
        pass

    def _do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.call(operator.delitem, *self.evaluate_all([target.value, target.slice]))
            elif isinstance(target, ast.Name):
                self.variable(target.id)
                del self.frame.env[target.id]
            else:
                refuse("only a variable or an item can be deleted")

    def _do_FunctionDef(self, node: ast.FunctionDef) -> None:
        if node.decorator_list:
            refuse("a decorator on an inner function is not supported")
        self.frame.bind(node.name, self.closure(node))

    def _do_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            module = self._module(alias.name)
            self.frame.bind(alias.asname or top, module if alias.asname else self._module(top))

    def _do_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self._module("." * node.level + (node.module or ""))
        for alias in node.names:
            self.frame.bind(alias.asname or alias.name, library.attribute(self.ws, module, alias.name))

    def _module(self, name: str) -> Any:
        try:
            absolute = resolve_name(name, self.frame.function.__globals__.get("__package__"))
            import_module(absolute)
        except ImportError:
            refuse(f"cannot import {name}")
        return self.ws.parameters.look_up(sys.modules, absolute)

    def _do_With(self, node: ast.With) -> None:
        for item in node.items:
            manager = item.context_expr
            if not isinstance(manager, ast.Call) or self.evaluate(manager.func) is not np.errstate:
                refuse("'with' is supported only for np.errstate")
            if any(self.evaluate(keyword.value) not in ("ignore", "warn") for keyword in manager.keywords):
                refuse("np.errstate can only ignore or warn")
            if any(x.arg in ("all", "over") and self.evaluate(x.value) == "ignore" for x in manager.keywords):
                self.ws.quiet.update(self.location_of(x) for x in ast.walk(node) if isinstance(x, ast.stmt))
        self.run(node.body)

    def _do_If(self, node: ast.If) -> None:
        live, condition = self.frame.definition.live_after[node], self.condition(node.test)
        with self.frame.pinned(assigned_in(node) & live):
            self.fork(condition, partial(self.run, node.body), partial(self.run, node.orelse), live)

    def _do_For(self, node: ast.For) -> None:
        items = self.tolerating(partial(self._looped, node.iter))
        if isinstance(items, Generator):
            return run_generator(self, node, items)
        if items is UNKNOWN:
            items = Series(build.ZERO, self.ws.builder.var("unknown"), 1, lambda _: UNKNOWN)
        LoopTranslation(self, node, node.target).translate(items)

    def _looped(self, node: ast.expr) -> Any:
        if isinstance(node, ast.GeneratorExp):
            return self.call(self.closure(generator_form(node)))
        value = self.evaluate(node)
        value = value.looped(self.ws) if isinstance(value, Structure) else value
        return value if isinstance(value, Generator) else iterable(self.ws, value)

    def _do_While(self, node: ast.While) -> None:
        ws, pattern = self.ws, counting(node)
        if pattern is not None and not self.frame.definition.captured:
            name, bound, step, reach = pattern
            epoch = ws.epoch
            with ws.inside([]) as effects:
                start, stop = self.frame.env.get(name), self._attempt(bound)
            is_fixed = is_empty(effects) and epoch == ws.epoch and isinstance(stop, Number) and is_pure(stop.expr)
            if (
                is_fixed
                and isinstance(start, Number)
                and python_type(start) is int
                and not start.mixture
                and stop.dtype is INDEX
                and ws.hidden.isdisjoint(free_vars(stop.expr))
            ):
                self.visit(node.test)
                end = compute(ws, "add", integer(exact_size(ws, stop, "a bound")), integer(reach))
                series = range_of(ws, start, end, integer(step))
                return LoopTranslation(self, node, ast.Name(name, ast.Store())).translate(series)
        LoopTranslation(self, node, None).translate(None)

    def _attempt(self, node: ast.expr) -> Any:
        """The value, or None if evaluating it is sure to raise."""
        try:
            return self.tolerating(partial(self.evaluate, node))
        except Fails:
            self.frame.is_reachable = True
            return None

    def _do_Break(self, node: ast.Break) -> None:
        self.frame.jump(self.frame.loops[-1][0])

    def _do_Continue(self, node: ast.Continue) -> None:
        self.frame.jump(self.frame.loops[-1][1])

    def _do_Finish(self, node: Finish | ast.Return) -> None:
        value = self.evaluate(node.value, "result") if node.value else None
        value = held(self.ws, value) if self.ws.caught else value  # It must fail inside the try.
        if len(self._frames) > 1:
            self.frame.env[RESULT] = value
        else:
            self.by_cases(self._deliver, value)

    def _deliver(self, value: Any) -> None:
        ws = self.ws
        for part in leaves((), value).values():
            if isinstance(part, Number):
                check_returned(ws, part)
        ws.emit(Deliver(ws.location, [], compressed(ws, value), ws.facts))

    def _do_Return(self, node: ast.Return) -> None:
        self._do_Finish(node)
        self.frame.jump(self.frame.returns)


def _storable(value: Any) -> Any:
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
