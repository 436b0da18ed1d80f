"""Recognize a store that folds new terms into the element it writes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from polyc.ir import Expr, FloatMode, Load, Op, Select, Stmt, Store, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.node import Node
from polyc.ir.operations import REDUCTIONS, identity
from polyc.ir.traversal import free_vars, is_pure, rewrite, substitute, walk

#: Python's `min(x, e)` skips a NaN `e`, and is associative. `min(e, x)` takes it on, and drops it again later.
_RUNNING_VALUE_FIRST = ("keep_min", "keep_max", "sub")


def may_reorder(mode: FloatMode, store: Store, operation: str) -> bool:
    """Does the mode let this accumulation combine its terms in any order?"""
    if not store.buffer.dtype.is_float:
        return True
    return mode.is_fast if operation == "mul" else not mode.is_strict


def with_reductions(body: Stmt, is_free: Callable[[Store, str], bool]) -> Stmt:
    """Mark as reductions the accumulations that `is_free` accepts, and no other store."""

    def mark(node: Node) -> Store | None:
        if not isinstance(node, Store):
            return None
        # Partial results need a copy of the array, and the size of a block is not known.
        operation = None if node.buffer.overlap or isinstance(node.buffer, HeapBuffer) else accumulation_of(node)
        operation = operation if operation and is_free(node, operation) else None
        return None if operation == node.reduction else replace(node, reduction=operation)

    return (mark(body) or body) if isinstance(body, Store) else rewrite(body, mark)


def reduction_of(store: Store) -> str | None:
    """The store's mark, unless a rewriting has since made it something else than an accumulation."""
    return store.reduction if store.reduction and store.reduction == accumulation_of(store) else None


def with_fusable_terms(statement: Stmt) -> Stmt:
    """Let each product that goes straight into the running value of a sum be fused with its addition.

    In `s = (s + a * b) - c * d` both are. In `s += a * b - c * d` neither is, so that equal products cancel.
    Matrix products that are added, as in `C[i, j] += A[i, k] * B[k, j] + D[i, k] * E[k, j]`, join the sum one by one.
    """
    if not (isinstance(statement, Store) and statement.buffer.dtype.is_float and reduction_of(statement) == "add"):
        return statement
    running = Load(statement.buffer, statement.indices)

    def fused(expr: Expr) -> Expr:
        if not isinstance(expr, Op):
            return expr
        if expr.name == "add" and running in expr.args:
            terms = _terms(expr.args[expr.args[0] == running])
            if len(terms) > 1 and all(_is_matrix_product(term, running) for term in terms):
                return reduce(partial(build.op, "add"), [running, *map(fused, terms)])
        if _contains(expr, running):
            return replace(expr, args=tuple(map(fused, expr.args)))
        return replace(expr, name="fusable_mul") if expr.name == "mul" else expr

    return replace(statement, value=fused(statement.value))


def _terms(expr: Expr) -> list[Expr]:
    return (
        [term for arg in expr.args for term in _terms(arg)] if isinstance(expr, Op) and expr.name == "add" else [expr]
    )


def _is_matrix_product(term: Expr, result: Load) -> bool:
    """Do its two factors vary with different subscripts of the result?"""
    if not (isinstance(term, Op) and term.name == "mul"):
        return False
    first, second = (set(free_vars(factor)).intersection(free_vars(result.indices)) for factor in term.args)
    return bool(first - second and second - first)


def accumulation_of(store: Store) -> str | None:
    """The operation in `x = x op terms`, however that is bracketed."""
    value = store.value
    if not isinstance(value, Op):
        return None
    operation = "add" if value.name == "sub" else value.name
    running = Load(store.buffer, store.indices)
    if operation not in REDUCTIONS or any(_mentions(position, store) for position in store.indices):
        return None
    return operation if _folds(value, running, operation) else None


def with_plain_accumulation(store: Store) -> Store:
    """Spell `x = x op e if c else x` as `x = x op (e if c else identity)`, which has the same value."""
    value, running = store.value, Load(store.buffer, store.indices)
    if isinstance(value, Select):
        condition, then, otherwise = value.condition, value.then, value.otherwise
    elif isinstance(value, Op) and value.name == "where":
        condition, then, otherwise = value.args
    else:
        return store
    if then == running:
        condition, then, otherwise = ~condition, otherwise, then
    if otherwise != running or _contains(condition, running) or not isinstance(then, Op) or then.name not in REDUCTIONS:
        return store
    first, term = then.args
    if first != running or _contains(term, running):
        return store
    choose = build.select if isinstance(value, Select) and not is_pure(term) else build.where
    neutral = build.const(identity(then.name, term.dtype), term.dtype)
    return substitute(store, {value: build.op(then.name, running, choose(condition, term, neutral))})


def _folds(expr: Expr, running: Load, operation: str) -> bool:
    while expr != running:
        if not isinstance(expr, Op) or ("add" if expr.name == "sub" else expr.name) != operation:
            return False
        left, right = (_contains(operand, running) for operand in expr.args)
        if left == right or (right and expr.name in _RUNNING_VALUE_FIRST):
            return False
        expr = expr.args[0 if left else 1]
    return True


def _contains(expr: Expr, load: Load) -> bool:
    return any(node == load for node in walk(expr))


def _mentions(expr: Expr, store: Store) -> bool:
    return any(isinstance(node, Load) and node.buffer == store.buffer for node in walk(expr))
