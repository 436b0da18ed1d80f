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

    def pixels(self, *shape: int) -> np.ndarray:
        return self.integers(0, 256, *shape, dtype=np.uint8)

    def indices(self, bound: int, *shape: int) -> np.ndarray:
        return self.integers(0, bound, *shape, dtype=np.int64)

    def sparse_rows(self, n: int, longest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row starts, columns and values of an n by n matrix whose rows hold 1 to `longest` entries."""
        starts = np.append(0, np.cumsum(1 + self.indices(longest, n))).astype(np.int32)
        return starts, self.integers(0, n, starts[-1], dtype=np.int32), self.real(starts[-1])

    def zeros(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, self.dtype)

    def dominant(self, n: int) -> np.ndarray:
        """Diagonally dominant by rows and columns: it needs no pivoting, and either triangle is positive definite."""
        matrix = self.real(n, n) / n
        np.fill_diagonal(matrix, self.positive(n) + 1)
        return matrix


@dataclass(frozen=True)
class Tool:
    """What a specialist would use for a job."""

    name: str
    #: Takes the threads and the job's arguments, does whatever a user would do only once, and returns the call to time.
    prepare: Callable[..., Callable[[], object]]
    #: The call returns the last argument's new value, as anything that NumPy can convert, instead of writing it.
    returns_result: bool = False
    #: The calling thread only waits, so `spread_threads` would leave its CPU idle.
    has_own_pool: bool = False


@dataclass(frozen=True)
class Workload:
    """`function` returns nothing and writes its results into its array arguments; so does `library`."""

    name: str
    function: Callable[..., None]
    #: Dimension -> its value at each of `SIZES`. `inputs`, `operations` and `elements` take these values in order.
    dimensions: dict[str, tuple[int, ...]]
    inputs: Callable[..., tuple]
    #: Arithmetic operations that the definition needs; a minimum, a maximum or a square root counts as one.
    operations: Callable[..., float] | None = None
    #: Elements touched, where that is not every element of every array.
    elements: Callable[..., float] | None = None
    dtype: str = "float64"
    polybench: bool = False
    library: Callable[..., None] | None = None
    #: Rewrites the library's results in the kernel's convention. It is not timed.
    convert_library_result: Callable[..., None] | None = None
    #: Competes in the place of `library`, which is then only the reference.
    tool: Tool | None = None
    #: By how much an integer result may be off: 1 for pixels that are rounded from inexact values.
    levels: int = 0
    #: polyc meets these sizes first, so that the kernel which is timed has symbolic ones.
    earlier_sizes: tuple[Size, ...] = ()

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def suits_parallel_numba(self) -> bool:
        """It has a `prange`, or it is whole-array code, which Numba shares among threads unasked."""
        names = self.function.__code__.co_names
        return "prange" in names or "range" not in names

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


REGISTERED: dict[str, Workload] = {}


def workload(
    name: str | None = None, registry: dict[str, Workload] = REGISTERED, **fields: Any
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Record the decorated function in `registry`, and leave it a plain function."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        key = name or function.__name__
        registry[key] = Workload(key, function, **fields)
        return function

    return register


def up_to(tiny: int, large: int) -> tuple[int, ...]:
    """A dimension's value at each of `SIZES`, in geometric progression."""
    return tuple(round(value) for value in np.geomspace(tiny, large, len(SIZES)))
