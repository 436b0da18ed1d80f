"""Putting compiled regions back into the preprocessed file.

Each version of a region gets a static function, which tests the version's assumptions and then runs its kernel.
Where the region stood, the versions are tried in turn, and the original text runs if none of them applies.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from polyc.call.footprints import Footprint
from polyc.export.resources import work_bound
from polyc.export.text.c_syntax import BUILTIN_TYPES, CPrinter, plain_text
from polyc.frontend.c.arrays import Layout, extreme_offsets, is_empty
from polyc.frontend.c.lowering import departures
from polyc.frontend.c.outlining import Version
from polyc.frontend.c.syntax.datatypes import Scalar
from polyc.frontend.c.syntax.regions import CLOSING, OPENING, Region
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.frontend.c.syntax.unit import Unit
from polyc.ir import Buffer, DType, Expr, Var, build
from polyc.ir.traversal import substitute
from polyc.poly.extraction.footprints import ROW

#: Marks what follows as a system header, so that the user's warning options do not apply to it.
_GENERATED = '\n# 1 "<polyc>" 3\n'

#: Scattered rows are copied if the region may run this many statements for each element that is copied.
_WORTH_COPYING = 32


@dataclass(frozen=True)
class Linkage:
    """How a version's kernel is reached: its symbol, the CPU that it needs, when it deserves threads, and how many."""

    symbol: str
    features: int
    is_large: Expr
    most_threads: int | None
    needs_runtime: bool


Compiled = Sequence[tuple[Version, Linkage]]


def splice(unit: Unit, regions: Sequence[tuple[Region, Compiled]]) -> str:
    """The file's new text. A region with no versions stays as it is."""
    tokens, printer = unit.tokens, CPrinter(BUILTIN_TYPES, prefix="polyc_")
    launchers: list[str] = []
    edits: list[tuple[int, str]] = []
    for region, versions in regions:
        if not versions:  # the C compiler would warn of pragmas that it does not know
            edits += [(position, "") for position in (region.opening, region.closing) if position is not None]
            continue
        calls = []
        for version, linkage in versions:
            launcher = _Launcher(version, linkage, printer, region)
            name = f"polyc_region_{len(launchers) + 1}"
            launchers.append(launcher.definition(name))
            calls.append(" && ".join([*version.requirements, f"{name}({', '.join(launcher.arguments)})"]))
        opening, closing = _site(region, [version for version, _ in versions], calls)
        edits += [(region.opening, opening), (region.span.stop, closing)]
    support = re.sub(r"/\*.*?\*/", "", (files(__package__) / "support.h").read_text("utf-8"), flags=re.DOTALL)
    pieces, done = [], 0
    apart = _apart_function(printer)
    prelude = [(0, "\n".join([support, *printer.helpers(), apart, *launchers]))] if launchers else []
    for position, text in [*prelude, *edits]:
        start, stop = tokens.offsets[position]
        pieces += [tokens.text[done:start], _GENERATED, text, tokens.line_marker(position)]
        done = stop if tokens.words[position] in (OPENING, CLOSING) else start
    return "".join([*pieces, tokens.text[done:]])


def _apart_function(printer: CPrinter) -> str:
    """The test that two spans share no memory, which is the one that every other kind of call makes."""
    params, footprints = [], []
    for span in ("first", "second"):
        start, length, pitch, width = (Var(f"{span}_{field}") for field in ("start", "length", "pitch", "width"))
        params += [f"long long {printer.name(var)}" for var in (start, length, pitch, width)]
        footprints.append(Footprint(start, start + length, build.eq(length, 0), pitch, width))
    condition = printer.expression(footprints[0].is_apart_from(footprints[1]))
    return f"static int polyc_apart({', '.join(params)}) {{ return {condition}; }}"


