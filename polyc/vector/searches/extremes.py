"""Recognize running extremes that record where they were found, as `argmin` does."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from math import inf, nan

from polyc.ir import BOOL, Const, Expr, For, Load, Store, build
from polyc.ir.traversal import substitute
from polyc.vector.analysis.effects import Region, differ_by_constant, element, statements, storage
from polyc.vector.searches.idle import IdlePath


@dataclass(frozen=True)
class Extreme:
    """`if beats: best = term`, with more stores that the next hit overwrites. So only the last hit matters.

    `reduction` gives the value of `best` after some terms, but for the sign of a zero.
    """

    best: Load
    term: Expr
    beats: Expr
    reduction: str

    def can_be_beaten(self, value: Expr) -> Expr:
        return substitute(self.beats, {self.term: self._unbeatable(), self.best: value})

    def _unbeatable(self) -> Const:
        dtype, is_least = self.best.dtype, self.reduction.endswith(("min", "and"))
        if dtype.is_float and self.reduction in ("min", "max"):
            return build.const(nan, dtype)
        least, greatest = (-inf, inf) if dtype.is_float else (False, True) if dtype is BOOL else dtype.limits
        return build.const(least if is_least else greatest, dtype)


def running_extremes(loop: For, path: IdlePath) -> list[Extreme]:
    """The extremes that the loop keeps, if it does nothing else, cannot fail, and none of them affects another."""
    region = Region(loop)
    effects = [statement for _, arm in path.branches for statement in arm]
    stores = [store for store in effects if isinstance(store, Store)]
    if path.diverts or path.valid or region.may_stop or len(stores) < len(effects):
        return []
    if not all(region.is_fixed(element(store)) and not region.changes(store.value) for store in stores):
        return []
    if any(storage(a.buffer) == storage(b.buffer) and not differ_by_constant(a, b) for a, b in combinations(stores, 2)):
        return []
    extremes = [
        Extreme(element(store), store.value, condition, reduction)
        for condition, arm in path.branches
        for store in statements(arm, Store)
        if (reduction := _comparisons(element(store), store.value).get(condition))
    ]
    return extremes if len(extremes) == len(path.branches) else []


def _comparisons(best: Load, term: Expr) -> dict[Expr, str]:
    """The ways to say that a term beats the best so far. A NaN never does, or else the first beats all, as in NumPy."""
    found: dict[Expr, str] = {}
    if best.dtype.is_storage_only:
        return found
    for name, logical, (low, high) in (("min", "and", (term, best)), ("max", "or", (best, term))):
        exact = logical if best.dtype is BOOL else name
        skipping = f"keep_{name}" if best.dtype.is_float else exact
        found[~build.le(high, low) & build.eq(best, best)] = exact
        found[build.lt(low, high)] = found[build.le(low, high)] = skipping
    return found
