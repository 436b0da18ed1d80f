"""Flat arrays get their axes back, so that the model sees affine subscripts.

    for i in range(m):                   for i in range(m):
        for j in range(n):          ->       for j in range(n):
            x[i * n + j] += 1                    x[i, j] += 1

The new `x` is a view, which only the model knows: the generated loops have flat subscripts again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import islpy as isl

from polyc.ir import Allocate, Body, Buffer, Expr, For, Guard, If, Load, Op, Stmt, Store, Var, build
from polyc.ir.traversal import buffers_passed, conjuncts, find, map_body, substitute, walk
from polyc.poly import sets
from polyc.poly.extraction.flat_subscripts import Rows, is_flat, place_of, possible_rows, proved_rows
from polyc.poly.model.control import apart, is_affine, is_affine_loop, is_typical, loop_conditions
from polyc.poly.model.scop import redirect


def with_views(body: Body, known: isl.Set) -> tuple[Body, dict[Buffer, Buffer]]:
    """The body over views, and the flat array behind each.

    A view stands for all the uses of an array in one model. If some use does not fit, as `x[:] = 0` does not, the nests
    that do are made opaque, and so get models of their own.
    """
    if not _flat_arrays(body):
        return body, {}
    if len(_recovered(body, known)) < len(_flat_arrays(body)):
        body = map_body(body, partial(_set_apart, known=known))
    views = {}
    for buffer, rows in _recovered(body, known).items():
        view = replace(buffer, shape=(*buffer.shape, *rows.extents), strides=None)
        if buffer.strides is not None:
            view = replace(view, strides=tuple(stride * buffer.strides[0] for stride in build.strides(view)))
        body = redirect(body, buffer, view, partial(_in_rows, rows))
        views[view] = buffer
    return body, views


def without_views(body: Body, views: Mapping[Buffer, Buffer]) -> Body:
    for view, buffer in views.items():
        body = redirect(body, view, buffer, partial(_in_flat_array, view))
    return body


def with_guessed_rows(
    body: Body, known: isl.Set, estimates: Mapping[str, int], normalized: Callable[[Body, isl.Set], Body]
) -> Body:
    """Give a nest a second version for the sizes at which its subscripts stay within rows, if typical sizes do.

    for i in range(m):                if n <= pitch:
        for j in range(n):       ->       the nest, which is now proved to stay within rows
            x[i * pitch + j] = 0      else:
                                          the nest
    """

    def versioned(statement: Stmt) -> Stmt:
        if isinstance(statement, Allocate):
            return replace(statement, body=map_body(statement.body, versioned))
        if not isinstance(statement, For) or not _flat_accesses((statement,)):
            return statement
        uses = list(_uses((statement,), known, ()))
        lengths = {old: new for use in uses for old, new in _row_lengths(use)}
        guesses = [*map(build.eq, lengths, lengths.values()), *(c for use in uses for c in _fits(use))]
        likely = [guess for guess in dict.fromkeys(guesses) if is_typical(guess, estimates)]
        if not likely:
            return statement
        renamed = {old: new for old, new in lengths.items() if build.eq(old, new) in likely}
        # A size in the layout of a buffer must stay, since a buffer is known by all its fields.
        special = substitute(statement, {**{buffer: buffer for buffer in find(statement, Buffer)}, **renamed})
        guess = build.all_of(likely)
        fast = apart(normalized((special,), known & sets.where(guess)))
        return If(guess, (fast,), (apart((statement,)),), statement.location)

    return map_body(body, versioned)


@dataclass(frozen=True)
class _Use:
    """An access, and the `points` of the affine loops around it."""

    access: Load | Store
    points: isl.Set
    counters: tuple[Var, ...]
    in_opaque: bool


def _uses(body: Body, known: isl.Set, counters: tuple[Var, ...]) -> Iterator[_Use]:
    for statement in body:
        if isinstance(statement, For) and is_affine_loop(statement, counters):
            yield from _uses(
                statement.body, known & sets.where(*loop_conditions(statement)), (*counters, statement.var)
            )
        elif isinstance(statement, If) and is_affine(statement.condition, counters):
            yield from _uses(statement.then, known & sets.where(statement.condition), counters)
            yield from _uses(statement.otherwise, known & sets.where(~statement.condition), counters)
        elif isinstance(statement, Allocate) and all(is_affine(size, counters) for size in statement.buffer.shape):
            yield from _uses(statement.body, known, counters)
        else:
            is_opaque = any(isinstance(node, Stmt) and not isinstance(node, Store | If) for node in walk(statement))
            accesses = (node for node in walk(statement) if isinstance(node, Load | Store))
            yield from (_Use(access, known, counters, is_opaque) for access in accesses)


def _flat_accesses(body: Body) -> list[Load | Store]:
    counters = {loop.var for loop in find(body, For)}
    accesses = (node for node in walk(body) if isinstance(node, Load | Store))
    return [access for access in accesses if any(is_flat(index, counters) for index in access.indices)]


def _flat_arrays(body: Body) -> list[Buffer]:
    buffers = dict.fromkeys(access.buffer for access in _flat_accesses(body))
    flat = [buffer for buffer in buffers if len(buffer.shape) == 1 and not buffer.overlap]
    passed = buffers_passed(body) if flat else ()
    return [buffer for buffer in flat if buffer not in passed]


def _recovered(body: Body, known: isl.Set) -> dict[Buffer, Rows]:
    """The arrays from outside the body whose subscripts all stay within the same rows."""
    uses, local = list(_uses(body, known, ())), {allocation.buffer for allocation in find(body, Allocate)}
    counters = {counter for use in uses for counter in use.counters}
    found = {}
    for buffer in _flat_arrays(body):
        own = [use for use in uses if use.access.buffer == buffer]
        if buffer in local or any(use.in_opaque for use in own):
            continue
        points: dict[Expr, isl.Set] = {}
        for use in own:
            (subscript,) = use.access.indices
            points[subscript] = points.get(subscript, sets.EMPTY).union(use.points)
        if rows := proved_rows(points, counters):
            found[buffer] = rows
    return found


def _set_apart(statement: Stmt, known: isl.Set) -> Stmt:
    """Put a block around each largest nest that has axes for all its flat arrays."""
    inner = known
    if isinstance(statement, For) and is_affine_loop(statement, ()):
        flat = _flat_arrays((statement,))
        if not flat:
            return statement
        if len(_recovered((statement,), known)) == len(flat):
            return apart((statement,))
        inner = known & sets.where(*loop_conditions(statement))
    elif isinstance(statement, If) and is_affine(statement.condition, ()):
        then, otherwise = (
            map_body(arm, partial(_set_apart, known=known & sets.where(condition)))
            for arm, condition in ((statement.then, statement.condition), (statement.otherwise, ~statement.condition))
        )
        return replace(statement, then=then, otherwise=otherwise)
    elif not isinstance(statement, Allocate):
        return statement
    return replace(statement, body=map_body(statement.body, partial(_set_apart, known=inner)))


def _in_rows(rows: Rows, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return rows.subscripts[indices[0]]


def _in_flat_array(view: Buffer, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return (place_of(indices, view.shape[1:]),)


def _row_lengths(use: _Use) -> Iterator[tuple[Var, Expr]]:
    """For `(i * n + j) % m`, as `ravel` gives, the guess that n is m."""
    if use.in_opaque:
        return
    for node in find(use.access.indices, Op):
        if node.name == "mod" and node.args[1] in use.access.buffer.shape:
            rows = proved_rows({node.args[0]: use.points}, use.counters)
            if rows and isinstance(length := rows.extents[-1], Var) and length != node.args[1]:
                yield length, node.args[1]


def _fits(use: _Use) -> Iterator[Expr]:
    """For each subscript that is still checked, the conditions on the sizes under which it stays within rows."""
    if use.in_opaque:
        return
    tests = (test for guard in find(use.access.indices, Guard) for test in conjuncts(guard.condition))
    for subscript in (test.args[0] for test in tests if isinstance(test, Op) and test.name == "lt"):
        for rows in possible_rows({subscript: use.points}, use.counters):
            leaves = sets.project(use.points.subtract(rows.inside(subscript)), use.counters)
            runs = sets.project(use.points, use.counters)
            if not leaves.is_empty():
                yield sets.to_condition(runs.subtract(leaves).gist(runs).coalesce())
