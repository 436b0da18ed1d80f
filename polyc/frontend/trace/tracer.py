"""The stand-in for an array in a traced function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend.numpy import METHODS, REDUCTIONS, Form, Group, entry_of, name_of
from polyc.frontend.numpy.table import SIZE_FROM_DATA, WRITES_IN_PLACE, unsupported
from polyc.frontend.trace import namespace
from polyc.frontend.trace.interception import intercepted
from polyc.frontend.trace.loops import call_as_loops
from polyc.frontend.trace.operands import Weak, context_of, leaves, mapped, plain
from polyc.frontend.trace.primitives import where
from polyc.frontend.trace.ufuncs import apply_ufunc, is_weak, narrowed, python_operator, rule_for
from polyc.graph.dag import Tensor
from polyc.graph.shapes import as_tuple, axes_in
from polyc.graph.values import Value, converted
from polyc.ir import BOOL

_EXTREMES = (np.max, np.min, np.amax, np.amin, np.argmax, np.argmin)
#: With no dimensions, the result of these is a scalar if their argument is one, and otherwise an array.
_KEEP_SCALARS = (np.reshape, np.transpose, np.squeeze, np.moveaxis, np.astype, np.real, np.imag)
#: That of these, and of the other functions that create arrays, is an array. Any other is a scalar.
_MAKE_ARRAYS = (np.where, np.broadcast_to, np.expand_dims, np.pad, np.tile, np.roll, np.tensordot, np.cov)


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
    operands = _unwrapped(tuple(given))
    if all(map(is_weak, operands)):
        return Tracer(python_operator(ufunc, *operands), weak=True)
    return Tracer(apply_ufunc(ufunc, *operands, is_operator=True))


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array; or, if `weak`, for a Python number, which takes the type of the array beside it."""

    def __init__(self, tensor: Tensor, weak: bool = False, shared: bool = False, is_array: bool = False) -> None:
        self.tensor = tensor
        self.weak = weak
        #: Would NumPy let its memory be seen through another array? Then it cannot be updated in place.
        self.shared = shared
        #: With no dimensions it is a scalar, unless it is known to be an array.
        self.is_scalar = not tensor.ndim and not is_array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance`, and so `np.isscalar`, take it for."""
        if self.weak:
            return type(self.tensor.dtype.normalize(0))
        return self.dtype.type if self.is_scalar else np.ndarray

    shape = property(lambda self: self.tensor.shape)
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: int(np.prod(self.shape)))
    dtype = property(lambda self: self.tensor.dtype.numpy)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    real = property(lambda self: self)
    imag = property(lambda self: np.imag(self))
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
        items = _tensors(as_tuple(key))
        if any(isinstance(item, Value) and item.dtype is BOOL for item in items):
            raise UnsupportedError(f"a traced subscript must be integers, not a mask: {SIZE_FROM_DATA}")
        self.shared = True
        return Tracer(self.tensor[items], shared=True, is_array=any(item is Ellipsis for item in items))

    def __setitem__(self, key: Any, value: Any) -> None:
        mask, value = _tensors(key), narrowed(_unwrapped(value), self.tensor.dtype)
        if (
            not isinstance(mask, Value)
            or mask.dtype is not BOOL
            or mask.shape != self.shape
            or getattr(value, "ndim", 0)
        ):
            raise UnsupportedError("graphs are pure, so elements cannot be assigned; polyc.jit compiles such code")
        self._update(where(mask, *converted((value, self.tensor), self.tensor.dtype)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("reshape", "transpose"):
            return lambda *args: call(getattr(np, name), self, args[0] if len(args) == 1 else args or None)
        if name == "copy":
            return lambda order="C": Tracer(self.tensor, is_array=not self.is_scalar)
        if name == "flatten":
            return lambda: Tracer(self.tensor.reshape(-1))
        if name in METHODS or name == "astype":
            return lambda *args, **keywords: getattr(np, name)(self, *args, **keywords)
        cause = f".{name} cannot be traced" + (f": {WRITES_IN_PLACE}" if name in ("fill", "sort") else "")
        if callable(getattr(np.ndarray, name)):
            return lambda *args, **keywords: unsupported(cause)
        raise UnsupportedError(cause)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return call(function, *args, **keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        name = f"np.{ufunc.__name__}"
        if rule_for(ufunc) is None:
            raise UnsupportedError(f"{name} cannot be traced")
        if method == "at" or "where" in options or out is not None and method != "__call__":
            raise UnsupportedError(f"this call of {name} cannot be traced: {WRITES_IN_PLACE}")
        if method == "reduce" and ufunc in REDUCTIONS:
            return call(getattr(np, REDUCTIONS[ufunc]), *operands, **{"axis": 0} | options)
        tensors = _unwrapped(operands)
        if method == "outer" and not options:
            return Tracer(namespace.GraphNamespace(context_of(tensors)).outer(ufunc, *tensors))
        if method == "accumulate":
            return Tracer(call_as_loops(ufunc.accumulate, *tensors, **_unwrapped(options)))
        if method != "__call__" or options.keys() - {"dtype"}:
            raise UnsupportedError(f"{name} cannot be traced in this form")
        if out is not None and not isinstance(out[0], Tracer):
            raise UnsupportedError("graphs are pure, so a NumPy array cannot be updated in place; write a = a + b")
        if out is not None and out[0] is operands[0] and not options:  # an augmented assignment
            result = _operate(ufunc, operands)
        else:
            result = Tracer(apply_ufunc(ufunc, *tensors, **options))
        return result if out is None or out[0].is_scalar else out[0]._update(result.tensor)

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
    def accepting(*args: Any, **keywords: Any) -> Any:
        if not _has_tracer((args, keywords)):
            return function(*args, **keywords)
        return _wrapped(function(*_tensors(args), **_tensors(keywords)), shared=True)

    return accepting


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A NumPy function, on arguments among which there may be tracers."""
    if not _has_tracer((args, keywords)):
        return function(*args, **keywords)
    entry = entry_of(function)
    if entry is None:
        raise UnsupportedError(f"{name_of(function)} cannot be traced")
    if entry.untraceable:
        raise UnsupportedError(f"np.{entry.name} cannot be traced: {entry.untraceable}")
    if entry.form is Form.ROUTINE:
        if (objection := namespace.objection(entry.definition, *args, **keywords)) is not None:
            raise UnsupportedError(f"np.{entry.name} is not supported with these arguments: {objection}")
        return intercepted(entry.definition, call)(*args, **keywords)
    first = next(x for x in leaves((args, keywords)) if isinstance(x, Tracer))
    if function in _EXTREMES and "initial" not in keywords:
        axis = args[1] if len(args) > 1 else keywords.get("axis")
        if any(first.shape[n] == 0 for n in axes_in(axis, first.ndim)):
            raise ShapeError(f"np.{entry.name} of no elements has no value")
    perform = call_as_loops if entry.form is Form.LOOPS else namespace.call
    result = perform(function, *_unwrapped(args), **_unwrapped(keywords))
    is_view = entry.group is Group.VIEWS or function is np.diag or function is np.einsum and len(args) == 2
    if _may_return_its_argument(function, keywords) and result is first.tensor and not first.is_scalar:
        if function is not np.ascontiguousarray and "order" not in keywords:
            return first
        # Whether NumPy copies depends on a layout in memory, which a graph does not know.
        is_view = True
    first.shared |= is_view
    if function in _KEEP_SCALARS:
        return _wrapped(result, is_view, is_array=not first.is_scalar)
    return _wrapped(result, is_view, is_array=entry.group is Group.CREATION or function in _MAKE_ARRAYS)


def _may_return_its_argument(function: Any, keywords: dict[str, Any]) -> bool:
    if function in (np.array, np.astype):
        return not keywords.get("copy", True)
    return function in (np.asarray, np.asanyarray, np.ascontiguousarray, np.real) and not keywords.get("copy")


def _has_tracer(value: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in leaves(value))


def _unwrapped(value: Any) -> Any:
    """With a tensor for each tracer. It is `Weak` if the tracer stands for a Python number."""
    return mapped(lambda x: (Weak(x.tensor) if x.weak else x.tensor) if isinstance(x, Tracer) else x, value)


def _tensors(value: Any) -> Any:
    return mapped(plain, _unwrapped(value))


def _wrapped(value: Any, shared: bool, is_array: bool = False) -> Any:
    def wrap(x: Any) -> Any:
        return Tracer(plain(x), isinstance(x, Weak), shared, is_array) if isinstance(plain(x), Tensor) else x

    return mapped(wrap, value)
