"""The iteration space as a still figure: the frames side by side, each above its code."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import product
from math import ceil, hypot
from typing import Any

import numpy as np

from polyc.viz import palette
from polyc.viz.canvas import matplotlib, new_figure
from polyc.viz.markup import clipped
from polyc.viz.scene import Scene, Spot, project, scene_of
from polyc.viz.space import Axis, Frame, Space

_MARKERS = "osD^v<>PX"

#: In inches: a panel with its margins, those margins, and a line of text. A fixed layout is also a quick one.
_PANEL, _LEFT, _RIGHT, _BELOW, _LINE = 5.2, 0.7, 0.2, 0.55, 0.135
_TALLEST, _LONGEST_STEP = 4.0, 0.42
_MOST_CODE_LINES, _CODE_COLUMNS = 16, 80


def paint_space(space: Space, frames: Sequence[Frame], with_code: bool = True) -> Any:
    scenes = [scene_of(space, frame) for frame in frames]
    boxes = list(map(_box, scenes))
    steps = [min((_PANEL - _LEFT - _RIGHT) / w, _TALLEST / h, _LONGEST_STEP) for _, _, w, h in boxes]
    titles = [_title(frame, scene) for frame, scene in zip(frames, scenes)]
    codes = [_code_lines(frame.code) if with_code else [] for frame in frames]
    columns = len(frames) if len(frames) <= 3 else 2 if len(frames) == 4 else 3
    title_height = 0.2 + 0.17 * max(title.count("\n") + 1 for title in titles)
    plot_height = max(step * box[3] for step, box in zip(steps, boxes))
    row_height = title_height + plot_height + _BELOW + _LINE * max(map(len, codes)) + 0.1
    notes, handles = textwrap.wrap(space.notes, 90 * columns), _legend(space, frames, scenes)
    legend_rows = ceil(len(handles) / columns)
    footer = 0.25 + 0.19 * legend_rows + 0.15 * len(notes) + 0.5 * (space.options.colour in ("order", "wavefront"))
    width, height = _PANEL * columns, row_height * ceil(len(frames) / columns) + footer
    figure = new_figure(width, height, layout=None)

    def add_axes(left: float, bottom: float, across: float, up: float) -> Any:
        return figure.add_axes((left / width, bottom / height, across / width, up / height))

    def add_text(left: float, top: float, text: str, **style: Any) -> None:
        figure.text(left / width, top / height, text, va="top", **style)

    for number, (frame, scene, (x, y, w, h), step) in enumerate(zip(frames, scenes, boxes, steps)):
        left, top = _PANEL * (number % columns), height - row_height * (number // columns)
        bottom = top - title_height - plot_height
        axes = add_axes(left + _LEFT, bottom, w * step, h * step)
        axes.set(xlim=(x, x + w), ylim=(y, y + h))
        _paint_scene(axes, space, frame, scene, 72 * step)
        add_text(left + 0.2, top - 0.1, titles[number], size=9.5, weight="bold")
        add_text(left + 0.2, bottom - _BELOW, "\n".join(codes[number]), family="monospace", size=7, linespacing=1.3)
    corner = (0.15 / width, (footer - 0.05) / height)
    figure.legend(handles=handles, loc="upper left", bbox_to_anchor=corner, ncols=columns, fontsize=8, borderaxespad=0)
    if space.options.colour in ("order", "wavefront"):
        bar = add_axes(0.3, 0.15 * len(notes) + 0.42, 2.4, 0.09)
        bar.bar(range(48), 1, width=1.05, color=[palette.shade(k / 47) for k in range(48)])
        bar.set(xlim=(-0.5, 47.5), ylim=(0, 1), yticks=[], frame_on=False)
        bar.set_xticks(
            [0, 23.5, 47], ["first", "execution order" if space.options.colour == "order" else "wavefront", "last"]
        )
        bar.tick_params(length=0, labelsize=8)
    add_text(0.2, 0.15 * len(notes) + 0.08, "\n".join(notes), size=7.5, style="italic")
    return figure


def _paint_scene(axes: Any, space: Space, frame: Frame, scene: Scene, step: float) -> None:
    """`step` is the distance between neighbouring iterations, in points."""
    collections, owners, colours = matplotlib("collections"), space.owners, _colours(space, frame, scene)
    tiles = collections.PolyCollection(list(scene.outlines.values()), gid="tiles", linewidths=0.7, zorder=1)
    tints, opacity = {frame.tiles[n]: colours[n] for n in scene.spots}, 0.28 if len(scene.axes) == 2 else 0.1
    tiles.set(facecolor=[(tints[tile], opacity) for tile in scene.outlines], edgecolor=(palette.INK, 0.7))
    axes.add_collection(tiles, autolim=False)
    radius = min(0.24 * scene.room, 4.5 / step)
    for kind, pairs in scene.arrows.items():
        colour, dashes = palette.DEPENDENCES[kind]
        for group, thickness in ((pairs[1:], 0.9), (pairs[:1], 2.4)) if kind == "broken" else ((pairs, 0.6),):
            head = min(0.2, (3 + 2 * thickness) / step) * (2 if thickness > 2 else scene.room)
            shapes = [_arrow(scene.spots[a], scene.spots[b], radius, head) for a, b in group]
            style = {
                "zorder": 4 if kind == "broken" else 2,
                "alpha": 1 if len(scene.axes) == 2 or thickness > 2 else 0.45,
            }
            shafts = collections.LineCollection([shaft for shaft, _ in shapes], colors=colour, gid=kind, **style)
            shafts.set(linewidth=thickness, linestyle=(0, dashes) if dashes else "solid")
            heads = collections.PolyCollection([tip for _, tip in shapes], facecolors=colour, linewidths=0, **style)
            axes.add_collection(shafts, autolim=False)
            axes.add_collection(heads, autolim=False)
    for number, statement in enumerate(space.enumeration.statements):
        own = [instance for instance in scene.spots if owners[instance] == number]
        if own:
            marker = _MARKERS[number % len(_MARKERS)]
            size = (2 * radius * step * (0.85 if marker in "sD" else 1)) ** 2
            edges = {"edgecolors": (palette.INK, 0.6), "linewidths": 0.4, "zorder": 3, "gid": statement.name}
            axes.scatter(*zip(*(scene.spots[n] for n in own)), size, [colours[n] for n in own], marker=marker, **edges)
    if len(scene.axes) == 3:
        _paint_solid_axes(axes, scene)
        return
    for side, axis, letter in zip((axes.yaxis, axes.xaxis), scene.axes, (0, 6)):
        ticks = _spaced_ticks(axis, step, letter)
        side.set_ticks(list(ticks), list(ticks.values()), size=8)
        side.set_label_text(clipped(axis.label, 44), rotation=90 * (side is axes.yaxis and len(axis.label) > 2))


def _paint_solid_axes(axes: Any, scene: Scene) -> None:
    """Three edges of the box around the points, each with its name and its first and last value."""
    axes.set_axis_off()
    low, high = [min(axis.ticks) - 0.7 for axis in scene.axes], [max(axis.ticks) + 0.7 for axis in scene.axes]
    for number, (axis, offset, align) in enumerate(
        zip(scene.axes, ((-5, 0), (-2, -9), (7, -7)), ("right", "right", "left"))
    ):
        origin = [low[0], high[1] if number == 2 else low[1], low[2]]
        places = (low[number], high[number], min(axis.ticks), max(axis.ticks), (low[number] + high[number]) / 2)
        start, end, *spots = (project([*origin[:number], p, *origin[number + 1 :]], scene.directions) for p in places)
        axes.plot(*zip(start, end), color=palette.INK, linewidth=0.8)
        texts = (axis.ticks[min(axis.ticks)], axis.ticks[max(axis.ticks)], clipped(axis.label, 24))
        for text, spot in zip(texts, spots):
            is_upright = number == 0 and spot is spots[-1] and len(text) > 2
            axes.annotate(
                text, spot, offset, textcoords="offset points", ha=align, va="center", rotation=90 * is_upright, size=8
            )


def _box(scene: Scene) -> tuple[float, float, float, float]:
    """Left, bottom, width and height, in steps."""
    is_solid = len(scene.axes) == 3
    corners = product(*((min(axis.ticks) - 0.7, max(axis.ticks) + 0.7) for axis in scene.axes))
    xs, ys = zip(*(project(corner, scene.directions) for corner in corners))
    return min(xs), min(ys), max(xs) - min(xs) + 1.5 * is_solid, max(ys) - min(ys)


def _spaced_ticks(axis: Axis, step: float, letter: float) -> dict[int, str]:
    """As many as fit, where a step and a letter are so many points long."""
    ticks: dict[int, str] = {}
    for place, text in axis.ticks.items():
        last = max(ticks, default=None)
        if last is None or (place - last) * step >= max(11, 4 + letter * (len(text) + len(ticks[last])) / 2):
            ticks[place] = text
    return ticks


def _arrow(start: Spot, end: Spot, radius: float, head: float) -> tuple[np.ndarray, np.ndarray]:
    """The shaft and the head. A long arrow bows, so as not to run through the points between its ends."""
    a, b = complex(*start), complex(*end)
    length = max(hypot(b.real - a.real, b.imag - a.imag), 1e-6)
    control = (a + b) / 2 + (b - a) * 1j * (min(0.16, 0.9 / length) if length > 1.6 else 0)
    leaving, arriving = ((v / abs(v) if v else 1) for v in (control - a, b - control))
    first, tip = a + leaving * radius, b - arriving * radius
    base = tip - arriving * head
    times = np.linspace(0, 1, 9 if length > 1.6 else 2)
    shaft = (1 - times) ** 2 * first + 2 * times * (1 - times) * control + times**2 * base
    corners = np.array([tip, base + arriving * 0.4j * head, base - arriving * 0.4j * head])
    return np.column_stack([shaft.real, shaft.imag]), np.column_stack([corners.real, corners.imag])


def _colours(space: Space, frame: Frame, scene: Scene) -> dict[int, str]:
    by = {"order": frame.ranks, "wavefront": frame.waves, "tile": frame.tiles, "thread": frame.threads}
    values = by.get(space.options.colour) or space.owners
    if space.options.colour not in ("order", "wavefront"):
        return {n: palette.GREY if values[n] < 0 else palette.category(values[n]) for n in scene.spots}
    places = {value: place for place, value in enumerate(sorted({values[n] for n in scene.spots}))}
    return {n: palette.shade(places[values[n]] / max(len(places) - 1, 1)) for n in scene.spots}


def _legend(space: Space, frames: Sequence[Frame], scenes: Sequence[Scene]) -> list[Any]:
    line, patch, handles = matplotlib("lines").Line2D, matplotlib("patches").Patch, []
    owners = space.owners
    for number, statement in enumerate(space.enumeration.statements):
        if not any(owners[instance] == number for scene in scenes for instance in scene.spots):
            continue
        colour = palette.category(number) if space.options.colour == "statement" else palette.GREY
        label = clipped(f"{statement.name}: {statement.text}", 64)
        handles.append(line([], [], marker=_MARKERS[number % len(_MARKERS)], ls="", color=colour, label=label))
    for kind, (colour, dashes) in palette.DEPENDENCES.items():
        if any(scene.arrows.get(kind) for scene in scenes):
            handles.append(line([], [], color=colour, ls=(0, dashes) if dashes else "-", label=f"{kind} dependence"))
    if any(scene.outlines for scene in scenes):
        label = "tile, coloured in turn" if space.options.colour == "tile" else "tile"
        handles.append(patch(facecolor=(palette.GREY, 0.13), edgecolor=(palette.INK, 0.6), label=label))
    if space.options.colour == "thread":
        used = sorted({frame.threads[n] for frame, scene in zip(frames, scenes) for n in scene.spots})
        handles += [patch(color=palette.category(thread), label=f"thread {thread}") for thread in used if thread >= 0]
        handles += [patch(color=palette.GREY, label="in no parallel loop")] * (-1 in used)
    return handles


def _title(frame: Frame, scene: Scene) -> str:
    where = ", ".join(f"{name} = {value}" for name, value in scene.slices.items())
    lines = [frame.title] if len(frame.title) <= 58 else re.split(r"(?<=\))(?=\.)", frame.title)
    lines = lines if len(lines) <= 4 else [frame.title]
    lines = [part for line in lines for part in textwrap.wrap(line, 58, max_lines=3, placeholder=" …")]
    return "\n".join([*lines, *([clipped(f"slice at {where}", 58)] if where else [])])


def _code_lines(code: str) -> list[str]:
    """Long lines are continued below, and a long listing is cut."""
    lines = []
    for line in code.replace("    ", "  ").splitlines():
        indent = " " * min(len(line) - len(line.lstrip()) + 4, _CODE_COLUMNS // 2)
        lines += textwrap.wrap(line, _CODE_COLUMNS, subsequent_indent=indent)
    rest = len(lines) - _MOST_CODE_LINES + 1
    return lines if rest <= 1 else [*lines[: _MOST_CODE_LINES - 1], f"… {rest} more lines"]
