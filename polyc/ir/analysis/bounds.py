"""Bounds on integer expressions.

`value_range` gives constant bounds by interval arithmetic. They hold for every integer type, wrapping included:

    cast(x[i], int64) % 8 + 1                     lies in [1, 8]

`Scope` gives bounds on an index expression as formulas in chosen variables, by eliminating the others:

    for t in range(0, n, 32):
        for i in range(t, min(t + 32, n)):
            i - t                                 lies in [0, 31]
            2 * i                                 lies in [0, 2 * n - 2]

Terms cancel there as in mathematics. So, like all of the compiler, `Scope` takes it that arithmetic on sizes, counters
and moderate constants does not wrap. It claims nothing about larger constants, such as the factors of a hash function.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache, reduce

from polyc.ir import build
from polyc.ir.algebra import MODERATE, Const, Expr, Linear, Op, Var, linear
from polyc.ir.expr import Guard, Select
from polyc.ir.stmt import For, Let, Stmt
from polyc.ir.traversal import find, is_pure, names
from polyc.ir.types import INDEX, DType

#: The least and the greatest value, both included.
Range = tuple[int, int]
LookUp = Callable[[Expr], Range | None]

_UNBOUNDED = -(1 << 128), 1 << 128
#: These are monotone in each operand while the other is fixed.
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    **{"min": min, "max": max, "shl": operator.lshift, "shr": operator.rshift},
}
#: Splitting each min and max in a sum multiplies its cases. Splitting stops at about this many.
_MOST_CASES = 64


# Constant bounds


def fits(value: float, dtype: DType) -> bool:
    return dtype.limits[0] <= value <= dtype.limits[1]


def within(bounds: Range, dtype: DType) -> bool:
    return fits(bounds[0], dtype) and fits(bounds[1], dtype)


def hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges)
    return min(lows), max(highs)


def value_range(expr: Expr, look_up: LookUp = lambda _: None) -> Range:
    """Bounds that the form of an integer expression shows. `look_up` may know those of some of its parts."""
    return ranges(look_up)(expr)


def exact_range(operation: Op, look_up: LookUp = lambda _: None) -> Range:
    """Bounds on the result of an integer operation, if that did not wrap."""
    return interval(operation.name, list(map(ranges(look_up), operation.args)))


def ranges(look_up: LookUp) -> Callable[[Expr], Range]:
    """`value_range` for many expressions, which share the work."""

    @cache
    def of(expr: Expr) -> Range:
        if isinstance(expr, Const):
            return int(expr.value), int(expr.value)
        bounds = look_up(expr)
        if bounds is not None:
            return bounds
        if isinstance(expr, Guard):
            return of(expr.value)
        if isinstance(expr, Select):
            return hull((of(expr.then), of(expr.otherwise)))
        if isinstance(expr, Op) and expr.dtype.is_integer and not any(arg.dtype.is_float for arg in expr.args):
            bounds = interval(expr.name, list(map(of, expr.args)))
        return bounds if bounds is not None and within(bounds, expr.dtype) else expr.dtype.limits

    return of


def interval(name: str, operands: Sequence[Range]) -> Range:
    """The range of one operation on unbounded integers. Where that passes the limits of a type, the result may wrap."""
    (a, b), (c, d) = operands[0], operands[-1]
    match name:
        case "cast":
            return a, b
        case "where":
            return hull(operands[1:])
        case "neg":
            return -b, -a
        case "not":
            return ~b, ~a
        case "abs":
            return max(a, -b, 0), max(-a, b)
        case "add" | "sub" | "mul" | "min" | "max":
            return _at_corners(_MONOTONE[name], (a, b), (c, d))
        case "shl" | "shr":
            counts = max(0, min(c, 64)), 64 if c < 0 else min(d, 64)
            return _at_corners(_MONOTONE[name], (a, b), counts)
        case "floordiv" if c > 0:
            return _at_corners(operator.floordiv, (a, b), (c, d))
        case "floordiv" | "truncdiv":
            return hull([(a, b), (0, 0)] if c >= 0 else [(a, b), (-b, -a)])
        case "mod":
            return min(c + 1, 0), max(d - 1, 0)
        case "rem":
            greatest = max(-c, d, 1) - 1
            return max(min(a, 0), -greatest), min(max(b, 0), greatest)
        case "pow":
            greatest = max(-a, b, 1) ** max(min(d, 64), 0)
            return -greatest if a < 0 else 0, greatest
        case "and" if a >= 0 or c >= 0:
            return 0, min(high for low, high in operands if low >= 0)
        case "and" | "or" | "xor":
            limit = 1 << max(~a, b, ~c, d).bit_length()
            return -limit if min(a, c) < 0 else 0, limit - 1
    return _UNBOUNDED


def _at_corners(function: Callable[[int, int], int], first: Range, second: Range) -> Range:
    values = [function(x, y) for x in first for y in second]
    return min(values), max(values)


# Symbolic bounds


class Scope:
    """What is known at some point in a function. None stands for a bound that is not known.

    Results are formulas in the `symbols` alone, and load nothing. `ranges` has the least and the greatest value of
    other variables, outermost first, each in terms of the variables before it.
    """

    def __init__(
        self, symbols: Collection[Var] = (), ranges: Mapping[Var, tuple[Expr | None, Expr | None]] | None = None
    ) -> None:
        self._symbols = symbols
        self._symbol_names = {symbol.name for symbol in symbols}
        self._ranges = dict(ranges or {})
        self._found: dict[tuple[Expr, int], Expr | None] = {}

    def inside(self, statement: Stmt) -> Scope:
        """The scope of a statement's body."""
        if isinstance(statement, For) and statement.step > 0:
            low, high = statement.start, statement.stop - 1
        elif isinstance(statement, For):
            low, high = statement.stop + 1, statement.start
        elif isinstance(statement, Let) and statement.var.dtype is INDEX and statement.var.lanes == 1:
            low = high = statement.value
        else:
            return self
        # A load must not cancel with the same load in the body, where memory may have changed.
        ends = low if is_pure(low) else self.lower(low), high if is_pure(high) else self.upper(high)
        return Scope(self._symbols, {**self._ranges, statement.var: ends})

    def lower(self, expr: Expr) -> Expr | None:
        return self._bound(expr, -1)

    def upper(self, expr: Expr) -> Expr | None:
        return self._bound(expr, 1)

    def most_trips(self, loop: For) -> Expr | None:
        """An upper bound, never negative, on the iterations of a loop that starts in this scope."""
        step = abs(loop.step)
        distance = (linear(loop.stop) - linear(loop.start)) * (loop.step // step)
        longest = self._maximize(distance, _MOST_CASES) if distance.terms else distance
        if longest is None or not fits(longest.constant + step, INDEX):
            return None
        return build.maximum((longest.expr() + (step - 1)) // step, 0)

    def _bound(self, expr: Expr, sign: int) -> Expr | None:
        """The upper bound for sign 1, and the lower for -1, since min e = -max(-e)."""
        if (expr, sign) not in self._found:
            form = self._maximize(linear(expr) * sign, _MOST_CASES)
            self._found[expr, sign] = None if form is None else (form * sign).expr()
        return self._found[expr, sign]

    def _maximize(self, form: Linear, budget: int) -> Linear | None:
        """Terms are bounded one by one only as a last resort, since they can then no longer cancel."""
        if not _has_moderate_numbers(form):
            return None
        unknown = [atom for atom in form.terms if not self._is_symbolic(atom)]
        if budget > 1 and len(unknown) > 1 and (split := split_extremum(form, unknown)):
            name, cases = split
            found = [self._maximize(case, budget // len(cases)) for case in cases]
            bound = _extremum(name, [None if case is None else case.expr() for case in found], 1)
            return None if bound is None else linear(bound)
        for var in reversed(self._ranges):
            if coefficient := form.terms.get(var):
                end = self._ranges[var][coefficient > 0]
                return None if end is None else self._maximize(form + (linear(end) - linear(var)) * coefficient, budget)
        total = Linear({}, form.constant)
        for atom, coefficient in form.terms.items():
            end = self._bound_of_atom(atom, 1 if coefficient > 0 else -1) if atom in unknown else atom
            if end is None:
                return None
            total += linear(end) * coefficient
        return total if _has_moderate_numbers(total) else None

    def _is_symbolic(self, atom: Expr) -> bool:
        return names(atom) <= self._symbol_names and is_pure(atom)

    def _bound_of_atom(self, atom: Expr, sign: int) -> Expr | None:
        match atom:
            case Op("mod" | "rem" | "and", (_, Const(value))) if 0 < value < MODERATE:
                return Const(value_range(atom)[sign > 0])
            case _ if not has_moderate_constants(atom):
                return None
            case Guard():
                return self._bound(atom.value, sign)
            case Op("min" | "max" as name, args):
                return _extremum(name, [self._bound(arg, sign) for arg in args], sign)
            case Select(_, first, second) | Op("where", (_, first, second)):
                return self._bound_of_all([first, second], sign)
            case Op("floordiv" | "truncdiv" as name, (dividend, Const(divisor))) if divisor > 0:
                end = self._bound(dividend, sign)
                return None if end is None else build.op(name, end, divisor)
            case Op("abs", (operand,)) | Op("floordiv" | "truncdiv", (operand, _)) | Op("mod" | "rem", (_, operand)):
                return self._bound_of_all([operand, -operand], sign)  # |atom| <= |operand|
            case Op("mul", (first, second)):
                return self._bound_of_product(first, second, sign)
        return None

    def _bound_of_all(self, exprs: Sequence[Expr], sign: int) -> Expr | None:
        return _extremum("max" if sign > 0 else "min", [self._bound(expr, sign) for expr in exprs], sign)

    def _bound_of_product(self, first: Expr, second: Expr, sign: int) -> Expr | None:
        """A product is greatest and least at corners of the box in which its factors lie."""
        corners: list[Expr | None] = []
        for a in self.lower(first), self.upper(first):
            for b in self.lower(second), self.upper(second):
                if a is None or b is None or not fits(_largest_number(linear(a)) * _largest_number(linear(b)), INDEX):
                    return None
                corners.append(a * b)
        return _extremum("max" if sign > 0 else "min", corners, sign)


def constant_upper_bound(expr: Expr, loops: Iterable[For] = ()) -> int | None:
    """A number that an index expression never exceeds inside these loops, which are given outermost first."""
    bound = expr if isinstance(expr, Const) else reduce(Scope.inside, loops, Scope()).upper(expr)
    return int(bound.value) if isinstance(bound, Const) else None


def split_extremum(form: Linear, atoms: Iterable[Expr]) -> tuple[str, list[Linear]] | None:
    """Bring the first min or max among the sum's `atoms` to the top: c - min(a, b) is ("max", [c - a, c - b])."""
    for atom in atoms:
        if isinstance(atom, Op) and atom.name in ("min", "max") and has_moderate_constants(atom):
            coefficient = form.terms[atom]
            rest = form - Linear({atom: coefficient})
            name = "max" if (atom.name == "max") == (coefficient > 0) else "min"
            return name, [rest + linear(arg) * coefficient for arg in operands_of(atom, atom.name)]
    return None


def operands_of(expr: Expr, name: str) -> list[Expr]:
    """a, b and c, for min(min(a, b), c)."""
    if isinstance(expr, Op) and expr.name == name:
        return [operand for arg in expr.args for operand in operands_of(arg, name)]
    return [expr]


@lru_cache(maxsize=1 << 13)
def has_moderate_constants(expr: Expr) -> bool:
    return all(abs(number.value) < MODERATE for number in find(expr, Const))


def _has_moderate_numbers(form: Linear) -> bool:
    return _largest_number(form) < MODERATE


def _largest_number(form: Linear) -> int:
    return max(map(abs, (form.constant, *form.terms.values())))


def _extremum(name: str, bounds: Sequence[Expr | None], sign: int) -> Expr | None:
    """A bound on a min or max, from those of its operands. Any one operand bounds a min above, and a max below."""
    known = [bound for bound in bounds if bound is not None]
    needs_all = (name == "max") == (sign > 0)
    if not known or needs_all and len(known) < len(bounds):
        return None
    return (build.maximum if name == "max" else build.minimum)(*dict.fromkeys(known))
