"""Python's operators. Between Python numbers they follow Python, and otherwise NumPy."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from polyc.frontend.python.contractions import matmul
from polyc.frontend.python.conversions import cast, strong
from polyc.frontend.python.indexing import as_array
from polyc.frontend.python.ufuncs import apply_ufunc
from polyc.frontend.python.values import (
    NUMERIC,
    Complex,
    Number,
    describe,
    dtype_of,
    each_part,
    is_scalar,
    is_weak,
    literal,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.workspace import Workspace, fold_constants
from polyc.ir import BOOL, INDEX, Const, DType, Status, build

UFUNCS: dict[type[ast.AST], tuple[np.ufunc, Callable[..., Any]]] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.remainder, operator.mod),
    ast.Pow: (np.power, operator.pow),
    ast.LShift: (np.left_shift, operator.lshift),
    ast.RShift: (np.right_shift, operator.rshift),
    ast.BitAnd: (np.bitwise_and, operator.and_),
    ast.BitOr: (np.bitwise_or, operator.or_),
    ast.BitXor: (np.bitwise_xor, operator.xor),
    ast.MatMult: (np.matmul, operator.matmul),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
    ast.Invert: (np.invert, operator.invert),
    ast.Eq: (np.equal, operator.eq),
    ast.NotEq: (np.not_equal, operator.ne),
    ast.Lt: (np.less, operator.lt),
    ast.LtE: (np.less_equal, operator.le),
    ast.Gt: (np.greater, operator.gt),
    ast.GtE: (np.greater_equal, operator.ge),
}
_KEEP_BOOLS = (ast.BitAnd, ast.BitOr, ast.BitXor)
_MAX_LITERAL_BITS = 2048


def operate(ws: Workspace, op: type[ast.AST], *operands: Any) -> Any:
    """A unary or binary operator, or a comparison of values."""
    ufunc = UFUNCS[op][0]
    if not all(isinstance(operand, NUMERIC) for operand in operands):
        if not any(isinstance(x, NUMERIC) and not is_scalar(x) for x in operands) or None in operands:
            return _on_objects(ws, op, operands)
        operands = tuple(as_array(ws, operand) if isinstance(operand, tuple) else operand for operand in operands)
        if not all(isinstance(operand, NUMERIC) for operand in operands):
            return _on_objects(ws, op, operands)
    if ufunc is np.matmul:
        return matmul(ws, *operands)
    # np.float64 is a float, so Python's complex takes it as one.
    is_float_beside_complex = python_type(operands[0]) is complex and python_type(operands[-1]) is np.float64
    if all(map(is_weak, operands)) or is_float_beside_complex:
        return each_part(_on_python_numbers(ws, op, operands), lambda part: Number(part.expr, weak=True))
    return apply_ufunc(ws, ufunc, *operands)


def python_constant(value: Any) -> Any:
    """The Python number that a value is, or None if it is not a constant."""
    constants = [part.constant for part in parts(value)]
    return None if None in constants else complex(*constants) if isinstance(value, Complex) else constants[0]


def _on_python_numbers(ws: Workspace, op: type[ast.AST], operands: tuple[Any, ...]) -> Any:
    ufunc, function = UFUNCS[op]
    constants = [python_constant(operand) for operand in operands]
    if None not in constants and (folded := _folded(op, function, constants)) is not None:
        return literal(folded)
    if not (op in _KEEP_BOOLS or issubclass(op, ast.cmpop)):
        operands = tuple(Number(cast(x.expr, INDEX), True) if python_type(x) is bool else x for x in operands)
    first, last = operands[0], operands[-1]
    if all(dtype_of(operand).kind == "i" for operand in operands):
        if op in (ast.Div, ast.FloorDiv, ast.Mod):
            last = Number(ws.guarded(build.ne(last.expr, 0), last.expr, Status.ZERO_DIVISION, "division by zero"))
        elif op in (ast.LShift, ast.RShift):
            last = Number(ws.guarded(build.le(0, last.expr), last.expr, Status.VALUE, "negative shift count"))
        elif op is ast.Pow and not ws.prover.proves(last.expr, ws.facts) and ws.prover.proves(-last.expr, ws.facts):
            last = Number(cast(last.expr, DType.FLOAT64))
    elif op is ast.Div or op is ast.Pow:
        first = first if dtype_of(first).kind != "i" else Number(cast(first.expr, DType.FLOAT64))
    if any(dtype_of(operand).kind in "fc" for operand in operands) or op is ast.Div:
        first, last = (Number(cast(x.expr, DType.FLOAT64)) if dtype_of(x).kind == "i" else x for x in (first, last))
    result = apply_ufunc(ws, ufunc, *map(strong, (first, last)[: len(operands)]))
    return each_part(result, lambda part: Number(fold_constants(part.expr) or part.expr))


def _folded(op: type[ast.AST], function: Callable[..., Any], constants: list[Any]) -> Any:
    """Python's own answer, or None where it raises, gives a complex root or would take too long."""
    if op in (ast.Pow, ast.LShift) and all(isinstance(x, int) for x in constants):
        base, count = constants
        if count * (max(abs(base).bit_length() - 1, 0) if op is ast.Pow else 1) > _MAX_LITERAL_BITS:
            refuse("this integer is too large; a Python int is 64 bits wide here")
    try:
        result = function(*constants)
    except (ArithmeticError, ValueError, TypeError):
        return None
    return None if isinstance(result, complex) and not any(isinstance(x, complex) for x in constants) else result


def _on_objects(ws: Workspace, op: type[ast.AST], operands: tuple[Any, ...]) -> Any:
    first, last = operands[0], operands[-1]
    if op in (ast.Eq, ast.NotEq):
        same = equals(ws, first, last)
        return Number(same if op is ast.Eq else ~same, weak=True)
    if op is ast.Add and isinstance(first, tuple | str) and type(first) is type(last):
        return type(first)(first + last)  # type: ignore[operator]
    if op is ast.Mult and isinstance(first, tuple) != isinstance(last, tuple):
        items, count = (first, last) if isinstance(first, tuple) else (last, first)
        if python_type(count) is int:
            return type(items)(items * ws.static(count, "the length of a tuple"))
    refuse(f"cannot apply {UFUNCS[op][1].__name__} to {' and '.join(map(describe, operands))}")


def equals(ws: Workspace, first: Any, second: Any) -> Any:
    """The condition `first == second`, for anything but arrays."""
    if isinstance(first, tuple) and type(first) is type(second):
        return build.all_of(equals(ws, a, b) for a, b in zip(first, second)) & Const(len(first) == len(second), BOOL)
    if is_scalar(first) and is_scalar(second):
        return operate(ws, ast.Eq, first, second).expr
    plain = (type(None), str, type, np.dtype)
    if isinstance(first, plain) and isinstance(second, plain):
        return Const(bool(first == second), BOOL)
    if all(isinstance(x, (type(None), str, tuple)) or is_weak(x) for x in (first, second)) or (
        all(x is None or is_scalar(x) for x in (first, second))
    ):
        return build.FALSE
    # An `__eq__` that is written in Python may read anything, and so change its answer.
    if all(callable(x) and not isinstance(type(x).__eq__, FunctionType) for x in (first, second)):
        return Const(first == second, BOOL)
    refuse(f"cannot compare {describe(first)} with {describe(second)}")
