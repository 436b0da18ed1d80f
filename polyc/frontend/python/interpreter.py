"""Running statements on abstract values."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from itertools import zip_longest
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numba import name_in_numba
from polyc.frontend.python import library
from polyc.frontend.python.arrays.indexing import assign, set_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.arrays.reshaping import with_shape
from polyc.frontend.python.calls import Calls, storable
from polyc.frontend.python.control.frames import Frame, Jumps
from polyc.frontend.python.control.generators import Generator, run_generator
from polyc.frontend.python.control.loops import LoopTranslation
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.control.recursion import CallStack
from polyc.frontend.python.control.sequences import items_of, iterable
from polyc.frontend.python.heap.blocks import born
from polyc.frontend.python.heap.rows import new_list
from polyc.frontend.python.operators import UFUNCS, deferred, reduced
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.scalars.integers import Term, compute, is_int
from polyc.frontend.python.scalars.mixtures import check_returned
from polyc.frontend.python.scalars.ranges import exact_size, range_of
from polyc.frontend.python.source.generators import generator_form
from polyc.frontend.python.source.syntax import (
    RESULT,
    Finish,
    assigned_in,
    changed_in,
    counting,
    reduces,
    split_by,
)
from polyc.frontend.python.state.draft import Deliver, is_empty
from polyc.frontend.python.state.refusals import UNKNOWN
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Container,
    List,
    Number,
    Series,
    describe,
    dtype_of,
    integer,
    is_array,
    is_masked,
    leaves,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.variants import VARIANTS, Variant
from polyc.frontend.python.state.versions import MOST_NESTED_VERSIONS, Versions
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import INDEX, Guard, Status, build
from polyc.ir.traversal import find, free_vars, is_pure
from polyc.limits import MOST_STATEMENTS

_KEYWORDS = {
    "ClassDef": "class",
    "TryStar": "try",
    "AsyncFunctionDef": "async",
    "AsyncFor": "async",
    "AsyncWith": "async",
}


class Interpreter(Calls):
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws
        self.settled_types: dict[Hashable, Any] = {}
        self._frames: list[Frame] = []
        self._stack = CallStack(ws)
        self._steps = 0
        ws.call = self.call

    def run(self, body: Sequence[ast.stmt]) -> None:
        frame = self.frame
        for position, (statement, following) in enumerate(zip_longest(body, body[1:])):
            if not frame.is_reachable:
                return
            if statement in self.ws.heap.lessons and all(x.statement is not statement for x in self.ws.versions):
                if len(self.ws.versions) < MOST_NESTED_VERSIONS:
                    return self._run_versions(body[position:])
            self.ws.builder.location = self.location_of(statement)
            self._steps += 1
            if self._steps > MOST_STATEMENTS:
                cause = f"the function grows past {MOST_STATEMENTS} statements as its calls are inlined"
                raise UnsupportedError(cause, self.ws.location)
            if name := VARIANTS in self.ws.heap.lessons and self.variant_among(split_by(statement)):
                live = frame.definition.live_after[statement]
                with frame.pinned(assigned_in(statement) & live):
                    self.split(name, partial(self.run, [statement]), live)
            else:
                self._execute(statement, following)

    def _run_versions(self, body: Sequence[ast.stmt]) -> None:
        ws, frame, before, mark = self.ws, self.frame, dict(self.frame.env), self.ws.mark()
        versions = Versions(body[0], ws.builder.name("real"), ws.items, mark.items, len(ws.locals))
        ends = Jumps(ws.builder.name("versions"))
        ws.versions.append(versions)
        try:
            self._finish(body, ends)
            if versions.call:
                ws.enclose(mark, versions.label)
                ws.epoch += 1
                frame.env, frame.is_reachable, versions.is_complex = dict(before), True, True
                self._finish(body, ends)
        finally:
            ws.versions.pop()
        ws.enclose(mark, ends.label)
        merge(frame, before, ends.edges, frame.locals)

    def _execute(self, statement: ast.stmt, following: ast.stmt | None) -> None:
        kind = type(statement).__name__

        def execute() -> None:
            with self.blaming(statement):
                if not hasattr(self, f"_do_{kind}"):
                    refuse(f"'{_KEYWORDS.get(kind, kind.lower())}' is not supported")
                if not (reduces(statement, following) and self._defers(statement)):
                    getattr(self, f"_do_{kind}")(statement)

        try:
            if self.tolerating(execute) is UNKNOWN:
                self._pass_over(statement)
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
            is_consumed = isinstance(value, Generator) and target.id in self.frame.definition.consumed
            self.frame.bind(target.id, value if is_consumed else storable(value))
        elif value is UNKNOWN:
            self.frame.env.update(dict.fromkeys(assigned_in(target), UNKNOWN))
        elif isinstance(value, Variant) and isinstance(target, ast.Tuple | ast.List):
            with self.frame.pinned(assigned_in(target)):
                self.each_option(value, partial(self.assign, target), partial(self.fork, live=self.frame.locals))
        elif isinstance(target, ast.Subscript):
            thunks = (partial(self.evaluate, node) for node in (target.value, target.slice))
            self.by_kinds(self._store, *self.in_order(lambda: value, *thunks))
        elif isinstance(target, ast.Tuple | ast.List):
            stars = [n for n, inner in enumerate(target.elts) if isinstance(inner, ast.Starred)]
            items = list(items_of(ws, value, None if stars else len(target.elts)))
            if stars and (stop := stars[0] + len(items) - len(target.elts) + 1) >= stars[0]:
                items[stars[0] : stop] = [new_list(ws, items[stars[0] : stop])]
            elif len(items) != len(target.elts):
                ws.fail(Status.VALUE, f"expected {len(target.elts)} values to unpack, not {len(items)}")
            for inner, item in zip(target.elts, items):
                self.assign(inner.value if isinstance(inner, ast.Starred) else inner, item)
        elif isinstance(target, ast.Attribute) and target.attr == "shape" and isinstance(target.value, ast.Name):
            self._store_shape(target.value.id, value)
        else:
            assert isinstance(target, ast.Attribute)
            self._store_attribute(*self.in_order(lambda: value, partial(self.evaluate, target.value)), name=target.attr)

    def _store_shape(self, name: str, shape: Any) -> None:
        own, array = self.frame, self.variable(name)
        if not is_array(array):
            return self._store_attribute(shape, array, name="shape")
        if name not in own.env or own.loops or self.ws.caught or self.ws.procedure_depth:
            refuse("only a local array's shape can be assigned, outside loops, try and recursion; use a = a.reshape()")
        others = [x for frame in self._frames for key, x in frame.env.items() if frame is not own or key != name]
        own.bind(name, self.apply(name, with_shape, array, shape, others))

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
        if isinstance(target, ast.Subscript):
            store = partial(self.by_kinds, lambda new: self._store_item(new, array, key, old))
        elif isinstance(target, ast.Attribute):
            store = partial(self._store_attribute, owner=owner, name=target.attr)
        else:
            store = partial(self.assign, target)
        if isinstance(old, Variant) or isinstance(other, Variant):
            with self.frame.pinned(assigned_in(node)):
                self.by_kinds(partial(self._update, node, store), old, other)
        else:
            self._update(node, store, old, other)

    def _store_item(self, new: Any, owner: Any, key: Any, old: Any) -> None:
        """An array in a container is updated in place. It is stored again, since the operand may have moved it."""
        if isinstance(owner, Container | List) and is_array(old):
            self.apply("tmp", assign, compressed(self.ws, old), new, is_basic=False)
            if isinstance(owner, Container):
                self._store(old, owner, key)
        else:
            self._store(new, owner, key)

    def _update(self, node: ast.AugAssign, store: Callable[[Any], None], old: Any, other: Any) -> None:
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

        def put_back(new: Any) -> None:
            if not np.can_cast(dtype_of(new), dtype_of(old), "same_kind"):
                refuse(f"NumPy cannot put this {dtype_of(new)} result back in an array of {dtype_of(old)}")
            if isinstance(node.target, ast.Subscript):
                store(new)
            else:
                self.apply("tmp", assign, compressed(self.ws, old), new, is_basic=False)

        if is_array(old):
            self.by_kinds(put_back, new)
        else:
            store(new)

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
            maker = self.evaluate(manager.func if isinstance(manager, ast.Call) else manager)
            if name_in_numba(type(maker)) == "_ObjModeContextType":  # objmode does nothing in plain Python.
                continue
            if not isinstance(manager, ast.Call) or maker is not np.errstate:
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
        self._loop_over(node, self.tolerating(partial(self._looped, node.iter)))

    def _loop_over(self, node: ast.For, items: Any) -> None:
        if isinstance(items, Variant):
            live = self.frame.definition.live_after[node]
            with self.frame.pinned(assigned_in(node) & live):
                return self.each_option(
                    items, lambda option: self._loop_over(node, self._items(option)), partial(self.fork, live=live)
                )
        if isinstance(items, Generator):
            return run_generator(self, node, items)
        if items is UNKNOWN:
            items = Series(build.ZERO, self.ws.builder.var("unknown"), 1, lambda _: UNKNOWN)
        LoopTranslation(self, node, node.target).translate(items)

    def _looped(self, node: ast.expr) -> Any:
        if isinstance(node, ast.GeneratorExp):
            return self.call(self.closure(generator_form(node)))
        value = self.evaluate(node)
        return value if isinstance(value, Variant) else self._items(value)

    def _items(self, value: Any) -> Any:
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
        self._return(held(self.ws, value) if self.ws.caught else value)  # It must fail inside the try.

    def _return(self, value: Any) -> None:
        if len(self._frames) > 1 or self.frame.finally_depth:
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
