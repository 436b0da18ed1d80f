"""Operator graphs: building, tracing and optimizing them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from polyc.api.pictures.drawable import Drawable
from polyc.deferred import deferred
from polyc.driver.lock import compiling
from polyc.driver.topology import detect
from polyc.errors import UnsupportedError
from polyc.frontend.trace import record
from polyc.graph.arguments import input_arrays, results
from polyc.graph.dag import Dag
from polyc.graph.evaluation import evaluate
from polyc.graph.passes import OPTIMIZATION, Settings, one_by_one, run_passes
from polyc.graph.passes.engine import Rule
from polyc.graph.text import graph_text
from polyc.graph.verifier import verify
from polyc.ir import FloatMode

if TYPE_CHECKING:
    import networkx as nx
else:  # serving a model from the cache should not pay for it
    nx = deferred("networkx")


class Graph(Dag, Drawable):
    """A pure computation on tensors. Build it with `input`, `constant`, `polyc.ops` and `output`."""

    _gallery = "graph"

    def evaluate(self, /, *args: Any, **named: Any) -> Any:
        """The reference result, by NumPy: one array, or a tuple for several outputs."""
        return results(self, evaluate(self, input_arrays(self, args, named)))

    def verify(self) -> None:
        """Check the graph's structure, and each node's types against its operator's rule."""
        verify(self, infer=True)

    def to_networkx(self) -> nx.DiGraph:
        """A vertex for each node, by name, and an edge from each to its readers."""
        result = nx.DiGraph(name=self.name)
        outputs = {tensor.node for tensor in self.outputs}
        for node in self.nodes:
            types = {"shape": node.output.shape, "dtype": str(node.output.dtype)}
            result.add_node(node.name, op=node.op, node=node, is_output=node in outputs, **types)
            result.add_edges_from((tensor.node.name, node.name) for tensor in node.inputs)
        return result

    def __str__(self) -> str:
        return graph_text(self)

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {len(self.nodes)} nodes>"


def trace(function: Callable[..., Any], *example_args: Any) -> Graph:
    """The graph of a NumPy function, at the shapes and types of the examples.

    Arrays and numbers become inputs. But if the function needs the value of an integer, as an axis or a count, all
    Python integers are fixed, as other arguments are, and the graph does not take them.
    """
    name = getattr(function, "__name__", "graph").strip("<>")
    try:
        record(graph := Graph(name), function, example_args)
    except (UnsupportedError, TypeError):
        if not any(type(example) is int for example in example_args):
            raise
        record(graph := Graph(name), function, example_args, fix_integers=True)
    return graph


def optimize(
    graph: Graph, passes: Iterable[str | Rule] | None = None, *, strict: bool = False, fastmath: bool = False
) -> Graph:
    """A new graph after the passes, given by name or as rewrites. With `strict`, no rounding changes."""
    if not isinstance(graph, Dag):
        raise TypeError(f"expected a Graph, not {type(graph).__name__}")
    mode = FloatMode.of(strict, fastmath)
    with compiling():
        if passes is None:
            return run_passes(graph, OPTIMIZATION, Settings(mode))
        return run_passes(graph, [*one_by_one(passes), ("dce",)], Settings(mode, detect(None)))
