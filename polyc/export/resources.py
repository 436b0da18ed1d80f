"""Upper bounds on a function's work and scratch memory, as formulas in its parameters."""

from __future__ import annotations

from polyc.ir import INDEX, Allocate, Body, Buffer, DType, Expr, For, Function, If, Var, build
from polyc.ir.analysis.bounds import Scope
from polyc.ir.analysis.work import most_work
from polyc.ir.traversal import free_vars, is_pure, nested

#: No count of statements needs to be told from this one.
_ENDLESS = 1 << 62
#: Room for the runtime to align a block, and to round its size up.
_BLOCK_SLACK = 8192


def work_bound(function: Function) -> Expr | None:
    """The most statements that a call runs. It is a float, since a product of sizes may overflow."""
    work = most_work(function)
    if work is None:
        return None
    total: Expr = build.const(min(work.pop((), 0), _ENDLESS), DType.FLOAT64)
    for factors, count in work.items():
        term: Expr = build.const(min(count, _ENDLESS), DType.FLOAT64)
        for factor in factors:
            term *= build.cast(factor, DType.FLOAT64)
        total += term
    return total


def scratch_bytes(function: Function, threads: Expr) -> Expr:
    """The memory for a scheduled function's local arrays, but for those whose sizes depend on data."""
    sizes = [param for param in function.params if isinstance(param, Var) and param.dtype is INDEX]

    def needed(body: Body, scope: Scope, copies: Expr) -> Expr:
        total: Expr = build.ZERO
        for statement in body:
            if isinstance(statement, If) and is_pure(statement.condition):
                if set(free_vars(statement.condition)) <= set(sizes):
                    then, otherwise = (needed(arm, scope, copies) for arm in (statement.then, statement.otherwise))
                    total += then if then == otherwise else build.where(statement.condition, then, otherwise)
                    continue
            if isinstance(statement, Allocate) and statement.buffer.shape:
                total += _block_bytes(statement.buffer, scope) * copies
            is_parallel = isinstance(statement, For) and statement.parallel
            total += needed(nested(statement), scope.inside(statement), threads if is_parallel else copies)
        return total

    return needed(function.body, Scope([param for param in function.params if isinstance(param, Var)]), build.ONE)


def _block_bytes(buffer: Buffer, scope: Scope) -> Expr:
    sizes = (*buffer.shape, *(buffer.strides or ()))
    bounds = [bound for bound in map(scope.upper, sizes) if bound is not None]
    if len(bounds) < len(sizes):
        return build.ZERO
    rank = len(buffer.shape)
    extents = [build.maximum(extent, 0) for extent in bounds[:rank]]
    spans = [stride * extent for stride, extent in zip(bounds[rank:], extents)]
    return build.maximum(build.product(extents), *spans) * (buffer.dtype.size * buffer.lanes) + _BLOCK_SLACK
