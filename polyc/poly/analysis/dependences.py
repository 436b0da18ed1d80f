"""Pairs of instances that touch one cell, at least one of them writing.

These are memory-based, and list every such pair rather than the nearest. No order then rests on a chain through a
third instance, so the pairs within a reduction can simply be left out. `dataflow` has the value-based relation.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import islpy as isl

from polyc.ir import Buffer, Const, Expr, Op, Var, build
from polyc.ir.traversal import substitute
from polyc.poly import sets
from polyc.poly.model.scop import Access, Fold, Promise, Scop, Statement, subscript_vars
from polyc.poly.tree import Leaf
from polyc.source import Location

Conditions = tuple[Expr, ...]

#: Among so few statements, it is quickest to try every pair.
_FEW_STATEMENTS = 16


@dataclass(frozen=True, eq=False)
class Dependence:
    """`pairs` = { source iterators, primed sink iterators }, where the source instance must run first.

    The kind is "flow", "anti" or "output"; or "control", from a check to what it protects. Within a `reduction`,
    either order gives the same result, up to rounding. Of one that `is_denied`, a `prange` promises that it never
    arises. Only threads rely on that, so serial code keeps Python's answer even if the promise is broken.
    """

    kind: str
    source: Statement
    sink: Statement
    pairs: isl.Set
    first: tuple[Access, ...] = ()
    second: tuple[Access, ...] = ()
    reduction: bool = False
    is_denied: bool = False
    _subsets: dict[Conditions, isl.Set | None] = field(default_factory=dict, repr=False)

    @property
    def buffer(self) -> Buffer | None:
        return self.first[0].buffer if self.first else None

    @property
    def locations(self) -> tuple[Location, Location]:
        return (
            (self.first[0].location, self.second[0].location)
            if self.first
            else (self.source.location, self.sink.location)
        )

    def where(self, conditions: Conditions) -> isl.Set | None:
        """The pairs that meet the conditions, or None if there are none. Schedules ask alike, so answers are kept."""
        if not conditions:
            return self.pairs
        if conditions not in self._subsets:
            outer = self.where(conditions[:-1])
            self._subsets[conditions] = None if outer is None else self._narrowed(outer, conditions)
        return self._subsets[conditions]

    def _narrowed(self, outer: isl.Set, conditions: Conditions) -> isl.Set | None:
        """The part of `outer` that meets the last condition. It meets the others already."""
        *before, last = conditions
        if isinstance(last, Op) and last.name == "eq" and last.args[1] == build.ZERO:
            # A distance that is neither positive nor negative, as most are, is zero throughout.
            sides = (is_negative(last.args[0]), is_positive(last.args[0]))
            if all(self._subsets.get((*before, side), outer) is None for side in sides):
                return outer
        narrowed = outer.intersect(sets.where(last))
        return None if narrowed.is_empty() else narrowed

    def distance(self, source_value: Expr, sink_value: Expr) -> Expr:
        """How many iterations later the sink runs, in a loop where the two statements have these values."""
        return distance(source_value, sink_value, self.sink.iterators)

    def together(self, source: Leaf, sink: Leaf, depth: int) -> Conditions:
        """That both run in the same iteration of the `depth` outermost loops."""
        return same_iteration(source, sink, self.sink, depth)


@lru_cache(maxsize=1 << 13)
def distance(source_value: Expr, sink_value: Expr, sink_iterators: tuple[Var, ...]) -> Expr:
    return substitute(sink_value, {var: Var(f"{var.name}'") for var in sink_iterators}) - source_value


@lru_cache(maxsize=1 << 13)
def is_zero(gap: Expr) -> Expr:
    return build.eq(gap, 0)


@lru_cache(maxsize=1 << 13)
def is_negative(gap: Expr) -> Expr:
    return build.lt(gap, 0)


@lru_cache(maxsize=1 << 13)
def is_positive(gap: Expr) -> Expr:
    return build.lt(0, gap)


def same_iteration(first: Leaf, second: Leaf, second_statement: Statement, depth: int) -> Conditions:
    levels = zip(first.levels[:depth], second.levels)
    return tuple(is_zero(distance(a.value, b.value, second_statement.iterators)) for a, b in levels)


def between(scop: Scop, source: Statement, sink: Statement) -> tuple[Dependence, ...]:
    """The dependences from instances of one statement to later instances of another, or of itself."""
    if not may_depend(source, sink):
        return ()
    key: tuple[object, Statement] = ("dependences", sink)
    if key not in source.memo:
        source.memo[key] = tuple(_dependences(scop, source, sink))
    if any(promise.arrays for promise in scop.promises):
        plain, key = source.memo[key], (scop.promises, sink)
        if key not in source.memo:
            source.memo[key] = tuple(part for each in plain for part in _split_by_promises(each, scop.promises))
    folded = (dependence for fold in scop.folds for dependence in fold_dependences(fold, source, sink, scop.context))
    return (*source.memo[key], *folded) if scop.folds else source.memo[key]


def across_iterations(dependence: Dependence, depth: int) -> Conditions:
    """That the source loop at this depth carries it."""
    source, sink = dependence.source.source, dependence.sink.source
    gap = dependence.distance(source.levels[depth].value, sink.levels[depth].value)
    return (*dependence.together(source, sink, depth), is_positive(gap))


def _split_by_promises(dependence: Dependence, promises: Sequence[Promise]) -> Iterator[Dependence]:
    rest = dependence.pairs
    for promise in promises:
        if (
            dependence.buffer in promise.arrays
            and promise.covers(dependence.source)
            and promise.covers(dependence.sink)
        ):
            if (pairs := dependence.where(across_iterations(dependence, promise.depth))) is not None:
                rest = rest.subtract(pairs)
                yield replace(dependence, pairs=pairs, reduction=False, is_denied=True, _subsets={})
    if rest is dependence.pairs:
        yield dependence
    elif not rest.is_empty():
        yield replace(dependence, pairs=rest, _subsets={})


def among(scop: Scop, names: Iterable[str]) -> Iterator[Dependence]:
    for source, sinks in partners(scop, list(names)).items():
        for sink in sinks:
            yield from between(scop, scop.statements[source], scop.statements[sink])


def partners(scop: Scop, names: Sequence[str]) -> dict[str, Sequence[str]]:
    """For each of these statements, those that may have a dependence with it in either direction, in the same order.

    Accesses are sorted into buckets by array, and by the subscripts that are constant in every access to that array.
    A long body such as `c[1, i] += c[0, i]; c[2, i] += c[1, i]; ...` then has linearly many pairs.
    """
    if len(names) <= _FEW_STATEMENTS or scop.folds:
        return dict.fromkeys(names, names)
    statements = [scop.statements[name] for name in names]
    accesses = [(number, access) for number, statement in enumerate(statements) for access in statement.accesses]
    constant_axes: dict[str, set[int]] = {}
    for _, access in accesses:
        axes = {axis for axis in range(len(access.subscripts)) if isinstance(access.indices[axis], Const)}
        constant_axes[access.memory] = constant_axes.get(access.memory, axes) & axes
    buckets: dict[tuple[str, tuple[Expr, ...]], tuple[set[int], set[int]]] = {}
    for number, access in accesses:
        key = access.memory, tuple(access.indices[axis] for axis in sorted(constant_axes[access.memory]))
        readers, writers = buckets.setdefault(key, (set(), set()))
        (writers if access.writes else readers).add(number)
    checks = {number for number, statement in enumerate(statements) if statement.is_check}
    found: list[set[int]] = [set() for _ in names]
    for readers, writers in (*buckets.values(), (set(range(len(names))), checks)):  # a check protects them all
        for number in readers:
            found[number] |= writers
        for number in writers:
            found[number] |= readers | writers
    return {name: [names[number] for number in sorted(numbers)] for name, numbers in zip(names, found)}


def may_depend(a: Statement, b: Statement) -> bool:
    return not a.written.isdisjoint(b.touched) or not b.written.isdisjoint(a.touched) or a.is_check


def same_cell(a: Statement, first: Sequence[Access], b: Statement, second: Sequence[Access]) -> isl.Set:
    """{ iterators of a, primed iterators of b : they touch one cell through these accesses, all to one array }."""
    touches = footprint(a, tuple(first)).intersect(sets.rename(footprint(b, tuple(second)), b.primed))
    return sets.project(touches, first[0].subscripts)


def footprint(statement: Statement, accesses: tuple[Access, ...]) -> isl.Set:
    """{ iterators, subscripts }."""
    if accesses not in statement.memo:
        statement.memo[accesses] = sets.union(access.cells() for access in accesses).intersect(statement.domain)
    return statement.memo[accesses]


def runs_before(a: Statement, b: Statement) -> isl.Set:
    """{ iterators of a, primed iterators of b : the first runs earlier in the source }."""
    return _lexicographically_positive(*_order(a, b))


def _order(a: Statement, b: Statement) -> tuple[tuple[Expr, ...], bool]:
    """The distance in each loop that the two share in the source, and whether `a` stands first."""
    shared = a.source.shared_depth(b.source)
    gaps = tuple(distance(x.value, y.value, b.iterators) for x, y in zip(a.source.levels[:shared], b.source.levels))
    return gaps, a.rank < b.rank


@lru_cache(maxsize=1 << 10)
def _lexicographically_positive(gaps: tuple[Expr, ...], or_zero: bool) -> isl.Set:
    zeros = tuple(map(is_zero, gaps))
    cases = [sets.where(*zeros[:depth], is_positive(gap)) for depth, gap in enumerate(gaps)]
    return sets.union([*cases, sets.where(*zeros)] if or_zero else cases)


def access_groups(statement: Statement) -> dict[tuple[str, bool, str | None], tuple[Access, ...]]:
    """The accesses by memory, direction and reduction."""
    if "groups" not in statement.memo:
        groups: dict[tuple[str, bool, str | None], tuple[Access, ...]] = {}
        for access in statement.accesses:
            key = (access.memory, access.writes, access.reduction)
            groups[key] = (*groups.get(key, ()), access)
        statement.memo["groups"] = groups
    return statement.memo["groups"]


def _dependences(scop: Scop, source: Statement, sink: Statement) -> Iterator[Dependence]:
    order = _order(source, sink)
    if _lexicographically_positive(*order).plain_is_empty():
        return
    for (memory, writes, operation), first in access_groups(source).items():
        for (other, overwrites, other_operation), second in access_groups(sink).items():
            if memory != other or not (writes or overwrites) or _plainly_apart(first, second):
                continue
            reduction = operation is not None and operation == other_operation
            # A reduction reads the very cell that it writes, so its writes stand for both.
            if (operation and not writes) or (other_operation and not overwrites):
                continue
            # Statements in one nest often touch different arrays alike. They then share the pairs, and their subsets.
            key = "pairs", order, _pattern(source, first), _pattern(sink, second)
            if key not in scop.memo:
                pairs = same_cell(source, first, sink, second) & _lexicographically_positive(*order) & scop.context
                scop.memo[key] = None if pairs.is_empty() else (pairs, {})
            if scop.memo[key]:
                pairs, subsets = scop.memo[key]
                kind = "anti" if not writes else "output" if overwrites and not other_operation else "flow"
                yield Dependence(kind, source, sink, pairs, first, second, reduction, _subsets=subsets)
    if source.is_check and source.rank < sink.rank:
        same = same_iteration(source.source, sink.source, sink, source.source.shared_depth(sink.source))
        yield Dependence(
            "control", source, sink, sets.where(*same) & source.domain & sets.rename(sink.domain, sink.primed)
        )


def _pattern(statement: Statement, accesses: Sequence[Access]) -> Hashable:
    """All that decides which cells each instance touches."""
    cells = tuple((access.conditions, access.hidden) for access in accesses)
    return statement.iterators, statement.conditions, accesses[0].subscripts, cells


def _plainly_apart(first: Sequence[Access], second: Sequence[Access]) -> bool:
    """Do constant subscripts alone keep the accesses from meeting, as in `A[0, i]` and `A[1, j]`?"""
    return not first[0].buffer.overlap and all(
        any(isinstance(x, Const) and isinstance(y, Const) and x != y for x, y in zip(a.indices, b.indices))
        for a in first
        for b in second
    )


def fold_dependences(fold: Fold, source: Statement, sink: Statement, context: isl.Set) -> tuple[Dependence, ...]:
    """Every use of a cell comes before every write of the cells that take its place."""
    key = (fold, sink)
    if key not in source.memo:
        first = tuple(access for access in source.accesses if access.buffer == fold.buffer)
        second = tuple(access for access in sink.accesses if access.buffer == fold.buffer and access.writes)
        source.memo[key] = ()
        if first and second:
            old, new = subscript_vars(len(fold.buffer.shape))[fold.axis], Var("#new")
            gap = new - old if fold.ascending else old - new
            later = sets.rename(footprint(sink, second), {**sink.primed, old: new})
            meet = footprint(source, first) & later & sets.where(is_positive(gap), is_zero(gap % fold.size)) & context
            pairs = sets.project(meet, (*first[0].subscripts, new))
            if source is sink and not source.is_opaque:  # one instance reads before it writes
                pairs = pairs.subtract(sets.where(*(build.eq(var, other) for var, other in sink.primed.items())))
            source.memo[key] = () if pairs.is_empty() else (Dependence("output", source, sink, pairs, first, second),)
    return source.memo[key]
