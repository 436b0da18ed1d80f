"""What the generators of programs share: chance, the arrays so far, and a count of the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from random import Random
from typing import TypeVar

from polyc.fuzz.cases import Array

T = TypeVar("T")

_FLOATS = ("float64", "float64", "float32")
_INTEGERS = ("int64", "int64", "int32", "int16", "uint8", "uint32")


class Draft:
    """A program being written. A `plain` one keeps to what means the same in C.

    A `brittle` one avoids sums and math functions, and feeds its results to operations that magnify a last bit.
    """

    def __init__(self, random: Random, plain: bool = False) -> None:
        self.random = random
        self.plain = plain
        self.is_float = plain or self.chance(0.65)
        self.dtype = random.choice(_FLOATS if self.is_float else _INTEGERS)
        self.brittle = self.is_float and self.chance(0.4)
        #: Neither 1/49 nor a tenth is a float, so their multiples land on either side of a whole number.
        self.grid = random.choice((49.0, 0.1, 3.0, 255.0, 0.35))
        self.halo = random.choice((0, 0, 2, 2, 3))
        self.arrays: list[Array] = []
        self.lines: list[str] = []
        #: For each statement, the sizes whose product is the number of times that it runs, and a further factor.
        self.work: list[tuple[str, int]] = []
        self._depth = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def weighted(self, options: Mapping[Callable[..., T], float]) -> Callable[..., T]:
        return self.random.choices(list(options), list(options.values()))[0]

    def constant(self) -> str:
        if self.brittle:
            return self.random.choice((str(self.grid), "0.3", "1.7", "7.0"))
        return self.random.choice(("0.5", "0.25", "0.75", "1.5", "0.3") if self.is_float else ("1", "2", "3", "7"))

    def threshold(self) -> str:
        """A number to compare data with, which no exact sum of constants is likely to equal; or, if brittle, a tie."""
        if self.brittle:
            return str(self.grid * self.random.randint(0, 8))
        return self.random.choice(("0.3137", "0.6211")) if self.is_float else self.random.choice(("3", "6"))

    def brittle_forms(self, a: str, b: str) -> list[str]:
        """Expressions, of scalars or of arrays, that are plainly wrong after a fused product or a reciprocal."""
        factor = self.constant()
        return [
            f"({a} * {b} - {b} * {a})",
            f"np.sqrt({a} * {factor} - {factor} * {a})",
            f"({a} * {a} - {b} * {b})",
            f"({a} / {self.grid})",
            f"({b} * {a} / {b})",
            f"np.floor({a} / {self.grid})",
            f"np.floor({a} * {factor} + {b})",
        ]

    def array(self, axes: str, reuse: float = 0.6, index: str | None = None) -> str:
        """The name of an array with these axes, old or new."""
        known = [array.name for array in self.arrays if (array.axes, array.index) == (axes, index)]
        if known and self.chance(reuse):
            return self.random.choice(known)
        # NumPy stores from one dtype into another only within a kind.
        akin = [dtype for dtype in (*_FLOATS, *_INTEGERS) if dtype[0] == self.dtype[0]]
        dtype = self.random.choice(akin) if not self.plain and self.chance(0.1) else self.dtype
        name = f"{'P' if index else 'A'}{len(self.arrays)}"
        self.arrays.append(Array(name, "int32" if index else dtype, axes, index=index))
        return name

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1
