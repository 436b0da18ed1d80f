"""Two float32 expressions that enclose a float64 one, where that comes from small integers and fractions.

    0.3 * float64(r) + 0.7 * float64(g)    lies between v - e and v + e,  v = 0.3f * float32(r) + 0.7f * float32(g)

The margin e is found at compile time, in rational arithmetic. Each operation is taken to be off by a whole unit in the
last place, so the margin holds in any rounding mode, with products fused or not, and with subnormal numbers flushed.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from polyc.ir import Const, DType, Expr, Op, build
from polyc.ir.analysis.bounds import value_range
from polyc.ir.traversal import find

F32, F64 = DType.FLOAT32, DType.FLOAT64

_DIGITS = {F32: 24, F64: 53}

#: No value may be larger, which keeps clear of overflow in float32 and int32. No rounding error counts as smaller.
_LARGEST, _TINY = 1 << 22, Fraction(1, 1 << 100)

#: With a wider margin, too many values would have an integer within it.
_WIDEST_MARGIN = Fraction(1, 512)

#: The bits of 1.0 in float32.
_ONE = 0x3F800000

_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "round")
_EXTREMES = {**dict.fromkeys(("min", "fmin", "keep_min"), min), **dict.fromkeys(("max", "fmax", "keep_max"), max)}


class Enclosure(NamedTuple):
    """`least <= value <= greatest` and `below <= value <= above`. The last two are the same if they are exact."""

    least: float
    greatest: float
    below: Expr
    above: Expr


class WholePart(NamedTuple):
    """The floor of a number that lies less than `excess` above a value. It is the value's own floor if `is_clear`."""

    floor: Expr
    is_clear: Expr
    excess: Fraction


class _Atom(NamedTuple):
    """A float32 value, and bounds on it."""

    expr: Expr
    low: Fraction
    high: Fraction
    is_integer: bool = False

    @property
    def magnitude(self) -> Fraction:
        return max(-self.low, self.high)


@dataclass(frozen=True)
class _Form:
    """A float64 value lies within `error` of `constant + Σ coefficient * atom`, taken exactly.

    `limits` are bounds on the value that its terms, taken one by one, do not show.
    """

    terms: Mapping[_Atom, Fraction]
    constant: Fraction = Fraction(0)
    error: Fraction = Fraction(0)
    limits: tuple[Fraction, Fraction] | None = None

    def __add__(self, other: _Form) -> _Form:
        sums = {atom: self.terms.get(atom, 0) + c for atom, c in other.terms.items()}
        terms = {atom: c for atom, c in {**self.terms, **sums}.items() if c}
        (a, b), (c, d) = self.bounds, other.bounds
        return _Form(terms, self.constant + other.constant, self.error + other.error, (a + c, b + d))

    def times(self, factor: Fraction | int) -> _Form:
        terms = {atom: c * factor for atom, c in self.terms.items() if factor}
        low, high = sorted(end * factor for end in self.bounds)
        return _Form(terms, self.constant * factor, abs(self.error * factor), (low, high))

    @cached_property
    def bounds(self) -> tuple[Fraction, Fraction]:
        ends = [sorted((c * atom.low, c * atom.high)) for atom, c in self.terms.items()]
        low, high = (sum((end[side] for end in ends), self.constant) for side in (0, 1))
        low, high = low - self.error, high + self.error
        return (max(low, self.limits[0]), min(high, self.limits[1])) if self.limits else (low, high)

    @property
    def magnitude(self) -> Fraction:
        return max(map(abs, self.bounds))

    @property
    def is_exact(self) -> bool:
        """Are all its products and partial sums multiples of one power of two, and short enough for float32?"""
        if self.error or not all(atom.is_integer for atom in self.terms):
            return False
        scale = math.lcm(*(c.denominator for c in (self.constant, *self.terms.values())))
        reach = sum((abs(c) * max(atom.magnitude, Fraction(1)) for atom, c in self.terms.items()), abs(self.constant))
        return scale.bit_count() == 1 and max(reach, Fraction(1)) * scale <= 1 << _DIGITS[F32]

    def rounded(self, dtype: DType) -> _Form:
        return self if self.is_exact else self.widened(_ulp(self.magnitude, dtype))

    def widened(self, error: Fraction) -> _Form:
        return self + _Form({}, error=error)


