"""Steps that change which iteration of which loop an instance runs in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyc.errors import ScheduleError
from polyc.ir import Expr
from polyc.ir.algebra import linear
from polyc.ir.traversal import free_vars, fresh_name
from polyc.poly.analysis.statement_order import components, sorted_by_dependence
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import State, Step
from polyc.poly.steps.arguments import read_index, whole_number
from polyc.poly.steps.selection import Depths, edit_nested
from polyc.poly.tree import Leaf, Level, Loop, Tree, UnknownName


@dataclass(frozen=True)
class Reorder(Step):
    """Permute loops among the places that they hold, outermost first.

    `reorder("i", "k", "j")`:

        for i in range(n):                for i in range(n):
            for j in range(m):       ->       for k in range(p):
                for k in range(p):                for j in range(m):
                    S(i, j, k)                        S(i, j, k)

    It is legal if each dependence's vector of distances, permuted alike, is still lexicographically positive.
    """

    kind = "reorder"
    loops: tuple[str, ...]

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        def permuted(leaf: Leaf, depths: Depths) -> Leaf:
            wanted, levels = [depth for depth in depths if depth is not None], list(leaf.levels)
            for place, depth in zip(sorted(wanted), wanted):
                levels[place] = leaf.levels[depth]
            return leaf.with_levels(levels)

        if not self.loops:
            raise ScheduleError("reorder needs the names of the loops, outermost first")
        return _also_sorted(edit_nested(scop, tree, self.loops, permuted))

    def action(self) -> str:
        return f"reorder to {', '.join(self.loops)}"

    def arguments(self) -> str:
        return ", ".join(map(repr, self.loops))


@dataclass(frozen=True)
class Interchange(Step):
    """Swap two loops.

    `interchange("i", "j")`:

        for i in range(n):            for j in range(m):
            for j in range(m):   ->       for i in range(n):
                S(i, j)                       S(i, j)

    A dependence of distance (1, -1) forbids it: (-1, 1) would run backwards.
    """

    kind = "interchange"
    first: str
    second: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        outer_last = sorted((self.first, self.second), key=lambda name: -max(nest.depth for nest in tree.resolve(name)))
        return Reorder(tuple(outer_last)).outcomes(scop, tree)

    def action(self) -> str:
        return f"interchange {self.first} and {self.second}"


@dataclass(frozen=True)
class Skew(Step):
    """`loop` becomes `loop + factor * by`.

    `skew("j", by="i")`:

        for i in range(n):            for i in range(n):
            for j in range(m):   ->       for j in range(i, i + m):
                S(i, j)                       S(i, j - i)

    Skewing an inner loop keeps the order, and turns a distance (a, b) into (a, b + factor·a). Once no distance has a
    negative part, the loops can be permuted and tiled.
    """

    kind = "skew"
    loop: str
    by: str
    factor: int = 1

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        factor = whole_number(self.factor, "a skew factor")

        def skewed(leaf: Leaf, depths: Depths) -> Leaf:
            depth, other = depths
            if depth is None or other is None:
                return leaf
            return leaf.with_level(depth, value=leaf.levels[depth].value + factor * leaf.levels[other].value)

        return edit_nested(scop, tree, (self.loop, self.by), skewed)

    def action(self) -> str:
        return f"skew {self.loop} by {self.by}"

    def arguments(self) -> str:
        return f"{self.loop!r}, by={self.by!r}" + (f", factor={self.factor}" if self.factor != 1 else "")


@dataclass(frozen=True)
class Shift(Step):
    """Run the statement in `"S1.i"`, or all those in `"i"`, some iterations of the loop later.

    `shift("S1.i", 1)`:

        for i in range(n):        for i in range(n + 1):
            S0(i)            ->       if i < n: S0(i)
            S1(i)                     if i > 0: S1(i - 1)

    It adds `amount` to the distance of each dependence into the statement, and takes it from each one out of it.
    """

    kind = "shift"
    loop: str
    amount: int

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        amount, nests = whole_number(self.amount, "a shift"), tree.resolve(self.loop)
        statement = self.loop.rpartition(".")[0]
        depths = {
            name: nest.depth
            for nest in nests
            for name in nest.statements
            if not statement or name in tree.parts(statement)
        }

        def shifted(leaf: Leaf) -> Leaf:
            return leaf.with_level(depths[leaf.statement], value=leaf.levels[depths[leaf.statement]].value + amount)

        return _also_sorted(iter([(scop, tree.map(depths, shifted))]))

    def action(self) -> str:
        return f"shift {self.loop} by {self.amount}"


@dataclass(frozen=True)
class Reverse(Step):
    """Run a loop backwards.

    `reverse("i")`:

        for i in range(n):   ->   for i in range(n - 1, -1, -1):
            S(i)                      S(i)

    It negates each distance along the loop, so the loop may carry nothing but reductions.
    """

    kind = "reverse"
    loop: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        depths = {name: nest.depth for nest in tree.resolve(self.loop) for name in nest.statements}

        def backwards(leaf: Leaf) -> Leaf:
            return leaf.with_level(depths[leaf.statement], value=-leaf.levels[depths[leaf.statement]].value)

        yield scop, tree.map(depths, backwards)

    def action(self) -> str:
        return f"reverse {self.loop}"


@dataclass(frozen=True)
class Band(Step):
    """Put statements inside new `loops`, at `depth`: `values` gives each statement's iteration of each loop.

    Their old loops stay inside the new ones, except those that the new ones make redundant.

    `band(["w"], {"S0": ["i + j"]})`:

        for i in range(n):            for w in range(n + m - 1):
            for j in range(m):   ->       for i in range(max(0, w - m + 1), min(n, w + 1)):
                S0(i, j)                      S0(i, w - i)

    Here j = w - i, so its loop goes.
    """

    kind = "band"
    mapping = "values"
    loops: tuple[str, ...]
    values: tuple[tuple[str, tuple[str, ...]], ...]
    depth: int = 0

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        rows = dict(self.values)
        leaves = [leaf for leaf in tree.leaves if leaf.statement in rows]
        depth = whole_number(self.depth, "the depth of a band", 0)
        if not leaves or len(leaves) < len(rows) or any(len(row) != len(self.loops) for row in rows.values()):
            error = ScheduleError if leaves else UnknownName
            raise error(f"a band needs a value for each of its loops, for some of {', '.join(tree.positions)}")
        if any(leaf.shared_depth(leaves[0]) < depth for leaf in leaves):
            raise ScheduleError(f"the statements of a band at depth {depth} must share the loops outside it")
        outer = {level.name for leaf in leaves for level in leaf.levels[:depth]}
        if len(outer | set(self.loops)) < len(outer) + len(self.loops) or not all(map(str.isidentifier, self.loops)):
            raise ScheduleError(f"the loops of a band need new, plain names, not {', '.join(self.loops)}")
        loops = [Loop() for _ in self.loops]
        origin = f"band of {leaves[0].statement}"

        def inside(leaf: Leaf, keep_all: bool) -> Leaf:
            statement = scop.statements[leaf.statement]
            values = (read_index(text, statement, scop=scop) for text in rows[leaf.statement])
            levels = [*leaf.levels[:depth], *(Level(*new, origin) for new in zip(loops, self.loops, values))]
            for level in leaf.levels[depth:]:
                if keep_all or not determines([outer.value for outer in levels], level.value, statement):
                    levels.append(replace(level, name=fresh_name(level.name, [outer.name for outer in levels])))
            return leaf.with_levels(levels)

        inner = depth + len(loops)
        reduced = Tree.of(inside(leaf, False) for leaf in leaves).leaves
        yield scop, tree.replace(rows, sorted_by_dependence(scop, reduced, inner))
        parts = (separated(part, inner) for part in components(scop, reduced, inner))
        yield scop, tree.replace(rows, sorted_by_dependence(scop, [leaf for part in parts for leaf in part], inner))
        yield scop, tree.replace(rows, (inside(leaf, True) for leaf in leaves))

    def action(self) -> str:
        return f"nest {', '.join(dict(self.values))} in {', '.join(self.loops)}"

    def arguments(self) -> str:
        values = {statement: list(row) for statement, row in self.values}
        return f"{list(self.loops)}, {values}" + (f", depth={self.depth}" if self.depth else "")


def determines(known: Sequence[Expr], value: Expr, statement: Statement) -> bool:
    """Is `value` a linear combination of the `known` values and the sizes?"""
    forms = [linear(expr) for expr in (*known, value)]
    varying = (
        atom for form in forms for atom in form.terms if not set(free_vars(atom)).isdisjoint(statement.iterators)
    )
    atoms = list(dict.fromkeys(varying))
    if not atoms or not known:
        return not atoms
    matrix = np.array([[form.terms.get(atom, 0) for atom in atoms] for form in forms], dtype=float)
    return bool(np.linalg.matrix_rank(matrix) == np.linalg.matrix_rank(matrix[:-1]))


def separated(leaves: Sequence[Leaf], depth: int) -> list[Leaf]:
    """The leaves with copies of their own of all loops from `depth` inwards."""
    copies = {level.loop.serial: level.loop.copy() for leaf in leaves for level in leaf.levels[depth:]}
    return [
        leaf.with_levels(
            (*leaf.levels[:depth], *(replace(lv, loop=copies[lv.loop.serial]) for lv in leaf.levels[depth:]))
        )
        for leaf in leaves
    ]


def _also_sorted(outcomes: Iterator[State]) -> Iterator[State]:
    """Each outcome; then each again, with statements that now meet in one iteration put in the order they need."""
    tried = []
    for outcome in outcomes:
        tried.append(outcome)
        yield outcome
    for scop, tree in tried:
        if len(tree.leaves) > 1:
            yield scop, Tree.of(sorted_by_dependence(scop, tree.leaves, 0))
