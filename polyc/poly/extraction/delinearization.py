"""Recovering the axes of a subscript such as `i * n + j`.

Each subscript is a polynomial in the counters and the parameters. The coefficients of the counters suggest strides,
and dividing by them, largest first, gives one subscript for each axis. The sum is preserved exactly. That each inner
subscript stays below its stride is a guess, which the caller must prove or test.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from polyc.ir import Expr, Op, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, is_pure

#: A product of atoms, as a sorted tuple, and a sum of multiples of those.
_Monomial = tuple[Expr, ...]
_Polynomial = dict[_Monomial, int]

#: A constant coefficient below this is a step along one axis, not a row length.
_SHORTEST_ROW = 8


@dataclass(frozen=True)
class Axes:
    """The stride of each axis, the last being 1, and the new subscripts for each old one."""

    strides: tuple[Expr, ...]
    subscripts: Mapping[Expr, tuple[Expr, ...]]


def delinearize(
    subscripts: Collection[Expr],
    is_size: Callable[[Var], bool],
    is_negative: Callable[[Expr, Expr], bool],
    keep_factors: bool = False,
) -> Axes | None:
    """Axes for the subscripts of one flat array, if they suggest any.

    `is_negative(subscript, part)` tells whether a part of a subscript is negative where that subscript is used.
    `2 * i * n + j` has the stride n, or 2 * n with `keep_factors`.
    """

    def is_fixed(atom: Expr) -> bool:
        return is_pure(atom) and all(map(is_size, find(atom, Var)))

    polynomials = {subscript: _expand(subscript) for subscript in subscripts}
    candidates = [stride for polynomial in polynomials.values() for stride in _coefficients(polynomial, is_fixed)]
    strides = _chain(candidates, keep_factors)
    if not strides or not all(map(is_pure, subscripts)):
        return None
    recovered = {}
    for subscript, rest in polynomials.items():
        indices = []
        for stride in strides:
            quotient, rest = _divide(rest, stride)
            # `i * n + n - 1` divides into (i + 1, -1). Borrow, so that the remainder is not negative.
            if is_negative(subscript, _expression(rest)):
                quotient, rest = _add(quotient, {(): -1}), _add(rest, stride)
            indices.append(quotient)
        if any(
            len(monomial) > 1 and not all(map(is_fixed, monomial)) for index in (*indices, rest) for monomial in index
        ):
            return None
        recovered[subscript] = tuple(map(_expression, (*indices, rest)))
    return Axes((*map(_expression, strides), build.ONE), recovered)


def exact_quotient(dividend: Expr, divisor: Expr) -> Expr | None:
    """The quotient of two polynomials, if there is no remainder."""
    quotient, rest = _divide(_expand(dividend), _expand(divisor))
    return None if rest else _expression(quotient)


def _coefficients(polynomial: _Polynomial, is_fixed: Callable[[Expr], bool]) -> list[_Polynomial]:
    """What each counter is multiplied by."""
    coefficients: dict[_Monomial, _Polynomial] = {}
    for monomial, factor in polynomial.items():
        if varying := tuple(atom for atom in monomial if not is_fixed(atom)):
            coefficients.setdefault(varying, {})[tuple(filter(is_fixed, monomial))] = factor
    return list(coefficients.values())


def _chain(candidates: list[_Polynomial], keep_factors: bool) -> list[_Polynomial]:
    """Strides, largest first: the simplest candidate of each degree, and constants that divide one another."""
    symbolic: dict[int, _Polynomial] = {}
    for candidate in sorted(candidates, key=lambda stride: (len(stride), abs(stride[_leading(stride)]))):
        leading = _leading(candidate)
        factor = candidate[leading]
        is_common = not keep_factors and all(value % factor == 0 for value in candidate.values())
        divisor = factor if is_common else (1 if factor > 0 else -1)
        if leading:
            symbolic.setdefault(len(leading), {monomial: value // divisor for monomial, value in candidate.items()})
    if symbolic:
        return [symbolic[degree] for degree in sorted(symbolic, reverse=True)]
    constants = [1]
    for value in sorted({abs(candidate[()]) for candidate in candidates}):
        if value % constants[-1] == 0 and value >= max(_SHORTEST_ROW, 3 * constants[-1]):
            constants.append(value)
    return [{(): value} for value in reversed(constants[1:])]


def _divide(dividend: _Polynomial, divisor: _Polynomial) -> tuple[_Polynomial, _Polynomial]:
    leading, quotient = _leading(divisor), _Polynomial()
    for monomial in sorted(dividend, key=len, reverse=True):
        if Counter(leading) <= Counter(monomial) and monomial in dividend:
            times = round(dividend[monomial] / divisor[leading])
            term = {_sorted((Counter(monomial) - Counter(leading)).elements()): times}
            quotient, dividend = _add(quotient, term), _add(dividend, _multiply(_multiply(term, divisor), {(): -1}))
    return quotient, dividend


def _expand(expr: Expr) -> _Polynomial:
    form = linear(expr)
    total: _Polynomial = _add({}, {(): form.constant})
    for atom, factor in form.terms.items():
        term: _Polynomial = {(atom,): 1}
        if isinstance(atom, Op) and atom.name == "mul":
            term = _multiply(*map(_expand, atom.args))
        total = _add(total, _multiply(term, {(): factor}))
    return total


def _expression(polynomial: _Polynomial) -> Expr:
    return sum((build.product(monomial) * factor for monomial, factor in polynomial.items()), build.ZERO)


def _add(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    total = {monomial: first.get(monomial, 0) + second.get(monomial, 0) for monomial in {**first, **second}}
    return {monomial: factor for monomial, factor in total.items() if factor}


def _multiply(first: _Polynomial, second: _Polynomial) -> _Polynomial:
    total: _Polynomial = {}
    for monomial, factor in first.items():
        total = _add(total, {_sorted((*monomial, *other)): factor * value for other, value in second.items()})
    return total


def _sorted(atoms: Iterable[Expr]) -> _Monomial:
    return tuple(sorted(atoms, key=repr))


def _leading(polynomial: _Polynomial) -> _Monomial:
    return max(polynomial, key=lambda monomial: (len(monomial), repr(monomial)))
