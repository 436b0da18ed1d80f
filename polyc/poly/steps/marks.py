"""Steps that say how a loop is executed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from polyc.errors import ScheduleError
from polyc.poly.model.scop import Scop
from polyc.poly.plan import State, Step
from polyc.poly.steps.affine import Skew
from polyc.poly.steps.arguments import whole_number
from polyc.poly.tree import Leaf, Tree

#: Beyond this, unrolling only costs compile time.
LARGEST_UNROLL = 64


def marked(tree: Tree, name: str, **marks: object) -> Tree:
    for nest in tree.resolve(name):
        tree = tree.mark(nest, **marks)
    return tree


@dataclass(frozen=True)
class Parallel(Step):
    """Share a loop's iterations among threads. Each thread gets its own accumulators for a reduction.

    `parallel("i")`:

        for i in range(n):   ->   for thread in range(T):  # parallel
            s += x[i]                 for i in share(thread):
                                          partial[thread] += x[i]
                                  for thread in range(T):
                                      s += partial[thread]

    Every other dependence within one run of the loop must have distance 0 along it.
    """

    kind = "parallel"
    loop: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        yield scop, marked(tree, self.loop, parallel=True)

    def action(self) -> str:
        return f"run {self.loop} in parallel"


@dataclass(frozen=True)
class Vectorize(Step):
    """Run consecutive iterations in the lanes of a vector. The loop may have loops inside it.

    `vectorize("i")`, with four lanes:

        for i in range(n):   ->   for i in range(0, n, 4):
            y[i] += x[i]              y[i : i + 4] += x[i : i + 4]

    The loop now orders only instances that are a whole vector apart. Nearer ones must be ordered by what is inside it.
    """

    kind = "vectorize"
    loop: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        yield scop, marked(tree, self.loop, vector=True)

    def action(self) -> str:
        return f"vectorize {self.loop}"


@dataclass(frozen=True)
class Unroll(Step):
    """Run `factor` iterations, or vectors of them, at once. Loops inside are jammed.

    `unroll("i", 2)`:

        for i in range(n):            for i in range(0, n, 2):
            for j in range(m):   ->       for j in range(m):
                S(i, j)                       S(i, j)
                                              S(i + 1, j)

    Jamming is an interchange within each block, so a distance (a, b) with 0 < a < factor and b < 0 forbids it.
    """

    kind = "unroll"
    loop: str
    factor: int

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        factor = whole_number(self.factor, "an unroll factor", 1, LARGEST_UNROLL)
        yield scop, marked(tree, self.loop, unroll=factor, repeat=1)
        # With no loops to jam, the copies need not mingle, and then there is nothing to refuse.
        if all(isinstance(child, Leaf) for nest in tree.resolve(self.loop) for child in nest.children):
            yield scop, marked(tree, self.loop, unroll=1, repeat=factor)

    def action(self) -> str:
        return f"unroll and jam {self.loop} by {self.factor}"


@dataclass(frozen=True)
class Keep(Step):
    """Change nothing. Like any step on a child, it takes that child out of the automatic scheduler's hands.

    `keep("i")`:

        while x[0] > 1:               while x[0] > 1:
            for i in range(n):   ->       for i in range(n):  # neither in lanes nor on threads
                x[i] /= 2                     x[i] /= 2
    """

    kind = "keep"
    loop: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        tree.resolve(self.loop)
        yield scop, tree

    def action(self) -> str:
        return f"keep {self.loop} as it is"


@dataclass(frozen=True)
class Wavefront(Step):
    """The outer loop walks the diagonals `first + second`, and the inner one runs along each in parallel.

    `wavefront("i", "j")`:

        for i in range(n):            for i in range(n + m - 1):
            for j in range(m):   ->       for j in range(max(0, i - n + 1), min(m, i + 1)):  # parallel
                S(i, j)                       S(i - j, j)

    If no distance (a, b) has a negative part, then a + b > 0 for each, and the outer loop carries them all.
    """

    kind = "wavefront"
    first: str
    second: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        outer, inner = sorted(
            (self.first, self.second), key=lambda name: max(nest.depth for nest in tree.resolve(name))
        )
        for _, skewed in Skew(outer, inner).outcomes(scop, tree):
            yield scop, marked(skewed, inner, parallel=True)

    def action(self) -> str:
        return f"run the diagonals of {self.first} and {self.second} in parallel"


@dataclass(frozen=True)
class Collapse(Step):
    """Run a loop and its only child as one flat loop, so that `parallel` on the outer shares out both.

    `collapse("i", "j")`:

        for i in range(n):       ->   for i_j in range(n * m):
            for j in range(m):            S(i_j // m, i_j % m)
                S(i, j)
    """

    kind = "collapse"
    outer: str
    inner: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        inner = tree.resolve(self.inner)
        outer = [nest for nest in tree.resolve(self.outer) if len(nest.children) == 1 and nest.children[0] in inner]
        if not outer:
            raise ScheduleError(f"cannot {self.action()}: {self.inner} must be all that is inside {self.outer}")
        for nest in outer:
            tree = tree.mark(nest, collapsed=True)
        yield scop, tree

    def action(self) -> str:
        return f"collapse {self.outer} and {self.inner}"
