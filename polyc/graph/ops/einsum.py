"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.contraction_order import contract_in_order
from polyc.graph.ops.table import composite
from polyc.graph.values import Value, apply
from polyc.ir import Expr, build

#: A tensor, and a label for each of its axes. The axes of an ellipsis are labelled by their distance from its end.
Term = tuple[Any, list[str]]


@composite("einsum")
def einsum(*operands: Value, equation: str) -> Any:
    """`np.einsum`. The operands are contracted in pairs, in the cheapest order."""
    inputs, output = _parse(equation, [x.ndim for x in operands])
    sizes: dict[str, Expr] = {}
    for x, labels in zip(operands, inputs):
        for label, size in zip(labels, x.extents):
            if sizes.get(label, build.ONE) == build.ONE:
                sizes[label] = size
    terms = [_diagonal(x, labels, sizes) for x, labels in zip(operands, inputs)]

    def contract(factors: list[Term], kept: list[str]) -> Term:
        result = factors[0]
        for n, factor in enumerate(factors[1:], 2):
            result = _contract(result, factor, {*kept, *(label for _, later in factors[n:] for label in later)}, sizes)
        return _summed(result, set(kept))

    typical = {label: shapes.static(size) or shapes.TYPICAL_SIZE for label, size in sizes.items()}
    x, labels = contract_in_order(terms, output, typical, contract)
    return x.transpose([labels.index(label) for label in output])


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    problem = ShapeError(f"the equation {equation!r} does not fit operands of {list(ranks)} dimensions")

    def labels(text: str, dots: int) -> list[str]:
        match = re.fullmatch(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)", text)
        if match is None or dots < 0:
            raise problem
        return [*match[1], *(str(n) for n in reversed(range(dots if match[2] else 0))), *match[3]]

    texts = left.split(",")
    inputs = [labels(text, rank - len(text.replace("...", ""))) for text, rank in zip(texts, ranks)]
    if len(texts) != len(ranks) or [*map(len, inputs)] != [*ranks]:
        raise problem
    uses = Counter(label for term in inputs for label in term)
    once = "".join(sorted(label for label, count in uses.items() if count == 1 and label.isalpha()))
    output = labels(right if arrow else f"...{once}", sum(map(str.isdigit, uses)))
    if len(set(output)) < len(output) or not uses.keys() >= set(output):
        raise problem
    return inputs, output


def _diagonal(x: Any, labels: list[str], sizes: dict[str, Expr]) -> Term:
    """The operand with each label once, at its full extent."""
    x, distinct = x.broadcast_to([sizes[label] for label in labels]), list(dict.fromkeys(labels))
    if distinct == labels:
        return x, labels
    shape = [sizes[label] for label in distinct]
    return apply(
        "gather_nd", x, *(x.context.apply("iota", shape=shape, axis=distinct.index(a)) for a in labels)
    ), distinct


def _summed(term: Term, needed: set[str]) -> Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    reduction = "reduce_any" if x.dtype.kind == "b" else "reduce_sum"
    return apply(reduction, x, axes=axes) if axes else x, [label for label in labels if label in needed]


def _contract(first: Term, second: Term, needed: set[str], sizes: dict[str, Expr]) -> Term:
    (a, left), (b, right) = _summed(first, needed | set(second[1])), _summed(second, needed | set(first[1]))
    batch = [label for label in left if label in right and label in needed]
    depth = [label for label in left if label in right and label not in needed]
    rows, columns = [label for label in left if label not in right], [label for label in right if label not in left]

    def matrices(x: Any, labels: list[str], *groups: list[str]) -> Any:
        ordered = x.transpose([labels.index(label) for group in (batch, *groups) for label in group])
        merged = [shapes.volume(sizes[label] for label in group) for group in groups]
        return ordered.reshape([sizes[label] for label in batch] + merged)

    product, labels = matrices(a, left, rows, depth) @ matrices(b, right, depth, columns), batch + rows + columns
    return product.reshape([sizes[label] for label in labels]), labels
