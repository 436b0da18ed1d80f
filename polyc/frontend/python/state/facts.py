"""Quick proofs about integers, which keep clamps, guards and temporaries out of the code.

A fact is a pure index expression that is not negative. A claim is proved by showing that its negation and the facts
have no solution, by Fourier-Motzkin elimination. Failing to prove something costs only speed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import gcd
from typing import NamedTuple

from polyc.frontend.parameters import Parameters
from polyc.ir import INDEX, Const, Expr, Op, Select, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import free_vars, is_pure

Facts = tuple[Expr, ...]

MAX_ROWS = 200
MAX_CASE_SPLITS = 5


class _Row(NamedTuple):
    """form >= 0. `from_claim` says that the negated claim went into it."""

    form: Linear
    from_claim: bool = False


def facts_of(condition: Expr, truth: bool = True) -> Facts:
    """What follows from the truth of a condition."""
    if isinstance(condition, Select):
        decided = condition.otherwise if truth else condition.then
        other = condition.then if truth else condition.otherwise
        absorbing = build.FALSE if truth else build.TRUE
        return facts_of(condition.condition, truth) + facts_of(other, truth) if decided == absorbing else ()
    if not isinstance(condition, Op):
        return ()
    first, last = condition.args[0], condition.args[-1]
    if condition.name == "not":
        return facts_of(first, not truth)
    if condition.name == ("and" if truth else "or"):
        return facts_of(first, truth) + facts_of(last, truth)
    if condition.name not in ("lt", "le", "eq", "ne") or first.dtype is not INDEX or not is_pure(condition):
        return ()
    if condition.name in ("eq", "ne"):
        return (first - last, last - first) if truth == (condition.name == "eq") else ()
    slack = last - first - int(condition.name == "lt")
    return (slack if truth else -slack - 1,)


def range_facts(counter: Expr, start: Expr, stop: Expr, step: int = 1) -> Facts:
    span = stop - start if step > 0 else start - stop
    last = start + (span - 1) // abs(step) * step
    return (counter - start, last - counter) if step > 0 else (start - counter, counter - last)


def box_facts(counters: Iterable[Expr], extents: Iterable[Expr]) -> Facts:
    return tuple(fact for counter, extent in zip(counters, extents) for fact in (counter, extent - counter - 1))


class Prover:
    """Knows what holds everywhere: the assumptions on symbolic sizes, and the bounds of named values."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._sizes: set[Var] = set()
        self._about: dict[Expr, list[Expr]] = {}
        self._answers: dict[tuple[Facts, Facts, bool], bool] = {}

    def add_size(self, size: Var) -> None:
        """Let proofs make assumptions on this parameter."""
        self._sizes.add(size)

    def learn(self, subject: Expr, *facts: Expr) -> None:
        """Facts that hold wherever the subject has a value."""
        self._about.setdefault(subject, []).extend(facts)

    def is_parametric(self, expr: Expr) -> bool:
        """Does it depend on symbolic sizes alone?"""
        return is_pure(expr) and self._sizes.issuperset(free_vars(expr)) and self._parameters.example(expr) is not None

    def decide(self, condition: Expr) -> bool:
        """The truth of a parametric condition in the example call, which is an assumption from now on."""
        truth = self._parameters.decide(condition)
        for fact in facts_of(condition, truth):
            for atom in linear(fact).terms:
                self.learn(atom, fact)
        return truth

    def proves(self, claim: Expr, facts: Facts, speculate: bool = False) -> bool:
        """Is `claim >= 0`? With `speculate`, the proof may assume of the sizes what is true in the example call."""
        if isinstance(claim, Const):
            return claim.value >= 0
        return is_pure(claim) and self.refutes((-claim - 1,), facts, speculate)

    def refutes(self, claims: Facts, facts: Facts, speculate: bool = False) -> bool:
        """Is it impossible that all the claims hold?"""
        key = (claims, facts, speculate and bool(self._sizes))
        if key not in self._answers:
            rows = [_Row(linear(claim), True) for claim in claims]
            needed = self._refutation(rows, facts, key[2], MAX_CASE_SPLITS, frozenset())
            for condition in needed or ():
                self.decide(condition)
            self._answers[key] = needed is not None
        return self._answers[key]

    def _refutation(
        self, given: list[_Row], facts: Facts, speculate: bool, splits: int, settled: frozenset[Expr]
    ) -> list[Expr] | None:
        """The assumptions under which the rows have no solution, or None."""
        rows, atoms = self._related(given, facts)
        sizes = [atom for atom in atoms if speculate and self.is_parametric(atom)]
        on_sizes = _eliminate(rows, [atom for atom in atoms if atom not in sizes])
        if on_sizes is None or _eliminate(on_sizes, sizes) is None:
            return []
        if sizes:
            for row in on_sizes:
                if row.from_claim and (self._parameters.example(row.form.expr()) or 0) < 0:
                    return [build.lt(row.form.expr(), 0)]
        atom = next((atom for atom in atoms if atom not in settled and _cases(atom)), None)
        if atom is None or not splits:
            return None
        needed: list[Expr] = []
        for case in _cases(atom):
            more = [_Row(linear(fact)) for fact in case]
            found = self._refutation(given + more, facts, speculate, splits - 1, settled | {atom})
            if found is None:
                return None
            needed += found
        return needed

    def _related(self, given: list[_Row], facts: Facts) -> tuple[list[_Row], list[Expr]]:
        """The rows with every fact that is linked to them by shared atoms, and those atoms."""
        rows, taken = list(given), set()
        atoms: dict[Expr, None] = {}
        for row in rows:
            for atom in row.form.terms:
                if atom not in atoms:
                    atoms[atom] = None
                    touching = (fact for fact in facts if atom in linear(fact).terms)
                    for fact in (*touching, *self._about.get(atom, ()), *self._bounds(atom, facts)):
                        if fact not in taken:
                            taken.add(fact)
                            rows.append(_Row(linear(fact)))
        return rows, list(atoms)

    def _bounds(self, atom: Expr, facts: Facts) -> Iterator[Expr]:
        """What the form of an atom says of it."""
        if not isinstance(atom, Op):
            return
        first, last = atom.args[0], atom.args[-1]
        if atom.name in ("min", "max"):
            yield from ((arg - atom if atom.name == "min" else atom - arg) for arg in atom.args)
        elif atom.name == "floordiv" and isinstance(last, Const) and last.value > 0:
            yield from (first - atom * last, atom * last + last - 1 - first)
        elif atom.name == "mod" and self.proves(last - 1, facts):
            yield from (atom, last - 1 - atom)
        elif atom.name == "abs":
            yield from (atom, atom - first, atom + first)


