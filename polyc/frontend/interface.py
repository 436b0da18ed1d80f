"""The boundary between the front ends and the driver.

The driver describes the arguments of a call. A front end answers with a `Translation`: a function of the loop IR, the
arguments that it is right for, where its parameters come from, and how the return value is put together.
`polyc.frontend.parameters.Parameters` keeps those books for a front end.

Complex numbers are pairs of reals: a complex array is a buffer with one more axis, of extent 2 and stride 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import Any, Literal, NamedTuple

import numpy as np

from polyc.frontend.forms import ContainerForm, Form
from polyc.frontend.structures import Held
from polyc.ir import Buffer, DType, Expr, Function
from polyc.source import Location

#: The position of an argument, then positions inside nested tuples.
Path = tuple[int, ...]

#: C order, Fortran order, any strides with a contiguous last axis, or any strides at all (zero and negative too).
Layout = Literal["C", "F", "rows", "strided"]


# Arguments


class Size(NamedTuple):
    """A symbolic extent, 0 or more. Extents with one name are equal."""

    name: str
    example: int


@dataclass(frozen=True)
class ArrayArgument:
    """An array. `dtype` is that of the real part, if it is complex; `shape` is the shape that NumPy reports.

    Arrays in one `overlap` group may share memory in any way. `same_as` names an earlier array with the very same
    elements. Otherwise an array that is written shares no memory with any other. `container` is the Python type, such
    as `bytes`, of a sequence that is no NumPy array, and whose items are Python numbers.
    """

    dtype: DType
    shape: tuple[int | Size, ...]
    layout: Layout = "C"
    is_complex: bool = False
    writable: bool = True
    overlap: str | None = None
    same_as: Path | None = None
    container: type | None = None

    @property
    def example_shape(self) -> tuple[int, ...]:
        return tuple(extent.example if isinstance(extent, Size) else extent for extent in self.shape)


@dataclass(frozen=True)
class ScalarArgument:
    """A number: `weak` if it is Python's own bool, int, float or complex, and otherwise a NumPy scalar.

    `value` is an example. `symbolic` is the driver's request to keep it a variable even where it is used as a size.
    `fixed` is the front end's answer that the code is right for this value alone.
    """

    dtype: DType
    value: Any
    weak: bool = True
    is_complex: bool = False
    symbolic: bool = False
    fixed: bool = False


@dataclass(frozen=True)
class TupleArgument:
    """With a `kind`, the items are the parts of another value: see `polyc.frontend.structures`."""

    items: tuple[Argument, ...]
    kind: Any = None


@dataclass(frozen=True)
class UnusedArgument:
    """The front end's answer that the code is right for any value here."""


@dataclass(frozen=True)
class ConstantArgument:
    """Anything else that code can be specialized to: None, a string, a dtype, a type, a function."""

    value: Any


@dataclass(frozen=True)
class ContainerArgument:
    """A list, a dict or a set. It is copied to the heap for the call, and back if the code may have changed it."""

    form: ContainerForm


Argument = ArrayArgument | ScalarArgument | TupleArgument | ConstantArgument | ContainerArgument | UnusedArgument


def leaves(arguments: Sequence[Argument], prefix: Path = ()) -> Iterator[tuple[Path, Argument]]:
    """Every argument that is not a tuple, with its path."""
    for position, argument in enumerate(arguments):
        if isinstance(argument, TupleArgument):
            yield from leaves(argument.items, (*prefix, position))
        else:
            yield (*prefix, position), argument


def numpy_dtype(dtype: DType, is_complex: bool) -> np.dtype:
    return np.dtype(f"complex{2 * dtype.bits}") if is_complex else dtype.numpy


# Where each parameter of the function comes from


class Source(NamedTuple):
    """How the driver obtains one parameter.

    - "data": the array at `path`. "extent", "stride": of its axis `index`; strides count elements of the buffer.
    - "value": the scalar at `path`, or if it is complex its real (`index` 0) or imaginary (1) part.
    - "output": a new, uninitialized array in C order, of the buffer's shape, which depends on scalar parameters
      alone. A negative extent raises ValueError.
    - "heap": the state of a new heap, or a `HeapBuffer`. "handle": that of the container at `path`, on that heap.
    """

    kind: Literal["data", "extent", "stride", "value", "output", "heap", "handle"]
    path: Path = ()
    index: int = 0  # type: ignore[assignment]


# The return value


@dataclass(frozen=True)
class ConstantResult:
    value: Any = None


@dataclass(frozen=True)
class ArgumentResult:
    """The very object that was passed."""

    path: Path


