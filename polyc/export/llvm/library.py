"""Several routines as one object file, in which only their C functions can be seen."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from polyc.errors import InternalError, PolycError, UnsupportedError
from polyc.export.interface import ALIGNMENT, Routine
from polyc.export.llvm import entries, host
from polyc.hardware import Machine
from polyc.ir import Function

#: Code reaches its data by 32-bit offsets.
_MOST_CONSTANT_BYTES = (1 << 31) - (1 << 27)


@dataclass(frozen=True)
class Library:
    """`name` is the stem of the symbols that belong to the library as a whole. `threads` is the most that it uses."""

    name: str
    routines: tuple[Routine, ...]
    threads: int | None = None

    def __post_init__(self) -> None:
        for symbol in self.symbols:
            if self.symbols.count(symbol) > 1:
                raise PolycError(f"the library would have two functions named {symbol}")
            if symbol == "main" or _is_in_c_library(symbol):
                raise PolycError(f"a function named {symbol} would replace the C library's own; give it a prefix")
        if sum(routine.constants.size for routine in self.routines) > _MOST_CONSTANT_BYTES:
            raise UnsupportedError("a library can hold at most 1.8 GiB of constants; pass the largest as inputs")

    @property
    def is_threaded(self) -> bool:
        return self.threads != 1

    @property
    def symbols(self) -> list[str]:
        return [
            *(name for routine in self.routines for name in entries.c_functions(routine)),
            f"{self.name}_set_threads",
        ]

    def texts(self, lowered: Sequence[Sequence[Function]], machine: Machine) -> list[str]:
        """The LLVM modules, given the final form of every call's function."""
        texts = [*host.support_texts(machine, self.is_threaded), entries.thread_setter(self.symbols[-1], machine)]
        for routine, functions in zip(self.routines, lowered, strict=True):
            texts += entries.routine_texts(routine, functions, machine, self.threads)
        return texts

    def with_constants(self, image: bytes) -> bytearray:
        """The object file, with the constants in the room that was left for them. As text they would be far larger."""
        filled = bytearray(image)
        for routine in (routine for routine in self.routines if routine.constants.size):
            marker = entries.constants_marker(routine)
            if image.count(marker) != 1:
                raise InternalError(f"the place of the constants of {routine.name} cannot be found")
            start = image.index(marker) + ALIGNMENT
            for offset, array in routine.constants.arrays:
                filled[start + offset : start + offset + array.nbytes] = np.asarray(array).tobytes()
        return filled


def _is_in_c_library(symbol: str) -> bool:
    with suppress(OSError):
        return hasattr(ctypes.CDLL("libm.so.6"), symbol)  # the search goes on into libc
    return False
