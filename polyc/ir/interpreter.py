"""The reference meaning of the loop IR. Every later stage is tested against it.

Each node becomes a Python closure over an environment, which maps names to values and to memories. A one-lane value
is a Python number, and a vector a list of them. Loops run plainly, whatever their permissions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import reduce
from itertools import product
from math import prod
from operator import itemgetter, mul
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from polyc.errors import InternalError
from polyc.ir.algebra import Const, Expr, Op, Var
from polyc.ir.arithmetic import meaning
from polyc.ir.expr import Address, Broadcast, Buffer, Guard, Iota, Load, Reduce, Select, Shuffle, VectorLoad
from polyc.ir.external.calling import call_native, call_python
from polyc.ir.external.nodes import External, Window
from polyc.ir.faults import exception_for
from polyc.ir.heap import HANDLE_BYTES, HeapBuffer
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
from polyc.ir.traversal import find

_FEW_OPERATIONS = 16

#: The key in an environment for the routines to close when the function ends.
_OPEN_ROUTINES = "$open"

Environment = dict[str, Any]
Closure = Callable[[Environment], Any]


def interpret(function: Function, args: Sequence[Any]) -> None:
    """Run a function on arrays and numbers, given in the order of its parameters.

    For a `HeapBuffer`, pass a function that gives the bytes of the block with a handle.
    A fault raises its Python exception. An access out of bounds, which valid IR never makes, raises InternalError.
    """
    if len(args) != len(function.params):
        raise InternalError(f"{function.name} takes {len(function.params)} arguments, not {len(args)}")
    pairs = list(zip(function.params, args))
    env: Environment = {param.name: param.dtype.normalize(arg) for param, arg in pairs if isinstance(param, Var)}
    for param, arg in pairs:
        if isinstance(param, Buffer):
            env[param.name] = _Blocks(param, arg) if isinstance(param, HeapBuffer) else _Memory.of(param, arg, env)
    if not all(evaluate(assumption, env) for assumption in function.assumptions):
        raise InternalError(f"the arguments break an assumption of {function.name}")
    with np.errstate(all="ignore"), ExitStack() as env[_OPEN_ROUTINES]:
        _Closures().body(function.body)(env)


def evaluate(expr: Expr, values: Mapping[str, Any]) -> Any:
    """The value of an expression that loads nothing, given its variables by name."""
    with np.errstate(all="ignore"):
        return evaluator(expr)(dict(values))


def evaluator(expr: Expr) -> Closure:
    """An expression as a function of its variables by name, for evaluating it many times."""
    return _Closures().expr(expr)


class _Memory:
    """A buffer's elements, as a flat array from its lowest address to its highest."""

    def __init__(self, name: str, flat: np.ndarray, shape: list[int], strides: list[int], origin: int = 0) -> None:
        self.name, self.flat, self.shape, self.strides, self.origin = name, flat, shape, strides, origin

    @staticmethod
    def layout(buffer: Buffer, env: Environment) -> tuple[list[int], list[int]]:
        shape = [evaluator(extent)(env) for extent in buffer.shape]
        if buffer.strides is None:
            return shape, [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return shape, [evaluator(stride)(env) for stride in buffer.strides]

    @staticmethod
    def span(shape: list[int], strides: list[int]) -> tuple[int, int]:
        """The number of elements before the first, and in all."""
        if min(shape, default=1) <= 0:
            return 0, 0
        reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides)]
        return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + 1

    @classmethod
    def of(cls, buffer: Buffer, array: np.ndarray, env: Environment) -> _Memory:
        shape, strides = cls.layout(buffer, env)
        if not isinstance(array, np.ndarray) or (array.dtype, list(array.shape)) != (buffer.dtype.numpy, shape):
            raise InternalError(f"{buffer.name} must be an array of {buffer.dtype}{shape}")
        if array.size and any(n > 1 and a != b * array.itemsize for n, a, b in zip(shape, array.strides, strides)):
            raise InternalError(f"{buffer.name} must have the strides {strides}, in elements")
        origin, count = cls.span(shape, strides)
        ascending = np.flip(array, tuple(axis for axis, step in enumerate(strides) if step < 0)) if origin else array
        flat = as_strided(ascending.view(f"u{array.itemsize}"), (count,), (array.itemsize,)).view(array.dtype)
        return cls(buffer.name, flat, shape, strides, origin)

    @classmethod
    def allocate(cls, buffer: Buffer, shape: list[int], strides: list[int]) -> _Memory:
        """Filled with values that stand out if they are read."""
        origin, count = cls.span(shape, strides)
        poison = np.nan if buffer.dtype.is_float else buffer.dtype.normalize(0x5A5A5A5A5A5A5A5A)
        flat = np.full(count if buffer.lanes == 1 else (count, buffer.lanes), poison, buffer.dtype.numpy)
        return cls(buffer.name, flat, shape, strides, origin)

    def position(self, indices: list[int]) -> int:
        at = self.origin
        for index, extent, stride in zip(indices, self.shape, self.strides):
            if not 0 <= index < extent:
                raise InternalError(f"{self.name}{indices} is out of bounds: its shape is {self.shape}")
            at += index * stride
        return at

    def address(self, indices: list[int]) -> int:
        at = self.origin + sum(index * stride for index, stride in zip(indices, self.strides))
        return self.flat.ctypes.data + at * self.flat.itemsize

    def view(self, first: list[int], steps: list[list[int]], extents: list[int]) -> np.ndarray:
        if min(extents, default=1) <= 0:
            return np.empty(np.maximum(extents, 0), self.flat.dtype)
        for corner in product(*((0, extent - 1) for extent in extents)):
            self.position([at + sum(n * step[k] for n, step in zip(corner, steps)) for k, at in enumerate(first)])
        strides = [sum(map(mul, step, self.strides)) * self.flat.itemsize for step in steps]
        return as_strided(self.flat[self.position(first) :], extents, strides)

    def lane_positions(self, indices: list[int], step: Any, mask: list[bool]) -> list[int | None]:
        first = self.origin + sum(index * stride for index, stride in zip(indices, self.strides))
        offsets = step if isinstance(step, list) else [step * lane for lane in range(len(mask))]
        if any(active and not 0 <= first + offset < len(self.flat) for offset, active in zip(offsets, mask)):
            raise InternalError(f"a vector at {self.name}{indices} is out of bounds: its shape is {self.shape}")
        return [first + offset if active else None for offset, active in zip(offsets, mask)]


