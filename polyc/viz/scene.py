"""One frame of an iteration space, sliced and projected onto the page. `scene.js` does the same in the browser."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import cos, pi, sin

from polyc.viz.space import Axis, Frame, Space

Spot = tuple[float, float]

#: Where one step along each axis leads: in the plane, and in 3-D. The page's y points up.
_PLANE = ((0.0, 1.0), (1.0, 0.0))
_YAW, _PITCH = 0.42, 0.3
_SOLID = ((0.0, cos(_PITCH)), (cos(_YAW), -sin(_YAW) * sin(_PITCH)), (sin(_YAW), cos(_YAW) * sin(_PITCH)))


@dataclass(frozen=True)
class Scene:
    """`spots` has the instances in the slice, by number. `directions` has the step of each of the `axes`."""

    axes: Sequence[Axis]
    directions: Sequence[Spot]
    slices: dict[str, str]
    spots: dict[int, Spot]
    arrows: dict[str, list[tuple[int, int]]]
    outlines: dict[int, list[Spot]]
    #: The room that one point has, as a share of a step.
    room: float


def scene_of(space: Space, frame: Frame) -> Scene:
    layout, options, owners = space.source if space.options.source_axes else frame, space.options, space.owners
    shown = options.axes if max(options.axes) < len(layout.axes) else (0, 1)
    visible, slices = list(range(len(owners))), {}
    for number, axis in enumerate(layout.axes):
        if number not in shown:
            counts = Counter(axis.positions[instance] for instance in visible)
            wanted = [place for place in counts if axis.ticks[place] == options.slices.get(number)]
            place = wanted[0] if wanted else max(sorted(counts), key=lambda p: (counts[p], axis.ticks[p][-1].isdigit()))
            visible = [instance for instance in visible if axis.positions[instance] == place]
            slices[axis.name] = axis.ticks[place]
    axes, directions = [layout.axes[number] for number in shown], _PLANE if len(shown) == 2 else _SOLID
    spots = {}
    for instance in sorted({*visible, *(end for pair in frame.broken[:1] for end in pair)}):
        x, y = project([axis.positions[instance] for axis in axes], directions)
        spots[instance] = x + layout.lanes[owners[instance]][0], y + layout.lanes[owners[instance]][1]
    arrows = {
        kind: sorted({pair for group in space.enumeration.arrows if group.kind == kind for pair in group.pairs})
        for kind in options.kinds
    }
    arrows = {kind: [pair for pair in pairs if pair not in frame.broken] for kind, pairs in arrows.items()}
    arrows["broken"] = list(frame.broken)
    members = defaultdict(list)
    for instance in (instance for instance in visible if frame.tiles[instance] >= 0):
        members[frame.tiles[instance]].append(spots[instance])
    room = (0.62 if any(map(any, layout.lanes)) else 1) * (1 if len(shown) == 2 else 0.55)
    margin = room * (0.24 if layout.axes != frame.axes else 0.42)
    return Scene(
        axes,
        directions,
        slices,
        spots,
        {kind: [(a, b) for a, b in pairs if a in spots and b in spots] for kind, pairs in arrows.items()},
        {tile: _outline(inside, margin) for tile, inside in members.items()},
        room,
    )


def project(positions: Sequence[float], directions: Sequence[Spot]) -> Spot:
    x, y = (sum(position * step[side] for position, step in zip(positions, directions)) for side in (0, 1))
    return x, y


def _outline(spots: Sequence[Spot], margin: float) -> list[Spot]:
    ring = [(margin * cos(k * pi / 6), margin * sin(k * pi / 6)) for k in range(12)]
    return _hull((x + dx, y + dy) for x, y in _hull(spots) for dx, dy in ring)


def _hull(spots: Iterable[Spot]) -> list[Spot]:
    """Andrew's monotone chain."""

    def half(ordered: Iterable[Spot]) -> list[Spot]:
        chain: list[Spot] = []
        for x, y in ordered:
            while len(chain) > 1:
                (ax, ay), (bx, by) = chain[-2:]
                if (bx - ax) * (y - ay) - (by - ay) * (x - ax) > 1e-9:
                    break
                chain.pop()
            chain.append((x, y))
        return chain[:-1]

    ordered = sorted({(round(x, 6), round(y, 6)) for x, y in spots})
    return half(ordered) + half(reversed(ordered)) or ordered
