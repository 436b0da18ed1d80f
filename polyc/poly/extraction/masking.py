"""A product under a condition on data becomes an affine nest with masked factors, if the condition is often true.

for i, k:                                     if a[i, k] != 0 for all (i, k):
    if a[i, k] != 0:                              the nest without its condition
        for j:                           ->   elif it holds for half of them:
            c[i, j] += a[i, k] * b[k, j]          for i, k:
                                                      mask[i, k] = all ones if a[i, k] != 0 else 0
                                                      factor[i, k] = a[i, k] if a[i, k] != 0 else -0.0
                                                  for i, k, j:
                                                      c[i, j] += factor[i, k] * (b[k, j] & mask[i, k])
                                              else:
                                                  the nest as it was

Both factors are masked, so a skipped term is -0.0 whatever they hold, and adding that changes no number.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Body,
    Buffer,
    Const,
    DType,
    Expr,
    For,
    Function,
    Guard,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.heap import HeapBuffer
from polyc.ir.node import Node
from polyc.ir.traversal import (
    buffers_read,
    find,
    free_vars,
    fresh_name,
    is_pure,
    names,
    rewrite,
    walk,
)
from polyc.poly.extraction.if_conversion import with_scalars_inlined
from polyc.poly.model.control import is_affine_loop, is_typical

#: A masked register tile does about this many terms in the time that a plain loop takes for one.
_TILE_SPEEDUP = 2
#: With a shorter loop, too little is reused to pay for the mask.
_SHORTEST_LOOP = 32

_DIVISIONS = ("floordiv", "mod", "truncdiv", "rem")

_BITS = {DType.FLOAT32: DType.INT32, DType.FLOAT64: DType.INT64}


def with_masked_products(function: Function) -> Function:
    """For a normalized function. Without exact shapes, the elements of a skipped term may not exist."""
    if not function.exact_shapes or not find(function.body, If):
        return function
    taken = set(names(function))

    def rule(node: Node) -> Stmt | None:
        product = _conditional_product(node) if isinstance(node, For) else None
        return _versioned(product, taken) if product and _is_large(product, dict(function.estimates)) else None

    return replace(function, body=rewrite(function.body, rule))


@dataclass(frozen=True)
class _Product:
    """`store` adds `scale * row` in the `inner` loops, where `condition` holds in the two `outer` ones."""

    outer: tuple[For, For]
    condition: Expr
    inner: For
    store: Store
    scale: Expr
    row: Expr


def _conditional_product(rows: For) -> _Product | None:
    match rows.body:
        case (For() as columns,):
            outer = rows, columns
        case _:
            return None
    match with_scalars_inlined(columns.body):
        case (If(condition=condition, then=(For(body=(Store() as store,)) as inner,), otherwise=()),):
            pass
        case (If(condition=negation, then=(), otherwise=(For(body=(Store() as store,)) as inner,)),):
            condition = ~negation
        case _:
            return None
    running = Load(store.buffer, store.indices)
    match store.value:
        case Op(name="add" | "sub", args=(first, Op(name="mul", args=factors))) if first == running:
            scale, row = sorted(factors, key=lambda factor: inner.var in free_vars(factor))
        case _:
            return None
    product = _Product(outer, condition, inner, store, scale, row)
    return product if _may_mask(product) and _has_reuse(product) else None


def _may_mask(product: _Product) -> bool:
    """Can the condition and the scale be computed beforehand, and every term be evaluated without failing?"""
    store, counters = product.store, [loop.var for loop in product.outer]
    is_box = all(
        loop.step == 1 and is_affine_loop(loop, ()) and set(counters).isdisjoint(free_vars((loop.start, loop.stop)))
        for loop in (*product.outer, product.inner)
    )
    return (
        is_box
        and (store.buffer.dtype in _BITS or store.buffer.dtype.is_integer)
        and not store.buffer.overlap
        and store.buffer not in buffers_read((product.condition, product.scale, product.row, *store.indices))
        and product.inner.var not in free_vars(product.scale)
        and not any(map(_may_fail, walk((product.condition, store))))
    )


def _may_fail(node: Node) -> bool:
    """A test of counters or sizes may be all that keeps a subscript in bounds, or a divisor from zero."""
    if isinstance(node, Load | Store):
        return isinstance(node.buffer, HeapBuffer) or not all(map(is_pure, node.indices))
    if isinstance(node, Op) and node.name in _DIVISIONS:
        return not isinstance(node.args[1], Const)
    return isinstance(node, Guard) or isinstance(node, Op | Var) and node.dtype is BOOL and is_pure(node)


def _is_large(product: _Product, estimates: Mapping[str, int]) -> bool:
    loops = (*product.outer, product.inner)
    return all(is_typical(build.le(_SHORTEST_LOOP, loop.stop - loop.start), estimates) for loop in loops)


def _has_reuse(product: _Product) -> bool:
    """Does the sum run along one outer loop and the row along the other, with a condition for each pair?"""
    counters = {loop.var for loop in product.outer}
    kept, summed = (counters.intersection(free_vars(part)) for part in (product.store.indices, product.row))
    is_stored = any(counters <= set(free_vars(load.indices)) for load in find(product.condition, Load))
    return is_stored and len(kept) == len(summed) == 1 and kept != summed


def _versioned(product: _Product, taken: set[str]) -> Stmt:
    outer, location = product.outer, product.store.location
    count = _local("count", INDEX, (), taken)
    counting = Store(count, (), count[()] + build.cast(product.condition, INDEX), location)
    # A schedule that names the user's loop must not get the counting loop in its place.
    tally = [replace(loop, label=f"{loop.label or loop.var.name}_count") for loop in outer]
    pairs = build.product(loop.stop - loop.start for loop in outer)
    # Where the inner loop is empty, the elements of the scale need not exist.
    is_dense = build.le(pairs, _TILE_SPEEDUP * count[()]) & build.lt(product.inner.start, product.inner.stop)
    masked = If(is_dense, (_masked(product, taken),), (outer[0],), location)
    choice = If(build.eq(count[()], pairs), (_nest(outer, product.inner),), (masked,), location)
    return Allocate(count, (Store(count, (), build.ZERO, location), _nest(tally, counting), choice), location)


def _masked(product: _Product, taken: set[str]) -> Stmt:
    outer, store, dtype = product.outer, product.store, product.store.buffer.dtype
    assert isinstance(store.value, Op)
    shape, at = [loop.stop - loop.start for loop in outer], tuple(loop.var - loop.start for loop in outer)
    factor, row = _local("factor", dtype, shape, taken), product.row
    zero = build.const(-0.0 if store.value.name == "add" else 0, dtype)
    fills = [Store(factor, at, build.where(product.condition, product.scale, zero), store.location)]
    if dtype.is_float:
        mask = _local("mask", _BITS[dtype], shape, taken)
        fills.append(Store(mask, at, -build.cast(product.condition, mask.dtype), store.location))
        row = Op("bitcast", (Op("bitcast", (row,), mask.dtype) & mask[at],), dtype)
    update = replace(store, value=build.op(store.value.name, store.value.args[0], factor[at] * row))
    body: Body = (_nest(outer, *fills), _nest((*outer, product.inner), update))
    for fill in fills:
        body = (Allocate(fill.buffer, body, store.location),)
    return body[0]


def _nest(loops: Sequence[For], *body: Stmt) -> Stmt:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body[0]


def _local(stem: str, dtype: DType, shape: Sequence[Expr], taken: set[str]) -> Buffer:
    name = fresh_name(stem, taken)
    taken.add(name)
    return Buffer(name, dtype, tuple(shape))
