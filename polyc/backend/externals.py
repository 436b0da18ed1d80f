"""Calls of routines that polyc does not generate: their LLVM text, and what their symbols stand for in this process.

A native routine is called directly. A Python routine's symbol is the address of a callable, which `polyc_python` in
the runtime calls with the address of 8-byte slots: one for a number, and for a window its address, its extents and
its strides in elements.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from polyc.backend.expressions import Expressions
from polyc.backend.instructions.access import Pointer
from polyc.backend.writer import Value, type_name
from polyc.ir import DType, Expr, External, NativeRoutine, Routine, Window
from polyc.ir.external.calling import call_python

#: All of memory as one buffer, which is the quickest way to view an address. A buffer cannot start at 0.
_LOWEST = 1
_MEMORY: Any = (ctypes.c_char * (1 << 62)).from_address(_LOWEST)


def array_at(address: int, shape: tuple[int, ...], dtype: np.dtype, strides: Sequence[int] | None = None) -> np.ndarray:
    """A view that keeps nothing alive. An empty one needs no valid address."""
    return np.empty(shape, dtype) if 0 in shape else np.ndarray(shape, dtype, _MEMORY, address - _LOWEST, strides)


def symbol_of(routine: Routine) -> str:
    return "polyc.external." + routine.symbol.encode().hex()


def write_native_call(code: Expressions, external: External) -> None:
    routine, writer = external.routine, code.writer
    assert isinstance(routine, NativeRoutine)
    arguments: list[Value | str] = []
    for operand in external.operands:
        if isinstance(operand, Window):
            arguments.append(str(code.address(operand.buffer, operand.first)))
            arguments += _strides(code, operand) if routine.takes_strides else []
        else:
            value = code.value(operand)
            is_short = not value.dtype.is_float and value.dtype.size < 4  # C widens these in the caller
            arguments.append(value.resize(DType.INT32) if is_short else value)
    targets = [code.address(result.buffer, result.indices) for result in external.results]
    types = [type_name(target.stored) for target in targets]
    returned = "void" if not types else types[0] if len(types) == 1 else f"{{{', '.join(types)}}}"
    call = writer.call(returned, symbol_of(routine), arguments, "nounwind")
    if not targets:
        writer.write(call)
        return
    results = writer.assign(call)
    for number, target in enumerate(targets):
        name = results if len(targets) == 1 else writer.assign(f"extractvalue {returned} {results}, {number}")
        target.store(target.from_memory(Value(writer, name, target.stored)))


def python_call(code: Expressions, external: External) -> str:
    """Fill the slots, and return the text of the call, whose result is a status."""
    writer, symbol = code.writer, symbol_of(external.routine)
    values: list[Value] = []
    for operand in external.operands:
        if isinstance(operand, Window):
            values.append(writer.value(f"ptrtoint {code.address(operand.buffer, operand.first)} to i64"))
            values += [*(code.value(extent).at_least(0) for extent in operand.extents), *_strides(code, operand)]
        else:
            values.append(code.value(operand))
    slots = writer.assign_on_entry(f"alloca [{len(values)} x i64]")
    for position, value in enumerate(values):
        slot = writer.assign(f"getelementptr i64, ptr {slots}, i64 {position}")
        Pointer(writer, slot, value.dtype, code.module.alias_tag("operands")).store(value)
    writer.declarations[symbol] = f"@{symbol} = external global i8"
    return writer.call("i32", "polyc_python", ("ptr %context", f"ptr @{symbol}", f"ptr {slots}"), "nounwind")


def _strides(code: Expressions, window: Window) -> list[Value]:
    return [code.value(code.offset(window.buffer, steps)) for steps in window.steps]


class Imports:
    """The `addresses` of the symbols of these statements. They are valid for as long as this object lives."""

    def __init__(self, externals: Iterable[External]) -> None:
        self.addresses: dict[str, int] = {}
        self._callbacks: list[_Callback] = []
        for symbol, external in {symbol_of(external.routine): external for external in externals}.items():
            if isinstance(external.routine, NativeRoutine):
                self.addresses[symbol] = external.routine.address()
            elif external.needs_python:
                self._callbacks.append(_Callback(external))
                self.addresses[symbol] = id(self._callbacks[-1])


class _Callback:
    def __init__(self, external: External) -> None:
        self._external = external
        self._starts = [0, *accumulate(map(_slot_count, external.operands))]
        self._slots = struct.Struct("@" + "".join(map(_slot_format, external.operands)))
        self._dtypes = [(x.buffer if isinstance(x, Window) else x).dtype.numpy for x in external.operands]

    def __call__(self, address: int) -> Any:
        slots = self._slots.unpack_from(_MEMORY, address - _LOWEST)
        return call_python(self._external, partial(self._operand, slots))

    def _operand(self, slots: tuple[Any, ...], position: int) -> Any:
        operand, start, dtype = self._external.operands[position], self._starts[position], self._dtypes[position]
        if not isinstance(operand, Window):
            return slots[start]
        middle = start + 1 + len(operand.extents)
        shape, steps = slots[start + 1 : middle], slots[middle : self._starts[position + 1]]
        return array_at(slots[start], shape, dtype, [step * dtype.itemsize for step in steps])


def _slot_count(operand: Expr | Window) -> int:
    return 1 + 2 * len(operand.extents) if isinstance(operand, Window) else 1


def _slot_format(operand: Expr | Window) -> str:
    if isinstance(operand, Window):
        return "q" * _slot_count(operand)
    return operand.dtype.numpy.char + "x" * (8 - operand.dtype.size)
