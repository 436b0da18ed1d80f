"""Calls of routines that polyc does not generate, on the values of a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polyc.frontend.python.state.draft import Call, Part, Written
from polyc.frontend.python.state.values import Array, Number, axis_vars, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Buffer, DType, Expr, Fault, Load, NativeRoutine, PythonRoutine, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, is_pure


class Changed(NamedTuple):
    """An array that a routine writes, and perhaps reads."""

    array: Array
    is_read: bool = False


def call_routine(
    ws: Workspace,
    routine: NativeRoutine | PythonRoutine,
    operands: Sequence[Number | Array | Changed],
    results: Sequence[DType] = (),
    cycles: Expr | int = 20,
    fault: Fault | None = None,
) -> list[Number]:
    """Write the call, and return its results. An array that is no evenly spaced window is passed by way of a copy."""
    passed: list[Expr] = []
    copies: list[tuple[Array, Array]] = []
    for operand in operands:
        if isinstance(operand, Number):
            passed.append(operand.expr)
            continue
        array, reads = operand if isinstance(operand, Changed) else (operand, True)
        window = array if _is_window(array) else ws.copy_of(array)
        if isinstance(operand, Changed) and window is not array:
            copies.append((array, window))
        assert isinstance(window.element, Load)
        passed.append(Part(window.element, window.shape, reads, isinstance(operand, Changed)))
    cells = [Part(ws.buffer("result", dtype)[()], (), False, True) for dtype in results]
    ws.emit(Call(ws.location, routine, tuple(passed), tuple(cells), build.index(cycles), fault))
    for part in (*passed, *cells):
        if isinstance(part, Part) and part.writes:
            note_write(ws, part)
    for array, copy in copies:
        if not isinstance(array.element, Load):
            refuse(f"{routine.name} cannot change an array that is chosen by a condition")
        ws.write(array.element, copy.element, array.shape)
    return [Number(cell.element) for cell in cells]


def note_write(ws: Workspace, part: Part) -> None:
    ws.require_writable(part.element.buffer)
    ws.epoch += 1
    ws.emit(Written(ws.location, part.element, unknown(part.dtype), part.extents, ws.facts))


def unknown(dtype: DType) -> Load:
    """A value that nothing is known of, for a `Written`."""
    return Buffer("@unknown", dtype, (build.ONE,))[0]


def _is_window(array: Array) -> bool:
    if not isinstance(array.element, Load) or not all(map(is_pure, (*array.element.indices, *array.shape))):
        return False
    axes = set(axis_vars(len(array.shape)))
    atoms = (atom for index in array.element.indices for atom in linear(index).terms)
    return all(atom in axes or axes.isdisjoint(free_vars(atom)) for atom in atoms)
