"""Buffers, and the expressions that read memory, choose, fail or move lanes. Arithmetic is in `polyc.ir.algebra`.

Every expression has a `dtype` and a number of `lanes`. Front ends and the polyhedral core use one lane only; the
vector passes bring in the rest. There are no implicit conversions. The constructors here check and fold nothing:
use `polyc.ir.build`, or the arithmetic operators, which call it.
"""

from __future__ import annotations

import operator
from enum import IntEnum

from polyc.ir.algebra import Const, Expr
from polyc.ir.node import Interned, Node, node
from polyc.ir.types import INDEX, DType
from polyc.source import NOWHERE, Location


class Status(IntEnum):
    """How a kernel ends. The numbers are part of the C interface of exported kernels."""

    OK = 0
    INDEX = 1
    ZERO_DIVISION = 2
    SHAPE = 3
    VALUE = 4
    ASSERTION = 5
    OVERFLOW = 6
    MEMORY = 7
    CANCELLED = 8
    CPU = 9
    UNBOUND = 10
    RECURSION = 11


@node
class Fault(Node):
    """A way to fail at run time. The kernel stops, and what it wrote is unspecified."""

    status: Status
    message: str
    location: Location = NOWHERE


@node
class Buffer(Interned):
    """An array, or with no dimensions a mutable scalar. Its name is unique in its function.

    `strides` count elements, and None means C order. Buffers never overlap, unless they name the same `overlap`
    group. `label` is what the user calls it, where that differs from the name. A local buffer with several
    `lanes` holds a whole vector in each element.
    """

    name: str
    dtype: DType
    shape: tuple[Expr, ...] = ()
    strides: tuple[Expr, ...] | None = None
    overlap: str | None = None
    label: str = ""
    lanes: int = 1

    def __getitem__(self, indices: Expr | int | tuple[Expr | int, ...]) -> Load:
        indices = indices if isinstance(indices, tuple) else (indices,)
        return Load(self, tuple(i if isinstance(i, Expr) else Const(operator.index(i)) for i in indices))

    __iter__ = None


@node
class Load(Expr):
    """One element. Each index lies in [0, extent): whoever cannot prove that wraps it in a `Guard`."""

    buffer: Buffer
    indices: tuple[Expr, ...] = ()

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.buffer.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return self.buffer.lanes


@node
class Select(Expr):
    """`then if condition else otherwise`, on a one-lane condition. Only the chosen arm loads or fails."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.then.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return self.then.lanes


@node
class Guard(Expr):
    """`value`, evaluated after the one-lane `condition` has held. If it does not, the kernel fails."""

    condition: Expr
    value: Expr
    fault: Fault

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.value.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return self.value.lanes


@node
class Broadcast(Expr):
    """A one-lane value in every lane."""

    value: Expr
    lanes: int

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.value.dtype


@node
class Iota(Expr):
    """The vector 0, 1, ..., lanes - 1."""

    lanes: int
    dtype: DType = INDEX


@node
class Shuffle(Expr):
    """The lanes `picks` of the sources laid end to end. One pick extracts a scalar; scalar sources build a vector."""

    sources: tuple[Expr, ...]
    picks: tuple[int, ...]

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.sources[0].dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return len(self.picks)


@node
class Reduce(Expr):
    """All lanes of `value` combined by one of `REDUCTIONS`, in a fixed but unspecified order."""

    name: str
    value: Expr

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.value.dtype

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return 1


@node
class Address(Expr):
    """The byte at which `buffer[indices]` lies, in bounds or not. It is for aligning: no result may depend on it."""

    buffer: Buffer
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return INDEX

    @property
    def lanes(self) -> int:  # type: ignore[override]
        return 1


@node
class VectorLoad(Expr):
    """Lane l reads `step * l` elements past `buffer[indices]`; a `step` with lanes gives each lane's offset itself.

    A lane whose `mask` is false touches no memory, may lie out of bounds (the indices too), and reads as zero.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    step: Expr
    lanes: int
    mask: Expr | None = None

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.buffer.dtype