class Encloser:
    """`fractions` are float64 values that are likely to lie in [0, 1]. Enclosures hold under `proviso`."""

    def __init__(self, fractions: Collection[Expr]) -> None:
        self._fractions = fractions
        self._forms: dict[Expr, _Form | None] = {}

    def fractions_in(self, values: tuple[Expr, ...]) -> list[Expr]:
        return [each for each in find(values, Expr) if each in self._fractions]

    def proviso(self, values: tuple[Expr, ...]) -> Expr:
        """That the fractions in these values lie in [0, 1]. Such floats have the lowest patterns of bits."""
        used = [_bits(build.cast(each, F32)) for each in self.fractions_in(values)]
        return build.le(build.maximum(*used), _ONE) if used else build.TRUE

    def whole_part(self, value: Expr) -> WholePart | None:
        """For an inexact value that is not negative. Adding a power of two leaves it in the bits, in fixed point."""
        form = self._form(value)
        if form is None or not form.terms or form.is_exact or form.bounds[0] < 0:
            return None
        whole_bits = math.floor(form.bounds[1] + 2 * _WIDEST_MARGIN).bit_length()
        point = _DIGITS[F32] - 1 - whole_bits
        for unclear_bits in range(2, point):
            margin = Fraction(1 << unclear_bits - 1, 1 << point)
            estimate, error = _evaluated(form + _Form({}, (1 << whole_bits) + margin))
            if error < margin <= _WIDEST_MARGIN:
                bits = _bits(estimate.expr)
                floor = build.op("and", build.op("shr", bits, point), (1 << whole_bits) - 1)
                is_clear = build.ne(build.op("and", bits, (1 << point) - (1 << unclear_bits)), 0)
                return WholePart(build.cast(floor, DType.INT32), is_clear, 2 * margin)
        return None

    def spacing(self, value: Expr, of_fractions: Fraction) -> Fraction:
        """A power of two that the value is a multiple of, if the fractions are multiples of another. Or else zero.

        Rounding keeps a number a multiple of a power of two.
        """
        if value in self._fractions:
            return of_fractions
        match value:
            case Const(number):
                return Fraction(1, Fraction(number).denominator)
            case Op("cast"):
                return Fraction(1)
            case Op("add" | "sub" | "neg", args):
                return min(self.spacing(arg, of_fractions) for arg in args)
            case Op("mul" | "fusable_mul", (first, second)):
                return self.spacing(first, of_fractions) * self.spacing(second, of_fractions)
        return Fraction(0)

    def enclose(self, value: Expr) -> Enclosure | None:
        """A function that never decreases is applied to both ends, so that a clamped value is known exactly."""
        match value:
            case Op(name, (operand,)) if name in _ROUNDINGS:
                if (inner := self.enclose(operand)) is None:
                    return None
                ends = (build.op(name, end) for end in (inner.below, inner.above))
                return Enclosure(math.floor(inner.least), math.ceil(inner.greatest), *ends)
            case Op(name, (Const() as limit, operand) | (operand, Const() as limit)) if name in _EXTREMES:
                if (inner := self.enclose(operand)) is None or not is_float32(limit):
                    return None
                least, greatest = (_EXTREMES[name](end, limit.value) for end in (inner.least, inner.greatest))
                if (least, greatest) == (inner.least, inner.greatest):
                    return inner
                ends = (build.op(f"keep_{name[-3:]}", limit.value, end) for end in (inner.below, inner.above))
                return Enclosure(least, greatest, *ends) if max(-least, greatest) <= _LARGEST else None
        form = self._form(value)
        if form is None or not form.terms:
            return None
        estimate, error = _evaluated(form)
        least, greatest = math.floor(form.bounds[0]), math.ceil(form.bounds[1])
        if not error:
            return Enclosure(least, greatest, estimate.expr, estimate.expr)
        if error > _WIDEST_MARGIN:
            return None
        margin = error + _ulp(estimate.magnitude + 1, F32)
        single = build.const(float(margin + 2 * _ulp(margin, F32)), F32)
        return Enclosure(least, greatest, estimate.expr - single, estimate.expr + single)

    def _form(self, value: Expr) -> _Form | None:
        if value not in self._forms:
            form = self._exact_result(value)
            is_small = form is not None and max([form.magnitude, *map(abs, form.terms.values())]) <= _LARGEST
            self._forms[value] = form.rounded(F64) if form and is_small else None
        return self._forms[value]

    def _exact_result(self, value: Expr) -> _Form | None:
        """That of the last operation, before it rounds."""
        if value in self._fractions:
            return _Form({_Atom(build.cast(value, F32), Fraction(0), Fraction(1)): Fraction(1)}, error=_ulp(1, F32))
        match value:
            case Const(number) if math.isfinite(number):
                return _Form({}, Fraction(number))
            case Op("cast", (source,)) if source.dtype.is_integer:
                low, high = map(Fraction, value_range(source))
                single = build.cast(build.cast(source, DType.INT32), F32)
                return _Form({_Atom(single, low, high, is_integer=True): Fraction(1)})
            case Op("neg", (operand,)):
                return (form := self._form(operand)) and form.times(-1)
            case Op("div", (dividend, Const(number))) if math.isfinite(number) and number:
                return (form := self._form(dividend)) and form.times(1 / Fraction(number))
            case Op("add" | "sub" | "mul" | "fusable_mul" as name, (first, second)):
                if not (a := self._form(first)) or not (b := self._form(second)):
                    return None
                if name in ("add", "sub"):
                    total = a + b.times(1 if name == "add" else -1)
                    return replace(total, limits=self._between(value) or total.limits)
                if isinstance(first, Const) or isinstance(second, Const):
                    return b.times(Fraction(first.value)) if isinstance(first, Const) else a.times(b.constant)
                return _product(a, b)
        return None

    def _between(self, value: Expr) -> tuple[Fraction, Fraction] | None:
        """An interpolation lies between its ends. The slack is for its roundings, and a weight just outside [0, 1]."""
        for weight, first, second in _interpolations(value):
            if weight in self._fractions and (a := self._form(first)) and (b := self._form(second)):
                slack = 4 * _ulp(1, F32) * (a.magnitude + b.magnitude + 1)
                return min(a.bounds[0], b.bounds[0]) - slack, max(a.bounds[1], b.bounds[1]) + slack
        return None


