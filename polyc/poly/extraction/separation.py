"""A reduction over a sliding window folds each column once, for all the windows that hold it.

    for x in range(n):                          for v in range(n + 4):
        for a in range(5):                          column[v] = 0
            for b in range(5):           ->         for a in range(5):
                y[x] += image[a, x + b]                 column[v] += image[a, v]
                                                for x in range(n):
                                                    for b in range(5):
                                                        y[x] += column[x + b]

That is h + w terms for each window in place of h w. Short loops between the two, as over channels, become axes of
`column`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from polyc.ir import (
    INDEX,
    Allocate,
    Body,
    Buffer,
    Check,
    Const,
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
from polyc.ir.analysis.bounds import Scope, has_moderate_constants, operands_of
from polyc.ir.node import Node
from polyc.ir.operations import identity
from polyc.ir.traversal import (
    buffers_read,
    buffers_written,
    conjuncts,
    find,
    free_vars,
    fresh_name,
    is_pure,
    map_children,
    names,
    nested,
    rewrite,
    substitute,
)
from polyc.poly.extraction.if_conversion import as_one_store, with_scalars_inlined
from polyc.poly.model.control import is_affine_loop, is_typical, raises
from polyc.poly.model.reductions import accumulation_of, may_reorder

#: Storing a column and loading it again costs about as much as this many terms.
_COLUMN_COST = 4
_SHORTEST_ROW = 64
_MOST_CHANNELS = 4


def with_separated_windows(function: Function) -> Function:
    """For a normalized function."""
    taken, parameters = set(names(function)), {param.name for param in function.params}

    def rule(row: Node) -> Stmt | None:
        if not isinstance(row, For):
            return None
        for window in _windows(row.body, ()):
            is_candidate = _pays(function, row, window) and _may_separate(function, row, window)
            if is_candidate and (slide := _slide(row, window, parameters)):
                name = fresh_name("column", taken)
                taken.add(name)
                column = _column(window, slide, name)
                if folding := _folding(row, window, slide, column, parameters):
                    shorter = _over_columns(row, window, slide, column)
                    return Allocate(column, (*folding, rule(shorter) or shorter), row.location)
        return None

    return replace(function, body=rewrite(function.body, rule))


@dataclass(frozen=True)
class _Window:
    """Two loops around one `store`, perhaps with tests between them. `nest` lists these, outermost first.

    The statements `beside` the store do not touch its array.
    """

    channels: tuple[For, ...]
    nest: tuple[For | If, ...]
    store: Store
    operation: str
    beside: Body

    @property
    def loops(self) -> list[For]:
        return [each for each in self.nest if isinstance(each, For)]


@dataclass(frozen=True)
class _Slide:
    """The loop `across` a window visits the column `position`. `fold` folds the one that `across.var` names.

    The whole row visits the columns from `start` up to `stop`.
    """

    across: For
    position: Expr
    fold: Stmt
    start: Expr
    stop: Expr


def _windows(body: Body, channels: tuple[For, ...]) -> Iterator[_Window]:
    for statement in body:
        if isinstance(statement, Allocate):
            yield from _windows(statement.body, channels)
        elif isinstance(statement, For):
            yield from _windows_of(statement, channels)
            if statement.start == build.ZERO and statement.step == 1 and not channels:
                if isinstance(statement.stop, Const) and 0 < statement.stop.value <= _MOST_CHANNELS:
                    yield from _windows(statement.body, (statement,))


def _windows_of(loop: For, channels: tuple[For, ...]) -> Iterator[_Window]:
    nest: list[For | If] = []
    body: Body = (loop,)
    while len(body) == 1 and (isinstance(only := body[0], For) or isinstance(only, If) and not only.otherwise):
        nest.append(only)
        body = tuple(map(as_one_store, with_scalars_inlined(nested(only))))
    stores = [statement for statement in body if isinstance(statement, Store)]
    if sum(isinstance(each, For) for each in nest) != 2 or len(stores) < len(body):
        return
    for place, store in enumerate(stores):
        beside = body[:place] + body[place + 1 :]
        has_data = len(buffers_read(store)) > 1
        if has_data and store.buffer not in find(beside, Buffer) and (operation := accumulation_of(store)):
            yield _Window(channels, tuple(nest), store, operation, beside)


def _pays(function: Function, row: For, window: _Window) -> bool:
    """A window of unknown size is taken to be large."""
    trips = (Scope().most_trips(loop) for loop in window.loops)
    height, width = (most.value if isinstance(most, Const) else _SHORTEST_ROW for most in trips)
    is_long = is_typical(build.le(_SHORTEST_ROW, row.stop - row.start), dict(function.estimates))
    return is_long and min(height, width) > 2 and height * width > height + width + _COLUMN_COST


def _may_separate(function: Function, row: For, window: _Window) -> bool:
    """Can the terms be evaluated before the row, and in another order?"""
    store, counters = window.store, [loop.var for loop in window.loops]
    if not may_reorder(function.mode, store, window.operation) or store.buffer.overlap or not _exists(row, window):
        return False
    for loop in (row, *window.loops):
        is_plain = loop.step == loop.lanes == loop.unroll == 1 and not loop.parallel and is_affine_loop(loop, ())
        if not is_plain or not set(counters).isdisjoint(free_vars((loop.start, loop.stop))):
            return False
    may_fail = raises(row) or bool(find(row, Check)) or bool(find(window.nest[0], Guard))
    if may_fail or not set(counters).isdisjoint(free_vars(store.indices)):
        return False
    read = buffers_read(_stack(window.nest, _into(store, _total(store))))
    written = buffers_written(row) | {allocation.buffer for allocation in find(row, Allocate)}
    shared = {each.overlap for each in written if each.overlap}
    return all(map(is_pure, store.indices)) and not any(each in written or each.overlap in shared for each in read)


def _exists(row: For, window: _Window) -> bool:
    """Is the result's element written anyway? A window with no terms says nothing of it."""
    store = window.store
    always_runs = all(isinstance(each, For) and build.lt(each.start, each.stop) == build.TRUE for each in window.nest)
    beside = _unconditional_stores((window.channels or (row,))[-1].body)
    is_set = any((other.buffer, other.indices) == (store.buffer, store.indices) for other in beside)
    return not store.indices or always_runs or is_set


