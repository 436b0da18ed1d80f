"""One trial: a program, its arguments, and the way to compile it."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Literal

#: Python loops, those that data steer, that polyc rewrites or that use containers, NumPy expressions, a C region,
#: or a traced graph.
Kind = Literal["loops", "irregular", "idioms", "containers", "numpy", "c", "graph"]
KINDS: tuple[Kind, ...] = ("loops", "irregular", "idioms", "containers", "numpy", "c", "graph")
LOOP_KINDS: tuple[Kind, ...] = ("loops", "irregular", "idioms", "containers", "c")

#: Extreme values are the ends of an integer type, floats that are zero or not finite, and positions from the end.
Values = Literal["usual", "extreme", "ascending"]

#: An axis of an array is named for its size, or is a digit: a number of channels, which has no halo.
SIZE_NAMES = "nmp"


@dataclass(frozen=True)
class Array:
    """An argument. Each axis is longer than its size by the case's `halo`.

    One that `shares` the memory of another starts `shift` elements after it. An `index` array holds positions along
    an axis of that size. A `flat` one has all its axes in one.
    """

    name: str
    dtype: str
    axes: str
    layout: Literal["C", "F", "padded", "stepped", "reversed"] = "C"
    shares: str | None = None
    shift: int = 0
    index: str | None = None
    values: Values = "usual"
    flat: bool = False


@dataclass(frozen=True)
class Case:
    """`body` is that of a function of the arrays, and in a case with loops of the sizes before them.

    `steps` is the number of random steps to schedule it by, or None to let polyc choose. `cramped` asks for a machine
    with tiny caches and cheap threads, on which small programs get the tiles, packing and threads of large ones.
    With a `grid`, floats are small whole multiples of it, so that ties and whole quotients are common.
    """

    seed: int
    kind: Kind
    body: str
    arrays: tuple[Array, ...]
    sizes: tuple[int, int, int]
    halo: int = 0
    strict: bool = False
    symbolic: bool = False
    steps: int | None = None
    threads: int = 1
    cramped: bool = False
    cpu: str | None = None
    vector_bits: int | None = None
    fastmath: bool = False
    grid: float | None = None

    @property
    def size_arguments(self) -> dict[str, int]:
        return dict(zip(SIZE_NAMES, self.sizes)) if self.kind in LOOP_KINDS else {}

    @property
    def source(self) -> str:
        parameters = ", ".join([*self.size_arguments, *(array.name for array in self.arrays)])
        return f"def kernel({parameters}):\n" + "".join(f"    {line}\n" for line in self.body.splitlines())

    def size(self, name: str) -> int:
        return int(name) if name.isdigit() else self.sizes[SIZE_NAMES.index(name)]

    def shape(self, array: Array) -> tuple[int, ...]:
        extents = tuple(self.size(axis) + self.halo * axis.isalpha() for axis in array.axes)
        return (prod(extents),) if array.flat else extents
