"""Cutting a graph into parts, each for one engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.ops import Inference, Kind, Lazy, Lowering, primitive
from polyc.graph.shapes import extents
from polyc.ir import Buffer, Var

G = TypeVar("G", bound=Dag)


@dataclass
class Piece:
    """Nodes that one engine runs in one go. `inputs` and `outputs` are tensors of the whole graph."""

    engine: Any
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def fill(self, graph: G, sizes: Sequence[Var] = ()) -> G:
        """Copy it into an empty graph, with its constants. Each of `sizes` adds an input of shape [size, 0]."""
        copies = {x: graph.input(x.name, x.extents, x.dtype) for x in self.inputs}
        for size in sizes:
            graph.input(f"size {size.name}", [size, 0], "bool")

        def copy(x: Tensor) -> Tensor:
            if x not in copies:
                copies[x] = graph.constant(x.array, x.name)
            return copies[x]

        for node in self.nodes:
            inputs = [*map(copy, node.inputs)]
            with graph.named(*node.origins):
                graph.apply(node.op, *inputs, name=node.name, **node.attributes)
            copies.update(zip(node.outputs, graph.nodes[-1].outputs))
        graph.output(*map(copy, self.outputs))
        return graph


def cut(graph: Dag, engine_of: Callable[[Node], Any]) -> list[Piece]:
    """The pieces, in an order that they can run in. A node joins the earliest piece of its engine that it can."""
    pieces: list[Piece] = []
    place: dict[Node, int] = {}
    for node in graph.live_nodes():
        if node.kind is not None:
            engine, after = engine_of(node), max((place.get(x.node, 0) for x in node.inputs), default=0)
            place[node] = next((n for n in range(after, len(pieces)) if pieces[n].engine is engine), len(pieces))
            if place[node] == len(pieces):
                pieces.append(Piece(engine))
            pieces[place[node]].nodes.append(node)
    wanted = set(graph.outputs)
    for number, piece in reversed(list(enumerate(pieces))):
        piece.outputs = [x for node in piece.nodes for x in node.outputs if x in wanted]
        read = dict.fromkeys(x for node in piece.nodes for x in node.inputs)
        piece.inputs = [x for x in read if x.array is None and place.get(x.node) != number]
        wanted.update(piece.inputs)
    return pieces


def _refuse(*arrays: Any, operator: str, **attributes: Any) -> Any:
    raise UnsupportedError(f"{operator} needs a delegate, as in polyc.compile(graph, delegates=['onnxruntime'])")


@primitive("foreign", Kind.OPAQUE, _refuse)
def foreign(lowering: Lowering, *inputs: Lazy, operator: str, types: Sequence[Any], source: Any) -> tuple[Lazy, ...]:
    """An operator that only a delegate can run. `types` has the (dtype, shape) of each result."""
    if not isinstance(lowering, Inference):
        _refuse(operator=operator)
    return tuple(lowering.view(Buffer("result", dtype, extents(shape))) for dtype, shape in types)