@dataclass(frozen=True)
class ScalarResult:
    """The number in an output of shape (), or of shape (2,) if it is complex."""

    buffer: Buffer
    weak: bool = False
    is_complex: bool = False


@dataclass(frozen=True)
class ArrayResult:
    """A whole output."""

    buffer: Buffer
    is_complex: bool = False


@dataclass(frozen=True)
class ViewResult:
    """A view of any buffer parameter. `offset` and `strides` count elements of the buffer, from its first.

    `shape` is the shape that NumPy reports. The expressions are evaluated after the call, and may load from outputs.
    """

    buffer: Buffer
    offset: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    is_complex: bool = False


@dataclass(frozen=True)
class StoredResult:
    """An array or a container on the heap, whose columns are in an int64 output."""

    buffer: Buffer
    form: Form


@dataclass(frozen=True)
class TupleResult:
    """With a `constructor`, what that makes of the items."""

    items: tuple[Result, ...]
    as_list: bool = False
    constructor: Any = None


@dataclass(frozen=True)
class ChoiceResult:
    """`options[selector]`, where the selector is an int64 output of shape ()."""

    selector: Buffer
    options: tuple[Result, ...]


Result = (
    ConstantResult
    | ArgumentResult
    | ScalarResult
    | ArrayResult
    | ViewResult
    | StoredResult
    | TupleResult
    | ChoiceResult
)


def results_in(result: Result) -> Iterator[Result]:
    """The result, and every one inside it."""
    yield result
    if isinstance(result, TupleResult | ChoiceResult):
        for part in result.items if isinstance(result, TupleResult) else result.options:
            yield from results_in(part)


class Overflow(NamedTuple):
    """NumPy's warning of a scalar that wraps. It is due if the int64 output `flag`, of shape (), is not 0."""

    flag: Buffer
    message: str
    location: Location


# What the translation read from the program's surroundings


#: The value of a lookup that found nothing, such as a builtin's name among the globals.
MISSING: Any = type("Missing", (), {"__repr__": lambda self: "MISSING"})()

#: The key of a lookup of the length of a list or a dict.
LENGTH: Any = type("Length", (), {"__repr__": lambda self: "the length of a list or a dict"})()


#: Immutable types whose values are interchangeable when they print alike.
_PLAIN_TYPES = (bool, int, float, complex, str, bytes, range)


def same_value(first: Any, second: Any) -> bool:
    """Would code that is specialized to one be right for the other? The two zeros differ, and NaN is itself."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, Held):
        return same_value(first.value, second.value)
    if type(first) is tuple:
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, np.generic):
        return first.tobytes() == second.tobytes()
    if isinstance(first, np.dtype | MethodType | BuiltinMethodType):
        return bool(first == second)
    return type(first) in _PLAIN_TYPES and repr(first) == repr(second)


@dataclass(frozen=True, eq=False)
class Lookup:
    """`owner[key]`, or `getattr(owner, key)`, was `value`. The translation is stale once that no longer holds.

    A global is an item of `function.__globals__`, a closure variable the attribute "cell_contents" of its cell, and
    a callee's body its attribute "__code__".
    """

    owner: Any
    key: Any
    value: Any
    is_attribute: bool = False

    def current(self) -> Any:
        if self.key is LENGTH:
            return len(self.owner)
        try:
            return getattr(self.owner, self.key) if self.is_attribute else self.owner[self.key]
        except (LookupError, AttributeError, ValueError):  # an empty cell raises ValueError
            return MISSING

    def admits(self, value: Any) -> bool:
        return same_value(value, self.value)


@dataclass(frozen=True, eq=False)
class Translation:
    """A function of the loop IR, and how Python calls it.

    It is right for calls that fit `arguments` and satisfy `function.assumptions`, for as long as its `lookups` hold.
    The driver checks all three. `captured` arrays (globals, tables, weights) are held by reference, and passed after
    the caller's own arguments: the last `len(captured)` of `arguments` describe them. `sources` runs beside
    `function.params`, and `names` beside `arguments`. `py_func` is the reference for `check`, if there is one.
    """

    function: Function
    arguments: tuple[Argument, ...]
    names: tuple[str, ...]
    sources: tuple[Source, ...]
    result: Result = ConstantResult()
    captured: tuple[np.ndarray, ...] = ()
    lookups: tuple[Lookup, ...] = ()
    py_func: Any = None
    overflows: tuple[Overflow, ...] = ()
    #: The form in which the code takes each container among the arguments.
    containers: tuple[tuple[Path, ContainerForm], ...] = ()
    #: Whether the `prange` loops of `py_func` itself are promises.
    parallel: bool = True

    @property
    def uses_heap(self) -> bool:
        return any(source.kind in ("heap", "handle") for source in self.sources)
