"""The table of NumPy functions, and the ways to declare one.

Most new functions are a `routine`: plain NumPy code, which `jit` inlines and `trace` runs.

    @routine(Group.REDUCTIONS, "ptp")
    def ptp(a, axis=None):
        return np.max(a, axis) - np.min(a, axis)

Then add a call of it to tests/frontend/numpy_cases.py, and run tools/list_numpy_functions.py for the docs.
Ufuncs are not declared here: both front ends take their rules from `polyc.graph.ufuncs`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from polyc.errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])

#: The reasons for which a graph cannot mean a call.
WRITES_IN_PLACE = "it writes in place, and graphs are pure"
SIZE_FROM_DATA = "the size of its result depends on the data"
NOT_HANDED_OVER = "NumPy does not hand the call to a traced array"
NO_OPERATOR = "no graph operator computes this ufunc"
IS_EXTERNAL = "only NumPy's own routine computes it"


class Group(Enum):
    """What a function is for. The result of one of the `VIEWS` may share memory with its argument."""

    ELEMENTWISE = "Element-wise"
    CREATION = "Creation"
    VIEWS = "Views"
    COPIES = "Copies"
    IN_PLACE = "In place"
    REDUCTIONS = "Reductions"
    SORTING = "Sorting and searching"
    SETS = "Sets"
    PRODUCTS = "Products"
    STATISTICS = "Statistics"
    SIGNALS = "Signals"
    POLYNOMIALS = "Polynomials"
    LINEAR_ALGEBRA = "Linear algebra"
    FOURIER = "Fourier transforms"
    TYPES = "Types and shapes"


class Form(Enum):
    """How a function is defined."""

    #: NumPy code without loops over elements. `jit` inlines it, and `trace` runs it.
    ROUTINE = auto()
    #: NumPy code that loops, branches on values or assigns elements. `jit` inlines it; in a graph it is one node.
    LOOPS = auto()
    #: Code that runs at compile time on a `Namespace`. It can compute with extents and indices.
    MACRO = auto()
    #: A building block. `jit` has a handler for it, and a graph has operators, or else that handler's loops as a node.
    PRIMITIVE = auto()


@dataclass(frozen=True)
class Entry:
    #: The path from `np`, such as "linalg.solve".
    name: str
    group: Group
    form: Form
    definition: Any = None
    #: Does a macro take `a[mask]` as it is? Otherwise `jit` first gathers the selected elements.
    masks: bool = False
    #: Why no graph can mean this function, if none can.
    untraceable: str = ""

    @property
    def function(self) -> Any:
        return attrgetter(self.name)(np)


TABLE: dict[str, Entry] = {}
#: By identity, since a user's callable need not be hashable.
_BY_FUNCTION: dict[int, Entry] = {}

#: The methods of arrays that do what the function of the same name does.
METHODS = frozenset(
    "all any argmax argmin argpartition argsort clip conj conjugate cumprod cumsum diagonal dot max mean min "
    "nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)

#: The ufuncs that have a `reduce`, and the function that it amounts to.
REDUCTIONS: dict[Any, str] = {
    **{np.add: "sum", np.multiply: "prod", np.maximum: "max", np.minimum: "min"},
    **{np.logical_or: "any", np.logical_and: "all"},
}


def routine(group: Group, *names: str, loops: bool = False, untraceable: str = "") -> Callable[[F], F]:
    """Declare functions by NumPy code in the part of Python that `jit` compiles. See `Form` for `loops`."""
    return _declaration(names, group, Form.LOOPS if loops else Form.ROUTINE, untraceable=untraceable)


def macro(group: Group, *names: str, masks: bool = False) -> Callable[[F], F]:
    """Declare functions by `definition(xp, *arguments)`, where `xp` is the front end's `Namespace`."""
    return _declaration(names, group, Form.MACRO, masks=masks)


def primitives(group: Group, names: str, untraceable: str = "") -> None:
    for name in names.split():
        _add(Entry(name, group, Form.PRIMITIVE, untraceable=untraceable))


def entry_of(function: Any) -> Entry | None:
    return _BY_FUNCTION.get(id(function))


def name_of(function: Any) -> str:
    """Any function's name, for messages."""
    module, name = getattr(function, "__module__", None) or "builtins", getattr(function, "__name__", repr(function))
    return name if module == "builtins" else f"{module.replace('numpy', 'np', 1)}.{name}"


def unsupported(cause: str) -> None:
    """For definitions: refuse the user's call. The front end adds the line."""
    raise UnsupportedError(cause)


def _declaration(names: tuple[str, ...], group: Group, form: Form, **options: Any) -> Callable[[F], F]:
    def declare(definition: F) -> F:
        for name in names:
            _add(Entry(name, group, form, definition, **options))
        return definition

    return declare


def _add(entry: Entry) -> None:
    if entry.name in TABLE:
        raise ValueError(f"np.{entry.name} is declared already")
    TABLE[entry.name] = entry
    _BY_FUNCTION.setdefault(id(entry.function), entry)
