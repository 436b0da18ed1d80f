"""From nodes of a functional FX graph to nodes of a polyc graph."""

from __future__ import annotations

import inspect
import operator
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions

from polyc.errors import UnsupportedError
from polyc.frontend.torch.registry import Call, converter_for, size_of, type_of
from polyc.graph import shapes
from polyc.graph.dag import Dag, Tensor

#: Operators that PyTorch's core table leaves whole.
_ALSO_DECOMPOSED = [
    getattr(torch.ops.aten, name)
    for name in (
        *(
            "upsample_nearest1d",
            "upsample_nearest2d",
            "upsample_nearest3d",
            "upsample_bilinear2d",
            "upsample_bicubic2d",
        ),
        *("linalg_vector_norm", "reflection_pad1d", "reflection_pad2d", "replication_pad2d", "select_scatter"),
        "_native_batch_norm_legit",
    )
]


def decompositions(table: Any) -> Any:
    """A table of PyTorch's decompositions, without those of the operators that polyc takes whole."""
    table.update(get_decompositions(_ALSO_DECOMPOSED))
    for target in [target for target in table.keys() if converter_for(target)]:
        del table[target]
    return table


def is_size(node: fx.Node) -> bool:
    """PyTorch has each size as an expression of the symbols, so the nodes that compute it are not needed."""
    return isinstance(node.meta.get("val"), torch.SymInt | int)


class Importer:
    """`values` has a tensor, or a tuple of them, for each node so far."""

    def __init__(self, graph: Dag) -> None:
        self.graph = graph
        self.values: dict[fx.Node, Any] = {}

    def convert(self, node: fx.Node) -> None:
        """Raises UnsupportedError, with the operator's name."""
        if node.target is operator.getitem:
            self.values[node] = self.values[node.all_input_nodes[0]][node.args[1]]
            return
        convert = converter_for(node.target)
        if convert is None:
            raise UnsupportedError(str(node.target))
        try:
            with self.graph.named(node.name):
                self.values[node] = self._results(node, convert)
        except (UnsupportedError, ValueError, IndexError) as error:
            raise UnsupportedError(f"{node.target} ({getattr(error, 'cause', error)})") from error

    def _results(self, node: fx.Node, convert: Any) -> Any:
        example = node.meta["val"]
        examples = example if isinstance(example, tuple | list) else [example]
        call = Call(self.graph, node, node.target.overloadpacket.__name__, *type_of(examples[0]))
        args, keywords = fx.node.map_arg((node.args, node.kwargs), self._argument)
        try:
            inspect.signature(convert).bind(call, *args, **keywords)
        except TypeError as error:
            raise UnsupportedError(str(error)) from None
        result = convert(call, *args, **keywords)
        if examples is not example:
            return _conformed(result, example)
        results = [*result, *[None] * (len(examples) - len(result))]
        if any(user.users and results[user.args[1]] is None for user in node.users):
            raise UnsupportedError("its further results")
        return tuple(value if value is None else _conformed(value, like) for value, like in zip(results, examples))

    def _argument(self, node: fx.Node) -> Any:
        if is_size(node):
            size = size_of(node.meta["val"])
            return size if shapes.static(size) is None else shapes.static(size)
        if node not in self.values:
            raise UnsupportedError(f"the argument {node.name}, which is neither a tensor nor a size")
        return self.values[node]


def _conformed(value: Tensor, example: Any) -> Tensor:
    """With PyTorch's type, and its spelling of the extents."""
    dtype, extents = type_of(example)
    pairs = [(shapes.static(a), shapes.static(b)) for a, b in zip(value.extents, extents)]
    if value.ndim != len(extents) or any(a != b for a, b in pairs if None not in (a, b)):
        raise UnsupportedError(
            f"polyc finds shape {shapes.describe(value.extents)}, PyTorch {shapes.describe(extents)}"
        )
    if value.extents != extents:
        value = value.context.apply("slice", value, starts=[0] * value.ndim, steps=[1] * value.ndim, shape=extents)
    return value.astype(dtype)
