"""Element-wise operators: one for each operation of the loop IR, under the same name. Operands broadcast."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph.ops.lazy import Lazy, Lowering, same_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.values import Value, apply
from polyc.ir import BOOL, DType, Expr, Fault, Op, Status, build
from polyc.ir.arithmetic import array_meaning
from polyc.ir.faults import exception_for
from polyc.ir.operations import OPERATIONS


def pointwise(lowering: Lowering, dtype: DType, function: Callable[..., Expr], *operands: Lazy) -> Lazy:
    """`function` of corresponding elements."""
    shape = lowering.broadcast(*(operand.extents for operand in operands))
    labels = next((operand.labels for operand in operands if operand.labels and operand.extents == shape), ())
    return lowering.lazy(dtype, shape, lambda at: function(*(x.broadcast_at(at) for x in operands)), labels)


@primitive("cast", Kind.ELEMENTWISE, lambda x, dtype: x.astype(dtype.numpy))
def cast(lowering: Lowering, x: Lazy, *, dtype: DType) -> Lazy:
    return pointwise(lowering, dtype, lambda element: build.cast(widened(element), dtype), x)


@primitive("copy", Kind.ELEMENTWISE, np.copy)
def copy(lowering: Lowering, x: Lazy) -> Lazy:
    """The same elements in storage of their own."""
    return pointwise(lowering, x.dtype, lambda element: element, x)


@primitive("bitcast", Kind.ELEMENTWISE, lambda x, dtype: x.view(dtype.numpy))
def bitcast(lowering: Lowering, x: Lazy, *, dtype: DType) -> Lazy:
    if dtype.size != x.dtype.size or BOOL in (dtype, x.dtype):
        raise ShapeError(f"the bits of {x.dtype} do not make a {dtype}")
    return pointwise(lowering, dtype, lambda element: Op("bitcast", (element,), dtype), x)


@primitive("where", Kind.ELEMENTWISE, np.where)
def where(lowering: Lowering, condition: Lazy, then: Lazy, otherwise: Lazy) -> Lazy:
    if condition.dtype is not BOOL:
        raise ShapeError(f"the condition is {condition.dtype}, not bool")
    return pointwise(lowering, same_type(then, otherwise), build.where, condition, then, otherwise)


def _checked_reference(condition: np.ndarray, x: np.ndarray, *, status: str, message: str) -> np.ndarray:
    condition, x = np.broadcast_arrays(condition, x)
    if not condition.all():
        raise exception_for(Fault(Status[status], message))
    return x


@primitive("checked", Kind.ELEMENTWISE, _checked_reference)
def checked(lowering: Lowering, condition: Lazy, x: Lazy, *, status: str, message: str) -> Lazy:
    """The elements of x. Where the condition is false, the code fails with the `Status` of this name."""
    fault = Fault(Status[status], message, lowering.builder.location)
    return pointwise(lowering, x.dtype, partial(build.guard, fault=fault), condition, x)


@composite("divisor")
def divisor(x: Value) -> Any:
    """The same elements, for a division that must fail on a zero."""
    return apply("checked", apply("ne", x, 0), x, status="ZERO_DIVISION", message="division by zero")


def _lower_operation(name: str, lowering: Lowering, *operands: Lazy) -> Lazy:
    operation, dtype = OPERATIONS[name], same_type(*operands)
    if len(operands) != operation.arity or dtype.kind not in operation.kinds:
        raise UnsupportedError(f"{name} does not take {len(operands)} operands of type {dtype}")
    result = BOOL if operation.compares else dtype
    return pointwise(lowering, result, lambda *xs: build.cast(build.op(name, *map(widened, xs)), result), *operands)


for _name in OPERATIONS:
    if _name not in ("cast", "bitcast", "where") and (_reference := array_meaning(_name)):
        primitive(_name, Kind.ELEMENTWISE, _reference)(partial(_lower_operation, _name))
