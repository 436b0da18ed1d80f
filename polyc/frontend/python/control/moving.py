"""A loop's variable that holds another array or container in each round. Cells carry the columns of its form.

    x = x[1:]      ->      start, extent = start + 1, extent - 1

Nothing is copied, so the arrays keep their aliases. One that is made inside the loop is made on the heap.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from polyc.frontend.forms import ArrayForm, Form, Mismatch
from polyc.frontend.python.control.merging import Irreconcilable
from polyc.frontend.python.heap.blocks import escape
from polyc.frontend.python.heap.packing import form_of, is_strided, pack, unpack
from polyc.frontend.python.heap.rows import unite
from polyc.frontend.python.state.values import Array, Container, Path
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Expr, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import free_vars


@dataclass(frozen=True)
class Moving:
    """The place of such a variable. `entry` is its value before the loop, or None if that is of another kind."""

    form: Form
    entry: Any


def is_on_heap(value: Any) -> bool:
    return isinstance(value, Container) or any(isinstance(buffer, HeapBuffer) for buffer in value.buffers)


class Mover:
    """For one loop. The local buffers from `first_local` on are made inside it."""

    def __init__(self, ws: Workspace, first_local: int) -> None:
        self._ws = ws
        self._first_local = first_local
        self._cells: dict[tuple[Path, int], Buffer] = {}

    def widened(self, place: Any, end: Any) -> Moving:
        """The place that holds what this one does, and the value at the end of a round."""
        ws, entry = self._ws, place.entry if isinstance(place, Moving) else place
        if isinstance(entry, Container) and isinstance(end, Container) and unite([entry, end]):
            return Moving(entry.kind, entry)
        arrays = [end] if entry is None else [entry, end]
        if not all(isinstance(x, Array) and not x.container and is_strided(x) for x in arrays):
            raise Irreconcilable(entry, end)
        outer = set(free_vars(() if entry is None else (entry.element, *entry.shape))) - ws.hidden

        def is_fixed(term: Expr) -> bool:
            return outer.issuperset(free_vars(term)) or ws.prover.is_parametric(term)

        try:
            form = (place.form if isinstance(place, Moving) else form_of(arrays[0], is_fixed)).joined(
                form_of(end, is_fixed)
            )
        except Mismatch:
            raise Irreconcilable(entry, end) from None
        assert isinstance(form, ArrayForm)
        homes = [home.buffer for home in form.homes]
        is_inner = any(ws.locals.get(buffer, -1) >= self._first_local for buffer in homes)
        if is_inner or any(isinstance(buffer, HeapBuffer) for buffer in homes):
            escape(ws, homes)  # With all of them on the heap, an access need not choose among homes.
        if is_inner:
            raise Irreconcilable(entry, end)
        return Moving(form, entry)

    def value(self, path: Path, place: Moving) -> Any:
        self._ws.epoch += 1
        return unpack(self._ws, place.form, (self.cell(path, n)[()] for n in range(len(place.form.columns))))

    def store(self, path: Path, place: Moving, value: Any) -> None:
        for number, column in enumerate(pack(place.form, value)):
            self._ws.store(self.cell(path, number), column)

    def clear(self, path: Path, place: Moving) -> None:
        """The variable holds something else, so its cells must name no block."""
        for number in range(len(place.form.columns)):
            self._ws.store(self.cell(path, number), build.ZERO)

    def cell(self, path: Path, number: int) -> Buffer:
        if (path, number) not in self._cells:
            self._cells[path, number] = self._ws.buffer("_".join(map(str, path)), INDEX)
        return self._cells[path, number]
