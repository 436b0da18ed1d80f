"""Index expressions as sums of multiples of atoms, so that equal sums are equal nodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from polyc.ir.expr import Const, Expr, Op, Var
from polyc.ir.types import INDEX


@dataclass(frozen=True)
class Linear:
    """constant + Σ coefficient · atom. An atom is any index expression that is not itself such a sum."""

    terms: Mapping[Expr, int]
    constant: int = 0

    def __add__(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + coefficient
        return Linear({atom: c for atom, c in terms.items() if c}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        return Linear({atom: c * factor for atom, c in self.terms.items() if factor}, self.constant * factor)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def divmod(self, divisor: int) -> tuple[Linear, Linear]:
        """(q, r) with self = divisor · q + r, where q has every term that the divisor divides."""
        whole = {atom: c // divisor for atom, c in self.terms.items() if c % divisor == 0}
        rest = {atom: c for atom, c in self.terms.items() if c % divisor}
        constant = self.constant // divisor if not rest or self.constant % divisor == 0 else 0
        return Linear(whole, constant), Linear(rest, self.constant - constant * divisor)

    def expr(self) -> Expr:
        """The canonical expression: added terms, then subtracted ones, each by name, then the constant."""
        total: Expr | None = None
        constant = self.constant
        for atom, coefficient in sorted(self.terms.items(), key=lambda term: (term[1] < 0, _rank(term[0]))):
            term = atom if abs(coefficient) == 1 else Op("mul", (_const(abs(coefficient)), atom), INDEX)
            if total is None and coefficient < 0 and constant > 0:
                total, constant = _const(constant), 0
            if total is None:
                total = term if coefficient > 0 else Op("neg", (term,), INDEX)
            else:
                total = Op("add" if coefficient > 0 else "sub", (total, term), INDEX)
        if total is None:
            return _const(constant)
        return Op("add" if constant > 0 else "sub", (total, _const(abs(constant))), INDEX) if constant else total


@lru_cache(maxsize=1 << 14)
def linear(expr: Expr) -> Linear:
    """The linear form of a one-lane index expression."""
    if isinstance(expr, Const):
        return Linear({}, int(expr.value))
    if isinstance(expr, Op) and expr.name in ("add", "sub", "neg", "mul"):
        first, last = linear(expr.args[0]), linear(expr.args[-1])
        if expr.name == "add":
            return first + last
        if expr.name == "sub":
            return first - last
        if expr.name == "neg":
            return first * -1
        if not first.terms or not last.terms:
            return last * first.constant if last.terms else first * last.constant
    return Linear({expr: 1})


def _const(value: int) -> Const:
    return Const(INDEX.normalize(value))


@lru_cache(maxsize=1 << 14)
def _rank(atom: Expr) -> tuple[bool, str]:
    return (False, atom.name) if isinstance(atom, Var) else (True, repr(atom))
