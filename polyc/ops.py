"""Operators on the tensors of a graph. They follow NumPy, and also work inside a function that `polyc.trace` runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyc.frontend.trace import FUNCTIONS, UFUNCS, accepting_tracers
from polyc.graph import functions, values

_NUMPY_UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative", "minimum", "maximum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite", "sign"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "square", "reciprocal", "matmul"),
    *(
        "sqrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "erf",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "floor",
        "ceil",
        "rint",
    ),
)
_NUMPY_FUNCTIONS = (
    *("sum", "prod", "mean", "max", "min", "any", "all", "var", "std", "where", "clip", "dot", "outer", "tensordot"),
    *("reshape", "transpose", "swapaxes", "moveaxis", "broadcast_to", "expand_dims", "squeeze", "flip", "concatenate"),
    *("stack", "split", "repeat", "tile", "pad", "take", "tril", "triu", "astype"),
)
_LAYERS = ("conv", "max_pool", "avg_pool", "softmax", "log_softmax", "gelu", "layer_norm", "batch_norm", "attention")

_DEFINITIONS: dict[str, Callable[..., Any]] = {
    **{name: UFUNCS[name] for name in _NUMPY_UFUNCS},
    **{name: FUNCTIONS[name] for name in _NUMPY_FUNCTIONS},
    **{name: getattr(functions, name) for name in _LAYERS},
    "abs": UFUNCS["absolute"],
    "concat": functions.concat,
    "relu": lambda x: values.apply("relu", x),
    "sigmoid": UFUNCS["expit"],
    "apply": values.apply,
}

globals().update({name: accepting_tracers(function) for name, function in _DEFINITIONS.items()})

__all__ = sorted(_DEFINITIONS)
