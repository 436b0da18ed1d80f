"""Loops that need more than a mark to run in parallel: collapsed ones, and reductions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from polyc.ir import Allocate, Body, Buffer, Const, Expr, For, If, Let, Load, Store, Var, build
from polyc.ir.node import Node
from polyc.ir.operations import identity
from polyc.ir.traversal import find, free_vars, rewrite, substitute
from polyc.limits import MOST_BINS, SCRATCH_PER_THREAD
from polyc.poly.analysis.legality import scattered_sums
from polyc.poly.codegen.insertion_point import InsertionPoint
from polyc.poly.codegen.scanning import bounding_box, named
from polyc.poly.model.scop import is_private_axis, label_of, redirect, subscript_vars
from polyc.poly.tree import Nest

_SHARE = Var("#share")

#: Shares for each thread where the work is uneven, so that one that finishes early can take over some of another's.
_UNEVEN_SHARES = 16

#: The most elements in an accumulator that is copied for that many shares.
_SMALL_SUM = 64

#: The terms that repay clearing one private bin, and adding it to the result.
_TERMS_PER_BIN = 4


def collapse(outer: For, names: set[str]) -> For:
    """One loop over all iterations of a rectangular pair. A pair of any other shape is left as it is."""
    inner = outer.body[0] if len(outer.body) == 1 else None
    if not isinstance(inner, For) or outer.var in free_vars((inner.start, inner.stop)):
        return outer
    if any(loop.step != 1 or loop.lanes > 1 or loop.unroll > 1 for loop in (outer, inner)):
        return outer
    rows, columns = (build.maximum(loop.stop - loop.start, 0) for loop in (outer, inner))
    flat = Var("#flat")
    body = (Let(outer.var, outer.start + flat // columns, (Let(inner.var, inner.start + flat % columns, inner.body),)),)
    return named(
        replace(outer, var=flat, start=build.ZERO, stop=rows * columns, body=body),
        f"{outer.label}_{inner.label}",
        names,
    )


def with_private_sums(
    insertion: InsertionPoint, nest: Nest, loop: For, reductions: Sequence[tuple[Buffer, str]]
) -> Body:
    """Cut a parallel loop into fixed shares, each with accumulators of its own, and combine them in order. The result
    then depends on the number of threads, but not on their timing.
    """
    shares = insertion.machine.cores * (_UNEVEN_SHARES if _is_worth_balancing(insertion, nest, reductions) else 1)
    block = loop.lanes * loop.unroll
    length = (build.maximum((loop.stop - loop.start) * loop.step, 0) + shares * block - 1) // (shares * block) * block
    start = loop.start + _SHARE * length * loop.step
    stop = (build.minimum if loop.step > 0 else build.maximum)(start + length * loop.step, loop.stop)
    work: Body = (replace(loop, start=start, stop=stop, parallel=False),)
    partials: list[Buffer] = []
    combine: Body = ()
    for buffer, operation in reductions:
        partial, work, addition = _private_sum(insertion, nest, buffer, operation, work, shares)
        partials.append(partial)
        combine += addition
    each = For(_SHARE, build.ZERO, build.const(shares), work, location=loop.location, parallel=True)
    body: Body = tuple(
        named(phase, "thread", insertion.names) for phase in (each, replace(each, body=combine, parallel=False))
    )
    for partial in partials:
        body = (Allocate(partial, body),)
    scattered = scattered_sums(insertion.scop, nest)
    fits = _bins_fit(loop, [buffer for buffer, _ in reductions if buffer in scattered], shares)
    return body if fits == build.TRUE else (If(fits, body, (replace(loop, parallel=False),), loop.location),)


def _bins_fit(loop: For, scattered: Iterable[Buffer], shares: int) -> Expr:
    """A scatter copies whole arrays. Where only the call knows their sizes, they must prove small beside the loop."""
    bins = size = build.index(0)
    for buffer in scattered:
        count = build.product(extent for extent in buffer.shape if not is_private_axis(extent))
        bins, size = bins + count, size + count * buffer.dtype.size
    if isinstance(bins, Const):
        return build.TRUE
    are_few = build.le(_TERMS_PER_BIN * shares * bins, (loop.stop - loop.start) // loop.step)
    if find(loop.body, For):  # Each iteration may add many terms.
        are_few |= build.le(bins, MOST_BINS)
    return are_few & build.le(size, SCRATCH_PER_THREAD)


def _is_worth_balancing(insertion: InsertionPoint, nest: Nest, reductions: Sequence[tuple[Buffer, str]]) -> bool:
    """Do data decide how long an iteration takes, and are the accumulators small enough to have many of?"""
    sizes = (build.product(e for e in buffer.shape if not is_private_axis(e)) for buffer, _ in reductions)
    is_small = all(isinstance(size, Const) and size.value <= _SMALL_SUM for size in sizes)
    return is_small and any(insertion.scop.statements[name].has_loops for name in nest.statements)


def _is_only_summed(insertion: InsertionPoint, nest: Nest, buffer: Buffer, operation: str) -> bool:
    """Does a loop do nothing with an array but accumulate? Then any code for it can work on partial results."""
    return all(access.reduction == operation for _, access in insertion.accesses(nest.leaves, buffer))


def _private_sum(
    insertion: InsertionPoint, nest: Nest, buffer: Buffer, operation: str, work: Body, shares: int
) -> tuple[Buffer, Body, Body]:
    """The partial results for one array, a share's work on them, and the code that adds a share to the array."""
    subscripts = subscript_vars(len(buffer.shape))
    cells = insertion.cells(pair for pair in insertion.accesses(nest.leaves, buffer) if pair[1].reduction == operation)
    box = bounding_box(cells, subscripts, insertion.context)
    shape = [size for _, size in box] or [build.ONE]
    shape[-1] += insertion.machine.caches[0].line // buffer.dtype.size  # keeps the threads off one another's lines
    partial = insertion.buffer(f"{label_of(buffer)}_partial", buffer.dtype, [build.const(shares), *shape])

    def own(indices: tuple[Expr, ...]) -> Load:
        return partial[(_SHARE, *([position - offset for position, (offset, _) in zip(indices, box)] or [build.ZERO]))]

    def private(node: Node) -> Store | None:
        if not isinstance(node, Store) or node.buffer.name != buffer.name or node.reduction != operation:
            return None
        value = substitute(node.value, {Load(node.buffer, node.indices): own(node.indices)})
        return replace(node, buffer=partial, indices=own(node.indices).indices, value=value)

    inside = replace(insertion, threaded=True)
    clear = Store(partial, own(subscripts).indices, build.const(identity(operation, buffer.dtype), buffer.dtype))
    add = Store(buffer, subscripts, build.op(operation, buffer[subscripts], own(subscripts)))
    if _is_only_summed(insertion, nest, buffer, operation):
        work = redirect(work, buffer, partial, lambda indices: own(indices).indices)
    else:
        work = rewrite(work, private)
    work = inside.copy_nest(cells, subscripts, clear, buffer.dtype) + work
    return partial, work, inside.copy_nest(cells, subscripts, add, buffer.dtype)
