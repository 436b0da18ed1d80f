"""Cycles in the core for one statement, if all its data were in the first cache."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from math import prod

from polyc.hardware import Machine
from polyc.ir import Expr, Load, Store
from polyc.ir.traversal import free_vars, is_pure
from polyc.poly.analysis.dependences import between, is_zero
from polyc.poly.analysis.legality import lanes_of
from polyc.poly.cost.geometry import Geometry
from polyc.poly.cost.opaque import opaque_cycles
from polyc.poly.cost.streams import LINE, PAGE, Stream
from polyc.poly.cost.work import latency, work
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf, Tree

_ARITHMETIC_PORTS, _LOAD_PORTS, _ISSUE_WIDTH, _STORE_CYCLES = 2.0, 2.0, 3.3, 1.8

#: Cycles to enter and leave a loop, and the further cost of the ragged end of a vector loop.
_LOOP_CYCLES, _EDGE_CYCLES = 4.0, 8.0

#: The vector passes unroll an innermost loop of up to this many iterations whole.
SHORT_LOOP = 16

#: Independent work that the reorder buffer finds in the following runs of a short loop, in iterations.
_OVERLAPPED_ITERATIONS = 24.0


class Core:
    """A statement's innermost code, as a block: one vector for each unrolled copy of each loop."""

    def __init__(self, scop: Scop, tree: Tree, leaf: Leaf, shape: Geometry, machine: Machine) -> None:
        self.scop, self.tree, self.leaf, self.shape, self.machine = scop, tree, leaf, shape, machine
        self.depths = [depth for depth in range(len(leaf.levels)) if shape.trip(depth) > 1]
        self.vector = next((depth for depth in reversed(self.depths) if leaf.levels[depth].loop.vector), None)
        nest = None if self.vector is None else tree.nest(leaf.statement, self.vector)
        self.lanes = 1 if nest is None else lanes_of(scop, tree, nest, machine)
        wanted = ((depth, leaf.levels[depth].loop.unroll) for depth in self.depths)
        self.copies = {d: min(count, int(-(-shape.trip(d) // self._lanes_at(d)))) for d, count in wanted if count > 1}
        self.uncrowded = machine.caches[0].ways / 2
        #: A wide core gains on scalar work, but has no more ports for whole vectors.
        self.scalar_cost = machine.update_cycles / _STORE_CYCLES
        self.innermost = self.depths[-1] if self.depths else None

    @property
    def blocks(self) -> tuple[int, ...]:
        """For each loop, the iterations in one block."""
        sizes = (self.copies.get(depth, 1) * self._lanes_at(depth) for depth in range(len(self.leaf.levels)))
        return tuple(max(1, min(size, round(self.shape.trip(depth)))) for depth, size in enumerate(sizes))

    def cycles(self, accesses: Sequence[Stream], packed: Mapping[Stream, Expr]) -> tuple[float, bool]:
        """For all instances; and whether a recurrence, rather than throughput, sets them."""
        if self.scop.statements[self.leaf.statement].has_loops:
            return self._vectors() * self._opaque() + self._overhead(), False
        unrolled = prod(self.copies.values())
        loads = sum(self._moves(s, s in packed) * s.distinct_loads(self._jammed) for s in accesses) / unrolled
        stores = sum(self._moves(s, s in packed) * self._stores(s) for s in accesses) / unrolled
        slots = work(self.scop, self.scop.statements[self.leaf.statement], list(packed.values())).slots
        ports = slots / _ARITHMETIC_PORTS, (loads + stores) / _LOAD_PORTS, _STORE_CYCLES * stores
        issue = max(*ports, (slots + loads + stores + 2 / unrolled) / _ISSUE_WIDTH)
        if self.vector is None:
            issue *= self.scalar_cost
        issue *= max(1.0, self._crowding(accesses, packed) / self.uncrowded)
        chain = self._chain()
        return self._vectors() * max(issue, chain) + self._overhead(), chain > issue

    def _opaque(self) -> float:
        statement = self.scop.statements[self.leaf.statement]
        if self.vector is None:
            return opaque_cycles(self.scop, statement.body, self.machine, None, 1, 1)
        moving = free_vars(self.leaf.levels[self.vector].value)
        counter = next((var for var in reversed(statement.iterators) if var in moving), None)
        return opaque_cycles(
            self.scop, statement.body, self.machine, counter, self.lanes, self.copies.get(self.vector, 1)
        )

    def _vectors(self) -> float:
        """The vectors that all instances fill, counting ragged edges."""
        vectors = self.shape.instances / self.lanes
        for depth, size in enumerate(self.blocks):
            if depth == self.vector:
                vectors *= self.shape.padding(depth, self.lanes)
            if depth in self.copies and depth != self.innermost:
                vectors *= self.shape.padding(depth, size) ** 0.5
        return vectors

    def _lanes_at(self, depth: int) -> int:
        return self.lanes if depth == self.vector else 1

    @property
    def _jammed(self) -> dict[int, int]:
        """Copies of a vector loop lie a whole vector apart, and so never share loads as those of other loops may."""
        return {depth: count for depth, count in self.copies.items() if depth != self.vector}

    def _stores(self, stream: Stream) -> int:
        return stream.writes * prod(count for depth, count in self._jammed.items() if stream.varies[depth])

    def _moves(self, stream: Stream, is_packed: bool) -> float:
        """Memory operations in a block for one access. What inner loops leave in place stays in a register."""
        moves = 1.0
        for depth in reversed(self.depths):
            if stream.varies[depth] or (depth == self.vector and depth != self.innermost):
                break
            moves /= max(self.shape.trip(depth) / self.copies.get(depth, 1) / self._lanes_at(depth), 1)
        if self.vector is None or not stream.varies[self.vector]:
            return moves
        moves *= self.copies.get(self.vector, 1)
        if is_packed or stream.steps[self.vector] == 1:
            return moves
        # Lanes that are not side by side move one by one, or in blocks that are transposed in registers.
        return moves * (3.0 if stream.steps[self.depths[-1]] == 1 else 1.5 * self.lanes * self.scalar_cost)

    def _crowding(self, accesses: Sequence[Stream], packed: Mapping[Stream, Expr]) -> int:
        """The most rows that a block streams through one set of the first cache. Large arrays all start alike."""
        if self.vector is None or self.vector != self.innermost or not self._jammed:
            return 0
        rows = (s for s in accesses if s.steps[self.vector] == 1 and s not in packed and len(s.strides) > 1)
        sets = Counter(
            (start + 2 * LINE) % PAGE // (4 * LINE) for stream in rows for start in stream.row_starts(self._jammed)
        )
        return max(sets.values(), default=0)

    def _overhead(self) -> float:
        depths = list(self.depths)
        while len(depths) > 1 and depths[-1] != self.vector and self.shape.trip(depths[-1]) <= SHORT_LOOP:
            depths.pop()
        if not depths:
            return 0.0
        entries = self.shape.runs(depths[-1]) / prod(self.blocks[: depths[-1]])
        each = _LOOP_CYCLES + (_EDGE_CYCLES if depths[-1] == self.vector else 0)
        return entries * each / len(self.tree.nest(self.leaf.statement, depths[-1]).leaves)

    def _chain(self) -> float:
        """The latency, for each vector, that this statement adds to a recurrence along the innermost loop."""
        depth, leaf, statement = self.innermost, self.leaf, self.scop.statements[self.leaf.statement]
        if depth is None or not isinstance(statement.body, Store):
            return 0.0
        chosen = tuple(index for index in statement.body.indices if not is_pure(index))
        if statement.body.reduction and set(free_vars(chosen)).intersection(free_vars(leaf.levels[depth].value)):
            return 0.0  # Neighbouring terms of a scatter seldom meet.
        nest, longest = self.tree.nest(leaf.statement, depth), 0.0
        for other in nest.leaves if len(nest.leaves) <= 16 else (leaf,):
            for dependence in between(self.scop, self.scop.statements[other.statement], statement):
                if dependence.kind != "flow" or (depth == self.vector and not dependence.reduction):
                    continue
                gap = dependence.distance(other.levels[depth].value, leaf.levels[depth].value)
                if dependence.where((*dependence.together(other, leaf, depth), is_zero(gap - 1))) is not None:
                    loads = (Load(access.buffer, access.indices) for access in dependence.second)
                    paths = [latency(statement.body.value, load, self.scop) or 0.0 for load in loads]
                    longest = max(longest, min(paths) if dependence.reduction else sum(paths) / len(paths))
        # Copies of the innermost loop itself are independent only where they are partial sums in lanes.
        independent = prod(count for d, count in self.copies.items() if d != depth or d == self.vector)
        return longest / independent * min(1.0, self.shape.trip(depth) / _OVERLAPPED_ITERATIONS)
