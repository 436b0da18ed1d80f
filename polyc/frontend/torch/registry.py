"""The table of converters, and PyTorch's types and sizes in polyc's terms."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import torch

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.shapes import Extents, volume
from polyc.ir import DType, Expr, Var, build

F = TypeVar("F", bound=Callable[..., Any])

_DTYPES = {getattr(torch, dtype.label): dtype for dtype in DType}
_SIZE_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: volume(factors),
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
    return _from_sympy(size.node.expr) if isinstance(size, torch.SymInt) else build.index(size)


def _from_sympy(expr: Any) -> Expr:
    kind = type(expr).__name__
    if expr.is_Integer:
        return build.index(int(expr))
    if expr.is_Symbol:
        return Var(expr.name)
    if kind == "Pow" and expr.exp.is_Integer and expr.exp > 0:
        return volume([_from_sympy(expr.base)] * int(expr.exp))
    if kind not in _SIZE_OPERATIONS:
        raise UnsupportedError(f"the size {expr}")
    return _SIZE_OPERATIONS[kind](*map(_from_sympy, expr.args))


def type_of(example: Any) -> tuple[DType, Extents]:
    if not isinstance(example, torch.Tensor):
        raise UnsupportedError(f"a value of type {type(example).__name__}")
    if example.device.type != "cpu" or example.layout != torch.strided:
        raise UnsupportedError("a tensor that is sparse, or not on the CPU")
    return dtype_of(example.dtype), tuple(map(size_of, example.shape))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The same memory."""
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(DType.BFLOAT16.numpy)
    return tensor.numpy(force=True)


def as_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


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
