"""Compute a producer inside a loop of its consumer, once for each iteration that needs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polyc.errors import ScheduleError
from polyc.ir import Buffer, Expr, Guard, Store, Var, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import conjuncts, find, free_vars, fresh_name, substitute
from polyc.poly import sets
from polyc.poly.analysis.dataflow import value_flow
from polyc.poly.analysis.dependences import footprint
from polyc.poly.extraction.privatization import with_leading_axes
from polyc.poly.model.scop import Scop, Statement, label_of, subscript_vars
from polyc.poly.plan import State, Step
from polyc.poly.steps.affine import separated
from polyc.poly.steps.storage import buffers_named
from polyc.poly.tree import Leaf, Nest, Tree, leaves_of


@dataclass(frozen=True)
class ComputeAt(Step):
    """Each iteration of `at` computes the cells that it reads of an array, into a temporary of its own.

    `producer` is the array, or a statement that writes it. All its writers move, and with them those of the
    temporaries that they use in their own loops. Cells that several iterations read are computed by each. If
    anything outside `at` can see the array, the writers stay too, and their copies are named `S0_copy`.

    `compute_at("T", at="j")`:

        for i in range(m + 1):            for j in range(m):
            T[i] = f(x[i])           ->       for i in range(j, j + 2):
        for j in range(m):                        T_local[i - j] = f(x[i])
            y[j] = T[j] + T[j + 1]            y[j] = T_local[0] + T_local[1]
    """

    kind = "compute_at"
    producer: str
    at: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        nest, named = tree.resolve_one(self.at), tree.parts(self.producer)
        if named:
            buffers = [a.buffer for name in named for a in scop.statements[name].accesses if a.writes]
        else:
            buffers = buffers_named(scop, self.producer, nest.statements)
        if not buffers:
            raise ScheduleError(f"cannot {self.action()}: it writes nothing")
        yield _Recomputation(scop, tree, nest, f"cannot {self.action()}").run(list(dict.fromkeys(buffers)))

    def action(self) -> str:
        return f"compute {self.producer} at {self.at}"

    def arguments(self) -> str:
        return f"{self.producer!r}, at={self.at!r}"


class _Recomputation:
    """A moved statement gains an iterator for each loop that it enters, and the array a leading axis for each.

    It keeps its place in the source order, so each copy of a cell has the same history as the cell itself, and the
    usual dependences decide whether the move is legal.
    """

    def __init__(self, scop: Scop, tree: Tree, nest: Nest, cannot: str) -> None:
        self.scop, self.tree, self.nest, self.cannot = scop, tree, nest, cannot
        #: The new statements, each with the leaf of the writer that it was made from.
        self.moved: dict[str, Leaf] = {}
        self.gone: set[str] = set()

    def run(self, buffers: Sequence[Buffer]) -> State:
        tree, nest = self.tree, self.nest
        writers = [tree.leaf(writer.name) for buffer in buffers for writer in self._movable_writers(buffer)]
        shared = min(leaf.shared_depth(nest.leaves[0]) for leaf in writers)
        entered = nest.leaves[0].levels[shared : nest.depth + 1]
        counters = self._counters([level.name for level in entered])
        where = {leaf.statement: tuple(lv.value for lv in leaf.levels[shared : nest.depth + 1]) for leaf in nest.leaves}
        readers = [name for name in where if any(b.name in self.scop.statements[name].touched for b in buffers)]
        pending = list(buffers)
        for buffer in pending:
            new = self._move(buffer, counters, where)
            where |= dict.fromkeys(new, counters)
            pending += (companion for companion in self._companions(new, shared) if companion not in pending)

        def inside(leaf: Leaf) -> Leaf:
            levels = [*leaf.levels[:shared], *(replace(level, value=c) for level, c in zip(entered, counters))]
            for level in leaf.levels[shared:]:
                levels.append(replace(level, name=fresh_name(level.name, [outer.name for outer in levels])))
            return leaf.with_levels(levels)

        order = sorted(self.moved, key=lambda name: tree.positions[self.moved[name].statement])
        producers = separated([Leaf(name, self.moved[name].levels) for name in order], shared)
        first = next(leaves[0] for leaves in map(leaves_of, nest.children) if tree.leaf(readers[0]) in leaves)
        leaves: list[Leaf] = []
        for leaf in tree.leaves:
            if leaf is first:
                leaves += map(inside, producers)
            if leaf.statement not in self.gone:
                leaves.append(leaf)
        return self.scop, Tree.of(leaves)

    def _counters(self, names: Sequence[str]) -> tuple[Var, ...]:
        taken = set(sets.names(self.scop.context))
        for statement in self.scop.statements.values():
            taken.update(statement.labels, (var.name for var in free_vars((statement.body, *statement.conditions))))
        counters = []
        for name in names:
            counters.append(Var(fresh_name(name, taken)))
            taken.add(counters[-1].name)
        return tuple(counters)

    def _writers(self, buffer: Buffer) -> list[Statement]:
        return [statement for statement in self.scop.statements.values() if buffer.name in statement.written]

    def _movable_writers(self, buffer: Buffer) -> list[Statement]:
        if obstacle := self._obstacle(buffer):
            raise ScheduleError(f"{self.cannot}: {obstacle}")
        return self._writers(buffer)

    def _obstacle(self, buffer: Buffer) -> str | None:
        array, writers = label_of(buffer), self._writers(buffer)
        if isinstance(buffer, HeapBuffer):
            return f"{array} is on the heap, where its size is not known"
        if buffer.overlap or self.scop.is_contracted(buffer):
            return f"{array} {'may overlap another argument' if buffer.overlap else 'is contracted'}"
        for writer in writers:
            if (
                writer.name in self.nest.statements
                or writer.name in self.moved
                or writer.name not in self.tree.positions
            ):
                return f"{writer.name} writes {array} and cannot be moved into that loop"
            if not isinstance(writer.body, Store) or find(writer.body, Guard):
                return f"{writer.name} is opaque, or may raise an error"
            own = [access for access in writer.accesses if access.buffer == buffer]
            if any(a.indices != writer.body.indices or (a.writes and not a.exact) for a in own):
                return f"{writer.name} must use one element of {array}, at affine subscripts"
        return None if writers else f"no statement writes {array}"

    def _companions(self, names: Sequence[str], shared: int) -> Iterator[Buffer]:
        """The temporaries that these moved statements read, and that are written in the loops that move with them."""
        for name in names:
            for buffer in dict.fromkeys(access.buffer for access in self.scop.statements[name].accesses):
                if buffer in self.scop.temporaries and not self._obstacle(buffer):
                    if all(
                        self.tree.leaf(w.name).shared_depth(self.moved[name]) > shared for w in self._writers(buffer)
                    ):
                        yield buffer

    def _move(self, buffer: Buffer, counters: tuple[Var, ...], where: Mapping[str, tuple[Expr, ...]]) -> list[str]:
        """`where` gives the values of the counters for each statement inside the loop. Returns the new names."""
        scop, writers = self.scop, self._movable_writers(buffer)
        users = [statement for statement in scop.statements.values() if buffer.name in statement.touched]
        readers = [user for user in users if user.name in where]
        if not readers:
            raise ScheduleError(f"{self.cannot}: nothing in that loop reads {label_of(buffer)}")
        is_temporary = buffer in scop.temporaries
        if not is_temporary and value_flow(writers + readers, buffer.name, scop.context).has_inputs:
            raise ScheduleError(f"{self.cannot}: some elements of {label_of(buffer)} are read before they are written")
        needed = _needed_cells(buffer, readers, counters, where, scop.context)
        private = with_leading_axes(buffer, len(counters), fresh_name(f"{buffer.name}_local", scop.names_in_use()))
        stays = not is_temporary or len(users) > len(writers) + len(readers)
        for reader in readers:
            scop = scop.replacing(reader.name, reader.redirected(buffer, private, where[reader.name].__add__))
        names = []
        for writer in writers:
            assert isinstance(writer.body, Store)
            wanted = substitute(needed, dict(zip(subscript_vars(len(buffer.shape)), writer.body.indices)))
            new = replace(
                writer.redirected(buffer, private, counters.__add__),
                iterators=writer.iterators + counters,
                conditions=writer.conditions + tuple(conjuncts(wanted)),
            )
            if stays:
                name = fresh_name(f"{writer.name}_copy", scop.statements)
                new = replace(new, name=name, origin=name, source=Leaf(name, writer.source.levels))
            else:
                self.gone.add(writer.name)
            scop = scop.replacing(writer.name, *([writer, new] if stays else [new]))
            self.moved[new.name] = self.tree.leaf(writer.name)
            names.append(new.name)
        self.scop = replace(scop, temporaries=scop.temporaries - (set() if stays else {buffer}) | {private})
        return names


def _needed_cells(
    buffer: Buffer,
    readers: Sequence[Statement],
    counters: Sequence[Var],
    where: Mapping[str, tuple[Expr, ...]],
    context: isl.Set,
) -> Expr:
    """A condition on the counters and the subscripts that holds for every cell read. More cells only cost time."""
    fresh = [Var(f"#at{k}") for k in range(len(counters))]
    parts = []
    for reader in readers:
        at = sets.where(*map(build.eq, fresh, where[reader.name])) & context
        for access in (access for access in reader.accesses if access.buffer == buffer):
            # Equalities that define a quotient become inequalities before the iterators are eliminated.
            parts.append(sets.shadow((footprint(reader, (access,)) & at).remove_divs(), reader.iterators))
    cells = sets.union(parts)
    hull = isl.Set.from_basic_set(cells.simple_hull())
    is_bounded = sets.as_set(sets.shadow(hull, subscript_vars(len(buffer.shape))), fresh).is_bounded()
    return substitute(sets.to_condition((hull if is_bounded else cells).gist(context)), dict(zip(fresh, counters)))
