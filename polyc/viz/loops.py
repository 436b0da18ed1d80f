"""The schedule tree, and the graph of the dependences between statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from polyc.ir.printer import to_text
from polyc.poly.instances.downscaling import tile_quotients
from polyc.poly.instances.enumeration import in_source_names
from polyc.poly.interop.views import DependenceView, StatementView
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf, Nest
from polyc.viz import palette
from polyc.viz.diagram import Box, Diagram, Link
from polyc.viz.markup import clipped
from polyc.viz.picture import View

_MEANINGS = {
    palette.GREY: "loop",
    palette.ORANGE: "tiles",
    palette.GREEN: "parallel",
    palette.PINK: "vector",
    palette.BLUE: "statement",
}


def tree_view(plan: Plan) -> View:
    boxes, links = [Box("", (clipped(plan.scop.name, 30),), None)], []
    parents = [""]
    for depth, node in _in_order(plan.tree.roots):
        boxes.append(_box(plan, node, str(len(boxes))))
        links.append(Link(parents[depth], boxes[-1].key))
        parents[depth + 1 :] = [boxes[-1].key]
    is_wide = len(plan.tree.leaves) > 4
    note = f"Children run from {'top to bottom' if is_wide else 'left to right'}."
    diagram = Diagram(boxes, links, _MEANINGS, note, style={"ordering": "out", "rankdir": "LR" if is_wide else "TB"})
    return diagram.view("Schedule tree", outline(plan))


def outline(plan: Plan) -> str:
    """The tree as indented text."""
    return "\n".join("    " * depth + _box(plan, node, "").tip for depth, node in _in_order(plan.tree.roots))


def dependence_view(statements: Sequence[StatementView], dependences: Sequence[DependenceView]) -> View:
    """A statement's dependences on itself are listed in its box, since loops with labels crowd one another."""
    arrays: dict[tuple[str, str, str], dict[str, None]] = {}
    for d in dependences:
        arrays.setdefault((d.source, d.sink, d.kind), {})[d.array + " (reduction)" * d.is_reduction] = None
    labels = {key: f"{key[2]}: {', '.join(names)}" for key, names in arrays.items()}
    boxes, links = [], []
    for s in statements:
        own = [clipped(f"self {label}", 44) for key, label in labels.items() if key[:2] == (s.name, s.name)]
        lines = (s.name + f", line {s.line}" * bool(s.line), clipped(s.text, 44), *own)
        boxes.append(Box(s.name, lines, palette.BLUE, f"{s.text}\n{s.domain}"))
        links += [Link(s.name, s.name)] * bool(own)
    links += [
        Link(a, b, clipped(label, 32), *palette.DEPENDENCES[kind]) for (a, b, kind), label in labels.items() if a != b
    ]
    text = "\n".join(map(str, dependences)) or "There are no dependences."
    diagram = Diagram(boxes or [Box("", ("no statements",), None)], links, {}, "" if links else text)
    return diagram.view("Dependence graph", text)


def _in_order(nodes: Sequence[Nest | Leaf], depth: int = 0) -> Iterator[tuple[int, Nest | Leaf]]:
    for node in nodes:
        yield depth, node
        if isinstance(node, Nest):
            yield from _in_order(node.children, depth + 1)


def _box(plan: Plan, node: Nest | Leaf, key: str) -> Box:
    if isinstance(node, Leaf):
        statement = plan.scop.statements[node.statement]
        text = statement.location.text.strip() or to_text(statement.body).splitlines()[0]
        length = 40 if len(plan.tree.leaves) < 5 else 18
        return Box(key, (statement.name, clipped(text, length)), palette.BLUE, f"{statement.name}: {text}")
    loop, leaf = node.loop, max(node.leaves, key=lambda leaf: len(leaf.levels))
    statement, value = plan.scop.statements[leaf.statement], leaf.levels[node.depth].value
    formula, counts_tiles = in_source_names(value, statement), bool(tile_quotients(value, statement))
    marks = [
        *["tiles"] * counts_tiles,
        *["parallel"] * loop.parallel,
        *["collapsed"] * loop.collapsed,
        *["vector"] * loop.vector,
        *[f"unroll {loop.unroll}"] * (loop.unroll > 1),
        *(f"pack {packing.array}" for packing in loop.packings),
    ]
    heading = f"for {node.name}" + f" ← {formula}" * (formula != node.name)
    colours = ((loop.parallel, palette.GREEN), (loop.vector, palette.PINK), (counts_tiles, palette.ORANGE))
    colour = next((colour for is_so, colour in colours if is_so), palette.GREY)
    lines = (clipped(heading, 48), *[clipped(", ".join(marks), 48)] * bool(marks))
    return Box(key, lines, colour, f"{heading}:" + f"  # {', '.join(marks)}" * bool(marks))
