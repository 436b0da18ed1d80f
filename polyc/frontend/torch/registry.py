"""The table of converters, and PyTorch's types and sizes in polyc's terms."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
import torch

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.shapes import Extents, volume
from polyc.ir import DType, Expr, Var, build

F = TypeVar("F", bound=Callable[..., Any])

TORCH_DTYPES = {dtype: getattr(torch, dtype.label) for dtype in DType}
_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
_SIZE_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: volume(factors),
    "Abs": partial(build.op, "abs"),
    "Max": build.maximum,
    "Min": build.minimum,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
}


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"the element type {dtype}")
    return _DTYPES[dtype]


def size_of(size: int | torch.SymInt) -> Expr:
    if not isinstance(size, torch.SymInt):
        return build.index(size)
    return _from_sympy(size.node.expr, size.node.shape_env.var_to_range)


def parts_of(value: int) -> tuple[int, int, int]:
    """The first less the other two is `value`. For any int64, each fits an extent."""
    return (value, 0, 0) if value >= 0 else (0, -value - 1, 1)


def _from_sympy(expr: Any, ranges: Mapping[Any, Any]) -> Expr:
    """polyc's symbols are never negative, so an integer argument that may be is made of three, as `parts_of` says."""
    kind = type(expr).__name__
    if expr.is_Integer:
        return build.index(int(expr))
    if expr.is_Symbol:
        plus, minus, sign = (Var(f"{expr.name}_{part}") for part in ("plus", "minus", "sign"))
        return Var(expr.name) if ranges[expr].lower >= 0 else plus - minus - sign
    if kind == "Pow" and expr.exp.is_Integer and expr.exp > 0:
        return volume([_from_sympy(expr.base, ranges)] * int(expr.exp))
    if kind not in _SIZE_OPERATIONS:
        raise UnsupportedError(f"the size {expr}")
    return _SIZE_OPERATIONS[kind](*(_from_sympy(arg, ranges) for arg in expr.args))


def type_of(example: Any) -> tuple[DType, Extents]:
    if not isinstance(example, torch.Tensor):
        raise UnsupportedError(f"a value of type {type(example).__name__}")
    if example.device.type != "cpu" or example.layout != torch.strided:
        raise UnsupportedError("a tensor that is sparse, or not on the CPU")
    return dtype_of(example.dtype), tuple(map(size_of, example.shape))


@dataclass(frozen=True)
class Call:
    """One node being converted. `dtype` and `shape` are what PyTorch found for its first result."""

    graph: Dag
    node: torch.fx.Node
    name: str
    dtype: DType
    shape: Extents

    def operand(self, value: Any, dtype: DType | None = None) -> Tensor:
        """A tensor, number or size, in this type or in the one that the result is computed in."""
        dtype = dtype or computing_type(self.dtype)
        if isinstance(value, complex):
            raise UnsupportedError("a complex number")
        if isinstance(value, Expr):
            value = self.graph.apply("scalar", value=value)
        if isinstance(value, Tensor):
            return value.astype(dtype)
        return self.graph.constant(np.asarray(dtype.normalize(value), dtype.numpy))

    def promoted(self, value: Any) -> Tensor:
        """Like `operand`, but rounded to the result's type first, as most operators do to a number."""
        return self.operand(self.operand(value, self.dtype))

    def iota(self, shape: Any, axis: int = 0) -> Tensor:
        return self.graph.apply("iota", shape=shape, axis=axis)


#: By the name of an ATen operator, for all its overloads, or as `name.overload`. A converter takes the call and the
#: operator's arguments. It gives None for a result that it does not compute, and the importer casts the others.
CONVERTERS: dict[str, Callable[..., Any]] = {}


def converter(*names: str) -> Callable[[F], F]:
    def register(convert: F) -> F:
        CONVERTERS.update(dict.fromkeys(names, convert))
        return convert

    return register


def converter_for(target: Any) -> Callable[..., Any] | None:
    if not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        return None
    return CONVERTERS.get(target.__name__) or CONVERTERS.get(target.overloadpacket.__name__)
