"""Element-wise operators and products."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.frontend.onnx.stored import Narrow, code_of, converted, widened
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.networks import log_sum_exp
from polyc.graph.values import apply
from polyc.ir import BOOL, DType

_RENAMED = {
    **{name: name.lower() for name in ("Abs", "Neg", "Ceil", "Floor", "Sqrt", "Exp", "Expm1", "Log1p", "Erf")},
    **{name: name.lower() for name in ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")},
    **{name: name.lower() for name in ("Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh")},
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "MatMul", "Relu", "Sigmoid", "Where")},
    **{prefix + name: name.lower() for prefix in ("", "Bitwise") for name in ("And", "Or", "Xor", "Not")},
    **{"Round": "rint", "Equal": "eq", "Less": "lt", "LessOrEqual": "le"},
}


@converter(*_RENAMED)
def renamed(call: Call, *inputs: Tensor) -> Tensor:
    return apply(_RENAMED[call.op_type], *inputs)


@converter("Greater", "GreaterOrEqual")
def greater(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return apply("lt" if call.op_type == "Greater" else "le", b, a)


def _checked(divisor: Tensor) -> Tensor:
    """An integer division by zero has no result, and fails as in ONNX Runtime."""
    is_safe = divisor.dtype.is_float or (divisor.array is not None and divisor.array.all())
    return divisor if is_safe else apply("divisor", divisor)


@converter("Div")
def divide(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return apply("div" if a.dtype.is_float else "truncdiv", a, _checked(b))


@converter("Mod")
def modulo(call: Call, a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    return apply("rem" if fmod else "mod", a, _checked(b))


@converter("Pow", wide=True)
def power(call: Call, base: Tensor, exponent: Tensor) -> Tensor:
    if not base.dtype.is_float:
        dtype = DType.FLOAT64 if exponent.dtype.is_float else DType.INT64
        return apply("pow", base.astype(dtype), exponent.astype(dtype)).astype(base.dtype)
    known = exponent.array
    if known is not None and known.size == 1 and known.item() == 3:  # ONNX Runtime multiplies
        return (base * base * base).reshape(*[1] * (exponent.ndim - base.ndim), *base.extents)
    if _holds(base.dtype, exponent.dtype, known):
        return apply("pow", base, exponent.astype(base.dtype))
    wide = base.astype(DType.FLOAT64)
    if _holds(DType.FLOAT64, exponent.dtype, known):
        return apply("pow", wide, exponent.astype(DType.FLOAT64)).astype(base.dtype)
    # Beyond 2⁵³ every float64 is even, so the sign comes from the integer itself.
    magnitude = apply("pow", abs(wide), exponent.astype(DType.FLOAT64)).astype(base.dtype)
    return apply("where", (exponent & 1).astype(BOOL), apply("copysign", magnitude, base), magnitude)


def _holds(dtype: DType, source: DType, values: np.ndarray | None) -> bool:
    """Does a floating-point type hold each of these values exactly or, if they are unknown, any of their type?"""
    if source.size < dtype.size or source is dtype:
        return True
    with np.errstate(over="ignore"):
        return values is not None and values.astype(dtype.numpy).tolist() == values.tolist()


@converter("BitShift")
def shift(call: Call, x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    return apply(choose("direction", direction, {"LEFT": "shl", "RIGHT": "shr"}), x, amount)


@converter("Max", "Min", "Sum", "Mean", wide=True)
def variadic(call: Call, *inputs: Tensor) -> Tensor:
    op = {"Max": "max", "Min": "min"}.get(call.op_type, "add")
    total = reduce(lambda a, b: apply(op, a, b), inputs)
    return total / len(inputs) if call.op_type == "Mean" else total


@converter("Log")
def logarithm(call: Call, x: Tensor) -> Tensor:
    """The normalizer of a log-softmax that was written out gets the same accuracy as that of the operator."""
    if x.op == "reduce_sum" and x.node.inputs[0].op == "exp" and x.node.inputs[0].node.inputs[0].op == "sub":
        shifted, form = x.node.inputs[0].node.inputs[0], x.node.attributes
        scores, peak = shifted.node.inputs
        if (peak.op, peak.node.inputs, peak.node.attributes) == ("reduce_max", (scores,), {**form, "keepdims": True}):
            return log_sum_exp(shifted.astype(computing_type(x.dtype)), **form).astype(x.dtype)
    return apply("log", x)


@converter("Reciprocal")
def reciprocal(call: Call, x: Tensor) -> Tensor:
    return 1 / x


@converter("Sign")
def sign(call: Call, x: Tensor) -> Tensor:
    return apply("where", x > 0, 1, apply("where", x < 0, -1, x) if x.dtype.kind != "u" else x)


@converter("IsNaN")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return apply("ne", x, x)


@converter("IsInf")
def is_infinite(call: Call, x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    sought = [bound for bound, wanted in ((-math.inf, detect_negative), (math.inf, detect_positive)) if wanted]
    return reduce(lambda a, b: a | b, (apply("eq", x, bound) for bound in sought or [math.nan]))


@converter("Clip")
def clip(call: Call, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for op, bound in (("max", min), ("min", max)):
        if bound is not None:
            x = apply(op, x, bound.reshape(()) if isinstance(bound, Tensor) and bound.ndim else bound)
    return x


@converter("Cast")
def cast(call: Call, x: Tensor | Narrow, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor | Narrow:
    """The other attributes concern only the 8-bit floats."""
    return converted(widened(x), to, bool(saturate), round_mode)


@converter("CastLike")
def cast_like(call: Call, x: Tensor | Narrow, like: Tensor | Narrow, **form: Any) -> Tensor | Narrow:
    return cast(call, x, to=code_of(like), **form)


@converter("BitCast")
def bit_cast(call: Call, x: Tensor, *, to: int) -> Tensor:
    dtype = dtype_of(to)
    if dtype.size != x.dtype.size:
        raise InvalidModelError(f"{x.dtype} and {dtype} differ in size")
    if dtype is BOOL and x.dtype is not BOOL:
        raise UnsupportedError("the bits of an integer as a bool")
    return x.astype(dtype) if x.dtype in (BOOL, dtype) else apply("bitcast", x, dtype=dtype)


@converter("Gelu", "com.microsoft.Gelu")
def gelu(call: Call, x: Tensor, *, approximate: str = "none") -> Tensor:
    return apply("gelu", x, approximate=choose("approximate", approximate, {"none": False, "tanh": True}))


@converter("Softplus", wide=True)
def softplus(call: Call, x: Tensor) -> Tensor:
    """log(1 + eˣ), in a form that does not overflow."""
    return apply("max", x, 0) + apply("log1p", apply("exp", -abs(x)))


@converter("Elu", wide=True)
def elu(call: Call, x: Tensor, *, alpha: float) -> Tensor:
    return apply("where", x < 0, alpha * apply("expm1", x), x)


@converter("Selu", wide=True)
def selu(call: Call, x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * elu(call, x, alpha=alpha)


@converter("LeakyRelu", "PRelu", wide=True)
def leaky_relu(call: Call, x: Tensor, alpha: Any) -> Tensor:
    return apply("where", x < 0, x * alpha, x)


@converter("HardSigmoid", wide=True)
def hard_sigmoid(call: Call, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return clip(call, x * alpha + beta, 0, 1)


@converter("ThresholdedRelu", wide=True)
def thresholded_relu(call: Call, x: Tensor, *, alpha: float) -> Tensor:
    return apply("where", x > alpha, x, 0)


@converter("Softsign", wide=True)
def softsign(call: Call, x: Tensor) -> Tensor:
    return x / (1 + abs(x))


Activation = Callable[[Tensor], Tensor]

#: Name -> the function of (call, x, alpha, beta), and the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (lambda call, x: apply("relu", x), ()),
    "tanh": (lambda call, x: apply("tanh", x), ()),
    "sigmoid": (lambda call, x: apply("sigmoid", x), ()),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
    "leakyrelu": (leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda call, x, alpha: thresholded_relu(call, x, alpha=alpha), (1.0,)),
    "elu": (lambda call, x, alpha: elu(call, x, alpha=alpha), (1.0,)),
    "selu": (lambda call, x, alpha, gamma: selu(call, x, alpha=alpha, gamma=gamma), (1.67326324, 1.05070099)),
    "clip": (clip, (-math.inf, math.inf)),
    "hardswish": (lambda call, x: x * hard_sigmoid(call, x, alpha=1 / 6, beta=0.5), ()),
    "affine": (lambda call, x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda call, x, alpha, beta: alpha * apply("tanh", x * beta), (1.0, 1.0)),
    "hardsigmoid": (lambda call, x, alpha, beta: hard_sigmoid(call, x, alpha=alpha, beta=beta), (0.2, 0.5)),
}


def activation_named(call: Call, name: str, supplies: Sequence[Iterator[float]]) -> Activation:
    """An activation that an attribute names. It takes any alpha and beta from these two supplies."""
    function, defaults = choose("an activation", name.lower(), _ACTIVATIONS)
    values = [next(supply, default) for supply, default in zip(supplies, defaults)]
    return lambda x: function(call, x, *values)


@converter("Gemm", wide=True)
def gemm(
    call: Call, a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    result = (a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        result = result + (c if beta == 1 else c * beta)
    return result.astype(a.dtype)


@converter("Einsum", wide=True)
def einsum(call: Call, *operands: Tensor, equation: str) -> Tensor:
    return apply("einsum", *operands, equation=equation)


@converter("ai.onnx.ml.Binarizer")
def binarizer(call: Call, x: Tensor, *, threshold: float) -> Tensor:
    return (x > threshold).astype(x.dtype)
