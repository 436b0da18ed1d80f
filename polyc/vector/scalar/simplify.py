"""Rewrites of scalar code into forms that vectorize better."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polyc.ir import INDEX, Allocate, Body, Expr, External, For, If, Let, Load, Op, Stmt, Store, Var, build
from polyc.ir.traversal import is_pure, names, nested, rewrite, substitute
from polyc.vector.analysis.effects import aliases, element, mentions
from polyc.vector.analysis.indices import divisor_of
from polyc.vector.emitter import Emitter

_MOST_PANEL_VECTORS = 4


def simplify(out: Emitter, body: Body) -> Body:
    """Apply the rules of this module from the leaves up, and inline index bindings around vector loops."""

    def rule(node: Any) -> Any:
        match node:
            case If():
                return _merge_arms(node)
            case Allocate():
                return _name_single_value(out, node)
            case Let() if node.var.dtype is INDEX and is_pure(node.value) and _holds_vector_loop(node):
                return substitute(node.body, {node.var: node.value})
            case For() if node.lanes > 1:
                return _fit_to_panels(replace(node, body=rewrite(node.body, _split_sums)) if out.mode.is_fast else node)
        return None

    return rewrite(body, rule)


def _holds_vector_loop(let: Let) -> bool:
    """Would this name stand between the loops of a register tile, or hide how a vector loop is aligned?"""
    return any(isinstance(statement, For) and statement.lanes > 1 for statement in let.body)


def _fit_to_panels(loop: For) -> For:
    """Make each block of a packing loop fill one row of a panel, with vectors that divide the panel's width.

    for j in range(n):  # 8 lanes   =>   for j in range(n):  # 6 lanes, unroll 2
        p[j // 12, j % 12] = x[j]            p[j // 12, j % 12] = x[j]
    """
    store = loop.body[0] if len(loop.body) == 1 else None
    if not (loop.aligned and isinstance(store, Store) and store.indices):
        return loop
    last = store.indices[-1]
    width = divisor_of(last, "mod")
    if not width or not isinstance(last, Op) or last.args[0] != loop.var:
        return loop
    # Fewer lanes are always allowed, and vectors that keep their order need no permission to unroll one statement.
    lanes = max(count for count in range(1, loop.lanes + 1) if width % count == 0)
    return replace(loop, lanes=lanes, unroll=width // lanes) if width <= _MOST_PANEL_VECTORS * lanes else loop


def _merge_arms(branch: If) -> Stmt | None:
    """Two stores to one element become one, which needs no mask.

    if c: x[j] = a   =>   x[j] = a if c else b
    else: x[j] = b
    """
    match branch.then, branch.otherwise:
        case (Store() as then,), (Store() as otherwise,) if element(then) == element(otherwise):
            # The second arm may read what other lanes have stored in the first.
            if then.reduction == otherwise.reduction and not aliases(element(then), otherwise):
                return replace(then, value=build.select(branch.condition, then.value, otherwise.value))
    return None


def _name_single_value(out: Emitter, allocation: Allocate) -> Body | None:
    """A scalar that is assigned once becomes a `Let`, which can stay uniform or affine in the lane.

    allocate t    =>   let t = j + 1:
    t = j + 1              y[j] = x[t]
    y[j] = x[t]
    """
    buffer, body = allocation.buffer, allocation.body
    users = [] if buffer.shape else _users(body, buffer.name)
    stores = [store for store in users if isinstance(store, Store) and store.buffer == buffer]
    if len(stores) != 1:
        return None
    if any(window.buffer == buffer for call in users if isinstance(call, External) for window in call.windows):
        return None
    var = Var(out.name(buffer.name), buffer.dtype)

    def bind(inside: Body) -> Body | None:
        position = next(at for at, statement in enumerate(inside) if buffer.name in names(statement))
        before, first, after = inside[:position], inside[position], inside[position + 1 :]
        if first is stores[0] and not mentions(stores[0].value, buffer):
            rest = rewrite(after, lambda node: var if node == Load(buffer) else None, only=buffer.name)
            return (*before, Let(var, stores[0].value, rest, first.location))
        if isinstance(first, Allocate | Let) and not mentions((replace(first, body=()), *after), buffer):
            bound = bind(first.body)
            return bound and (*before, replace(first, body=bound), *after)
        return None

    return bind(body)


def _users(body: Body, name: str) -> list[Stmt]:
    """The statements that have this name in them, at any depth."""
    found = [statement for statement in body if name in names(statement)]
    for statement in found:
        found += [inner for inner in nested(statement) if name in names(inner)]
    return found


def _split_sums(node: Any) -> For | None:
    """Split a sum of products into multiply-adds. In lock step, each then holds only its own operands in registers.

    for k in range(n):               =>   for k in range(n):
        x += a[k]*b[k] + c[k]*d[k]            x += a[k]*b[k]
                                              x += c[k]*d[k]
    """
    if not isinstance(node, For):
        return None
    return replace(node, body=tuple(part for statement in node.body for part in _multiply_adds(statement)))


def _multiply_adds(statement: Stmt) -> list[Stmt]:
    if not (isinstance(statement, Store) and statement.reduction == "add" and statement.buffer.dtype.is_float):
        return [statement]
    target = element(statement)
    terms = list(_terms(statement.value, "add"))
    if ("add", target) not in terms:
        return [statement]
    terms.remove(("add", target))
    products = tuple(term for _, term in terms if isinstance(term, Op) and term.name in ("mul", "fusable_mul"))
    sees_own_stores = mentions(products, target if statement.isolated else target.buffer) or target.buffer.overlap
    if not terms or len(products) < len(terms) or sees_own_stores:
        return [statement]
    return [replace(statement, value=build.op(sign, target, term)) for sign, term in terms]


def _terms(expr: Expr, sign: str) -> Iterator[tuple[str, Expr]]:
    if isinstance(expr, Op) and expr.name in ("add", "sub"):
        yield from _terms(expr.args[0], sign)
        yield from _terms(expr.args[1], "add" if sign == expr.name else "sub")
    else:
        yield sign, expr
