"""A run of minima or maxima looks for NaN once.

    m = max(m, a)
    m = max(m, b)      =>      m = max(m, nan if a != a or b != b or c != c else keep_max(a, b, c))
    m = max(m, c)

On x86, a maximum that passes NaN on takes three instructions, and one that may drop it takes one. A single comparison
tests two terms.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from math import nan
from typing import Any

from polyc.ir import Body, Op, Stmt, Store, build
from polyc.ir.traversal import buffers_read, is_pure, rewrite
from polyc.vector.analysis.effects import element

_SHORTEST_RUN = 3


def merge_extrema(body: Body) -> Body:
    """For reductions alone, which may give either zero."""

    def rule(node: Any) -> Any:
        if len(inner := getattr(node, "body", ())) >= _SHORTEST_RUN:
            merged = tuple(new for kind, run in groupby(inner, _kind) for new in _merged(kind, tuple(run)))
            return replace(node, body=merged) if len(merged) < len(inner) else None
        return None

    return rewrite(body, rule)


def _kind(statement: Stmt) -> Hashable:
    """Equal for the stores that fold one term each into the same element, and None for any other statement."""
    match statement:
        case Store(reduction="min" | "max", value=Op(name, (running, term))) if name == statement.reduction:
            is_plain = running == element(statement) and statement.buffer not in buffers_read(term)
            if is_plain and term.dtype.is_float and all(map(is_pure, statement.indices)):
                return name, running
    return None


def _merged(kind: Hashable, run: tuple[Any, ...]) -> Body:
    if kind is None or len(run) < _SHORTEST_RUN:
        return run
    first, terms = run[0], [store.value.args[1] for store in run]
    has_nan = build.any_of(
        build.any_of(build.ne(term, term) for term in terms[k : k + 2]) for k in range(0, len(terms), 2)
    )
    extreme = reduce(partial(build.op, f"keep_{first.reduction}"), terms)
    return (replace(first, value=build.op(first.reduction, element(first), build.where(has_nan, nan, extreme))),)
