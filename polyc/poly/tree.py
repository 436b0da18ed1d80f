"""The order of execution: an immutable tree of named loops over statements.

The tree is stored flat, as its leaves in order, each with the loops around it. Neighbouring leaves share a loop when
they name the same `Loop` at the same depth. So a step is a plain edit of each leaf's list, and where that pulls a
loop's leaves apart, the loop is distributed with no further ado.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, groupby

from polyc.errors import ScheduleError
from polyc.ir import Expr

_serial = count()


class UnknownName(ScheduleError):
    """A step names a loop, a statement or an array that this tree does not have. A child's tree may."""


def is_inner(statement: str) -> bool:
    """Is this the name of a statement inside an opaque one, as `S1.0` is inside `S1`?"""
    return "." in statement


@dataclass(frozen=True)
class Packing:
    """Copy `array` at the start of each iteration. With `along`, only the reads that vary with that loop."""

    array: str
    along: str | None = None


@dataclass(frozen=True)
class Loop:
    """The identity of a loop, and how it runs. `collapsed` joins it with the one loop inside it.

    `unroll` iterations run in lock step. Where they may not, `repeat` copies of the body run one after another.
    """

    serial: int = field(default_factory=lambda: next(_serial))
    parallel: bool = False
    vector: bool = False
    unroll: int = 1
    collapsed: bool = False
    packings: tuple[Packing, ...] = ()
    repeat: int = 1

    @property
    def lock_step(self) -> bool:
        return self.vector or self.unroll > 1

    @property
    def is_plain(self) -> bool:
        return not (self.parallel or self.lock_step or self.collapsed or self.packings or self.repeat > 1)

    @property
    def marks(self) -> tuple[object, ...]:
        """All but the identity."""
        return self.parallel, self.vector, self.unroll, self.collapsed, self.packings, self.repeat

    def copy(self) -> Loop:
        return replace(self, serial=next(_serial))


@dataclass(frozen=True)
class Level:
    """One loop as one statement sees it: an instance runs in the iteration numbered `value`, in ascending order.

    `origin` tells apart the source loops of one name.
    """

    loop: Loop
    name: str
    value: Expr
    origin: str = ""


@dataclass(frozen=True)
class Leaf:
    """A statement in its loops, outermost first. No two of its instances have the same values."""

    statement: str
    levels: tuple[Level, ...] = ()

    def depth_of(self, name: str) -> int | None:
        return next((depth for depth, level in enumerate(self.levels) if level.name == name), None)

    def with_levels(self, levels: Iterable[Level]) -> Leaf:
        return Leaf(self.statement, tuple(levels))

    def with_level(self, depth: int, **changes: object) -> Leaf:
        changed = replace(self.levels[depth], **changes)  # type: ignore[arg-type]
        return self.with_levels((*self.levels[:depth], changed, *self.levels[depth + 1 :]))

    def shared_depth(self, other: Leaf) -> int:
        """The number of loops around both."""
        for depth, (mine, theirs) in enumerate(zip(self.levels, other.levels)):
            if mine.loop.serial != theirs.loop.serial:
                return depth
        return min(len(self.levels), len(other.levels))


@dataclass(frozen=True, eq=False)
class Nest:
    """A loop with everything inside it: a view of consecutive leaves."""

    depth: int
    leaves: tuple[Leaf, ...]

    @property
    def loop(self) -> Loop:
        return self.leaves[0].levels[self.depth].loop

    @property
    def name(self) -> str:
        return self.leaves[0].levels[self.depth].name

    @property
    def reference(self) -> str:
        """A name for this loop that is never ambiguous."""
        return f"{self.leaves[0].statement}.{self.name}"

    @cached_property
    def statements(self) -> tuple[str, ...]:
        return tuple(leaf.statement for leaf in self.leaves)

    @cached_property
    def children(self) -> tuple[Nest | Leaf, ...]:
        return group(self.leaves, self.depth + 1)

    @property
    def is_innermost(self) -> bool:
        return all(len(leaf.levels) == self.depth + 1 for leaf in self.leaves)

    def contains(self, other: Nest) -> bool:
        return self.depth <= other.depth and other.leaves[0].statement in self.statements


def group(leaves: Iterable[Leaf], depth: int) -> tuple[Nest | Leaf, ...]:
    """The nodes at one depth, for leaves that share the loops outside it."""
    nodes: list[Nest | Leaf] = []
    for serial, run in groupby(
        leaves, lambda leaf: leaf.levels[depth].loop.serial if depth < len(leaf.levels) else None
    ):
        members = tuple(run)
        nodes += members if serial is None else [Nest(depth, members)]
    return tuple(nodes)


def nests_at(leaves: Iterable[Leaf], depth: int) -> list[Nest]:
    return [node for node in group(leaves, depth) if isinstance(node, Nest)]


def leaves_of(node: Nest | Leaf) -> tuple[Leaf, ...]:
    return node.leaves if isinstance(node, Nest) else (node,)


def nests_in(nodes: Iterable[Nest | Leaf]) -> Iterator[Nest]:
    """Every loop, outer ones first."""
    for node in nodes:
        if isinstance(node, Nest):
            yield node
            yield from nests_in(node.children)


