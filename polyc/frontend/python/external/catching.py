"""The body of a `try`: each failure that a handler would catch becomes a jump.

    try:                                   if not (-n <= k < n):
        y = x[checked(k)]         ->           caught = 1; leave
    except IndexError:                     y = x[k]

The limits of polyc's own integers and shapes are no errors in Python, so `OverflowError` and `ShapeError` from those
are never caught.
"""

from __future__ import annotations

import ast
import cmath
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn

from polyc.errors import UnsupportedError
from polyc.frontend.python.arrays.externals import unknown
from polyc.frontend.python.external.python_calls import deferred_call
from polyc.frontend.python.external.raising import raise_exception
from polyc.frontend.python.scalars.conversions import truth
from polyc.frontend.python.state.draft import (
    Branch,
    Call,
    Fold,
    Item,
    Items,
    Leave,
    Part,
    Repeat,
    Require,
    Write,
    Written,
)
from polyc.frontend.python.state.values import (
    Deferred,
    Number,
    Tagged,
    integer,
    is_scalar,
    is_weak,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import INDEX, Buffer, Const, Expr, Fault, Guard, PythonRoutine, Raise, Select, Status, build
from polyc.ir.faults import exception_for
from polyc.ir.traversal import find, map_children
from polyc.source import Location

#: The classes that each handler takes.
Clauses = Sequence[tuple[type, ...]]

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod)
_NEVER_RAISE = "isnan isinf isfinite isclose fabs copysign hypot atan atan2 tanh erf erfc gcd".split()


def clause_for(clauses: Clauses, kind: type) -> int:
    """Counted from 1, or 0 if there is none."""
    return next((number for number, classes in enumerate(clauses, 1) if issubclass(kind, classes)), 0)


def check_operator(ws: Workspace, op: type[ast.AST], operands: Sequence[Any]) -> None:
    """Python's own floats raise where compiled ones give infinity or NaN. In a `try`, that decides the path."""
    if op not in (*_DIVISIONS, ast.Pow) or not ws.caught or not all(map(_may_be_python, operands)):
        return
    first, last = operands
    if op in _DIVISIONS and all(is_weak(x) and not parts(x)[0].mixture for x in operands):
        ws.check(truth(ws, last), Status.ZERO_DIVISION, "division by zero")
    elif not isinstance(last, Number) or not last.constant or op is ast.Pow and python_type(first) is not int:
        _refuse_if_caught(ws, "this operator", ArithmeticError)


def check_function(ws: Workspace, function: Any) -> None:
    name = getattr(function, "__name__", "")
    is_math = getattr(math, name, None) is function or getattr(cmath, name, None) is function
    if ws.caught and (is_math and name not in _NEVER_RAISE or function is pow or function is divmod):
        _refuse_if_caught(ws, name, ArithmeticError, ValueError)


def _may_be_python(value: Any) -> bool:
    return isinstance(value, Tagged) or is_scalar(value) and (is_weak(value) or bool(parts(value)[0].mixture))


def _refuse_if_caught(ws: Workspace, subject: str, *bases: type) -> None:
    kinds = [kind for kind in (ZeroDivisionError, OverflowError, ValueError) if issubclass(kind, bases)]
    if any(issubclass(kind, ws.caught) for kind in kinds):
        refuse(f"{subject} gives NaN or infinity where Python raises, so a try cannot catch that; test its operands")


