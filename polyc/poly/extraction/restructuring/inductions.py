"""Scalars that carry a value into the next iteration get a formula in the counter instead.

An *induction variable* grows alike in every iteration. A *wrap-around variable* keeps something that the iteration
before has computed, so its formula holds once the first iterations have been peeled off.

    k, before = 0, x[n - 1]              y[0] = x[0] - x[n - 1]
    for i in range(n):              ->   for i in range(1, n):
        y[k] = x[i] - before                 y[2 * i] = x[i] - x[i - 1]
        k, before = k + 2, x[i]

The body is first run on symbols for the scalars' values at its start. Their values at its end then show their kinds.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from polyc.ir import (
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Const,
    DType,
    Expr,
    External,
    For,
    Function,
    Guard,
    If,
    Let,
    Load,
    Op,
    Stmt,
    Store,
    Var,
    While,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import Range, has_moderate_constants, value_range
from polyc.ir.analysis.costs import slots
from polyc.ir.traversal import (
    buffers_passed,
    buffers_read,
    find,
    free_vars,
    fresh_name,
    is_pure,
    names,
    rewrite,
    substitute,
    walk,
)
from polyc.poly.model.control import apart, escapes, has_marks, statements_in, trip_count

#: The most nodes in a formula, and the most work that an iteration may do again for the one before.
_LARGEST_FORMULA, _MOST_SLOTS = 48, 8
_MOST_PEELED = 4

#: What each scalar is known to hold.
_Values = dict[Buffer, Expr]


@dataclass(frozen=True)
class _Formula:
    """A scalar's value at the start of each iteration but the first `peeled`, and after the loop if that is known."""

    value: Expr
    peeled: int = 0
    final: Expr | None = None


def without_carried_scalars(function: Function) -> Body:
    """A normalized body, which needs normalizing again if it has changed."""
    loops = [loop for statement in function.body for loop in statements_in(statement) if isinstance(loop, For)]
    if not any(_carried(loop) for loop in loops):
        return function.body
    solver = _Solver(function, loops)
    body = solver.run(function.body, {}, {})
    return _without_unread(body) if solver.has_solved else function.body


