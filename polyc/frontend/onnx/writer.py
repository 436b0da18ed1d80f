"""Part of a graph as an ONNX model, for a delegate. It covers the usual layers of float32 networks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from polyc.frontend.onnx.schemas import type_proto
from polyc.graph import shapes
from polyc.graph.dag import Dag, Node
from polyc.ir import DType, Expr

_OPSET = 20
_RENAMED = {
    **{name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Neg", "Abs", "MatMul")},
    **{name.lower(): name for name in ("Sqrt", "Exp", "Log", "Erf", "Tanh", "Relu", "Sigmoid", "Transpose", "Concat")},
}
_REDUCTIONS = {f"reduce_{name.lower()}": f"Reduce{name}" for name in ("Sum", "Mean", "Max", "Min")}

#: An operator's name, its attributes, and constants that follow the node's own inputs.
Spelling = tuple[str, Mapping[str, Any], Sequence[Any]]


def _window(form: Mapping[str, Any]) -> dict[str, Any]:
    pads = [pair[side] for side in (0, 1) for pair in form.get("pads") or ()]
    given = {"kernel_shape": form.get("kernel"), "strides": form.get("strides"), "dilations": form.get("dilations")}
    return {key: value for key, value in {**given, "pads": pads}.items() if value}


def _reshape(node: Node, form: Mapping[str, Any]) -> Spelling | None:
    target = [size if isinstance(size, int) else -1 for size in node.output.shape]
    return ("Reshape", {}, [target]) if target.count(-1) < 2 and 0 not in target else None


def _layer_norm(node: Node, form: Mapping[str, Any]) -> Spelling | None:
    x, *affine = node.inputs
    axes = sorted(shapes.axes_in(form.get("axes", (-1,)), x.ndim))
    if not affine or axes != [*range(axes[0], x.ndim)] or any(p.extents != x.extents[axes[0] :] for p in affine):
        return None
    return "LayerNormalization", {"axis": axes[0], "epsilon": float(form.get("epsilon", 1e-5))}, []


def _pool(node: Node, form: Mapping[str, Any]) -> Spelling | None:
    if form.get("channels_last") or any(
        max(pair) >= taps for pair, taps in zip(form.get("pads") or (), form["kernel"])
    ):
        return None
    if node.op == "max_pool":
        return "MaxPool", _window(form), []
    return "AveragePool", {**_window(form), "count_include_pad": int(form.get("count_pads", False))}, []


_SPELLINGS: dict[str, Callable[[Node, Mapping[str, Any]], Spelling | None]] = {
    **dict.fromkeys(
        _RENAMED, lambda node, form: (_RENAMED[node.op], form, []) if all(v != () for v in form.values()) else None
    ),
    **dict.fromkeys(
        _REDUCTIONS,
        lambda node, form: (
            _REDUCTIONS[node.op],
            {"keepdims": int(form.get("keepdims", False)), "noop_with_empty_axes": 1},
            [form["axes"]],
        ),
    ),
    "conv": lambda node, form: ("Conv", {**_window(form), "group": form.get("groups", 1)}, []),
    "gelu": lambda node, form: ("Gelu", {"approximate": "tanh" if form.get("approximate") else "none"}, []),
    "softmax": lambda node, form: ("Softmax", form, []),
    "log_softmax": lambda node, form: ("LogSoftmax", form, []),
    "layer_norm": _layer_norm,
    "max_pool": _pool,
    "avg_pool": _pool,
    "reshape": _reshape,
}


def spelling(node: Node) -> Spelling | None:
    """None if the node cannot be written."""
    if node.op not in _SPELLINGS or any(x.dtype is not DType.FLOAT32 for x in node.inputs):
        return None
    if any(isinstance(size, Expr) for pair in node.attributes.get("pads") or () for size in pair):
        return None
    return _SPELLINGS[node.op](node, node.attributes)


def write(graph: Dag) -> onnx.ModelProto:
    """The nodes are all `foreign` ones of the same operator sets, or all have a `spelling`. Names are numbers."""
    names = {x: f"t{n}" for n, x in enumerate(x for node in graph.nodes for x in node.outputs)}
    stored = [numpy_helper.from_array(x.array, name) for x, name in names.items() if x.array is not None]
    nodes, opsets = [], {"": _OPSET}
    for node in graph.nodes:
        inputs, outputs = [names[x] for x in node.inputs], [names[x] for x in node.outputs]
        if node.op == "foreign":
            nodes.append(NodeProto.FromString(node.attributes["source"].proto))
            opsets.update(node.attributes["source"].opsets)
            for slots, new in ((nodes[-1].input, iter(inputs)), (nodes[-1].output, iter(outputs))):
                slots[:] = [name and next(new) for name in slots]
        elif spelled := spelling(node):
            op_type, attributes, constants = spelled
            for value in constants:
                inputs.append(f"c{len(stored)}")
                stored.append(numpy_helper.from_array(np.array(value, np.int64), inputs[-1]))
            nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
    takes, gives = [
        [helper.make_value_info(names[x], type_proto(x)) for x in side] for side in (graph.inputs, graph.outputs)
    ]
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    version = max(4, helper.find_min_ir_version_for(imports, ignore_unknown=True))
    return helper.make_model(
        helper.make_graph(nodes, graph.name, takes, gives, stored), opset_imports=imports, ir_version=version
    )