class Catcher:
    """A failure sets `cell` to the number of its clause, and leaves the region with this label.

    If the catcher `remembers`, a failure also notes its origin: the position of its fault, or -1 for a routine's error.
    """

    def __init__(self, ws: Workspace, clauses: Clauses, cell: Buffer, label: str, remembers: bool) -> None:
        self._origin = ws.buffer("origin", INDEX)[()] if remembers else None
        self._faults: list[Fault] = []
        #: Holds the `error` of the routine that failed last on each thread.
        self._latest: threading.local | None = None
        self._ws, self._clauses, self._cell, self._label = ws, clauses, cell[()], label
        #: The clauses that something jumps to.
        self.used: set[int] = set()

    def convert(self, items: Items) -> None:
        """In place, since others still hold the lists."""
        result: Items = []
        leaving: Items = []
        for item in items:
            if not isinstance(item, Written):
                result, leaving = result + leaving, []
            for name in item.bodies:
                self.convert(getattr(item, name))
            result += self._without_guards(item)
            if isinstance(item, Require) and self._clause(item.fault):
                result.append(self._jump(item, ~item.condition, item.fault))
                continue
            result.append(item)
            if isinstance(item, Call) and isinstance(item.routine, PythonRoutine):
                leaving = self._catch_in_routine(item, item.routine)
        items[:] = result + leaving

    def exception(self, clause: int) -> Deferred:
        """What the handler has caught. Its true class is known only at run time."""
        assert self._origin is not None
        faults, latest = self._faults, self._latest

        def recalled(origin: int) -> BaseException:
            return latest.error if latest and origin < 0 else exception_for(faults[origin])

        return deferred_call(self._ws, self._clauses[clause - 1][0], recalled, [integer(self._origin)], {})

    def raise_again(self, clause: int, function_name: str) -> NoReturn:
        assert self._origin is not None
        ws = self._ws
        for position, fault in enumerate(self._faults):
            if self._clause(fault) == clause:
                ws.emit(Require(ws.location, build.ne(self._origin, position), fault))
        if self._latest:
            raise_exception(ws, "raise", function_name, self.exception(clause))
        raise Fails

    def _clause(self, fault: Fault) -> int:
        is_own = fault.status in (Status.OVERFLOW, Status.SHAPE, Status.MEMORY) and not isinstance(fault, Raise)
        clause = clause_for(self._clauses, type(exception_for(fault)))
        if is_own and clause and Exception not in self._clauses[clause - 1] and fault.status is Status.OVERFLOW:
            cause = "an int of 64 bits can overflow where Python's cannot, so a try cannot catch that; test the value"
            raise UnsupportedError(cause, fault.location)
        return 0 if is_own else clause

    def _jump(self, item: Item, condition: Expr, fault: Fault) -> Branch:
        self.used.add(clause := self._clause(fault))
        self._faults.append(fault)
        leaving = self._leave(item.location, len(self._faults) - 1)
        return Branch(item.location, condition, [Write(item.location, self._cell, Const(clause)), *leaving])

    def _leave(self, location: Location, origin: int) -> Items:
        noted: Items = [] if self._origin is None else [Write(location, self._origin, Const(origin))]
        return [*noted, Leave(location, self._label)]

    def _without_guards(self, item: Item) -> Items:
        """Take out the guards that are caught. Returns the tests to make in their place, in order."""
        tests: Items = []

        @cache
        def visit(node: Any, path: Expr = build.TRUE) -> Any:
            if isinstance(node, tuple):
                return tuple(visit(each, path) for each in node)
            if not isinstance(node, Expr) or not find(node, Guard):
                return node
            if isinstance(node, Select):
                condition = visit(node.condition, path)
                then = visit(node.then, build.select(path, condition, build.FALSE))
                return build.select(condition, then, visit(node.otherwise, build.select(path, ~condition, build.FALSE)))
            if isinstance(node, Guard) and self._clause(node.fault):
                tests.append(
                    self._jump(item, build.select(path, ~visit(node.condition, path), build.FALSE), node.fault)
                )
                return visit(node.value, path)
            return map_children(node, partial(visit, path=path))

        if isinstance(item, Write):  # Python evaluates the value first
            item.value = visit(item.value)
        item.rewrite(visit)
        is_nest = isinstance(item, Write) and (bool(item.extents) or isinstance(item.value, Fold))
        if tests and (is_nest or isinstance(item, Repeat)):
            cause = "a try cannot catch a failure inside a whole-array statement or the test of a while; use an if"
            raise UnsupportedError(cause, item.location)
        return tests

    def _catch_in_routine(self, call: Call, routine: PythonRoutine) -> Items:
        """Make the routine report what it has caught. Returns what is to follow it."""
        self.used.update(range(1, len(self._clauses) + 1))
        count = sum(isinstance(operand, Part) and operand.writes for operand in call.operands)
        if self._origin is not None:
            self._latest = self._latest or threading.local()
        function = partial(_reporting, routine.function, self._clauses, self._latest, count)
        call.routine, call.fault = replace(routine, function=function, loops=None), None
        call.operands += (Part(self._cell, (), False, True),)
        location = call.location
        leave = Branch(location, build.ne(self._cell, 0), self._leave(location, -1))
        return [Written(location, self._cell, unknown(INDEX)), leave]


def _reporting(
    function: Callable[..., Any], clauses: Clauses, latest: threading.local | None, count: int, *operands: Any
) -> list[Any]:
    try:
        return [*function(*operands), 0]
    except UnsupportedError:
        raise
    except Exception as error:
        if not (clause := clause_for(clauses, type(error))):
            raise
        if latest:
            latest.error = error
        return [*[0] * count, clause]
