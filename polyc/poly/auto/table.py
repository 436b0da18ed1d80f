"""The rules of the search. A rule only proposes: `Plan` tests the steps, and the estimate ranks the results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from polyc.poly.auto.moves import joining, pipelines, single
from polyc.poly.auto.recipes import blocking, intervals, loops, pivots, rebasing, recurrences, stencils
from polyc.poly.auto.rules import products
from polyc.poly.auto.search import Candidate, Search, SearchScope, holds_strips
from polyc.poly.plan import Plan

#: Distribution and fusion take time quadratic in the statements of a loop. Those of a larger one stay together.
MOST_STATEMENTS = 40

Proposer = Callable[[Search, Plan, SearchScope], Iterable[Candidate]]
Test = Callable[[Search, Plan, SearchScope], bool]


@dataclass(frozen=True)
class Recipe:
    """A rule that takes one nest all the way to finished schedules."""

    propose: Proposer
    #: It is skipped if a candidate of an earlier recipe passes this test.
    unless: Test | None = None
    #: If the nest passes this test and has a candidate by now, the later recipes are skipped.
    settles: Test | None = None
    #: Whether it also takes a loop over strips of several nests, or around more than `MOST_STATEMENTS`.
    is_general: bool = False


#: In the order in which they are tried. The earlier candidate wins a tie.
RECIPES = (
    Recipe(blocking.candidates),
    Recipe(recurrences.blocked, settles=products.is_large),
    Recipe(pivots.candidates, settles=products.is_large),
    Recipe(intervals.candidates, settles=products.is_large),
    Recipe(recurrences.in_cached_strips, settles=products.is_large),
    Recipe(loops.candidates, is_general=True),
    Recipe(recurrences.other_outer_loops, unless=loops.uses_the_machine),
    Recipe(rebasing.candidates),
    Recipe(stencils.candidates),
)


@dataclass(frozen=True)
class Move:
    """A rule that changes one thing about some sibling nests, and leaves the rest to other rules."""

    propose: Proposer
    #: The kinds of `Headroom` that it can save. It is tried only where the default schedule leaves much of one.
    saves: tuple[Literal["core", "within", "between"], ...]
    #: Whether it adds a mark to finished nests, rather than reshape unfinished ones.
    marks: bool = False


MOVES = (
    Move(pipelines.recompute, ("between",)),
    Move(joining.fuse, ("between",)),
    Move(joining.strips, ("between",)),
    Move(single.distribute, ("core",)),
    Move(single.interchange, ("core", "within")),
    Move(single.tile, ("within",)),
    Move(single.jam, ("core",), marks=True),
    Move(single.parallel, ("core",), marks=True),
)


def finished_candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """What the recipes make of one nest."""
    if search.is_late() or search.is_negligible(plan):
        yield "as written", loops.quickly(plan, scope)
        return
    found: list[Plan] = []
    nest = plan.tree.nest(plan.tree.leaves[0].statement, scope.depth)
    is_group = holds_strips(nest)
    for recipe in RECIPES:
        if (is_group or len(plan.tree.leaves) > MOST_STATEMENTS) and not recipe.is_general:
            continue
        if recipe.unless and any(recipe.unless(search, candidate, scope) for candidate in found):
            continue
        candidates = [(label, candidate) for label, candidate in recipe.propose(search, plan, scope) if candidate]
        yield from candidates
        found += (candidate for _, candidate in candidates)
        if found and recipe.settles and recipe.settles(search, plan, scope):
            return
