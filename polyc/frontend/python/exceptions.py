"""The statements `raise`, `assert` and `try`."""

from __future__ import annotations

import ast
import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from polyc.frontend.python.control.frames import Jumps
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.expressions import Expressions
from polyc.frontend.python.external import raising
from polyc.frontend.python.external.catching import Catcher
from polyc.frontend.python.external.python_calls import deferred_call
from polyc.frontend.python.source.syntax import RESULT, assigned_in, read_in
from polyc.frontend.python.state.refusals import UNKNOWN, Refusals
from polyc.frontend.python.state.values import Unusable, describe, refuse
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Expr, Status, build

_HIDDEN = Unusable("the exception that was caught can only be printed, formatted or raised, inside its handler")


class Exceptions(Expressions):
    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def _return(self, value: Any) -> None: ...

    def _do_Assert(self, node: ast.Assert) -> None:
        if sys.flags.optimize:
            return
        if node.msg is None or isinstance(node.msg, ast.Constant):
            message = _source(node.msg) if node.msg else f"assert {ast.unparse(node.test)}"
            self.ws.check(self.condition(node.test), Status.ASSERTION, message)
        else:
            self.fork(~self.condition(node.test), partial(self._fail_assertion, node.msg), lambda: None, ())

    def _fail_assertion(self, message: ast.expr) -> None:
        exception = deferred_call(self.ws, AssertionError, AssertionError, [self._object(object, message)], {})
        raising.raise_exception(self.ws, _source(message), self.frame.definition.name, exception)

    def _do_Raise(self, node: ast.Raise) -> None:
        for name, raise_again in reversed(self.frame.handlers):
            if node.exc is None or isinstance(node.exc, ast.Name) and node.exc.id == name and not node.cause:
                self.evaluate_all([node.exc] if node.exc else [])
                raise_again()
        if node.exc is None:
            refuse("a bare raise is supported only inside an except of the same function")
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
        has_effects = any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(call.func))
        kind: Any = None if has_effects else self.evaluate(call.func)  # It is evaluated again below.
        messages = call.args
        is_class = isinstance(kind, type) and issubclass(kind, BaseException)
        is_plain = len(messages) <= 1 and all(isinstance(message, ast.Constant) for message in messages)
        if is_class and kind in raising.STATUS_OF and is_plain and not (call.keywords or node.cause or self.ws.caught):
            self.ws.fail(raising.STATUS_OF[kind], _source(messages[0]) if messages else kind.__name__)
        exception = self._object(kind, call) if is_class and call is node.exc else self.evaluate(node.exc)
        source = _source(messages[0]) if messages else ast.unparse(node.exc)
        cause = self.evaluate_all([node.cause] if node.cause else [])
        raising.raise_exception(self.ws, source, self.frame.definition.name, exception, *cause)

    def _object(self, kind: type, node: ast.expr) -> Any:
        """A part of an exception. If it cannot be compiled, Python computes it from the variables as it is raised."""
        ws, mark, refusals = self.ws, self.ws.mark(), self.ws.refusals
        ws.refusals = Refusals()
        try:
            value = self.tolerating(partial(self.evaluate, node))
        finally:
            ws.refusals = refusals
        if value is not UNKNOWN:
            return value
        del ws.items[mark.items :]
        ws.hidden.update(ws.bound[mark.bound :])
        ws.facts, ws.epoch = mark.facts, ws.epoch + 1
        names = sorted(read_in(node))
        return deferred_call(ws, kind, raising.evaluator(node, names), [self.variable(name) for name in names], {})

    def _do_Try(self, node: ast.Try) -> None:
        """`finally` is a handler of everything that raises again, and a copy on each other way out."""
        handled = partial(self._try, node, node.body, node.handlers, node.orelse, partial(self.run, node.body))
        if not node.finalbody:
            return handled()
        ws, frame, before, mark = self.ws, self.frame, dict(self.frame.env), self.ws.mark()
        returns, loops, ends = frame.returns, frame.loops, Jumps(ws.builder.name("finished"))
        detours = [(jumps, Jumps(ws.builder.name("finally"))) for jumps in (returns, *(loops[-1] if loops else ()))]
        guarded = [*node.body, *node.orelse, *(x for handler in node.handlers for x in handler.body)]
        again = ast.ExceptHandler(None, None, [*node.finalbody, ast.copy_location(ast.Raise(), node.finalbody[-1])])

        def attempt() -> None:
            frame.returns, frame.loops = detours[0][1], [(detours[1][1], detours[2][1])] if loops else []
            frame.finally_depth += 1
            try:
                if node.handlers:
                    handled()
                else:
                    self.run(node.body)
            finally:
                frame.returns, frame.loops = returns, loops
                frame.finally_depth -= 1

        with frame.pinned(assigned_in(node) & frame.definition.live_after[node]):
            self._try(node, guarded, [again], [], attempt)
            self._finish(node.finalbody, ends)
            for jumps, detour in detours:
                if detour.edges:
                    ws.enclose(mark, detour.label)
                    merge(frame, before, detour.edges, frame.locals)
                    result = frame.env.get(RESULT)
                    self.run(node.finalbody)
                    if frame.is_reachable and jumps is returns:
                        self._return(self.usable(result))
                    self._finish([], jumps)
        ws.enclose(mark, ends.label)
        merge(frame, before, ends.edges, frame.definition.live_after[node])

    def _try(
        self,
        node: ast.Try,
        body: Sequence[ast.stmt],
        handlers: Sequence[ast.ExceptHandler],
        otherwise: Sequence[ast.stmt],
        attempt: Callable[[], None],
    ) -> None:
        """`attempt` runs the body. A failure records no variables, so a handler cannot read those that it binds."""
        ws, frame, before = self.ws, self.frame, dict(self.frame.env)
        clauses = [self._classes(handler) for handler in handlers]
        cell, failed, ends = ws.buffer("caught", INDEX), ws.builder.name("try"), Jumps(ws.builder.name("tried"))
        catcher = Catcher(ws, clauses, cell, failed, any(map(_needs_exception, handlers)))
        mark, outer, live = ws.mark(), ws.caught, frame.definition.live_after[node]
        with frame.pinned(assigned_in(node) & live):
            ws.caught = (*outer, *(kind for classes in clauses for kind in classes))
            try:
                attempt()
            finally:
                ws.caught = outer
            items = ws.items[mark.items :]
            catcher.convert(items)
            ws.items[mark.items :] = items
            self._finish(otherwise, ends)
            ws.enclose(mark, failed)
            ws.epoch += 1
            for number in sorted(catcher.used):
                frame.env, frame.is_reachable = before | _lost(body), True
                is_taken: Expr = build.TRUE if number == max(catcher.used) else build.eq(cell[()], number)
                self.fork(
                    is_taken, partial(self._rescue, catcher, number, handlers[number - 1], ends), lambda: None, ()
                )
        ws.enclose(mark, ends.label)
        merge(frame, before, ends.edges, live)

    def _rescue(self, catcher: Catcher, clause: int, handler: ast.ExceptHandler, ends: Jumps) -> None:
        frame, name = self.frame, handler.name
        if name:
            is_shown = _needs_exception(handler) and _is_only_shown(handler)
            frame.env[name] = catcher.exception(clause) if is_shown else _HIDDEN
        frame.handlers.append((name, partial(catcher.raise_again, clause, frame.definition.name)))
        try:
            self.run(handler.body)
        finally:
            frame.handlers.pop()
        if name:
            frame.env[name] = _HIDDEN
        self._finish([], ends)

    def _finish(self, body: Sequence[ast.stmt], ends: Jumps) -> None:
        self.run(body)
        if self.frame.is_reachable:
            self.frame.jump(ends)

    def _classes(self, handler: ast.ExceptHandler) -> tuple[type, ...]:
        """Ctrl-C is never caught, so a handler of everything counts as one of `Exception`."""
        classes = as_tuple(self.evaluate(handler.type)) if handler.type else (BaseException,)
        for kind in classes:
            if not isinstance(kind, type) or not issubclass(kind, Exception) and kind is not BaseException:
                refuse(f"except takes a subclass of Exception, not {getattr(kind, '__name__', describe(kind))}")
        return (*classes, Exception) if BaseException in classes else classes


