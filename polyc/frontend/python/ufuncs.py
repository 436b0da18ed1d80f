"""Element-wise operations on scalars and arrays. NumPy picks the types, and the operator table does the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.frontend.python import complexes
from polyc.frontend.python.conversions import as_type, strong
from polyc.frontend.python.fusion import cost_of
from polyc.frontend.python.layouts import is_c_ordered
from polyc.frontend.python.masks import compressed
from polyc.frontend.python.values import (
    Masked,
    Number,
    Shape,
    dtype_of,
    each_part,
    from_parts,
    is_masked,
    is_scalar,
    is_weak,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.workspace import Workspace
from polyc.graph.ops import Lazy
from polyc.graph.values import apply, promoted
from polyc.ir import Const, DType, Status, build
from polyc.ir.traversal import is_pure

#: A scalar that costs more than this is computed once, before the loops that use it.
_CHEAP_SCALAR = 40
_MAX_MULTIPLIED_POWER = 8

_OPERATIONS = {
    **{name: name for name in "add sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()},
    **{name: name for name in "floor ceil trunc rint hypot copysign fmin fmax".split()},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "floor_divide": "floordiv", "remainder": "mod"},
    **{"fmod": "rem", "power": "pow", "float_power": "pow", "negative": "neg", "fabs": "abs"},
    **{"minimum": "min", "maximum": "max", "left_shift": "shl", "right_shift": "shr", "invert": "not"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
    **{"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"},
}
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}


def _sign(x: Lazy) -> Any:
    if x.dtype.is_float:
        return apply("where", x > 0, 1, apply("where", x < 0, -1, abs(x)))
    return apply("min", apply("max", x, -1) if x.dtype.is_signed else x, 1)


def _signbit(x: Lazy) -> Any:
    return apply("copysign", 1, x) < 0


def _logaddexp(a: Lazy, b: Lazy) -> Any:
    general = apply("max", a, b) + apply("log1p", apply("exp", -abs(a - b)))
    return apply("where", apply("eq", a, b), a + math.log(2), general)


def _heaviside(x: Lazy, at_zero: Lazy) -> Any:
    return apply("where", apply("eq", x, 0), at_zero, apply("max", _sign(x), 0))


RULES: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, name): partial(promoted, operation) for name, operation in _OPERATIONS.items()},
    **{ufunc: partial(apply, operation) for ufunc, operation in _LOGICAL.items()},
    np.greater: lambda a, b: apply("lt", b, a),
    np.greater_equal: lambda a, b: apply("le", b, a),
    np.absolute: lambda x: x if x.dtype.kind in "bu" else abs(x),
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x if x.dtype.is_float else refuse("np.reciprocal of integers is not supported"),
    np.sign: _sign,
    np.signbit: _signbit,
    np.heaviside: _heaviside,
    np.logaddexp: _logaddexp,
    np.isnan: lambda x: apply("ne", x, x),
    np.isinf: lambda x: apply("eq", abs(x), math.inf) if x.dtype.is_float else apply("ne", x, x),
    np.isfinite: lambda x: abs(x) < math.inf if x.dtype.is_float else apply("eq", x, x),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
}


def apply_ufunc(ws: Workspace, ufunc: np.ufunc, *operands: Any) -> Any:
    """A new array, or a NumPy scalar."""
    if all(map(is_weak, operands)):
        operands = tuple(map(strong, operands))
    dtypes: Sequence[np.dtype] = _loop_for(ufunc, tuple(_loop_key(operand) for operand in operands))
    is_complex = dtypes[0].kind == "c"
    rule = (complexes.RULES if is_complex else RULES).get(ufunc)
    if rule is None:
        refuse(f"np.{ufunc.__name__} is not supported" + " on complex numbers" * is_complex)
    if ufunc in COMPARISONS and all(dtype_of(operand).kind in "iu" for operand in operands):
        rule, dtypes = _exact_comparison(ufunc, operands)
    if ufunc is np.power:
        rule, operands = _power(ws, rule, dtypes[0], *operands)
    return pointwise(ws, rule, operands, dtypes)


def pointwise(ws: Workspace, rule: Callable[..., Any], operands: Sequence[Any], dtypes: Sequence[np.dtype]) -> Any:
    """`rule` on the operands, as tensors of these dtypes. It takes and gives a pair for a complex tensor."""
    selections = [parts(operand)[0] for operand in operands if is_masked(operand)]
    if selections:
        mask, key = selections[0].mask, selections[0].key
        if not all(is_scalar(x) or is_masked(x) and parts(x)[0].key == key for x in operands):
            return pointwise(ws, rule, compressed(ws, tuple(operands)), dtypes)
        in_place = [each_part(x, lambda part: part.values) if is_masked(x) else x for x in operands]
        return each_part(pointwise(ws, rule, in_place, dtypes), lambda values: Masked(values, mask, key))
    shape, operands = broadcast_together(ws, operands)
    tensors = [as_type(ws, operand, dtype) for operand, dtype in zip(operands, dtypes)]
    result = rule(*(tuple(tensor) if len(tensor) == 2 else tensor[0] for tensor in tensors))
    c_order = all(is_c_ordered(parts(operand)[0]) for operand in operands)
    return from_parts(
        [
            ws.value_of(part if part.extents == shape else ws.lazy(part.dtype, shape, part.broadcast_at), c_order)
            for part in (result if isinstance(result, tuple) else (result,))
        ]
    )


def broadcast_together(ws: Workspace, operands: Sequence[Any], target: Shape = ()) -> tuple[Shape, list[Any]]:
    """The common shape, and the operands with the constant 1 for each extent that stretches.

    What will be read many times gets a temporary of its own, so that fusion can keep just that.
    """
    if not target and not any(operand.shape for operand in operands):
        return (), list(operands)
    given = [target, *(operand.shape for operand in operands)]
    rank = max(map(len, given))
    padded = [[build.ONE] * (rank - len(shape)) + list(shape) for shape in given]
    for axis in range(rank):
        column = [shape[axis] for shape in padded]
        if len(set(column) - {build.ONE}) < 2:
            continue
        is_one = [ws.prover.is_parametric(size) and ws.parameters.example(size) == 1 for size in set(column)]
        if any(is_one) and not all(is_one):
            for shape in padded[1:]:
                if ws.prover.is_parametric(shape[axis]) and ws.parameters.example(shape[axis]) == 1:
                    ws.prover.decide(build.eq(shape[axis], 1))
                    shape[axis] = build.ONE
        longer = [size for size in column if not ws.prover.proves(1 - size, ws.facts)]
        for shape in padded[1:] if longer else ():
            if not isinstance(shape[axis], Const) and shape[axis] not in longer:
                ws.require(build.eq(shape[axis], 1), "an empty slice does not broadcast")
                shape[axis] = build.ONE
    owns = [tuple(shape[rank - len(old) :]) for shape, old in zip(padded, given)]
    common = ws.broadcast(*owns)

    def prepared(part: Any, own: Shape) -> Any:
        if isinstance(part, Number):
            if is_pure(part.expr) and cost_of(part.expr) >= _CHEAP_SCALAR:
                return Number(ws.define((), part.expr, "tmp").element, part.weak)
            return ws.hold(part)
        aligned = tuple(a if a == build.ONE else b for a, b in zip(own, common[rank - len(own) :]))
        array = replace(part, shape=aligned)
        stretches = sum(size != build.ONE for size in aligned) < sum(size != build.ONE for size in common)
        return ws.copy_of(array) if stretches and not (part.is_whole and part.buffers[0] in ws.definitions) else array

    return common, [each_part(x, partial(prepared, own=own)) for x, own in zip(operands, owns[1:])]


def _loop_key(operand: Any) -> Any:
    return python_type(operand) if is_weak(operand) and dtype_of(operand).kind != "b" else dtype_of(operand)


def _loop_for(ufunc: np.ufunc, keys: tuple[Any, ...]) -> tuple[np.dtype, ...]:
    # A dtype equals the Python type that it stands for, so the cache needs to be told which is which.
    return _resolved(ufunc, keys, tuple(isinstance(key, type) for key in keys))


@cache
def _resolved(ufunc: np.ufunc, keys: tuple[Any, ...], _weak: tuple[bool, ...]) -> tuple[np.dtype, ...]:
    if ufunc in _LOGICAL:
        return (np.dtype(bool),) * ufunc.nin
    if ufunc.nout != 1:
        refuse(f"np.{ufunc.__name__} is not supported")
    try:
        return ufunc.resolve_dtypes((*keys, None))[:-1]
    except TypeError:
        refuse(f"np.{ufunc.__name__} does not take {' and '.join(np.dtype(key).name for key in keys)}")


def _exact_comparison(ufunc: np.ufunc, operands: Sequence[Any]) -> tuple[Callable[..., Any], list[np.dtype]]:
    """NumPy compares integers by value, whatever their types."""
    rule, dtypes = RULES[ufunc], [dtype_of(operand) for operand in operands]
    constants = [operand.constant if is_weak(operand) else None for operand in operands]
    for side, constant in enumerate(constants):
        other = dtypes[1 - side]
        if constant is not None and np.iinfo(other).min <= constant <= np.iinfo(other).max:
            return rule, [other, other]
    common = np.result_type(*dtypes)
    if common.kind != "f":
        return rule, [common, common]
    signed = 0 if dtypes[0].kind == "i" else 1
    if_negative = bool(ufunc(*((-1, 0) if signed == 0 else (0, -1))))

    def compare(*pair: Lazy) -> Any:
        unsigned = rule(*(x.astype(DType.UINT64) for x in pair))
        return unsigned | (pair[signed] < 0) if if_negative else unsigned & (pair[signed] >= 0)

    return compare, dtypes


def _power(ws: Workspace, rule: Any, dtype: np.dtype, base: Any, exponent: Any) -> tuple[Any, tuple[Any, ...]]:
    """The rule and the operands for a power. Small constant exponents need no logarithm."""
    known = exponent.constant if isinstance(exponent, Number) else None
    if known is not None and known == 1:
        return (lambda x, _: x), (base, exponent)
    if known is not None and dtype.kind == "c" and abs(known) < 100 and known == int(known) != 0:

        def complex_power(z: Any, _: Any) -> Any:
            product = complexes.repeated_product(z, abs(int(known)), complexes.multiply)
            return product if known > 0 else complexes.RULES[np.reciprocal](product)

        return complex_power, (base, exponent)
    if known is not None and dtype.kind == "f" and dtype.itemsize > 2:
        is_exact = known in (2, -1) or known == 0.5 and not is_scalar(base)
        if is_exact or ws.mode.is_fast and 0 < abs(known) <= _MAX_MULTIPLIED_POWER and 2 * known == int(2 * known):
            return partial(_multiplied_power, known, is_exact), (base, exponent)
    if dtype.kind in "iu" and known == 2 and not (isinstance(base, Number) and base.constant is not None):
        return (lambda x, _: x * x), (base, exponent)
    if dtype.kind == "i" and dtype_of(exponent).kind == "i" and not (known is not None and known >= 0):
        base, exponent = compressed(ws, (base, exponent))
        element = exponent.expr if isinstance(exponent, Number) else exponent.element
        message = "integers to negative integer powers are not allowed"
        element = ws.guarded(build.le(0, element), element, Status.VALUE, message)
        exponent = replace(exponent, expr=element) if is_scalar(exponent) else ws.define(exponent.shape, element, "tmp")
    return rule, (base, exponent)


def _multiplied_power(exponent: float, is_exact: bool, x: Lazy, _: Lazy) -> Any:
    """x ** exponent for a multiple of one half."""
    whole, half = divmod(int(abs(2 * exponent)), 2)
    if is_exact and half:
        return apply("sqrt", x)
    # The reciprocal comes first for a negative exponent, so that nothing overflows on the way to a tiny result.
    base = x if exponent > 0 else 1 / x
    if not half:
        return complexes.repeated_product(base, whole, lambda a, b: a * b)
    root = apply("sqrt", abs(base))
    result = root * complexes.repeated_product(abs(base), whole, lambda a, b: a * b) if whole else root
    return apply("where", (x < 0) & (x > -math.inf), math.nan, result)
