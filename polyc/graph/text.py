"""A graph as text, a line for each node."""

from __future__ import annotations

from textwrap import indent
from typing import Any

import numpy as np

from polyc.graph.dag import Dag, Node
from polyc.graph.shapes import describe
from polyc.ir import Expr

_LARGEST_PRINTED = 8


def graph_text(graph: Dag) -> str:
    inputs = ", ".join(f"{tensor.name}: {tensor.type_text}" for tensor in graph.inputs)
    lines = [f"require {describe(condition)}" for condition in graph.conditions]
    lines += [node_text(node) for node in graph.nodes if node.op != "input"]
    lines.append(f"return {', '.join(tensor.name for tensor in graph.outputs)}".rstrip())
    return f"graph {graph.name}({inputs}):\n" + indent("\n".join(lines), "    ")


def node_text(node: Node) -> str:
    results = ", ".join(f"{tensor.name}: {tensor.type_text}" for tensor in node.outputs)
    if node.op == "constant":
        return f"{results} = constant({_attribute_text(node.output.array)})"
    attributes = [f"{key}={_attribute_text(value)}" for key, value in node.attributes.items()]
    return f"{results} = {node.op}({', '.join([tensor.name for tensor in node.inputs] + attributes)})"


def _attribute_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return (
            np.array2string(value.squeeze(), separator=", ").replace("\n", "")
            if value.size <= _LARGEST_PRINTED
            else "..."
        )
    if isinstance(value, Dag):
        return "\n" + indent(graph_text(value), "    ")
    return describe(value) if isinstance(value, tuple | Expr) else repr(value)
