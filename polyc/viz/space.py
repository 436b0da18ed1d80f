"""The iteration space: instances on axes, in one frame for each schedule. `space.js` makes it interactive."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from html import escape
from itertools import combinations
from typing import TYPE_CHECKING, Any

from polyc.viz import markup, palette

if TYPE_CHECKING:
    from polyc.poly.instances.enumeration import Enumeration, Instances, Ordering

COLOURINGS = ("order", "statement", "tile", "thread", "wavefront")
KINDS = ("flow", "anti", "output")

#: Iterations of a parallel loop are shown dealt in turn to this many threads.
THREADS = 4

#: A longer run of values with no instance is drawn shortened.
_LONGEST_GAP = 6


@dataclass(frozen=True)
class Axis:
    """`positions` has each instance's place on the axis, and `ticks` the loop's value at each place that is used."""

    name: str
    label: str
    positions: list[int]
    ticks: dict[int, str]


@dataclass(frozen=True)
class Frame:
    """One schedule. `lanes` gives each statement an offset, where it would else hide another."""

    title: str
    code: str
    axes: list[Axis]
    lanes: list[tuple[float, float]]
    ranks: list[int]
    tiles: list[int]
    threads: list[int]
    waves: list[int]
    broken: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Options:
    """What is shown at first. `axes` has the numbers of the vertical axis, the horizontal, and in 3-D the receding.

    `slices` gives other axes a value, by number. With `source_axes`, points stay where the source puts them.
    """

    axes: tuple[int, ...]
    slices: Mapping[int, str]
    colour: str
    kinds: tuple[str, ...]
    source_axes: bool


@dataclass(frozen=True)
class Space:
    """`source` is the frame of the source order, which need not be among the `frames` that are shown."""

    enumeration: Enumeration
    source: Frame
    frames: Sequence[Frame]
    options: Options
    notes: str

    @property
    def owners(self) -> list[int]:
        """The number of each instance's statement."""
        return _owners(self.enumeration.statements)

    def html(self) -> str:
        data = {
            "statements": [{**vars(s), "touches": list(map(vars, s.touches))} for s in self.enumeration.statements],
            "arrows": list(map(vars, self.enumeration.arrows)),
            "source": _plain(self.source),
            "frames": list(map(_plain, self.frames)),
            "options": asdict(self.options),
            "palette": {"categories": palette.CATEGORIES, "ramp": palette.RAMP, "dependences": palette.DEPENDENCES},
        }
        text = escape(json.dumps(data, separators=(",", ":")), quote=False).replace("'", "&#39;")
        return f"<div class=\"polyc-space\" data-space='{text}'></div>{markup.note(self.notes)}"

    def text(self) -> str:
        return self.frames[-1].code


def space_of(
    enumeration: Enumeration,
    captions: Sequence[tuple[str, str]],
    notes: Sequence[str] = (),
    *,
    axes: Sequence[str] | None = None,
    slices: Mapping[str, int] | None = None,
    colour: str = "order",
    dependences: Sequence[str] = ("flow",),
    source_axes: bool = False,
) -> Space:
    """The first ordering is the source's. The last ones are shown, one for each title and code in `captions`."""
    source = _frame(enumeration, enumeration.orderings[0], ("source order", ""), ())
    orderings = enumeration.orderings[-len(captions) :]
    frames = [
        _frame(enumeration, ordering, caption, enumeration.broken if ordering is orderings[-1] else ())
        for ordering, caption in zip(orderings, captions)
    ]
    last = source if source_axes else frames[-1]
    names = [axis.name for axis in last.axes]
    kinds = (dependences,) if isinstance(dependences, str) else tuple(dependences)
    for what, chosen, choices in (
        ("loop to put on an axis", [*(axes or ()), *(slices or ())], names),
        ("colouring", [colour], COLOURINGS),
        ("kind of dependence", kinds, KINDS),
    ):
        for name in (name for name in chosen if name not in choices):
            raise ValueError(f"there is no {what} named {name!r}; choose from {', '.join(choices)}")
    if axes is not None and (len(axes) not in (2, 3) or len(set(axes)) < len(axes)):
        raise ValueError(f"axes must name two or three different loops, of {', '.join(names)}")
    shown = tuple(map(names.index, axes)) if axes else _telling_axes(enumeration, last)
    fixed = {
        number: axis.ticks[axis.positions[a]]
        for a, _ in enumeration.broken[:1]
        for number, axis in enumerate(last.axes)
    }
    for name, value in (slices or {}).items():
        number = names.index(name)
        if number in shown or str(value) not in last.axes[number].ticks.values():
            drawn = ", ".join(tick for tick in last.axes[number].ticks.values() if tick[-1].isdigit())
            cause = "it is an axis" if number in shown else f"the values drawn are {drawn}"
            raise ValueError(f"cannot slice at {name} = {value!r}: {cause}")
        fixed[number] = str(value)
    options = Options(shown, fixed, colour, kinds, bool(source_axes))
    if any(not tick[-1].isdigit() for frame in frames for axis in frame.axes for tick in axis.ticks.values()):
        notes = [*notes, "A statement outside a loop stands at “pre” or “post” on its axis."]
    return Space(enumeration, source, frames, options, " ".join([*_reductions(enumeration), *notes]))


