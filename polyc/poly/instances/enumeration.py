"""The instances of a downscaled program, their dependences and their order, as plain data for pictures.

Instances are numbered statement by statement, and within one in the lexicographic order of its counters.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import islpy as isl
import numpy as np

from polyc.ir import Const, Expr, Op, Select, Var, build
from polyc.ir.arithmetic import array_meaning
from polyc.ir.printer import to_text
from polyc.ir.traversal import free_vars, substitute
from polyc.limits import MOST_LOOP_DEPTH
from polyc.poly import sets
from polyc.poly.analysis.legality import Violation
from polyc.poly.instances.downscaling import (
    Downscaled,
    Point,
    downscale,
    tile_quotients,
    tile_scale,
    whole_of,
    with_small_tiles,
)
from polyc.poly.interop import views
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import Access, Scop, Statement, is_private_axis, label_of
from polyc.poly.plan import Plan, Step
from polyc.poly.tree import Leaf

#: Past this many pairs, a dependence is listed from the nearest source of each sink only.
_MOST_PAIRS = 4000

#: The statements shown with an illegal pair: its own, and those that share the most loops with them.
_MOST_NEIGHBOURS = 4


@dataclass(frozen=True)
class Touch:
    """An access, with the element that each instance touches: None where it touches none.

    `elements` itself is None where they depend on data, or on a loop inside the statement.
    """

    array: str
    writes: bool
    text: str
    elements: list[Point | None] | None


@dataclass(frozen=True)
class Instances:
    """A statement of the source, with the values of its `loops` at each instance."""

    name: str
    line: int
    text: str
    loops: tuple[str, ...]
    points: list[Point]
    touches: tuple[Touch, ...]


@dataclass(frozen=True)
class Arrows:
    """Pairs of the numbers of a source and a sink."""

    kind: str
    array: str
    pairs: list[tuple[int, int]]


@dataclass(frozen=True)
class Ordering:
    """What one schedule makes of each instance.

    `places` has its iteration of each loop that does not count tiles, by name, and `formulas` what those loops mean
    for each statement. `ranks` is its place in the order. A tile is one iteration of the innermost loop over tiles, a
    task one of the outermost parallel loop, and a wave one run of that loop; or, where there is none, one iteration of
    the outermost loop. Each is numbered in order, tasks from 0 in every wave, and is -1 where there is none.
    """

    places: list[dict[str, int]]
    formulas: dict[str, dict[str, str]]
    ranks: list[int]
    tiles: list[int]
    tasks: list[int]
    waves: list[int]


@dataclass(frozen=True)
class Enumeration:
    """`extent` is the length to which loops were cut, `sizes` the values given to parameters, and `tile_sizes` maps
    true sizes to those of the `orderings`. `broken` lists the pairs that the last ordering breaks, the witness first.
    """

    statements: tuple[Instances, ...]
    arrows: tuple[Arrows, ...]
    orderings: tuple[Ordering, ...]
    extent: int | None
    sizes: dict[str, int | float]
    tile_sizes: dict[int, int]
    broken: tuple[tuple[int, int], ...] = ()


def enumerate_plans(source: Scop, plans: Sequence[Plan], names: Sequence[str], extent: int | None) -> Enumeration:
    """The named statements of a program, under each of some legal plans for it."""
    listing = _Listing(source, downscale(source, names, extent))
    scale = tile_scale(plans, listing.small.extent) if listing.small.extent else {}
    if scale:
        orderings = [listing.ordering(plan, scale) for plan in plans]
        # A schedule may be legal only with its own tile sizes. Then those are drawn.
        if all(map(listing.is_legal, orderings)):
            return listing.result(orderings, scale)
    return listing.result([listing.ordering(plan, {}) for plan in plans], {})


def refused_plan(plan: Plan, step: Step) -> tuple[Plan, Violation]:
    """What an illegal step would have made, and what is wrong with it."""
    violation, (*_, (scop, tree)) = plan.outcome(step), step.outcomes(plan.scop, plan.tree)
    assert isinstance(violation, Violation)
    return Plan(scop, tree, (*plan.steps, step)), violation


def enumerate_refusal(
    source: Scop, plans: Sequence[Plan], violation: Violation, witness: Sequence[Point], extent: int | None
) -> Enumeration:
    """The neighbourhood of the witness, with tiles at their true size. The last plan is the illegal one."""
    first, second = violation.dependence.source, violation.dependence.sink
    counters = (*first.iterators, *second.primed.values())
    at_witness = violation.pairs & sets.where(*map(build.eq, counters, (*witness[0], *witness[1])))
    ends = [(_whole(part, source).name, tuple(point)) for part, point in zip((first, second), witness)]
    near = {
        name: max(s.source.shared_depth(end.source) for end in (first, second)) for name, s in source.statements.items()
    }
    near |= {name: MOST_LOOP_DEPTH + 1 for name, _ in ends}
    nearest = sorted(near, key=lambda name: -near[name])[:_MOST_NEIGHBOURS]
    names = [name for name in source.statements if name in nearest and near[name]]
    listing = _Listing(source, downscale(source, names, extent, ends, sets.project(at_witness, counters)))
    points = list(listing.numbers)
    pairs = sorted({pair for arrows in listing.arrows for pair in arrows.pairs})
    pairs = [(a, b) for a, b in pairs if (points[a][0], points[b][0]) == (ends[0][0], ends[1][0])]
    columns = _columns(counters, [points[a][1] + points[b][1] for a, b in pairs])
    is_broken = _evaluate(substitute(sets.to_condition(violation.pairs), listing.small.sizes), columns, len(pairs))
    broken = [(listing.numbers[ends[0]], listing.numbers[ends[1]]), *(p for p, is_so in zip(pairs, is_broken) if is_so)]
    result = listing.result([listing.ordering(plan, {}) for plan in plans], {})
    ranks = result.orderings[-1].ranks
    broken += [(a, b) for a, b in listing.ordered_pairs() if ranks[a] > ranks[b]]
    return replace(result, broken=tuple(dict.fromkeys(broken)))


def in_source_names(expr: Expr, statement: Statement) -> str:
    """An expression's text, with the counters named as the user knows them."""
    renaming = {var.name: label for var, label in zip(statement.iterators, statement.labels)}
    return re.sub(r"\w+", lambda word: renaming.get(word[0], word[0]), to_text(expr))


