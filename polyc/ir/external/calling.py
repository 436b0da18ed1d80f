"""Calling a routine from Python, given numbers and a view of each window. The interpreter and kernels share this."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Generator, Sequence
from types import GeneratorType
from typing import Any

import numpy as np

from polyc.ir.external.nodes import External, NativeRoutine, PythonRoutine, Window
from polyc.ir.types import DType

#: Given the position of an operand: its number, or a view of its window.
Operands = Callable[[int], Any]


def call_python(external: External, operand: Operands) -> Generator[Any, None, None] | None:
    """Returns the generator to close when the kernel ends, if there is one.

    The routine gets copies, and no view is kept in a variable: a traceback may outlive the kernel's memory.
    """
    assert isinstance(external.routine, PythonRoutine)
    inputs, written = [], []
    for position, declared in enumerate(external.operands):
        if not isinstance(declared, Window):
            inputs.append(operand(position))
            continue
        if declared.reads:
            inputs.append(operand(position).copy())
        if declared.writes:
            written.append(position)
    outcome = external.routine.function(*inputs)
    is_open = isinstance(outcome, GeneratorType)
    for position, value in zip(written, next(outcome) if is_open else outcome or (), strict=True):
        operand(position)[...] = value
    return outcome if is_open else None


def call_native(external: External, operands: Sequence[Any]) -> list[Any]:
    """Returns the results."""
    routine = external.routine
    assert isinstance(routine, NativeRoutine)
    arguments: list[Any] = []
    for declared, value in zip(external.operands, operands):
        if isinstance(declared, Window):
            strides = value.strides if routine.takes_strides else ()
            arguments += [ctypes.c_void_p(value.ctypes.data), *(ctypes.c_int64(s // value.itemsize) for s in strides)]
        else:
            arguments.append(_c_type(declared.dtype)(value))
    fields = [(f"result{number}", _c_type(result.buffer.dtype)) for number, result in enumerate(external.results)]
    returned = type("Results", (ctypes.Structure,), {"_fields_": fields}) if fields else None
    results = ctypes.CFUNCTYPE(returned, *map(type, arguments))(routine.address())(*arguments)
    return [getattr(results, name) for name, _ in fields]


def _c_type(dtype: DType) -> Any:
    return np.ctypeslib.as_ctypes_type(dtype.numpy)