def _reductions(enumeration: Enumeration) -> list[str]:
    """How the picture differs from the program."""
    notes = []
    if enumeration.sizes:
        notes.append(f"With {', '.join(f'{name} = {value}' for name, value in enumeration.sizes.items())}.")
    if enumeration.extent:
        notes.append(f"Drawn at a small size: each loop is cut to at most {enumeration.extent} iterations.")
    if enumeration.tile_sizes:
        scaled = ", ".join(f"{true} as {drawn}" for true, drawn in enumeration.tile_sizes.items())
        notes.append(f"Tile sizes are scaled: {scaled}.")
    return notes


def _frame(enumeration: Enumeration, order: Ordering, caption: tuple[str, str], broken: Sequence[Any]) -> Frame:
    owners = _owners(enumeration.statements)
    axes = _axes(enumeration.statements, order)
    threads = [task if task < 0 else task % THREADS for task in order.tasks]
    return Frame(*caption, axes, _lanes(axes, owners), order.ranks, order.tiles, threads, order.waves, broken)


def _axes(statements: Sequence[Instances], order: Ordering) -> list[Axis]:
    """The loops of the deepest statement, in the source's order, so that a permutation moves no point.

    Another statement's loops take the axes of their own names, and then the free ones. On an axis that it has no loop
    for, a statement stands before or after all the values, as it stands to the deepest statement in the source.
    """
    owners = _owners(statements)
    deepest = max(owners, key=lambda owner: len(order.formulas[statements[owner].name]))
    loops, formulas = statements[deepest].loops, order.formulas[statements[deepest].name]
    renamed = (name for name in formulas if name not in loops)
    names = [name for name in (loop if loop in formulas else next(renamed, None) for loop in loops) if name]
    names += renamed
    columns: dict[str, list[int | None]] = {name: [] for name in names}
    for place in order.places:
        others = (value for name, value in place.items() if name not in columns)
        for name, column in columns.items():
            column.append(place[name] if name in place else next(others, None))
    labels = {name: name if formulas[name] == name else f"{name} ← {formulas[name]}" for name in names}
    is_late = [owner > deepest for owner in owners]
    axes = [_axis(name, labels[name], column, is_late) for name, column in columns.items()]
    if len(axes) < 2:
        axes.insert(0, Axis("statement", "statement", owners, {n: s.name for n, s in enumerate(statements)}))
    return axes if len(axes) > 1 else [*axes, Axis("instance", "no loop", [0] * len(owners), {0: "0"})]


def _axis(name: str, label: str, values: Sequence[int | None], is_late: Sequence[bool]) -> Axis:
    used = sorted({value for value in values if value is not None})
    places = {used[0]: 0}
    for previous, value in zip(used, used[1:]):
        places[value] = places[previous] + (value - previous if value - previous <= _LONGEST_GAP else 3)
    ends = (-1, places[used[-1]] + 1)
    positions = [ends[late] if value is None else places[value] for value, late in zip(values, is_late)]
    ticks = {place: str(value) for value, place in places.items()}
    ticks |= {end: word for end, word in zip(ends, ("pre", "post")) if end in positions}
    return Axis(name, label, positions, dict(sorted(ticks.items())))


def _lanes(axes: Sequence[Axis], owners: Sequence[int]) -> list[tuple[float, float]]:
    """Statements that share a position are spread along its diagonal, or if they are many over a small grid."""
    taken: list[set[tuple[int, ...]]] = []
    lane_of = []
    positions = list(zip(*(axis.positions for axis in axes)))
    for statement in range(owners[-1] + 1):
        own = {position for position, owner in zip(positions, owners) if owner == statement}
        lane = next((lane for lane, others in enumerate(taken) if own.isdisjoint(others)), len(taken))
        taken[lane : lane + 1] = [own.union(*taken[lane : lane + 1])]
        lane_of.append(lane)
    if len(taken) <= 2:
        return [((lane - (len(taken) - 1) / 2) * 0.34,) * 2 for lane in lane_of]
    side = next(side for side in range(2, len(taken)) if side * side >= len(taken))
    return [tuple(round((step / (side - 1) - 0.5) * 0.46, 2) for step in divmod(lane, side)) for lane in lane_of]  # type: ignore[misc]


def _telling_axes(enumeration: Enumeration, frame: Frame) -> tuple[int, ...]:
    """The plane that holds the broken pair, or else the most flow dependences, among axes with several values."""
    pairs = frame.broken[:1] or [
        pair for arrows in enumeration.arrows if arrows.kind == "flow" for pair in arrows.pairs
    ]
    moves = [{n for n, axis in enumerate(frame.axes) if axis.positions[a] != axis.positions[b]} for a, b in pairs]

    def merit(plane: tuple[int, ...]) -> tuple[int, int]:
        return sum(len(frame.axes[n].ticks) > 1 for n in plane), sum(move <= set(plane) for move in moves)

    dimensions = 3 if frame.broken and len(moves[0]) > 2 else 2
    return max(combinations(range(len(frame.axes)), dimensions), key=merit)


def _owners(statements: Sequence[Instances]) -> list[int]:
    return [number for number, statement in enumerate(statements) for _ in statement.points]


def _plain(frame: Frame) -> dict[str, Any]:
    return {**vars(frame), "axes": [{**vars(axis), "ticks": list(axis.ticks.items())} for axis in frame.axes]}
