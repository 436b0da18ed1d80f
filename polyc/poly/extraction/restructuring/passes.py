"""The order of the restructurings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import islpy as isl

from polyc.ir import Body, For, Function, Stmt, Store, Var, While
from polyc.ir.traversal import fresh_name, is_pure, map_body, map_children, names
from polyc.poly.extraction.restructuring.cycles import (
    split_at_crossing,
    versioned_by_distance,
    with_split_nodes,
)
from polyc.poly.extraction.restructuring.exits import with_exits_found_first
from polyc.poly.extraction.restructuring.inductions import with_wide_subscripts, without_carried_scalars
from polyc.poly.extraction.restructuring.jumps import with_branches_for_jumps
from polyc.poly.extraction.restructuring.rerolling import rerolled
from polyc.poly.extraction.restructuring.scopes import with_narrow_scopes
from polyc.poly.model.control import escapes, has_marks, statements_in


def restructured(function: Function, known: isl.Set, normalized: Callable[[Body, isl.Set], Body]) -> Body:
    """The body of a normalized function, normalized again after each change that may have made more of it affine."""
    body = with_branches_for_jumps(function.body)
    if (solved := without_carried_scalars(replace(function, body=body))) != body:
        body = _each_innermost(solved, with_wide_subscripts)
    body = _each_innermost(body, rerolled)
    body = _each_innermost(body, split_at_crossing)
    if body != function.body:
        body = normalized(body, known)
    taken = set(names(replace(function, body=body)))

    def name(stem: str) -> str:
        taken.add(fresh := fresh_name(stem, taken))
        return fresh

    body = with_narrow_scopes(body, name)
    body = with_exits_found_first(body, name) if function.exact_shapes else body
    body = _each_innermost(body, partial(with_split_nodes, name=name))
    parameters = {param for param in function.params if isinstance(param, Var)}
    return _each_innermost(body, partial(versioned_by_distance, parameters=parameters, known=known))


def _each_innermost(body: Body, change: Callable[[For], Body | None]) -> Body:
    """Offer each loop that holds no other, runs to its end between pure bounds, and has no marks."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or isinstance(node, Store):
            return node
        has_loops = any(isinstance(inner, For | While) for inner in islice(statements_in(node), 1, None))
        if has_loops or not isinstance(node, For):
            return map_children(node, visit) if has_loops else node
        is_plain = is_pure(node.start) and is_pure(node.stop) and not escapes(node) and not has_marks(node)
        return (change(node) if is_plain else None) or node

    return map_body(body, visit)
