"""Graphs from other frameworks. Each needs an extra, which is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from polyc.api.graph import Graph
from polyc.api.models.staged import StagedGraph
from polyc.deferred import deferred
from polyc.extras import require

jax_frontend = deferred("polyc.frontend.jax")
onnx_frontend = deferred("polyc.frontend.onnx")
tflite_frontend = deferred("polyc.frontend.tflite")
torch_frontend = deferred("polyc.frontend.torch")


def from_onnx(
    model: Any,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    constants: Mapping[str, Any] | None = None,
    keep_unsupported: bool = False,
) -> Any:
    """The `Graph` of an ONNX model, given as a path or an `onnx.ModelProto`.

    `shapes` replaces the declared shapes of some inputs, and `constants` turns inputs into constants. If a shape inside
    the model still depends on the value of an input, the graph is specialized at each call, and has no `nodes`.
    With `keep_unsupported`, operators that polyc lacks stay in the graph, for a delegate to run.
    """
    require("onnx")
    source = onnx_frontend.Source(*onnx_frontend.read_model(model), shapes or {}, constants or {}, keep_unsupported)
    name = source.model.graph.name or "model"
    try:
        return source.build(Graph(name))
    except onnx_frontend.Undecided as undecided:
        return StagedGraph(source, name, f"the value of {undecided.args[0].name}")


def from_tflite(
    model: str | os.PathLike[str] | bytes,
    *,
    signature: str | None = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
) -> Graph:
    """The `Graph` of a TFLite model, given as a path or as the bytes of a file.

    `signature` chooses among the model's entry points, by default the first. `shapes` replaces the declared shapes of
    some inputs.
    """
    require("ai_edge_litert", "tflite")
    return tflite_frontend.import_signature(Graph, tflite_frontend.read_model(model), signature, shapes or {})


def from_jax(function: Callable[..., Any], /, *example_args: Any) -> Graph:
    """The `Graph` of a JAX function on arguments like these. It is called with the same pytrees, and returns them.

    The arrays and numbers among the arguments become inputs, and a copy of each array that it closes over a constant.
    """
    require("jax")
    graph = Graph(getattr(function, "__name__", type(function).__name__).strip("<>"))
    jax_frontend.fill_graph(graph, function, example_args)
    return graph


def from_torch(module: Any, /, *example_args: Any, dynamic_shapes: Any = None, **example_keywords: Any) -> Graph:
    """The `Graph` of a `torch.nn.Module` on arguments like these, or of a `torch.export.ExportedProgram`.

    The tensors among the arguments become inputs, and a copy of each weight a constant. `dynamic_shapes` is
    `torch.export.export`'s, and gives symbolic sizes.
    """
    require("torch")
    graph = Graph(type(module).__name__)
    torch_frontend.fill_graph(graph, module, example_args, example_keywords, dynamic_shapes)
    return graph
