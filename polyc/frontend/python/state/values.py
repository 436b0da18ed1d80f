"""What a Python expression stands for while a function is translated.

Beside the classes here, a value may be a tuple or a slice of values, or any object that is known at compile time:
None, a string, a dtype, a module, a function.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import WEAK_TYPES, element_type
from polyc.frontend.interface import numpy_dtype
from polyc.frontend.python.state.heap import Kind
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Load, Select, Var, build
from polyc.ir.traversal import substitute
from polyc.source import Location

Shape = tuple[Expr, ...]

#: A variable's name, then the way to one part of its value.
Path = tuple[Any, ...]


@cache
def axis_vars(rank: int) -> tuple[Var, ...]:
    """The variables that stand for the indices of an array. No Python variable has their names."""
    return tuple(Var(f"@{axis}") for axis in range(rank))


def at_indices(element: Expr, indices: Sequence[Expr]) -> Expr:
    """An expression of `axis_vars`, at these indices."""
    return substitute(element, {axis: index for axis, index in zip(axis_vars(len(indices)), indices) if axis != index})


class Case(NamedTuple):
    """What a scalar is on some path: its type, its value if that is known, and whether promotion keeps the value.

    `is_real` marks the real part of a complex scalar on a path where that is a real number.
    """

    kind: type
    constant: Any = None
    is_exact: bool = True
    is_real: bool = False


class Origin(NamedTuple):
    """A place where scalars of different types meet. Complex ones cannot be given a tag."""

    location: Location
    is_in_loop: bool
    is_complex: bool = False


class Mixture(NamedTuple):
    cases: frozenset[Case]
    origins: frozenset[Origin]


@dataclass(frozen=True)
class Number:
    """A real scalar: `weak` if it is Python's own bool, int or float, and otherwise NumPy's.

    A weak constant may exceed 64 bits. `slot` is the place of the assignment that gave a variable this value without
    storing it. `first` is the constant that a variable holds in the first round of a loop. With a `mixture`, its
    true type depends on the path taken, and it is kept in a promoted one.
    """

    expr: Expr
    weak: bool = False
    slot: Any = field(default=None, compare=False)
    first: Const | None = field(default=None, compare=False)
    mixture: Mixture | None = None

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def constant(self) -> Any:
        """The Python number, or None if it is not known."""
        return self.expr.value if isinstance(self.expr, Const) else None

    @property
    def label(self) -> str:
        """A name for its type."""
        return f"python_{self.dtype}" if self.weak else str(self.dtype)


@dataclass(frozen=True)
class Tagged:
    """A real scalar whose type is known only at run time. It is the option whose `tag_of` equals `tag`."""

    tag: Number
    options: tuple[Number, ...]


@dataclass(frozen=True)
class Array:
    """A view of memory. `element` is a `Load` at `axis_vars`, or a `Select` among such, on a pure condition.

    `c_order` is false if NumPy may have laid the memory out in another order than C's. `is_dense` says that the view
    is C-contiguous, where its indices may be too involved to show that. `container` is the Python type, such as
    `bytes`, of a sequence that is no NumPy array, and whose items are Python numbers.
    """

    shape: Shape
    element: Expr
    c_order: bool = field(default=True, compare=False)
    writable: bool = True
    is_dense: bool = field(default=False, compare=False)
    container: type | None = None

    @staticmethod
    def of(buffer: Buffer, c_order: bool = True) -> Array:
        return Array(buffer.shape, buffer[axis_vars(len(buffer.shape))], c_order)

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    @property
    def buffers(self) -> list[Buffer]:
        return [load.buffer for load in alternatives(self.element)]

    @property
    def is_whole(self) -> bool:
        """Is it exactly one buffer?"""
        return isinstance(self.element, Load) and self == Array.of(self.element.buffer)

    def at(self, indices: Sequence[Expr]) -> Expr:
        return at_indices(self.element, indices)

    def view(self, shape: Sequence[Expr], indices: Sequence[Expr]) -> Array:
        """The array of this shape whose element at `axis_vars` is this array's element at `indices`."""
        return replace(self, shape=tuple(shape), element=self.at(indices), is_dense=False)