def _unconditional_stores(body: Body) -> Iterator[Store]:
    for statement in body:
        if isinstance(statement, Store):
            yield statement
        elif isinstance(statement, Allocate):
            yield from _unconditional_stores(statement.body)


def _slide(row: For, window: _Window, parameters: set[str]) -> _Slide | None:
    """How one of the window's loops moves with the row, if the terms depend on the row only through that."""
    x = row.var
    for loop in reversed(window.loops):
        others = [each for each in window.nest if each is not loop]
        terms = _stack(others, _into(window.store, _total(window.store)))
        across = _over_offsets(replace(loop, body=(terms,)), x)
        v, ends = across.var, (across.start, across.stop - 1)
        if not names(across.start) | names(across.stop) | names(row.start) | names(row.stop) <= parameters:
            continue
        for position, counter, (first, last) in ((x + v, v - x, ends), (x - v, x - v, (-ends[1], -ends[0]))):
            (fold,) = substitute(across.body, {v: counter})
            if x.name not in names(fold):
                return _Slide(across, position, fold, row.start + first, row.stop + last)
    return None


def _over_offsets(loop: For, centre: Var) -> For:
    """A loop over positions around a centre, as one over offsets. Those that its bounds cut off fail a test.

    for v in range(max(x - 2, 0), x + 3): S(v)   ->   for v in range(-2, 3): if 0 <= x + v: S(x + v)
    """
    starts, stops = operands_of(loop.start, "max"), operands_of(loop.stop, "min")
    match [[end - centre for end in ends if centre.name in names(end)] for ends in (starts, stops)]:
        case [[start], [stop]] if centre.name not in names(start) | names(stop):
            tests = [build.le(end, loop.var) for end in starts if centre.name not in names(end)]
            tests += [build.lt(loop.var, end) for end in stops if centre.name not in names(end)]
            # Without its limits, a window of unknown size might be far larger than the array.
            if not tests or build.le(stop - start, _SHORTEST_ROW) == build.TRUE:
                body = (If(build.all_of(tests), loop.body, (), loop.location),) if tests else loop.body
                return replace(loop, start=start, stop=stop, body=substitute(body, {loop.var: centre + loop.var}))
    return loop


def _column(window: _Window, slide: _Slide, name: str) -> Buffer:
    shape = build.maximum(slide.stop - slide.start, 0), *(loop.stop for loop in window.channels)
    return Buffer(name, window.store.buffer.dtype, shape)


