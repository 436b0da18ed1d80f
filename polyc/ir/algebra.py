"""Constants, variables and operations, and the canonical form in which arithmetic on them is kept.

The operators of `Expr` fold as they build: `(i + 1) + (n - i)` is the node `n + 1`. An index expression is put in
the order of its `Linear` form, so that equal sums are equal nodes. Folding never changes a floating-point result.
The nodes that involve memory, control or lanes are in `polyc.ir.expr`; to the algebra each of them is an atom.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from polyc.errors import InternalError
from polyc.ir.arithmetic import meaning
from polyc.ir.node import Interned, intern, node
from polyc.ir.operations import OPERATIONS
from polyc.ir.types import BOOL, INDEX, DType

#: Arithmetic on sizes, counters and constants below this magnitude is taken not to wrap.
MODERATE = 1 << 40

_COMPARISONS = ("eq", "ne", "lt", "le")
#: The operations that are carried out when their operands are constants.
_FLOAT_FOLDS = ("add", "sub", "mul", "neg", "abs")
_INTEGER_FOLDS = (*_FLOAT_FOLDS, "and", "or", "xor", "min", "max", "floordiv", "mod", "truncdiv", "rem")


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: Expr, other: Expr | float) -> Expr:
        return fold(name, typed((other, self) if reflected else (self, other)))

    return method


class Expr(Interned):
    __slots__ = ()
    dtype: DType
    lanes: int

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __and__, __or__ = _operator("and"), _operator("or")

    def __neg__(self) -> Expr:
        return fold("neg", (self,))

    def __invert__(self) -> Expr:
        return fold("not", (self,))


@node
class Const(Expr):
    """A number, the same in every lane."""

    value: bool | int | float
    dtype: DType = INDEX
    lanes: int = 1

    def __new__(cls, value: bool | int | float, dtype: DType = INDEX, lanes: int = 1) -> Const:
        if dtype.is_float:  # as text, NaN equals itself and the two zeros differ
            return intern(cls, (value, dtype, lanes), (repr(value), dtype, lanes))
        # 1, True and NumPy's 1 are one key, so the node must not depend on which came first.
        plain = bool(value) if dtype is BOOL else int(value)
        return intern(cls, (plain if plain == value else value, dtype, lanes), (value, dtype, lanes))


@node
class Var(Expr):
    """An immutable value: a scalar parameter, a size, a loop counter, or what a `Let` binds."""

    name: str
    dtype: DType = INDEX
    lanes: int = 1


@node
class Op(Expr):
    """An operation of `polyc.ir.operations`, lane by lane."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType
    lanes: int = 1


_ZERO, _ONE = Const(0), Const(1)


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


def typed(operands: tuple[Expr | float, ...]) -> tuple[Expr, ...]:
    """The operands, with each Python number made a constant of the type of the expressions beside it."""
    if len(operands) == 2 and isinstance(first := operands[0], Expr):  # by far the most common case
        second = operands[1]
        if not isinstance(second, Expr):
            return first, Const(first.dtype.normalize(second), first.dtype, first.lanes)
        if first.dtype is second.dtype and first.lanes == second.lanes:
            return first, second
    model = next((operand for operand in operands if isinstance(operand, Expr)), _ZERO)
    dtype, lanes = model.dtype, model.lanes
    args = tuple(x if isinstance(x, Expr) else Const(dtype.normalize(x), dtype, lanes) for x in operands)
    if any(arg.dtype is not dtype or arg.lanes != lanes for arg in args):
        raise InternalError(f"operands of different types: {[f'{arg.dtype}x{arg.lanes}' for arg in args]}")
    return args


@lru_cache(maxsize=1 << 13)
def fold(name: str, args: tuple[Expr, ...]) -> Expr:
    """An operation other than `cast` and `where` on operands of one type, in canonical form."""
    operation, dtype, lanes = OPERATIONS[name], args[0].dtype, args[0].lanes
    if len(args) != operation.arity or dtype.kind not in operation.kinds or dtype.is_storage_only:
        raise InternalError(f"{name} does not take {len(args)} operands of type {dtype}")
    result = Op(name, args, BOOL if operation.compares else dtype, lanes)
    if all(isinstance(arg, Const) for arg in args):
        return _fold_constants(result)
    if dtype is BOOL:
        return _fold_logic(result)
    return _fold_index(result) if dtype is INDEX and lanes == 1 else result


def _fold_constants(expr: Op) -> Expr:
    operand = expr.args[0].dtype
    if expr.name not in (*_COMPARISONS, "not", *(_FLOAT_FOLDS if operand.is_float else _INTEGER_FOLDS)):
        return expr
    values = [arg.value for arg in expr.args if isinstance(arg, Const)]
    return Const(expr.dtype.normalize(meaning(expr.name, operand, expr.dtype)(*values)), expr.dtype, expr.lanes)


def _fold_logic(expr: Op) -> Expr:
    first, last = expr.args[0], expr.args[-1]
    if expr.name == "not" and isinstance(first, Op) and first.name == "not":
        return first.args[0]
    if expr.name in ("and", "or"):
        for known, other in ((first, last), (last, first)):
            if isinstance(known, Const):
                return other if known.value == (expr.name == "and") else known
        if first == last:
            return first
    return expr


def _fold_index(expr: Op) -> Expr:
    first, last = expr.args[0], expr.args[-1]
    if expr.name in ("add", "sub", "neg", "mul"):
        return linear(expr).expr()
    if expr.name in ("floordiv", "mod") and last == _ONE:
        return first if expr.name == "floordiv" else _ZERO
    # The rules below take it that sums do not wrap, which holds for sizes and counters but not for data.
    if not _is_size(first) or not _is_size(last):
        return expr
    if expr.name in ("floordiv", "mod") and isinstance(last, Const) and last.value > 0:
        whole, rest = linear(first).divmod(int(last.value))
        reduced = Op(expr.name, (rest.expr(), last), INDEX)
        remainder = reduced if rest.terms else _fold_constants(reduced)
        return remainder if expr.name == "mod" else (whole + linear(remainder)).expr()
    if expr.name in _COMPARISONS or expr.name in ("min", "max"):
        difference = linear(first) - linear(last)
        if not difference.terms and expr.name in _COMPARISONS:
            return Const(meaning(expr.name, INDEX, BOOL)(difference.constant, 0), BOOL)
        if not difference.terms:
            return first if (difference.constant < 0) == (expr.name == "min") else last
    return expr


@lru_cache(maxsize=1 << 14)
def _is_size(expr: Expr) -> bool:
    """Is this made of variables and moderate constants alone?"""
    if isinstance(expr, Const):
        return abs(expr.value) < MODERATE
    if isinstance(expr, Op):
        return expr.name in _INTEGER_FOLDS and all(map(_is_size, expr.args))
    return isinstance(expr, Var)
