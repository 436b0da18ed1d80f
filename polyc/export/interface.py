"""What an exported function looks like from C, and what it runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from polyc.ir import Buffer, Check, DType, Expr, Function, Var, build

#: The addresses of the memory for intermediates, and of the constants. Arguments of calls may use them.
ARENA, CONSTANTS = Var("polyc_arena"), Var("polyc_constants")
ALIGNMENT = 64


@dataclass(frozen=True)
class Parameter:
    """One argument of the C function. `name` is its name there. A complex array has a last axis of extent 2."""

    name: str
    role: Literal["size", "scalar", "array", "result"]
    subject: Var | Buffer
    is_written: bool = False
    is_complex: bool = False
    #: Is the first axis the contiguous one?
    is_column_major: bool = False
    #: What the user calls it, which C may not allow.
    source_name: str = ""

    @property
    def dtype(self) -> DType:
        return self.subject.dtype

    @property
    def var(self) -> Var:
        """The value that is passed: for an array, its address."""
        return self.subject if isinstance(self.subject, Var) else address_of(self.subject)

    @property
    def axes(self) -> tuple[tuple[Expr, Expr], ...]:
        """The extent and the stride of each axis, in whole numbers even if they are complex."""
        assert isinstance(self.subject, Buffer)
        axes = tuple(zip(self.subject.shape, build.strides(self.subject)))
        return tuple((extent, stride // 2) for extent, stride in axes[:-1]) if self.is_complex else axes


@dataclass(frozen=True)
class Call:
    """One run of a kernel, with a value or an address for each of its parameters. It is made if `condition` holds.

    A call `is_marginal` if it serves only sizes too small to be worth a schedule.
    """

    function: Function
    arguments: tuple[Expr, ...]
    condition: Expr = build.TRUE
    is_marginal: bool = False


@dataclass
class Constants:
    """Arrays that go into the library."""

    arrays: list[tuple[int, np.ndarray]] = field(default_factory=list)
    size: int = 0

    def add(self, array: np.ndarray) -> Expr:
        """The address that the elements will have, in C order."""
        for offset, known in self.arrays:
            if known is array:
                return CONSTANTS + offset
        self.arrays.append((self.size, array))
        address = CONSTANTS + self.size
        self.size += -(-array.nbytes // ALIGNMENT) * ALIGNMENT
        return address


@dataclass(frozen=True)
class Routine:
    """An exported function. It makes its `checks`, works out its `definitions` in order, and then makes its calls."""

    name: str
    parameters: tuple[Parameter, ...]
    calls: tuple[Call, ...]
    checks: tuple[Check, ...] = ()
    definitions: tuple[tuple[Var, Expr], ...] = ()
    arena_bytes: Expr = build.ZERO
    constants: Constants = field(default_factory=Constants)
    summary: str = ""

    @property
    def numbers(self) -> tuple[Parameter, ...]:
        return tuple(parameter for parameter in self.parameters if isinstance(parameter.subject, Var))


def address_of(buffer: Buffer) -> Var:
    return Var(f"&{buffer.name}")


def aligned(size: Expr) -> Expr:
    return (size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def passed(params: Iterable[Var | Buffer]) -> tuple[Expr, ...]:
    """The arguments that hand a routine's own parameters on to a kernel."""
    return tuple(param if isinstance(param, Var) else address_of(param) for param in params)
