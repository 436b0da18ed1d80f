"""Reasoning about loop bounds and subscripts: sums of counters and sizes, with min, max and division by constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from polyc.ir import INDEX, Const, Expr, For, Op, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import find, is_pure, substitute

#: The least and the greatest value, both included.
Range = tuple[Expr, Expr]


def is_moderate(expr: Expr) -> bool:
    """Is this made of variables and small constants? As everywhere in the compiler, such sums are taken not to wrap."""
    return is_pure(expr) and all(abs(number.value) < 1 << 40 for number in find(expr, Const))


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
        if len(form.terms) == 1 and (opened := _cases(form)) and opened[0] == (name == "max") and is_moderate(value):
            pending += [case.expr() for case in opened[1]]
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


def extremes(expr: Expr, ranges: Mapping[Var, Range]) -> Range | None:
    """Bounds on `expr` while the given variables stay in their ranges, in terms of the other variables."""
    form = linear(expr)
    low = high = build.const(form.constant) + 0
    for atom, coefficient in form.terms.items():
        found = _atom_extremes(atom, ranges)
        if found is None:
            return None
        low, high = low + found[coefficient < 0] * coefficient, high + found[coefficient > 0] * coefficient
    return low, high


def _atom_extremes(atom: Expr, ranges: Mapping[Var, Range]) -> Range | None:
    if isinstance(atom, Var):
        return ranges.get(atom, (atom, atom))
    if not any(var in ranges for var in find(atom, Var)):
        return atom, atom
    if not isinstance(atom, Op) or not (atom.name in ("min", "max") or divisor_of(atom, "floordiv")):
        return None
    first, second = (extremes(arg, ranges) for arg in atom.args)
    if first is None or second is None:
        return None
    return build.op(atom.name, first[0], second[0]), build.op(atom.name, first[1], second[1])


def _cases(form: Linear) -> tuple[bool, list[Linear]] | None:
    """Open one min or max in `form`: whether the sum is the greater of the two cases, and those cases."""
    for atom, coefficient in form.terms.items():
        if isinstance(atom, Op) and atom.name in ("min", "max"):
            rest = form - Linear({atom: coefficient})
            return (atom.name == "max") == (coefficient > 0), [rest + linear(arg) * coefficient for arg in atom.args]
    return None


def ceiling(expr: Expr, around: Sequence[For] = ()) -> int | None:
    """A constant that `expr` never exceeds inside the loops `around`, outermost first, if its form shows one."""

    def bound(form: Linear, depth: int) -> int | None:
        if not form.terms:
            return form.constant
        if not depth:
            return None
        if opened := _cases(form):
            found = [value for case in opened[1] if (value := bound(case, depth - 1)) is not None]
            if opened[0]:
                return max(found) if len(found) == 2 else None
            return min(found, default=None)
        for loop in reversed(around):
            if (coefficient := form.terms.get(loop.var)) and loop.step > 0 and has_pure_bounds(loop):
                end = loop.stop - 1 if coefficient > 0 else loop.start
                return bound(form + (linear(end) - linear(loop.var)) * coefficient, depth - 1)
        return None

    return bound(linear(expr), 6)


def less(left: Expr, right: Expr) -> Expr:
    """`left < right` as comparisons that hold no min or max, so far as they join by `and`."""
    for side, name in ((left, "max"), (right, "min")):
        opened = _cases(linear(side))
        if opened and opened[0] == (name == "max"):
            cases = [case.expr() for case in opened[1]]
            return build.all_of(less(case, right) if name == "max" else less(left, case) for case in cases)
    return build.lt(left, right)


def runs(loop: For) -> Expr:
    """The condition that the loop has an iteration."""
    return less(loop.start, loop.stop) if loop.step > 0 else less(loop.stop, loop.start)


def has_pure_bounds(loop: For) -> bool:
    return is_pure(loop.start) and is_pure(loop.stop)


def ascending(loop: For) -> For:
    """The same loop with a positive step: its counter is negated if need be."""
    if loop.step > 0:
        return loop
    body = substitute(loop.body, {loop.var: -loop.var})
    return replace(loop, start=-loop.start, stop=-loop.stop, step=-loop.step, body=body, aligned=False)


def in_unit_steps(loop: For) -> For:
    """The same loop with step 1. Its bounds must be pure."""
    loop = ascending(loop)
    if loop.step == 1:
        return loop
    body = substitute(loop.body, {loop.var: loop.start + loop.var * loop.step})
    trips = ceil_div(loop.stop - loop.start, loop.step)
    return replace(loop, start=Const(0, INDEX), stop=trips, step=1, body=body, aligned=False)