class _Blocks(_Memory):
    """All of the process's memory, of which only the live blocks may be touched."""

    def __init__(self, buffer: HeapBuffer, bytes_of: Callable[[int], int]) -> None:
        shape, strides = self.layout(buffer, {})
        interface = {
            "version": 3,
            "data": (HANDLE_BYTES, False),
            "shape": (shape[0],),
            "typestr": f"V{buffer.dtype.size}",
        }
        flat = np.asarray(SimpleNamespace(__array_interface__=interface)).view(buffer.dtype.numpy)
        super().__init__(buffer.name, flat, shape, strides, origin=-strides[0])
        self._bytes_of = bytes_of

    def position(self, indices: list[int]) -> int:
        handle, *offsets = indices
        if handle and sum(offsets) * self.flat.itemsize >= self._bytes_of(handle):
            raise InternalError(f"{self.name}{indices} is outside its block, or that has been freed")
        return super().position(indices)


class _Closures:
    """Makes the closures. That of a statement returns the label of the block to leave, or None."""

    def __init__(self) -> None:
        self._done: dict[Expr, Closure] = {}

    def expr(self, expr: Expr) -> Closure:
        if expr not in self._done:
            self._done[expr] = self._expr(expr)
        return self._done[expr]

    def body(self, body: Body) -> Closure:
        statements = [self._statement(statement) for statement in body]

        def run(env: Environment) -> str | None:
            for statement in statements:
                if (label := statement(env)) is not None:
                    return label
            return None

        return statements[0] if len(statements) == 1 else run

    def _large_expr(self, expr: Expr) -> Closure:
        """As a tree, an expression that shares its parts may be exponentially larger, so each part is computed once."""
        if len(find(expr, Op)) < _FEW_OPERATIONS:
            return self.expr(expr)
        sharing = _SharingClosures()
        value = sharing.expr(expr)

        def run(env: Environment) -> Any:
            sharing.values.clear()
            return value(env)

        return run

    def _list(self, exprs: Sequence[Expr]) -> Closure:
        closures = [self.expr(expr) for expr in exprs]
        return lambda env: [closure(env) for closure in closures]

    def _lanes(self, expr: Expr) -> Closure:
        """The value as a list, even if it has one lane."""
        return self._list([expr]) if expr.lanes == 1 else self.expr(expr)

    def _expr(self, expr: Expr) -> Closure:
        match expr:
            case Const():
                number = expr.dtype.normalize(expr.value)
                constant = number if expr.lanes == 1 else [number] * expr.lanes
                return lambda env: constant
            case Var():
                return itemgetter(expr.name)
            case Op():
                return self._operation(expr)
            case Load():
                name, indices = expr.buffer.name, self._list(expr.indices)
                if expr.lanes > 1:
                    return lambda env: env[name].flat[env[name].position(indices(env))].tolist()
                return lambda env: env[name].flat.item(env[name].position(indices(env)))
            case Address():
                name, indices = expr.buffer.name, self._list(expr.indices)
                return lambda env: env[name].address(indices(env))
            case Select():
                condition, then, otherwise = map(self.expr, (expr.condition, expr.then, expr.otherwise))
                return lambda env: then(env) if condition(env) else otherwise(env)
            case Guard():
                check, value = self._statement(Check(expr.condition, expr.fault)), self.expr(expr.value)
                return lambda env: check(env) or value(env)
            case Reduce():
                combine, lanes = meaning(expr.name, expr.dtype, expr.dtype), self._lanes(expr.value)
                return lambda env: reduce(combine, lanes(env))
        vector = self._vector(expr)
        return vector if expr.lanes > 1 else lambda env: vector(env)[0]

    def _operation(self, expr: Op) -> Closure:
        function = meaning(expr.name, expr.args[-1].dtype, expr.dtype)
        args = [self.expr(arg) for arg in expr.args]
        if expr.lanes > 1:
            return lambda env: list(map(function, *[arg(env) for arg in args]))
        if len(args) == 2:
            first, second = args
            return lambda env: function(first(env), second(env))
        return lambda env: function(*[arg(env) for arg in args])

    def _vector(self, expr: Expr) -> Closure:
        match expr:
            case Broadcast():
                value = self.expr(expr.value)
                return lambda env: [value(env)] * expr.lanes
            case Iota():
                return lambda env: [expr.dtype.normalize(lane) for lane in range(expr.lanes)]
            case Shuffle():
                sources = [self._lanes(source) for source in expr.sources]

                def shuffle(env: Environment) -> list[Any]:
                    joined = [lane for source in sources for lane in source(env)]
                    return [joined[pick] for pick in expr.picks]

                return shuffle
            case VectorLoad():
                name, zero = expr.buffer.name, expr.dtype.normalize(0)
                positions = self._lane_positions(expr, expr.lanes)
                return lambda env: [zero if at is None else env[name].flat.item(at) for at in positions(env)]
        raise InternalError(f"the interpreter does not know {type(expr).__name__}")

    def _lane_positions(self, access: VectorLoad | VectorStore, lanes: int) -> Closure:
        name, indices, step = access.buffer.name, self._list(access.indices), self.expr(access.step)
        mask: Closure = (lambda env: [True] * lanes) if access.mask is None else self._lanes(access.mask)
        return lambda env: env[name].lane_positions(indices(env), step(env), mask(env))

    def _statement(self, statement: Stmt) -> Closure:
        match statement:
            case Store():
                return self._store(statement)
            case VectorStore():
                return self._vector_store(statement)
            case For():
                return self._for(statement)
            case Procedure():
                body = self.body(statement.body)
                return lambda env: body(env | {f"${statement.label}": body})
            case External(routine=Reentry(label=label)):
                return lambda env: env[f"${label}"](dict(env))
            case While():
                return self._while(statement)
            case If():
                condition = self.expr(statement.condition)
                then, otherwise = self.body(statement.then), self.body(statement.otherwise)
                return lambda env: then(env) if condition(env) else otherwise(env)
            case Block():
                body = self.body(statement.body)
                return lambda env: None if (label := body(env)) == statement.label else label
            case Exit():
                return lambda env: statement.label
            case Let():
                return self._bind(statement.var.name, self.expr(statement.value), statement.body)
            case Allocate(buffer=buffer):
                return self._bind(buffer.name, self._allocation(buffer), statement.body)
            case Check():
                return self._check(statement)
            case External():
                return self._external(statement)
            case Prefetch():
                return lambda env: None
        raise InternalError(f"the interpreter does not know {type(statement).__name__}")

    def _store(self, store: Store) -> Closure:
        name, indices, value = store.buffer.name, self._list(store.indices), self._large_expr(store.value)

        def run(env: Environment) -> None:
            memory = env[name]
            memory.flat[memory.position(indices(env))] = value(env)

        return run

    def _vector_store(self, store: VectorStore) -> Closure:
        positions, values = self._lane_positions(store, store.value.lanes), self._lanes(store.value)

        def run(env: Environment) -> None:
            for value, at in zip(values(env), positions(env)):
                if at is not None:
                    env[store.buffer.name].flat[at] = value

        return run

    def _for(self, loop: For) -> Closure:
        name, start, stop, body = loop.var.name, self.expr(loop.start), self.expr(loop.stop), self.body(loop.body)

        def run(env: Environment) -> str | None:
            for counter in range(start(env), stop(env), loop.step):
                env[name] = counter
                if (label := body(env)) is not None:
                    return label
            return None

        return run

    def _while(self, loop: While) -> Closure:
        condition, body = self.expr(loop.condition), self.body(loop.body)

        def run(env: Environment) -> str | None:
            while condition(env):
                if (label := body(env)) is not None:
                    return label
            return None

        return run

    def _bind(self, name: str, value: Closure, statements: Body) -> Closure:
        body = self.body(statements)

        def run(env: Environment) -> str | None:
            env[name] = value(env)
            return body(env)

        return run

    def _allocation(self, buffer: Buffer) -> Closure:
        return lambda env: _Memory.allocate(buffer, *_Memory.layout(buffer, env))

    def _external(self, external: External) -> Closure:
        operands = [self._view(x) if isinstance(x, Window) else self.expr(x) for x in external.operands]
        results = [self._view(result) for result in external.results]

        def run(env: Environment) -> None:
            values = [operand(env) for operand in operands]
            if not external.needs_python:
                for result, value in zip(results, call_native(external, values)):
                    result(env)[...] = value
            elif (generator := call_python(external, values.__getitem__)) is not None:
                env[_OPEN_ROUTINES].callback(generator.close)

        return run

    def _view(self, window: Window) -> Closure:
        first, extents, steps = self._list(window.first), self._list(window.extents), window.steps
        return lambda env: env[window.buffer.name].view(first(env), steps, extents(env))

    def _check(self, check: Check) -> Closure:
        condition = self.expr(check.condition)

        def run(env: Environment) -> None:
            if not condition(env):
                raise exception_for(check.fault)

        return run


class _SharingClosures(_Closures):
    """Each operation keeps its value until `values` is cleared."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Closure, Any] = {}

    def _operation(self, expr: Op) -> Closure:
        compute, values = super()._operation(expr), self.values
        return lambda env: values[compute] if compute in values else values.setdefault(compute, compute(env))
