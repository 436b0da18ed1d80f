"""The operator table, with every built-in operator declared. It needs no graph: loops use it on lazy tensors."""

from polyc.graph.ops import (  # noqa: F401 - they declare
    contractions,
    einsum,
    elementwise,
    indexing,
    networks,
    ordering,
    quantized,
    random,
    reductions,
    sparse,
    transposed,
    views,
    windows,
)
from polyc.graph.ops.lazy import Inference, Lazy, Lowering
from polyc.graph.ops.table import OPERATORS, Kind, Operator, composite, lookup, primitive

__all__ = ["OPERATORS", "Inference", "Kind", "Lazy", "Lowering", "Operator", "composite", "lookup", "primitive"]
