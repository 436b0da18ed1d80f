"""What ONNX's operator schemas say of a node: its version, its defaults, its validity and its function body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, helper

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.files import CODES, DTYPES, NARROW, type_name
from polyc.frontend.onnx.registry import CONVERTERS, NEWEST_OPSET, OLDEST_OPSET, qualified
from polyc.graph import shapes
from polyc.graph.dag import Tensor

Opsets = Mapping[str, int]
FunctionKey = tuple[str, str, str]

#: ONNX Runtime writes these into the default domain, also where the standard does not have them.
_IN_EVERY_OPSET = ("LayerNormalization", "SimplifiedLayerNormalization")


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def functions_of(model: onnx.ModelProto) -> dict[FunctionKey, FunctionProto]:
    return {(function.domain, function.name, function.overload): function for function in model.functions}


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def schema_of(node: NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    domain = _domain(node.domain)
    if domain not in opsets:
        raise InvalidModelError(f"{node.op_type} is of the domain {domain!r}, which the model does not import")
    return _schema(node.op_type, opsets[domain], domain)


@cache
def _schema(op_type: str, version: int, domain: str) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, min(version, 1 << 30), domain)
    except defs.SchemaError:
        return None


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def with_defaults(given: Mapping[str, AttributeProto], schema: defs.OpSchema | None) -> dict[str, AttributeProto]:
    if schema is None:
        return dict(given)
    declared: dict[str, Any] = schema.attributes
    for name, attribute in given.items():
        if name not in declared:
            raise InvalidModelError(f"version {schema.since_version} of {schema.name} has no attribute {name}")
        if attribute.type != int(declared[name].type):
            raise InvalidModelError(f"the attribute {name} must be of type {declared[name].type.name}")
    for name, declaration in declared.items():
        if declaration.required and name not in given:
            raise InvalidModelError(f"the attribute {name} is missing")
    return {name: a.default_value for name, a in declared.items() if a.default_value.type} | dict(given)


def check_operands(schema: defs.OpSchema, inputs: Sequence[Any], outputs: int) -> None:
    """The inputs and outputs are as many as the operator has, and inputs that share a type variable agree."""
    if not (schema.min_input <= len(inputs) <= schema.max_input and outputs <= schema.max_output):
        raise InvalidModelError(f"{schema.name} does not go from {len(inputs)} inputs to {outputs} outputs")
    bound: dict[str, Any] = {}
    formals = schema.inputs
    for position, value in enumerate(inputs):
        formal = formals[min(position, len(formals) - 1)]
        if value is None and formal.option == defs.OpSchema.FormalParameterOption.Single:
            raise InvalidModelError(f"the input {formal.name} is missing")
        if isinstance(value, Tensor) and formal.is_homogeneous:
            if bound.setdefault(formal.type_str, value.dtype) is not value.dtype:
                raise InvalidModelError(f"the input {formal.name} is {value.dtype}, not {bound[formal.type_str]}")


def function_body(schema: defs.OpSchema, node: NodeProto, inputs: Sequence[Any], opset: int) -> FunctionProto:
    """The standard's own definition of an operator by others."""
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        version = _nearest(schema.context_dependent_function_opset_versions, opset)  # type: ignore[attr-defined]
        types = [type_proto(value).SerializeToString() for value in inputs]
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)  # type: ignore[attr-defined]
        except RuntimeError as error:
            raise InvalidModelError(str(error)) from error
    else:
        body = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, opset))  # type: ignore[attr-defined]
    if not body:
        raise UnsupportedError(f"this form of {schema.name}")
    return FunctionProto.FromString(body)


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def type_proto(value: Any) -> TypeProto:
    if not isinstance(value, Tensor):
        return TypeProto()
    shape = [size if isinstance(size, int) else shapes.describe(size) for size in value.shape]
    return helper.make_tensor_type_proto(CODES[value.dtype], shape)


def is_supported(node: NodeProto, opsets: Opsets) -> bool:
    schema = schema_of(node, opsets)
    if schema is not None and (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
        return True
    if schema is None:
        known = _domain(node.domain) != "" or node.op_type in _IN_EVERY_OPSET
    else:
        known = schema.since_version <= NEWEST_OPSET
    return known and qualified(node.domain, node.op_type) in CONVERTERS


def check_support(model: onnx.ModelProto, operators: bool = True) -> None:
    """Raise one error that lists every operator, and every type of input or output, that polyc lacks."""
    opsets, functions = opsets_of(model.opset_import), functions_of(model)
    newest = defs.onnx_opset_version()
    if opsets.get("", newest) > newest:
        raise UnsupportedError(f"operator set {opsets['']} is newer than the onnx package: pip install -U onnx")
    lacking = set(_lacking(model.graph.node, opsets, functions, set())) if operators else set()
    stored = {tensor.name for tensor in model.graph.initializer}
    ends = [end for end in (*model.graph.input, *model.graph.output) if end.name not in stored]
    types = {_lacking_type(end.type) for end in ends} - {""}
    parts = [
        f"{title}: {', '.join(sorted(names))}"
        for title, names in (("unsupported operators", lacking), ("unsupported types of inputs or outputs", types))
        if names
    ]
    if parts:
        raise UnsupportedError("; ".join(parts))


def _lacking(
    nodes: Iterable[NodeProto], opsets: Opsets, functions: Mapping[FunctionKey, FunctionProto], seen: set[FunctionKey]
) -> Iterator[str]:
    for node in nodes:
        key, schema = (node.domain, node.op_type, node.overload), schema_of(node, opsets)
        if key in functions:
            if key not in seen:
                seen.add(key)
                inner = {**opsets, **opsets_of(functions[key].opset_import)}
                yield from _lacking(functions[key].node, inner, functions, seen)
        elif not is_supported(node, opsets):
            yield qualified(node.domain, node.op_type)
        elif schema and not schema.domain and _is_obsolete(schema):
            yield f"{node.op_type} (of an operator set before {OLDEST_OPSET})"
        for attribute in node.attribute:
            yield from _lacking(attribute.g.node, opsets, functions, seen)


def _is_obsolete(schema: defs.OpSchema) -> bool:
    oldest = _schema(schema.name, OLDEST_OPSET, "")
    return oldest is not None and schema.since_version < oldest.since_version


def _lacking_type(declared: TypeProto) -> str:
    kind = declared.WhichOneof("value")
    if kind not in (None, "tensor_type"):
        return str(kind).removesuffix("_type")
    code = declared.tensor_type.elem_type
    return type_name(code) if code and code not in DTYPES | NARROW else ""
