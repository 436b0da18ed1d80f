"""Element-wise operators and reductions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from polyc.frontend.tflite.activations import CLAMPS, clamped
from polyc.frontend.tflite.quantization import fixed_point_sum
from polyc.frontend.tflite.registry import Call, Takes, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ufuncs import RULES
from polyc.graph.values import apply
from polyc.ir import DType

_OPERATIONS = {
    **{name.upper(): name for name in "abs neg exp log sqrt sin cos tanh floor ceil pow atan2".split()},
    **{"LOGISTIC": "sigmoid", "ROUND": "rint", "MAXIMUM": "max", "MINIMUM": "min"},
    **{"EQUAL": "eq", "NOT_EQUAL": "ne", "LESS": "lt", "LESS_EQUAL": "le"},
    **{"LOGICAL_AND": "and", "LOGICAL_OR": "or", "LOGICAL_NOT": "not", "BITWISE_XOR": "xor", "RIGHT_SHIFT": "shr"},
    "LOG_SOFTMAX": "log_softmax",
}
_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, operation) for name, operation in _OPERATIONS.items()},
    **{name: partial(clamped, low=low, high=high) for name, (low, high) in CLAMPS.items()},
    "GREATER": lambda a, b: b < a,
    "GREATER_EQUAL": lambda a, b: b <= a,
    "DIV": lambda a, b: a / b if a.dtype.is_float else apply("truncdiv", a, apply("divisor", b)),
    "FLOOR_DIV": lambda a, b: apply("floor", a / b) if a.dtype.is_float else a // apply("divisor", b),
    "FLOOR_MOD": lambda a, b: a % (b if a.dtype.is_float else apply("divisor", b)),
    "SQUARE": RULES[np.square],
    "SQUARED_DIFFERENCE": lambda a, b: RULES[np.square](a - b),
    "RSQRT": lambda x: 1 / apply("sqrt", x),
    "SIGN": RULES[np.sign],
    "ADD_N": lambda *terms: reduce(partial(apply, "add"), terms),
    "ELU": lambda x: apply("where", x < 0, apply("expm1", x), x),
    "PRELU": lambda x, slope: apply("where", x < 0, x * slope, x),
    "HARD_SWISH": lambda x: x * clamped(x * (1 / 6) + 0.5, 0, 1),
    # The importer converts each operand and each result.
    "QUANTIZE": lambda x: x,
    "DEQUANTIZE": lambda x: x,
}
_REDUCTIONS = {"SUM": "sum", "MEAN": "mean", **{f"REDUCE_{x.upper()}": x for x in "prod max min any all".split()}}


@converter(*_FORMULAS)
def formula(call: Call, *inputs: Tensor) -> Tensor:
    return _FORMULAS[call.operator.name](*inputs)


@converter("ADD", "SUB", takes=Takes.STORED)
def add(call: Call, a: Tensor, b: Tensor) -> Tensor:
    first, second, result = call.quantization(0), call.quantization(1), call.result_quantization
    if first and second and result and a.dtype.size == 1:
        # Within these ratios, the fixed-point sum is accurate and fits in 32 bits.
        if all(2**-10 <= own.scale / result.scale < 2**8 for own in (first, second)):
            return fixed_point_sum([(a, first, 1), (b, second, 1 if call.operator.name == "ADD" else -1)], result)
    return apply(call.operator.name.lower(), call.real(0, a), call.real(1, b))


@converter("MUL", takes=Takes.STORED)
def multiply(call: Call, a: Tensor, b: Tensor) -> Tensor:
    first, second, result = call.quantization(0), call.quantization(1), call.result_quantization
    if first and second and result and a.dtype.size == 1:
        return result.stored(first.centered(a) * second.centered(b), first.scale * second.scale)
    return call.real(0, a) * call.real(1, b)


@converter("LEAKY_RELU")
def leaky_relu(call: Call, x: Tensor) -> Tensor:
    return apply("where", x < 0, x * call.options.alpha, x)


@converter("GELU")
def gelu(call: Call, x: Tensor) -> Tensor:
    return apply("gelu", x, approximate=call.option("approximate", False))


@converter("CAST", takes=Takes.STORED)
def cast(call: Call, x: Tensor) -> Tensor:
    return x.astype(call.result_type)


@converter("SELECT", "SELECT_V2", takes=Takes.EITHER)
def select(call: Call, condition: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
    if call.operator.name == "SELECT" and condition.ndim == 1 and then.ndim > 1:  # it chooses whole rows
        condition = condition.reshape(-1, *[1] * (then.ndim - 1))
    return apply("where", condition, then, otherwise)


@converter(*_REDUCTIONS)
def reduction(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    chosen = sorted({shapes.axis_in(axis, x.ndim) for axis in call.integers(axes)})
    op = f"reduce_{_REDUCTIONS[call.operator.name]}"
    if op == "reduce_mean" and x.dtype.is_integer:
        x = x.astype(DType.INT64)
    return apply(op, x, axes=chosen, keepdims=call.option("keepDims", False)) if chosen else x


@converter("ARG_MAX", "ARG_MIN", takes=Takes.STORED)
def position_of_extreme(call: Call, x: Tensor, axis: Tensor) -> Tensor:
    return apply("argmax" if call.operator.name == "ARG_MAX" else "argmin", x, axis=call.integer(axis))


@converter("TOPK_V2", takes=Takes.EITHER)
def top_k(call: Call, x: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    return apply("top_k", x, k=call.sizes(k)[0])


@converter("CUMSUM")
def cumsum(call: Call, x: Tensor, axis: Tensor) -> Tensor:
    form = {name: call.option(name, False) for name in ("exclusive", "reverse")}
    return apply("cumsum", x, axis=call.integer(axis), **form)


@converter("SOFTMAX")
def softmax(call: Call, x: Tensor) -> Tensor:
    return apply("softmax", x * call.options.beta, axis=-1)


@converter("L2_NORMALIZATION")
def l2_normalization(call: Call, x: Tensor) -> Tensor:
    return x / apply("max", apply("sqrt", (x * x).sum(-1, keepdims=True)), 1e-6)
