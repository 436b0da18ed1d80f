"""Element-wise operators and reductions. Operands are cast to the type that PyTorch's promotion gave the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from polyc.errors import UnsupportedError
from polyc.frontend.torch.registry import Call, converter, dtype_of
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply, promoted
from polyc.ir import BOOL, DType, build

_RENAMED = {
    **{name: name for name in ("abs", "neg", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "floor", "ceil", "trunc")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{f"{kind}_{name}": name for kind in ("bitwise", "logical") for name in ("and", "or", "xor", "not")},
    **{"maximum": "max", "minimum": "min"},
}
#: The exponents that PyTorch has a formula for, in all floating-point types but float16.
_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
    0.5: lambda x: apply("sqrt", x),
    -0.5: lambda x: 1 / apply("sqrt", x.astype(computing_type(x.dtype))),
}
_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "lt", "ge": "le"}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "prod": "prod", "any": "any", "all": "all", "amax": "max", "amin": "min"}


@converter(*_RENAMED)
def renamed(call: Call, *operands: Any) -> Tensor:
    return promoted(_RENAMED[call.name], *map(call.promoted, operands))


@converter("relu", "sigmoid")
def activation(call: Call, x: Tensor) -> Tensor:
    return apply(call.name, call.operand(x))


@converter("silu")
def silu(call: Call, x: Tensor) -> Tensor:
    """PyTorch's decomposition multiplies by the sigmoid, where its kernel divides."""
    return call.operand(x) / (1 + apply("exp", -call.operand(x)))


