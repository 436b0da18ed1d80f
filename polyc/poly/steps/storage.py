"""Steps that change where values are kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from polyc.errors import ScheduleError
from polyc.ir import Buffer
from polyc.ir.traversal import buffers_passed
from polyc.poly.model.scop import Fold, Scop, label_of
from polyc.poly.plan import State, Step
from polyc.poly.steps.arguments import whole_number
from polyc.poly.tree import Packing, Tree, UnknownName, is_inner


def buffers_named(scop: Scop, array: str, statements: Sequence[str]) -> list[Buffer]:
    found = scop.buffers_named(array, tuple(statements))
    if not found:
        used = dict.fromkeys(label_of(a.buffer) for name in statements for a in scop.statements[name].accesses)
        raise UnknownName(f"no array {array!r} is used there; the arrays are {', '.join(used)}")
    return found


def buffers_anywhere(scop: Scop, tree: Tree, array: str) -> list[Buffer]:
    """For a step that names no loop. Where several children have a `T`, `"S1.0.T"` is that of the one with `S1.0`."""
    statement, _, bare = array.rpartition(".")
    return buffers_named(scop, bare if statement and tree.parts(statement) else array, list(tree.positions))


def array_reference(tree: Tree, buffer: Buffer) -> str:
    """A name for `buffers_anywhere` that is never ambiguous."""
    statement = tree.leaves[0].statement
    return f"{statement}.{buffer.name}" if is_inner(statement) and "." not in buffer.name else buffer.name


@dataclass(frozen=True)
class Pack(Step):
    """Copy what one iteration of `at` uses of an array into a buffer of its own, and back if it is written.

    `along` picks only the reads that vary with that loop, where one array is both operands of a product.

    `pack("B", at="j")`:

        for j in range(m):                              for j in range(m):
            for i in range(n):                     ->       B_packed[:] = B[:, j]
                for k in range(p):                          for i in range(n):
                    C[i, j] += A[i, k] * B[k, j]                for k in range(p):
                                                                    C[i, j] += A[i, k] * B_packed[k]
    """

    kind = "pack"
    array: str
    at: str
    along: str | None = None

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        nests = tree.resolve(self.at)
        buffers_named(scop, self.array, [name for nest in nests for name in nest.statements])
        if self.along is not None:
            tree.resolve(self.along)
        packing = Packing(self.array, self.along and self.along.rpartition(".")[2])
        for nest in nests:
            if scop.buffers_named(self.array, nest.statements):
                tree = tree.mark(nest, packings=tuple(dict.fromkeys((*nest.loop.packings, packing))))
        yield scop, tree

    def action(self) -> str:
        return f"pack {self.array} at {self.at}"

    def arguments(self) -> str:
        return f"{self.array!r}, at={self.at!r}" + (f", along={self.along!r}" if self.along else "")


@dataclass(frozen=True)
class Contract(Step):
    """Keep only `size` slices of a temporary along one axis, as a ring. Axes count as in `Statement.writes`: first one
    for each loop that the temporary is private to, then its own.

    `contract("T", 0, 2)`:

        for i in range(1, n):             for i in range(1, n):
            T[i] = f(x[i])           ->       T[i % 2] = f(x[i])
            y[i] = T[i] - T[i - 1]            y[i] = T[i % 2] - T[(i - 1) % 2]

    Cells that are congruent modulo `size` now meet. Their uses are new dependences, which every later step must keep.
    """

    kind = "contract"
    array: str
    axis: int
    size: int

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        buffers = [b for b in buffers_anywhere(scop, tree, self.array) if b in scop.temporaries]
        if not buffers:
            raise ScheduleError(f"cannot contract {self.array}: it is not a temporary")
        if not buffers_passed(tuple(each.body for each in scop.statements.values())).isdisjoint(buffers):
            raise ScheduleError(f"cannot contract {self.array}: an external routine uses it")
        if any(fold.buffer in buffers for fold in scop.folds):
            raise ScheduleError(f"{self.array} is contracted already")
        axis = whole_number(self.axis, f"an axis of {self.array}", 0, min(len(buffer.shape) for buffer in buffers) - 1)
        size = whole_number(self.size, "the size of a ring", 1)
        for ascending in (False, True):
            yield (
                replace(scop, folds=(*scop.folds, *(Fold(buffer, axis, size, ascending) for buffer in buffers))),
                tree,
            )

    def action(self) -> str:
        return f"contract axis {self.axis} of {self.array} to {self.size}"
