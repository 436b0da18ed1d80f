"""The statements `raise`, `assert` and `try`."""

from __future__ import annotations

import ast
import sys
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from polyc.frontend.python.control.frames import Jumps
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.expressions import Expressions
from polyc.frontend.python.external import raising
from polyc.frontend.python.external.catching import Catcher
from polyc.frontend.python.external.python_calls import deferred_call
from polyc.frontend.python.source.syntax import assigned_in, read_in
from polyc.frontend.python.state.refusals import UNKNOWN, Refusals
from polyc.frontend.python.state.values import Unusable, describe, refuse
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Expr, Status, build


class Exceptions(Expressions):
    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None: ...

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
        if node.exc is None:
            refuse("a bare raise is not supported; raise a new exception")
        call = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
        kind, messages = self.evaluate(call.func), call.args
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
        """A failure does not record the variables, so a handler can read only those that the body leaves alone."""
        if node.finalbody:
            refuse("'try' is not supported with finally")
        ws, frame, before = self.ws, self.frame, dict(self.frame.env)
        clauses = [self._classes(handler) for handler in node.handlers]
        cell, failed, ends = ws.buffer("caught", INDEX), ws.builder.name("try"), Jumps(ws.builder.name("tried"))
        catcher, live = Catcher(ws, clauses, cell, failed), frame.definition.live_after[node]
        mark, outer = ws.mark(), ws.caught
        with frame.pinned(assigned_in(node) & live):
            ws.caught = (*outer, *(kind for classes in clauses for kind in classes))
            try:
                self.run(node.body)
            finally:
                ws.caught = outer
            body = ws.items[mark.items :]
            catcher.convert(body)
            ws.items[mark.items :] = body
            self._finish(node.orelse, ends)
            ws.enclose(mark, failed)
            ws.epoch += 1
            for number in sorted(catcher.used):
                frame.env, frame.is_reachable = before | _lost(node, node.handlers[number - 1]), True
                is_taken: Expr = build.TRUE if number == max(catcher.used) else build.eq(cell[()], number)
                self.fork(is_taken, partial(self._finish, node.handlers[number - 1].body, ends), lambda: None, ())
        ws.enclose(mark, ends.label)
        merge(frame, before, ends.edges, live)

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


def _lost(node: ast.Try, handler: ast.ExceptHandler) -> dict[str, Unusable]:
    """The variables that a handler cannot read. A last assignment to plain names happens only if nothing has failed."""
    *statements, last = node.body
    targets = [part for target in getattr(last, "targets", ()) for part in getattr(target, "elts", [target])]
    is_plain = isinstance(last, ast.Assign) and all(isinstance(target, ast.Name) for target in targets)
    changed = frozenset().union(*map(assigned_in, [*statements, last.value if is_plain else last]))  # type: ignore[attr-defined]
    advice = "assign it in the handler, or only in the last statement of the try"
    lost = {name: Unusable(f"after an exception, '{name}' may or may not have changed; {advice}") for name in changed}
    if handler.name:
        lost[handler.name] = Unusable("the exception that was caught cannot be used; write a message of your own")
    return lost


def _source(message: ast.expr) -> str:
    return str(message.value) if isinstance(message, ast.Constant) else ast.unparse(message)