def _needs_exception(handler: ast.ExceptHandler) -> bool:
    raises = any(isinstance(node, ast.Raise) and node.exc is None for node in ast.walk(handler))
    return raises or handler.name in read_in(handler)


def _is_only_shown(handler: ast.ExceptHandler) -> bool:
    """Is the name left to Python in each use? Compiled code does not know the exception's class."""
    showing = (
        node
        for node in ast.walk(handler)
        if isinstance(node, ast.FormattedValue | ast.Raise)
        or isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in ("print", "str", "repr")
    )
    shown = {child for node in showing for child in ast.iter_child_nodes(node)}
    return all(node in shown for node in ast.walk(handler) if isinstance(node, ast.Name) and node.id == handler.name)


def _lost(body: Sequence[ast.stmt]) -> dict[str, Unusable]:
    """The variables that a handler cannot read. A last assignment to plain names happens only if nothing has failed."""
    *statements, last = body
    targets = [part for target in getattr(last, "targets", ()) for part in getattr(target, "elts", [target])]
    is_plain = isinstance(last, ast.Assign) and all(isinstance(target, ast.Name) for target in targets)
    changed = frozenset().union(*map(assigned_in, [*statements, last.value if is_plain else last]))  # type: ignore[attr-defined]
    advice = "assign it in the handler, or only in the last statement of the try"
    return {name: Unusable(f"after an exception, '{name}' may or may not have changed; {advice}") for name in changed}


def _source(message: ast.expr) -> str:
    return str(message.value) if isinstance(message, ast.Constant) else ast.unparse(message)
