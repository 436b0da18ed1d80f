"""Whether the first round of a loop needs code of its own."""

from __future__ import annotations

from polyc.frontend.python.state.draft import Items, all_items
from polyc.frontend.python.state.values import Number
from polyc.ir import DType, Expr, Op
from polyc.ir.operations import OPERATIONS
from polyc.ir.traversal import children


class Peel(Exception):
    """The first round differs from the others, and needs code of its own."""


def is_used_as(body: Items, number: Number, dtype: DType) -> bool:
    """Would the first round do just the same if the number had this type from the start?"""
    load = number.expr
    is_exact = number.first is not None and dtype.normalize(number.first.value) == number.first.value
    pending = [
        expr
        for item in all_items(body)
        for name in item.expressions
        for expr in (item.target.indices if name == "target" else [getattr(item, name)])  # type: ignore[attr-defined]
        if isinstance(expr, Expr)
    ]
    seen = set()
    while pending:
        expr = pending.pop()
        if isinstance(expr, Op) and load in expr.args:
            is_fine = expr.dtype is dtype if expr.name == "cast" else is_exact and OPERATIONS[expr.name].compares
            if not is_fine and load.dtype is not dtype or expr.name == "cast" and _narrows(dtype, expr.dtype):
                return False
        elif expr == load and load.dtype is not dtype:
            return False
        if expr not in seen:
            seen.add(expr)
            pending += [x for x in children(expr) if isinstance(x, Expr) and not (x == load and isinstance(expr, Op))]
    return True


def _narrows(source: DType, target: DType) -> bool:
    """A Python number is converted like this to meet a NumPy type, and a NumPy scalar would not be."""
    return target.size < source.size or target.kind == "u" and source.kind == "i"