def never_zero(difference: Expr) -> bool:
    """The gcd test, with `x % c` read as x less some multiple of c."""
    form, moduli = Linear({}, linear(difference).constant), []
    for atom, coefficient in linear(difference).terms.items():
        if isinstance(atom, Op) and atom.name == "mod" and isinstance(atom.args[1], Const) and atom.args[1].value:
            form += linear(atom.args[0]) * coefficient
            moduli.append(int(atom.args[1].value) * coefficient)
        else:
            form += Linear({atom: coefficient})
    divisor = gcd(*form.terms.values(), *moduli)
    return bool(form.constant % divisor if divisor else form.constant)


def _cases(atom: Expr) -> Sequence[Facts]:
    """Sets of facts of which one holds."""
    if isinstance(atom, Op) and atom.name in ("min", "max"):
        return [(atom - arg, arg - atom) for arg in atom.args]
    if isinstance(atom, Select):
        arms = ((True, atom.then), (False, atom.otherwise))
        return [(*facts_of(atom.condition, truth), atom - arm, arm - atom) for truth, arm in arms]
    return ()


def _eliminate(rows: Sequence[_Row], atoms: Sequence[Expr]) -> list[_Row] | None:
    """Rows without the atoms that follow from these rows, or None if they contradict one another."""
    remaining, current = list(atoms), _tightened(rows)
    while remaining and current:
        signs = {atom: [row.form.terms.get(atom, 0) for row in current] for atom in remaining}
        atom = min(remaining, key=lambda atom: sum(c > 0 for c in signs[atom]) * sum(c < 0 for c in signs[atom]))
        remaining.remove(atom)
        pairs = list(zip(current, signs[atom]))
        combined = [
            _Row(lower.form * -b + upper.form * a, lower.from_claim or upper.from_claim)
            for lower, a in pairs
            if a > 0
            for upper, b in pairs
            if b < 0
        ]
        current = _tightened([row for row, c in pairs if not c] + combined[:MAX_ROWS])
    return current


def _tightened(rows: Iterable[_Row]) -> list[_Row] | None:
    """The strongest of each set of parallel rows, rounded to the integers; None if one is plainly false."""
    best: dict[frozenset[tuple[Expr, int]], _Row] = {}
    for form, from_claim in rows:
        if not form.terms:
            if form.constant < 0:
                return None
            continue
        divisor = gcd(*form.terms.values())
        if divisor > 1:
            form = Linear({atom: c // divisor for atom, c in form.terms.items()}, form.constant // divisor)
        key = frozenset(form.terms.items())
        if key not in best or form.constant < best[key].form.constant:
            best[key] = _Row(form, from_claim)
    return list(best.values())
