"""The case for a seed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from random import Random
from typing import Any

from polyc.backend import target
from polyc.fuzz.cases import KINDS, LOOP_KINDS, SIZE_NAMES, Array, Case, Kind
from polyc.fuzz.containers import ContainerWriter
from polyc.fuzz.drafts import Draft
from polyc.fuzz.expressions import ExpressionWriter
from polyc.fuzz.idioms import IdiomWriter
from polyc.fuzz.irregular import IrregularWriter
from polyc.fuzz.loops import LoopWriter

_WEIGHTS = {"loops": 5, "irregular": 3, "idioms": 3, "containers": 1.5, "numpy": 2.5, "c": 1, "graph": 1.5}
#: Statements that the reference may run, one at a time in CPython, or as elements of whole arrays in NumPy.
_BUDGETS = {"loops": 25_000, "irregular": 100_000, "idioms": 100_000, "containers": 25_000, "c": 25_000}
_BUDGETS |= {"numpy": 2_000_000, "graph": 2_000_000}
_FAMILIES: dict[str, type[IrregularWriter | IdiomWriter]] = {"irregular": IrregularWriter, "idioms": IdiomWriter}
_LEVELS = ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4", "generic")


def generate(seed: int, kinds: Sequence[Kind] = KINDS) -> Case:
    random = Random(seed)
    (kind,) = random.choices(kinds, [_WEIGHTS[kind] for kind in kinds])
    draft, has_loops = Draft(random, plain=kind == "c"), kind in LOOP_KINDS
    if kind in _FAMILIES:
        _FAMILIES[kind](draft).program()
    elif kind == "containers":
        ContainerWriter(draft).program()
    else:
        (LoopWriter(draft) if has_loops else ExpressionWriter(draft, pure=kind == "graph")).program()
    body = "\n".join(draft.lines)
    arrays = [array for array in draft.arrays if re.search(rf"\b{array.name}\b", body)]
    is_delicate = draft.brittle or kind in _FAMILIES
    mode = random.choices(("strict", "default", "fastmath"), (1, 9, 0) if is_delicate else (3, 5, 2))[0]
    return Case(
        seed,
        kind,
        body,
        tuple(arrays if kind == "c" else _scattered(draft, arrays)),
        _sizes(draft, _BUDGETS[kind], random.choice((1, 1, 8, 40)) if kind in _FAMILIES else 1),
        draft.halo,
        strict=mode == "strict",
        fastmath=mode == "fastmath",
        grid=draft.grid if draft.brittle and draft.chance(0.7) else None,
        symbolic=kind != "graph" and draft.chance(0.3),
        steps=random.randint(1, 6) if kind != "graph" and draft.chance(0.35) else None,
        threads=random.choice((1, 2, 2, 3, 4)),
        cramped=draft.chance(0.7),
        vector_bits=random.choice((None, None, 128, 512)),
        cpu=random.choice(_runnable_levels()) if draft.chance(0.25) else None,
    )


def _sizes(draft: Draft, budget: int, stretch: int) -> tuple[int, int, int]:
    """Empty, odd and round sizes, with n stretched, and the largest cut down until the work fits the budget."""
    random = draft.random
    sizes = {
        name: random.choice((0, 1, 1, 2, 3, 5) if draft.chance(0.12) else (8, 16, 64, *random.sample(range(6, 300), 6)))
        for name in SIZE_NAMES
    }
    if stretch > 1:
        sizes["n"] = sizes["n"] * stretch + random.randrange(stretch)

    def work(axes: str, factor: int) -> int:
        return factor * prod(sizes[axis] if axis in sizes else int(axis) for axis in axes)

    terms = [*draft.work, *((array.axes, 1) for array in draft.arrays if len(array.axes) > 2)]
    while sum(work(*term) for term in terms) > budget:
        largest = max(max(terms, key=lambda term: work(*term))[0], key=lambda axis: sizes.get(axis, -1))
        sizes[largest] = sizes[largest] * 7 // 8
    return sizes["n"], sizes["m"], sizes["p"]


def _scattered(draft: Draft, arrays: list[Array]) -> list[Array]:
    """The arrays, now and then with strides or overlaps."""
    random, layouts = draft.random, ("C", "C", "F", "padded", "stepped", "reversed")
    if draft.chance(0.25):
        choice: Any = random.choice
        arrays = [replace(array, layout=choice(layouts)) for array in arrays]
    pairs = [
        (a, b) for a in arrays for b in arrays if a.name < b.name and a.dtype == b.dtype and not (a.index or b.index)
    ]
    if pairs and draft.chance(0.12):
        owner, guest = random.choice(pairs)
        arrays[arrays.index(guest)] = replace(guest, shares=owner.name, shift=random.choice((0, 0, 1, 3, 17)))
    return arrays


def _runnable_levels() -> list[str]:
    host = target.host()
    levels = [level for level in _LEVELS if level in target.CPUS[target.architecture(host.triple)]]
    return [level for level in levels if target.runs_here(target.retarget(host, cpu=level))]
