"""Operators on the tensors of a graph. They follow NumPy, and also work inside a function that `polyc.trace` runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.operators import composite_operator, index_operator, loop_operator
from polyc.frontend.trace import FUNCTIONS, accepting_tracers
from polyc.frontend.trace_ufuncs import SPECIAL, apply_ufunc
from polyc.graph import functions, ordered, values
from polyc.graph.passes import REGISTERED
from polyc.graph.passes.engine import Rule, rule
from polyc.ir import FloatMode

_NUMPY_UFUNCS = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "negative", "minimum", "maximum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "isinf", "isfinite", "sign"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "square", "reciprocal", "matmul"),
    *("sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "rint"),
)
_NUMPY_FUNCTIONS = (
    *("sum", "prod", "mean", "max", "min", "any", "all", "var", "std", "where", "clip", "dot", "outer", "tensordot"),
    *("reshape", "transpose", "swapaxes", "moveaxis", "broadcast_to", "expand_dims", "squeeze", "flip", "concatenate"),
    *("stack", "split", "repeat", "tile", "pad", "take", "tril", "triu", "astype"),
    *("argmax", "argmin", "cumsum", "cumprod", "argsort", "sort", "take_along_axis", "einsum"),
)
_LAYERS = ("conv", "max_pool", "avg_pool", "softmax", "log_softmax", "gelu", "layer_norm", "batch_norm", "attention")

_DEFINITIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply_ufunc, getattr(np, name)) for name in _NUMPY_UFUNCS},
    **{name: FUNCTIONS[name] for name in _NUMPY_FUNCTIONS},
    **{name: getattr(functions, name) for name in _LAYERS},
    "abs": partial(apply_ufunc, np.absolute),
    "erf": SPECIAL["erf"],
    "concat": functions.concat,
    "conv_transpose": functions.conv_transpose,
    "top_k": ordered.top_k,
    "relu": lambda x: values.apply("relu", x),
    "sigmoid": SPECIAL["expit"],
    "apply": values.apply,
}

globals().update({name: accepting_tracers(function) for name, function in _DEFINITIONS.items()})


def rewrite(*operators: str, exact: bool = True) -> Callable[[Callable[[Any], Any]], Rule]:
    """A pass for `polyc.optimize`, from a function that gets each node of these operators.

    The function returns a tensor to stand for the node, or None. Unless `exact`, it does not run under `strict`.
    """
    return rule(*operators, needs=FloatMode.STRICT if exact else FloatMode.DEFAULT)


def register(rewrite: Rule) -> Rule:
    """Have every `polyc.optimize` and `polyc.compile` apply this rewrite, until it is unregistered."""
    if not isinstance(rewrite, Rule):
        raise TypeError("only what polyc.ops.rewrite returns can be registered")
    REGISTERED.append(rewrite)
    return rewrite


def unregister(rewrite: Rule) -> None:
    REGISTERED.remove(rewrite)


__all__ = ["composite_operator", "index_operator", "loop_operator", "register", "rewrite", "unregister"]
__all__ += sorted(_DEFINITIONS)
