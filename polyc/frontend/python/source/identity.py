"""What the user wrote and passed, as text that stays the same however polyc translates it.

Tuning records are kept under its digest, so its spelling is part of their format.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from enum import Enum
from typing import Any

import numpy as np

from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    ContainerArgument,
    ScalarArgument,
    Translation,
    TupleArgument,
)
from polyc.frontend.python.source.lookup import FunctionNode
from polyc.frontend.structures import Held


def identity_of(translation: Translation, definitions: Iterable[FunctionNode]) -> str:
    """The user's functions, the outside values that they name, and the types and sizes of the arguments."""
    code = sorted(set(map(_code, definitions)))
    words = {"cell_contents", *re.findall(r"\w+", " ".join(code))}
    outside = {
        f"{lookup.key}={_value(lookup.value)}"
        for lookup in translation.lookups
        if type(lookup.key) is int or isinstance(lookup.key, str) and lookup.key in words
        if _value(lookup.value) != lookup.key  # as `np.tril`, which the code already says
    }
    passed = translation.arguments[: len(translation.arguments) - len(translation.captured)]
    return "\n".join([*code, *sorted(outside), *map(_argument, passed)])


def _code(node: FunctionNode) -> str:
    """Without its layout, comments, docstring, decorators and annotations of parameters."""
    body = [node.body] if isinstance(node, ast.Lambda) else node.body[ast.get_docstring(node) is not None :]
    parameters = ", ".join(each.arg for each in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs))
    return "\n".join([f"({parameters})", *map(ast.unparse, (*node.args.defaults, *body))])


def _argument(argument: Argument) -> str:
    match argument:
        case ArrayArgument():
            extents = [str(extent) if isinstance(extent, int) else f"~{extent.example}" for extent in argument.shape]
            element = f"{argument.dtype.numpy}{'j' * argument.is_complex}"
            aliasing = [argument.overlap is not None, argument.same_as]
            return f"{element}[{', '.join(extents)}] {argument.layout} {aliasing}"
        case ScalarArgument():
            value = _value(argument.value) if argument.dtype.is_integer or argument.fixed else ""
            return f"{argument.dtype.numpy}{'j' * argument.is_complex} {'~' * argument.symbolic}{value}"
        case TupleArgument():
            return f"({', '.join(map(_argument, argument.items))})"
        case ConstantArgument():
            return _value(argument.value)
        case ContainerArgument():
            return argument.form.type.__name__
    return "unused"


def _value(value: Any) -> str:
    if isinstance(value, Held | Enum):
        return _value(value.value)
    if isinstance(value, tuple):
        return f"({', '.join(map(_value, value))})"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, int | float | complex | str | range | np.generic | np.dtype):
        return str(value)
    return str(getattr(value, "__name__", type(value).__name__))
