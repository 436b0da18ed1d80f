"""ONNX nodes that polyc has no converter for, kept in the graph for a delegate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import NodeProto, numpy_helper, shape_inference

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx import schemas
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import qualified
from polyc.graph import partition, shapes  # noqa: F401 - partition declares the operator
from polyc.graph.dag import Dag, Tensor


@dataclass(frozen=True)
class ForeignNode:
    """A serialized NodeProto, and the operator sets that give it its meaning."""

    proto: bytes
    opsets: tuple[tuple[str, int], ...]


def keep(
    graph: Dag, node: NodeProto, inputs: Sequence[Any], opsets: schemas.Opsets, declared: Mapping[str, Any]
) -> Any:
    """The types of its results come from ONNX's inference, or else from what the model declares."""
    operator, given = qualified(node.domain, node.op_type), [x for x in inputs if x is not None]
    if not all(isinstance(x, Tensor) for x in given) or any(a.HasField("g") or a.ref_attr_name for a in node.attribute):
        raise UnsupportedError(f"unsupported operators: {operator}")
    operands = dict(zip(filter(None, node.input), given))
    inferred, schema = {}, schemas.schema_of(node, opsets)
    if schema is not None:
        types = {name: schemas.type_proto(x) for name, x in operands.items()}
        data = {name: numpy_helper.from_array(x.array) for name, x in operands.items() if x.array is not None}
        try:
            inferred = shape_inference.infer_node_outputs(schema, node, types, data)
        except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidModelError(str(error)) from error
    sizes = {shapes.describe(size): size for x in (*graph.inputs, *given) for size in x.extents}
    results = [
        _complete(inferred.get(name), sizes) or _complete(declared.get(name), sizes) for name in node.output if name
    ]
    if None in results:
        raise UnsupportedError(f"{operator}, with results whose shapes are not known before it runs")
    source = ForeignNode(node.SerializeToString(), tuple(opsets.items()))
    outputs = iter(graph.apply("foreign", *given, operator=operator, types=results, source=source))
    return [next(outputs) if name else None for name in node.output]


def _complete(found: onnx.TypeProto | None, sizes: Mapping[str, Any]) -> tuple[Any, list[Any]] | None:
    if found is None or not found.tensor_type.HasField("shape"):
        return None
    shape = [d.dim_value if d.HasField("dim_value") else sizes.get(d.dim_param) for d in found.tensor_type.shape.dim]
    return None if None in shape else (dtype_of(found.tensor_type.elem_type), shape)
