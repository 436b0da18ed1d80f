"""Attributes, methods and subscripts of values."""

from __future__ import annotations

import ast
import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from polyc.frontend.interface import MISSING
from polyc.frontend.numba import Setting, name_in_numba, stencil_of, user_ufunc
from polyc.frontend.numpy import METHODS, name_of
from polyc.frontend.python.arrays.indexing import get_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.control.frames import Closure
from polyc.frontend.python.control.sequences import sequence_item
from polyc.frontend.python.library import routines
from polyc.frontend.python.library.iterators import Flat
from polyc.frontend.python.library.namespace import handler_of
from polyc.frontend.python.library.primitives import arrangement, bits, creation, elementwise, grids, reductions
from polyc.frontend.python.library.registry import HANDLERS, checked, handles, tensor
from polyc.frontend.python.library.stencils import call_stencil
from polyc.frontend.python.library.user_ufuncs import call_user_ufunc
from polyc.frontend.python.operators import operate
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    NUMERIC,
    Borrowed,
    Complex,
    Container,
    Deferred,
    Keywords,
    List,
    Method,
    Named,
    Number,
    Series,
    container_of,
    describe,
    dtype_of,
    integer,
    is_array,
    is_masked,
    is_weak,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.structures import named
from polyc.frontend.python.surroundings import from_python
from polyc.graph import shapes
from polyc.graph.ops.lazy import literal
from polyc.ir import BOOL, Const

_OWN_METHODS: dict[str, Callable[..., Any]] = {
    "astype": creation.astype,
    "copy": creation.copy_method,
    "fill": creation.fill,
    "flatten": arrangement.flatten,
    "item": creation.item,
    "partition": lambda ws, *args, **keywords: ws.call(routines.partition_in_place, *args, **keywords),
    "python_conjugate": lambda ws, z: Complex(z.real, operate(ws, ast.USub, z.imag)) if isinstance(z, Complex) else z,
    "reshape": arrangement.reshape_method,
    "sort": lambda ws, *args, **keywords: ws.call(routines.sort_in_place, *args, **keywords),
    "transpose": arrangement.transpose_method,
    "view": bits.view,
}
#: The methods of Python's numbers, each with the types that have it.
_NUMBER_METHODS: dict[str, tuple[Callable[..., Any], tuple[type, ...]]] = {
    "bit_count": (routines.bit_count, (int, np.integer)),
    "bit_length": (routines.bit_length, (int,)),
    "is_integer": (routines.is_integer, (float, np.floating)),
}
_UFUNC_METHODS: dict[str, Callable[..., Any]] = {
    "outer": elementwise.outer,
    "at": elementwise.at,
    "reduce": reductions.reduce_by,
    "accumulate": reductions.accumulate_by,
}
_USER_UFUNC_METHODS = {"outer": routines.user_outer, "reduce": routines.user_reduce}
_IMMUTABLE = (np.dtype, np.finfo, np.iinfo, np.ufunc, str)


def handler_for(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, Method):
        owner, name = function.owner, function.name
        if name in _NUMBER_METHODS:
            return lambda ws, /, *args, **keywords: ws.call(_NUMBER_METHODS[name][0], owner, *args, **keywords)
        if user_ufunc(owner):
            return lambda ws, /, *args, **keywords: ws.call(_USER_UFUNC_METHODS[name], owner, *args, **keywords)
        if isinstance(owner, np.ufunc):
            handler = checked(_UFUNC_METHODS[name], f"{name_of(owner)}.{name}")
        else:
            handler = checked(_OWN_METHODS[name], f".{name}") if name in _OWN_METHODS else handler_of(getattr(np, name))
        return lambda ws, /, *args, **keywords: handler(ws, owner, *args, **keywords)
    if id(function) in HANDLERS or isinstance(function, np.ufunc):
        return handler_of(function)
    if isinstance(function, type) and issubclass(function, np.number | np.bool_):
        return lambda ws, *args: checked(creation.scalar_of_type, name_of(function))(ws, function, *args)
    if ufunc := user_ufunc(function):
        return partial(call_user_ufunc, ufunc=ufunc)
    if stencil := stencil_of(function):
        return partial(call_stencil, stencil=stencil)
    if name_in_numba(function) == "get_num_threads":
        return checked(lambda ws: attribute(ws, Setting(function), "value"), "get_num_threads")
    return None


def is_foreign(function: FunctionType) -> bool:
    """Is it part of NumPy, SciPy, Numba or the standard library? An error is more useful at the call than inside."""
    package = (function.__module__ or "").partition(".")[0]
    is_standard = package in sys.stdlib_module_names and function.__code__.co_filename.startswith(
        (sys.base_prefix, "<frozen")
    )
    return is_standard or package in ("numpy", "scipy", "numba")