class _Solver:
    def __init__(self, function: Function, loops: list[For]) -> None:
        shapes = [buffer.shape for buffer in find(function, Buffer)]
        bounds = [(loop.var, loop.start, loop.stop) for loop in loops]
        #: Sums of counters and sizes are taken not to wrap. A sum with any other integer might.
        self._sizes = {var for group in (*shapes, *bounds) for var in find(group, Var)}
        self._taken = set(names(function))
        self._ranges: dict[Expr, Range] = {}
        self.has_solved = False

    def run(self, body: Body, values: _Values, inlined: Mapping[Buffer, None], trial: For | None = None) -> Body:
        """The body with known values in place of the `inlined` scalars. `values` follows it to its end.

        In the `trial` of a loop all known values are put in place, and the stores of them are dropped.
        """
        return tuple(new for statement in body for new in self._statement(statement, values, inlined, trial))

    def _statement(self, statement: Stmt, values: _Values, inlined: Mapping[Buffer, None], trial: For | None) -> Body:
        def put(node: Any, scalars: Any = values if trial else inlined) -> Any:
            known = {Load(scalar): values[scalar] for scalar in scalars if scalar in values}
            changed = substitute(node, known)
            return node if changed is node else rewrite(changed, self._without_narrowing)

        def run(body: Body, state: _Values = values) -> Body:
            return self.run(body, state, inlined, trial)

        match statement:
            case Store(scalar) if not scalar.shape:
                value, statement = self._formula(put(statement.value, values), trial), put(statement)
                values.pop(scalar, None)
                if value is not None and not scalar.overlap:
                    values[scalar] = value
                return () if trial and scalar in values else (statement,)
            case If():
                condition, other = put(statement.condition), dict(values)
                branch = If(condition, run(statement.then), run(statement.otherwise, other), statement.location)
                _forget(values, [scalar for scalar in values if values[scalar] != other.get(scalar)])
                return (branch,)
            case Let() | Allocate():
                bound = statement.var if isinstance(statement, Let) else statement.buffer
                scope = replace(statement, value=put(statement.value)) if isinstance(statement, Let) else statement
                scope = replace(scope, body=run(statement.body))
                _forget(values, [s for s, value in values.items() if s == bound or bound.name in names(value)])
                return (scope,)
            case For():
                loop = replace(statement, start=put(statement.start), stop=put(statement.stop))
                return self._loop(loop, values, inlined, trial)
        if not isinstance(statement, While | Block):
            statement = put(statement)
            _forget(values, _written(statement))
            return (statement,)
        _forget(values, _written(statement))
        repeated = replace(statement, condition=put(statement.condition)) if isinstance(statement, While) else statement
        return (replace(repeated, body=run(statement.body, dict(values))),)

    def _loop(self, loop: For, values: _Values, inlined: Mapping[Buffer, None], trial: For | None) -> Body:
        ends = [value_range(bound, self._ranges.get) for bound in (loop.start, loop.stop)]
        self._ranges[loop.var] = (ends[0][0], ends[1][1] - 1) if loop.step > 0 else (ends[1][0] + 1, ends[0][1])
        before = dict(values)
        _forget(values, _written(loop))
        formulas, used = self._solve(loop, before, values)
        inside = dict(values)
        values |= {scalar: formula.final for scalar, formula in formulas.items() if formula.final is not None}
        if trial or not used:
            # To the trial of a loop around, this one uses what its formulas start from.
            inside |= {scalar: formula.value for scalar, formula in formulas.items() if trial and not formula.peeled}
            return (replace(loop, body=self.run(loop.body, inside, inlined, trial)),)
        self.has_solved = True
        peeled = max(formulas[scalar].peeled for scalar in used)
        formulas = {scalar: formula for scalar, formula in formulas.items() if formula.peeled <= peeled}
        inlined = {**inlined, **dict.fromkeys(_written(loop))}
        result: list[Stmt] = []
        for _ in range(peeled):
            first = self.run(substitute(loop.body, {loop.var: loop.start}), before, inlined)
            result.append(If(_runs(loop), first, (), loop.location))
            loop = replace(loop, start=loop.start + loop.step)
        copies = {scalar: replace(scalar, name=self._name(scalar.name)) for scalar in formulas}
        starts = tuple(Store(copies[scalar], (), each.value, loop.location) for scalar, each in formulas.items())
        body = (*starts, *substitute(loop.body, copies))
        body = self.run(body, inside, {**inlined, **dict.fromkeys(copies.values())})
        for copy in copies.values():
            body = (Allocate(copy, body, loop.location),)
        result.append(replace(loop, body=body))
        for scalar, formula in formulas.items():
            value = substitute(formula.value, {loop.var: loop.start + trip_count(loop) * loop.step})
            result.append(If(_runs(loop), (Store(scalar, (), value, loop.location),), (), loop.location))
        return tuple(result)

    def _solve(self, loop: For, before: _Values, steady: _Values) -> tuple[dict[Buffer, _Formula], list[Buffer]]:
        """The formulas, and those of their scalars whose values at the start of an iteration are put to use."""
        carried = _carried(loop)
        if not carried or has_marks(loop) or escapes(loop) or not (is_pure(loop.start) and is_pure(loop.stop)):
            return {}, []
        symbols = {s: Var(self._name(f"{s.name}'"), INDEX if s.dtype is DType.INT32 else s.dtype) for s in carried}
        self._sizes.update(symbols.values())
        ends = {**steady, **{scalar: build.cast(symbol, scalar.dtype) for scalar, symbol in symbols.items()}}
        uses = frozenset().union(*map(names, self.run(loop.body, ends, {}, loop)))
        is_innermost = not any(isinstance(inner, For | While) for inner in islice(statements_in(loop), 1, None))
        formulas: dict[Buffer, _Formula] = {}
        for scalar in carried * _MOST_PEELED:
            if scalar in formulas or scalar not in ends:
                continue
            end, needs = ends[scalar], [other for other in carried if symbols[other].name in names(ends[scalar])]
            if needs == [scalar] and scalar in before:
                formula = _induction(loop, symbols[scalar], before[scalar], end)
                formulas |= {scalar: formula} if formula else {}
            elif is_innermost and all(other in formulas for other in needs):
                known = {symbols[other]: _as_type(formulas[other].value, symbols[other].dtype) for other in needs}
                value = substitute(substitute(end, known), {loop.var: loop.var - loop.step})
                peeled = 1 + max((formulas[other].peeled for other in needs), default=0)
                formulas |= {scalar: _Formula(value, peeled)} if peeled <= _MOST_PEELED else {}
        used = [scalar for scalar in carried if symbols[scalar].name in uses]
        is_freed = all(scalar in formulas for scalar in used)  # if not, peeling would gain nothing
        formulas = {scalar: formula for scalar, formula in formulas.items() if is_freed or not formula.peeled}
        return formulas, [scalar for scalar in used if scalar in formulas]

    def _formula(self, value: Expr, trial: For | None) -> Expr | None:
        """The value, if it means the same later on. In the trial of a loop it may read what the loop leaves alone."""
        nodes = list(islice(walk(value), _LARGEST_FORMULA))
        if len(nodes) == _LARGEST_FORMULA or any(isinstance(node, Guard) for node in nodes):
            return None
        if (index := _as_index(value)) is not None and is_pure(index):
            is_safe = has_moderate_constants(index) and self._sizes.issuperset(find(index, Var))
            return build.cast(index, value.dtype) if is_safe else None
        if trial is None or sum(slots(node.name) for node in nodes if isinstance(node, Op)) > _MOST_SLOTS:
            return None
        written = {buffer.overlap or buffer for buffer in _written(trial)}
        return value if written.isdisjoint(buffer.overlap or buffer for buffer in buffers_read(value)) else None

    def _without_narrowing(self, node: Any) -> Expr | None:
        """`int64(int32(k))` is `k` where that fits."""
        match node:
            case Op("cast", (narrow,), DType.INT64) if (index := _as_index(narrow)) is not None:
                (low, high), (least, greatest) = value_range(index, self._ranges.get), narrow.dtype.limits
                return index if least <= low and high <= greatest else None
        return None

    def _name(self, stem: str) -> str:
        name = fresh_name(stem, self._taken)
        self._taken.add(name)
        return name


