"""Reductions skip the terms that a mask discards, and the results that nothing reads."""

from __future__ import annotations

from dataclasses import replace

import islpy as isl

from polyc.ir import BOOL, Body, Buffer, Expr, Function, Op, Store
from polyc.ir.traversal import free_vars, is_pure, names, walk
from polyc.poly.extraction.arrays.contexts import Context, is_fold, placed
from polyc.poly.extraction.arrays.dead_elements import without_dead_elements
from polyc.poly.extraction.arrays.fills import with_fills


def without_unused_work(function: Function, known: isl.Set) -> Function:
    """For a normalized function. It stays as it is unless some reduction gains."""
    context, body = Context(known, dict(function.estimates)), function.body
    stores = [(node, where) for node, where in placed(body, context) if isinstance(node, Store)]
    products = {store.buffer for store, where in stores if len(where.loops) >= 3 and is_fold(store, where)}
    has_mask = any(_has_mask(store.value, where) for store, where in stores if len(where.loops) >= 2)
    if has_mask and not function.mode.is_strict and any(is_fold(*each) for each in stores):
        body = with_fills(body, context, set(names(function)))
    is_split = body != function.body

    def is_wanted(array: Buffer) -> bool:
        return is_split or array in products and len(array.shape) >= 2

    if products or is_split:
        body = without_dead_elements(body, context, is_wanted)
    gains = body != function.body and _guards(body, context) > _guards(function.body, context)
    return replace(function, body=body) if gains else function


def _has_mask(value: Expr, context: Context) -> bool:
    tests = (node for node in walk(value) if isinstance(node, Op) and node.dtype is BOOL and is_pure(node))
    return any(len(set(free_vars(test)).intersection(context.counters)) == 2 for test in tests)


def _guards(body: Body, context: Context) -> int:
    """The conditions around all the reductions."""
    return sum(len(where.conditions) for node, where in placed(body, context) if is_fold(node, where))