def attribute(ws: Workspace, owner: Any, name: str) -> Any:
    if container_of(owner):
        refuse(f".{name} is not supported on {describe(owner)}")
    if isinstance(owner, Number):
        ws.guesses.require_exact(owner)
    if isinstance(owner, Container | List):
        return Method(owner, name) if name[0] != "_" else refuse(f".{name} is not supported on {describe(owner)}")
    if isinstance(owner, NUMERIC):
        return _numeric_attribute(ws, owner, name)
    if isinstance(owner, np.ufunc) and name in _UFUNC_METHODS:
        return Method(owner, name)
    if name in _USER_UFUNC_METHODS and name_in_numba(type(owner)) == "DUFunc":
        return Method(owner, name)
    if isinstance(owner, Borrowed) or isinstance(owner, Deferred) and owner.kind is str:
        return Method(owner, name)
    if isinstance(owner, Structure):
        return owner.attribute(ws, name)
    if isinstance(owner, Named):
        return named.attribute(ws, owner, name, partial(from_python, ws, name=name))
    if isinstance(owner, slice) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, tuple | slice | Series | Closure | Deferred | Method | Keywords):
        refuse(f".{name} is not supported on {describe(owner)}")
    if isinstance(owner, _IMMUTABLE):
        value = getattr(owner, name, MISSING)
    else:
        value = ws.parameters.look_up(owner, name, is_attribute=True)
    if value is MISSING:
        refuse(f"{getattr(owner, '__name__', describe(owner))} has no attribute '{name}'")
    return from_python(ws, value, name)


@handles(getattr, masks=True)
def _getattr(ws: Workspace, owner: Any, name: Any, default: Any = MISSING, /) -> Any:
    return (
        attribute(ws, owner, name) if default is MISSING and isinstance(name, str) or _has(ws, owner, name) else default
    )


handles(hasattr, masks=True)(lambda ws, owner, name, /: Number(Const(_has(ws, owner, name), BOOL), weak=True))


def _has(ws: Workspace, owner: Any, name: Any) -> bool:
    if not isinstance(name, str):
        refuse("the name of an attribute must be known at compile time")
    if isinstance(owner, (*NUMERIC, tuple, Container)) or isinstance(owner, Series) and owner.is_range:
        for part in parts(owner):
            if isinstance(part, Number):
                ws.guesses.refute_mixture(part)
        return hasattr(python_type(owner), name)
    if type(owner).__module__.startswith("polyc.frontend."):
        refuse(f"getattr and hasattr are not supported on {describe(owner)}; write the attribute after a dot")
    if isinstance(owner, _IMMUTABLE):
        return hasattr(owner, name)
    return ws.parameters.look_up(owner, name, is_attribute=True) is not MISSING


def item(ws: Workspace, owner: Any, key: Any) -> Any:
    if is_array(owner):
        return get_item(ws, owner, key)
    if isinstance(owner, Container):
        return ws.call(operator.getitem, owner, key)
    if isinstance(owner, Structure):
        return owner.item(ws, key)
    if isinstance(owner, str):
        return _substring(ws, owner, key)
    if isinstance(owner, tuple | Series):
        return sequence_item(ws, owner, key)
    if owner is np.mgrid or owner is np.ogrid:
        return grids.grid(ws, key, is_sparse=owner is np.ogrid)
    if owner is np.s_:
        return key
    if isinstance(owner, dict):
        known = ws.static(key, "the key of a dict")
        value = ws.parameters.look_up(owner, known)
        return refuse(f"the dict has no key {known!r}") if value is MISSING else from_python(ws, value, str(known))
    refuse(f"cannot subscript {describe(owner)}")


def _substring(ws: Workspace, text: str, key: Any) -> str:
    return "".join(sequence_item(ws, tuple(text), key))


def _numeric_attribute(ws: Workspace, value: Any, name: str) -> Any:
    if name == "real" or name == "imag":
        return getattr(value, name) if isinstance(value, Complex) else value if name == "real" else _zeros(ws, value)
    mixed = [part for part in parts(value) if isinstance(part, Number) and part.mixture]
    if name == "conjugate" and (is_weak(value) or mixed and isinstance(value, Complex)):
        return Method(value, "python_conjugate")
    if isinstance(value, Complex):
        for part in mixed:
            ws.guesses.refute_mixture(part)
    if name == "value" and python_type(value) is int:  # the member of an IntEnum is kept as its value
        return value
    if name in _NUMBER_METHODS and issubclass(python_type(value), _NUMBER_METHODS[name][1]):
        return Method(value, name)
    if is_weak(value):
        refuse(f".{name} is not supported on {describe(value)}")
    if name in METHODS or name in _OWN_METHODS:
        return Method(value, name)
    if name == "dtype":
        return dtype_of(value)
    if name == "itemsize":
        return integer(dtype_of(value).itemsize)
    if name in ("shape", "size") and is_masked(value):
        count = integer(reductions.count_selected(ws, parts(value)[0]))
        return count if name == "size" else (count,)
    value = compressed(ws, value)
    match name:
        case "shape":
            return tuple(map(integer, value.shape))
        case "ndim":
            return integer(len(value.shape))
        case "size":
            return integer(shapes.volume(value.shape))
        case "nbytes":
            return integer(shapes.volume(value.shape) * dtype_of(value).itemsize)
        case "strides":
            return bits.strides(ws, value)
        case "flat":
            return Flat(type=np.flatiter, items=(value,))
        case "T":
            return arrangement.transpose(ws, value)
        case "mT":
            return handler_of(np.matrix_transpose)(ws, value)
    refuse(f".{name} is not supported on {describe(value)}")


def _zeros(ws: Workspace, value: Any) -> Any:
    value, zero = compressed(ws, value), literal(0, value.dtype)
    return (
        Number(zero, value.weak) if isinstance(value, Number) else replace(ws.define(value.shape, zero), writable=False)
    )


for _name in ("real", "imag", "shape", "ndim", "size"):
    HANDLERS[id(getattr(np, _name))] = checked(
        lambda ws, value, *, _name=_name: attribute(ws, tensor(ws, value), _name), f"np.{_name}"
    )
