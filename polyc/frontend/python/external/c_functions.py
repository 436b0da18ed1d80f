"""C functions that compiled code can call: those of the C library, and ctypes function pointers."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.scalars.conversions import as_real, cast
from polyc.frontend.python.state.values import Number, Shape, describe, parts, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import BOOL, INDEX, DType, Expr, NativeRoutine

F64 = DType.FLOAT64


@dataclass(frozen=True)
class Intrinsic:
    """A function that compiled code can call, given by its handler. It has no meaning in plain Python."""

    handler: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        raise TypeError("only compiled code can call this")


def c_function(
    name: str,
    address: Callable[[], int],
    parameters: Sequence[DType | None],
    results: Sequence[DType],
    effects: tuple[str, ...] = (),
    cycles: int = 40,
    symbol: str | None = None,
) -> Intrinsic:
    """A parameter without a dtype is a whole array of one axis, which the function may change.

    Its results are Python numbers, in a tuple unless there is one.
    """
    routine = NativeRoutine(name, symbol or name, effects, address=address)

    def handler(ws: Workspace, /, *args: Any) -> Any:
        if len(args) != len(parameters):
            refuse(f"{name} takes {len(parameters)} arguments, not {len(args)}")
        operands = [Changed(x, True) if dtype is None else _argument(x, dtype) for x, dtype in zip(args, parameters)]
        values = tuple(map(_python_number, call_routine(ws, routine, operands, results, cycles)))
        return values[0] if len(values) == 1 else values or None

    return Intrinsic(handler)


def _argument(value: Any, dtype: DType) -> Number:
    number = as_real(value, "the argument of a C function")
    if number.dtype.is_float and not dtype.is_float:
        refuse(f"the argument of this C function must be an integer, not {describe(number)}")
    return Number(cast(number.expr, dtype))


def _python_number(number: Number) -> Number:
    dtype = F64 if number.dtype.is_float else number.dtype if number.dtype in (BOOL, DType.UINT64) else INDEX
    return Number(cast(number.expr, dtype), weak=True)


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _library(path: str | None) -> ctypes.CDLL:
    return ctypes.CDLL(path)


@dataclass(frozen=True)
class Exported:
    """Finds a function by its name: in an extension module that has been imported, or else in the process."""

    name: str
    module: str | None = None

    def __call__(self) -> int:
        return address_of(getattr(_library(self.module and sys.modules[self.module].__file__), self.name))


def libm(name: str, parameters: Sequence[DType] = (F64,), results: Sequence[DType] = (F64,)) -> Intrinsic:
    """The very function that Python and NumPy call, to the last bit."""
    return c_function(name, Exported(name), parameters, results)


def pointer_handler(pointer: Any, address: Callable[[], int] | None = None) -> Callable[..., Any]:
    """For a ctypes function. Unless it is a pure one with a known `address`, its calls keep their order."""

    def handler(ws: Workspace, /, *args: Any) -> Any:
        name = getattr(pointer, "__name__", "ctypes_function")
        look_up = partial(ws.parameters.look_up, pointer, is_attribute=True)
        argtypes, restype, errcheck = map(look_up, ("argtypes", "restype", "errcheck"))
        if argtypes is None or errcheck or pointer._flags_ & ~ctypes._FUNCFLAG_CDECL or not pointer:  # type: ignore[attr-defined]
            refuse(f"{name} must be a plain C function with argtypes; make it with ctypes.CFUNCTYPE")
        parameters, results = list(map(_dtype, argtypes)), [] if restype is None else [_dtype(restype)]
        effects = () if address else ("the state of C code",)
        find, symbol = address or partial(address_of, pointer), ws.builder.name(f"${name}")
        return c_function(name, find, parameters, results, effects, symbol=symbol).handler(ws, *args)

    return handler


def _dtype(c_type: Any) -> DType:
    if getattr(c_type, "_type_", None) not in tuple("?bBhHiIlLqQfd"):
        refuse(f"a C function can take and return only numbers, not {c_type.__name__}")
    return DType.of(np.dtype(c_type))


def fill(ws: Workspace, target: Any, shape: Shape, element: Callable[[list[Expr]], Any]) -> None:
    """Set the elements of an array one at a time, in C order. `element` may write statements of its own."""
    with ExitStack() as loops:
        at: list[Expr] = [loops.enter_context(ws.loop(f"ax{axis}", extent)) for axis, extent in enumerate(shape)]
        for part, number in zip(parts(target), parts(element(at))):
            ws.write(part.at(at), cast(number.expr, part.dtype))