class _Listing:
    def __init__(self, source: Scop, small: Downscaled) -> None:
        self.source, self.small = source, small
        self.points = {name: self._points(statement) for name, statement in small.scop.statements.items()}
        instances = ((name, point) for name, points in self.points.items() for point in points)
        self.numbers = {instance: number for number, instance in enumerate(instances)}
        self.dependences = [(view, self._arrows(view)) for view in views.dependence_views(small.scop)]
        self.arrows = tuple(arrows for _, arrows in self.dependences)

    def result(self, orderings: Iterable[Ordering], scale: dict[int, int]) -> Enumeration:
        statements = tuple(self._instances(name) for name, points in self.points.items() if points)
        sizes = {var.name: value.value for var, value in self.small.sizes.items() if isinstance(value, Const)}
        return Enumeration(statements, self.arrows, tuple(orderings), self.small.extent, sizes, scale)

    def ordering(self, plan: Plan, scale: Mapping[int, int]) -> Ordering:
        count = len(self.numbers)
        places: list[dict[str, int]] = [{} for _ in range(count)]
        times, tiles, tasks, waves = (list[Point]([()] * count) for _ in range(4))
        formulas: dict[str, dict[str, str]] = {}
        first_in: dict[int, int] = {}
        for position, leaf in enumerate(plan.tree.leaves):
            statement = plan.scop.statements[leaf.statement]
            positions = [first_in.setdefault(level.loop.serial, position) for level in leaf.levels]
            name = _whole(statement, self.source).name
            if name not in self.points:
                continue
            counts_tiles = [bool(tile_quotients(level.value, statement)) for level in leaf.levels]
            plain = {lv.name: depth for depth, lv in enumerate(leaf.levels) if not counts_tiles[depth]}
            texts = {loop: in_source_names(leaf.levels[depth].value, statement) for loop, depth in plain.items()}
            formulas.setdefault(name, texts)
            tile_depth = max((depth + 1 for depth, is_so in enumerate(counts_tiles) if is_so), default=0)
            wave_depth, task_depth = _parallel_depths(leaf)
            for point, values in self._iterations(statement, leaf, scale):
                number = self.numbers[name, point]
                # The time of an instance: [place of the loop among its siblings, iteration, ..., place of the leaf].
                times[number] = time = (*(part for pair in zip(positions, values) for part in pair), position)
                places[number] = {loop: values[depth] for loop, depth in plain.items()}
                tiles[number], tasks[number] = time[: 2 * tile_depth], time[: 2 * task_depth]
                waves[number] = time[: 2 * wave_depth + 1] if task_depth else time[:2]
        wave_numbers, task_numbers = _ranks(waves), _ranks(tasks)
        first_task: dict[int, int] = {}
        for task, wave in sorted(zip(task_numbers, wave_numbers)):
            first_task.setdefault(wave, task)
        task_numbers = [task if task < 0 else task - first_task[wave] for task, wave in zip(task_numbers, wave_numbers)]
        return Ordering(places, formulas, _ranks(times), _ranks(tiles), task_numbers, wave_numbers)

    def is_legal(self, order: Ordering) -> bool:
        """Does every instance run, after those that it depends on, and on their thread if in their wave?"""
        return -1 not in order.ranks and all(
            order.ranks[a] < order.ranks[b] and (order.waves[a] != order.waves[b] or order.tasks[a] == order.tasks[b])
            for a, b in self.ordered_pairs()
        )

    def ordered_pairs(self) -> list[tuple[int, int]]:
        """The dependences that a schedule must keep: all but those within a reduction that it may reorder."""
        kept = (arrows for view, arrows in self.dependences if self.source.mode.is_strict or not view.is_reduction)
        return [pair for arrows in kept for pair in arrows.pairs]

    def _points(self, statement: Statement) -> list[Point]:
        box = list(product(*self.small.windows[statement.name]))
        inside = _evaluate(build.all_of(statement.conditions), _columns(statement.iterators, box), len(box))
        return [point for point, is_inside in zip(box, inside) if is_inside]

    def _iterations(self, part: Statement, leaf: Leaf, scale: Mapping[int, int]) -> list[tuple[Point, list[int]]]:
        """The instances of a statement, or of a part split from it, each with its iteration of every loop."""
        whole = _whole(part, self.source)
        points = self.points[whole.name]
        columns = _columns(whole.iterators, points)

        def values(expr: Expr) -> list[Any]:
            return _evaluate(substitute(expr, self.small.sizes), columns, len(points))

        splits = (with_small_tiles(c, scale) for c in part.conditions if c not in whole.conditions)
        loops = [
            values(with_small_tiles(level.value, scale) if tile_quotients(level.value, part) else level.value)
            for level in leaf.levels
        ]
        return [(point, row) for point, inside, *row in zip(points, values(build.all_of(splits)), *loops) if inside]

    def _arrows(self, view: views.DependenceView) -> Arrows:
        relation = view.relation.project_out(sets.PARAM, 0, view.relation.dim(sets.PARAM))
        if relation.wrap().count_val().to_python() > _MOST_PAIRS:
            relation = relation.reverse().lexmax().reverse()
        middle, points = relation.dim(isl.dim_type.in_), list[isl.Point]()
        relation.wrap().flatten().foreach_point(points.append)
        # Reading a point's text is several times quicker than asking for each coordinate.
        rows = (tuple(map(int, re.findall(r"(?<![\w'])-?\d+", str(point)))) for point in points)
        pairs = ((self.numbers[view.source, row[:middle]], self.numbers[view.sink, row[middle:]]) for row in rows)
        return Arrows(view.kind, view.array, sorted(pairs))

    def _instances(self, name: str) -> Instances:
        statement, location = self.small.scop.statements[name], self.source.statements[name].location
        text = location.text.strip() or to_text(statement.body).splitlines()[0]
        touches = tuple(self._touch(statement, access) for access in statement.accesses)
        return Instances(name, location.line, text, statement.labels, self.points[name], touches)

    def _touch(self, statement: Statement, access: Access) -> Touch:
        points, array = self.points[statement.name], label_of(access.buffer)
        indices = [index for index, extent in zip(access.indices, access.buffer.shape) if not is_private_axis(extent)]
        text = f"{array}[{', '.join(in_source_names(index, statement) for index in indices)}]" if indices else array
        counters = set(statement.iterators)
        if access.hidden or not all(is_affine(i, counters) and counters.issuperset(free_vars(i)) for i in indices):
            return Touch(array, access.writes, text, None)
        columns = _columns(statement.iterators, points)
        happens = build.all_of(c for c in access.conditions if counters.issuperset(free_vars(c)))
        rows = zip(*(_evaluate(expr, columns, len(points)) for expr in (happens, *indices)))
        return Touch(array, access.writes, text, [tuple(element) if does else None for does, *element in rows])