@dataclass(frozen=True)
class Masked:
    """`values[mask]`, not yet compressed. Both are snapshots of one shape. Masks with equal keys are equal."""

    values: Array
    mask: Array
    key: Hashable

    @property
    def dtype(self) -> DType:
        return self.values.dtype


@dataclass(frozen=True)
class Complex:
    """A complex scalar or array, as two real ones of one kind."""

    real: Any
    imag: Any

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def weak(self) -> bool:
        return is_weak(self.real)


@dataclass(frozen=True)
class Series:
    """Something to iterate over: `item(counter)` for each counter in `range(start, stop, step)`.

    A `range` has its own three arguments as `bounds`. Anything else is an iterator, which one pass would use up.
    `is_cut` is the condition that there are more items than a loop could reach, and that the rest are left out.
    """

    start: Expr
    stop: Expr
    step: int
    item: Callable[[Expr], Any]
    bounds: tuple[Expr, Expr, Expr] | None = None
    is_cut: Expr = build.FALSE
    is_prange: bool = False

    @property
    def is_range(self) -> bool:
        return self.bounds is not None

    @property
    def span(self) -> Expr:
        """Positive if there is any item."""
        return self.stop - self.start if self.step > 0 else self.start - self.stop

    @property
    def has_items(self) -> Expr:
        return build.lt(self.start, self.stop) if self.step > 0 else build.lt(self.stop, self.start)

    @property
    def count(self) -> Expr:
        """The number of items, if that is positive."""
        return (self.span + (abs(self.step) - 1)) // abs(self.step)

    def counter(self, position: Expr) -> Expr:
        return self.start + position * self.step


@dataclass(frozen=True)
class Maybe:
    """What a variable holds if it has a value on some paths only."""

    value: Any
    bound: Number


@dataclass(frozen=True)
class Unusable:
    """What a variable holds if polyc cannot follow it. That is an error only if it is read.

    A `lesson` may let the next translation follow it.
    """

    cause: str
    lesson: Hashable = None


@dataclass(frozen=True)
class Method:
    owner: Any
    name: str


@dataclass(frozen=True, eq=False)
class Deferred:
    """An object that only Python can make, such as a formatted string: `recipe` makes it of the `operands`."""

    kind: type
    recipe: Callable[..., Any]
    operands: tuple[Number | Array, ...]


@dataclass(frozen=True)
class Borrowed:
    """An argument that only external routines can use, such as a random generator. `address` is its `id`."""

    kind: type
    address: Number


class List(tuple):
    """A list that nothing changes, so it differs from a tuple only as a subscript and as a result.

    `site` is where the function made it, and so the lesson that would make it a `Container`.
    """

    site: Hashable = None


@dataclass(frozen=True)
class Container:
    """A list, a dict or a set on the heap. `handle` is a variable."""

    handle: Expr
    kind: Kind

    @property
    def type(self) -> Any:
        return self.kind.type


class Named(tuple):
    """A named tuple of the class `original`. Like any tuple of values, it is made from an iterable."""

    original: Any


@cache
def named_type(original: type) -> type[Named]:
    return type(original.__name__, (Named,), {"original": original})


def unnamed(value: Any) -> Any:
    return tuple(value) if isinstance(value, Named) else value


@dataclass(frozen=True, kw_only=True)
class Composite:
    """An object of the class `type` that is made of `items`. It has a `path` if it is one of the arguments."""

    type: Any
    items: tuple[Any, ...] = ()
    path: Path | None = field(default=None, compare=False)

    @property
    def steps(self) -> Iterable[Any]:
        """What each item adds to a path."""
        return range(len(self.items))

    def with_items(self, items: Iterable[Any]) -> Self:
        items = tuple(items)
        return self if items == self.items else replace(self, items=items, path=None)

    def is_like(self, other: Composite) -> bool:
        return replace(self, items=()) == replace(other, items=())


@dataclass(frozen=True)
class Keywords:
    """The `**keywords` of a function, which it may pass on."""

    items: dict[str, Any]


NUMERIC = (Number, Array, Masked, Complex)


def refuse(cause: str) -> NoReturn:
    """The interpreter adds the line."""
    raise UnsupportedError(cause)


