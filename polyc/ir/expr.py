"""Expressions, and the buffers that they read.

Every expression has a `dtype` and a number of `lanes`. Front ends and the polyhedral core use one lane only; the
vector passes bring in the rest. There are no implicit conversions. The constructors here check and fold nothing:
use `polyc.ir.build`, or the arithmetic operators, which call it.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

from polyc.ir.node import Node, node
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


@node
class Fault(Node):
    """A way to fail at run time. The kernel stops, and what it wrote is unspecified."""

    status: Status
    message: str
    location: Location = NOWHERE


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: Expr, other: Expr | float) -> Expr:
        return build.op(name, other, self) if reflected else build.op(name, self, other)

    return method


class Expr(Node):
    __slots__ = ()
    dtype: DType
    lanes: int

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __and__, __or__ = _operator("and"), _operator("or")

    def __neg__(self) -> Expr:
        return build.op("neg", self)

    def __invert__(self) -> Expr:
        return build.op("not", self)


@node
class Buffer(Node):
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
        return Load(self, tuple(map(build.index, indices)))

    __iter__ = None


@node
class Const(Expr):
    """A number, the same in every lane."""

    value: bool | int | float
    dtype: DType = INDEX
    lanes: int = 1

    def _key(self) -> Any:
        # As text, NaN equals itself and the two zeros differ.
        return (repr(self.value) if self.dtype.is_float else self.value), self.dtype, self.lanes


@node
class Var(Expr):
    """An immutable value: a scalar parameter, a size, a loop counter, or what a `Let` binds."""

    name: str
    dtype: DType = INDEX
    lanes: int = 1


@node
class Op(Expr):
    """An operation of `polyc.ir.operations`, lane by lane."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType
    lanes: int = 1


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


from polyc.ir import build  # noqa: E402 - the operators above and the constructors there need each other
