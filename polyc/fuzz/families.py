"""The parts from which a family of similar programs is put together, on data with every awkward value."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from polyc.fuzz.cases import Array, Values
from polyc.fuzz.drafts import Draft

T = TypeVar("T")


class FamilyWriter:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._line, self._block, self._chance = draft.line, draft.block, draft.chance
        draft.halo, draft.brittle = 0, False

    def _jump(self, value: str, probability: float) -> None:
        if self._chance(probability):
            with self._block(f"if {self._test(value)}"):
                self._line(self._pick("break", "continue"))

    def _test(self, value: str) -> str:
        return f"{value} {self._pick('<', '>', '>')} {self._draft.threshold()}"

    def _maybe(self, header: str, probability: float) -> AbstractContextManager[None]:
        return self._block(header) if self._chance(probability) else nullcontext()

    def _span(self, size: str) -> str:
        return f"range({self._pick(*[size] * 6, f'1, {size}', f'{size} - 1', f'{size} - 1, -1, -1', f'1, {size}, 2')})"

    def _data(self, axes: str) -> str:
        return self._array(axes, self._draft.dtype, self._pick("usual", "extreme"))

    def _positions(self, axes: str, along: str) -> str:
        return self._array(axes, self._pick("int32", "int64"), self._pick("usual", "extreme"), along)

    def _array(
        self, axes: str, dtype: str, values: Values = "usual", index: str | None = None, flat: bool = False
    ) -> str:
        name = f"{'P' if index else 'A'}{len(self._draft.arrays)}"
        self._draft.arrays.append(Array(name, dtype, axes, index=index, values=values, flat=flat))
        return name

    def _pick(self, *options: T) -> T:
        return self._draft.random.choice(options)
