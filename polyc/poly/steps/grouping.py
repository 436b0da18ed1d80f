"""Steps that change which statements share a loop."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from polyc.errors import ScheduleError
from polyc.ir import Expr
from polyc.ir.traversal import conjuncts, free_vars
from polyc.poly import sets
from polyc.poly.analysis.statement_order import sorted_by_dependence
from polyc.poly.extraction.normalize import simplified
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import State, Step
from polyc.poly.steps.affine import separated
from polyc.poly.steps.arguments import read_index
from polyc.poly.tree import Leaf, Loop, Tree, UnknownName, leaves_of


@dataclass(frozen=True)
class Fuse(Step):
    """Merge two sibling loops. What stood between them goes after the merged loop, or before it if it must.

    `fuse("S0.i", "S1.i")`:

        for i in range(n):        for i in range(n):
            S0(i)            ->       S0(i)
        for i in range(n):            S1(i)
            S1(i)

    It is legal unless S1(i) depends on some S0(i') with i' > i. A shift of S1 mends that where i' - i is bounded.
    """

    kind = "fuse"
    first: str
    second: str

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        a, b = sorted(map(tree.resolve_one, (self.first, self.second)), key=lambda n: tree.positions[n.statements[0]])
        if a is b:
            raise ScheduleError(f"{self.first} and {self.second} are one loop already")
        if a.depth != b.depth or a.leaves[0].shared_depth(b.leaves[0]) != a.depth:
            raise ScheduleError(f"{self.first} and {self.second} are not siblings: fuse the loops around them first")
        x, y = a.loop, b.loop
        loop = Loop(x.serial, x.parallel and y.parallel, x.vector and y.vector, min(x.unroll, y.unroll))
        loop = replace(loop, packings=tuple(dict.fromkeys(x.packings + y.packings)))
        merged = [leaf.with_level(a.depth, loop=loop) for leaf in a.leaves + b.leaves]
        start, stop = tree.positions[a.statements[0]], tree.positions[b.statements[-1]] + 1
        between = list(tree.leaves[start + len(a.leaves) : stop - len(b.leaves)])
        spanned = {leaf.statement for leaf in tree.leaves[start:stop]}
        yield scop, tree.replace(spanned, merged + between)
        yield scop, tree.replace(spanned, sorted_by_dependence(scop, merged + between, a.depth))

    def action(self) -> str:
        return f"fuse {self.first} and {self.second}"


@dataclass(frozen=True)
class Distribute(Step):
    """Give each child of a loop its own copy of it; or each of the `groups` of statements, in the order given.

    `distribute("i")`:

        for i in range(n):        for i in range(n):
            S0(i)            ->       S0(i)
            S1(i)                 for i in range(n):
                                      S1(i)

    Statements on a cycle of dependences must stay together. A scalar that passes between the parts becomes an array.
    """

    kind = "distribute"
    loop: str
    groups: tuple[tuple[str, ...], ...] = ()

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        if self.groups:
            nest = tree.resolve_one(self.loop)
            if sorted(name for names in self.groups for name in names) != sorted(nest.statements):
                raise ScheduleError(f"the groups must list each of {', '.join(nest.statements)} once")
            parts = ([tree.leaf(name) for name in names] for names in self.groups)
            yield scop, tree.replace(nest.statements, (leaf for part in parts for leaf in separated(part, nest.depth)))
            return
        nests = tree.resolve(self.loop)
        for reordered in (False, True):
            result = tree
            for nest in nests:
                leaves = [leaf for child in nest.children for leaf in separated(leaves_of(child), nest.depth)]
                result = result.replace(
                    nest.statements, sorted_by_dependence(scop, leaves, nest.depth) if reordered else leaves
                )
            yield scop, result

    def action(self) -> str:
        return f"distribute {self.loop}"


@dataclass(frozen=True)
class Split(Step):
    """Index-set splitting. `S1` becomes `S1_0` where the first condition holds, `S1_1` where only the second does,
    and so on, with a last part for the rest. Parts that are empty at all sizes are dropped.

    The parts stay in the same loops, until those are distributed.

    `split("S1", "i < 3")`:

        for i in range(n):   ->   for i in range(n):
            S1(i)                     if i < 3: S1_0(i)
                                      if i >= 3: S1_1(i)
    """

    kind = "split"
    statement: str
    conditions: tuple[str, ...]

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        if self.statement not in tree.positions or not self.conditions:
            error = ScheduleError if self.statement in tree.positions else UnknownName
            raise error(f"split needs a condition and one of the statements {', '.join(tree.positions)}")
        whole, leaf = scop.statements[self.statement], tree.leaf(self.statement)
        tests = [read_index(text, whole, condition=True, scop=scop) for text in self.conditions]
        parts = []
        for number in range(len(tests) + 1):
            name = f"{whole.name}_{number}"
            own = tuple(part for test in tests[number : number + 1] for part in conjuncts(test))
            if _is_empty_at_all_sizes(whole, (*own, *(~test for test in tests[:number]))):
                continue
            own += tuple(~test for test in tests[:number] if not (whole.domain & sets.where(*own, test)).is_empty())
            body = simplified(whole.body, whole.domain & sets.where(*own) & scop.context)
            source = Leaf(name, whole.source.levels)
            parts.append(replace(whole, name=name, conditions=whole.conditions + own, body=body, source=source))
        parts = parts or [whole]
        yield (
            scop.replacing(whole.name, *parts),
            tree.replace([whole.name], (Leaf(part.name, leaf.levels) for part in parts)),
        )

    def action(self) -> str:
        return f"split {self.statement}"

    def arguments(self) -> str:
        return ", ".join(map(repr, (self.statement, *self.conditions)))


def _is_empty_at_all_sizes(whole: Statement, tests: tuple[Expr, ...]) -> bool:
    """By the relations between its counters alone. A saved schedule must find the same parts at other sizes."""
    relations = (test for test in whole.conditions + tests if len(set(free_vars(test)) & set(whole.iterators)) > 1)
    return sets.where(*relations).is_empty()
