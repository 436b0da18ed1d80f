"""Giving a region's arrays their shapes, from their declarations and from the subscripts that are really used."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pycparser import c_ast

from polyc.errors import UnsupportedError
from polyc.frontend.c.lowering.drafts import Draft, substitute_hoisted
from polyc.frontend.c.lowering.scalars import remove_dead_stores, with_plain_counters
from polyc.frontend.c.lowering.views import View
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import Array
from polyc.ir import INDEX, Allocate, Body, Buffer, Const, Expr, For, Function, Load, Store, Var, build
from polyc.ir.traversal import Tree, buffers_written, children, find, free_buffers, rewrite, substitute
from polyc.poly.extraction.delinearization import Axes, delinearize
from polyc.poly.extraction.footprints import accessed_ranges, row_ranges

#: For each axis, the least subscript and one more than the greatest.
Ranges = tuple[tuple[Expr, Expr], ...]
#: Typical values of variables.
Sample = Mapping[Var, Const]

#: The extent of an axis that nothing bounds, and the largest size that the run-time tests can compute with.
UNBOUNDED = 1 << 40
#: The value supposed for a size that nothing hints at.
_TYPICAL_SIZE = 1000
#: A constant stride this long is taken for a row length, unless it is proved not to be one.
_LONG_ROW = 64


class DoubtfulAssumption(Exception):
    """A probe cannot be tested, or is likely to fail, so the region must be translated without assumptions."""


@dataclass(frozen=True)
class Layout:
    """How a buffer lies over a view.

    Subscript k of the buffer is that of the source plus `origins[k]`. `ranges` are the source's; None means unknown.
    `declared` has the extents that the C types fix, and `rows` the room that a recovered axis has before the next row.
    """

    view: View
    buffer: Buffer
    is_written: bool
    ranges: Ranges | None
    origins: tuple[Expr, ...]
    declared: tuple[Expr | None, ...]
    rows: tuple[Expr | None, ...]
    #: For a matrix behind row pointers that may be copied, the range of columns that is touched in each row.
    columns: tuple[Expr, Expr] | None = None


@dataclass(frozen=True)
class Arrays:
    """The body over its final buffers, and what must hold of the parameters for it to mean what the source does."""

    body: Body
    layouts: list[Layout]
    conditions: list[Expr]
    #: Those of the conditions that keep unsigned arithmetic from wrapping.
    arithmetic: list[Expr]
    #: Parameters that are computed from others, in order.
    derived: dict[Var, Expr]
    estimates: dict[Var, int]


def shape_arrays(draft: Draft, typical: Mapping[Var, int]) -> Arrays:
    return _Shaper(draft, typical).run()


def reindex(body: Body, old: Buffer, new: Buffer, change: Callable[[tuple[Expr, ...]], tuple[Expr, ...]]) -> Body:
    def rule(node: Any) -> Any:
        is_access = isinstance(node, Load | Store) and node.buffer == old
        return replace(node, buffer=new, indices=change(node.indices)) if is_access else None

    return rewrite(body, rule)


class _Shaper:
    def __init__(self, draft: Draft, typical: Mapping[Var, int]) -> None:
        self._draft = draft
        self._context = context = draft.context
        self._body = draft.body
        self._used = free_buffers(draft.body)
        self._views = {old: view for old, view in draft.statements.views.outside.items() if old in self._used}
        self._declared = {buffer: self._declared_extents(view) for buffer, view in self._views.items()}
        self._probes = [probe for probe in context.probes if probe in self._used]
        self._estimates = dict(typical)
        self._conditions: list[Expr] = []
        self._derived: dict[Var, Expr] = {}
        #: For a flat buffer whose axes have been recovered, the buffer that has them.
        self._recovered: dict[Buffer, Buffer] = {}

    def run(self) -> Arrays:
        self._keep_scratch_arrays()
        flat = self._body
        self._recover_axes([buffer for buffer in (*self._views, *self._probes) if len(buffer.shape) == 1])
        ranges = self._ranges()
        doubtful = [old for old, new in self._recovered.items() if not self._is_plausible(new, ranges[new])]
        if doubtful:
            kept, self._body, self._recovered = [old for old in self._recovered if old not in doubtful], flat, {}
            self._recover_axes(kept)
            ranges = self._ranges()
        self._estimate_sizes(ranges)
        for probe in self._probes:
            self._test_probe(probe, ranges)
        arithmetic = [condition for condition in self._conditions if condition != build.TRUE]
        matrices = [old for old, view in self._views.items() if _is_matrix_of_rows(view) and ranges[old]]
        columns = row_ranges(self._function(), matrices) if matrices else {}
        layouts = [replace(self._lay_out(buffer, ranges), columns=columns.get(buffer)) for buffer in self._views]
        body = with_plain_counters(remove_dead_stores(self._body, self._draft.references)[0], self._context.inputs)
        for var, value in self._derived.items():
            known = evaluate(value, {name: Const(size) for name, size in self._estimates.items()})
            self._estimates |= {var: known} if known and known < UNBOUNDED else {}
        conditions = [condition for condition in dict.fromkeys(self._conditions) if condition != build.TRUE]
        return Arrays(body, layouts, conditions, arithmetic, self._derived, self._estimates)

    @property
    def _sample(self) -> dict[Var, Const]:
        sizes = (var for var in self._context.inputs if var.dtype is INDEX)
        return {var: Const(self._estimates.get(var, _TYPICAL_SIZE)) for var in sizes}

    # What the declarations say

    def _declared_extents(self, view: View) -> list[Expr | None]:
        """The extent of each axis that has one in its type. That of a parameter's first axis is only a hint."""
        extents: list[Expr | None] = []
        for axis in view.axes:
            container = view.root.written_as if not extents and view.root.written_as else axis.container
            extent = self._extent(container) if isinstance(container, Array) else None
            if isinstance(axis.container, Array) and axis.container.extent is not None:
                measured = f"(long long)(sizeof {axis.item.removesuffix('[0]')} / sizeof {axis.item})"
                if isinstance(extent, Const):
                    self._context.requirements[f"{measured} == {extent.value}"] = None
                else:
                    var = self._context.parameter(f"{view.root.name}_{len(extents)}", measured)
                    self._context.equalities += [] if extent is None else [(var, extent)]
                    extent = var if extent is None else extent
            extents.append(extent)
        return extents

    def _extent(self, array: Array) -> Expr | None:
        """The declared size, in terms of the variables as they are on entry to the region."""
        context, expressions = self._context, self._draft.statements.expressions
        names = [node.name for node in parsing.walk(array.extent) if isinstance(node, c_ast.ID)]
        if array.extent is None or any(array.scope.find(name) is not context.region.scope.find(name) for name in names):
            return None
        context.known = {}
        try:
            with context.within(array.scope):
                _, number = context.capture(lambda: expressions.number(array.extent))
        except UnsupportedError:
            return None
        return number.wide if number.is_wide and context.is_invariant(number.wide) else None

    def _keep_scratch_arrays(self) -> None:
        """An array that only the region touches becomes its own, so that it can be copied or shrunk."""
        for buffer, view in list(self._views.items()):
            shape = tuple(extent for extent in self._declared[buffer] if extent is not None)
            is_plain = view.is_object and not view.has_members and len(shape) == len(view.axes)
            is_named_later = view.root in self._draft.statements.departures.needed
            if is_plain and not is_named_later and self._draft.surroundings.is_scratch(view.root):
                local = replace(buffer, shape=shape)
                self._context.require_type(view.first, view.element)
                self._body = (Allocate(local, substitute(self._body, {buffer: local}), self._context.region.location),)
                del self._views[buffer]

    # What the subscripts say

    def _recover_axes(self, buffers: list[Buffer]) -> None:
        for buffer in buffers:
            if axes := _likely_axes(buffer, self._body, self._sample):
                new = replace(buffer, shape=(build.ONE,) * len(axes.strides), strides=axes.strides)
                self._body = reindex(self._body, buffer, new, lambda old, axes=axes: axes.subscripts[old[0]])  # type: ignore[misc]
                self._recovered[buffer] = new

    def _ranges(self) -> dict[Buffer, Ranges | None]:
        return accessed_ranges(self._function())

    def _function(self) -> Function:
        body = substitute_hoisted(self._context, self._body)
        return Function("region", (*self._context.inputs, *free_buffers(body)), body)

    def _is_plausible(self, buffer: Buffer, ranges: Ranges | None) -> bool:
        """May the recovered rows be real? A constant stride needs good evidence, since it is affine as it stands."""
        if ranges is None:
            return False
        for (low, high), stride, outer in zip(ranges[1:], build.strides(buffer)[1:], build.strides(buffer)):
            fits = build.le((high - low) * stride, outer)
            if fits == build.FALSE or (fits != build.TRUE and isinstance(outer, Const) and outer.value < _LONG_ROW):
                return False
        return True

    def _estimate_sizes(self, ranges: Mapping[Buffer, Ranges | None]) -> None:
        """Suppose that each unknown size is as large as the arrays' constant extents allow."""
        sample, guesses = self._sample, dict[Var, int]()
        for old, extents in self._declared.items():
            buffer = self._recovered.get(old, old)
            limits = _rows(buffer) if old in self._recovered else extents
            for (_, high), extent in zip(ranges.get(buffer) or (), limits):
                if not isinstance(extent, Const):
                    continue
                for var in find(high, Var):
                    here, further = (evaluate(high, {**sample, var: Const(_TYPICAL_SIZE + k)}) for k in (0, 1))
                    if var not in self._estimates and here and further and further > here:
                        guess = _TYPICAL_SIZE + (int(extent.value) - here) // (further - here)
                        guesses |= {var: min(guess, guesses.get(var, guess))} if guess > 0 else {}
        self._estimates |= guesses

    def _test_probe(self, probe: Buffer, ranges: Mapping[Buffer, Ranges | None]) -> None:
        buffer, limits = self._recovered.get(probe, probe), self._context.probes[probe]
        found = ranges[buffer]
        if found is None:
            raise DoubtfulAssumption
        least, greatest = extreme_offsets(found, build.strides(buffer))
        holds = is_empty(found) | (build.le(limits.low, least) & build.le(greatest, limits.high))
        if evaluate(holds, self._sample) == 0:  # it wraps on purpose
            raise DoubtfulAssumption
        self._conditions.append(holds)
        self._body = rewrite(self._body, lambda node: () if isinstance(node, Store) and node.buffer == buffer else None)

    def _lay_out(self, old: Buffer, all_ranges: Mapping[Buffer, Ranges | None]) -> Layout:
        context, view, buffer = self._context, self._views[old], self._recovered.get(old, old)
        ranges, rank = all_ranges[buffer], len(buffer.shape)
        context.require_type(view.first, view.element)
        if view.tables and ranges is None:
            context.fail(f"the subscripts of '{view.root.spelling}', an array of pointers, must be affine")
        declared = [None] * rank if old in self._recovered else self._declared[old]
        rows = _rows(buffer) if old in self._recovered else [None] * rank
        origins, shape = [], []
        for axis, extent in enumerate(declared):
            low, high = ranges[axis] if ranges else (build.ZERO, Const(UNBOUNDED))
            is_binding = extent is not None and isinstance(view.axes[axis].container, Array)
            origins.append(build.ZERO if is_binding else self._origin(low, f"{buffer.name}_origin"))
            if extent is None or not is_binding:
                extent = high + origins[-1]
                extent = (
                    extent if ranges and isinstance(extent, Const) else self._derive(f"{buffer.name}_{axis}", extent)
                )
            shape.append(extent)
            if ranges:
                self._conditions += [
                    build.le(0, low + origins[-1]),
                    build.le(high + origins[-1], extent) if is_binding else build.TRUE,
                ]
        strides = (
            self._strides(view, buffer, tuple(shape)) if old not in self._recovered else self._scaled(view, buffer)
        )
        if old in self._recovered:  # each stride must clear the axes inside it
            outer, inner = build.strides(buffer), build.strides(buffer)[1:]
            self._conditions += [
                is_empty(ranges or ()) | build.le(n * b, a) for n, a, b in zip(shape[1:], outer, inner)
            ]
        final = replace(buffer, shape=tuple(shape), strides=None)
        final = final if strides == build.strides(final) else replace(final, strides=strides)
        self._body = reindex(self._body, buffer, final, lambda old: tuple(a + b for a, b in zip(old, origins)))
        is_written = final in buffers_written(self._body)
        return Layout(view, final, is_written, ranges, tuple(origins), tuple(declared), tuple(rows))

    def _origin(self, low: Expr, name: str) -> Expr:
        """What to add to an axis's subscripts if they seem to go below 0, as they do around ghost cells."""
        sample = self._sample
        values = [evaluate(low, {var: Const(int(size.value) * k) for var, size in sample.items()}) for k in (1, 2, 5)]
        if values[0] is None or values[0] >= 0:
            return build.ZERO
        return Const(-values[0]) if len(set(values)) == 1 else self._derive(name, -low)

    def _derive(self, stem: str, value: Expr) -> Var:
        var = next((var for var, other in self._derived.items() if other == value), None) or self._context.builder.var(
            stem
        )
        self._derived[var] = value
        return var

    def _strides(self, view: View, buffer: Buffer, shape: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The strides of the rows behind pointers are measured when the region runs; the rest follow from the types."""
        strides = list(build.strides(Buffer("", buffer.dtype, shape)))
        for position, axis in enumerate(view.axes):
            if position < view.tables:
                strides[position] = self._context.builder.var(f"{buffer.name}_stride")
            elif view.has_members and axis.item != view.first:
                strides[position] = self._measured_stride(view, axis.item)
        return tuple(strides)

    def _scaled(self, view: View, buffer: Buffer) -> tuple[Expr, ...]:
        item = view.axes[0].item
        unit = self._measured_stride(view, item) if item != view.first else build.ONE
        return tuple(stride * unit for stride in build.strides(buffer))

    def _measured_stride(self, view: View, item: str) -> Expr:
        self._context.requirements[f"sizeof {item} % sizeof {view.first} == 0"] = None
        spelling = f"(long long)(sizeof {item} / sizeof({view.element.spelling}))"
        known = next((var for var, text in self._context.inputs.items() if text == spelling), None)
        return known or self._context.parameter(f"{view.root.name}_stride", spelling)


def evaluate(expr: Expr, sample: Sample) -> int | None:
    value = substitute(expr, sample)
    return int(value.value) if isinstance(value, Const) else None


def _is_matrix_of_rows(view: View) -> bool:
    return view.tables == 1 and len(view.axes) == 2 and not view.has_members


def _likely_axes(buffer: Buffer, body: Body, sample: Sample) -> Axes | None:
    points = dict(_subscripts(buffer, body, sample))
    return delinearize(points, sample.__contains__, lambda whole, part: (evaluate(part, points[whole]) or 0) < 0)


def _subscripts(buffer: Buffer, node: Tree, sample: Sample) -> Iterator[tuple[Expr, Sample]]:
    """Each subscript of a flat buffer, with a point in the middle of the loops around it."""
    if isinstance(node, Load | Store) and node.buffer == buffer:
        yield node.indices[0], sample
    if isinstance(node, For) and (middle := evaluate((node.start + node.stop) // 2, sample)) is not None:
        sample = {**sample, node.var: Const(middle)}
    for child in node if isinstance(node, tuple) else children(node):
        yield from _subscripts(buffer, child, sample)


def is_empty(ranges: Ranges) -> Expr:
    return build.le(ranges[0][1], ranges[0][0]) if ranges else build.FALSE


def extreme_offsets(ranges: Ranges, strides: tuple[Expr, ...]) -> tuple[Expr, Expr]:
    """The least and the greatest offset in a box of subscripts that is not empty."""
    ends = [(low * stride, (high - 1) * stride) for (low, high), stride in zip(ranges, strides)]
    ordered = [
        pair if isinstance(stride, Const) and stride.value >= 0 else (build.minimum(*pair), build.maximum(*pair))
        for pair, stride in zip(ends, strides)
    ]
    return sum((low for low, _ in ordered), build.ZERO), sum((high for _, high in ordered), build.ZERO)


def _rows(buffer: Buffer) -> list[Expr | None]:
    strides = build.strides(buffer)
    return [None, *(outer // inner for outer, inner in zip(strides, strides[1:]))]
