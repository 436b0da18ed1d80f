"""Boxes and arrows. Graphviz places them; it is given only sizes, so no name ever needs quoting for it."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any
from unicodedata import east_asian_width

from polyc.extras import require
from polyc.viz import markup, palette
from polyc.viz.canvas import PIXELS_PER_INCH, matplotlib, new_figure
from polyc.viz.markup import escape, legible
from polyc.viz.picture import View

#: In pixels, for a monospaced font of 11.
_FONT, _LETTER, _LINE, _PADDING, _GUTTER = 11, 6.7, 14, 6, 22
_PAGE_WIDTH = 1120

#: A long graph is folded into columns of about this many lines of text.
_COLUMN_LINES = 48


@dataclass(frozen=True)
class Box:
    """The first line is the heading. `tip` shows on hovering. With no colour, the text has no frame."""

    key: str
    lines: tuple[str, ...]
    colour: str | None
    tip: str = ""
    is_marked: bool = False


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    label: str = ""
    colour: str = palette.GREY
    dashes: tuple[int, ...] = ()


@dataclass
class Layout:
    """Points are complex numbers, in pixels from the top left. A curve is a chain of cubic Béziers."""

    size: complex = 0j
    boxes: list[tuple[Box, complex]] = field(default_factory=list)
    curves: list[tuple[Link, list[complex], list[complex]]] = field(default_factory=list)
    labels: list[tuple[str, complex]] = field(default_factory=list)

    def add(self, part: Layout, corner: complex) -> None:
        self.boxes += [(box, centre + corner) for box, centre in part.boxes]
        self.curves += [(link, [p + corner for p in ps], [p + corner for p in head]) for link, ps, head in part.curves]
        self.labels += [(text, centre + corner) for text, centre in part.labels]
        far = corner + part.size
        self.size = complex(max(self.size.real, far.real), max(self.size.imag, far.imag))


@dataclass(frozen=True)
class Diagram:
    """`legend` maps colours to their meanings. A diagram that `folds` lists its boxes in topological order."""

    boxes: Sequence[Box]
    links: Sequence[Link]
    legend: Mapping[str, str]
    note: str = ""
    folds: bool = False
    #: Attributes for Graphviz.
    style: Mapping[str, str] = field(default_factory=dict)

    def view(self, title: str, text: str) -> View:
        return View(title, self.html, self.paint, lambda: text)

    @cached_property
    def layout(self) -> Layout:
        whole, corner, used = Layout(), 0j, {box.colour for box in self.boxes}
        for colour, meaning in self.legend.items():
            if colour in used:
                key = Box(meaning, (meaning,), colour)
                whole.add(Layout(_size(key), [(key, _size(key) / 2)]), corner)
                corner += _size(key).real + _PADDING
        corner = (whole.size.imag + _GUTTER) * 1j if whole.boxes else 0j
        for boxes, links in self._columns() if self.folds else [(self.boxes, self.links)]:
            part = _placed(boxes, links, self.style)
            if corner.real and corner.real + part.size.real > _PAGE_WIDTH:
                corner = (whole.size.imag + 2 * _GUTTER) * 1j
            whole.add(part, corner)
            corner += part.size.real + _GUTTER
        framed = Layout()
        framed.add(replace(whole, size=whole.size + 4 + 4j), 4 + 4j)
        return framed

    def html(self) -> str:
        layout, parts = self.layout, []
        for link, points, head in layout.curves:
            dashes = f' stroke-dasharray="{" ".join(map(str, link.dashes))}"' if link.dashes else ""
            parts.append(f'<path d="M{_xy(points[:1])}C{_xy(points[1:])}" stroke="{link.colour}"{dashes}/>')
            parts.append(f'<polygon points="{_xy(head)}" fill="{link.colour}"/>')
        for box, centre in layout.boxes:
            size = _size(box)
            frame = f'<rect width="{size.real:.0f}" height="{size.imag:.0f}" rx="4" color="{box.colour}"/>'
            lines = (
                f'<text x="{size.real / 2:.0f}" y="{_PADDING + _LINE * number + 9}">{escape(line)}</text>'
                for number, line in enumerate(box.lines)
            )
            parts.append(
                f'<g{" class=marked" * box.is_marked} transform="translate({_xy([centre - size / 2])})">'
                f"{f'<title>{escape(box.tip)}</title>' * bool(box.tip)}{frame * bool(box.colour)}{''.join(lines)}</g>"
            )
        parts += [f'<text x="{p.real:.0f}" y="{p.imag + 4:.0f}">{escape(text)}</text>' for text, p in layout.labels]
        width, height = round(layout.size.real), round(layout.size.imag)
        # It shrinks to fit the page while its text stays legible, and then scrolls.
        fit = f'width="{width}" viewBox="0 0 {width} {height}" style="min-width: {0.7 * width:.0f}px"'
        svg = f'<svg class="polyc-diagram" role="img" {fit}>{"".join(parts)}</svg>'
        return f'{markup.note(self.note)}<div class="polyc-scroll">{svg}</div>'

    def paint(self) -> Any:
        return paint_layout(self.layout)

    def _columns(self) -> Iterator[tuple[list[Box], list[Link]]]:
        """Cut where the fewest links cross. A link between columns becomes a remark at each of its ends."""
        numbers = {box.key: number for number, box in enumerate(self.boxes)}
        spans = [(numbers[link.source], numbers[link.target]) for link in self.links]
        lines = sum(len(box.lines) + 1 for box in self.boxes)
        length = ceil(len(self.boxes) / ceil(lines / _COLUMN_LINES)) if lines > 1.6 * _COLUMN_LINES else len(self.boxes)
        cuts = [0]
        while len(self.boxes) - cuts[-1] > 1.3 * length:
            ideal = cuts[-1] + length
            choices = range(max(cuts[-1] + 1, ideal - length // 2), min(ideal + length // 3 + 1, len(self.boxes)))
            cuts.append(min(choices, key=lambda cut: (len({a for a, b in spans if a < cut <= b}), abs(cut - ideal))))
        for start, stop in zip(cuts, [*cuts[1:], len(self.boxes)]):
            boxes, links = {box.key: box for box in self.boxes[start:stop]}, []
            for link, (source, target) in zip(self.links, spans):
                if source < start <= target < stop:
                    remark = Box(
                        f"from {source}", (f"from {self.boxes[source].lines[0]}",), None, self.boxes[source].tip
                    )
                    link = replace(link, source=boxes.setdefault(remark.key, remark).key)
                elif start <= source < stop <= target:
                    remark = Box(f"to {source}", ("continued",), None)
                    link = Link(link.source, boxes.setdefault(remark.key, remark).key)
                elif not start <= source < stop:
                    continue
                links.append(link)
            yield list(boxes.values()), list(dict.fromkeys(links))


def side_by_side(diagrams: Mapping[str, Diagram]) -> Layout:
    """Diagrams under their headings, in as many rows as they need."""
    whole, corner = Layout(), 0j
    for heading, diagram in diagrams.items():
        title = Box(heading, tuple(textwrap.wrap(heading, 48)), None)
        width = max(diagram.layout.size.real, _size(title).real)
        if corner.real and corner.real + width > 1.5 * _PAGE_WIDTH:
            corner = (whole.size.imag + 2 * _GUTTER) * 1j
        whole.add(Layout(_size(title), [(title, _size(title) / 2)]), corner)
        whole.add(diagram.layout, corner + _size(title).imag * 1j)
        corner += width + 2 * _GUTTER
    return whole


def paint_layout(layout: Layout) -> Any:
    patches, path, points = matplotlib("patches"), matplotlib("path").Path, 72 / PIXELS_PER_INCH
    figure = new_figure(layout.size.real / PIXELS_PER_INCH, layout.size.imag / PIXELS_PER_INCH, layout=None)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, layout.size.real), ylim=(layout.size.imag, 0))
    axes.set_axis_off()

    def write(text: str, centre: complex, weight: str = "normal") -> None:
        style = {"family": "monospace", "size": _FONT * points, "weight": weight}
        axes.text(centre.real, centre.imag + 4, text, ha="center", **style)

    for link, curve, head in layout.curves:
        bezier = path([(p.real, p.imag) for p in curve], [path.MOVETO, *[path.CURVE4] * (len(curve) - 1)])
        dashes = (0, link.dashes) if link.dashes else "-"
        axes.add_artist(patches.PathPatch(bezier, fill=False, edgecolor=link.colour, linestyle=dashes))
        axes.add_artist(patches.Polygon([(p.real, p.imag) for p in head], color=link.colour, linewidth=0))
    for box, centre in layout.boxes:
        size = _size(box)
        corner = centre - size / 2
        if box.colour:
            frame = patches.FancyBboxPatch(
                (corner.real, corner.imag), size.real, size.imag, "round,pad=0,rounding_size=4"
            )
            frame.set(facecolor=(box.colour, 0.16), edgecolor=box.colour, linewidth=2.4 if box.is_marked else 0.9)
            axes.add_artist(frame)
        for number, line in enumerate(box.lines):
            write(
                line, complex(centre.real, corner.imag + _PADDING + _LINE * number + 5), "normal" if number else "bold"
            )
    for text, centre in layout.labels:
        write(text, centre)
    return figure


def _placed(boxes: Sequence[Box], links: Sequence[Link], style: Mapping[str, str]) -> Layout:
    graph = require("pygraphviz", extra="viz").AGraph(directed=True, strict=False, ranksep=0.24, nodesep=0.2, **style)
    graph.node_attr.update(shape="box", fixedsize="true", label="")
    numbers = {box.key: number for number, box in enumerate(boxes)}
    for number, box in enumerate(boxes):
        graph.add_node(number, width=_size(box).real / 72, height=_size(box).imag / 72)
    for number, link in enumerate(links):
        cell = f'<td fixedsize="true" width="{_width(link.label) + 8:.0f}" height="{_LINE}"></td>'
        label = {"label": f'<<table border="0" cellpadding="0"><tr>{cell}</tr></table>>'} if link.label else {}
        graph.add_edge(numbers[link.source], numbers[link.target], str(number), arrowsize=0.6, **label)
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> complex:
        x, y = map(float, text.split(",")[-2:])
        return complex(x - left, top - y)

    layout = Layout(complex(right - left, top - bottom))
    layout.boxes = [(box, point(graph.get_node(number).attr["pos"])) for number, box in enumerate(boxes)]
    for number, link in enumerate(links):
        edge = graph.get_edge(numbers[link.source], numbers[link.target], str(number))
        tip, *curve = map(point, edge.attr["pos"].split())
        barb = (tip - curve[-1]) * 0.42j
        layout.curves.append((link, curve, [tip, curve[-1] + barb, curve[-1] - barb]))
        layout.labels += [(link.label, point(edge.attr["lp"]))] if link.label else []
    return layout


def _width(text: str) -> float:
    return _LETTER * sum(2 if east_asian_width(letter) in "WF" else 1 for letter in legible(text))


def _size(box: Box) -> complex:
    return complex(max(map(_width, box.lines)) + 2 * _PADDING, _LINE * len(box.lines) + 2 * _PADDING - 3)


def _xy(points: Sequence[complex]) -> str:
    return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in points)