def _site(region: Region, versions: list[Version], calls: list[str]) -> tuple[str, str]:
    """The C that goes before and after the region's own text."""
    survivors = versions[0].survivors
    copied = {name: None for version in versions for name in version.references.values() if _is_copied(name, version)}
    copies = [name for name in copied if all(name not in version.survivors for version in versions)]
    before = [f"{_type(name)} {_copy(name)} = 0;" for name in survivors]
    exits = {number: text for version in versions for number, text in version.departures.items()}
    before += ["{", *[f"int {departures.VARIABLE} = 0;"] * bool(exits)]
    before += [*(f"{_type(name)} {_copy(name)} = {name.spelling};" for name in copies)]
    before += [f"if ({' || '.join(f'({call})' for call in calls)}) {{"]
    before += [*(f"{name.spelling} = {_copy(name)};" for name in copies)]
    before += [*(f"if ({departures.VARIABLE} == {number}) {text}" for number, text in exits.items()), "} else {"]
    # A call before the original code would make the C compiler forget what it knows of global variables.
    after = [f'polyc_trace("{plain_text(str(region.location))}", "original C");']
    after += [*(f"{_copy(name)} = {name.spelling};" for name in survivors), "}}"]
    after += [f"{_type(name)} {name.spelling} = {_copy(name)};" for name in survivors]
    return "\n".join(before), "\n".join(after)


def _is_copied(variable: Declaration, version: Version) -> bool:
    """A variable that nothing else points to is passed as a copy, so that it can stay in a register."""
    return variable not in version.exposed


def _copy(variable: Declaration) -> str:
    return f"polyc_copy_{variable.name}"


def _type(variable: Declaration) -> str:
    assert isinstance(variable.type, Scalar)
    return variable.type.spelling