def _multiply_add(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """The operators that are defined as a b + c round once."""
    return apply("fma", a, b, c) if c.dtype.is_float else a * b + c


@converter("add", "sub")
def add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if alpha == 1:
        return promoted(call.name, call.promoted(a), call.promoted(b))
    factor = call.promoted(alpha)
    return _multiply_add(factor if call.name == "add" else -factor, call.promoted(b), call.promoted(a))


@converter("addcmul")
def add_product(call: Call, x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1) -> Tensor:
    return _multiply_add(call.operand(value) * call.promoted(a), call.promoted(b), call.promoted(x))


@converter("lerp")
def interpolate(call: Call, start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """From the nearer end, so that both are met exactly."""
    start, end, weight = call.promoted(start), call.promoted(end), call.operand(weight)
    is_near = abs(weight) < 0.5
    return _multiply_add(apply("where", is_near, weight, weight - 1), end - start, apply("where", is_near, start, end))


def _is_single(value: Any) -> bool:
    """A second factor or a divisor that is one number is not rounded to a 16-bit type."""
    return not isinstance(value, Tensor) or shapes.volume(value.extents) == build.ONE


@converter("mul")
def multiply(call: Call, a: Any, b: Any) -> Tensor:
    return promoted("mul", call.promoted(a), call.operand(b) if _is_single(b) else call.promoted(b))


def _checked(call: Call, divisor: Tensor) -> Tensor:
    """An integer division fails on a zero, if any element is divided by it."""
    if divisor.dtype.is_float or (divisor.array is not None and divisor.array.all()):
        return divisor
    return apply("divisor", divisor.broadcast_to(call.shape))


@converter("div")
def divide(call: Call, a: Any, b: Any, *, rounding_mode: str | None = None) -> Tensor:
    dtype = computing_type(call.dtype) if _is_single(b) else call.dtype
    dividend, divisor = call.promoted(a).astype(dtype), _checked(call, call.operand(b, dtype))
    if rounding_mode == "floor":
        return _floor_by_steps(dividend, divisor) if dtype.is_storage_only else apply("floordiv", dividend, divisor)
    if not dtype.is_float:
        return apply("truncdiv", dividend, divisor)
    return apply("trunc", dividend / divisor) if rounding_mode else dividend / divisor


def _floor_by_steps(a: Tensor, b: Tensor) -> Tensor:
    """Python's floor division, with each step rounded to the 16-bit type of the operands."""
    rest = apply("rem", a, b)
    quotient = (a - rest) / b
    quotient = apply("where", apply("ne", rest, 0) & ((rest < 0) ^ (b < 0)), quotient - 1, quotient)
    whole = apply("floor", quotient)
    whole = apply("where", quotient - whole > 0.5, whole + 1, whole)
    whole = apply("where", apply("eq", quotient, 0), apply("copysign", 0, a / b), whole)
    return apply("where", apply("eq", b, 0), a / b, whole)


@converter("floor_divide")
def floor_divide(call: Call, a: Any, b: Any) -> Tensor:
    return divide(call, a, b, rounding_mode="floor")


@converter("remainder", "fmod")
def remainder(call: Call, a: Any, b: Any) -> Tensor:
    return apply("rem" if call.name == "fmod" else "mod", call.promoted(a), _checked(call, call.promoted(b)))


@converter("pow")
def power(call: Call, base: Any, exponent: Any) -> Tensor:
    has_formulas = call.dtype.is_float and call.dtype is not DType.FLOAT16
    if has_formulas and isinstance(exponent, int | float) and exponent in _POWERS:
        return _POWERS[exponent](call.operand(base, call.dtype))
    return promoted("pow", call.promoted(base), call.promoted(exponent))


@converter("reciprocal", "rsqrt")
def reciprocal(call: Call, x: Tensor) -> Tensor:
    return 1 / (apply("sqrt", call.operand(x)) if call.name == "rsqrt" else call.operand(x))


@converter("round.default")
def round_(call: Call, x: Tensor) -> Tensor:
    return apply("rint", x) if x.dtype.is_float else x


@converter("sign")
def sign(call: Call, x: Tensor) -> Tensor:
    return x if x.dtype is BOOL else call.operand(x > 0) - call.operand(x < 0)


@converter(*_COMPARISONS)
def compare(call: Call, a: Any, b: Any) -> Tensor:
    examples = [x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in call.node.args]
    dtype = dtype_of(torch.result_type(*(0 if isinstance(x, torch.SymInt) else x for x in examples)))
    operands = [call.operand(a, dtype), call.operand(b, dtype)]
    return apply(_COMPARISONS[call.name], *operands[:: -1 if call.name[0] == "g" else 1])


@converter("isnan")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return apply("ne", x, x)


@converter("isinf")
def is_infinite(call: Call, x: Tensor) -> Tensor:
    return apply("eq", abs(x), math.inf) if x.dtype.is_float else is_nan(call, x)


@converter("where.self")
def where(call: Call, condition: Tensor, a: Any, b: Any) -> Tensor:
    return apply("where", condition.astype(BOOL), call.operand(a, call.dtype), call.operand(b, call.dtype))


@converter("clamp")
def clamp(call: Call, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    result = call.operand(x)
    for op, bound in (("max", min), ("min", max)):
        result = result if bound is None else apply(op, result, call.operand(bound))
    return result


@converter("hardtanh")
def hard_tanh(call: Call, x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    return clamp(call, x, min_val, max_val)


@converter("leaky_relu")
def leaky_relu(call: Call, x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return apply("where", x > 0, call.operand(x), call.operand(x) * negative_slope)


@converter("elu")
def elu(call: Call, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    wide = call.operand(x)
    return apply("where", wide > 0, wide * scale, apply("expm1", wide * input_scale) * (alpha * scale))


@converter("gelu")
def gelu(call: Call, x: Tensor, *, approximate: str = "none") -> Tensor:
    return apply("gelu", x, approximate=approximate == "tanh")


def _axes(x: Tensor, dim: Any) -> tuple[int, ...]:
    """No dimension, or an empty list, means all."""
    return tuple(sorted(shapes.axes_in(None if dim in (None, []) or not x.ndim else dim, x.ndim)))


@converter(*_REDUCTIONS)
def reduce(call: Call, x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    is_logical = call.name in ("any", "all")
    axes, terms = () if is_logical and dim == [] else _axes(x, dim), x.astype(BOOL if is_logical else call.dtype)
    return apply(f"reduce_{_REDUCTIONS[call.name]}", terms, axes=axes, keepdims=keepdim)


@converter("max.default", "min.default", "max.dim", "min.dim")
def extreme(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    value = apply(f"reduce_{call.name}", x, axes=_axes(x, dim), keepdims=keepdim)
    return value if dim is None else (value, apply(f"arg{call.name}", x, axis=dim, keepdims=keepdim))


@converter("argmax", "argmin")
def arg_reduce(call: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return apply(call.name, x.reshape(-1) if dim is None else x, axis=dim or 0).reshape(call.shape)


@converter("var.correction", "var_mean.correction")
def variance(call: Call, x: Tensor, dim: Any = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    wide, axes = call.operand(x), _axes(x, dim)
    deviation = wide - wide.mean(axes, keepdims=True)
    freedom = call.operand(shapes.volume(x.extents[axis] for axis in axes)) - (1 if correction is None else correction)
    result = (deviation * deviation).sum(axes, keepdim) / apply("max", freedom, 0)
    return result if call.name == "var" else (result, wide.mean(axes, keepdim))


@converter("cumsum", "cumprod")
def cumulative(call: Call, x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    return apply(call.name, x.astype(call.dtype), axis=dim)


@converter("_softmax", "_log_softmax")
def softmax(call: Call, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return apply(call.name[1:], x.astype(computing_type(x.dtype)), axis=dim)


@converter("topk")
def top_k(call: Call, x: Tensor, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return apply("top_k", x, k=k, axis=dim, largest=largest)


@converter("sort.default", "sort.stable")
def sort(call: Call, x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    if not x.ndim:
        raise UnsupportedError("a tensor with no dimensions")
    return top_k(call, x, x.extents[dim], dim, descending)
