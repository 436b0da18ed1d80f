"""A beam search over the moves of the table.

A *state* is a plan for some sibling nests, and its price is the estimate of its draft. Each round applies every move
to every state of the beam, and keeps the few cheapest results. Only those are worth a search of their own.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from polyc.poly.auto.drafts import drafted
from polyc.poly.auto.search import Search, SearchScope, is_strip, signature
from polyc.poly.auto.table import MOVES, Move
from polyc.poly.cost.headroom import Headroom, fits_in_cache, headroom
from polyc.poly.plan import Plan
from polyc.poly.tree import nests_at

#: The states that a round keeps, and the most moves in a row.
_WIDTH, _ROUNDS = 2, 4

#: A move must cut the price by this factor.
_GAIN = 0.96

#: A search improves on a draft by no more than this factor, as a rule.
_ROUGHNESS = 1.3

#: The least headroom for which moves are tried. Only that between nests can often be had in full.
_HEADROOM = Headroom(core=0.4, within=0.3, between=0.07)

#: Nests with a smaller share of the program's work keep their default.
_WORTH_EXPLORING = 0.03


@dataclass(frozen=True, eq=False)
class State:
    """`moves` has the labels of those that led to it. A finished state needs no draft, and takes only marks."""

    moves: tuple[str, ...]
    plan: Plan
    is_finished: bool = False


def promising(search: Search, start: Plan, default: Plan, scope: SearchScope) -> list[State]:
    """The states that may beat `default`, which is the finished form of `start`."""
    return _Beam(search, start, default, scope).run() if _is_worth_exploring(search, default, scope) else []


class _Beam:
    def __init__(self, search: Search, start: Plan, default: Plan, scope: SearchScope) -> None:
        self.search, self.scope = search, scope
        self.start, self.default = State((), start), State((), default, is_finished=True)
        self.seen: set[Hashable] = {signature(start), signature(default)}
        self.drafts: dict[State, Plan] = {self.default: default}

    def run(self) -> list[State]:
        moves = self._useful_moves(self.default)
        beam, found = [(self.start, moves), (self.default, moves)], []
        for _ in range(_ROUNDS):
            children = [child for state, moves in beam for child in self._children(state, moves)]
            kept = sorted(children, key=self._price)[:_WIDTH]
            found += kept
            beam = [(state, self._useful_moves(state)) for state in kept]
        bound = _ROUGHNESS * min(map(self._price, (self.default, *found)))
        return [state for state in sorted(found, key=self._price)[:_WIDTH] if self._price(state) < bound]

    def _children(self, state: State, moves: Sequence[Move]) -> Iterator[State]:
        """The new states that are one move away, and cheaper."""
        for move in (move for move in moves if move.marks == state.is_finished):
            for label, plan in move.propose(self.search, state.plan, self.scope):
                if not self.search.may_explore():
                    return
                if plan and (key := signature(plan)) not in self.seen:
                    self.seen.add(key)
                    child = State((*state.moves, label), plan, state.is_finished)
                    if self._is_gain(self._price(child), state):
                        yield child

    def _is_gain(self, price: float, parent: State) -> bool:
        """The default's price often settles this, and then the start needs no draft."""
        default = self._price(self.default)
        if parent is self.start and not _GAIN * default <= price < _ROUGHNESS**2 * default:
            return price < default
        return price < _GAIN * self._price(parent)

    def _draft(self, state: State) -> Plan:
        if state not in self.drafts:
            self.search.charge(state.plan)
            self.drafts[state] = state.plan if state.is_finished else drafted(self.search, state.plan, self.scope)
        return self.drafts[state]

    def _price(self, state: State) -> float:
        """Scratch memory beyond the limit raises it in proportion."""
        cost, scratch = self.search.price(self._draft(state), self.scope)
        return cost * max(1.0, scratch / self.search.scratch_limit)

    def _useful_moves(self, state: State) -> list[Move]:
        """Those that save what the state spends above its roofs."""
        search, scope, plan = self.search, self.scope, self._draft(state)
        result = search.estimate(plan, scope)
        cores = search.machine.cores if search.could_use_threads(plan, scope) else 1
        room = headroom(plan, search.machine, scope.depth, cores, result)
        is_wanted = {
            "core": room.core > _HEADROOM.core and not scope.depth,
            "within": room.within > _HEADROOM.within and not scope.depth,
            "between": room.between > _HEADROOM.between or result.scratch > search.scratch_limit,
        }
        return [move for move in MOVES if any(is_wanted[part] for part in move.saves)]


def _is_worth_exploring(search: Search, default: Plan, scope: SearchScope) -> bool:
    """Inside a tile, the data is in cache already. Inside any other loop, only the joining of nests is tried, since
    each candidate for that loop searches its inside anew.
    """
    if scope.tiled or not scope.lanes or any(map(is_strip, default.tree.leaves[0].levels[: scope.depth])):
        return False
    if scope.depth and len(nests_at(default.tree.leaves, scope.depth)) < 2:
        return False
    if not search.may_explore() or search.is_negligible(default, _WORTH_EXPLORING):
        return False
    return not scope.depth or not fits_in_cache(default, search.machine, scope.depth)
