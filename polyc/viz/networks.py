"""Operator graphs: as they stand, pass by pass, and fused into kernels."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.kernels.plan import ExecutionPlan
from polyc.graph.kernels.stages import storage_of
from polyc.graph.ops import Kind
from polyc.graph.text import graph_text
from polyc.viz import palette
from polyc.viz.diagram import Box, Diagram, Link, paint_layout, side_by_side
from polyc.viz.markup import clipped, escape
from polyc.viz.picture import View

_COLOURS = {
    None: palette.GREY,
    Kind.CONTRACTION: palette.ORANGE,
    Kind.ELEMENTWISE: palette.GREEN,
    Kind.REDUCTION: palette.PINK,
    Kind.VIEW: palette.SKY,
    Kind.COMPOSITE: palette.BLUE,
    Kind.OPAQUE: palette.VERMILION,
}
_LEGEND = {colour: kind.value if kind else "input, output" for kind, colour in _COLOURS.items()}

#: A fused group takes the colour of its first kind in this order.
_PRECEDENCE = (Kind.CONTRACTION, Kind.OPAQUE, Kind.REDUCTION, Kind.ELEMENTWISE, Kind.VIEW)

_MOST_BOXES, _COLUMNS = 800, 28


def graph_view(graph: Dag) -> View:
    return View("Graph", (diagram := _graph_diagram(graph)).html, diagram.paint, lambda: graph_text(graph))


def passes_view(stages: Sequence[tuple[str, Dag]]) -> View:
    """The first stage is the source. Each later one is named by the passes that made it."""
    diagrams = {f"source: {len(stages[0][1].nodes)} nodes": _graph_diagram(stages[0][1])}
    idle = []
    for (_, before), (passes, after) in zip(stages, stages[1:]):
        if Counter(map(_signature, before.nodes)) == Counter(map(_signature, after.nodes)):
            idle.append(passes)
        else:
            diagrams[f"{len(diagrams)}. after {passes}: {len(after.nodes)} nodes"] = _graph_diagram(after, before)

    def html() -> str:
        figures = (
            f"<figure><figcaption>{escape(name)}</figcaption>{d.html()}</figure>" for name, d in diagrams.items()
        )
        unchanged = f" Nothing was changed by: {escape('; '.join(idle))}." * bool(idle)
        note = f'<p class="polyc-note">A thick frame marks a node that the passes made or changed.{unchanged}</p>'
        return f'{note}<div class="polyc-stages">{"".join(figures)}</div>'

    return View("Passes", html, lambda: paint_layout(side_by_side(diagrams)), lambda: "\n".join(diagrams))


def kernels_view(plan: ExecutionPlan) -> View:
    graph = plan.graph
    boxes = [_node_box(tensor.node) for tensor in graph.inputs]
    makers = {tensor: box.key for tensor, box in zip(graph.inputs, boxes)}
    links, text = [], []
    for number, launch in enumerate(plan.launches):
        key, inside = f"kernel {number}", set(launch.nodes)
        reads = (storage_of(x) for node in launch.nodes for x in node.inputs if x.node not in inside)
        links += [Link(maker, key) for maker in dict.fromkeys(makers[x] for x in reads if x in makers)]
        makers |= {tensor: key for node in launch.nodes for tensor in node.outputs if tensor not in makers}
        operators = " ".join(node.op for node in launch.nodes if node.kind is not Kind.VIEW) or launch.nodes[-1].op
        lines = (
            clipped(f"kernel {number}: {launch.origins[0]}", _COLUMNS),
            *textwrap.wrap(operators, _COLUMNS, max_lines=2, placeholder=" …"),
            clipped(_type(launch.nodes[-1].output), _COLUMNS + 8),
            *_layouts(launch.nodes),
        )
        text.append(f"kernel {number}: {', '.join(launch.origins)}")
        colour = _COLOURS[next((kind for kind in _PRECEDENCE if any(n.kind is kind for n in launch.nodes)), None)]
        boxes.append(
            Box(key, lines, colour, "\n".join([text[-1], *(f"{n.op} {n.output.type_text}" for n in launch.nodes)]))
        )
    results = [(name, makers[storage_of(tensor)]) for name, tensor in zip(graph.output_names, graph.outputs)]
    note = "Each box is one fused group, in the order that they run. Hover for all its operators."
    return _diagram(boxes, links, results, note).view("Kernels", "\n".join(text))


def _graph_diagram(graph: Dag, before: Dag | None = None) -> Diagram:
    """Constants are listed in the nodes that read them."""
    old = set(map(_signature, before.nodes)) if before else None
    results = {tensor.node for tensor in graph.outputs}
    nodes = [node for node in graph.nodes if node.op != "constant" or node in results]
    boxes = [_node_box(node, old is not None and _signature(node) not in old) for node in nodes]
    links = [Link(_key(x.node), _key(node)) for node in nodes for x in node.inputs if x.op != "constant"]
    ends = [(name, _key(tensor.node)) for name, tensor in zip(graph.output_names, graph.outputs)]
    return _diagram(boxes or [Box("", ("no nodes",), None)], list(dict.fromkeys(links)), ends, "")


def _diagram(boxes: list[Box], links: list[Link], results: Sequence[tuple[str, str]], note: str) -> Diagram:
    for number, (name, maker) in enumerate(results):
        boxes.append(Box(f"output {number}", (clipped(f"output {name}", _COLUMNS),), palette.GREY, name))
        links.append(Link(maker, boxes[-1].key))
    if len(boxes) > _MOST_BOXES:
        note = f"{note} Only the first {_MOST_BOXES} of {len(boxes)} boxes are drawn.".strip()
    kept = {box.key for box in boxes[:_MOST_BOXES]}
    return Diagram(boxes[:_MOST_BOXES], [link for link in links if link.target in kept], _LEGEND, note, folds=True)


def _node_box(node: Node, is_marked: bool = False) -> Box:
    weights = [x for x in node.inputs if x.op == "constant" and x.ndim > 1]
    heading = node.name if node.name.startswith(node.op) and "." not in node.name else f"{node.op}: {node.origins[0]}"
    lines = (
        clipped(heading, _COLUMNS),
        clipped(", ".join(map(_type, node.outputs)), _COLUMNS + 8),
        *(clipped(f"with {_type(x)}", _COLUMNS + 8) for x in weights[:1]),
        *_layouts([node]),
    )
    attributes = (clipped(f"{key}={value}", 80) for key, value in node.attributes.items() if key != "value")
    tip = "\n".join([f"{node.name} = {node.op}({', '.join(x.name for x in node.inputs)})", *attributes])
    return Box(_key(node), lines, _COLOURS[node.kind], tip, is_marked)


def _layouts(nodes: Iterable[Node]) -> list[str]:
    """The order of the axes of each convolution's result."""
    names = []
    for node in nodes:
        axes = node.attributes.get("result", ()) if node.op == "contract" else ()
        if node.op == "conv" or {"n", "co"} <= set(axes):
            names.append("nchw" if node.op == "conv" else "blocked" if "co_block" in axes else "nhwc")
    return [f"layout {name}" for name in dict.fromkeys(names)]


def _type(tensor: Tensor) -> str:
    return tensor.type_text.replace(", ", "×").replace("float", "f")


def _key(node: Node) -> str:
    return f"node {node.name}"


def _signature(node: Node) -> Hashable:
    """What a node keeps through a pass that leaves it alone. Its name may change."""
    types = tuple(tensor.type_text for tensor in (*node.inputs, *node.outputs))
    return node.op, () if node.op == "constant" else node.origins, types
