"""Element-wise operators and reductions. Operands are cast to the type that PyTorch's promotion gave the result."""

from __future__ import annotations

import math
from typing import Any

import torch

from polyc.errors import UnsupportedError
from polyc.frontend.torch.registry import Call, converter, dtype_of
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply, promoted
from polyc.ir import BOOL

_RENAMED = {
    **{name: name for name in ("abs", "neg", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf")},
    **{name: name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "floor", "ceil", "trunc")},
    **{name: name for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "mul", "pow")},
    **{f"{kind}_{name}": name for kind in ("bitwise", "logical") for name in ("and", "or", "xor", "not")},
    **{"maximum": "max", "minimum": "min", "remainder": "mod", "fmod": "rem", "floor_divide": "floordiv"},
}
_COMPARISONS = {"eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "lt", "ge": "le"}
_REDUCTIONS = {"sum": "sum", "mean": "mean", "prod": "prod", "any": "any", "all": "all", "amax": "max", "amin": "min"}


@converter(*_RENAMED)
def renamed(call: Call, *operands: Any) -> Tensor:
    return promoted(_RENAMED[call.name], *map(call.operand, operands))


@converter("relu", "sigmoid")
def activation(call: Call, x: Tensor) -> Tensor:
    return apply(call.name, call.operand(x))


@converter("add", "sub")
def add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return promoted(
        call.name, call.operand(a), call.operand(b) if alpha == 1 else call.operand(b) * call.operand(alpha)
    )


@converter("div")
def divide(call: Call, a: Any, b: Any, *, rounding_mode: str | None = None) -> Tensor:
    operands = call.operand(a), call.operand(b)
    if rounding_mode == "trunc":
        return apply("trunc", apply("div", *operands)) if call.dtype.is_float else apply("truncdiv", *operands)
    return apply("floordiv" if rounding_mode else "div", *operands)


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
