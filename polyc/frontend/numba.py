"""What Numba's objects mean in plain Python. They are known by the names of their classes, so Numba is never loaded."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import WEAK_TYPES

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "V": 2, "c": 3}


def prange(*bounds: int) -> range:
    """`range`, with the promise that the iterations are independent, apart from reductions."""
    return range(*bounds)


def pndindex(*shape: Any) -> Any:
    """`np.ndindex`, with the promise of `prange`."""
    return np.ndindex(*shape)


def literal_unroll(items: Any) -> Any:
    return items


class Operand(NamedTuple):
    """A type in a signature. A scalar has no `rank`."""

    dtype: np.dtype
    rank: int | None = None

    def holds(self, dtype: np.dtype) -> bool:
        """Is its kind of number at least as general?"""
        return _KINDS[dtype.kind] <= _KINDS[self.dtype.kind]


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

    @property
    def __name__(self) -> str:
        return self.function.__name__

    def types_for(self, dtypes: Sequence[np.dtype], are_weak: Sequence[bool]) -> Sequence[Operand]:
        """As in NumPy, the first loop that holds every input.

        A Python number fits any type of its kind or a higher one, if a NumPy operand is of the highest kind.
        """
        if not self.loops:
            return [Operand(dtype) for dtype in dtypes]
        _, yields = max((_KINDS[dtype.kind], not is_weak) for dtype, is_weak in zip(dtypes, are_weak))
        for loop in self.loops:
            given = zip(loop, dtypes, are_weak)
            if all(kind.holds(own) if weak and yields else np.can_cast(own, kind.dtype) for kind, own, weak in given):
                return loop
        raise UnsupportedError(f"no signature of {self.__name__} takes {', '.join(dtype.name for dtype in dtypes)}")

    def __call__(self, *operands: Any, out: Any = None) -> Any:
        """An element-wise call in plain Python, which is the reference for compiled code."""
        inputs, (out,) = operands[: self.inputs], operands[self.inputs :] or (out,)
        are_weak = [type(value) in WEAK_TYPES for value in inputs]
        types = self.types_for([np.asarray(value).dtype for value in inputs], are_weak)
        arrays = np.broadcast(*(np.asarray(value, kind.dtype) for value, kind in zip(inputs, types)))
        values = [self.function(*elements) for elements in arrays]
        dtype = types[-1].dtype if self.loops else np.result_type(*values or inputs)
        result = np.array([dtype.type(value) for value in values], dtype).reshape(arrays.shape)
        if out is None:
            return result[()]
        np.copyto(out, result)
        return out


class Stencil(NamedTuple):
    """`reach` has the least and the greatest offset along each axis, if they are given. Subscripts are offsets, except
    those of the `absolute` parameters. `border` is the result where the stencil would reach outside."""

    function: FunctionType
    reach: Sequence[Sequence[int]] | None
    absolute: Sequence[str]
    border: Any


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
    functions = {"prange": prange, "pndindex": pndindex, "literal_unroll": literal_unroll}
    return functions.get(name_in_numba(value) or "", value)


def trusts_prange(function: Any) -> bool:
    """Is `prange` a promise in this function? Numba needs `parallel=True` for that, and polyc has it by default."""
    if name_in_numba(type(function)):
        return bool(getattr(function, "targetoptions", {}).get("parallel"))
    return getattr(function, "parallel", True)


def user_ufunc(value: Any) -> UserUfunc | None:
    """The description of a function under `vectorize` or `guvectorize`."""
    if isinstance(value, UserUfunc):
        return value
    kind = name_in_numba(type(value))
    if kind == "DUFunc":
        declared = value.types if value._frozen else ()
        loops = tuple(tuple(Operand(np.dtype(code)) for code in loop.replace("->", "")) for loop in declared)
        return UserUfunc(value._dispatcher.py_func, value.nin, loops)
    if kind == "GUFunc":
        builder = value.gufunc_builder
        signatures = () if value.is_dynamic else builder._sigs
        loops = tuple(tuple(filter(None, map(operand_of, getattr(types, "args", types)))) for types in signatures)
        core = tuple(tuple(re.findall(r"\w+", axes)) for axes in re.findall(r"\(.*?\)", builder.signature))
        return UserUfunc(builder.py_func, len(builder.sin), loops, core)
    return None


def stencil_of(value: Any) -> Stencil | None:
    if name_in_numba(type(value)) != "StencilFunc":
        return None
    option = value.options.get
    return Stencil(
        value.kernel_ir.func_id.func, option("neighborhood"), option("standard_indexing", ()), option("cval")
    )


def as_function(ufunc: Any) -> Callable[..., Any]:
    """A function that calls the ufunc, and has its name."""

    def call(*operands: Any, out: Any = None) -> Any:
        return ufunc(*operands) if out is None else ufunc(*operands, out=out)

    call.__name__ = call.__qualname__ = ufunc.__name__
    return call


def operand_of(kind: Any) -> Operand | None:
    """For one of Numba's types of numbers, or of arrays of them."""
    is_array = name_in_numba(type(kind)) == "Array"
    scalar = plain_equivalent(kind.dtype if is_array else kind)
    return Operand(np.dtype(scalar), kind.ndim if is_array else None) if isinstance(scalar, type) else None
