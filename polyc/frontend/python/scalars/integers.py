"""Arithmetic on Python ints: exact, or OverflowError.

An int is an int64, or a uint64 where a mask has left all 64 bits. Overflow is tested on the wrapped result, with
operations that are not affine, since the polyhedral core takes affine ones to be exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from polyc.frontend.python.scalars.conversions import cast, checked_cast, storage_type
from polyc.frontend.python.state.values import Number, integer, python_type
from polyc.frontend.python.state.workspace import Workspace, fold_constants
from polyc.ir import INDEX, Const, DType, Expr, Op, Status, build
from polyc.ir.analysis.bounds import exact_range, value_range, within

_FLOAT, _WORD = DType.FLOAT64, DType.UINT64
_MESSAGE = "a Python int does not fit in 64 bits; use np.int64 or np.uint64 for arithmetic that wraps"

_MAY_OVERFLOW = ("add", "sub", "mul", "neg", "abs", "shl", "pow", "floordiv")
_MAX_EXPANDED_POWER = 8


class Term(tuple):
    """(operation, *operands): an int that is not computed yet, since only its residue may be needed."""


def is_int(value: Any) -> bool:
    return isinstance(value, Term) or isinstance(value, Number) and python_type(value) is int


def surely_fits(ws: Workspace, name: str, *operands: Expr) -> bool:
    """May code rely on the exact result being an int64?"""
    operation = Op(name, operands, INDEX)
    return within(exact_range(operation), INDEX) or ws.guesses.fits(ws.site, operation)


def settled(ws: Workspace, value: Any) -> Any:
    """For an operation that would tell if an `np.int64` has wrapped, as a comparison or a division does."""
    if not isinstance(value, Number) or value.weak or not build.is_index_sum(value.expr):
        return value
    assert isinstance(value.expr, Op)
    if surely_fits(ws, value.expr.name, *value.expr.args):
        return value
    return replace(value, expr=build.wrapped(value.expr), slot=None)


def compute(ws: Workspace, name: str, *operands: Number, excused: Expr = build.FALSE) -> Number:
    """An operation of the loop IR, as Python does it. Where `excused` holds, the result may wrap."""
    if any(storage_type(x) is _WORD for x in operands) and (result := _on_words(ws, name, operands)):
        return result
    if name in ("add", "sub", "mul", "neg") and any(map(_has_wide_operand, operands)):
        wrapped = _wrapped(name, [_truncated(x.expr, INDEX) for x in operands])
        ws.check(_is_near(name, [x.expr for x in operands], wrapped) | excused, Status.OVERFLOW, _MESSAGE)
        return integer(wrapped)
    args = _valid(ws, name, [checked_cast(ws, x.expr, INDEX) for x in operands])
    wrapped = _wrapped(name, args)
    if name in _MAY_OVERFLOW and not surely_fits(ws, name, *args):
        ws.check(_is_exact(name, args, wrapped) | excused, Status.OVERFLOW, _MESSAGE)
    return integer(wrapped)


def _valid(ws: Workspace, name: str, args: list[Expr]) -> list[Expr]:
    """The operands, with the checks that Python makes on the last."""
    *others, last = args
    if name in ("floordiv", "mod", "div"):
        last = ws.guarded(build.ne(last, 0), last, Status.ZERO_DIVISION, "division by zero")
    elif name in ("shl", "shr"):
        last = ws.guarded(build.le(0, last), last, Status.VALUE, "negative shift count")
    elif name == "pow":
        last = ws.guarded(build.le(0, last), last, Status.VALUE, "integers to negative integer powers are not allowed")
    return [*others, last]


def _wrapped(name: str, args: Sequence[Expr]) -> Expr:
    if name == "pow" and args[1] in (build.ONE, Const(2)):
        return args[0] if args[1] == build.ONE else args[0] * args[0]
    result = build.op(name, *args)
    return fold_constants(result) or result


def _is_exact(name: str, args: Sequence[Expr], wrapped: Expr) -> Expr:
    first, last = args[0], args[-1]
    if name == "shl":
        return build.eq(_wrapped("shr", (wrapped, last)), first)
    for factor, other in ((first, last), (last, first)):
        if name == "mul" and isinstance(factor, Const) and factor.value > 1:
            return _lies_between(other, -((1 << 63) // int(factor.value)), ((1 << 63) - 1) // int(factor.value))
    if name in ("mul", "pow"):
        return (
            _is_near("mul", (first, first), wrapped)
            if name == "pow" and last == Const(2)
            else _is_near(name, args, wrapped)
        )
    # Each of these is negative just if the result has a sign that its operands rule out.
    if name == "add":
        signs = build.op("xor", first, wrapped) & build.op("xor", last, wrapped)
    elif name == "sub":
        signs = build.op("xor", first, last) & build.op("xor", first, wrapped)
    else:
        signs = first & last & wrapped
    return build.le(0, signs)


def _lies_between(number: Expr, low: int, high: int) -> Expr:
    """One comparison without sign, for `low <= 0 <= high`."""
    return build.le(build.cast(number, _WORD) + build.const(-low, _WORD), build.const(high - low, _WORD))


def _is_near(name: str, args: Sequence[Expr], wrapped: Expr) -> Expr:
    """Compare with the result in floats. Wrapping moves a result by 2^64 or more, and rounding by far less."""
    estimate = build.op(name, *(cast(arg, _FLOAT) for arg in args))
    return build.lt(build.op("abs", estimate - cast(wrapped, _FLOAT)), 2.0**62)


def _on_words(ws: Workspace, name: str, operands: Sequence[Number]) -> Number | None:
    """The operations that keep an int below 2^64, where an operand may be 2^63 or more."""
    if name == "abs":
        return operands[0]
    if name == "and":
        number, mask = sorted(operands, key=lambda x: (_is_mask(x), -value_range(x.expr)[1]))
        return _masked(number, mask)
    if name == "mod" and not _is_mask(operands[1]):
        return remainder(ws, *operands)
    if name not in ("or", "xor", "shr", "floordiv", "mod"):
        return None
    first, (last,) = operands[0].expr, _valid(ws, name, [operands[1].expr])
    return _narrowed(build.op(name, checked_cast(ws, first, _WORD), checked_cast(ws, last, _WORD)))


def _narrowed(word: Expr) -> Number:
    return integer(cast(word, INDEX) if within(value_range(word), INDEX) else word)


# Remainders and masks of results that may exceed 64 bits


def evaluated(ws: Workspace, term: Any, excused: Expr = build.FALSE) -> Any:
    if not isinstance(term, Term):
        return term
    return compute(ws, term[0], *(evaluated(ws, operand, excused) for operand in term[1:]), excused=excused)


def bitwise_and(ws: Workspace, first: Term | Number, second: Term | Number) -> Number:
    """A mask that is not negative keeps only low bits, so the other operand may wrap."""
    term, mask = (second, first) if isinstance(second, Term) and not isinstance(first, Term) else (first, second)
    known = evaluated(ws, mask)
    if _is_mask(known):
        return _masked(integer(_low_bits(ws, term)), known)
    return compute(ws, "and", evaluated(ws, term, build.le(0, known.expr)), known)


def _is_mask(number: Number) -> bool:
    return within(value_range(number.expr), _WORD)


def _masked(number: Number, mask: Number) -> Number:
    dtype = INDEX if within(value_range(mask.expr), INDEX) else _WORD
    return _narrowed(_truncated(number.expr, dtype) & _truncated(mask.expr, dtype))


def _truncated(expr: Expr, dtype: DType) -> Expr:
    return build.const(expr.value, dtype) if isinstance(expr, Const) else build.cast(expr, dtype)


def _low_bits(ws: Workspace, term: Term | Number) -> Expr:
    if isinstance(term, Number):
        return _truncated(term.expr, INDEX)
    name, *operands = term
    if name in ("shl", "pow"):
        count = checked_cast(ws, evaluated(ws, operands[1]).expr, INDEX)
        return _wrapped(name, _valid(ws, name, [_low_bits(ws, operands[0]), count]))
    return _wrapped(name, [_low_bits(ws, operand) for operand in operands])


def remainder(ws: Workspace, term: Term | Number, modulus: Number) -> Number:
    """`term % modulus`, by arithmetic on residues where the term may exceed 64 bits."""
    known = modulus.constant
    if known is not None and 0 < known <= 1 << 64 and known.bit_count() == 1:
        if ws.site in ws.guesses.refuted or known >> 63 or _has_wide_operand(term):
            return _masked(integer(_low_bits(ws, term)), integer(known - 1))
    if storage_type(modulus) is _WORD or not (ws.site in ws.guesses.refuted or _has_wide_operand(term)):
        return compute(ws, "mod", evaluated(ws, term), modulus)
    (divisor,) = _valid(ws, "mod", [checked_cast(ws, modulus.expr, INDEX)])
    divisor = ws.hold(integer(divisor)).expr
    return integer(_congruent(ws, term, divisor) % divisor)


def _has_wide_operand(term: Term | Number) -> bool:
    if isinstance(term, Number):
        return term.dtype is _WORD or not within(value_range(term.expr), INDEX)
    return any(map(_has_wide_operand, term[1:]))


def _congruent(ws: Workspace, term: Term | Number, modulus: Expr) -> Expr:
    """An int64 that differs from the term by a multiple of the modulus."""
    if isinstance(term, Number):
        if not _has_wide_operand(term):
            return term.expr
        if isinstance(term.expr, Const) and isinstance(modulus, Const):
            return Const(term.expr.value % modulus.value)
        high: Expr
        low: Expr
        if isinstance(term.expr, Const):
            high, low = map(Const, divmod(int(term.expr.value), 1 << 32))
        else:
            high, low = cast(build.op("shr", term.expr, 32), INDEX), cast(term.expr & (1 << 32) - 1, INDEX)
        return _congruent(ws, Term(("add", Term(("mul", integer(high), integer(1 << 32))), integer(low))), modulus)
    name, first, last = term[0], term[1], term[-1]
    count = last.constant if isinstance(last, Number) else None
    if name == "neg":
        name, first = "sub", integer(0)
    elif name == "shl" and count is not None and 0 <= count <= 64:
        name, last = "mul", integer(1 << count)
    elif name == "pow" and count is not None and 0 < count <= _MAX_EXPANDED_POWER:
        return _congruent(ws, reduce(lambda a, b: Term(("mul", a, b)), [first] * count), modulus)
    elif name not in ("add", "sub", "mul"):
        return _congruent(ws, evaluated(ws, term), modulus)
    a, b = (ws.hold(integer(_congruent(ws, operand, modulus))).expr for operand in (first, last))
    for pair in ((a, b), (a % modulus, b), (a % modulus, b % modulus)):
        if within(exact_range(Op(name, pair, INDEX)), INDEX):
            return build.op(name, *pair)
    if name == "mul":
        return _modular_product(ws, a % modulus, b, modulus)
    # Residues have the sign of the modulus, so the difference of two cannot overflow.
    return a % modulus - (b % modulus if name == "sub" else modulus - b % modulus)


def _modular_product(ws: Workspace, a: Expr, b: Expr, modulus: Expr) -> Expr:
    """Horner's rule on the halves of b, for |a| <= |modulus|.

    Each step's quotient is below 2^33, so floats find it to within 1/2 + 2^-18. The remainder then fits in 64 bits,
    and wrapping arithmetic gives it exactly.
    """
    a = ws.define((), a, "residue").element
    total: Expr = build.ZERO
    for half in (_wrapped("shr", (b, Const(32))), b & (1 << 32) - 1):
        estimate = (cast(total, _FLOAT) * 2.0**32 + cast(a, _FLOAT) * cast(half, _FLOAT)) / cast(modulus, _FLOAT)
        quotient = cast(build.op("rint", estimate), INDEX)
        t, x, y, q, m = (cast(value, _WORD) for value in (total, a, half, quotient, modulus))
        cell = ws.buffer("residue", INDEX)
        ws.store(cell, cast(t * (1 << 32) + x * y - q * m, INDEX))
        total = cell[()]
    return total


# Ints beside floats


def is_exact_as_float(ws: Workspace, number: Number) -> bool:
    if number.constant is not None:
        return abs(number.constant) < 1 << 1023 and float(number.constant) == number.constant
    return number.dtype is INDEX and surely_fits(ws, "shl", number.expr, Const(10))


def rounded(ws: Workspace, number: Number) -> tuple[Expr, Expr]:
    """The nearest float, and what that lacks of the int."""
    nearest = cast(number.expr, _FLOAT)
    if number.constant is not None:
        return nearest, build.const(number.constant - int(float(number.constant)), _FLOAT)
    # Both parts are exact as floats, so this is Dekker's error of their sum.
    low = number.expr & 0x7FF
    return nearest, cast(low, _FLOAT) - (nearest - cast(number.expr & ~0x7FF, _FLOAT))


def quotient(ws: Workspace, first: Number, second: Number) -> Number:
    """`first / second`. Operands that floats cannot hold take one step of correction, in twice the precision."""
    second = integer(*_valid(ws, "div", [second.expr]))
    if is_exact_as_float(ws, first) and is_exact_as_float(ws, second):
        return Number(_wrapped("div", (cast(first.expr, _FLOAT), cast(second.expr, _FLOAT))), weak=True)
    (a, a_error), (b, b_error) = (rounded(ws, ws.hold(number)) for number in (first, second))
    ratio = a / b
    corrected = ratio + (build.op("fma", -ratio, b, a) + a_error - ratio * b_error) / b
    is_plain = build.eq(a_error, 0) & build.eq(b_error, 0) | build.eq(a, 0)
    return Number(build.where(is_plain, ratio, corrected), weak=True)
