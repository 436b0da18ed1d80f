"""Upper bounds on a function's work and scratch memory, as formulas in its parameters."""

from __future__ import annotations

from polyc.ir import (
    INDEX,
    Allocate,
    Body,
    Const,
    DType,
    Expr,
    For,
    Function,
    If,
    Let,
    Op,
    Select,
    Stmt,
    Var,
    While,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, is_pure

#: Waking the workers costs about as much as running this many statements.
_WORTH_THREADS = 1 << 16
#: Room for the runtime to align a block, and to round its size up.
_BLOCK_SLACK = 8192

_Interval = tuple[Expr, Expr]


class _Unbounded(Exception):
    pass


def is_large(function: Function) -> Expr:
    """Could a call do enough work to be worth more than one thread? Give it the function before it is scheduled."""
    try:
        work = _Intervals(function).work(function.body)
    except _Unbounded:
        return build.TRUE
    return build.le(_WORTH_THREADS, work)


def scratch_bytes(function: Function, threads: Expr) -> Expr:
    """The memory for a scheduled function's local arrays, but for those whose sizes depend on data."""
    return _Intervals(function).scratch(function.body, build.ONE, threads)


class _Intervals:
    def __init__(self, function: Function) -> None:
        self._known: dict[Expr, _Interval] = {
            param: (param, param) for param in function.params if isinstance(param, Var)
        }
        self._params = set(self._known)

    def work(self, body: Body) -> Expr:
        """In floating point, since a product of sizes may overflow."""
        total: Expr = build.const(0, DType.FLOAT64)
        for statement in body:
            if isinstance(statement, While):
                raise _Unbounded
            self._bind(statement)
            inner = self.work(_inside(statement)) if _inside(statement) else build.const(1, DType.FLOAT64)
            if isinstance(statement, For):
                distance = (statement.stop - statement.start) * (1 if statement.step > 0 else -1)
                trips = build.maximum(self._interval(distance)[1] // abs(statement.step), 1)
                inner = build.cast(trips, DType.FLOAT64) * inner
            total = inner if total == build.const(0, DType.FLOAT64) else total + inner
        return total

    def scratch(self, body: Body, copies: Expr, threads: Expr) -> Expr:
        total: Expr = build.ZERO
        for statement in body:
            self._bind(statement)
            if isinstance(statement, Allocate) and statement.buffer.shape:
                buffer = statement.buffer
                try:
                    extents = [build.maximum(self._interval(extent)[1], 0) for extent in buffer.shape]
                    room = [self._interval(stride)[1] * n for stride, n in zip(buffer.strides or (), extents)]
                    elements = build.maximum(build.product(extents), *room)
                    total += (elements * (buffer.dtype.size * buffer.lanes) + _BLOCK_SLACK) * copies
                except _Unbounded:
                    pass
            is_parallel = isinstance(statement, For) and statement.parallel
            total += self.scratch(_inside(statement), threads if is_parallel else copies, threads)
        return total

    def _bind(self, statement: Stmt) -> None:
        if isinstance(statement, For | Let):
            self._known.pop(statement.var, None)
            ends = (statement.start, statement.stop) if isinstance(statement, For) else (statement.value,)
            try:
                lows, highs = zip(*map(self._interval, ends))
                self._known[statement.var] = build.minimum(*lows), build.maximum(*highs)
            except _Unbounded:
                pass

    def _interval(self, expr: Expr) -> _Interval:
        if expr.dtype is not INDEX or expr.lanes > 1:
            raise _Unbounded
        if is_pure(expr) and self._params.issuperset(find(expr, Var)):
            return expr, expr
        form = linear(expr)
        low = high = build.index(form.constant)
        for atom, factor in form.terms.items():
            least, greatest = self._atom(atom)[:: 1 if factor > 0 else -1]
            low, high = low + least * factor, high + greatest * factor
        return low, high

    def _atom(self, atom: Expr) -> _Interval:
        if atom in self._known:
            return self._known[atom]
        match atom:
            case Op(name="min" | "max"):
                lows, highs = zip(*map(self._interval, atom.args))
                return build.op(atom.name, *lows), build.op(atom.name, *highs)
            case Op(name="floordiv" | "truncdiv", args=(dividend, Const(value=divisor))) if divisor > 0:
                low, high = self._interval(dividend)
                return build.op(atom.name, low, divisor), build.op(atom.name, high, divisor)
            case Op(name="mod" | "rem", args=(_, Const(value=divisor))) if divisor > 0:
                return build.const(0 if atom.name == "mod" else 1 - divisor), build.const(divisor - 1)
            case Op(name="mul"):
                corners = [a * b for a in self._interval(atom.args[0]) for b in self._interval(atom.args[1])]
                return build.minimum(*corners), build.maximum(*corners)
            case Select(then=first, otherwise=second) | Op(name="where", args=(_, first, second)):
                lows, highs = zip(self._interval(first), self._interval(second))
                return build.minimum(*lows), build.maximum(*highs)
        if is_pure(atom) and self._params.issuperset(find(atom, Var)):
            return atom, atom
        raise _Unbounded


def _inside(statement: Stmt) -> Body:
    return statement.then + statement.otherwise if isinstance(statement, If) else getattr(statement, "body", ())
