"""Tiling."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from polyc.errors import ScheduleError
from polyc.ir.traversal import fresh_name
from polyc.poly.model import Model
from polyc.poly.plan import State, Step
from polyc.poly.steps.arguments import whole_number
from polyc.poly.steps.selection import Depths, edit_nested
from polyc.poly.tree import Leaf, Level, Loop, Tree


@dataclass(frozen=True)
class Tile(Step):
    """For each loop `i`, a new loop `i_tile` = ⌊i / size⌋, all outside the outermost of the loops tiled."""

    kind = "tile"
    sizes: tuple[tuple[str, int], ...]

    def outcomes(self, model: Model, tree: Tree) -> Iterator[State]:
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

        return edit_nested(model, tree, [name for name, _ in self.sizes], tiled)

    def action(self) -> str:
        return f"tile {', '.join(name for name, _ in self.sizes)}"

    def arguments(self) -> str:
        return repr(dict(self.sizes))
