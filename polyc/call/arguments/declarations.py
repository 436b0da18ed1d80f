"""Numba's signatures, as text or as its own objects. They say which calls a function takes, and convert nothing."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ArrayResult,
    ChoiceResult,
    ConstantResult,
    Result,
    ScalarArgument,
    ScalarResult,
    Translation,
    numpy_dtype,
)
from polyc.frontend.numba import Operand, name_in_numba, operand_of

_ALIASES = {"boolean": "bool", "bool_": "bool", "byte": "uint8", "char": "int8", "float_": "float32"}

#: Numba's types that are neither numbers nor arrays of them. Any value passes for one.
_OTHER_TYPES = ("void", "none", "string", "unicode_type", "pyobject")


class Declaration(NamedTuple):
    """None stands for a type that is not checked."""

    text: str
    result: Operand | None
    arguments: tuple[Operand | None, ...]


def is_signature(value: Any) -> bool:
    """Is it one, or a list of them? The source of a function is not."""
    if isinstance(value, str):
        try:
            return not isinstance(ast.parse(value.strip(), mode="eval").body, ast.Lambda)
        except SyntaxError:
            return False
    return isinstance(value, list | tuple) or name_in_numba(type(value)) == "Signature"


def declarations_of(signatures: Any) -> tuple[Declaration, ...]:
    is_list = isinstance(signatures, list) or isinstance(signatures, tuple) and all(map(is_signature, signatures[:1]))
    return tuple(map(_declaration, signatures if is_list and signatures != () else [signatures]))


def check_call(name: str, declarations: Sequence[Declaration], translation: Translation) -> None:
    """Raise unless a declaration fits the arguments, and has room for the result."""
    arguments = translation.arguments[: len(translation.arguments) - len(translation.captured)]
    fitting = [
        each
        for each in declarations
        if len(each.arguments) <= len(arguments) and all(map(_takes, each.arguments, arguments))
    ]
    if not fitting:
        raise TypeError(f"{name}() takes only {' or '.join(each.text for each in declarations)}")
    if not any(_holds(each.result, translation.result) for each in fitting):
        cause = f"the signature {fitting[0].text} would convert the result of {name}; convert it in the function"
        raise UnsupportedError(cause, translation.function.location)


def _declaration(signature: Any) -> Declaration:
    if isinstance(signature, tuple):
        return Declaration(str(signature), None, tuple(map(operand_of, signature)))
    if not is_signature(signature):
        raise TypeError(f"{signature!r} is no signature")
    if not isinstance(signature, str):
        return Declaration(str(signature), operand_of(signature.return_type), tuple(map(operand_of, signature.args)))
    node = ast.parse(signature.strip(), mode="eval").body
    if isinstance(node, ast.Call):
        return Declaration(signature, _parsed(node.func), tuple(map(_parsed, node.args)))
    return Declaration(signature, None, tuple(map(_parsed, node.elts if isinstance(node, ast.Tuple) else [node])))


def _parsed(node: ast.expr) -> Operand | None:
    match node:
        case ast.Subscript(element, axes) if scalar := _parsed(element):
            return Operand(scalar.dtype, len(axes.elts) if isinstance(axes, ast.Tuple) else 1)
        case ast.Name(name) | ast.Attribute(attr=name) if name not in _OTHER_TYPES:
            try:
                return Operand(np.dtype(_ALIASES.get(name, name)))
            except TypeError:
                raise TypeError(f"{name} in a signature is no type") from None
    return None


def _takes(declared: Operand | None, argument: Argument) -> bool:
    if declared is None:
        return True
    if declared.rank is None:
        return isinstance(argument, ScalarArgument) and declared.holds(numpy_dtype(argument.dtype, argument.is_complex))
    if not isinstance(argument, ArrayArgument):
        return False
    return declared == (numpy_dtype(argument.dtype, argument.is_complex), len(argument.shape))


def _holds(declared: Operand | None, result: Result) -> bool:
    match result:
        case _ if declared is None:
            return True
        case ChoiceResult():
            return all(_holds(declared, option) for option in result.options)
        case ScalarResult() | ArrayResult():
            return declared.holds(numpy_dtype(result.buffer.dtype, result.is_complex))
        case ConstantResult(float() | complex() as number):
            return declared.holds(np.asarray(number).dtype)
    return True
