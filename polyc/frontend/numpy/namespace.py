"""What a front end offers to the macros of the table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numpy.table import SIZE_FROM_DATA
from polyc.graph import shapes
from polyc.graph.shapes import Extents
from polyc.graph.values import Value
from polyc.ir import Expr

#: From the indices of an element, an expression or the indices of another element.
Formula = Callable[[Extents], Expr]
IndexMap = Callable[[Extents], Sequence[Expr]]


class Namespace(ABC):
    """Arrays and the user's arguments are opaque to a macro, which handles them only through these methods.

    Extents and indices are expressions of the loop IR. They and Python's numbers may be passed wherever a number may.
    """

    # Arguments

    @abstractmethod
    def array(self, value: Any) -> Any:
        """`np.asarray`."""

    @abstractmethod
    def operand(self, value: Any) -> Any:
        """Like `array`, but a scalar stays one."""

    @abstractmethod
    def shape(self, a: Any) -> Extents: ...

    @abstractmethod
    def dtype(self, a: Any) -> np.dtype: ...

    @abstractmethod
    def static(self, value: Any, what: str) -> Any:
        """The Python object for an argument that must be known at compile time."""

    @abstractmethod
    def size(self, value: Any, what: str) -> Expr:
        """An integer argument that goes into extents."""

    @abstractmethod
    def offset(self, value: Any, what: str) -> Expr:
        """One that goes only into the formula of `define`, `view` or `gather`. In a graph it may be an input."""

    @abstractmethod
    def sizes(self, value: Any) -> Extents:
        """One size or several, of which none may be negative."""

    @abstractmethod
    def is_sequence(self, value: Any) -> bool: ...

    @abstractmethod
    def items(self, sequence: Any) -> tuple[Any, ...]: ...

    def one_or_several(self, value: Any) -> tuple[Any, ...]:
        return self.items(value) if self.is_sequence(value) else (value,)

    def ndim(self, a: Any) -> int:
        return len(self.shape(a))

    def axis(self, axis: Any, rank: int) -> int:
        """Counted from the front."""
        known = self.static(axis, "an axis")
        if not isinstance(known, int):
            raise UnsupportedError(f"an axis cannot be a value of type {type(known).__name__}")
        return shapes.axis_in(known, rank)

    def axes(self, axes: Any, rank: int) -> tuple[int, ...]:
        """Distinct axes. None means all."""
        if axes is None:
            return tuple(range(rank))
        return shapes.axes_in([self.axis(axis, rank) for axis in self.one_or_several(axes)], rank)

    # Extents

    @abstractmethod
    def require(self, condition: Expr, message: str) -> None:
        """Fail with a ShapeError unless the condition holds."""

    @abstractmethod
    def holds(self, claim: Expr) -> bool:
        """Is `claim >= 0` certain?"""

    @abstractmethod
    def is_one(self, extent: Expr) -> bool:
        """For where the rank of a result depends on the answer."""

    # Arrays

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """A ufunc, or a primitive or a macro of the table."""

    def sized_by_data(self, routine: Callable[..., Any], /, *args: Any) -> Any:
        """Inline NumPy code whose result no graph can hold."""
        raise UnsupportedError(f"this call cannot be traced: {SIZE_FROM_DATA}")

    @abstractmethod
    def index(self, a: Any, key: tuple[Any, ...]) -> Any:
        """`a[key]`, where the key has either no arrays or one for each axis."""

    @abstractmethod
    def define(self, shape: Sequence[Expr], element: Formula) -> Any:
        """A new array of integers or booleans: `result[i] = element(i)`."""

    @abstractmethod
    def view(self, a: Any, shape: Sequence[Expr], source: IndexMap) -> Any:
        """A read-only view: `result[i] = a[source(i)]`."""

    @abstractmethod
    def gather(self, a: Any, shape: Sequence[Expr], source: IndexMap) -> Any:
        """Like `view`, but a new array."""

    @abstractmethod
    def compute(self, a: Any, operators: Callable[[Value], Value]) -> Any:
        """A new array, by graph operators on a tensor. Those of a complex array apply to each part."""

    @abstractmethod
    def each_part(self, a: Any, function: Callable[[Any], Any]) -> Any:
        """The function of a real array, or of the real and the imaginary part of a complex one."""

    @abstractmethod
    def outer(self, ufunc: np.ufunc, a: Any, b: Any) -> Any:
        """`ufunc.outer`."""

    @abstractmethod
    def contract(self, a: Any, b: Any, first: Sequence[int], second: Sequence[int]) -> Any:
        """The sum of products over these pairs of axes. The other axes of `a` come before those of `b`."""

    @abstractmethod
    def into(self, out: Any, result: Any) -> Any:
        """What a function returns, given its `out` argument."""
