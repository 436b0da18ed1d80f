"""The work under an affine mask is done once for each row, or not at all.

    for i, j: s[i, j] = t[i, j] if j <= i else -inf         for i, j <= i: s[i, j] = t[i, j]
    for i, j: p[i, j] = exp(s[i, j] - m[i])          ->     for i: fill[i] = exp(-inf - m[i])
    for i, j: z[i] += p[i, j]                                      for j <= i: p[i, j] = exp(s[i, j] - m[i])
                                                            for i: z[i] += fill[i]
                                                                   for j <= i: z[i] += p[i, j]

A *fill* is the value that all the masked elements of a row share. Fills are propagated as constants are, and readers
take the fill in place of the element. `dead_elements` then removes the masked stores, and what only they read.

Most fills are known but for a NaN: `exp(-inf - m)` is 0 or NaN, whatever m is. Any number of such terms add what one
of them adds, so NaN and infinity come out as they would have.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from math import inf, nan

from polyc.ir import (
    BOOL,
    Allocate,
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Guard,
    If,
    Load,
    Op,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.analysis.inlining import summarize
from polyc.ir.operations import identity
from polyc.ir.traversal import (
    buffers_passed,
    buffers_read,
    buffers_written,
    children,
    find,
    free_vars,
    fresh_name,
    is_pure,
    map_children,
    substitute,
)
from polyc.poly import sets
from polyc.poly.extraction.arrays.contexts import Context, is_fold, map_bodies, perfect_nest
from polyc.poly.model.control import escapes, is_affine, loop_conditions, statements_in

#: Folds that may take their terms in any order. All but the sum ignore a term that comes again.
_FOLDS = ("add", "min", "max")


@dataclass(frozen=True)
class _Fill:
    """`array[indices] == value` wherever `mask` holds. The loops over the `pending` indices have yet to end."""

    array: Buffer
    indices: tuple[Expr, ...]
    mask: Expr
    value: Expr
    pending: frozenset[Expr]

    def at(self, load: Load) -> tuple[Expr, Expr]:
        positions = {own: index for own, index in zip(self.indices, load.indices) if isinstance(own, Var)}
        return substitute((self.mask, self.value), positions)


def with_fills(body: Body, context: Context, taken: set[str]) -> Body:
    """For a normalized body whose sums may be reordered. New arrays avoid the `taken` names."""
    return _Propagation(taken).body(body, context, ())[0]


class _Propagation:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        #: Each local array in scope, with the arrays that hold its fills.
        self._companions: dict[Buffer, list[Buffer]] = {}
        #: What those hold, unless it is NaN.
        self._usual: dict[Buffer, float | None] = {}
        #: The statements that go before the loop over a counter, and the arrays that they set.
        self._preludes: dict[Var, list[tuple[Body, tuple[Buffer, ...]]]] = {}

    def body(self, body: Body, context: Context, fills: tuple[_Fill, ...]) -> tuple[Body, tuple[_Fill, ...]]:
        """The new statements, and the fills that hold after them."""
        result: list[Stmt] = []
        for statement in body:
            new, fills = self._statement(statement, context, fills)
            result += new
        return tuple(result), fills

    def _statement(self, statement: Stmt, context: Context, fills: tuple[_Fill, ...]) -> tuple[Body, tuple[_Fill, ...]]:
        if isinstance(statement, Allocate):
            companions = self._companions[statement.buffer] = []
            body, fills = self.body(statement.body, context, fills)
            del self._companions[statement.buffer]
            kept = tuple(fill for fill in fills if fill.array != statement.buffer)
            return _allocated([statement.buffer, *companions], body), kept
        written = buffers_written(statement)
        kept = tuple(fill for fill in fills if fill.array not in written)
        if isinstance(statement, For) and statement.step == 1 and not escapes(statement):
            loops, made = self._loop(statement, context, fills if _updates_in_place(statement) else kept)
            return loops, kept + made
        return (map_bodies(statement, context, lambda inner, where: self.body(inner, where, kept)[0]),), kept

    def _loop(self, loop: For, context: Context, fills: tuple[_Fill, ...]) -> tuple[Body, tuple[_Fill, ...]]:
        """What replaces a loop, and the fills that it has made."""
        preludes = self._preludes[loop.var] = []
        inside = context.inside(loop)
        store = _last(loop.body)
        if isinstance(store, Store) and (split := self._split(loop, store, context, fills)):
            statements, made = split
        else:
            body, after = self.body(loop.body, inside, fills)
            statements, made = (replace(loop, body=body),), tuple(fill for fill in after if fill not in fills)
        for prelude, arrays in preludes:
            statements = _allocated(list(arrays), prelude + statements)
        stores = Counter(node.buffer for node in statements_in(loop) if isinstance(node, Store))
        stores.update(buffers_passed(loop))
        whole = (fill for fill in made if stores[fill.array] == 1 and _covers(loop, fill))
        return statements, tuple(replace(fill, pending=fill.pending - {loop.var}) for fill in whole)

    def _split(
        self, loop: For, store: Store, context: Context, fills: tuple[_Fill, ...]
    ) -> tuple[Body, tuple[_Fill, ...]] | None:
        """Split the last store of a loop at a mask, on one side of which it is the same for the whole row."""
        inside, fills = context.inside(loop), tuple(fill for fill in fills if not fill.pending)
        is_affine_row = all(is_affine(index, inside.counters) for index in (*store.indices, loop.start, loop.stop))
        if store.buffer.overlap or not is_affine_row or not _runs_through(loop):
            return None
        for mask in _masks(store.value, inside, fills):
            masked, plain = (_specialized(store.value, inside.under(side), fills) for side in (mask, ~mask))
            if is_fold(store, inside):
                if loop.body == (store,) and (folded := self._fold(loop, store, mask, masked, plain, context)):
                    return folded, ()
            elif _is_uniform(masked, loop):
                return self._map(loop, store, mask, masked, plain, context)
        return None

    def _map(
        self, loop: For, store: Store, mask: Expr, masked: Expr, plain: Expr, context: Context
    ) -> tuple[Body, tuple[_Fill, ...]]:
        """An element-wise store. Its fill is kept in an array with one axis fewer, unless it is a constant."""
        array, fills = store.buffer, []
        before: Body = ()
        counters = frozenset(index for index in store.indices if index != build.ZERO)
        is_box = all(isinstance(n, Var) or size == build.ONE for n, size in zip(store.indices, array.shape))
        is_box = is_box and len(counters) == sum(index != build.ZERO for index in store.indices)
        if array in self._companions and is_box and loop.var in counters:
            if not isinstance(masked, Const):
                axes = [(index, size) for index, size in zip(store.indices, array.shape) if index != loop.var]
                row = self._array(f"{array.name}_fill", masked, axes)
                self._companions[array].append(row.buffer)
                self._usual[row.buffer] = _usual_value(masked, self._usual)
                before = _if_any(mask, loop, context, Store(row.buffer, row.indices, masked, store.location))
                masked = row
            sides = [(mask, masked), (~mask, plain)] if isinstance(plain, Const) else [(mask, masked)]
            fills = [_Fill(array, store.indices, side, value, counters) for side, value in sides]
        parts = (
            If(side, (replace(store, value=value),), (), store.location)
            for side, value in ((~mask, plain), (mask, masked))
        )
        return (*before, replace(loop, body=_with_last(loop.body, tuple(parts)))), tuple(fills)

    def _fold(self, loop: For, store: Store, mask: Expr, masked: Expr, plain: Expr, context: Context) -> Body | None:
        """A reduction along the row. One term stands for all the masked ones where it can."""
        running = Load(store.buffer, store.indices)
        if not isinstance(masked, Op) or masked.name not in _FOLDS or masked.args[0] != running:
            return None
        operation, term = masked.name, masked.args[1]
        if store.buffer in buffers_read(term) or sum(load.buffer == store.buffer for load in find(plain, Load)) > 1:
            return None

        def over(side: Expr, value: Expr) -> For:
            return replace(loop, body=(If(side, (replace(store, value=value),), (), store.location),))

        is_zero = operation == "add" and _usual_value(term, self._usual) == 0
        if term == build.const(identity(operation, term.dtype), term.dtype) or is_zero and not term.dtype.is_float:
            return (over(~mask, plain),)
        if not _is_uniform(term, loop):
            if not is_zero or (total := self._masked_products(loop, store, term, mask, context)) is None:
                return None
            term = total
        elif operation == "add" and not is_zero:
            return over(~mask, plain), over(mask, masked)
        once = replace(store, value=build.op(operation, running, term))
        return over(~mask, plain), *_if_any(mask, loop, context, once)

    def _masked_products(self, loop: For, store: Store, term: Expr, mask: Expr, context: Context) -> Expr | None:
        """The sum over the masked j of `zero * x[j]`, which is NaN if one of those x is not finite.

        The j that are not masked form an interval, so it is enough to know the first and the last such x.
        """
        if not isinstance(term, Op) or term.name != "mul":
            return None
        zero, factor = sorted(term.args, key=lambda arg: loop.var in free_vars(arg))
        depth = max(depth for depth, var in enumerate(context.counters) if var in free_vars(mask))
        rows, inner = context.loops[depth], [*context.loops[depth + 1 :], loop]
        bounds = tuple(bound for each in inner for bound in (each.start, each.stop))
        operands, written = buffers_read(factor), buffers_written(rows)
        if (
            not _is_uniform(zero, loop)
            or _usual_value(zero, self._usual) != 0
            or rows.var in free_vars(factor)
            or not set(free_vars(bounds)).isdisjoint(context.counters[depth:])
            or not (_runs_through(rows) and _is_unconditional(rows, loop))
            or not summarize(store.value).sure_reads.issuperset(find(factor, Load))
            or any(a == b or a.overlap and a.overlap == b.overlap for a in operands for b in written)
        ):
            return None
        axes = [(each.var - each.start, build.maximum(each.stop - each.start, 0)) for each in inner[:-1]]
        first, last = (self._array(name, loop.var, axes) for name in ("first_not_finite", "last_not_finite"))
        is_finite, location = build.lt(build.op("abs", factor), inf), loop.location
        ends = (first, "min", loop.stop), (last, "max", loop.start - 1)
        starts = [Store(end.buffer, end.indices, none, location) for end, _, none in ends]
        steps = [
            Store(end.buffer, end.indices, build.op(name, end, build.where(is_finite, none, loop.var)), location)
            for end, name, none in ends
        ]
        search: Body = (*starts, replace(loop, body=tuple(steps), label=f"{loop.label}_finite"))
        for each in reversed(inner[:-1]):
            search = (replace(each, body=search, label=f"{each.label}_finite"),)
        self._preludes[rows.var].append((_when(build.lt(rows.start, rows.stop), search), (first.buffer, last.buffer)))
        is_spoilt = build.le(first, last) & build.any_of(substitute(mask, {loop.var: end}) for end in (first, last))
        return build.where(is_spoilt, build.const(nan, zero.dtype), zero)

    def _array(self, stem: str, like: Expr, axes: list[tuple[Expr, Expr]]) -> Load:
        """An element of a new array, from the index and the extent of each axis."""
        name = fresh_name(stem, self._taken)
        self._taken.add(name)
        return Buffer(name, like.dtype, tuple(size for _, size in axes))[tuple(index for index, _ in axes)]


def _masks(value: Expr, context: Context, fills: tuple[_Fill, ...]) -> Iterator[Expr]:
    """The affine tests of the innermost counter against another that leave an interval, and are worth the split."""
    tests, pending, seen = [], [value], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Load):
            tests += [fill.at(node)[0] for fill in fills if fill.array == node.buffer]
        elif node.dtype is BOOL and is_pure(node):
            tests.append(node)
        else:
            pending += [child for child in children(node) if isinstance(child, Expr)]
    for test in dict.fromkeys(tests):
        moving = set(free_vars(test)).intersection(context.counters)
        if len(moving) == 2 and context.counters[-1] in moving and is_affine(test, context.counters):
            for mask in (test, ~test):
                rest = sets.where(~mask)
                if rest.n_basic_set() == 1 and rest.is_equal(rest.remove_divs()) and context.is_worth_skipping(mask):
                    yield mask


def _specialized(value: Expr, context: Context, fills: tuple[_Fill, ...]) -> Expr:
    """The value, with the tests that the context decides and the elements that it fills."""

    def holds(test: Expr) -> bool:
        return is_affine(test, context.counters) and context.points.is_subset(sets.where(test))

    @cache
    def visit(node: Expr) -> Expr:
        if isinstance(node, Load):
            known = (fill.at(node) for fill in fills if fill.array == node.buffer)
            return next((fill for mask, fill in known if holds(mask)), node)
        if node.dtype is BOOL and is_pure(node):
            return build.TRUE if holds(node) else build.FALSE if holds(~node) else node
        return map_children(node, visit)

    return visit(value)


def _usual_value(expr: Expr, arrays: Mapping[Buffer, float | None]) -> float | None:
    """A constant that it equals unless it is NaN, if there is one. Zeros of both signs count as equal."""
    if isinstance(expr, Const):
        return expr.value
    if isinstance(expr, Load):
        return arrays.get(expr.buffer)
    if not isinstance(expr, Op):
        return None
    values = [_usual_value(arg, arrays) for arg in expr.args]
    match expr.name:
        case "cast" if expr.dtype.is_float and values[0] in (0, -inf):
            return values[0]
        case "mul" if 0 in values:
            return 0
        case "div" if values[0] == 0:
            return 0
        case "mul" | "div" if values[0] == -inf and values[1] is not None and values[1] > 0:
            return -inf
        case "add" if -inf in values:
            return -inf
        case "sub" if values[0] == -inf:
            return -inf
        case "exp" | "exp2" if values[0] == -inf:
            return 0
    return None


def _is_uniform(value: Expr, loop: For) -> bool:
    """May it be computed once, before the loop?"""
    read = buffers_read(value)
    is_shared = any(a.overlap and a.overlap == b.overlap for a in read for b in buffers_written(loop))
    return loop.var not in free_vars(value) and read.isdisjoint(buffers_written(loop)) and not is_shared


def _if_any(mask: Expr, loop: For, context: Context, store: Store) -> Body:
    """The store, for the rows that have a masked element."""
    inside = sets.where(*loop_conditions(loop), mask)
    condition = sets.to_condition(sets.project(inside, [loop.var]).gist(context.points).coalesce())
    return _when(condition, (store,))


def _when(condition: Expr, body: Body) -> Body:
    return body if condition == build.TRUE else (If(condition, body, (), body[0].location),)


def _runs_through(loop: For) -> bool:
    """Can it neither fail nor be left early, so that its loads may be made before it?"""
    is_plain = all(isinstance(statement, For | If | Allocate | Store) for statement in statements_in(loop))
    return is_plain and not find(loop, Guard)


def _covers(loop: For, fill: _Fill) -> bool:
    """Does the loop run over one whole axis that is still pending?"""
    if loop.var not in fill.pending:
        return False
    return (loop.start, loop.stop) == (build.ZERO, fill.array.shape[fill.indices.index(loop.var)])


def _updates_in_place(loop: For) -> bool:
    """Is it a perfect nest that reads each element of its target only when it comes to write it, once?"""
    loops, statement = perfect_nest(loop)
    if not isinstance(statement, Store) or not {each.var for each in loops} <= set(statement.indices):
        return False
    return all(load.indices == statement.indices for load in find(loop, Load) if load.buffer == statement.buffer)


def _is_unconditional(outer: For, inner: For) -> bool:
    """Is there nothing but loops of unit step and allocations on the way from one loop to the other?"""
    pending: list[Stmt] = [outer]
    while pending:
        statement = pending.pop()
        if statement is inner:
            return True
        if isinstance(statement, Allocate) or isinstance(statement, For) and statement.step == 1:
            pending += statement.body
    return False


def _last(body: Body) -> Stmt | None:
    return None if not body else _last(body[-1].body) if isinstance(body[-1], Allocate) else body[-1]


def _with_last(body: Body, new: Body) -> Body:
    *others, last = body
    return (*others, replace(last, body=_with_last(last.body, new))) if isinstance(last, Allocate) else (*others, *new)


def _allocated(arrays: list[Buffer], body: Body) -> Body:
    for array in reversed(arrays):
        body = (Allocate(array, body, body[0].location),)
    return body
