"""A costly function of a few small integers is looked up in a table, which is filled before the loops.

    for j in range(n):                          for k in range(-255, 256):
        d = float(x[j]) - float(y[j])    =>         table[k + 255] = exp(-float(k) * float(k) / s)
        w[j] = exp(-d * d / s)                  for j in range(n):
                                                    w[j] = table[int32(x[j]) - int32(y[j]) + 255]

The entries come from the same operations on the same values, and so have the same bits.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from typing import Any

from polyc.ir import INDEX, Body, Buffer, Const, DType, Expr, For, Guard, Let, Load, Op, Stmt, Store, Var, build
from polyc.ir.analysis.bounds import Range, value_range
from polyc.ir.analysis.costs import slots
from polyc.ir.traversal import Tree, buffers_read, find, free_vars, map_children, substitute
from polyc.vector.analysis.effects import Region, runs_in_lockstep
from polyc.vector.analysis.loops import typical_trips
from polyc.vector.emitter import Emitter

#: The most entries of a table, and the fewest look-ups for each, since one thread fills it.
_MOST_ENTRIES, _FEWEST_USES = 1 << 14, 32

#: The slots that a look-up takes for each lane, and the fewest that are worth saving.
_LOOKUP_SLOTS, _LEAST_WORK = 4, 16

#: The integers that an expression is a function of, with the values that each may have.
_Keys = Mapping[Expr, range]


@dataclass(frozen=True)
class _Place:
    """A point in the nest: how often it runs, in how many lanes, and what is known of the variables."""

    runs: int = 1
    lanes: int = 1
    counters: Mapping[Expr, Range] = field(default_factory=dict)
    values: Mapping[Var, Expr] = field(default_factory=dict)
    #: A running value, which must stay outside the table.
    total: Buffer | None = None


def tabulate(out: Emitter, estimates: Mapping[str, int], nest: For) -> Body | None:
    """The nest, after the tables that it looks up. None if it needs none."""
    has_keys = any(buffer.dtype.is_integer and buffer.dtype.size == 1 for buffer in buffers_read(nest))
    if not has_keys or _work(nest) < _LEAST_WORK:
        return None
    out.location = nest.location
    tables = _Tables(out, estimates, Region(nest))
    body = out.collect(lambda: out.emit(tables.statement(nest, _Place())))
    return body if tables.made or runs_in_lockstep(nest) else None  # lanes would each have a table of their own


class _Tables:
    def __init__(self, out: Emitter, estimates: Mapping[str, int], region: Region) -> None:
        self.out, self.estimates, self.region = out, estimates, region
        self.made: dict[tuple[Expr, tuple[range, ...]], Buffer] = {}

    def statement(self, statement: Stmt, place: _Place) -> Stmt:
        """It emits the tables that the new statement needs."""
        match statement:
            case For(var, start, stop):
                (low, high), (least, greatest) = (value_range(end, place.counters.get) for end in (start, stop))
                bounds = (low, max(low, greatest - 1)) if statement.step > 0 else (min(high, least + 1), high)
                runs, lanes = place.runs * typical_trips(statement, self.estimates), max(place.lanes, statement.lanes)
                place = _Place(runs, lanes, {**place.counters, var: bounds}, place.values)
            case Let(var, value):
                statement = replace(statement, value=self._looked_up(value, place))
                if statement.value == value and not self.region.changes(value) and not find(value, Guard):
                    place = replace(place, values={**place.values, var: substitute(value, place.values)})
            case Store(buffer, _, value):
                inside = replace(place, total=buffer if statement.reduction else None)
                return replace(statement, value=self._looked_up(value, inside))
        return map_children(statement, lambda part: self.statement(part, place) if isinstance(part, Stmt) else part)

    def _looked_up(self, value: Expr, place: _Place) -> Expr:
        """With a look-up for each of the largest parts that are worth one."""

        @cache
        def keys_of(expr: Expr) -> _Keys | None:
            if self.region.is_invariant(expr) and not any(buffer.shape for buffer in buffers_read(expr)):
                return {}
            choices = []
            if (integer := _as_integer(expr)) and place.total not in buffers_read(expr):
                low, high = value_range(integer, place.counters.get)
                choices += [{expr: range(low, high + 1)}] if max(-low, high) < _MOST_ENTRIES else []
            if isinstance(expr, Op):
                parts = [keys for arg in expr.args if (keys := keys_of(arg)) is not None]
                if len(parts) == len(expr.args):
                    choices.append({key: values for keys in parts for key, values in keys.items()})
            return min(choices, key=_entries, default=None)

        @cache
        def visit(expr: Any) -> Any:
            if not isinstance(expr, Expr) or isinstance(expr, Load):
                return expr
            if isinstance(expr, Op) and expr.name != "fusable_mul":
                whole = substitute(expr, place.values)
                if _work(whole) < _LEAST_WORK:
                    return expr
                if (keys := keys_of(whole)) and self._pays(whole, keys, place):
                    return self._entry(whole, keys)
            return map_children(expr, visit)

        return visit(value)

    def _pays(self, function: Expr, keys: _Keys, place: _Place) -> bool:
        """Only the work that changes with the keys is saved. Some key must be data, which no hoisting would catch."""
        varying = tuple(op for op in find(function, Op) if not keys.keys().isdisjoint(find(op, Expr)))
        saved = sum(slots(op.name) for op in varying) - _work(tuple(keys))
        return (
            any(buffers_read(key) or not self.region.named.isdisjoint(free_vars(key)) for key in keys)
            and saved >= max(_LEAST_WORK, _LOOKUP_SLOTS * place.lanes)
            and _entries(keys) <= min(_MOST_ENTRIES, place.runs // _FEWEST_USES)
        )

    def _entry(self, function: Expr, keys: _Keys) -> Load:
        order = sorted(keys, key=lambda key: len(keys[key]))
        axes = [Var(f"%key{axis}") for axis in range(len(order))]
        formula = substitute(function, {key: build.cast(axis, key.dtype) for key, axis in zip(order, axes)})
        spans = tuple(keys[key] for key in order)
        if (formula, spans) not in self.made:
            self.made[formula, spans] = self._filled(formula, axes, spans)
        positions = (build.cast(_as_integer(key) or key, INDEX) - keys[key].start for key in order)
        return Load(self.made[formula, spans], tuple(positions))

    def _filled(self, formula: Expr, axes: list[Var], spans: tuple[range, ...]) -> Buffer:
        out = self.out
        table = out.allocate("table", formula.dtype, [len(span) for span in spans])
        counters = [out.var("key") for _ in spans]
        indices = tuple(counter - span.start for counter, span in zip(counters, spans))
        fill: Stmt = Store(table, indices, substitute(formula, dict(zip(axes, counters))), out.location)
        for counter, span in zip(counters[::-1], spans[::-1]):
            lanes = out.machine.lanes(8) if counter == counters[-1] else 1
            fill = For(counter, Const(span.start), Const(span.stop), (fill,), 1, "key", out.location, lanes=lanes)
        out.emit(fill)
        return table


def _as_integer(expr: Expr) -> Expr | None:
    """The same number as an integer. Sums and differences of bytes are exact in floats."""
    match expr:
        case _ if expr.dtype.is_integer:
            return expr
        case Op("cast", (source,)) if source.dtype.is_integer and not expr.dtype.is_storage_only:
            return build.cast(source, DType.INT32) if source.dtype.size <= 2 else None
        case Op("add" | "sub" as name, (Op("cast") as first, Op("cast") as second)):
            a, b = _as_integer(first), _as_integer(second)
            return a and b and build.op(name, a, b)
        case Op("abs", (operand,)):
            return (integer := _as_integer(operand)) and build.op("abs", integer)
    return None


def _entries(keys: _Keys) -> int:
    return prod(map(len, keys.values()))


def _work(tree: Tree) -> int:
    return sum(slots(op.name) for op in find(tree, Op))
