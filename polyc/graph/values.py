"""Tensors in the abstract. Code written against `Value` builds a graph, emits loops or computes with NumPy."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.shapes import Extents, Size, as_tuple
from polyc.ir import BOOL, DType, Expr, build
from polyc.ir.operations import MATH_FUNCTIONS

_ON_FLOATS = frozenset({*MATH_FUNCTIONS, "div", "atan2", "hypot", "copysign"})
_ON_BOOLS = {"add": "or", "mul": "and", "max": "or", "min": "and"}
_KEEP_INTEGERS = frozenset({"floor", "ceil", "trunc"})
_COMPARISONS = frozenset({"eq", "ne", "lt", "le"})
_NUMBERS = (bool, int, float)


class Context(ABC):
    """Gives operators a meaning on its own kind of value."""

    @abstractmethod
    def apply(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        """An operator of the table, on values of this context. Several results come as a tuple."""

    @abstractmethod
    def constant(self, array: Any) -> Any:
        """A value that holds this array."""


def _binary(op: str, reflected: bool = False) -> Any:
    def method(self: Value, other: Any) -> Any:
        return promoted(op, other, self) if reflected else promoted(op, self, other)

    return method


def _reduction(op: str) -> Any:
    def method(self: Value, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Any:
        if op == "reduce_mean" and not self.dtype.is_float:
            self = self.astype(DType.FLOAT64)
        elif op in ("reduce_sum", "reduce_prod"):
            self = self.astype(summing_type(self.dtype))
        elif op in ("reduce_any", "reduce_all"):
            self = self.astype(BOOL)
        return apply(op, self, axes=tuple(sorted(shapes.axes_in(axis, self.ndim))), keepdims=bool(keepdims))

    return method


class Value:
    """A tensor of some context. Its operators and methods mean what NumPy's do, but `==` is identity."""

    __slots__ = ("context", "dtype", "extents")
    __array_ufunc__: Any = None  # so that `array @ value` comes to `__rmatmul__`

    def __init__(self, context: Any, dtype: DType, extents: Sequence[Expr]) -> None:
        self.context = context
        self.dtype = dtype
        self.extents: Extents = tuple(extents)

    @property
    def shape(self) -> tuple[Size, ...]:
        """The extents as integers and names, where they are that simple."""
        return tuple(map(shapes.plain, self.extents))

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def type_text(self) -> str:
        return f"{self.dtype}[{', '.join(map(shapes.describe, self.extents))}]"

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __and__, __rand__ = _binary("and"), _binary("and", True)
    __or__, __ror__ = _binary("or"), _binary("or", True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", True)
    __lt__, __gt__ = _binary("lt"), _binary("lt", True)
    __le__, __ge__ = _binary("le"), _binary("le", True)
    sum, prod, mean = _reduction("reduce_sum"), _reduction("reduce_prod"), _reduction("reduce_mean")
    max, min = _reduction("reduce_max"), _reduction("reduce_min")
    any, all = _reduction("reduce_any"), _reduction("reduce_all")

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __invert__(self) -> Any:
        return apply("not", self)

    def __bool__(self) -> bool:
        raise UnsupportedError("a tensor has no truth value while a graph is built; use `where`")

    def astype(self, dtype: Any) -> Any:
        dtype = element_type(dtype)
        return self if dtype is self.dtype else apply("cast", self, dtype=dtype)

    def reshape(self, *shape: Any) -> Any:
        """One extent may be -1."""
        target = shapes.extents(_spread(shape))
        unknown = [axis for axis, size in enumerate(target) if shapes.static(size) == -1]
        if len(unknown) == 1:
            known = shapes.replaced(target, unknown[0])
            missing = shapes.quotient(self.extents, known) or shapes.volume(self.extents) // shapes.volume(known)
            target = shapes.replaced(target, unknown[0], missing)
        return apply("reshape", self, shape=target)

    def transpose(self, *axes: Any) -> Any:
        order = _spread(axes) if axes and axes[0] is not None else range(self.ndim)[::-1]
        return apply("transpose", self, perm=shapes.axes_in(order, self.ndim))

    def swapaxes(self, first: int, second: int) -> Any:
        order = list(range(self.ndim))
        first, second = shapes.axis_in(first, self.ndim), shapes.axis_in(second, self.ndim)
        order[first], order[second] = second, first
        return self.transpose(order)

    def broadcast_to(self, shape: Sequence[Size]) -> Any:
        return apply("broadcast", self, shape=shapes.extents(shape))

    @property
    def T(self) -> Any:
        return self.transpose()

    def __getitem__(self, key: Any) -> Any:
        """Integers, slices, None and an ellipsis; or whole slices around one array of integers."""
        items = _without_ellipsis(as_tuple(key), self.ndim)
        arrays = [axis for axis, item in enumerate(items) if isinstance(item, Value | np.ndarray | list | tuple)]
        if arrays:
            others = shapes.replaced(items, arrays[0])
            if len(arrays) > 1 or any(item != slice(None) for item in others):
                raise UnsupportedError("an array of indices can be combined only with whole slices")
            return apply("gather", self, _operand(self.context, items[arrays[0]]), axis=arrays[0])
        ranges, shape, sizes = [], list[Expr](), iter(self.extents)
        for item in items:
            if item is None:
                shape.append(build.ONE)
                continue
            ranges.append(_range(item, next(sizes)))
            shape += [ranges[-1][2]] if isinstance(item, slice) else []
        starts, steps, counts = zip(*ranges) if ranges else ((), (), ())
        result = apply("slice", self, starts=starts, steps=steps, shape=counts)
        return result if result.extents == tuple(shape) else apply("reshape", result, shape=tuple(shape))

    __iter__ = None


def apply(op: str, /, *inputs: Any, **attributes: Any) -> Any:
    """An operator, in the context of its inputs. A Python number takes the type of the last tensor among them."""
    tensors = [value for value in inputs if isinstance(value, Value)]
    if not tensors:
        raise TypeError(f"{op} needs a tensor among its operands; make one with Graph.input or Graph.constant")
    context, dtype = tensors[-1].context, tensors[-1].dtype
    return context.apply(op, *(_operand(context, value, dtype) for value in inputs), **attributes)


def promoted(op: str, *operands: Any) -> Any:
    """An element-wise operator or matmul, after NumPy's promotion of the operands to one type."""
    if op in _COMPARISONS and (by_value := _compared_by_value(op, *operands)) is not None:
        return by_value
    dtype = common_type(*operands)
    if op in _KEEP_INTEGERS and not dtype.is_float:
        return operands[0]
    if op in _ON_FLOATS and not dtype.is_float:
        dtype = DType.FLOAT64 if op == "div" else DType.of(np.result_type(dtype.numpy, np.float16))
    if dtype is BOOL and op in ("floordiv", "mod", "rem", "pow", "shl", "shr"):
        dtype = DType.INT8
    if not dtype.is_float and op in ("fmin", "fmax"):
        op = op[1:]
    return apply(_ON_BOOLS.get(op, op) if dtype is BOOL else op, *converted(operands, dtype))


def _compared_by_value(op: str, *operands: Any) -> Any:
    """NumPy compares integers exactly. This is the answer if promotion would not do so, and otherwise None."""
    holds = getattr(operator, op)
    types = [None if type(x) is int else common_type(x) for x in operands]
    if not any(isinstance(x, Value) for x in operands) or not all(t is None or t.is_integer for t in types):
        return None
    if None in types:
        side = types.index(None)
        number, tensor = operands[side], operands[1 - side]
        if tensor.dtype.limits[0] <= number <= tensor.dtype.limits[1]:
            return None
        return apply("eq" if holds(*((number, 0) if side == 0 else (0, number))) else "ne", tensor, tensor)
    if not common_type(*operands).is_float:
        return None
    signed = 1 if types[0] is DType.UINT64 else 0
    unsigned = apply(op, *converted(operands, DType.UINT64))
    is_negative = converted(operands, DType.INT64)[signed] < 0
    return unsigned | is_negative if holds(*((-1, 0) if signed == 0 else (0, -1))) else unsigned & ~is_negative


def common_type(*operands: Any) -> DType:
    """The type that NumPy computes in. Python numbers are weak, and so are sizes."""
    operands = tuple(0 if isinstance(x, Expr) else x for x in operands)
    types = [x if type(x) in _NUMBERS else _numpy_type(x) for x in operands]
    if DType.BFLOAT16 in [x.dtype for x in operands if isinstance(x, Value)]:
        types = [x for x in types if type(x) not in _NUMBERS]
    return element_type(np.result_type(*types))


def summing_type(dtype: DType) -> DType:
    """NumPy sums and multiplies integers at full width."""
    return dtype if dtype.is_float else DType.UINT64 if dtype.kind == "u" else DType.INT64


def converted(operands: Sequence[Any], dtype: DType, context: Context | None = None) -> list[Any]:
    """Tensors, arrays and numbers as values of one type."""
    context = context or next((value.context for value in operands if isinstance(value, Value)), None)
    if context is None:
        raise TypeError("an operator needs a tensor among its operands; make one with Graph.input or Graph.constant")
    return [_operand(context, value, dtype).astype(dtype) for value in operands]


def element_type(dtype: Any) -> DType:
    try:
        return DType.of(dtype)
    except (KeyError, TypeError):
        raise UnsupportedError(f"elements of type {dtype} are not supported") from None


def _numpy_type(operand: Any) -> np.dtype:
    if isinstance(operand, Value):
        return operand.dtype.numpy
    return operand.dtype if hasattr(operand, "tocsc") else np.asarray(operand).dtype


def _operand(context: Context, value: Any, dtype: DType | None = None) -> Any:
    if isinstance(value, Value):
        return value
    if isinstance(value, Expr):
        return context.apply("scalar", value=value).astype(dtype or value.dtype)
    with np.errstate(over="ignore"):
        return context.constant(np.asarray(value, dtype.numpy) if dtype and type(value) in _NUMBERS else value)


def _spread(arguments: tuple[Any, ...]) -> Sequence[Any]:
    """`f(a, b)` and `f((a, b))` alike."""
    single = len(arguments) == 1 and isinstance(arguments[0], tuple | list | range | np.ndarray)
    return arguments[0] if single else arguments


def _without_ellipsis(items: tuple[Any, ...], rank: int) -> tuple[Any, ...]:
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    missing = rank - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for a tensor of {rank} dimensions")
    return shapes.replaced(items, ellipses[0] if ellipses else len(items), *[slice(None)] * missing)


def _range(item: Any, size: Expr) -> tuple[Expr, int, Expr]:
    """(start, step, count) of one subscript. A symbolic bound counts from the front."""

    def from_front(bound: Any) -> Expr:
        position = shapes.extent(bound)
        return position + size if (shapes.static(position) or 0) < 0 else position

    if isinstance(item, bool | np.bool_):
        raise UnsupportedError("a truth value cannot be a subscript")
    if not isinstance(item, slice):
        start = from_front(item)
        if build.le(0, start) & build.lt(start, size) == build.FALSE:
            raise IndexError(f"index {item} is out of range for an axis of size {shapes.describe(size)}")
        return start, 1, build.ONE
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ShapeError("the step of a slice cannot be zero")
    low, high = (build.ZERO, size) if step > 0 else (build.const(-1), size - 1)

    def clamped(bound: Any, default: Expr) -> Expr:
        if bound is None:
            return default
        position = shapes.extent(bound)
        if position == build.ZERO and step > 0:
            return position
        if (shapes.static(position) or 0) < 0:
            return build.maximum(position + size, low)
        return build.minimum(position, high)

    start, stop = clamped(item.start, low if step > 0 else high), clamped(item.stop, high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    if start != build.ZERO and item.stop is not None or step < 0 and span != size:
        span = build.maximum(span, 0)
    return start, step, (span + (abs(step) - 1)) // abs(step)