def _interpolations(value: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
    """The w, a and b for which it reads `(1 - w) * a + w * b` or `a + w * (b - a)`, with operands in any order."""

    def orders(expr: Expr, *names: str) -> Iterable[tuple[Expr, ...]]:
        return permutations(expr.args) if isinstance(expr, Op) and expr.name in names else ()

    for rest, product in orders(value, "add"):
        for weight, factor in orders(product, "mul", "fusable_mul"):
            if isinstance(factor, Op) and factor.name == "sub" and factor.args[1] == rest:
                yield weight, rest, factor.args[0]
            for complement, first in orders(rest, "mul", "fusable_mul"):
                if complement == 1.0 - weight:
                    yield weight, first, factor


def is_float32(constant: Const) -> bool:
    """Is it zero, or a normal float32?"""
    value = constant.value
    return F32.normalize(value) == value and (value == 0 or abs(value) >= _TINY)


def _bits(single: Expr) -> Expr:
    return Op("bitcast", (single,), DType.UINT32, 1)


def _ulp(magnitude: Fraction | int, dtype: DType) -> Fraction:
    """The most that rounding changes a number of up to this size."""
    return Fraction(2) ** (math.frexp(max(magnitude, _TINY))[1] - _DIGITS[dtype])


def _slip(constant: Fraction) -> Fraction:
    """How far a constant is from its float32, which may be read as zero if it is tiny."""
    return _TINY if 0 < abs(constant) < _TINY else abs(Fraction(F32.normalize(float(constant))) - constant)


def _product(first: _Form, second: _Form) -> _Form:
    """(a ± d)(b ± e) = ab ± (|a| e + |b| d + d e), and ab is rounded."""
    (a, d), (b, e) = _evaluated(first), _evaluated(second)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    rounding = _ulp(max(map(abs, corners)), F32)
    atom = _Atom(build.op("fusable_mul", a.expr, b.expr), min(corners) - rounding, max(corners) + rounding)
    return _Form({atom: Fraction(1)}, error=a.magnitude * e + b.magnitude * d + d * e + rounding)


def _evaluated(form: _Form) -> tuple[_Atom, Fraction]:
    """The form in float32 arithmetic, and how far that may be from the float64 value."""
    start = build.const(float(form.constant), F32)
    total: Expr | None = start if form.constant else None
    # What has been added up so far, and how far `total` may be from it.
    done = _Form({}, form.constant, _slip(form.constant))
    for atom, coefficient in form.terms.items():
        term, exact = atom.expr, _Form({atom: coefficient})
        if abs(coefficient) != 1:
            term = build.op("fusable_mul", build.const(float(abs(coefficient)), F32), term)
            exact = exact.widened(_slip(abs(coefficient)) * atom.magnitude).rounded(F32)
        if total is None:
            total, done = term if coefficient > 0 else -term, exact
        else:
            total, done = total + term if coefficient > 0 else total - term, (done + exact).rounded(F32)
    error = Fraction(0) if form.is_exact else form.error + done.error
    return _Atom(start if total is None else total, form.bounds[0] - error, form.bounds[1] + error), error
