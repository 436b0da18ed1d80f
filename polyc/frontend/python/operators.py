"""Python's operators. Between Python numbers they follow Python, and otherwise NumPy."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from polyc.frontend.python.arrays.contractions import matmul
from polyc.frontend.python.arrays.indexing import as_array
from polyc.frontend.python.arrays.ufuncs import apply_ufunc
from polyc.frontend.python.heap.rows import new_list
from polyc.frontend.python.scalars.choices import Choice, same_choice
from polyc.frontend.python.scalars.conversions import cast, storage_type, strong
from polyc.frontend.python.scalars.integers import (
    Term,
    bitwise_and,
    compute,
    evaluated,
    is_exact_as_float,
    is_int,
    quotient,
    remainder,
    rounded,
)
from polyc.frontend.python.scalars.mixtures import check_operator, refuting_on_failure
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    NUMERIC,
    Complex,
    Container,
    List,
    Number,
    container_of,
    describe,
    dtype_of,
    each_part,
    is_array,
    is_scalar,
    is_weak,
    literal,
    parts,
    python_type,
    refuse,
    unnamed,
)
from polyc.frontend.python.state.workspace import Workspace, fold_constants
from polyc.ir import BOOL, INDEX, Const, DType, Expr, Guard, Status, build
from polyc.ir.analysis.bounds import fits
from polyc.ir.traversal import find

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
INTEGER_OPERATIONS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow"},
    **{ast.LShift: "shl", ast.RShift: "shr", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.Invert: "not"},
}
#: In a container, Python takes an object as equal to itself. Compiled numbers are not objects.
NAN_IDENTITY = "whether a NaN is found depends on its identity; test for it with math.isnan"
_KEEP_BOOLS = (ast.BitAnd, ast.BitOr, ast.BitXor)
#: The low 64 bits of these depend on the low 64 bits of their operands alone, a count or an exponent apart.
_DEFERRED = ("add", "sub", "mul", "neg", "shl", "pow", "or", "xor", "not")
_MAX_LITERAL_BITS = 2048
#: A list that is repeated more often than this is made on the heap.
_MOST_REPEATS = 4096


def operate(ws: Workspace, op: type[ast.AST], *operands: Any) -> Any:
    """A unary or binary operator, or a comparison of values."""
    ufunc, function = UFUNCS[op]
    for operand in operands:
        if isinstance(operand, Structure):
            return operand.operated(ws, op, operands)
    operands = tuple(map(unnamed, operands))
    if any(map(container_of, operands)) and all(container_of(x) or not is_array(x) for x in operands):
        refuse(f"cannot apply {function.__name__} to {' and '.join(map(describe, operands))}; use np.asarray")
    if any(isinstance(operand, Container) for operand in operands):
        if not any(map(is_array, operands)):
            return _on_containers(ws, op, operands)
        if not any(isinstance(x, Container) and x.type is not list for x in operands):
            return ws.call(ufunc, *operands)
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
    if issubclass(op, ast.cmpop) and (verdict := _compared_with_infinity(function, *operands)) is not None:
        return check_operator(ws, function, operands, verdict)
    with refuting_on_failure(ws, operands):
        if all(map(is_weak, operands)) or is_float_beside_complex:
            result = each_part(_on_python_numbers(ws, op, operands), lambda part: Number(part.expr, weak=True))
        else:
            result = apply_ufunc(ws, ufunc, *operands)
    return check_operator(ws, function, operands, result)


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
    if issubclass(op, ast.cmpop):
        first, last = _comparable(ws, first, last)
    elif all(python_type(operand) in (bool, int) for operand in operands) and any(map(is_int, operands)):
        if op is ast.Div:
            return quotient(ws, first, last)
        if op is ast.Pow and not ws.prover.proves(last.expr, ws.facts) and ws.prover.proves(-last.expr, ws.facts):
            last = Number(cast(last.expr, DType.FLOAT64))
        else:
            return first if op is ast.UAdd else compute(ws, INTEGER_OPERATIONS[op], *operands)
    if any(dtype_of(operand).kind in "fc" for operand in (first, last)):
        first, last = (Number(cast(x.expr, DType.FLOAT64)) if dtype_of(x).kind in "iu" else x for x in (first, last))
    result = apply_ufunc(ws, ufunc, *map(strong, (first, last)[: len(operands)]), form="python")
    return each_part(result, lambda part: Number(fold_constants(part.expr) or part.expr))


def _compared_with_infinity(function: Callable[..., Any], first: Any, last: Any) -> Number | None:
    """The constant result for an integer and an infinity. It lets `best = np.inf` go in a loop's first round."""
    if not isinstance(first, Number) or not isinstance(last, Number) or find((first.expr, last.expr), Guard):
        return None
    values = [0 if x.dtype.is_integer else x.constant for x in (first, last)]
    if set(values) not in ({0, math.inf}, {0, -math.inf}):
        return None
    return Number(Const(function(*values), BOOL), first.weak and last.weak)


def _comparable(ws: Workspace, first: Any, last: Any) -> tuple[Any, ...]:
    """Operands that NumPy compares as Python compares these: an int with a float by their exact values."""
    if is_int(last) and (not is_int(first) or first.constant is None and last.constant is not None):
        return _comparable(ws, last, first)[::-1]
    if not is_int(first):
        return first, last
    if dtype_of(last).kind not in "fc":
        is_huge = first.constant is not None and not fits(first.constant, storage_type(first))
        if is_huge:
            return literal(1 if first.constant > 0 else -1), literal(0)
        return tuple(Number(cast(x.expr, storage_type(x))) for x in (first, last))
    real = parts(last)[0]
    if real.constant is not None and not 2**53 <= abs(real.constant) < math.inf or is_exact_as_float(ws, first):
        return first, last
    # Rounding is monotone, so the error decides only where the rounded int equals the float.
    nearest, error = rounded(ws, ws.hold(first))
    other = ws.hold(real).expr
    is_tie = build.eq(nearest, other)
    left, right = Number(build.where(is_tie, error, nearest)), Number(build.where(is_tie, 0.0, other))
    return left, Complex(right, Number(last.imag.expr)) if isinstance(last, Complex) else right