class _Launcher:
    def __init__(self, version: Version, linkage: Linkage, printer: CPrinter, region: Region) -> None:
        self._version = version
        self._linkage = linkage
        self._printer = printer
        self._region = region
        self._parameters: list[str] = []
        self.arguments: list[str] = []
        self._lines: list[str] = []
        self._spans = 0
        self._work = work_bound(version.function)
        #: The matrices whose rows are copied into one block if they turn out to be scattered.
        separate = (layout for layout in version.layouts if not layout.buffer.overlap)
        self._copied = [layout for layout in separate if layout.columns and self._work is not None]

    def definition(self, name: str) -> str:
        version, printer, lines = self._version, self._printer, self._lines
        params = version.function.params
        for var, spelling in version.inputs.items():
            self._pass(f"{BUILTIN_TYPES[var.dtype]} {printer.name(var)}", spelling)
        for buffer, variable in version.references.items():
            target = _copy(variable) if _is_copied(variable, version) else variable.spelling
            self._pass(f"{_type(variable)} *{printer.name(buffer)}", f"({_type(variable)} *)&{target}")
        lines.append(f"if (!polyc_cpu_has({self._linkage.features}ull)) return 0;")
        lines += [
            f"long long {printer.name(var)} = {printer.expression(value)};" for var, value in version.derived.items()
        ]
        for condition in version.conditions:
            self._require(condition)
        for layout in version.layouts:
            self._array(layout)
        for variable, is_written in version.exposed.items():
            address = f"polyc_scalar_{self._spans}"
            self._pass(f"const void *{address}", f"&{variable.spelling}")
            size = f"sizeof({_type(variable)})"
            self._span(f"(polyc_address){address}", size, "0", size, is_written, is_scalar=True)
        if self._may_overlap():
            lines.append(f"if (polyc_any_conflict(polyc_spans, {self._spans})) return 0;")
        if self._copied:
            self._copy_in()
        lines += [f"polyc_slots[{k}].{_slot(param)}{printer.name(param)};" for k, param in enumerate(params)]
        place = plain_text(str(self._region.location))
        threads = f"{printer.expression(self._linkage.is_large, operand=True)} ? {self._linkage.most_threads or 0} : 1"
        if self._linkage.needs_runtime:
            lines.append(f'polyc_launch({self._linkage.symbol}, polyc_slots, {threads}, "{place}");')
        else:
            lines.append(f'polyc_call({self._linkage.symbol}, polyc_slots, "{place}");')
        if self._copied:
            lines.append("polyc_copy_out(polyc_rows, polyc_row_count);")
        lines += printer.statements(version.epilogue, references=version.references)
        head = [
            f"extern int {self._linkage.symbol}(void *, void *);",
            f"static int {name}({', '.join(self._parameters) or 'void'}) {{",
            f"union polyc_slot polyc_slots[{len(params) + 1}];",
            f"struct polyc_span polyc_spans[{self._spans + 1}];",
        ]
        return "\n".join([*head, *lines, "return 1;", "}"])

    def _may_overlap(self) -> bool:
        """Different variables never do, unless they are reached through pointers."""
        views, scalars = [layout.view for layout in self._version.layouts], self._version.exposed
        are_named = all(view.is_object and not view.root.owner for view in views) and not any(s.owner for s in scalars)
        return not are_named or len({view.root for view in views}) < len(views)

    def _pass(self, parameter: str, argument: str) -> None:
        self._parameters.append(parameter)
        self.arguments.append(argument)

    def _require(self, condition: Expr) -> None:
        if condition != build.TRUE:
            self._lines.append(f"if (!({self._printer.expression(condition)})) return 0;")

    def _array(self, layout: Layout) -> None:
        """Set the buffer's address, and note the memory that the region touches in it."""
        view, buffer, text = layout.view, layout.buffer, self._printer.expression
        name, size, strides = self._printer.name(buffer), buffer.dtype.size, build.strides(buffer)
        self._pass(
            f"polyc_address {name}", "(polyc_address)" + (view.root.spelling if view.tables else f"&{view.first}")
        )
        if view.tables:
            self._rows(layout)
        self._lines.append(f"if ({name} % {size}) return 0;")
        ranges = layout.ranges or (tuple((build.ZERO, extent) for extent in buffer.shape) if view.is_object else None)
        if (
            ranges is None
        ):  # overlap with arrays is allowed for; a scalar can only be reached by pointing straight at it
            self._span(name, str(size), "0", str(size), layout.is_written, is_unbounded=True)
        else:
            least, greatest = extreme_offsets(ranges, strides)
            first, last = extreme_offsets(ranges[1:], strides[1:])
            length = build.select(is_empty(ranges), 0, (greatest - least + 1) * size)
            if layout in self._copied:  # scattered rows are tested one by one
                length = build.select(self._is_scattered(layout), 0, length)
            pitch, width = build.op("abs", strides[0]) * size, (last - first + 1) * size
            self._span(
                f"{name} + {text(least * size, operand=True)}",
                text(length),
                text(pitch),
                text(width),
                layout.is_written,
            )
        if (shift := build.offset(buffer, layout.origins)) != build.ZERO:
            self._lines.append(f"{name} -= {text(shift * size)};")

    def _span(self, start: str, length: str, pitch: str, width: str, is_written: bool, **kind: bool) -> None:
        flags = ["polyc_written"] * is_written + [f"polyc_{name.removeprefix('is_')}" for name in kind]
        self._lines.append(
            f"polyc_note(&polyc_spans[{self._spans}], {start}, {length}, {pitch}, {width}, {' | '.join(flags) or 0});"
        )
        self._spans += 1

    def _rows(self, layout: Layout) -> None:
        """Rows behind pointers form an array with strides if they are evenly spaced and do not meet, or are copied."""
        assert layout.ranges is not None
        buffer, depth, text = layout.buffer, layout.view.tables, self._printer.expression
        name, strides = self._printer.name(buffer), build.strides(buffer)
        lows, highs, steps = (f"polyc_{name}_{part}" for part in ("lows", "highs", "steps"))
        for end, array in enumerate((lows, highs)):
            self._lines.append(f"long long {array}[] = {{{', '.join(text(x[end]) for x in layout.ranges[:depth])}}};")
        self._lines.append(f"long long {steps}[{depth}];")
        is_regular = f"polyc_regular_rows(&{name}, {depth}, {lows}, {highs}, {steps}, {buffer.dtype.size})"
        if layout in self._copied:
            (top, _), (left, right) = layout.ranges
            corner = (top * (right - left) + left) * buffer.dtype.size
            scattered = text(self._is_scattered(layout))
            self._lines += [
                f"polyc_address polyc_{name}_table = {name};",
                f"int {scattered} = !{is_regular};",
                f"if ({scattered}) {steps}[0] = {text(right - left)}, {name} = {text(-corner)};",
            ]
        else:
            self._lines.append(f"if (!{is_regular}) return 0;")
        self._lines += [f"long long {text(stride)} = {steps}[{axis}];" for axis, stride in enumerate(strides[:depth])]
        for axis, (low, high) in enumerate(layout.ranges[:depth]):
            first, last = extreme_offsets(layout.ranges[axis + 1 :], strides[axis + 1 :])
            self._require(build.le(high - low, 1) | build.lt(last - first, build.op("abs", strides[axis])))

    def _is_scattered(self, layout: Layout) -> Var:
        return Var(f"{layout.buffer.name} is scattered", DType.BOOL)

    def _copy_in(self) -> None:
        """List the touched part of each scattered row, and copy them to a block that follows the list in memory.

        Until then, the address of a scattered matrix counts from its first element in the block.
        """
        assert self._work is not None
        text, lines, row = self._printer.expression, self._lines, Var("scattered row")
        rows, cells, places = build.index(0), build.index(0), []
        for layout in self._copied:
            assert layout.ranges is not None
            (top, bottom), (left, right) = layout.ranges
            places.append(cells)
            rows += build.select(self._is_scattered(layout), bottom - top, 0)
            cells += build.select(self._is_scattered(layout), (bottom - top) * (right - left), 0)
        size = max(layout.buffer.dtype.size for layout in self._copied)
        pays = build.le(build.cast(cells, DType.FLOAT64) * _WORTH_COPYING, self._work)
        lines += [
            "struct polyc_row *polyc_rows = 0;",
            "long long polyc_row_count = 0;",
            f"if ({text(build.any_of(map(self._is_scattered, self._copied)))}) {{",
            f"if (!({text(pays)})) return 0;",
            f"polyc_address polyc_block = polyc_allocate_rows(&polyc_rows, {text(rows)}, {text(cells * size)});",
            "if (!polyc_rows) return 0;",
        ]
        for layout, place in zip(self._copied, places):
            assert layout.ranges is not None and layout.columns is not None
            name, item = self._printer.name(layout.buffer), layout.buffer.dtype.size
            (top, bottom), (left, right) = layout.ranges
            first, stop = substitute(layout.columns, {ROW: row})
            offset = place * size + ((row - top) * (right - left) + first - left) * item
            lines += [
                f"if ({text(self._is_scattered(layout))}) {{",
                f"long long {text(row)};",
                f"for ({text(row)} = {text(top)}; {text(row)} < {text(bottom, operand=True)}; {text(row)}++)",
                f"if ({text(build.lt(first, stop))}) polyc_note_row(&polyc_rows[polyc_row_count++],",
                f"polyc_entry(polyc_{name}_table, {text(row)}) + {text(first * item, operand=True)},",
                f"{text((stop - first) * item)}, {int(layout.is_written)},",
                f"polyc_block + {text(offset, operand=True)});",
                f"{name} += polyc_block + {text(place * size, operand=True)};",
                "}",
            ]
        lines += [f"if (!polyc_copy_in(polyc_rows, polyc_row_count, polyc_spans, {self._spans})) return 0;", "}"]


def _slot(param: Buffer | Var) -> str:
    if isinstance(param, Buffer):
        return "address = (polyc_address)"
    return {DType.FLOAT32: "single = ", DType.FLOAT64: "real = "}.get(param.dtype, "integer = ")
