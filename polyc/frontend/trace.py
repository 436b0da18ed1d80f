"""A graph from a NumPy function: it runs once, on stand-ins that record what is done to them."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend import trace_ufuncs
from polyc.frontend.trace_ufuncs import (
    Weak,
    apply_ufunc,
    in_common_type,
    is_weak,
    narrowed,
    plain,
    python_operator,
    rule_for,
)
from polyc.graph import functions, ordered
from polyc.graph.dag import Dag, Tensor
from polyc.graph.probes import REJECTS_WIDE_INT
from polyc.graph.shapes import axes_in
from polyc.graph.values import Value, apply, converted, element_type, promoted
from polyc.ir import BOOL
from polyc.source import NOWHERE, Location


def _reduction(method: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        return method(a, axis, keepdims) if dtype is None else method(a.astype(dtype), axis, keepdims).astype(dtype)

    return reduced


def _filled(a: Value, fill_value: Any, dtype: Any = None) -> Any:
    a = plain(a)
    dtype = element_type(dtype or a.dtype)
    if isinstance(fill_value, Value | Weak):
        return narrowed(fill_value, dtype, not REJECTS_WIDE_INT[np.full]).astype(dtype).broadcast_to(a.extents)
    if np.ndim(fill_value):
        return a.context.constant(np.asarray(fill_value).astype(dtype.numpy)).broadcast_to(a.extents)
    return a.context.apply("full", shape=a.extents, value=np.full((), fill_value, dtype.numpy).item(), dtype=dtype)


def _round(a: Value) -> Any:
    return a if a.dtype.is_integer else promoted("rint", a)


def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        raise UnsupportedError("only the default order of np.linalg.norm can be traced")
    x = x if x.dtype.is_float else x.astype("float64")
    return apply("sqrt", (x * x).sum(axis, keepdims))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(getattr(Value, name)) for name in ("sum", "prod", "mean", "max", "min", "any", "all")},
    **{name: getattr(functions, name) for name in ("var", "std", "dot", "outer", "tensordot", "stack")},
    "where": lambda condition, x, y: functions.where(plain(condition), *in_common_type(np.where, (x, y))),
    "clip": trace_ufuncs.clip,
    **{name: getattr(functions, name) for name in ("expand_dims", "squeeze", "moveaxis", "flip", "split", "repeat")},
    **{name: getattr(functions, name) for name in ("tile", "pad", "take", "tril", "triu")},
    **{name: getattr(ordered, name) for name in ("argmax", "argmin", "cumsum", "cumprod", "argsort", "sort")},
    "take_along_axis": ordered.take_along_axis,
    "einsum": functions.einsum,
    "amax": _reduction(Value.max),
    "amin": _reduction(Value.min),
    "concatenate": lambda arrays, axis=0: functions.concat(in_common_type(np.concatenate, arrays), axis),
    "hstack": functions.hstack,
    "vstack": functions.vstack,
    "reshape": lambda a, shape: a.reshape(shape),
    "ravel": lambda a: a.reshape(-1),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "matrix_transpose": lambda a: a.swapaxes(-1, -2),
    "swapaxes": Value.swapaxes,
    "broadcast_to": Value.broadcast_to,
    "astype": lambda a, dtype, copy=True: a.astype(dtype),
    "copy": lambda a: a,
    "round": _round,
    "zeros_like": lambda a, dtype=None: _filled(a, 0, dtype),
    "ones_like": lambda a, dtype=None: _filled(a, 1, dtype),
    "full_like": _filled,
    "norm": _norm,
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}

_VIEWS = frozenset(
    {"reshape", "ravel", "transpose", "matrix_transpose", "swapaxes", "broadcast_to", "astype", "expand_dims"}
    | {"squeeze", "moveaxis", "flip", "split"}
)
#: The functions in which a Python number takes the type of the arrays. The others make an array of it.
_ADAPTING = frozenset({"where", "clip", "concatenate", "full_like"})
_EXTREMES = frozenset({"max", "min", "amax", "amin", "argmax", "argmin"})
_REDUCING_UFUNCS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _needs_values(what: str) -> Any:
    def refuse(self: Tracer, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(f"{what} needs an array's values, which are unknown while tracing")

    return refuse


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Any:
    def method(self: Tracer, *other: Any) -> Tracer:
        return _operate(ufunc, (*other, self) if reflected else (self, *other))

    return method


def _operate(ufunc: np.ufunc, given: Sequence[Any]) -> Tracer:
    """Unlike its ufunc, an operator on Python numbers gives a Python number."""
    operands = _unwrapped(tuple(given), keeps_weak=True)
    if all(map(is_weak, operands)):
        return Tracer(python_operator(ufunc, *operands), weak=True)
    return Tracer(apply_ufunc(ufunc, *operands, is_operator=True))


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array; or, if `weak`, for a Python number, which takes the type of the array beside it."""

    def __init__(self, tensor: Tensor, weak: bool = False, shared: bool = False) -> None:
        self.tensor = tensor
        self.weak = weak
        #: Would NumPy let its memory be seen through another array? Then it cannot be updated in place.
        self.shared = shared

    shape = property(lambda self: self.tensor.shape)
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: int(np.prod(self.shape)))
    dtype = property(lambda self: self.tensor.dtype.numpy)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __lshift__, __rlshift__ = _operator(np.left_shift), _operator(np.left_shift, True)
    __rshift__, __rrshift__ = _operator(np.right_shift), _operator(np.right_shift, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    __bool__ = _needs_values("a branch (np.where chooses between arrays)")
    __int__ = __float__ = __index__ = item = tolist = _needs_values("a conversion to a Python number")
    __array__ = _needs_values("a conversion to a NumPy array, or an assignment into one,")

    def __repr__(self) -> str:
        return f"<traced {self.tensor.type_text}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Tracer:
        self.shared = True
        return Tracer(self.tensor[_unwrapped(key)], shared=True)

    def __setitem__(self, key: Any, value: Any) -> None:
        mask, value = _unwrapped(key), narrowed(_unwrapped(value, keeps_weak=True), self.tensor.dtype)
        if (
            not isinstance(mask, Value)
            or mask.dtype is not BOOL
            or mask.shape != self.shape
            or getattr(value, "ndim", 0)
        ):
            raise UnsupportedError("graphs are pure, so elements cannot be assigned; polyc.jit compiles such code")
        self._update(functions.where(mask, *converted((value, self.tensor), self.tensor.dtype)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("reshape", "transpose"):
            return lambda *args: _call(name, (self, args[0] if len(args) == 1 else args or None), {})
        return lambda *args, **kwargs: _call({"flatten": "ravel"}.get(name, name), (self, *args), kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(function.__name__, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method == "reduce" and name in _REDUCING_UFUNCS and out is None:
            return _call(_REDUCING_UFUNCS[name], operands, {"axis": 0} | kwargs)
        if rule_for(ufunc) is None or method != "__call__" or kwargs:
            raise UnsupportedError(f"np.{name} cannot be traced" + (" in this form" if rule_for(ufunc) else ""))
        if out is not None and not isinstance(out[0], Tracer):
            raise UnsupportedError("graphs are pure, so a NumPy array cannot be updated in place; write a = a + b")
        if out is not None and out[0] is operands[0]:  # an augmented assignment
            result = _operate(ufunc, operands)
        else:
            result = Tracer(apply_ufunc(ufunc, *_unwrapped(operands, keeps_weak=True)))
        return result if out is None or out[0].weak else out[0]._update(result.tensor)

    def _update(self, value: Tensor) -> Tracer:
        if self.shared:
            raise UnsupportedError("graphs are pure, so an argument or a view cannot be updated in place")
        if not np.can_cast(value.dtype.numpy, self.dtype, "same_kind"):
            raise TypeError(f"cannot store {value.dtype} in an array of {self.dtype}")
        self.tensor = value.astype(self.tensor.dtype).broadcast_to(self.tensor.extents)
        return self


def accepting_tracers(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function on tensors that also works inside a traced function."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(x, Tracer) for arg in (*args, *kwargs.values()) for x in _items(arg)):
            return function(*args, **kwargs)
        return _wrapped(function(*_unwrapped(args), **{k: _unwrapped(v) for k, v in kwargs.items()}), shared=True)

    return call


def record(graph: Dag, function: Callable[..., Any], examples: Sequence[Any], fix_integers: bool = False) -> None:
    """Fill the graph with what the function does. Arrays and numbers become inputs; other arguments are fixed."""
    arguments = []
    for name, example in zip(_parameter_names(function, len(examples)), examples):
        if isinstance(example, np.ndarray | np.generic | float) or type(example) is int and not fix_integers:
            tensor = graph.input(name, np.shape(example), np.asarray(example).dtype)
            example = Tracer(tensor, weak=type(example) in (int, float), shared=True)
        arguments.append(example)
    try:
        results = function(*arguments)
    except UnsupportedError as error:
        raise UnsupportedError(error.cause, _users_line(error)) from None
    for result in _items(results):
        if not isinstance(result, Tracer | np.ndarray | np.generic | float | int):
            raise UnsupportedError(f"a traced function must return arrays, not {type(result).__name__}")
        graph.output(result.tensor if isinstance(result, Tracer) else graph.constant(result))


def _call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name not in FUNCTIONS:
        raise UnsupportedError(f"np.{name} cannot be traced")
    unwrapped = partial(_unwrapped, keeps_weak=name in _ADAPTING)
    kwargs = {{"a_min": "min", "a_max": "max"}.get(key, key): unwrapped(value) for key, value in kwargs.items()}
    try:
        bound = inspect.signature(FUNCTIONS[name]).bind(*unwrapped(tuple(args)), **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"np.{name} cannot be traced with these arguments: {error}") from None
    if name in _EXTREMES and isinstance(args[0], Tracer):
        axis = args[1] if len(args) > 1 else kwargs.get("axis")
        if any(args[0].shape[n] == 0 for n in axes_in(axis, args[0].ndim)):
            raise ShapeError(f"np.{name} of no elements has no value")
    is_view = name in _VIEWS and (name != "astype" or not kwargs.get("copy", True))
    if is_view and isinstance(args[0], Tracer):
        args[0].shared = True
    return _wrapped(FUNCTIONS[name](*bound.args, **bound.kwargs), is_view)


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else (value,)


def _unwrapped(value: Any, keeps_weak: bool = False) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_unwrapped(item, keeps_weak) for item in value)
    if not isinstance(value, Tracer):
        return value
    return Weak(value.tensor) if keeps_weak and value.weak else value.tensor


def _wrapped(value: Any, shared: bool) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_wrapped(item, shared) for item in value)
    return Tracer(value, shared=shared) if isinstance(value, Tensor) else value


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][:count]
    return names + [f"arg{number}" for number in range(len(names), count)]


def _users_line(error: BaseException) -> Location:
    """The innermost frame outside polyc and NumPy."""
    libraries = (str(Path(__file__).parents[1]), str(Path(np.__file__).parent))
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    return Location(frames[-1].filename, frames[-1].lineno or 0, frames[-1].line or "") if frames else NOWHERE
