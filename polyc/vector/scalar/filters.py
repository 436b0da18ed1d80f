"""Floating-point filters: float64 arithmetic that only decides an integer is first tried in float32.

    for j in range(n):                             for j in range(n):
        y[j] = int(0.3 * r[j] + 0.7 * g[j])   =>       v = 0.3f * r[j] + 0.7f * g[j]
                                                       if int(v - e) == int(v + e):
                                                           y[j] = int(v - e)
                                                       else:
                                                           y[j] = int(0.3 * r[j] + 0.7 * g[j])

The float64 value lies between v - e and v + e, so the results are the same to the bit.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Any

from polyc.ir import Allocate, Body, Check, Const, DType, Expr, Guard, If, Let, Load, Op, Select, Stmt, Store, build
from polyc.ir.analysis.costs import slots
from polyc.ir.node import node
from polyc.ir.traversal import Tree, buffers_read, find, map_children, substitute
from polyc.vector.analysis.effects import statements, storage, unprotected
from polyc.vector.scalar.enclosures import F64, Encloser, Enclosure, WholePart, is_float32

#: The slots that the test and its branch take, and the share of the plain work that a filter must stay below.
_TEST_SLOTS, _WORTHWHILE = 3, 0.8

#: Weights are tested for being multiples of the reciprocal of one of these.
_GRIDS = (32, 16, 8, 4, 2)


@node
class Shortcut(If):
    """An `If` whose second arm is right whatever the condition. It lives only until the vector loops are written.

    The first arm is also right where `on_grid` holds, which is tested first if `was_on_grid`. Neither is tried while
    `counter` is below `resume`.
    """

    on_grid: Expr = build.FALSE
    counter: Expr = build.ZERO
    resume: Expr = build.ZERO
    was_on_grid: Expr = build.FALSE


def filtered(body: Body) -> Body:
    """The body of a vector loop, with a `Shortcut` at the end of straight code wherever that is cheaper."""
    has_pixels = any(buffer.dtype.is_integer and buffer.dtype.size <= 2 for buffer in buffers_read(body))
    if not has_pixels or not any(op.name == "cast" and op.dtype is F64 for op in find(body, Op)):
        return body
    if parts := _separated(body):
        return _with_shortcut(*parts) or body
    return tuple(map(_filtered_inside, body))


def _filtered_inside(statement: Stmt) -> Stmt:
    if isinstance(statement, If):
        return replace(statement, then=filtered(statement.then), otherwise=filtered(statement.otherwise))
    if isinstance(statement, Let | Allocate) and any(statements(statement, If)):
        return replace(statement, body=tuple(map(_filtered_inside, statement.body)))
    return statement


def _with_shortcut(start: list[Stmt], stores: tuple[Store, ...]) -> Body | None:
    narrowed = _Filter(_fractions(stores))
    fast = tuple(replace(store, value=narrowed.rewritten(store.value)) for store in stores)
    test, on_grid = narrowed.tests()
    # The test runs ahead of the stores, and so of any condition in them that protects a load.
    certain = set(unprotected(store.value for store in stores))
    kept = set(unprotected(store.value for store in fast))
    ahead = (*find(test, Load), *find(test, Guard), *(each for each in kept if isinstance(each, Load)))
    if not certain.issuperset(ahead):
        return None
    # No check may vanish with a term that cancels.
    if not kept.issuperset(find(narrowed.replaced, Guard)):
        return None
    if _slots((test, *fast)) + _TEST_SLOTS * (test != build.TRUE) > _WORTHWHILE * _slots(stores):
        return None
    result: Body = fast if test == build.TRUE else (Shortcut(test, fast, stores, stores[0].location, on_grid),)
    for statement in reversed(start):
        result = (replace(statement, body=result),) if isinstance(statement, Let) else (statement, *result)
    return result


def _separated(body: Body) -> tuple[list[Stmt], tuple[Store, ...]] | None:
    """Straight code, as its checks and bindings, and then its stores, in which float64 values are written out."""
    start: list[Stmt] = []
    stores: list[Store] = []
    values: dict[Expr, Expr] = {}
    local, bound, pending = set(), set(), list(reversed(body))
    while pending:
        match statement := pending.pop():
            case Let(var, value, inside):
                value = substitute(value, values)
                if var.dtype is F64 and not find(value, Guard):
                    values[var] = value
                else:
                    # Unrolled copies bind one name several times, and their scopes now grow.
                    values[var] = own = replace(var, name=f"{var.name}.{len(start)}") if var in bound else var
                    start.append(Let(own, value, (), statement.location))
                    bound.add(var)
                pending += reversed(inside)
            case Allocate(buffer, inside) if not buffer.shape:
                local.add(buffer)
                pending += reversed(inside)
            case Store(buffer, (), value) if buffer in local and not find(value, Guard):
                values[Load(buffer)] = substitute(value, values)
            case Store(buffer) if buffer not in local and not statement.reduction:
                stores.append(substitute(statement, values))
            case Check():
                start.append(substitute(statement, values))
            case _:
                return None
    changed = {storage(buffer) for buffer in (*local, *(store.buffer for store in stores))}
    is_apart = changed.isdisjoint(map(storage, buffers_read((*start, *stores))))
    return (start, tuple(stores)) if stores and is_apart else None


def _fractions(stores: Body) -> list[Expr]:
    """Weights, as far as their form tells: the w of `1 - w`, and differences such as `x - int(x)`."""
    found = []
    for op in find(stores, Op):
        match op:
            case Op("sub", (Const(1.0), weight), DType.FLOAT64) if not _has_pixels(weight):
                found.append(weight)
            case Op("sub", (_, Op("cast" | "floor")), DType.FLOAT64) if not _has_pixels(op):
                found.append(op)
    return list(dict.fromkeys(found))


@lru_cache(maxsize=1 << 12)
def _has_pixels(value: Expr) -> bool:
    is_small = value.dtype.is_integer and value.dtype.size <= 2
    return is_small or isinstance(value, Op) and any(map(_has_pixels, value.args))


class _Filter:
    """Rewrites conversions and comparisons of float64 in float32, and collects what must hold for that to be right."""

    def __init__(self, fractions: list[Expr]) -> None:
        self._encloser = Encloser(fractions)
        self.replaced: tuple[Expr, ...] = ()
        self._agreements: list[Expr] = []
        self._whole_parts: dict[Expr, WholePart] = {}
        self.rewritten = cache(self._rewrite)

    def tests(self) -> tuple[Expr, Expr]:
        """Two conditions, either of which is enough. The second is for weights such as 3/8, which make ties common.

        A value is then on a coarse grid, and a number just above it has the same floor.
        """
        common = build.all_of(dict.fromkeys([self._encloser.proviso(self.replaced), *self._agreements]))
        usual = common & build.all_of(part.is_clear for part in self._whole_parts.values())
        used = self._encloser.fractions_in(tuple(self._whole_parts))
        for steps in _GRIDS:
            spacing = partial(self._encloser.spacing, of_fractions=Fraction(1, steps))
            if all(part.excess <= spacing(value) for value, part in self._whole_parts.items()):
                scaled = [each * float(steps) for each in used]
                on_grid = common & build.all_of(build.eq(build.op("floor", each), each) for each in scaled)
                return (usual, on_grid) if scaled else (common, build.FALSE)
        return usual, build.FALSE

    def _rewrite(self, expr: Any) -> Any:
        if isinstance(expr, Op) and expr.args[0].dtype is F64 and not expr.dtype.is_float:
            value = next((arg for arg in expr.args if not isinstance(arg, Const)), expr.args[0])
            if _has_pixels(value) and (bounds := self._encloser.enclose(value)):
                decide = self._converted if expr.name == "cast" else self._compared
                if new := decide(expr, value, bounds):
                    self.replaced += (value,)
                    return new
        return map_children(expr, self.rewritten) if isinstance(expr, Op | Guard | Select) else expr

    def _converted(self, cast: Op, value: Expr, bounds: Enclosure) -> Expr | None:
        if not cast.dtype.is_integer:
            return None
        if part := self._encloser.whole_part(value):
            self._whole_parts[value] = part
            return build.cast(part.floor, cast.dtype)
        below, above = (build.cast(end, DType.INT32) for end in (bounds.below, bounds.above))
        return build.cast(self._agreed(below, above), cast.dtype)

    def _compared(self, test: Op, value: Expr, bounds: Enclosure) -> Expr | None:
        if test.name in ("eq", "ne") and test.args == (value, value):
            return build.const(test.name == "eq", test.dtype)
        limit = next((arg for arg in test.args if isinstance(arg, Const)), None)
        if test.name not in ("lt", "le") or limit is None or not is_float32(limit):
            return None

        def at(end: Expr) -> Expr:
            return build.op(test.name, *(end if arg == value else limit.value for arg in test.args))

        first, last = (at(build.const(end, F64)) for end in (bounds.least, bounds.greatest))
        return first if first == last else self._agreed(at(bounds.below), at(bounds.above))

    def _agreed(self, below: Expr, above: Expr) -> Expr:
        if below != above:
            self._agreements.append(build.eq(below, above))
        return below


def _slots(tree: Tree) -> float:
    """The arithmetic on floats, for a vector of float32. Converting to or from float64 also moves lanes."""
    total = 0.0
    for op in find(tree, Op):
        types = (op.dtype, op.args[-1].dtype)
        if F64 in types:
            total += 3 if op.name == "cast" else 2 * slots(op.name)
        elif any(dtype.is_float for dtype in types) and op.name != "fusable_mul":
            total += slots(op.name)
    return total
