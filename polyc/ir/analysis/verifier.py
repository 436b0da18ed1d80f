"""The rules of a well-formed function: scopes, types and lanes. Bounds are the interpreter's to check."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from polyc.errors import InternalError
from polyc.ir.algebra import Const, Expr, Op, Var
from polyc.ir.expr import Address, Broadcast, Buffer, Guard, Iota, Load, Reduce, Select, Shuffle, VectorLoad
from polyc.ir.external.nodes import External, NativeRoutine, Routine, Window, is_window_axis
from polyc.ir.node import Node
from polyc.ir.operations import OPERATIONS, REDUCTIONS
from polyc.ir.printer import to_text
from polyc.ir.procedures import Procedure, Reentry
from polyc.ir.stmt import (
    Allocate,
    Block,
    Body,
    Check,
    Exit,
    For,
    Function,
    If,
    Let,
    Prefetch,
    Stmt,
    Store,
    VectorStore,
    While,
)
from polyc.ir.traversal import find, is_pure
from polyc.ir.types import BOOL, INDEX, DType


def verify(function: Function) -> Function:
    """Return the function if it is well formed, and raise InternalError at the first thing that is not."""
    _Verifier(function).function()
    return function


class _Verifier:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._scope: dict[str, Buffer | Var] = {}
        #: The blocks that an Exit may leave from here.
        self._labels: list[str] = []
        self._procedures: list[str] = []
        #: Expressions found right in this scope or in one around it, in the order of finding.
        self._checked: dict[int, None] = {}
        self._routines: dict[str, Routine] = {}

    def function(self) -> None:
        function = self._function
        for param in function.params:
            self._require(param.name not in self._scope, "two parameters have this name", param)
            self._require(param.lanes == 1, "a parameter has lanes", param)
            self._scope[param.name] = param
        for param in function.params:
            if isinstance(param, Buffer):
                self._layout(param)
                self._require(all(map(is_pure, (*param.shape, *(param.strides or ())))), "the layout loads", param)
        for assumption in function.assumptions:
            self._typed(assumption, BOOL)
            self._require(is_pure(assumption), "an assumption loads or fails", assumption)
        self._body(function.body)

    def _require(self, holds: object, problem: str, node: Node) -> None:
        if not holds:
            place = f" ({node.location})" if isinstance(node, Stmt) else ""
            raise InternalError(f"bad IR in {self._function.name}{place}: {problem}: {to_text(node).splitlines()[0]}")

    @contextmanager
    def _binding(self, bound: Buffer | Var) -> Iterator[None]:
        self._require(bound.name not in self._scope, "a name is bound again inside its own scope", bound)
        self._scope[bound.name] = bound
        known = len(self._checked)
        yield
        while len(self._checked) > known:
            self._checked.popitem()
        del self._scope[bound.name]

    def _body(self, body: Body) -> None:
        if not isinstance(body, tuple) or not all(isinstance(statement, Stmt) for statement in body):
            raise InternalError(f"bad IR in {self._function.name}: a body is not a tuple of statements: {body!r:.200}")
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: Stmt) -> None:
        match statement:
            case Store(buffer=buffer):
                self._element(statement)
                self._typed(statement.value, buffer.dtype, buffer.lanes)
                self._require(statement.reduction in (None, *REDUCTIONS), "unknown reduction", statement)
            case VectorStore():
                self._typed(statement.value, statement.buffer.dtype, statement.value.lanes)
                self._vector_access(statement, statement.value.lanes)
            case Prefetch():
                self._element(statement)
                self._typed(statement.offset, INDEX)
            case For():
                self._loop(statement)
            case If():
                self._typed(statement.condition, BOOL)
                self._body(statement.then)
                self._body(statement.otherwise)
            case Procedure():
                self._procedure(statement)
            case While():
                self._typed(statement.condition, BOOL)
                self._body(statement.body)
            case Block():
                self._require(statement.label not in self._labels, "a label is used inside its own block", statement)
                self._labels.append(statement.label)
                self._body(statement.body)
                self._labels.pop()
            case Exit():
                self._require(statement.label in self._labels, "no such block, short of a parallel loop", statement)
            case Let(var=var):
                self._typed(statement.value, var.dtype, var.lanes)
                with self._binding(var):
                    self._body(statement.body)
            case Allocate():
                self._layout(statement.buffer)
                with self._binding(statement.buffer):
                    self._body(statement.body)
            case Check():
                self._typed(statement.condition, BOOL)
            case External():
                self._external(statement)
            case _:
                self._require(False, "unknown statement", statement)

    def _loop(self, loop: For) -> None:
        self._require(loop.var.dtype is INDEX and loop.var.lanes == 1, "the counter is not an index", loop)
        self._require(isinstance(loop.step, int) and loop.step != 0, "the step is not a non-zero int", loop)
        self._require(loop.lanes >= 1 and loop.unroll >= 1, "lanes and unroll must be positive", loop)
        self._typed(loop.start, INDEX)
        self._typed(loop.stop, INDEX)
        outer_labels = self._labels
        self._labels = [] if loop.parallel else outer_labels
        with self._binding(loop.var):
            self._body(loop.body)
        self._labels = outer_labels

    def _procedure(self, procedure: Procedure) -> None:
        self._require(procedure.label not in self._procedures, "a label is used inside its own procedure", procedure)
        for window in procedure.inputs:
            self._element(Load(window.buffer, window.indices))
        labels, self._labels = self._labels, []
        self._procedures.append(procedure.label)
        self._body(procedure.body)
        self._procedures.pop()
        self._labels = labels

    def _external(self, external: External) -> None:
        routine = external.routine
        self._require(self._routines.setdefault(routine.symbol, routine) == routine, "its symbol is taken", external)
        if isinstance(routine, Reentry):
            self._require(routine.label in self._procedures, "no such procedure", external)
        self._typed(external.cycles, INDEX)
        for operand in external.operands:
            if isinstance(operand, Expr):
                self._typed(operand, operand.dtype)
        for window in external.windows:
            self._window(window, external)
            if isinstance(routine, NativeRoutine) and not routine.takes_strides:
                self._require(len(window.extents) <= 1, "a window of several axes needs strides", external)
        is_native = isinstance(routine, NativeRoutine)
        self._require(is_native or not external.results, "a Python routine has results", external)
        self._require(not is_native or external.fault is None, "a native routine cannot raise", external)
        for result in external.results:
            self._require(result.writes and not result.reads and not result.extents, "a bad result", external)

    def _window(self, window: Window, external: External) -> None:
        is_even = not any(map(is_window_axis, find(window.first, Var)))
        self._require(is_even, "the elements of a window are not evenly spaced", external)
        self._require(window.buffer.lanes == 1 and (window.reads or window.writes), "a bad window", external)
        self._element(Load(window.buffer, window.first))
        for extent in window.extents:
            self._typed(extent, INDEX)

    def _layout(self, buffer: Buffer) -> None:
        self._require(buffer.strides is None or len(buffer.strides) == len(buffer.shape), "one stride an axis", buffer)
        for size in (*buffer.shape, *(buffer.strides or ())):
            self._typed(size, INDEX)

    def _element(self, access: Load | Address | Store | VectorLoad | VectorStore | Prefetch) -> None:
        buffer = access.buffer
        self._require(buffer.name in self._scope, f"{buffer.name} is not in scope", access)
        self._require(self._scope[buffer.name] == buffer, f"{buffer.name} differs from its declaration", access)
        self._require(len(access.indices) == len(buffer.shape), "the wrong number of subscripts", access)
        for index in access.indices:
            self._typed(index, INDEX)

    def _vector_access(self, access: VectorLoad | VectorStore, lanes: int) -> None:
        self._element(access)
        self._require(access.buffer.lanes == 1, "a buffer of vectors takes plain loads and stores", access)
        self._expr(access.step)
        self._require(access.step.dtype.is_integer and access.step.lanes in (1, lanes), "a bad step", access)
        if access.mask is not None:
            self._typed(access.mask, BOOL, lanes)

    def _typed(self, expr: Expr, dtype: DType, lanes: int = 1) -> None:
        self._expr(expr)
        if expr.dtype is not dtype or expr.lanes != lanes:
            self._require(False, f"expected {dtype}x{lanes}, found {expr.dtype}x{expr.lanes}", expr)

    def _expr(self, expr: Expr) -> None:
        if id(expr) in self._checked:
            return
        match expr:
            case Const(value=value):
                self._require(value != value or expr.dtype.normalize(value) == value, f"not a {expr.dtype}", expr)
            case Var():
                self._require(self._scope.get(expr.name) == expr, "not in scope, or not of the declared type", expr)
            case Op():
                self._operation(expr)
            case Load() | Address():
                self._element(expr)
            case Select():
                self._typed(expr.condition, BOOL)
                self._expr(expr.then)
                self._typed(expr.otherwise, expr.dtype, expr.lanes)
            case Guard():
                self._typed(expr.condition, BOOL)
                self._expr(expr.value)
            case Broadcast():
                self._typed(expr.value, expr.dtype)
            case Iota():
                self._require(expr.dtype is not BOOL, "bools cannot count", expr)
            case Shuffle():
                for source in expr.sources:
                    self._typed(source, expr.dtype, source.lanes)
                available = sum(source.lanes for source in expr.sources)
                self._require(all(0 <= pick < available for pick in expr.picks), "no such lane", expr)
            case Reduce():
                self._expr(expr.value)
                known = expr.name in REDUCTIONS and expr.dtype.kind in OPERATIONS[expr.name].kinds
                self._require(known, f"not a reduction of {expr.dtype}", expr)
            case VectorLoad():
                self._vector_access(expr, expr.lanes)
            case _:
                raise InternalError(f"bad IR in {self._function.name}: not an expression: {expr!r:.200}")
        self._require(expr.lanes >= 1, "no lanes", expr)
        self._checked[id(expr)] = None

    def _operation(self, op: Op) -> None:
        operation = OPERATIONS.get(op.name)
        if operation is None or len(op.args) != operation.arity:
            raise InternalError(f"bad IR in {self._function.name}: no operation {op.name} of {len(op.args)} operands")
        self._expr(op.args[-1])
        dtype = op.args[-1].dtype
        for position, arg in enumerate(op.args):
            self._typed(arg, BOOL if op.name == "where" and position == 0 else dtype, op.lanes)
        moves_bits = op.name in ("cast", "bitcast", "where")
        self._require(dtype.kind in operation.kinds and (moves_bits or not dtype.is_storage_only), f"on {dtype}", op)
        if op.name == "bitcast":
            self._require(op.dtype.size == dtype.size and op.dtype is not BOOL, "the sizes differ", op)
        elif op.name != "cast":
            self._require(op.dtype is (BOOL if operation.compares else dtype), f"the result is not {op.dtype}", op)