@dataclass(frozen=True, eq=False)
class Tree:
    leaves: tuple[Leaf, ...]

    @staticmethod
    def of(leaves: Iterable[Leaf]) -> Tree:
        """The tree with these leaves. A loop that now stands in several places becomes several loops."""
        used: set[int] = set()
        result: list[Leaf] = []
        previous = Leaf("")
        for leaf in leaves:
            shared, fixed = previous.shared_depth(leaf), leaf
            for depth, level in enumerate(leaf.levels):
                if depth < shared:
                    loop = result[-1].levels[depth].loop
                else:
                    loop = level.loop.copy() if level.loop.serial in used else level.loop
                    used.add(loop.serial)
                if loop is not level.loop and loop != level.loop:
                    fixed = fixed.with_level(depth, loop=loop)
            result.append(fixed)
            previous = leaf
        return Tree(tuple(result))

    @cached_property
    def roots(self) -> tuple[Nest | Leaf, ...]:
        return group(self.leaves, 0)

    @cached_property
    def nests(self) -> tuple[Nest, ...]:
        return tuple(nests_in(self.roots))

    @cached_property
    def marked(self) -> tuple[Nest, ...]:
        """The loops that do not run plainly. Most trees that are tried have none, and then no nest is built."""
        if all(level.loop.is_plain for leaf in self.leaves for level in leaf.levels):
            return ()
        return tuple(nest for nest in self.nests if not nest.loop.is_plain)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {leaf.statement: position for position, leaf in enumerate(self.leaves)}

    def leaf(self, statement: str) -> Leaf:
        return self.leaves[self.positions[statement]]

    def nest(self, statement: str, depth: int) -> Nest:
        """The loop at this depth around a statement."""
        return self._around[statement][depth]

    @cached_property
    def _around(self) -> dict[str, list[Nest]]:
        around: dict[str, list[Nest]] = {leaf.statement: [] for leaf in self.leaves}
        for nest in self.nests:
            for statement in nest.statements:
                around[statement].append(nest)
        return around

    def span(self, first: Nest, last: Nest) -> tuple[str, ...]:
        """The statements of two loops, and those between them."""
        start, stop = self.positions[first.statements[0]], self.positions[last.statements[-1]] + 1
        return tuple(leaf.statement for leaf in self.leaves[start:stop])

    def map(self, statements: Collection[str], change: Callable[[Leaf], Leaf]) -> Tree:
        return Tree.of(change(leaf) if leaf.statement in statements else leaf for leaf in self.leaves)

    def replace(self, statements: Collection[str], leaves: Iterable[Leaf]) -> Tree:
        """Remove these statements' leaves, and put `leaves` where the first of them was."""
        first = min(self.positions[statement] for statement in statements)
        rest = (leaf for leaf in self.leaves[first:] if leaf.statement not in statements)
        return Tree.of((*self.leaves[:first], *leaves, *rest))

    def mark(self, nest: Nest, **marks: object) -> Tree:
        loop = replace(nest.loop, **marks)  # type: ignore[arg-type]
        return self.map(nest.statements, lambda leaf: leaf.with_level(nest.depth, loop=loop))

    def resolve(self, name: str) -> list[Nest]:
        """The loops that a name means: one, or the copies that steps have made of one loop of the source."""
        if not isinstance(name, str):
            raise ScheduleError(f"a loop is named by a string, not by {name!r}; {self._valid_names()}")
        statement, _, bare = name.rpartition(".")
        wanted = self.parts(statement) if statement else self.positions
        found, origins = [], set()
        for nest in self.nests:
            levels = [leaf.levels[nest.depth] for leaf in nest.leaves if leaf.statement in wanted]
            matching = {level.origin for level in levels if level.name == bare}
            if matching:
                found.append(nest)
            origins |= matching
        if not found:
            raise UnknownName(f"there is no loop {name!r}; {self._valid_names()}")
        names_all = not statement or self.leaves[0].statement.startswith(f"{statement}.")
        if len(found) > 1 and len(origins) > 1 and names_all:
            raise ScheduleError(f"the loop name {name!r} is ambiguous; {self._valid_names()}")
        return found

    def resolve_one(self, name: str) -> Nest:
        first, *others = self.resolve(name)
        if others:
            choices = ", ".join(nest.reference for nest in (first, *others))
            raise ScheduleError(f"the loop name {name!r} is ambiguous here; choose from {choices}")
        return first

    def parts(self, statement: str) -> list[str]:
        """The statement, or once it has been split (`S1` into `S1_0` and `S1_1`), its parts; or those inside it."""
        if statement in self.positions:
            return [statement]
        return [name for name in self.positions if name.startswith((f"{statement}_", f"{statement}."))]

    def shortest_name(self, nest: Nest) -> str:
        """A child's loops keep their qualified names, since other trees of the plan may have loops like them."""
        if is_inner(nest.statements[0]):
            return nest.reference
        alike = [
            other for other in self.nests if any(leaf.levels[other.depth].name == nest.name for leaf in other.leaves)
        ]
        return nest.name if len(alike) == 1 else nest.reference

    def _valid_names(self) -> str:
        return f"the loops are {', '.join(map(self.shortest_name, self.nests))}" if self.nests else "there are no loops"
