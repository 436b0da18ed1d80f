"""Operators on the tensors of a graph. They follow NumPy, and also work inside a function that `polyc.trace` runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyc.frontend.operators import composite_operator, index_operator, loop_operator
from polyc.frontend.trace import accepting_tracers, namespace
from polyc.graph import layers, values
from polyc.graph.passes import REGISTERED
from polyc.graph.passes.engine import Rule, rule
from polyc.ir import FloatMode

#: The operators that NumPy has under the same name, and what each gives.
_FROM_NUMPY = {
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a * b",
    "divide": "a / b, in floats",
    "floor_divide": "a // b: the quotient, rounded down",
    "remainder": "a % b, which has the sign of b",
    "power": "a ** b",
    "negative": "-x",
    "abs": "The magnitude of each element",
    "sign": "-1, 0 or 1 for each element, and NaN for NaN",
    "square": "x * x",
    "reciprocal": "1 / x, in the type of x",
    "minimum": "The smaller of each pair of elements, or NaN if either is",
    "maximum": "The larger of each pair of elements, or NaN if either is",
    "clip": "Each element, moved to the nearer bound if it lies outside them",
    "where": "Elements of the second operand where the first is true, and of the third elsewhere",
    "astype": "The elements, converted to another type",
    "sqrt": "The square root of each element",
    "exp": "e to the power of each element",
    "expm1": "exp(x) - 1, accurate near 0",
    "log": "The natural logarithm of each element",
    "log1p": "log(1 + x), accurate near 0",
    "sin": "The sine of each element, in radians",
    "cos": "The cosine of each element, in radians",
    "tan": "The tangent of each element, in radians",
    "sinh": "The hyperbolic sine of each element",
    "cosh": "The hyperbolic cosine of each element",
    "tanh": "The hyperbolic tangent of each element",
    "floor": "Each element, rounded down",
    "ceil": "Each element, rounded up",
    "rint": "Each element, rounded to the nearest whole number, and a half to the even one",
    "equal": "Where a == b",
    "not_equal": "Where a != b",
    "less": "Where a < b",
    "less_equal": "Where a <= b",
    "greater": "Where a > b",
    "greater_equal": "Where a >= b",
    "isnan": "Where an element is NaN",
    "isinf": "Where an element is infinite",
    "isfinite": "Where an element is neither infinite nor NaN",
    "logical_and": "Where both operands are true",
    "logical_or": "Where either operand is true",
    "logical_xor": "Where exactly one operand is true",
    "logical_not": "Where the operand is false",
    "sum": "The sum along some axes, or all",
    "prod": "The product along some axes, or all",
    "mean": "The mean along some axes, or all",
    "max": "The greatest element along some axes, or all. Of no elements, it is the least value of the type",
    "min": "The least element along some axes, or all. Of no elements, it is the greatest value of the type",
    "any": "Whether any element is true, along some axes or all",
    "all": "Whether every element is true, along some axes or all",
    "var": "The variance along some axes, or all. The divisor is the count less `ddof`",
    "std": "The square root of `var`",
    "argmax": "The first position of the greatest element along an axis",
    "argmin": "The first position of the least element along an axis",
    "cumsum": "The running sum along an axis",
    "cumprod": "The running product along an axis",
    "sort": "The elements in ascending order along an axis, with NaN last",
    "argsort": "The positions that sort an axis. Equal elements keep their order",
    "matmul": "a @ b: the matrix product over the last two axes",
    "dot": "The sum of products over the last axis of a, and the last but one of b or its only one",
    "outer": "The matrix of each element of a times each element of b",
    "tensordot": "The sum of products over pairs of axes",
    "einsum": "The sum of products that an equation such as `ij,jk->ik` describes",
    "reshape": "The same elements in another shape. One extent may be -1",
    "transpose": "The axes in another order, by default reversed",
    "swapaxes": "The tensor with two axes exchanged",
    "moveaxis": "The tensor with some axes moved, and the others in their order",
    "broadcast_to": "The tensor, repeated along new axes and axes of extent 1 to fill a shape",
    "expand_dims": "The tensor with new axes of extent 1",
    "squeeze": "The tensor without some axes of extent 1, or all of them",
    "flip": "The tensor reversed along some axes, or all",
    "concatenate": "Tensors joined along an axis that they have",
    "concat": "Another name for `concatenate`",
    "stack": "Tensors of one shape, joined along a new axis",
    "split": "A list of equal parts along an axis, or of the parts between given positions",
    "repeat": "Each element several times in a row, along an axis",
    "tile": "The whole tensor several times, along each axis",
    "pad": "The tensor with a border, in the mode constant, edge, reflect or wrap",
    "take": "The slices at given positions of an axis",
    "take_along_axis": "The elements at positions along an axis, which may differ from row to row",
    "tril": "The matrices with zeros above diagonal k",
    "triu": "The matrices with zeros below diagonal k",
}
_LAYERS = (
    *("conv", "conv_transpose", "max_pool", "avg_pool", "relu", "sigmoid", "gelu", "softmax", "log_softmax"),
    *("layer_norm", "batch_norm", "attention", "top_k"),
)


def _from_numpy(name: str) -> Callable[..., Any]:
    def operator(*args: Any, **keywords: Any) -> Any:
        return namespace.call(getattr(np, name), *args, **keywords)

    operator.__name__ = operator.__qualname__ = name
    operator.__doc__ = f"{_FROM_NUMPY[name]}.\n\nThe arguments are those of `np.{name}`."
    return operator


def _erf(x: Any) -> Any:
    """The error function of each element."""
    return values.promoted("erf", x)


_DEFINITIONS: dict[str, Callable[..., Any]] = {
    **{name: _from_numpy(name) for name in _FROM_NUMPY},
    **{name: getattr(layers, name) for name in _LAYERS},
    "erf": _erf,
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
    """Stop applying a rewrite that was registered."""
    REGISTERED.remove(rewrite)


__all__ = ["composite_operator", "index_operator", "loop_operator", "register", "rewrite", "unregister"]
__all__ += sorted(_DEFINITIONS)
