"""Models that run in several engines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyc.api.graph import Graph, optimize
from polyc.api.models.delegates import Delegate, resolve
from polyc.api.models.model import Model, Part
from polyc.api.models.profiles import KernelProfile, Profile, delegate_row, ones
from polyc.call.timing import measure
from polyc.driver import calibration
from polyc.driver.topology import thread_count
from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.arguments import input_arrays, results
from polyc.graph.cost import Costs
from polyc.graph.evaluation import bind_sizes
from polyc.graph.partition import Piece, cut
from polyc.ir import Var


class PartitionedModel(Model):
    """Each part is a run of nodes that one engine takes."""

    def __init__(
        self, graph: Graph, delegates: Sequence[str | Delegate], compile_part: Callable[..., Any], threads: int | None
    ) -> None:
        self._recipe = graph, delegates, compile_part, threads
        self.graph, engines = optimize(graph, ["fold_constants"]), resolve(delegates)
        self.threads = thread_count(threads)
        self._sizes = [*dict.fromkeys(size for x in graph.inputs for size in x.extents if isinstance(size, Var))]
        self._latest_shapes: list[Any] | None = None if self._sizes else [x.shape for x in graph.inputs]
        self._pieces = cut(self.graph, lambda node: next((engine for engine in engines if engine.takes(node)), None))
        self._parts = tuple(self._prepared(piece, compile_part) for piece in self._pieces)
        last_reader = {x: piece for piece in self._pieces for x in piece.inputs if x not in self.graph.outputs}
        self._finished = [[x for x in piece.inputs if last_reader.get(x) is piece] for piece in self._pieces]

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return self._run(input_arrays(self.graph, args, named))

    @property
    def parts(self) -> tuple[Part, ...]:
        return self._parts

    def profile(self, /, *args: Any, **named: Any) -> Profile:
        if not args and not named:
            args = ones(self.graph, self._latest_shapes)
        arrays = input_arrays(self.graph, args, named)
        costs = Costs(calibration.machine(self.threads), bind_sizes(self.graph, [array.shape for array in arrays]))
        rows: list[KernelProfile] = []

        def time_part(piece: Piece, part: Part, inputs: Sequence[np.ndarray]) -> None:
            if isinstance(part.run, Model):
                rows.extend(part.run.profile(*inputs))
            else:
                seconds = measure(lambda: part.run(*inputs), reset=lambda: None).median
                rows.append(delegate_row(part.engine, part.nodes, piece, seconds, costs))

        self._run(arrays, time_part)
        return Profile(tuple(rows))

    def __repr__(self) -> str:
        return f"<Model {self.graph.name}: {len(self.parts)} parts>"

    def __reduce__(self) -> tuple[Any, ...]:
        return PartitionedModel, self._recipe

    def _run(self, arrays: Sequence[np.ndarray], before_part: Callable[..., None] | None = None) -> Any:
        input_shapes = [array.shape for array in arrays]
        sizes, values = bind_sizes(self.graph, input_shapes), dict(zip(self.graph.inputs, arrays))
        self._latest_shapes = input_shapes
        carriers = [np.empty((sizes[size.name], 0), bool) for size in self._sizes]
        for piece, part, finished in zip(self._pieces, self.parts, self._finished):
            inputs = [values[x] for x in piece.inputs] + ([] if piece.engine else carriers)
            if before_part is not None:
                before_part(piece, part, inputs)
            found = part.run(*inputs)
            for x, array in zip(piece.outputs, found if isinstance(found, tuple | list) else [found], strict=True):
                values[x] = array = np.asarray(array)
                if (array.dtype, array.shape) != (x.dtype.numpy, shapes.resolve(x.extents, sizes)):
                    raise ShapeError(f"{part.engine} gave {array.dtype}{array.shape} for {x.name}, a {x.type_text}")
            for x in finished:
                del values[x]
        outputs = self.graph.outputs
        is_fresh = [x.node.kind is not None and x not in outputs[:n] for n, x in enumerate(outputs)]
        return results(
            self.graph,
            [values[x] if fresh else np.array(values.get(x, x.array)) for x, fresh in zip(outputs, is_fresh)],
        )

    def _prepared(self, piece: Piece, compile_part: Callable[..., Any]) -> Part:
        names = tuple(dict.fromkeys(name for node in piece.nodes for name in node.origins))
        graph = Graph(self.graph.name)
        if piece.engine is None:
            return Part("polyc", names, compile_part(piece.fill(graph, self._sizes)))
        return Part(piece.engine.name, names, piece.engine.prepare(piece.fill(graph), self.threads))
