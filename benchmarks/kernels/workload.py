"""A kernel together with its inputs, its sizes and the work that it does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: TINY suits the Python interpreter. The other four are PolyBench's data sets.
SIZES = ("TINY", "MINI", "SMALL", "MEDIUM", "LARGE")

#: One of `SIZES`, or a value for each of a workload's dimensions.
Size = str | tuple[int, ...]

#: Marks the loops that a Numba user would share among threads. Only parallel Numba sees anything but `range`.
prange = range


class Inputs:
    """Seeded, well-conditioned arguments of one element type."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self._generator = np.random.default_rng(0)

    def real(self, *shape: int, low: float = -1.0, high: float = 1.0) -> np.ndarray:
        return self._generator.uniform(low, high, shape).astype(self.dtype, copy=False)

    def positive(self, *shape: int) -> np.ndarray:
        return self.real(*shape, low=0.5, high=1.5)

    def integers(self, low: int, high: int, *shape: int, dtype: Any = None) -> np.ndarray:
        return self._generator.integers(low, high, shape, dtype or self.dtype)

    def output(self, *shape: int) -> np.ndarray:
        """Noise rather than zeros, so that a dropped initialization or a stray store shows."""
        return self.real(*shape) if self.dtype.kind == "f" else self.integers(0, 100, *shape)

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, self.dtype)

    def dominant(self, n: int) -> np.ndarray:
        """Diagonally dominant by rows and columns: it needs no pivoting, and either triangle is positive definite."""
        matrix = self.real(n, n) / n
        np.fill_diagonal(matrix, self.positive(n) + 1)
        return matrix


@dataclass(frozen=True)
class Workload:
    """`function` returns nothing and writes its results into its array arguments; so does `library`."""

    name: str
    function: Callable[..., None]
    #: Dimension -> its value at each of `SIZES`. `inputs`, `operations` and `elements` take these values in order.
    dimensions: dict[str, tuple[int, ...]]
    inputs: Callable[..., tuple]
    #: Arithmetic operations that the definition needs; a minimum, a maximum or a square root counts as one.
    operations: Callable[..., float]
    #: Elements touched, where that is not every element of every array.
    elements: Callable[..., float] | None = None
    dtype: str = "float64"
    polybench: bool = False
    library: Callable[..., None] | None = None
    #: Rewrites the library's results in the kernel's convention. It is not timed.
    convert_library_result: Callable[..., None] | None = None

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def has_prange(self) -> bool:
        return "prange" in self.function.__code__.co_names

    def extents(self, size: Size) -> tuple[int, ...]:
        if isinstance(size, tuple):
            return size
        return tuple(values[SIZES.index(size.upper())] for values in self.dimensions.values())

    def arguments(self, size: Size = "LARGE") -> tuple:
        """Fresh arguments, with the same values on every call."""
        return self.inputs(Inputs(np.dtype(self.dtype)), *self.extents(size))

    def flops(self, size: Size = "LARGE") -> float:
        return float(self.operations(*self.extents(size)))

    def compulsory_bytes(self, size: Size = "LARGE") -> float:
        """The traffic that no schedule avoids: each element touched moves once."""
        if self.elements:
            return float(self.elements(*self.extents(size)) * self.element_bytes)
        return float(array_bytes(self.arguments(size)))


def array_bytes(arguments: tuple) -> int:
    return sum(argument.nbytes for argument in arguments if isinstance(argument, np.ndarray))


def workload(name: str | None = None, **fields: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Record the decorated function in `REGISTERED`, and leave it a plain function."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        key = name or function.__name__
        REGISTERED[key] = Workload(key, function, **fields)
        return function

    return register


REGISTERED: dict[str, Workload] = {}
