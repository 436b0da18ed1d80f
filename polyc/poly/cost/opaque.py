"""Cycles in the core for an opaque statement, found by walking its body as scalar code or as a gang of vectors.

A round of a loop takes the greater of its issue time and the latency of what it carries to the next round. Lanes
share the first, and several vectors at once share the second. Against that, they take both arms of every branch,
wait for the slowest lane, and move elements one at a time where their subscripts are not side by side.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from polyc.hardware import Machine
from polyc.ir import (
    Allocate,
    Check,
    Exit,
    Expr,
    External,
    For,
    Guard,
    If,
    Let,
    Load,
    Op,
    Select,
    Stmt,
    Store,
    Var,
    While,
)
from polyc.ir.analysis.costs import COSTS
from polyc.ir.node import Node
from polyc.ir.traversal import buffers_written, children, free_vars, is_pure, nested, walk
from polyc.poly.cost.sizes import stride
from polyc.poly.cost.work import cost_of, routine_cycles, trips
from polyc.poly.model.control import escapes, statements_in
from polyc.poly.model.reductions import reduction_of
from polyc.poly.model.scop import Scop, is_private_axis

#: Slots that the core fills in a cycle, with scalar code and with vectors.
_SCALAR_WIDTH, _VECTOR_WIDTH = 3.0, 2.5

#: Cycles lost to a wrongly predicted branch, and how often a branch on data is.
_MISPREDICTION, _MISPREDICTED_SHARE = 16.0, 0.2

_LOAD_LATENCY, _BLEND_LATENCY = 5.0, 4.0

#: Slots to move one lane on its own: its address, its bit of the mask, the access, and the insertion.
LANE_SLOTS = 4.0

#: The rounds of the slowest lane, against those of an average one.
_DIVERGENCE = 1.3


def opaque_cycles(scop: Scop, body: Stmt, machine: Machine, counter: Var | None, lanes: int, vectors: int) -> float:
    """For one instance, or for one of several `vectors` whose `lanes` hold consecutive values of the `counter`."""
    varying = _varying(body, counter) if counter else frozenset()
    return _Walk(scop, machine, counter, varying, lanes, vectors).cycles(body)


def _varying(body: Stmt, counter: Var) -> frozenset[Node]:
    """The variables and arrays whose values may differ between lanes."""
    found: set[Node] = {counter, *buffers_written(body)}
    for each in statements_in(body):
        if isinstance(each, Let) and not found.isdisjoint(walk(each.value)):
            found.add(each.var)
    return frozenset(found)


@dataclass(frozen=True)
class _Walk:
    scop: Scop
    machine: Machine
    counter: Var | None
    varying: frozenset[Node]
    lanes: int
    vectors: int

    def cycles(self, statement: Stmt) -> float:
        width = _VECTOR_WIDTH if self.counter else _SCALAR_WIDTH
        own = self._slots(statement) / width
        if isinstance(statement, For | While):
            return self._loop(statement, own)
        if isinstance(statement, External):
            return own + routine_cycles(statement, self.scop) * self.lanes
        inside = sum(map(self.cycles, nested(statement)))
        if isinstance(statement, If) and not self._varies(statement.condition):
            return own + inside / 2 + _MISPREDICTED_SHARE * _MISPREDICTION * (not escapes(statement))
        return own + inside

    def _loop(self, loop: For | While, own: float) -> float:
        rounds, each = float(trips(loop, self.scop)), own + sum(map(self.cycles, loop.body))
        ends_on_data = isinstance(loop, While) or escapes(loop)
        if self.counter and (ends_on_data or isinstance(loop, For) and self._varies(loop.stop)):
            rounds *= _DIVERGENCE
        if isinstance(loop, For) and not ends_on_data and self._is_irregular(loop.start):
            rounds *= self.lanes * self.vectors  # the counter covers the range of every lane in turn
        total = rounds * max(each, self._carried_latency(loop) / self.vectors) + _MISPREDICTION / self.vectors
        if self.counter is None and isinstance(loop, For) and _may_have_lanes(loop):
            return min(total, self._in_own_lanes(loop) + _MISPREDICTION)
        return total

    def _in_own_lanes(self, loop: For) -> float:
        """Where no loop around it has the lanes, a child's plan can give them to an innermost loop."""
        lanes = self.machine.lanes(
            max(each.buffer.dtype.size for each in statements_in(loop) if isinstance(each, Store))
        )
        inner = replace(self, counter=loop.var, varying=_varying(loop, loop.var), lanes=lanes)
        return -(-trips(loop, self.scop) // lanes) * sum(map(inner.cycles, loop.body))

    def _slots(self, statement: Stmt) -> float:
        """For the statement's own expressions, and not those of the statements inside it."""
        operands = tuple(child for child in children(statement) if isinstance(child, Expr))
        slots = sum(map(self._node_slots, dict.fromkeys(walk(operands))))
        if isinstance(statement, Store):
            is_blended = self.counter is not None and not self._is_element(statement)
            return slots + self._access_slots(statement) + is_blended
        return slots + (2.0 if self.counter else 1.0) * isinstance(statement, Check | Exit | If | For | While)

    def _node_slots(self, node: Node) -> float:
        if isinstance(node, Load):
            return self._access_slots(node)
        if isinstance(node, Op):
            is_divided_by_lane = (
                self.counter and node.dtype.is_integer and node.name in COSTS and not is_pure(node.args[-1])
            )
            return cost_of(node, self.scop).slots * (self.lanes if is_divided_by_lane else 1)
        return float(isinstance(node, Select | Guard))

    def _access_slots(self, access: Load | Store) -> float:
        if not self._is_element(access):
            return 0.0
        if self.counter is None:
            return 1.0
        is_even = not any(map(self._is_irregular, access.indices))
        if is_even and stride(access.buffer, access.indices, self.counter, self.scop) <= 1:
            is_masked_store = isinstance(access, Store) and "avx512f" not in self.machine.features
            return 4.0 if is_masked_store else 1.0
        # A store through subscripts from data takes each lane's address and value out of their vectors.
        return LANE_SLOTS * self.lanes * (2 if isinstance(access, Store) and not is_even else 1)

    def _is_element(self, access: Load | Store) -> bool:
        """Is it in memory? A scalar temporary is a register, whatever loops it has a cell for."""
        return not all(map(is_private_axis, access.buffer.shape))

    def _varies(self, expr: Expr) -> bool:
        return not self.varying.isdisjoint(walk(expr))

    def _is_irregular(self, index: Expr) -> bool:
        """Does it differ between lanes in a way that data decide?"""
        named = (var for var in free_vars(index) if var != self.counter)
        return self._varies(index) and (not is_pure(index) or not self.varying.isdisjoint(named))

    def _carried_latency(self, loop: For | While) -> float:
        """How much later each round has its values than the round before."""
        ready: dict[Node, float] = {}
        ends = []
        for _ in range(3):
            self._run(loop, ready, 0.0)
            ends.append(max(ready.values(), default=0.0))
        return ends[-1] - ends[-2]

    def _run(self, statement: Stmt, ready: dict[Node, float], mask: float) -> None:
        """Advance the times at which values are `ready`. Only lanes wait for a condition, their `mask`."""
        if isinstance(statement, Let):
            ready[statement.var] = self._time(statement.value, ready, {})
        elif isinstance(statement, Store) and (not self._is_element(statement) or statement.reduction):
            time = self._time(statement.value, ready, {})
            ready[statement.buffer] = max(time, mask) + _BLEND_LATENCY if self.counter else time
        elif isinstance(statement, If | While) and self.counter:
            mask = max(mask, self._time(statement.condition, ready, {}))
        for inner in nested(statement):
            self._run(inner, ready, mask)

    def _time(self, expr: Expr, ready: dict[Node, float], known: dict[Expr, float]) -> float:
        if expr not in known:
            parts = (self._time(part, ready, known) for part in children(expr) if isinstance(part, Expr))
            time = max(parts, default=ready.get(expr, 0.0))
            if isinstance(expr, Load):
                time = max(time + _LOAD_LATENCY * self._is_element(expr), ready.get(expr.buffer, 0.0))
            known[expr] = time + (cost_of(expr, self.scop).latency if isinstance(expr, Op) else 0.0)
        return known[expr]


def _may_have_lanes(loop: For) -> bool:
    """Is it an innermost loop whose stores are sums, or go to another element in each iteration?"""
    inside = [each for statement in loop.body for each in statements_in(statement)]
    stores = [each for each in inside if isinstance(each, Store)]
    local = {each.buffer for each in inside if isinstance(each, Allocate)}
    return (
        bool(stores)
        and not any(isinstance(each, For | While | Exit | External) for each in inside)
        and all(s.buffer in local or reduction_of(s) or loop.var in free_vars(s.indices) for s in stores)
    )
