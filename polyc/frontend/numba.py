"""What Numba's objects mean in plain Python. They are known by the names of their classes, so Numba is never loaded."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np


def prange(*bounds: int) -> range:
    """`range`, with the promise that the iterations are independent, apart from reductions."""
    return range(*bounds)


def literal_unroll(items: Any) -> Any:
    return items


class Operand(NamedTuple):
    """A type in a signature. A scalar has no `rank`."""

    dtype: np.dtype
    rank: int | None = None


@dataclass(frozen=True, eq=False)
class UserUfunc:
    """A Python function that is applied to each element of its broadcast operands, or with `core` to each subarray.

    Each of `loops` has a type for every input and output. If there are none, the operands keep their own types.
    `core` names the last axes of each input and output, and the function then takes its outputs as arguments.
    """

    function: FunctionType
    inputs: int
    loops: tuple[tuple[Operand, ...], ...] = ()
    core: tuple[tuple[str, ...], ...] | None = None


@dataclass(frozen=True)
class Setting:
    """A function of no arguments as an attribute, so that a translation can be made to depend on its result."""

    function: Callable[[], Any]

    @property
    def value(self) -> Any:
        return self.function()


def name_in_numba(value: Any) -> str | None:
    """The name of a function or class that Numba defines."""
    is_numbas = isinstance(value, FunctionType | type) and (value.__module__ or "").partition(".")[0] == "numba"
    return value.__name__ if is_numbas else None


def plain_equivalent(value: Any) -> Any:
    """What does the same without Numba, or else the value itself."""
    kind = name_in_numba(type(value))
    if kind in ("Integer", "Float", "Complex", "Boolean"):
        return bool if kind == "Boolean" else getattr(np, value.name)
    return {"prange": prange, "literal_unroll": literal_unroll}.get(name_in_numba(value) or "", value)


def trusts_prange(function: Any) -> bool:
    """Is `prange` a promise in this function? Numba needs `parallel=True` for that, and polyc has it by default."""
    if name_in_numba(type(function)):
        return bool(getattr(function, "targetoptions", {}).get("parallel"))
    return getattr(function, "parallel", True)


def user_ufunc(value: Any) -> UserUfunc | None:
    """The description of a function under `vectorize` or `guvectorize`."""
    kind = name_in_numba(type(value))
    if kind == "DUFunc":
        declared = value.types if value._frozen else ()
        loops = tuple(tuple(Operand(np.dtype(code)) for code in loop.replace("->", "")) for loop in declared)
        return UserUfunc(value._dispatcher.py_func, value.nin, loops)
    if kind == "GUFunc":
        builder = value.gufunc_builder
        signatures = () if value.is_dynamic else builder._sigs
        loops = tuple(tuple(map(_operand, getattr(types, "args", types))) for types in signatures)
        core = tuple(tuple(re.findall(r"\w+", axes)) for axes in re.findall(r"\(.*?\)", builder.signature))
        return UserUfunc(builder.py_func, len(builder.sin), loops, core)
    return None


def as_function(ufunc: Any) -> Callable[..., Any]:
    """A function that calls the ufunc, and has its name."""

    def call(*operands: Any, out: Any = None) -> Any:
        return ufunc(*operands) if out is None else ufunc(*operands, out=out)

    call.__name__, call.__doc__ = ufunc.__name__, ufunc.__doc__
    return call


def _operand(kind: Any) -> Operand:
    return Operand(np.dtype(plain_equivalent(getattr(kind, "dtype", kind))), getattr(kind, "ndim", None))
