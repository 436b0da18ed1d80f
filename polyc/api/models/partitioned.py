"""Models that run in several engines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.api.graph import Graph, optimize
from polyc.api.models.delegates import Delegate, resolve
from polyc.driver.topology import thread_count
from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.arguments import input_arrays, results
from polyc.graph.evaluation import bind_sizes
from polyc.graph.partition import Piece, cut
from polyc.ir import Var


@dataclass(frozen=True)
class Part:
    """`engine` is "polyc" or a delegate's name. `run` is the `Model`, or the function that the delegate prepared."""

    engine: str
    nodes: tuple[str, ...]
    run: Callable[..., Any]


class PartitionedModel:
    """Called like a `Model`. `parts` says what runs where, in order, and printing the model shows the same."""

    def __init__(
        self, graph: Graph, delegates: Sequence[str | Delegate], compile_part: Callable[..., Any], threads: int | None
    ) -> None:
        self._recipe = graph, delegates, compile_part, threads
        self.graph, engines = optimize(graph, ["fold_constants"]), resolve(delegates)
        self._sizes = [*dict.fromkeys(size for x in graph.inputs for size in x.extents if isinstance(size, Var))]
        self._pieces = cut(self.graph, lambda node: next((engine for engine in engines if engine.takes(node)), None))
        self.parts = tuple(self._prepared(piece, compile_part, threads) for piece in self._pieces)
        last_reader = {x: piece for piece in self._pieces for x in piece.inputs if x not in self.graph.outputs}
        self._finished = [[x for x in piece.inputs if last_reader.get(x) is piece] for piece in self._pieces]

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        arrays = input_arrays(self.graph, args, named)
        sizes, values = bind_sizes(self.graph, [array.shape for array in arrays]), dict(zip(self.graph.inputs, arrays))
        carriers = [np.empty((sizes[size.name], 0), bool) for size in self._sizes]
        for piece, part, finished in zip(self._pieces, self.parts, self._finished):
            found = part.run(*(values[x] for x in piece.inputs), *(() if piece.engine else carriers))
            for x, array in zip(piece.outputs, found if isinstance(found, tuple | list) else [found], strict=True):
                values[x] = array = np.asarray(array)
                if (array.dtype, array.shape) != (x.dtype.numpy, shapes.resolve(x.extents, sizes)):
                    raise ShapeError(f"{part.engine} gave {array.dtype}{array.shape} for {x.name}, a {x.type_text}")
            for x in finished:
                del values[x]
        outputs = self.graph.outputs
        is_fresh = [x.node.kind is not None and x not in outputs[:n] for n, x in enumerate(outputs)]
        return results(
            [values[x] if fresh else np.array(values.get(x, x.array)) for x, fresh in zip(outputs, is_fresh)]
        )

    def __str__(self) -> str:
        width = max((len(part.engine) for part in self.parts), default=0)
        return "\n".join(f"{part.engine:{width}}  {', '.join(part.nodes)}" for part in self.parts)

    def __repr__(self) -> str:
        return f"<PartitionedModel {self.graph.name}: {len(self.parts)} parts>"

    def __reduce__(self) -> tuple[Any, ...]:
        return PartitionedModel, self._recipe

    def _prepared(self, piece: Piece, compile_part: Callable[..., Any], threads: int | None) -> Part:
        names, graph = (
            tuple(dict.fromkeys(name for node in piece.nodes for name in node.origins)),
            Graph(self.graph.name),
        )
        if piece.engine is None:
            return Part("polyc", names, compile_part(piece.fill(graph, self._sizes)))
        return Part(piece.engine.name, names, piece.engine.prepare(piece.fill(graph), thread_count(threads)))