def with_wide_subscripts(loop: For) -> Body | None:
    """The formula of a 32-bit variable is affine where it does not wrap, which a test at the loop's ends shows.

    for i in range(n):               ->   if n <= 2**31: for i in range(n): y[i] = x[i]
        y[i] = x[int64(int32(i))]         else: (the loop)
    """
    widened, tests = {}, []
    for node in find(loop.body, Op):
        index = _as_index(node.args[0]) if node.name == "cast" and node.dtype is INDEX else None
        if index is not None and loop.var in linear(index).terms and has_moderate_constants(index):
            if all(atom == loop.var or atom in free_vars((loop.start, loop.stop)) for atom in linear(index).terms):
                widened[node], (least, greatest) = index, node.args[0].dtype.limits
                ends = (substitute(index, {loop.var: end}) for end in (loop.start, loop.stop))
                tests += [build.le(least, end) & build.le(end, greatest) for end in ends]
    if not widened:
        return None
    return (If(build.all_of(dict.fromkeys(tests)), (substitute(loop, widened),), (apart((loop,)),), loop.location),)


def _induction(loop: For, symbol: Var, first: Expr, end: Expr) -> _Formula | None:
    start, stop = _as_index(first), _as_index(end)
    if start is None or stop is None or not is_pure(start):
        return None
    step = stop - symbol
    if not is_pure(step) or not names(step).isdisjoint((symbol.name, loop.var.name)):
        return None
    passed = (loop.var - loop.start) // loop.step if loop.step > 0 else (loop.start - loop.var) // -loop.step
    value, final = (build.cast(start + step * count, first.dtype) for count in (passed, trip_count(loop)))
    return _Formula(value, 0, final)


def _as_index(value: Expr) -> Expr | None:
    """An index that equals an int64, or is congruent to an int32."""
    match value:
        case _ if value.dtype is not DType.INT32:
            return value if value.dtype is INDEX else None
        case Const():
            return build.const(value.value)
        case Op("cast", (index,)) if index.dtype is INDEX:
            return index
        case Op("add" | "sub" | "neg" | "mul" as name, args):
            parts = [part for part in map(_as_index, args) if part is not None]
            return build.op(name, *parts) if len(parts) == len(args) else None
    return None


def _as_type(value: Expr, dtype: DType) -> Expr:
    index = _as_index(value) if dtype is INDEX else None
    return build.cast(value, dtype) if index is None else index


def _runs(loop: For) -> Expr:
    return build.lt(loop.start, loop.stop) if loop.step > 0 else build.lt(loop.stop, loop.start)


def _written(statement: Stmt) -> list[Buffer]:
    inside = list(statements_in(statement))
    windows = (window for inner in inside if isinstance(inner, External) for window in inner.windows if window.writes)
    stores = (inner for inner in inside if isinstance(inner, Store))
    return list(dict.fromkeys([*(store.buffer for store in stores), *(window.buffer for window in windows)]))


def _carried(loop: For) -> list[Buffer]:
    """The scalars that the loop writes and that outlive an iteration."""
    local = {inner.buffer for inner in statements_in(loop) if isinstance(inner, Allocate)}
    scalars = [buffer for buffer in _written(loop) if not buffer.shape and not buffer.overlap and buffer not in local]
    passed = buffers_passed(loop) if scalars else ()
    return [scalar for scalar in scalars if scalar not in passed]


def _forget(values: _Values, scalars: list[Buffer]) -> None:
    for scalar in scalars:
        values.pop(scalar, None)


def _without_unread(body: Body) -> Body:
    """Drop the local scalars that nothing reads any more."""

    def drop(scalar: Buffer, node: Any) -> Body | None:
        is_idle = isinstance(node, If) and not node.then and not node.otherwise and is_pure(node.condition)
        return () if is_idle or isinstance(node, Store) and node.buffer == scalar else None

    def rule(node: Any) -> Body | None:
        if not isinstance(node, Allocate) or node.buffer.shape or node.buffer in buffers_read(node.body):
            return None
        if node.buffer in buffers_passed(node):
            return None
        if any(find(store, Guard) for store in find(node.body, Store) if store.buffer == node.buffer):
            return None
        return rewrite(node.body, partial(drop, node.buffer), only=node.buffer.name)

    while (shorter := rewrite(body, rule)) != body:
        body = shorter
    return body
