"""Tiles: rectangles and diamonds for the caches, and blocks for the registers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from polyc.errors import ScheduleError
from polyc.ir import Expr, Store, build
from polyc.ir.traversal import free_vars, fresh_name
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import Scop
from polyc.poly.plan import State, Step
from polyc.poly.steps.affine import Reorder
from polyc.poly.steps.arguments import whole_number
from polyc.poly.steps.marks import LARGEST_UNROLL, marked
from polyc.poly.steps.selection import Depths, edit_nested
from polyc.poly.tree import Leaf, Level, Loop, Tree, leaves_of

#: Diamonds are tried for stencils that reach this many cells in one sweep.
_WIDEST_REACH = 8


@dataclass(frozen=True)
class Tile(Step):
    """For each loop `i`, a new loop `i_tile` = ⌊i / size⌋, all outside the outermost of the loops tiled.

    `tile({"i": 32, "j": 32})`:

        for i in range(n):            for i_tile in range((n + 31) // 32):
            for j in range(m):   ->       for j_tile in range((m + 31) // 32):
                S(i, j)                       for i in range(32 * i_tile, min(n, 32 * i_tile + 32)):
                                                  for j in range(32 * j_tile, min(m, 32 * j_tile + 32)):
                                                      S(i, j)

    It is legal at any size if no dependence has a negative distance along any of these loops.
    """

    kind = "tile"
    mapping = "sizes"
    sizes: tuple[tuple[str, int], ...]

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        if not self.sizes:
            raise ScheduleError('tile needs loops and sizes, as in {"i": 32, "j": 32}')
        sizes = [whole_number(size, f"the tile size of {name}", 1) for name, size in self.sizes]
        tile_loops: dict[int, Loop] = {}

        def tiled(leaf: Leaf, depths: Depths) -> Leaf:
            chosen = sorted((depth, size) for depth, size in zip(depths, sizes) if depth is not None)
            names, tiles = [level.name for level in leaf.levels], []
            for depth, size in chosen:
                point = leaf.levels[depth]
                names.append(fresh_name(f"{point.name}_tile", names))
                tiles.append(
                    Level(
                        tile_loops.setdefault(point.loop.serial, Loop()), names[-1], point.value // size, point.origin
                    )
                )
            first = chosen[0][0]
            return leaf.with_levels((*leaf.levels[:first], *tiles, *leaf.levels[first:]))

        return edit_nested(scop, tree, [name for name, _ in self.sizes], tiled)

    def action(self) -> str:
        return f"tile {', '.join(name for name, _ in self.sizes)}"

    def arguments(self) -> str:
        return repr(dict(self.sizes))


@dataclass(frozen=True)
class Diamond(Step):
    """Tile a time loop and a space loop with diamonds `size` cells wide, all of which in one row can start at once.

    With τ the number of the sweep times the least slope that is legal, the faces are a = ⌊(τ + space) / size⌋ and
    b = ⌊(τ - space) / size⌋. The new loops are `time_tile` = a + b and `space_tile` = a, which carries nothing.
    Each child of the time loop is one sweep, so the sweeps need not be fused.

    `diamond("t", "i", 64)`, at slope 1:

        for t in range(steps):
            for i in range(n):
                S(t, i)

    becomes

        for t_tile in ...:
            for i_tile in ...:
                for t in ...:
                    for i in ...:  # (t + i) // 64 == i_tile, (t - i) // 64 == t_tile - i_tile
                        S(t, i)
    """

    kind = "diamond"
    time: str
    space: str
    size: int

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        size, nest = whole_number(self.size, "the size of a diamond", 1), tree.resolve_one(self.time)
        space = next((inner for inner in tree.resolve(self.space) if nest.contains(inner)), None)
        if space is None or space is nest:
            raise ScheduleError(f"cannot {self.action()}: {self.space} must be a loop inside {self.time}")
        sweeps = {leaf.statement: k for k, child in enumerate(nest.children) for leaf in leaves_of(child)}
        anchor, loops = max(space.leaves, key=lambda leaf: len(leaf.levels)), (Loop(), Loop())

        def tiled(leaf: Leaf, slope: int) -> Leaf:
            time = slope * (len(nest.children) * leaf.levels[nest.depth].value + sweeps[leaf.statement])
            position = _position(scop, leaf, anchor, space.depth)
            a, b = (time + position) // size, (time - position) // size
            names, tiles = [level.name for level in leaf.levels], []
            for loop, depth, value in zip(loops, (nest.depth, space.depth), (a + b, a)):
                names.append(fresh_name(f"{anchor.levels[depth].name}_tile", names))
                tiles.append(Level(loop, names[-1], value, anchor.levels[depth].origin))
            return leaf.with_levels((*leaf.levels[: nest.depth], *tiles, *leaf.levels[nest.depth :]))

        for slope in range(1, _WIDEST_REACH + 1):
            yield scop, tree.replace(nest.statements, [tiled(leaf, slope) for leaf in nest.leaves])

    def action(self) -> str:
        return f"tile {self.time} and {self.space} with diamonds"


def _position(scop: Scop, leaf: Leaf, anchor: Leaf, depth: int) -> Expr:
    """Where an instance is along the anchor's loop at `depth`. A boundary has fewer loops: it is where it writes."""
    if leaf.shared_depth(anchor) > depth or len(leaf.levels) == len(anchor.levels):
        return leaf.levels[depth].value
    statement, model_store = scop.statements[leaf.statement], scop.statements[anchor.statement].body
    if isinstance(statement.body, Store) and isinstance(model_store, Store):
        moving = set(free_vars(anchor.levels[depth].value))
        for mine, theirs in zip(reversed(statement.body.indices), reversed(model_store.indices)):
            if not moving.isdisjoint(free_vars(theirs)) and is_affine(mine, statement.iterators):
                return mine
    return leaf.levels[depth].value if len(leaf.levels) > depth else build.ZERO


@dataclass(frozen=True)
class RegisterTile(Step):
    """Keep `height` rows by `vectors` vectors of columns in registers while the loop `over` adds to them.

    `register_tile("i", "j", over="k", height=2, vectors=1)`, with four lanes:

        for i in range(n):                              for i in range(0, n, 2):
            for k in range(p):                     ->       for j in range(0, m, 4):
                for j in range(m):                              for k in range(p):
                    C[i, j] += A[i, k] * B[k, j]                    C[i, j : j + 4] += A[i, k] * B[k, j : j + 4]
                                                                    C[i + 1, j : j + 4] += A[i + 1, k] * B[k, j : j + 4]

    Each k then takes height + vectors loads for height · vectors multiply-adds.
    """

    kind = "register_tile"
    rows: str
    columns: str
    over: str
    height: int
    vectors: int

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        height = whole_number(self.height, "the height of a register tile", 1, LARGEST_UNROLL)
        vectors = whole_number(self.vectors, "the vectors of a register tile", 1, LARGEST_UNROLL)
        for _, ordered in Reorder((self.rows, self.columns, self.over)).outcomes(scop, tree):
            yield scop, marked(marked(ordered, self.rows, unroll=height), self.columns, vector=True, unroll=vectors)

    def action(self) -> str:
        return f"keep a tile of {self.rows} and {self.columns} in registers over {self.over}"

    def arguments(self) -> str:
        return f"{self.rows!r}, {self.columns!r}, over={self.over!r}, height={self.height}, vectors={self.vectors}"
