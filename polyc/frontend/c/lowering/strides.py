"""Finding the variables that set how far a region's innermost loops move through their arrays."""

from __future__ import annotations

from collections.abc import Iterator

from polyc.frontend.c.lowering.drafts import Draft
from polyc.frontend.c.lowering.values import Number
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import INDEX, Expr, For, Load, Op, Store, Var, While
from polyc.ir.algebra import linear
from polyc.ir.traversal import buffers_read, find, walk


def strides(draft: Draft) -> list[Declaration]:
    """Each `step` of `i += step` or `x[i * step]`, but no loop bound, nor the row length in `x[i * n + j]`."""
    counters = {loop.var for loop in find(draft.body, For)}
    loops = [node for node in walk(draft.body) if isinstance(node, For | While)]
    innermost = (loop for loop in loops if not any(isinstance(node, For | While) for node in walk(loop.body)))
    found = {factor for loop in innermost for factor in _factors(loop, counters)}
    found -= {var for loop in find(draft.body, For) for var in find(loop.stop, Var)}
    entries = draft.context.entries.items()
    return [name for name, value in entries if isinstance(value, Number) and value.expr in found]


def _factors(loop: For | While, counters: set[Var]) -> Iterator[Var]:
    subscripts = [node.indices[-1] for node in walk(loop.body) if isinstance(node, Load | Store) and node.indices]
    for store in find(loop.body, Store):
        match store.value:
            case Op("add" | "sub", args) if Load(store.buffer) in args and store.buffer in buffers_read((*subscripts,)):
                steps = (arg.args[0] if isinstance(arg, Op) and arg.name == "cast" else arg for arg in args)
                yield from (step for step in steps if isinstance(step, Var) and step.dtype is INDEX)
    for subscript in subscripts:
        moving: list[Expr] = [atom for atom in linear(subscript).terms if counters.intersection(find(atom, Var))]
        match moving:
            case [Op("mul", args) as product] if isinstance(loop, For) and loop.var in find(product, Var):
                yield from (arg for arg in args if isinstance(arg, Var) and arg not in counters)
