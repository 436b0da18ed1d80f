"""A whole module as one graph, through `torch.export`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from polyc.errors import UnsupportedError
from polyc.frontend.torch.importer import Importer, decompositions, is_size
from polyc.frontend.torch.memory import as_array
from polyc.frontend.torch.registry import converter_for, type_of
from polyc.graph.dag import Dag


def fill_graph(
    graph: Dag, module: Any, args: Sequence[Any], keywords: Mapping[str, Any], dynamic_shapes: Any = None
) -> None:
    """Fill an empty graph. The tensors among the arguments are its inputs, and the weights are copied."""
    program = _exported(module, args, keywords, dynamic_shapes)
    signature, importer = program.graph_signature, Importer(graph)
    for spec in signature.output_specs:
        if spec.kind is not OutputKind.USER_OUTPUT:
            raise UnsupportedError(f"the module changes {spec.target}, and a graph has no side effects")
    weights = {**program.state_dict, **program.constants}
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), signature.input_specs):
        if spec.kind is not InputKind.USER_INPUT and node.users:
            type_of(weights[spec.target])
            importer.values[node] = graph.constant(as_array(weights[spec.target]), spec.target)
        elif spec.kind is InputKind.USER_INPUT and isinstance(node.meta["val"], torch.Tensor):
            dtype, extents = type_of(node.meta["val"])
            importer.values[node] = graph.input(node.name, extents, dtype)
    _convert_all(importer, program.graph)
    for node in program.graph.output_node().args[0]:
        if node is not None and node not in importer.values:
            raise UnsupportedError(f"the result {node} is not a tensor")
        graph.output(*([] if node is None else [importer.values[node]]))
    graph.drop_dead_nodes()


def _exported(module: Any, args: Sequence[Any], keywords: Mapping[str, Any], dynamic_shapes: Any) -> Any:
    if not isinstance(module, torch.nn.Module | torch.export.ExportedProgram):
        raise TypeError(f"expected a torch.nn.Module or an ExportedProgram, not {type(module).__name__}")
    with torch.no_grad():
        if isinstance(module, torch.nn.Module):
            try:
                module = torch.export.export(module, tuple(args), dict(keywords), dynamic_shapes=dynamic_shapes)
            except torch.fx.experimental.symbolic_shapes.GuardOnDataDependentSymNode as error:
                raise UnsupportedError("the module branches on the values of tensors; use torch.compile") from error
        return module.run_decompositions(decompositions(torch.export.default_decompositions()))


def _convert_all(importer: Importer, source: torch.fx.Graph) -> None:
    """One error lists all that is unsupported."""
    lacking: dict[str, None] = {}
    for node in source.nodes:
        if node.op != "call_function" or is_size(node) or node.target is torch.ops.aten._assert_tensor_metadata.default:
            continue
        try:
            if all(is_size(x) or x in importer.values for x in node.all_input_nodes) or not lacking:
                importer.convert(node)
            elif isinstance(node.target, torch._ops.OpOverload) and not converter_for(node.target):
                lacking[str(node.target)] = None
        except UnsupportedError as error:
            lacking[error.cause] = None
    if lacking:
        raise UnsupportedError(f"unsupported operators: {', '.join(lacking)}")
