"""Graphs from other frameworks. Each needs an extra, which is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from polyc.api.graph import Graph
from polyc.api.staged import StagedGraph
from polyc.extras import require


def from_onnx(
    model: Any,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Any:
    """The `Graph` of an ONNX model, given as a path or an `onnx.ModelProto`.

    `shapes` replaces the declared shapes of some inputs, and `constants` turns inputs into constants. If a shape inside
    the model still depends on the value of an input, the graph is specialized at each call, and has no `nodes`.
    """
    require("onnx")
    frontend = import_module("polyc.frontend.onnx")
    source = frontend.Source(*frontend.read_model(model), shapes or {}, constants or {})
    name = source.model.graph.name or "model"
    try:
        return source.build(Graph(name))
    except frontend.Undecided as undecided:
        return StagedGraph(source, name, f"the value of {undecided.args[0].name}")
