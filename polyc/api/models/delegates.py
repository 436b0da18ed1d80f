"""Other engines that a model may hand parts of its graph to. None is used unless `compile` is asked to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.api.graph import Graph
from polyc.deferred import deferred
from polyc.errors import UnsupportedError
from polyc.extras import require
from polyc.graph.dag import Node
from polyc.ir import DType

onnx_writer = deferred("polyc.frontend.onnx.writer")

Runner = Callable[..., Sequence[np.ndarray]]


class Delegate(ABC):
    """An engine. `name` is what a model's report calls it."""

    name: str

    @abstractmethod
    def takes(self, node: Node) -> bool:
        """Should it run this node? The first delegate that says so gets it."""

    @abstractmethod
    def prepare(self, graph: Graph, threads: int) -> Runner:
        """A function from the inputs of a graph of such nodes to its outputs. It may not change its inputs."""


class Blas(Delegate):
    """Matrix products of float32 and float64, by the BLAS that NumPy was built with, on the threads that it chooses."""

    name = "blas"

    def takes(self, node: Node) -> bool:
        return node.op == "matmul" and node.output.dtype in (DType.FLOAT32, DType.FLOAT64)

    def prepare(self, graph: Graph, threads: int) -> Runner:
        constants = {node.output: node.output.array for node in graph.nodes if node.op == "constant"}
        products = [node for node in graph.nodes if node.op == "matmul"]

        def run(*arrays: np.ndarray) -> list[np.ndarray]:
            values: dict[Any, Any] = constants | dict(zip(graph.inputs, arrays))
            for node in products:
                values[node.output] = np.matmul(*(values[x] for x in node.inputs))
            return [values[x] for x in graph.outputs]

        return run


@dataclass
class OnnxRuntime(Delegate):
    """The usual float32 layers; or with `foreign`, just the ONNX operators that polyc lacks."""

    foreign: bool
    name = "onnxruntime"

    def takes(self, node: Node) -> bool:
        return node.op == "foreign" if self.foreign else _writer().spelling(node) is not None

    def prepare(self, graph: Graph, threads: int) -> Runner:
        runtime, model = require("onnxruntime"), _writer().write(graph)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        # Idle workers would spin on the cores that the next part needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no closer base
            raise UnsupportedError(f"ONNX Runtime refuses its part of the model: {error}") from error
        names = [value.name for value in model.graph.input]
        return lambda *arrays: session.run(None, dict(zip(names, arrays)))


def _writer() -> Any:
    require("onnx")
    return onnx_writer


_NAMED: dict[str, tuple[Delegate, ...]] = {
    "blas": (Blas(),),
    "onnxruntime": (OnnxRuntime(foreign=True), OnnxRuntime(foreign=False)),
    "onnxruntime-fallback": (OnnxRuntime(foreign=True),),
}


def resolve(delegates: Sequence[str | Delegate]) -> list[Delegate]:
    engines = []
    for item in delegates:
        if isinstance(item, Delegate):
            engines.append(item)
        elif item in _NAMED:
            engines += _NAMED[item]
        else:
            raise ValueError(f"{item!r} is neither a polyc.Delegate nor one of {', '.join(map(repr, _NAMED))}")
    return engines
