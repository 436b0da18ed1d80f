"""The shape of a statement's loops in numbers, found by sampling.

A random walk down the nest that picks each counter uniformly within its bounds, weighted by the product of the trip
counts on the way, is an unbiased estimate of the number of iterations (Knuth's estimator). It is exact for boxes,
and takes the same millisecond for 10⁹ iterations as for ten. Walks along the bounds give the extents of tiles.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import islpy as isl
import numpy as np

from polyc.ir import Var, build
from polyc.poly import sets
from polyc.poly.analysis.placement import Placement, place
from polyc.poly.cost.sizes import UNKNOWN_SIZE, typical
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf

_WALKS = 256
_CORNERS = 24
_DEEPEST = 128
_random = np.random.default_rng(0)
#: Latin hypercube samples: each loop is sampled evenly, so that a triangle's count is nearly exact.
_FRACTIONS = np.stack([(_random.permutation(_WALKS) + 0.5) / _WALKS for _ in range(_DEEPEST)])
_SIDES = np.concatenate(
    [np.zeros((_DEEPEST, 1)), np.ones((_DEEPEST, 1)), _random.integers(0, 2, (_DEEPEST, _CORNERS - 2))], axis=1
)


@dataclass(frozen=True, eq=False)
class Geometry:
    """`trips[d]` and `weights[d]` are, for each walk, the trip count of loop d and the runs of it that it stands for.

    `corners[d]` holds extreme values of all counters within a typical run of loop d.
    """

    placement: Placement
    trips: np.ndarray
    weights: np.ndarray
    corners: np.ndarray
    #: What follows from the loops alone. All statements with these loops share it.
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def instances(self) -> float:
        return self.runs(len(self.trips))

    def runs(self, depth: int) -> float:
        """How often the loop at this depth is entered; one past the innermost, how often the statement runs."""
        return self._runs[depth]

    def trip(self, depth: int) -> float:
        return self._trips[depth]

    def extent(self, outer: int, depth: int) -> float:
        """The range of the counter at `depth` within a typical run of the loop at `outer`."""
        return self._extents[outer][depth]

    def padding(self, depth: int, block: int) -> float:
        """The factor by which the work grows if the loop's iterations come in whole blocks."""
        padded = np.ceil(self.trips[depth] / block) * block
        return float(self.weights[depth] @ padded) / max(self.runs(depth + 1), 1e-9)

    @cached_property
    def _runs(self) -> list[float]:
        return self.weights.sum(axis=1).tolist()

    @cached_property
    def _trips(self) -> list[float]:
        entered = (float(weights @ (trips > 0)) for weights, trips in zip(self.weights, self.trips))
        return [iterations / max(runs, 1e-9) for iterations, runs in zip(self._runs[1:], entered)]

    @cached_property
    def _extents(self) -> list[list[float]]:
        return (np.ptp(self.corners, axis=1) + 1).tolist()


def geometry(scop: Scop, leaf: Leaf) -> Geometry:
    statement, values = scop.statements[leaf.statement], tuple(level.value for level in leaf.levels)
    key = ("geometry", values)
    if key not in statement.memo:
        loops = (*key, statement.iterators, statement.conditions)
        if loops not in scop.memo:
            counters = [Var(f"#c{depth}") for depth in range(len(values))]
            scop.memo[loops] = _sample(place(statement, counters, values, scop.context), scop)
        shared = scop.memo[loops]
        statement.memo[key] = replace(shared, placement=replace(shared.placement, statement=statement))
    return statement.memo[key]


def _sample(placement: Placement, scop: Scop) -> Geometry:
    depth = len(placement.counters)
    points = _at_typical_sizes(placement.image, placement.counters, scop)
    pieces = [_walk(_bounds(piece, placement.counters)) for piece in points.make_disjoint().get_basic_sets()]
    if not pieces:
        return Geometry(
            placement, np.zeros((depth, 1)), np.zeros((depth + 1, 1)), np.zeros((depth + 1, _CORNERS, depth))
        )
    trips, weights, corners = max(pieces, key=lambda piece: piece[1][-1].sum())
    share = weights[-1].sum() / max(sum(piece[1][-1].sum() for piece in pieces), 1e-9)
    weights[-1] /= share or 1
    return Geometry(placement, trips, weights, corners)


def _at_typical_sizes(image: isl.Set, counters: Sequence[Var], scop: Scop) -> isl.Set:
    sizes = [Var(name) for name in sets.names(image) if Var(name) not in counters]
    values = ((size, typical(sets.variable_named(size.name), scop)) for size in sizes)
    return sets.shadow(
        image & sets.where(*(build.eq(size, value) for size, value in values if value is not None)), sizes
    ).coalesce()


def _bounds(piece: isl.BasicSet, counters: Sequence[Var]) -> list[np.ndarray]:
    """For each depth, the rows (coefficients..., constant) of the constraints whose innermost counter is that one."""
    points, matrices = isl.Set.from_basic_set(piece), []
    for counter in reversed(counters):
        forms = [
            form for part in points.get_basic_sets()[:1] for form in sets.constraints(part) if counter in form.terms
        ]
        rows = [[*(form.terms.get(other, 0) for other in counters), form.constant] for form in forms]
        matrices.append(np.array(rows, dtype=float).reshape(-1, len(counters) + 1))
        points = sets.shadow(points, [counter])
    return matrices[::-1]


def _walk(bounds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    depth = len(bounds)
    free_from = np.repeat(np.arange(depth + 1), _CORNERS)
    counters = np.zeros((_WALKS + len(free_from), depth + 1))
    counters[:, -1] = 1
    trips, weights = np.zeros((depth, _WALKS)), np.full((depth + 1, _WALKS), 1 / _WALKS)
    for d, rows in enumerate(bounds):
        limits, is_lower = -(counters @ rows.T) / rows[:, d], rows[:, d] > 0
        low = np.ceil(limits[:, is_lower].max(axis=1, initial=-np.inf) - 1e-9)
        high = np.floor(limits[:, ~is_lower].min(axis=1, initial=np.inf) + 1e-9)
        low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), np.minimum(high - UNKNOWN_SIZE + 1, 0), 0))
        count = np.maximum(np.where(np.isfinite(high), high - low + 1, UNKNOWN_SIZE), 0)
        fractions = np.concatenate([_FRACTIONS[d], np.where(d < free_from, 0.45, np.tile(_SIDES[d], depth + 1))])
        counters[:, d] = low + np.minimum(np.floor(fractions * count), np.maximum(count - 1, 0))
        trips[d], weights[d + 1] = count[:_WALKS], weights[d] * count[:_WALKS]
    return trips, weights, counters[_WALKS:, :-1].reshape(depth + 1, _CORNERS, depth)
