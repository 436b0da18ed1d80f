"""NumPy's and SciPy's own routines on whole arrays. polyc works out the shapes, and asks them for the dtypes."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from polyc.frontend.numpy import name_of
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python
from polyc.frontend.python.state.values import Shape, dtype_of, named_type, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.structures import kind_of
from polyc.ir import Expr, build


def arguments_of(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> inspect.BoundArguments:
    try:
        return inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        refuse(f"{name_of(function)} is not supported with these arguments: {error}")


def specimen(array: Any) -> np.ndarray:
    """A small array of the same dtype and rank. Its matrices are identities."""
    shape = (2,) * len(array.shape)
    return np.broadcast_to(np.eye(2) if len(shape) > 1 else 1, shape).astype(dtype_of(array))


def trial(function: Any, *args: Any, **keywords: Any) -> Any:
    """The result on specimens. An error there is one of types or options, which no call would get past."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return function(*args, **keywords)
    except (TypeError, ValueError, IndexError, NotImplementedError) as error:
        refuse(f"{name_of(function)} is not supported with these arguments: {error}")


def call_like(
    ws: Workspace,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    model: Any,
    shapes: Sequence[Shape],
    work: Sequence[Expr | int],
) -> Any:
    """A result like the `model`, but of these shapes. The product of `work` is about its number of cycles."""
    models = model if isinstance(model, tuple) else (model,)
    outputs = [Output(shape, np.asarray(each).dtype) for shape, each in zip(shapes, models, strict=True)]
    return shaped_like(model, call_python(ws, name, function, args, keywords, outputs, PYTHON_CYCLES + cycles(work)))


def shaped_like(model: Any, results: Sequence[Any]) -> Any:
    """The one result, or a tuple of the model's class."""
    if not isinstance(model, tuple):
        return results[0]
    return named_type(kind)(results) if (kind := kind_of(model)) else tuple(results)


def cycles(factors: Sequence[Expr | int]) -> Expr:
    """Their product, but for huge ones, so that it cannot overflow."""
    total: Expr = build.ONE
    for factor in factors:
        total = build.minimum(total, 1 << 40) * build.minimum(build.index(factor), 1 << 22)
    return total
