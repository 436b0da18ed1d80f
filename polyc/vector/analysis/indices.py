"""Arithmetic on loop bounds and subscripts: sums of counters and sizes, with min, max and division by constants."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial, reduce

from polyc.ir import Const, Expr, Op, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.analysis.bounds import has_moderate_constants, split_extremum
from polyc.ir.traversal import is_pure


def is_moderate(expr: Expr) -> bool:
    """Is this made of variables and small constants? As everywhere in the compiler, such sums are taken not to wrap."""
    return is_pure(expr) and has_moderate_constants(expr)


def constant(expr: Expr) -> int | None:
    return int(expr.value) if isinstance(expr, Const) else None


def ceil_div(value: Expr, divisor: int) -> Expr:
    return (value + (divisor - 1)) // divisor


def least(values: Iterable[Expr]) -> Expr:
    return _extreme("min", values)


def greatest(values: Iterable[Expr]) -> Expr:
    return _extreme("max", values)


def _extreme(name: str, values: Iterable[Expr]) -> Expr:
    """One flat min or max. Of candidates that differ by a constant, only the winner is kept."""
    pending, choose = list(dict.fromkeys(values)), min if name == "min" else max
    if len(pending) == 1:
        return pending[0]
    offsets: dict[Expr, int] = {}
    while pending:
        value = pending.pop(0)
        form = linear(value) if is_moderate(value) else Linear({value: 1})
        split = split_extremum(form, form.terms) if len(form.terms) == 1 and is_moderate(value) else None
        if split and split[0] == name:
            pending += [case.expr() for case in split[1]]
        else:
            varying = Linear(form.terms).expr()
            offsets[varying] = choose(offsets.get(varying, form.constant), form.constant)
    return reduce(partial(build.op, name), (varying + offset for varying, offset in offsets.items()))


def divisor_of(expr: Expr, name: str) -> int | None:
    """d, if `expr` is the operation `name` with a positive constant d on the right."""
    divisor = constant(expr.args[1]) if isinstance(expr, Op) and expr.name == name else None
    return divisor if divisor and divisor > 0 else None


def residue(expr: Expr, modulus: int) -> int | None:
    """`expr % modulus`, if that is the same whatever the variables hold."""
    form = linear(expr)
    total = form.constant
    for atom, coefficient in form.terms.items():
        if coefficient % modulus == 0:
            continue
        if not isinstance(atom, Op):
            return None
        if atom.name in ("min", "max"):
            found = {residue(arg * coefficient, modulus) for arg in atom.args}
        elif (divisor := divisor_of(atom, "mod")) and divisor * coefficient % modulus == 0:
            found = {residue(atom.args[0] * coefficient, modulus)}
        else:
            return None
        known = found.pop()
        if found or known is None:
            return None
        total += known
    return total % modulus


def less(left: Expr, right: Expr) -> Expr:
    """`left < right` as comparisons that hold no min or max, so far as they join by `and`."""
    for side, name in ((left, "max"), (right, "min")):
        split = split_extremum(linear(side), linear(side).terms)
        if split and split[0] == name:
            cases = [case.expr() for case in split[1]]
            return build.all_of(less(case, right) if name == "max" else less(left, case) for case in cases)
    return build.lt(left, right)