def literal(value: Any) -> Any:
    """The value for a Python or NumPy number."""
    weak = type(value) in WEAK_TYPES
    dtype, is_complex = (WEAK_TYPES[type(value)], type(value) is complex) if weak else element_type(value.dtype, "it")
    if is_complex:
        return Complex(*(Number(build.const(part, dtype), weak) for part in (value.real, value.imag)))
    if dtype.is_storage_only:
        return Number(build.cast(build.const(value, DType.FLOAT32), dtype))
    return Number(Const(value) if weak and dtype is INDEX else build.const(value, dtype), weak)


def integer(expr: Expr | int) -> Number:
    """A Python int."""
    return Number(build.index(expr), weak=True)


def tag_of(number: Number) -> int:
    return 2 * list(DType).index(number.dtype) + number.weak


def alternatives(element: Expr) -> list[Load]:
    """The places where the element of a view may lie."""
    if isinstance(element, Select):
        return alternatives(element.then) + alternatives(element.otherwise)
    assert isinstance(element, Load)
    return [element]


def parts(value: Any) -> tuple[Any, ...]:
    return (value.real, value.imag) if isinstance(value, Complex) else (value,)


def from_parts(items: Sequence[Any]) -> Any:
    return Complex(*items) if len(items) == 2 else items[0]


def each_part(value: Any, change: Callable[[Any], Any]) -> Any:
    return from_parts([change(part) for part in parts(value)])


def is_weak(value: Any) -> bool:
    return isinstance(parts(value)[0], Number) and parts(value)[0].weak


def is_scalar(value: Any) -> bool:
    return isinstance(parts(value)[0], Number)


def is_array(value: Any) -> bool:
    return isinstance(parts(value)[0], Array | Masked)


def is_masked(value: Any) -> bool:
    return isinstance(parts(value)[0], Masked)


def container_of(value: Any) -> type | None:
    return value.container if isinstance(value, Array) else None


def dtype_of(value: Any) -> np.dtype:
    return numpy_dtype(parts(value)[0].dtype, isinstance(value, Complex))


def python_type(value: Any) -> type:
    """What `type` gives for the value."""
    if is_array(value):
        return container_of(value) or np.ndarray
    if is_scalar(value):
        kind = dtype_of(value).kind
        return (
            {"b": bool, "i": int, "u": int, "f": float, "c": complex}[kind] if is_weak(value) else dtype_of(value).type
        )
    if isinstance(value, Deferred | Borrowed):
        return value.kind
    if isinstance(value, Composite | Named):
        return value.original if isinstance(value, Named) else value.type
    if isinstance(value, Series):
        return range if value.is_range else type(iter(()))
    if isinstance(value, Container):
        return value.type
    return list if isinstance(value, List) else type(value)


def describe(value: Any) -> str:
    """A value's kind, for messages."""
    if is_array(value) and not container_of(value):
        return f"a {1 if is_masked(value) else len(value.shape)}-d {dtype_of(value)} array"
    if isinstance(value, Tagged):
        return "a value of type " + " or ".join(python_type(option).__name__ for option in value.options)
    return "None" if value is None else f"a value of type {python_type(value).__name__}"


def like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """A tuple or a `List` that stands for the model, with other items."""
    result = type(model)(items)
    if isinstance(result, List) and isinstance(model, List):
        result.site = model.site
    return result


def map_leaves(path: Path, value: Any, change: Callable[[Path, Any], Any]) -> Any:
    """The value with `change` applied to each part that has no parts itself."""
    if isinstance(value, tuple):
        return like(value, (map_leaves((*path, position), item, change) for position, item in enumerate(value)))
    if isinstance(value, Composite):
        return value.with_items(map_leaves((*path, step), item, change) for step, item in zip(value.steps, value.items))
    if isinstance(value, Complex):
        return Complex(change((*path, "re"), value.real), change((*path, "im"), value.imag))
    if isinstance(value, Tagged):
        options = tuple(change((*path, option.label), option) for option in value.options)
        return Tagged(change((*path, "type"), value.tag), options)
    if isinstance(value, Maybe):
        return Maybe(map_leaves(path, value.value, change), change((*path, "bound"), value.bound))
    return change(path, value)


def leaves(path: Path, value: Any) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    map_leaves(path, value, found.setdefault)
    return found
