"""Graphs whose shapes depend on the values of their inputs. They are specialized at the call.

Importing such a model is a dialogue. The importer asks for the value of a tensor; the part of the model that computes
it is run on the call's inputs; and the import goes on with the answer. The questions and answers form a decision tree,
with a whole graph at each leaf. A later call walks down the tree, and imports again only where it falls off.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from polyc.api.graph import Graph
from polyc.api.models.model import Model, ModelKernel, Part
from polyc.api.models.profiles import Profile
from polyc.driver.topology import thread_count
from polyc.errors import PolycError, UnsupportedError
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


@dataclass
class _Tree:
    """`prepare` makes a graph callable. The root has one branch, under the key None."""

    graph: StagedGraph
    prepare: Callable[[Any], Runner]
    root: dict[Hashable, _Question | Runner] = field(default_factory=dict)
    #: How many compilations went into the branches that were dropped.
    dropped_compilations: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def walk(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[tuple[Runner, list[np.ndarray]]]:
        """Each runner on a call's way, with its inputs. The last gives the result, and has not been run yet."""
        arrays = self.graph.arguments(inputs, named)
        walk = _Walk(self, arrays)
        run = walk.leaf()
        if run is None:
            with self.lock:
                walk = _Walk(self, arrays)
                graph = self.graph.source.build(Graph(self.graph.name), walk)
                run = walk.grow(lambda: self.prepare(graph))
        return [*walk.asked, (run, walk.arrays)]


def _compilations(branch: _Question | Runner) -> int:
    if isinstance(branch, _Question):
        return sum(map(_compilations, [branch.run, *branch.branches.values()]))
    return branch.compilations if isinstance(branch, Model) else 0


class _Walk:
    """One call's way down the tree. As the importer's oracle, it adds the questions that the tree lacks."""

    def __init__(self, tree: _Tree, arrays: Sequence[np.ndarray]) -> None:
        self.tree = tree
        self.branches: dict[Hashable, Any] = tree.root
        self.key: Hashable = None
        self.arrays = list(arrays)
        self.asked: list[tuple[Runner, list[np.ndarray]]] = []

    def leaf(self) -> Runner | None:
        while isinstance(found := self.branches.get(self.key), _Question):
            self._answer(found)
        return found

    def grow(self, make: Callable[[], Any]) -> Any:
        if self.key not in self.branches:
            if len(self.branches) >= _MAX_ANSWERS:
                self.tree.dropped_compilations += _compilations(self.branches.pop(next(iter(self.branches))))
            self.branches[self.key] = make()
        return self.branches[self.key]

    def value(self, question: Dag) -> np.ndarray:
        return self._answer(self.grow(lambda: _Question(self._runner(question), False)))

    def count(self, question: Dag, graph: Dag) -> Expr:
        self._answer(self.grow(lambda: _Question(self._runner(question), True)))
        name = f"_count{len(graph.inputs)}"
        return graph.input(f"{name}_carrier", [name], "bool").extents[0]

    def _answer(self, question: _Question) -> np.ndarray:
        self.asked.append((question.run, list(self.arrays)))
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
        return self.tree.prepare(question) if reads_data else _by_shapes(question)


def _by_shapes(question: Graph) -> Runner:
    """For a question that reads only the sizes of its inputs. NumPy's evaluation is too slow to repeat at each call."""

    @lru_cache(_MAX_ANSWERS)
    def answer(*given: tuple[int, ...]) -> Any:
        return question.evaluate(*(np.empty(shape, x.dtype.numpy) for shape, x in zip(given, question.inputs)))

    return lambda *arrays: answer(*(array.shape for array in arrays))


class StagedModel(Model):
    """It compiles a model for each combination of the values that shapes depend on.

    Its parts are those of the last call: the ones that gave the values, and then the whole graph at those values.
    """

    def __init__(self, graph: StagedGraph, compile_part: Callable[[Any], Model], threads: int | None) -> None:
        self._recipe = graph, compile_part, threads
        self.graph = graph
        self.threads = thread_count(threads)
        # A graph of its own, since calls are counted for their random numbers.
        self._tree = _Tree(StagedGraph(graph.source, graph.name, graph.reason), compile_part)
        self._latest: list[Model] = []

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        model, arrays = self._stages(args, named)[-1]
        return model(*arrays)

    @property
    def parts(self) -> tuple[Part, ...]:
        return tuple(part for model in self._latest for part in model.parts)

    @property
    def kernels(self) -> tuple[ModelKernel, ...]:
        if not self._latest:
            raise PolycError(f"the model has no kernels until it is called: its shapes depend on {self.graph.reason}")
        return super().kernels

    @property
    def compilations(self) -> int:
        with self._tree.lock:
            return self._tree.dropped_compilations + sum(map(_compilations, self._tree.root.values()))

    def profile(self, /, *args: Any, **named: Any) -> Profile:
        if not args and not named:
            raise PolycError(f"the model's shapes depend on {self.graph.reason}, so pass it inputs to profile")
        return Profile(tuple(row for model, arrays in self._stages(args, named) for row in model.profile(*arrays)))

    def __repr__(self) -> str:
        return f"<Model {self.graph.name}, specialized at the call to {self.graph.reason}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return StagedModel, self._recipe

    def _stages(self, args: Sequence[Any], named: dict[str, Any]) -> list[tuple[Model, list[np.ndarray]]]:
        stages = [(run, arrays) for run, arrays in self._tree.walk(args, named) if isinstance(run, Model)]
        self._latest = [model for model, _ in stages]
        return stages

    def _lacks(self, method: str) -> UnsupportedError:
        return self.graph.lacks(method)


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
        run, arrays = _Tree(self, lambda graph: graph.evaluate).walk(inputs, named)[-1]
        return run(*arrays)

    @property
    def nodes(self) -> NoReturn:
        raise self.lacks("nodes")

    @property
    def outputs(self) -> NoReturn:
        raise self.lacks("outputs")

    def lacks(self, name: str) -> UnsupportedError:
        """The error for something that only a graph of fixed shapes has."""
        return _NotUntilCalled(
            f"this model has no fixed `{name}`, since its shapes depend on {self.reason}; "
            "fix those with from_onnx(..., constants={...}) or from_onnx(..., shapes={...})"
        )

    def __repr__(self) -> str:
        return f"<graph {self.name}, specialized at the call to {self.reason}>"


class _NotUntilCalled(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr(graph, "nodes")` tells the two kinds of graph apart."""
