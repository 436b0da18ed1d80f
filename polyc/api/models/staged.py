"""Graphs whose shapes depend on the values of their inputs. They are specialized at the call.

Importing such a model is a dialogue. The importer asks for the value of a tensor; the part of the model that computes
it is run on the call's inputs; and the import goes on with the answer. The questions and answers form a decision tree,
with a whole graph at each leaf. A later call walks down the tree, and imports again only where it falls off.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from polyc.api.graph import Graph
from polyc.api.models.model import compile as compile_graph
from polyc.errors import UnsupportedError
from polyc.graph.arguments import input_arrays
from polyc.graph.dag import Dag
from polyc.graph.evaluation import bind_sizes
from polyc.ir import Expr

Runner = Callable[..., Any]

#: The answers kept for one question. The oldest is dropped first.
_MAX_ANSWERS = 64


@dataclass
class _Question:
    """A count becomes a symbolic size, so all its values share one branch. An unused input carries it."""

    run: Runner
    is_count: bool
    branches: dict[Hashable, _Question | Runner] = field(default_factory=dict)


class _Walk:
    """One call's way down the tree. As the importer's oracle, it adds the questions that the tree lacks."""

    def __init__(
        self, root: dict[Hashable, Any], arrays: Sequence[np.ndarray], prepare: Callable[[Any], Runner]
    ) -> None:
        self.branches: dict[Hashable, Any] = root
        self.key: Hashable = None
        self.arrays = list(arrays)
        self.prepare = prepare

    def leaf(self) -> Runner | None:
        while isinstance(found := self.branches.get(self.key), _Question):
            self._answer(found)
        return found

    def grow(self, make: Callable[[], Any]) -> Any:
        if self.key not in self.branches:
            if len(self.branches) >= _MAX_ANSWERS:
                del self.branches[next(iter(self.branches))]
            self.branches[self.key] = make()
        return self.branches[self.key]

    def value(self, question: Dag) -> np.ndarray:
        return self._answer(self.grow(lambda: _Question(self._runner(question), False)))

    def count(self, question: Dag, graph: Dag) -> Expr:
        self._answer(self.grow(lambda: _Question(self._runner(question), True)))
        name = f"_count{len(graph.inputs)}"
        return graph.input(f"{name}_carrier", [name], "bool").extents[0]

    def _answer(self, question: _Question) -> np.ndarray:
        answer = np.array(question.run(*self.arrays))
        self.branches, self.key = question.branches, None if question.is_count else (answer.shape, answer.tobytes())
        if question.is_count:
            self.arrays.append(np.zeros(answer.item(), bool))
        return answer

    def _runner(self, question: Any) -> Runner:
        (output,) = question.outputs
        if output in question.inputs:
            position = question.inputs.index(output)
            return lambda *arrays: arrays[position]
        reads_data = any(tensor.op == "input" for node in question.nodes for tensor in node.inputs)
        return self.prepare(question) if reads_data else question.evaluate


class StagedModel:
    """Called like a `Model`. It compiles one for each combination of the values that shapes depend on."""

    def __init__(self, graph: StagedGraph, prepare: Callable[[Any], Runner]) -> None:
        self.graph = graph
        self._prepare = prepare
        self._root: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        arrays = self.graph.arguments(inputs, named)
        walk = _Walk(self._root, arrays, self._prepare)
        run = walk.leaf()
        if run is None:
            with self._lock:
                walk = _Walk(self._root, arrays, self._prepare)
                graph = self.graph.source.build(Graph(self.graph.name), walk)
                run = walk.grow(lambda: self._prepare(graph))
        return run(*walk.arrays)

    def __reduce__(self) -> Any:
        return StagedModel, (self.graph, self._prepare)

    def __getattr__(self, name: str) -> Any:
        raise _lacks(name, self.graph)


class StagedGraph:
    """What `from_onnx` gives when a shape depends on the call. It can be evaluated and compiled, but has no nodes."""

    def __init__(self, source: Any, name: str, reason: str) -> None:
        self.source = source
        self.name = name
        self.reason = reason
        self._signature = source.declare_inputs(Graph(name))
        self.inputs = self._signature.inputs
        self.output_names = [value.name for value in source.model.graph.output]

    def arguments(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[np.ndarray]:
        arrays = input_arrays(self._signature, inputs, named)
        bind_sizes(self._signature, [array.shape for array in arrays])
        return arrays

    def evaluate(self, /, *inputs: Any, **named: Any) -> Any:
        """The reference result, by NumPy."""
        return StagedModel(self, lambda graph: graph.evaluate)(*inputs, **named)

    def __polyc_compile__(self, **options: Any) -> StagedModel:
        if any(options.pop(key) for key in ("groups", "layouts", "machine")):
            raise _lacks("nodes", self)
        return StagedModel(self, partial(compile_graph, **options))

    def __repr__(self) -> str:
        return f"<graph {self.name}, specialized at the call to {self.reason}>"

    def __getattr__(self, name: str) -> Any:
        raise _lacks(name, self)


class _NotUntilCalled(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` and `pickle` work."""


def _lacks(name: str, graph: StagedGraph) -> Exception:
    if name.startswith("_"):
        return AttributeError(name)
    return _NotUntilCalled(
        f"this model has no fixed `{name}`, since its shapes depend on {graph.reason}; "
        "fix those with from_onnx(..., constants={...}) or from_onnx(..., shapes={...})"
    )
