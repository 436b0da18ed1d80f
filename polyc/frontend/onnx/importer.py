"""From an ONNX model to a graph, node by node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, helper

from polyc.errors import InvalidModelError, PolycError, UnsupportedError
from polyc.frontend.knowledge import Knowledge, Oracle
from polyc.frontend.onnx import foreign, schemas
from polyc.frontend.onnx.converters import random
from polyc.frontend.onnx.files import NARROW, dtype_of, read_tensor
from polyc.frontend.onnx.registry import CONVERTERS, NEWEST_OPSET, Call, qualified
from polyc.frontend.onnx.stored import Narrow, stored_value
from polyc.graph.arguments import RANDOM_DRAW
from polyc.graph.dag import Dag, Tensor
from polyc.graph.shapes import Size
from polyc.source import NOWHERE, Location

G = TypeVar("G", bound=Dag)

_MAX_NESTING = 50
#: The operators that take tensors of fewer than 8 bits, or 8-bit floats.
_TAKE_NARROW = ("DequantizeLinear", "QuantizeLinear", "Cast", "CastLike", "Identity", "GatherBlockQuantized")
#: Those that only move or count the elements of their first input, and so can take its bits instead.
_MOVE_BITS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")
_COUNT_BITS = ("Shape", "Size")


@dataclass
class Source:
    """A model that has been read and found supported. It can be imported many times, and its weights are shared."""

    model: onnx.ModelProto
    folder: Path | None
    #: Shapes that replace those that the model declares for its inputs.
    shapes: Mapping[str, Sequence[Size]] = field(default_factory=dict)
    #: Values for inputs, which then are constants of the graph.
    constants: Mapping[str, Any] = field(default_factory=dict)
    #: Whether operators that polyc lacks become `foreign` nodes.
    keep_unsupported: bool = False

    def __post_init__(self) -> None:
        schemas.check_support(self.model, operators=not self.keep_unsupported)
        self.functions = schemas.functions_of(self.model)
        self.weights = self.initializers(self.model.graph)
        declared = {value.name: value.type.tensor_type.elem_type for value in self.model.graph.input}
        for name in {*self.shapes, *self.constants} - declared.keys():
            raise ValueError(f"the model has no input named {name!r}")
        for name, value in self.constants.items():
            self.weights[name] = np.array(value, NARROW.get(declared[name]) or dtype_of(declared[name]).numpy)
        self.inputs = [value for value in self.model.graph.input if value.name not in self.weights]
        bodies = [self.model.graph.node, *(function.node for function in self.functions.values())]
        self.is_random = any(node.op_type in random.OPERATORS for body in bodies for node in schemas.all_nodes(body))

    def initializers(self, graph: GraphProto) -> dict[str, np.ndarray]:
        dense = {tensor.name: read_tensor(tensor, self.folder) for tensor in graph.initializer}
        return dense | {tensor.values.name: read_tensor(tensor, self.folder) for tensor in graph.sparse_initializer}

    def declare_inputs(self, graph: G) -> G:
        for value in self.inputs:
            code = value.type.tensor_type.elem_type
            if not code:
                raise InvalidModelError(f"the input {value.name} has no type")
            graph.input(value.name, self._shape(value), "uint8" if code in NARROW else dtype_of(code))
        if self.is_random:
            graph.input(RANDOM_DRAW, [2], "uint64")
        return graph

    def build(self, graph: G, oracle: Oracle | None = None) -> G:
        """Fill an empty graph. Raises `Undecided` if a shape depends on the call, and there is no oracle."""
        self.declare_inputs(graph)
        scope = Scope(self, Knowledge(graph, oracle), graph, schemas.opsets_of(self.model.opset_import))
        scope.values.update(self.weights)
        for value, tensor in zip(self.inputs, graph.inputs):
            code = value.type.tensor_type.elem_type
            scope.values[value.name] = Narrow(tensor, NARROW[code]) if code in NARROW else tensor
        for node in self.model.graph.node:
            scope.convert(node)
        for value in self.model.graph.output:
            result = scope.lookup(value.name)
            result = result.bits if isinstance(result, Narrow) else result
            if not isinstance(result, Tensor):
                raise UnsupportedError(f"the output {value.name} is not a tensor of a supported type")
            graph.output(result, name=value.name)
        graph.drop_dead_nodes()
        return graph

    def _shape(self, value: onnx.ValueInfoProto) -> Sequence[Size]:
        if value.name in self.shapes:
            return self.shapes[value.name]
        if not value.type.tensor_type.HasField("shape"):
            raise UnsupportedError(f"the input {value.name} has no rank; give it with shapes={{{value.name!r}: ...}}")
        return [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _symbol(dim, value.name, axis)
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        ]


def _symbol(dim: onnx.TensorShapeProto.Dimension, input_name: str, axis: int) -> str:
    name = dim.dim_param if dim.dim_param not in ("", "?", "None", "-1") else f"{input_name}_{axis}"
    # Escapes keep distinct names distinct.
    spelled = "".join(c if c.isascii() and (c.isalnum() or c == "_") else f"_{ord(c):x}_" for c in name)
    return f"_{spelled}" if spelled[0].isdigit() else spelled


@dataclass
class Scope:
    """The names of one ONNX graph or function, and the graph that its nodes go into.

    A value is a tensor, a list of tensors (a sequence), None (an empty optional), a `Narrow` constant, or an array
    that no node has used yet. `arguments` are the attributes of the function being inlined.
    """

    source: Source
    knowledge: Knowledge
    graph: Dag
    opsets: schemas.Opsets
    parent: Scope | None = None
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    #: The name of the node that this function stands for.
    origin: str = ""
    depth: int = 0
    values: dict[str, Any] = field(default_factory=dict)

    def lookup(self, name: str) -> Any:
        if name not in self.values:
            if self.parent is None:
                raise InvalidModelError(f"{name!r} is used before it is defined")
            self.values[name] = self._captured(self.parent.lookup(name))
        elif isinstance(self.values[name], np.ndarray):
            self.values[name] = stored_value(self.graph, self.values[name], name)
        return self.values[name]

    def run(self, body: GraphProto, inputs: Sequence[Any], graph: Dag | None = None) -> list[Any]:
        """The outputs of a subgraph, whose nodes go here or into `graph`. That gets inputs for what they capture."""
        if len(inputs) != len(body.input):
            raise InvalidModelError(f"the subgraph {body.name} takes {len(body.input)} inputs, not {len(inputs)}")
        values = self.source.initializers(body) | {formal.name: x for formal, x in zip(body.input, inputs)}
        inner = replace(self, graph=graph or self.graph, parent=self, depth=self.depth + 1, values=values)
        for node in body.node:
            inner.convert(node)
        return [inner.lookup(value.name) for value in body.output]

    def convert(self, node: NodeProto) -> None:
        name = self.origin or node.name or next(filter(None, node.output), node.op_type)
        with _blamed(f"node {name} ({node.op_type})"):
            inputs = [self.lookup(operand) if operand else None for operand in node.input]
            with self.graph.named(name):
                results = self._results(node, name, inputs)
            if any(node.output[len(results) :]):
                raise InvalidModelError(f"it has {len(results)} outputs, not {len(node.output)}")
        self.values.update((output, result) for output, result in zip(node.output, results) if output)

    def _results(self, node: NodeProto, name: str, inputs: list[Any]) -> Sequence[Any]:
        given = {a.name: self.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        attributes = {key: attribute for key, attribute in given.items() if attribute is not None}
        function = self.source.functions.get((node.domain, node.op_type, node.overload))
        if function is not None:
            return self._inline(function, name, inputs, {a.name: a for a in function.attribute_proto} | attributes)
        if node.op_type in _MOVE_BITS + _COUNT_BITS and inputs and isinstance(inputs[0], Narrow):
            (result,) = self._results(node, name, [inputs[0].bits, *inputs[1:]])
            return [replace(inputs[0], bits=result) if node.op_type in _MOVE_BITS else result]
        if node.op_type not in _TAKE_NARROW:
            for narrow in (value for value in inputs if isinstance(value, Narrow)):
                raise UnsupportedError(f"the element type {narrow.dtype}")
        schema = schemas.schema_of(node, self.opsets)
        attributes = schemas.with_defaults(attributes, schema)
        if schema is not None:
            schemas.check_operands(schema, inputs, len(node.output))
        convert = CONVERTERS.get(qualified(node.domain, node.op_type))
        if convert is not None and (schema is None or schema.since_version <= NEWEST_OPSET):
            while inputs and inputs[-1] is None:
                inputs = inputs[:-1]
            version = schema.since_version if schema else 1
            call = Call(self.graph, self.knowledge, self.run, node.op_type, version, len(node.output))
            return convert(call, inputs, {key: self._attribute(value) for key, value in attributes.items()})
        if schema is None or not schemas.is_supported(node, self.opsets):
            if self.source.keep_unsupported and self.graph is self.knowledge.root:
                main = self.source.model.graph
                declared = {} if self.depth else {value.name: value.type for value in (*main.value_info, *main.output)}
                return foreign.keep(self.graph, node, inputs, self.opsets, declared)
            raise UnsupportedError(f"unsupported operators: {qualified(node.domain, node.op_type)}")
        resolved = NodeProto(op_type=node.op_type, domain=node.domain, input=node.input, output=node.output)
        for key in attributes.keys() & given.keys():
            resolved.attribute.append(attributes[key])
            resolved.attribute[-1].name = key
        body = schemas.function_body(schema, resolved, inputs, self.opsets[schema.domain])
        return self._inline(body, name, inputs, attributes)

    def _inline(
        self, function: FunctionProto, name: str, inputs: Sequence[Any], arguments: Mapping[str, AttributeProto]
    ) -> list[Any]:
        if self.depth > _MAX_NESTING:
            raise InvalidModelError(f"the function {function.name} calls itself")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        opsets = {**self.opsets, **schemas.opsets_of(function.opset_import)}
        inner = Scope(self.source, self.knowledge, self.graph, opsets, None, arguments, name, self.depth + 1, values)
        for node in function.node:
            inner.convert(node)
        # A body made for this node leaves out the outputs that the node does not have.
        return [inner.lookup(output) if output in inner.values else None for output in function.output]

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
            return read_tensor(value, self.source.folder)
        if attribute.type == AttributeProto.STRINGS:
            return [item.decode() for item in value]
        return value.decode() if isinstance(value, bytes) else value

    def _captured(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._captured(item) for item in value]
        if isinstance(value, Narrow):
            known = value.bits.array
            return replace(value, bits=self._captured(value.bits) if known is None else self.graph.constant(known))
        if not isinstance(value, Tensor) or value.context is self.graph:
            return value
        if value.array is not None and value.array.size == 1:
            return self.graph.constant(value.array)
        inner = self.graph.input(f"captured{len(self.graph.inputs)}", value.extents, value.dtype)
        self.knowledge.captures[inner] = value
        return inner


@contextmanager
def _blamed(subject: str) -> Iterator[None]:
    """Put the node's name on whatever error its operands or attributes cause."""
    try:
        yield
    except UnsupportedError as error:
        raise (UnsupportedError(error.cause, Location(text=subject)) if error.location == NOWHERE else error) from None
    except (ValueError, LookupError, ZeroDivisionError) as error:
        if str(error).startswith("node "):
            raise
        kind = type(error) if isinstance(error, PolycError) else InvalidModelError
        raise kind(f"{subject}: {error}") from error