def _cell(column: Buffer, position: Expr, window: _Window, slide: _Slide) -> Load:
    return column[(position - slide.start, *(loop.var for loop in window.channels))]


def _over_columns(row: For, window: _Window, slide: _Slide, column: Buffer) -> For:
    store, term = window.store, _cell(column, slide.position, window, slide)
    update = replace(store, value=build.op(window.operation, Load(store.buffer, store.indices), term))
    rest = (_stack(window.nest, *window.beside),) if window.beside else ()

    def visit(node: Any) -> Any:
        if node is window.nest[0]:
            return (replace(slide.across, body=(update,)), *rest)
        return map_children(node, visit) if isinstance(node, Stmt) else node

    return visit(row)


def _folding(row: For, window: _Window, slide: _Slide, column: Buffer, parameters: set[str]) -> Body | None:
    """The loops that fill the columns. Those beyond the image's edges hold the operation's identity."""
    v, starts, stops = slide.across.var, [slide.start], [slide.stop]
    cell = _cell(column, v, window, slide)

    def is_edge(test: Expr) -> bool:
        """Does it only bound the column? The bound is then noted."""
        if not (isinstance(test, Op) and test.name in ("lt", "le") and test.args[0].dtype is INDEX):
            return False
        excess = test.args[0] - test.args[1] + int(test.name == "lt")
        for ends, end in ((starts, excess + v), (stops, v - excess + 1)):
            if names(end) <= parameters and is_pure(end) and has_moderate_constants(end):
                ends.append(end)
                return True
        return False

    def rule(node: Node) -> Stmt | Body | None:
        match node:
            case Store():
                return _into(node, cell)
            case If():
                rest = [test for test in _tests(node.condition) if not is_edge(test)]
                return replace(node, condition=build.all_of(rest)) if rest else node.then
            # Over absolute rows, the nest would look like a product, and be scheduled as one.
            case For() if len(outer := (names(node.start) & names(node.stop)) - parameters) == 1:
                return _over_offsets(node, Var(min(outer)))
        return None

    fold = rewrite((slide.fold,), rule)
    if any(is_pure(branch.condition) and v.name in names(branch.condition) for branch in find(fold, If)):
        return None  # The columns would need masks, which cost what is saved.
    nothing = build.const(identity(window.operation, cell.dtype), cell.dtype)
    clear = Store(cell.buffer, cell.indices, nothing, window.store.location)
    start = build.minimum(build.maximum(*starts), slide.stop)
    stop = build.maximum(build.minimum(*stops), start)
    pieces = ((slide.start, start, "before"), (start, stop, "columns"), (stop, slide.stop, "after"))
    nests = []
    for first, last, part in pieces:
        if part == "columns" or len(starts if part == "before" else stops) > 1:
            # A schedule that names the user's loops must not get these in their place.
            loops = [replace(slide.across, start=first, stop=last), *window.channels]
            labelled = [replace(loop, label=f"{loop.label or loop.var.name}_{part}") for loop in loops]
            nests.append(_stack(labelled, clear, *(fold if part == "columns" else ())))
    runs = build.lt(row.start, row.stop) & build.lt(slide.across.start, slide.across.stop)
    return tuple(nests) if runs == build.TRUE else (If(runs, tuple(nests), (), row.location),)


def _tests(condition: Expr) -> Iterator[Expr]:
    """The conjuncts, with negations moved into comparisons of indices."""
    for test in conjuncts(condition):
        match test:
            case Op("not", (Op("or", parts),)):
                yield from (each for part in parts for each in _tests(~part))
            case Op("not", (Op("lt" | "le" as name, (first, second)),)) if first.dtype is INDEX:
                yield build.op("le" if name == "lt" else "lt", second, first)
            case _:
                yield test


def _total(store: Store) -> Load:
    """Stands for the element that the terms go into."""
    return Load(Buffer("%total", store.buffer.dtype))


def _into(store: Store, target: Load) -> Store:
    """The same terms, folded into another element."""
    value = substitute(store.value, {Load(store.buffer, store.indices): target})
    return replace(store, buffer=target.buffer, indices=target.indices, value=value)


def _stack(nest: Sequence[For | If], *body: Stmt) -> Stmt:
    for each in reversed(nest):
        body = (replace(each, body=body) if isinstance(each, For) else replace(each, then=body),)
    return body[0]