def _whole(part: Statement, scop: Scop) -> Statement:
    whole = whole_of(part, scop)
    assert whole is not None, f"{part.name} is not a statement of the program drawn"
    return whole


def _parallel_depths(leaf: Leaf) -> tuple[int, int]:
    """The loops outside the outermost parallel one, and those down to the last that is collapsed with it."""
    outside = next((depth for depth, level in enumerate(leaf.levels) if level.loop.parallel), None)
    if outside is None:
        return 0, 0
    return outside, next(
        depth + 1 for depth in range(outside, len(leaf.levels)) if not leaf.levels[depth].loop.collapsed
    )


def _ranks(keys: Sequence[Any]) -> list[int]:
    """Each key's place among the different ones; -1 for the empty key."""
    places: dict[Hashable, int] = {key: place for place, key in enumerate(sorted(set(keys) - {()}))}
    return [places.get(key, -1) for key in keys]


def _columns(variables: Sequence[Var], points: Sequence[Point]) -> dict[Expr, np.ndarray]:
    return dict(zip(variables, np.array(points, np.int64).reshape(len(points), len(variables)).T))


def _evaluate(expr: Expr, columns: Mapping[Expr, np.ndarray], count: int) -> list[Any]:
    """A quasi-affine index or condition, at each of `count` points."""

    def value(node: Expr) -> Any:
        if isinstance(node, Const):
            return node.value
        if isinstance(node, Select):
            return np.where(value(node.condition), value(node.then), value(node.otherwise))
        if not isinstance(node, Op):
            return columns[node]
        if node.name == "cast":
            return np.asarray(value(node.args[0])).astype(node.dtype.numpy)
        return array_meaning(node.name)(*map(value, node.args))

    return np.broadcast_to(value(expr), count).tolist()
