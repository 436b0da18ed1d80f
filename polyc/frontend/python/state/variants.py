"""A value whose kind depends on the path taken: None or a number, say, or arrays of two dtypes.

    y = x if c else None          ->      kind = 0 if c else 1
    z = f(y)                              if kind == 0: z = f(x)
                                          else:         z = f(None)

Whatever uses it is translated once for each kind, so no operation ever sees one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Method,
    Number,
    Path,
    Tagged,
    container_of,
    dtype_of,
    integer,
    is_array,
    is_masked,
    is_scalar,
    like,
    parts,
    python_type,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import build

#: The lesson that the function reads a variable in which different kinds have met.
VARIANTS = "variants"

#: A loop such as `x = x[None]` would make new kinds without end.
MAX_KINDS = 6


class Step(str):
    """The step of a path that leads into one option."""

    @staticmethod
    def to(number: int) -> Step:
        return Step(f"as{number}")


@dataclass(frozen=True, kw_only=True)
class Variant(Structure):
    """Its items are a tag, and then an option for each of the `numbers` that the tag may be."""

    numbers: tuple[int, ...]

    @staticmethod
    def of(tag: Number, options: Mapping[int, Any]) -> Variant:
        numbers = tuple(sorted(options))
        return Variant(type=Variant, items=(tag, *(options[number] for number in numbers)), numbers=numbers)

    @property
    def tag(self) -> Number:
        return self.items[0]

    @property
    def options(self) -> dict[int, Any]:
        return dict(zip(self.numbers, self.items[1:]))

    @property
    def steps(self) -> Iterable[Any]:
        return "kind", *map(Step.to, self.numbers)


def as_variant(ws: Workspace, value: Any) -> Variant:
    if isinstance(value, Variant):
        return value
    number = ws.kinds.setdefault(_kind(value), len(ws.kinds))
    return Variant.of(integer(number), {number: value})


def needs_variant(ws: Workspace, values: Iterable[Any]) -> bool:
    if VARIANTS not in ws.heap.lessons:
        return False
    kinds = set(map(_kind, values))
    return Variant in kinds or len(kinds) > 1 and kinds != {str, type(None)}


def is_placeholder(value: Any) -> bool:
    """Is it None or an empty array? Programs often keep these away from an operation by a test of something else."""
    return value is None or is_array(value) and not is_masked(value) and build.ZERO in value.shape


def without_steps(path: Path) -> Path:
    """Where the part was before any variant held it."""
    return tuple(step for step in path if not isinstance(step, Step))


def first_of(kind: type, value: Any) -> Any:
    """The first `Variant` or `Tagged` in a value that may be a tuple, a slice or a method, or else None."""
    if isinstance(value, Method):
        value = value.owner
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return next(filter(None, (first_of(kind, item) for item in value)), None)
    return value if isinstance(value, kind) else None


def replaced(value: Any, whole: Variant | Tagged, option: Any) -> Any:
    if isinstance(value, Method):
        return Method(replaced(value.owner, whole, option), value.name)
    if isinstance(value, slice):
        return slice(*replaced((value.start, value.stop, value.step), whole, option))
    if isinstance(value, tuple):
        return like(value, (replaced(item, whole, option) for item in value))
    return option if type(value) is type(whole) and value == whole else value


def _kind(value: Any) -> Hashable:
    """Values of one kind can share a place."""
    if is_scalar(value) or isinstance(value, Tagged):
        return Number
    if is_masked(value):
        return dtype_of(value).str, 1, True, None
    if is_array(value):
        return dtype_of(value).str, len(value.shape), parts(value)[0].writable, container_of(value)
    if isinstance(value, Enum) or python_type(value) is object:  # a choice among strings and members
        return str
    if isinstance(value, tuple) and python_type(value) is not list:
        return python_type(value), len(value)
    if isinstance(value, np.dtype) or callable(value):
        return id(value)
    return python_type(value)
