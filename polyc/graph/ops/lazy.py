"""Lazy tensors: a shape, a type, and a function from indices to an expression of the loop IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.ops.table import Kind, lookup
from polyc.graph.shapes import Extents, Size
from polyc.graph.values import Context, Value, element_type
from polyc.ir import BOOL, Buffer, Const, DType, Expr, Fault, Status, Var, build
from polyc.ir.builder import Builder
from polyc.ir.operations import identity

Indices = tuple[Expr, ...]
Element = Callable[[Indices], Expr]


class Lazy(Value):
    """A tensor whose elements are computed where they are read.

    If `emits` is set, `at` also emits statements (the loops of a reduction) at the builder's present position.
    `labels` name the loops over its axes. `buffer` is set when the tensor is exactly that buffer.
    """

    __slots__ = ("_element", "_known", "buffer", "emits", "labels")

    def __init__(
        self,
        context: Lowering,
        dtype: DType,
        extents: Sequence[Expr],
        element: Element,
        labels: Sequence[str] = (),
        emits: bool = False,
        buffer: Buffer | None = None,
    ) -> None:
        super().__init__(context, dtype, extents)
        self._element = element
        self._known: dict[Indices, Expr] = {}
        self.labels = tuple(labels)
        self.emits = emits
        self.buffer = buffer

    def at(self, indices: Sequence[Expr]) -> Expr:
        indices = tuple(indices)
        if self.emits:
            return self._element(indices)
        if indices not in self._known:
            self._known[indices] = self._element(indices)
        return self._known[indices]

    def broadcast_at(self, indices: Sequence[Expr]) -> Expr:
        """The element that broadcasting puts at these indices of a larger tensor."""
        own = indices[len(indices) - self.ndim :]
        return self.at([build.ZERO if size == build.ONE else index for index, size in zip(own, self.extents)])


class Lowering(Context):
    """Applies operators to lazy tensors, and emits through a builder what has to be stored."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        #: Constant arrays that the code reads. Whoever makes the function passes them as parameters.
        self.tables: dict[Buffer, np.ndarray] = {}
        #: Operands of the operator being lowered that nothing reads afterwards.
        self.expendable: set[Buffer] = set()

    def apply(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        """The result may be read any number of times, anywhere in the present scope."""
        result = self.lower(op, *inputs, **attributes)
        return tuple(map(self.settled, result)) if isinstance(result, tuple) else self.settled(result)

    def lower(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        """Like `apply`, but a result may still emit. Pass it to `store` to compute it straight into its place."""
        operator, operands = lookup(op), [self.settled(value) for value in inputs]
        if operator.kind is Kind.COMPOSITE:
            return operator.define(*operands, **attributes)
        return operator.define(self, *operands, **attributes)

    def lazy(
        self, dtype: DType, shape: Sequence[Size], element: Element, labels: Sequence[str] = (), emits: bool = False
    ) -> Lazy:
        return Lazy(self, dtype, shapes.extents(shape), element, labels, emits)

    def view(self, buffer: Buffer, labels: Sequence[str] = ()) -> Lazy:
        return Lazy(self, buffer.dtype, buffer.shape, buffer.__getitem__, labels, buffer=buffer)

    def constant(self, array: Any) -> Lazy:
        array = np.asarray(array)
        dtype = element_type(array.dtype)
        if array.size == 1:
            return self.lazy(dtype, array.shape, lambda _: literal(array.item(), dtype))
        buffer = Buffer(self.builder.name("table"), dtype, shapes.extents(array.shape))
        self.tables[buffer] = np.asarray(array, order="C")
        return self.view(buffer)

    def settled(self, value: Lazy) -> Lazy:
        return self.materialize(value) if value.emits else value

    def materialize(self, value: Lazy, name: str = "tmp") -> Lazy:
        """The tensor in a local buffer, unless it is a buffer already."""
        return value if value.buffer is not None else self.view(self.copy(value, name), value.labels)

    def copy(self, value: Lazy, name: str = "tmp") -> Buffer:
        """A new local buffer that holds the tensor, and may be overwritten."""
        buffer = self.builder.allocate(name, value.dtype, value.extents)
        self.store(buffer, value)
        return buffer

    def take(self, value: Lazy, name: str = "tmp") -> Buffer:
        """Like `copy`, but an expendable operand gives up its own buffer."""
        return value.buffer if value.buffer is not None and value.buffer in self.expendable else self.copy(value, name)

    def store(self, buffer: Buffer, value: Lazy) -> None:
        with self.loops(value.extents, value.labels) as indices:
            self.builder.store(buffer[indices], value.at(indices))

    @contextmanager
    def loops(self, extents: Sequence[Expr], labels: Sequence[str] = ()) -> Iterator[Indices]:
        """A loop for each extent. Their labels are ax0, ax1, ... unless given."""
        with self.builder.loops(labels or [f"ax{axis}" for axis in range(len(extents))], extents) as indices:
            yield indices

    def fold(self, op: str, dtype: DType, extents: Sequence[Expr], labels: Sequence[str], term: Element) -> Expr:
        """Emit the reduction of `term` over a box, with `op` of the IR's REDUCTIONS, and return its result."""
        total = self.builder.allocate("acc", computing_type(dtype))[()]
        self.builder.store(total, build.const(0 if op == "add" else identity(op, total.dtype), total.dtype))
        with self.loops(extents, labels) as indices:
            self.builder.store(total, build.op(op, total, build.cast(term(indices), total.dtype)))
        return build.cast(total, dtype)

    def require(self, condition: Expr, message: str) -> None:
        """A condition on extents. It fails now if it is known to be false, and otherwise when the code runs."""
        if condition == build.FALSE:
            raise ShapeError(message)
        self.builder.check(condition, Fault(Status.SHAPE, message, self.builder.location))

    def same(self, first: Expr, second: Expr, message: str) -> Expr:
        """Require two extents to be equal, and return the simpler."""
        if first == second or shapes.volume([first]) == shapes.volume([second]):
            return first
        self.require(build.eq(first, second), message)
        return min(first, second, key=lambda size: (not isinstance(size, Const), not isinstance(size, Var)))

    def broadcast(self, *operands: Sequence[Expr]) -> Extents:
        """The shape that these broadcast to. Only an extent that is the constant 1 stretches."""
        result = [build.index(1)] * max(map(len, operands), default=0)
        for shape in operands:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                if result[axis] == build.ONE:
                    result[axis] = size
                elif size != build.ONE and size != result[axis]:
                    listed = " and ".join(shapes.describe(tuple(operand)) for operand in operands)
                    result[axis] = self.same(result[axis], size, f"shapes {listed} do not broadcast")
        return tuple(result)


class Inference(Lowering):
    """Runs lowerings for the types of their results, and collects the conditions that they put on symbolic sizes."""

    def __init__(self) -> None:
        super().__init__(Builder())
        self.conditions: dict[Expr, str] = {}

    def placeholder(self, value: Value) -> Lazy:
        return self.view(Buffer("operand", value.dtype, value.extents))

    def materialize(self, value: Lazy, name: str = "tmp") -> Lazy:
        return self.placeholder(value)

    def require(self, condition: Expr, message: str) -> None:
        if condition == build.FALSE:
            raise ShapeError(message)
        if condition != build.TRUE:
            self.conditions.setdefault(condition, message)


def computing_type(dtype: DType) -> DType:
    """The type that arithmetic on these elements is done in."""
    return DType.FLOAT32 if dtype.is_storage_only else dtype


def widened(element: Expr) -> Expr:
    return build.cast(element, computing_type(element.dtype))


def literal(value: Any, dtype: DType) -> Expr:
    """A constant of any type, the storage types included."""
    return build.cast(build.const(bool(value) if dtype is BOOL else value, computing_type(dtype)), dtype)


def same_type(*operands: Value) -> DType:
    if any(operand.dtype is not operands[0].dtype for operand in operands):
        raise ShapeError(f"the types {' and '.join(str(operand.dtype) for operand in operands)} differ")
    return operands[0].dtype
