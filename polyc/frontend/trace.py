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
from polyc.graph import functions, ordered
from polyc.graph.dag import Dag, Tensor
from polyc.graph.shapes import axes_in
from polyc.graph.values import Value, apply, common_type, converted, element_type, promoted
from polyc.ir import BOOL
from polyc.ir.operations import MATH_FUNCTIONS
from polyc.source import NOWHERE, Location


def _logical(op: str) -> Callable[..., Any]:
    return lambda *operands: apply(op, *converted(operands, BOOL))


def _swapped(op: str) -> Callable[..., Any]:
    return lambda a, b: promoted(op, b, a)


_SAME_NAME = (*MATH_FUNCTIONS, "add", "fmin", "fmax", "hypot", "copysign", "matmul")
_RENAMED = {
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "floor_divide": "floordiv", "remainder": "mod"},
    **{"fmod": "rem", "power": "pow", "negative": "neg", "absolute": "abs", "minimum": "min", "maximum": "max"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "not", "left_shift": "shl"},
    **{"right_shift": "shr", "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le", "arctan2": "atan2"},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "gamma": "tgamma",
    "gammaln": "lgamma",
}

#: By the name of the ufunc, which may be SciPy's.
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: partial(promoted, name) for name in _SAME_NAME},
    **{name: partial(promoted, op) for name, op in _RENAMED.items()},
    **{f"logical_{op}": _logical(op) for op in ("and", "or", "xor", "not")},
    **{name: getattr(functions, name) for name in ("sign", "isnan", "isinf", "isfinite")},
    "greater": _swapped("lt"),
    "greater_equal": _swapped("le"),
    "positive": lambda x: x,
    "fabs": lambda x: promoted("copysign", x, 1),
    "square": lambda x: x * x,
    "reciprocal": lambda x: apply("div" if x.dtype.is_float else "truncdiv", 1, x),
    "expit": lambda x: apply("sigmoid", x),
}


def _reduction(method: Callable[..., Any]) -> Callable[..., Any]:
    def reduced(a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        return method(a, axis, keepdims) if dtype is None else method(a.astype(dtype), axis, keepdims).astype(dtype)

    return reduced


def _filled(a: Value, fill_value: Any, dtype: Any = None) -> Any:
    return a.context.apply("full", shape=a.extents, value=fill_value, dtype=element_type(dtype or a.dtype))


def _norm(x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        raise UnsupportedError("only the default order of np.linalg.norm can be traced")
    x = x if x.dtype.is_float else x.astype("float64")
    return apply("sqrt", (x * x).sum(axis, keepdims))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(getattr(Value, name)) for name in ("sum", "prod", "mean", "max", "min", "any", "all")},
    **{
        name: getattr(functions, name) for name in ("where", "clip", "var", "std", "dot", "outer", "tensordot", "stack")
    },
    **{name: getattr(functions, name) for name in ("expand_dims", "squeeze", "moveaxis", "flip", "split", "repeat")},
    **{name: getattr(functions, name) for name in ("tile", "pad", "take", "tril", "triu")},
    **{name: getattr(ordered, name) for name in ("argmax", "argmin", "cumsum", "cumprod", "argsort", "sort")},
    "take_along_axis": ordered.take_along_axis,
    "einsum": functions.einsum,
    "amax": _reduction(Value.max),
    "amin": _reduction(Value.min),
    "concatenate": functions.concat,
    "hstack": lambda parts: functions.concat(parts, 1 if parts[0].ndim > 1 else 0),
    "vstack": lambda parts: functions.concat([part if part.ndim > 1 else part.reshape(1, -1) for part in parts]),
    "reshape": lambda a, shape: a.reshape(shape),
    "ravel": lambda a: a.reshape(-1),
    "transpose": lambda a, axes=None: a.transpose(axes),
    "matrix_transpose": lambda a: a.swapaxes(-1, -2),
    "swapaxes": Value.swapaxes,
    "broadcast_to": Value.broadcast_to,
    "astype": lambda a, dtype, copy=True: a.astype(dtype),
    "copy": lambda a: a,
    "round": lambda a: promoted("rint", a) if a.dtype.is_float else a,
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
_EXTREMES = frozenset({"max", "min", "amax", "amin", "argmax", "argmin"})
_REDUCING_UFUNCS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _needs_values(what: str) -> Any:
    def refuse(self: Tracer, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError(f"{what} needs an array's values, which are unknown while tracing")

    return refuse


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
        mask, value = _unwrapped(key), _unwrapped(value)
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
        if name not in UFUNCS or method != "__call__" or kwargs:
            raise UnsupportedError(f"np.{name} cannot be traced" + (" in this form" if name in UFUNCS else ""))
        weak = all(x.weak if isinstance(x, Tracer) else type(x) in (bool, int, float) for x in operands)
        result = UFUNCS[name](*_strengthened(operands))
        if out is None:
            return Tracer(result, weak)
        if not isinstance(out[0], Tracer):
            raise UnsupportedError("graphs are pure, so a NumPy array cannot be updated in place; write a = a + b")
        return Tracer(result, weak) if out[0].weak else out[0]._update(result)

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
    if name in ("where", "clip"):
        args = (*args[:1], *_strengthened(args[1:])) if name == "where" else _strengthened(args)
    kwargs = {{"a_min": "min", "a_max": "max"}.get(key, key): _unwrapped(value) for key, value in kwargs.items()}
    try:
        bound = inspect.signature(FUNCTIONS[name]).bind(*_unwrapped(tuple(args)), **kwargs)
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


def _strengthened(operands: Sequence[Any]) -> list[Any]:
    """The operands as tensors and numbers, with each weak one in the type that they have in common."""
    weak = [isinstance(x, Tracer) and x.weak for x in operands]
    tensors = list(_unwrapped(tuple(operands)))
    if not any(weak):
        return tensors
    dtype = common_type(*(x.dtype.normalize(0) if w else x for x, w in zip(tensors, weak) if x is not None))
    return [x.astype(dtype) if w else x for x, w in zip(tensors, weak)]


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, tuple | list) else (value,)


def _unwrapped(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_unwrapped, value))
    return value.tensor if isinstance(value, Tracer) else value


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
