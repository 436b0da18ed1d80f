"""Scalar replacement: an array element that a loop updates many times is kept in a register."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.ir import (
    BOOL,
    Allocate,
    Body,
    Buffer,
    Expr,
    For,
    If,
    Let,
    Load,
    Reduce,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.traversal import children, is_pure, rewrite
from polyc.vector.analysis.effects import (
    Region,
    aliases,
    differ_by_constant,
    element,
    has_no_aliases,
    is_injective_in,
    is_isolated,
    labels_left,
    mentions,
    runs_in_lockstep,
    statements,
    unconditional_loads,
)
from polyc.vector.analysis.loops import runs
from polyc.vector.emitter import Emitter
from polyc.vector.lanes.stores import combine, neutral


def _stores(tree: Body, target: Load) -> list[Store]:
    return [store for store in statements(tree, Store) if element(store) == target]


def _redirect(tree: Any, target: Load, register: Buffer, then: Body = ()) -> Any:
    """`tree` with `register` in place of the element, and `then` after each store to it."""

    def rule(node: Any) -> Any:
        if isinstance(node, Store) and element(node) == target:
            return (replace(node, buffer=register, indices=(), isolated=False), *then)
        return Load(register) if node == target else None

    return rewrite(tree, rule)


def _reduction(body: Body, target: Load) -> str | None:
    """The one operation that folds terms into the element, if the body does nothing else with it."""
    stores = _stores(body, target)
    operations = {store.reduction for store in stores}
    others = rewrite(body, lambda node: () if node in stores else None)
    return None if len(operations) != 1 or mentions(others, target) else operations.pop()


def _execution_condition(body: Body, wanted: Callable[[Stmt], bool | None], region: Region) -> Expr | None:
    """The condition, invariant in the region, under which some wanted statement runs. None if there is none.

    `wanted` returns None where it cannot tell.
    """

    def within(condition: Expr, inner: Body) -> Expr | None:
        found = _execution_condition(inner, wanted, region)
        if found is None or found == build.FALSE:
            return found
        return condition & found if is_pure(condition) and region.is_invariant(condition) else None

    cases: list[Expr | None] = []
    for statement in body:
        is_wanted = wanted(statement)
        cases.append(None if is_wanted is None else build.const(is_wanted, BOOL))
        if isinstance(statement, For):
            cases.append(within(runs(statement), statement.body))
        elif isinstance(statement, If):
            cases += within(statement.condition, statement.then), within(~statement.condition, statement.otherwise)
        elif isinstance(statement, Let | Allocate):
            cases.append(_execution_condition(statement.body, wanted, region))
        elif any(wanted(inner) is not False for inner in statements(statement, Stmt)):
            cases.append(None)
    known = build.any_of(dict.fromkeys(case for case in cases if case is not None))
    return known if known == build.TRUE or all(case is not None for case in cases) else None


def _writes(target: Load, statement: Stmt) -> bool:
    return isinstance(statement, Store) and element(statement) == target


def _touches(target: Load, statement: Stmt) -> bool | None:
    operands = tuple(child for child in children(statement) if isinstance(child, Expr))
    if _writes(target, statement) or any(target in unconditional_loads(operand) for operand in operands):
        return True
    return None if mentions(operands, target) else False


def promote_to_registers(out: Emitter, body: Body, counters: Sequence[tuple[Var, Region]] = ()) -> Body:
    """Give each iteration of an unrolled or vector loop a scalar for any element that its inner loops update.

        for j in range(n):  # 4 lanes   =>   for j in range(n):  # 4 lanes
            for k in range(m):                   s = 0
                y[j] += A[k, j]                  for k in range(m):
                                                     s += A[k, j]
                                                 if 0 < m: y[j] += s

    `counters` are those of the enclosing loops whose iterations will run in lock step.
    """
    if counters:
        for store in _updated_in_loops(body):
            if promoted := _promote_element(out, body, element(store), counters):
                return promote_to_registers(out, promoted, counters)
        if len(body) > 1:
            return tuple(inner for statement in body for inner in promote_to_registers(out, (statement,), counters))
    return tuple(_promote_inside(out, statement, counters) for statement in body)


def _promote_inside(out: Emitter, statement: Any, counters: Sequence[tuple[Var, Region]]) -> Stmt:
    if isinstance(statement, For) and runs_in_lockstep(statement):
        counters = [*counters, (statement.var, Region(statement))]
    bodies = [name for name in ("body", "then", "otherwise") if name in statement.field_names]
    return replace(
        statement, **{name: promote_to_registers(out, getattr(statement, name), counters) for name in bodies}
    )


def _updated_in_loops(body: Body) -> Iterator[Store]:
    loops = list(statements(body, For))
    if all(loop.lanes == 1 and not loop.parallel for loop in loops):
        yield from dict.fromkeys(statements(tuple(loops), Store))


def _promote_element(out: Emitter, body: Body, target: Load, counters: Sequence[tuple[Var, Region]]) -> Body | None:
    if labels_left(body):  # a jump would pass over the store at the end
        return None
    region = Region(body)
    shared = [counter for counter, scope in counters if target.buffer not in scope.local]
    if not (target.indices and shared and region.is_fixed(target) and has_no_aliases(target, body)) or not all(
        map(is_pure, target.indices)
    ):
        return None
    written = _execution_condition(body, partial(_writes, target), region)
    touched = _execution_condition(body, partial(_touches, target), region)
    reduction = _reduction(body, target)
    # Counters of other inner loops have one value in the whole gang; what a `Let` binds may have many.
    varying = {counter for counter, _ in counters} | counters[0][1].named
    if written is None or touched is None or not (reduction or is_injective_in(target, shared, varying)):
        return None
    model = _stores(body, target)[0]

    def write() -> None:
        out.location = model.location
        register = Load(out.register(f"{target.buffer.name}_sum", target.dtype))
        if reduction:
            out.store(register, neutral(reduction, target.buffer))
            result = replace(model, value=build.op(reduction, target, register))
        else:
            if not _writes(target, body[0]) or mentions(body[0], target):
                out.branch(
                    touched,
                    partial(out.store, register, target),
                    partial(out.store, register, build.const(0, target.dtype)),
                )
            result = replace(model, value=register, reduction=None)
        out.emit(*_redirect(body, target, register.buffer))
        out.branch(written, partial(out.emit, result))

    return out.collect(write)


def reduced_element(out: Emitter, loop: For) -> Store | None:
    """A store by which vector loops, this one or those inside it, fold terms into one element and do nothing else."""
    loops = list(statements(loop, For))
    if any(inner.parallel for inner in loops):
        return None
    region = Region(loop)
    for store in statements(tuple(inner for inner in loops if inner.lanes > 1), Store):
        target = element(store)
        if store.reduction and store.buffer not in out.partials and region.is_fixed(target):
            # That a store is isolated says nothing about the loops around the outermost one in lock step.
            alone = runs_in_lockstep(loop) and is_isolated(target, loop)
            alone = alone or all(differ_by_constant(target, other) for other in aliases(target, loop))
            if alone and all(map(is_pure, target.indices)) and _reduction((loop,), target):
                return store
    return None


def write_reduction(out: Emitter, loop: For, store: Store, lower: Callable[[Body], Body]) -> None:
    """Run the loop on partial results, one for each lane, and fold them into the element afterwards.

    for j in range(n):  # 4 lanes   =>   part = [0, 0, 0, 0]
        s[0] += x[j]                     for j in range(0, n, 4):
                                             part += x[j:j+4]
                                         if 0 < n: s[0] += sum(part)
    """
    assert store.reduction
    target = element(store)
    reached = _execution_condition((loop,), partial(_writes, target), Region(loop))
    total = _new_partial(out, f"{target.buffer.name}_part", target)
    # The element must be left alone if no iteration updates it: it may not exist, or belong to another thread.
    flag = _new_partial(out, "updated", build.TRUE) if reached is None else None
    marks = (Store(flag, (), Load(flag) | build.TRUE, store.location, "or"),) if flag else ()
    body = lower(_redirect((loop,), target, total, marks))
    out.location = store.location
    result = _combine_partials(out, total, store.reduction)
    if flag:
        reached = _combine_partials(out, flag, "or")
    assert reached is not None
    out.emit(*body)
    out.branch(reached, partial(out.emit, replace(store, value=build.op(store.reduction, target, result))))


def _new_partial(out: Emitter, stem: str, like: Expr) -> Buffer:
    scalar = Buffer(out.name(stem), like.dtype)
    out.partials[scalar] = {}
    return scalar


def _combine_partials(out: Emitter, scalar: Buffer, reduction: str) -> Expr:
    """Allocate and clear the partial results. Returns the expression for all of them combined."""
    vectors = list(out.partials.pop(scalar).values())
    for register in (scalar, *vectors):
        out.store(Load(out.declare(register)), neutral(reduction, register, register.lanes))
    totals: list[Expr] = [Load(scalar)]
    for lanes in sorted({vector.lanes for vector in vectors}):
        totals.append(Reduce(reduction, combine(reduction, [Load(v) for v in vectors if v.lanes == lanes])))
    return combine(reduction, totals)