def deferred(ws: Workspace, op: type[ast.AST], *operands: Any) -> Any:
    """Like `operate`, for an operand of `%` or `&`. On Python ints, a `Term` may stand for the result."""
    name, last = INTEGER_OPERATIONS.get(op), operands[-1]
    if _are_plain_ints(operands) and any(isinstance(x, Term) or x.constant is None for x in operands):
        if name in _DEFERRED and (name != "pow" or isinstance(last, Number) and (last.constant or 0) > 0):
            return Term((name, *operands))
    return reduced(ws, op, *operands)


def reduced(ws: Workspace, op: type[ast.AST], *operands: Any) -> Any:
    """Like `operate`, on what `deferred` gives."""
    if _are_plain_ints(operands) and any(isinstance(operand, Term) for operand in operands):
        if op is ast.BitAnd:
            return bitwise_and(ws, *operands)
        if op is ast.Mod:
            return remainder(ws, operands[0], evaluated(ws, operands[1]))
    return operate(ws, op, *(evaluated(ws, operand) for operand in operands))


def _are_plain_ints(operands: tuple[Any, ...]) -> bool:
    return all(is_int(operand) and not getattr(operand, "mixture", None) for operand in operands)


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
    if issubclass(op, ast.cmpop) and isinstance(first, tuple) and python_type(first) is python_type(last):
        return ws.call(UFUNCS[op][1], first, last)
    if op is ast.Add and isinstance(first, List) and isinstance(last, List):
        return new_list(ws, first + last)
    if op is ast.Add and isinstance(first, tuple | str) and type(first) is type(last):
        return type(first)(first + last)  # type: ignore[operator]
    if op is ast.Mult and isinstance(first, tuple) != isinstance(last, tuple):
        items, count = (first, last) if isinstance(first, tuple) else (last, first)
        if isinstance(items, List) and isinstance(count, Number) and not count.dtype.is_float:
            if ws.heap.site in ws.heap.lessons or not ws.is_static(count) or _example(ws, count) > _MOST_REPEATS:
                return ws.call(operator.mul, items, count)
            return new_list(ws, items * ws.static(count, "the length of a list"))
        if python_type(count) is int:
            return type(items)(items * ws.static(count, "the length of a tuple"))
    refuse(f"cannot apply {UFUNCS[op][1].__name__} to {' and '.join(map(describe, operands))}")


def _example(ws: Workspace, number: Number) -> int:
    return ws.parameters.example(number.expr) or 0


def _on_containers(ws: Workspace, op: type[ast.AST], operands: tuple[Any, ...]) -> Any:
    types, function = [python_type(operand) for operand in operands], UFUNCS[op][1]
    if op in (ast.Eq, ast.NotEq) and any(x is None for x in operands):
        return literal(op is ast.NotEq)
    if types == [list, list] and op in (ast.Add, ast.Eq, ast.NotEq) or op is ast.Mult and types.count(list) == 1:
        return ws.call(function, *operands)
    if types == [set, set] and op in (ast.BitOr, ast.BitAnd, ast.Sub):
        return ws.call(function, *operands)
    refuse(f"cannot apply {function.__name__} to {' and '.join(map(describe, operands))}")


def _is_nan(value: Any) -> Expr:
    if not isinstance(value, Number) or not value.dtype.is_float:
        return build.FALSE
    return build.ne(value.expr, value.expr) if value.constant is None else Const(math.isnan(value.constant), BOOL)


def equals(ws: Workspace, first: Any, second: Any) -> Any:
    """The condition `first == second`, for anything but arrays."""
    first, second = unnamed(first), unnamed(second)
    if isinstance(first, Choice) or isinstance(second, Choice):
        return same_choice(ws, first, second)
    if isinstance(first, tuple) and type(first) is type(second):
        pairs = [(equals(ws, a, b), _is_nan(a) & _is_nan(b)) for a, b in zip(first, second)]
        same = build.all_of(equal for equal, _ in pairs) & Const(len(first) == len(second), BOOL)
        if len(first) == len(second) and any(nans != build.FALSE for _, nans in pairs):
            ws.check(same | ~build.all_of(equal | nans for equal, nans in pairs), Status.VALUE, NAN_IDENTITY)
        return same
    if is_scalar(first) and is_scalar(second):
        return operate(ws, ast.Eq, first, second).expr
    plain = (type(None), str, type, np.dtype)
    if isinstance(first, plain) and isinstance(second, plain):
        return Const(bool(first == second), BOOL)
    members = [x for x in (first, second) if isinstance(x, Enum) and not isinstance(type(x).__eq__, FunctionType)]
    if members and all(isinstance(x, (*plain, Enum)) for x in (first, second)):
        return Const(bool(first == second), BOOL)
    if all(isinstance(x, (type(None), str, tuple)) or is_weak(x) for x in (first, second)) or (
        all(x is None or is_scalar(x) for x in (first, second))
    ):
        return build.FALSE
    # An `__eq__` that is written in Python may read anything, and so change its answer.
    if all(callable(x) and not isinstance(type(x).__eq__, FunctionType) for x in (first, second)):
        return Const(first == second, BOOL)
    refuse(f"cannot compare {describe(first)} with {describe(second)}")
