"""Sums of products: `@`, `dot`, `einsum` and their kin."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.arrays import complexes
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.scalars.conversions import as_type
from polyc.frontend.python.state.values import Complex, Number, axis_vars, dtype_of, from_parts, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.graph.contraction_order import contract_in_order
from polyc.graph.ops import Lazy
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply
from polyc.ir import BOOL, Expr, Status, build
from polyc.ir.traversal import substitute


def matmul(ws: Workspace, first: Any, second: Any) -> Any:
    first, second = compressed(ws, (first, second))
    if not first.shape or not second.shape:
        ws.fail(Status.SHAPE, "the operands of a matrix product need at least one dimension")
    dtype = np.result_type(dtype_of(first), dtype_of(second))
    a, b = as_type(ws, first, dtype), as_type(ws, second, dtype)
    if dtype.kind != "c":
        return ws.value_of(apply("matmul", a[0], b[0]))

    def products(*pairs: tuple[int, int], combine: str = "add") -> Any:
        """One sum over the products of these parts of the operands."""
        tensors = [ws.lower("matmul", a[left], b[right]) for left, right in pairs]
        fold, *others = (tensor.at(axis_vars(tensor.ndim)) for tensor in tensors)
        for other in others:
            term = substitute(other.term, dict(zip(other.counters, fold.counters)))
            fold = replace(fold, term=build.op(combine, fold.term, term))
        array = ws.define(tensors[0].extents, fold)
        return array if array.shape else Number(array.element)

    if not isinstance(first, Complex):
        return Complex(products((0, 0)), products((0, 1)))
    if not isinstance(second, Complex):
        return Complex(products((0, 0)), products((1, 0)))
    return Complex(products((0, 0), (1, 1), combine="sub"), products((0, 1), (1, 0)))


def contract(
    ws: Workspace,
    operands: Sequence[Any],
    labels: Sequence[Sequence[Hashable]],
    output: Sequence[Hashable],
    dtype: np.dtype[Any] | None = None,
) -> Any:
    """Multiply the operands, matching axes with equal labels, and sum over the labels that the output lacks."""
    extents = _extents(ws, operands, labels)
    order = [*output, *(name for name in extents if name not in output)]
    shape = [extents[name] for name in order]
    dtype = np.result_type(*map(dtype_of, operands)) if dtype is None else dtype

    def spread(tensor: Lazy, names: Sequence[Hashable]) -> Lazy:
        return ws.lazy(tensor.dtype, shape, lambda at: tensor.broadcast_at([at[order.index(name)] for name in names]))

    real = element_type(dtype, "this product")[0]
    factors = [
        [spread(part.astype(computing_type(real)), names) for part in as_type(ws, x, dtype)]
        for x, names in zip(operands, labels)
    ]
    times: Callable[..., Any] = complexes.multiply if dtype.kind == "c" else lambda a, b: [a[0] * b[0]]
    summed = tuple(range(len(output), len(order)))
    reduction = "reduce_any" if real is BOOL else "reduce_sum"
    totals = [apply(reduction, part, axes=summed) if summed else part for part in reduce(times, factors)]
    return from_parts([ws.value_of(total.astype(real), c_order=False) for total in totals])


def contract_cheaply(
    ws: Workspace, operands: Sequence[Any], labels: Sequence[Sequence[Hashable]], output: Sequence[Hashable]
) -> Any:
    """Like `contract`, by way of the partial products that take the fewest operations. It rounds differently."""
    dtype = np.result_type(*map(dtype_of, operands))
    examples = {name: ws.parameters.example(extent) for name, extent in _extents(ws, operands, labels).items()}
    sizes = {name: shapes.TYPICAL_SIZE if size is None else size for name, size in examples.items()}

    def step(terms: list[tuple[Any, list[Hashable]]], kept: list[Hashable]) -> tuple[Any, list[Hashable]]:
        return contract(ws, [x for x, _ in terms], [names for _, names in terms], kept, dtype), kept

    return contract_in_order(list(zip(operands, map(list, labels))), list(output), sizes, step)[0]


def _extents(ws: Workspace, operands: Sequence[Any], labels: Sequence[Sequence[Hashable]]) -> dict[Hashable, Expr]:
    extents: dict[Hashable, Expr] = {}
    for operand, names in zip(operands, labels):
        for name, extent in zip(names, operand.shape):
            (extents[name],) = ws.broadcast([extents.get(name, build.ONE)], [extent])
    return extents


def parse_subscripts(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Hashable]], list[Hashable]]:
    """The labels of each operand of `einsum`, and of its result. Those of an ellipsis are negative numbers."""
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")

    def labels(term: str, hidden: int) -> list[Hashable]:
        before, ellipsis, after = term.partition("...")
        if not all(letter.isalpha() for letter in before + after):
            refuse(f"the subscripts {subscripts!r} are not valid")
        return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]

    operands = [labels(term, rank - len(term.replace("...", ""))) for term, rank in zip(terms, ranks)]
    every = [name for names in operands for name in names]
    hidden = len({name for name in every if isinstance(name, int)})
    once = sorted(name for name in every if isinstance(name, str) and every.count(name) == 1)
    output = labels(result if arrow else "..." + "".join(once), hidden)
    fits = len(terms) == len(ranks) and [len(names) for names in operands] == list(ranks)
    if not fits or len(set(output)) < len(output) or not set(every) >= set(output) >= set(range(-hidden, 0)):
        refuse(f"the subscripts {subscripts!r} do not fit operands of {', '.join(map(str, ranks))} dimensions")
    return operands, output
