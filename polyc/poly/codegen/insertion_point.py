"""What the parts of code generation share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polyc.hardware import Machine
from polyc.ir import Body, Buffer, Const, DType, Expr, For, Stmt, Var
from polyc.ir.traversal import fresh_name
from polyc.poly import sets
from polyc.poly.analysis.placement import Placement
from polyc.poly.codegen.scanning import named, scan, splits_counter
from polyc.poly.model.scop import Access, Scop
from polyc.poly.tree import Leaf

#: Below this many elements, a copy is not worth sharing among threads.
_PARALLEL_COPY = 1 << 15


@dataclass(frozen=True)
class InsertionPoint:
    """A place in the generated code: inside `depth` loops, where `context` holds.

    `names` holds every name in use, and grows as buffers are made.
    """

    scop: Scop
    machine: Machine
    placements: dict[str, Placement]
    names: set[str]
    context: isl.Set
    depth: int = 0
    threaded: bool = False
    lock_step: bool = False

    def buffer(self, stem: str, dtype: DType, shape: Sequence[Expr]) -> Buffer:
        name = fresh_name(stem, self.names)
        self.names.add(name)
        return Buffer(name, dtype, tuple(shape))

    def accesses(self, leaves: Iterable[Leaf], buffer: Buffer) -> list[tuple[Placement, Access]]:
        placed = (self.placements[leaf.statement] for leaf in leaves if leaf.statement in self.placements)
        return [(p, access) for p in placed for access in p.statement.accesses if access.buffer.name == buffer.name]

    def cells(self, accesses: Iterable[tuple[Placement, Access]]) -> isl.Set:
        """{ outer counters, subscripts }: exactly what these accesses may touch from here."""
        return sets.union(sets.project(p.cells(access), p.counters[self.depth :]) for p, access in accesses)

    def copy_nest(
        self,
        points: isl.Set,
        counters: Sequence[Var],
        statement: Stmt,
        dtype: DType,
        vector: Var | None = None,
        size: Expr | None = None,
    ) -> Body:
        """Loops over independent instances of a statement, with `vector` or else the innermost in vector lanes."""
        large = size is not None and (not isinstance(size, Const) or size.value >= _PARALLEL_COPY)
        threads = large and len(counters) > 1 and self.machine.cores > 1 and not self.threaded and not self.lock_step

        def close(loop: For) -> For:
            if loop.var == (vector or counters[-1]) and not self.lock_step:
                loop = replace(loop, lanes=self.machine.lanes(dtype.size), aligned=splits_counter(loop.body, loop.var))
            return named(
                replace(loop, parallel=threads and loop.var == counters[0]), f"c{counters.index(loop.var)}", self.names
            )

        return scan(points, counters, self.context, statement, close)
