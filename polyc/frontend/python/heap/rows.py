"""A container's header and rows. A list starts as a `List` of values, and is made on the heap once a use needs that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from polyc.frontend.forms import Form, Header, Mismatch, holds_handles, join, row_layout
from polyc.frontend.python.arrays.externals import Changed
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.heap.blocks import GROW, REINDEX, block, buffers_in, call_heap, escape
from polyc.frontend.python.heap.packing import form_of, named_size, pack, unpack
from polyc.frontend.python.scalars.conversions import as_real, cast
from polyc.frontend.python.state.draft import Branch, Written
from polyc.frontend.python.state.heap import Kind, Retry
from polyc.frontend.python.state.values import (
    Array,
    Container,
    List,
    Method,
    Number,
    axis_vars,
    describe,
    leaves,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Load, Op, Status, build
from polyc.ir.heap import UNBOUNDED, heap_buffer


def new_list(ws: Workspace, items: Iterable[Any]) -> List | Container:
    """The list that the present expression makes."""
    if (site := ws.heap.site) in ws.heap.lessons:
        return list_on_heap(ws, tuple(items))
    result = List(items)
    result.site = site
    return result


def list_on_heap(ws: Workspace, items: Sequence[Any]) -> Container:
    result = new_container(ws, ws.heap.lessons.kind(ws.heap.site, list))
    if items:
        ws.call(Method(result, "__init__"), items)
    return result


def require_heap(ws: Workspace, *lists: Any) -> None:
    """Start over if any of these is a `List` that could be made on the heap."""
    ws.heap.lessons.learn(*(each.site for each in lists if isinstance(each, List)))


def unite(containers: Sequence[Container]) -> bool:
    """May they stand for one another? If that is news, start over."""
    try:
        for other in containers:
            containers[0].kind.joined(other.kind)
    except Mismatch:
        return False
    return True


def new_container(ws: Workspace, kind: Kind) -> Container:
    """An empty one. A dict or a set has no hash table yet."""
    return Container(block(ws, Const(len(Header)), INDEX.size, holds_handles=True), kind)


def field(ws: Workspace, container: Container, word: Header) -> Load:
    header = _buffer(container.kind, "header", INDEX, 1)
    ws.heap.headers.add(header)
    ws.heap.linking.add(header)
    return header[container.handle, int(word)]


def length(ws: Workspace, container: Container) -> Expr:
    """What `len` gives."""
    return named_size(ws, "length", field(ws, container, Header.LENGTH if container.type is list else Header.SIZE))


def row_count(ws: Workspace, container: Container) -> Expr:
    return named_size(ws, "length", field(ws, container, Header.LENGTH))


def item_form(ws: Workspace, container: Container) -> Form | None:
    """The draft relies on it from now on."""
    ws.heap.laid_out.add(container.kind)
    return container.kind.item


def admit(ws: Workspace, container: Container, value: Any) -> Any:
    """Widen the form of the rows to hold the value. Returns it as it will be stored."""
    kind, value = container.kind, compressed(ws, value)
    if kind.declared is not None:
        value = (
            _converted(ws, value, kind.declared)
            if kind.type is list
            else (*value[:2], _converted(ws, value[2], kind.declared))
        )
    _require_lasting(ws, value)
    ws.heap.contained.update(buffers_in(value))
    form = form_of(value)
    if kind.is_within(form):
        refuse(f"a {kind.type.__name__} cannot hold others of its own kind")
    try:
        widened = join(kind.item, form)
    except Mismatch as mismatch:
        refuse(f"a {kind.type.__name__} cannot hold both {mismatch}; give all its items one form")
    kind.item, is_news = widened, widened != kind.item
    if is_news and kind in ws.heap.laid_out:
        raise Retry
    return value


def rows(ws: Workspace, container: Container) -> Array:
    """The cells of the rows, valid until the container is next resized."""
    form = item_form(ws, container)
    dtype, width = (INDEX, 1) if form is None else row_layout(form)
    buffer, (row, cell) = _buffer(container.kind, "rows", dtype, 2), axis_vars(2)
    if form is not None and holds_handles(form):
        ws.heap.linking.add(buffer)
    handle = ws.let("rows", field(ws, container, Header.ROWS))
    return Array((row_count(ws, container), Const(width)), buffer[handle, row * width, cell])


def get(ws: Workspace, container: Container, position: Expr) -> Any:
    """The position must be in range, or guarded."""
    if (form := item_form(ws, container)) is None:
        ws.fail(Status.INDEX, "list index out of range")
    cells = rows(ws, container)
    position = position if len(form.columns) == 1 else ws.pure(position)
    return unpack(ws, form, (_from_cell(cells.at([position, Const(n)]), x) for n, x in enumerate(form.columns)))


def put(ws: Workspace, container: Container, position: Expr, value: Any) -> None:
    value = admit(ws, container, value)
    container.kind.is_changed = True
    cells, columns = rows(ws, container), pack(container.kind.item, value)
    if len(columns) != 1:
        position, columns = ws.pure(position), [ws.hold(Number(column)).expr for column in columns]
    for number, column in enumerate(columns):
        target = cells.at([position, Const(number)])
        assert isinstance(target, Load)
        ws.write(target, _to_cell(column, cells.dtype))


def truncate(ws: Workspace, container: Container, count: Expr) -> None:
    """Set the number of rows, within the capacity."""
    container.kind.is_changed = True
    ws.heap.resizes[container.kind] += 1
    ws.write(field(ws, container, Header.LENGTH), count)


def resize(ws: Workspace, container: Container, count: Expr) -> None:
    """Set the number of rows. New ones hold anything."""
    form = item_form(ws, container)
    with ws.inside([]) as growth:
        cells = rows(ws, container)
        header = _header_words(ws, container, Header.CAPACITY, Header.ROWS)
        call_heap(ws, GROW, header, count, cells.shape[1] * cells.dtype.size, int(bool(form and holds_handles(form))))
        _note_move(ws, cells)
    ws.emit(Branch(ws.location, build.lt(field(ws, container, Header.CAPACITY), count), growth))
    truncate(ws, container, count)


def reindex(ws: Workspace, table: Container) -> None:
    """Drop the removed rows of a dict or a set, and make its hash table anew."""
    cells, positions = rows(ws, table), slots(ws, table)
    call_heap(ws, REINDEX, _header_words(ws, table, Header.LENGTH, Header.SIZE), cells.shape[1] * INDEX.size)
    _note_move(ws, cells)
    _note_move(ws, positions)


def _header_words(ws: Workspace, container: Container, first: Header, last: Header) -> Changed:
    words = field(ws, container, first).buffer[container.handle, axis_vars(1)[0] + int(first)]
    return Changed(Array((Const(last - first + 1),), words), is_read=True)


def _note_move(ws: Workspace, array: Array) -> None:
    """No read of the array may be put off until now."""
    assert isinstance(array.element, Load)
    unknown = Buffer("@unknown", array.dtype, (build.ONE,))[0]
    ws.emit(Written(ws.location, array.element, unknown, (UNBOUNDED,) * len(array.shape)))


def slots(ws: Workspace, table: Container) -> Array:
    """The hash table of a dict or a set."""
    handle, mask = (
        ws.let("slots", field(ws, table, Header.SLOTS)),
        named_size(ws, "mask", field(ws, table, Header.MASK)),
    )
    return Array((mask + 1,), _buffer(table.kind, "slots", INDEX, 1)[(handle, *axis_vars(1))])


def _buffer(kind: Kind, part: str, dtype: DType, rank: int) -> Buffer:
    return heap_buffer(f"{kind.type.__name__}{kind.number}.{part}", dtype, rank)


def _converted(ws: Workspace, value: Any, dtype: DType) -> Number:
    """The Python number that a typed container gives back."""
    number = as_real(value, "an item of this typed container")
    ws.guesses.require_exact(number)
    return ws.call(type(dtype.normalize(0)), Number(cast(number.expr, dtype)))


def _require_lasting(ws: Workspace, value: Any) -> None:
    """What a container refers to must live as long as it does, and keep its true type."""
    if local := [buffer for buffer in buffers_in(value) if buffer in ws.locals]:
        escape(ws, local)
    if local or any(map(ws.parameters.is_captured, buffers_in(value))):
        refuse("this array cannot be kept in a container; add .copy()")
    for part in leaves((), value).values():
        if isinstance(part, Number):
            ws.guesses.refute_mixture(part)
    pending = [value]
    for each in pending:
        if isinstance(each, List):
            require_heap(ws, each)
            refuse(f"cannot keep {describe(each)} from outside the function in a container; copy it with list()")
        pending += each if isinstance(each, tuple) else ()


def _to_cell(column: Expr, dtype: DType) -> Expr:
    if column.dtype is dtype or not column.dtype.is_float:
        return build.cast(column, dtype)
    return build.cast(Op("bitcast", (column,), DType.of(f"int{column.dtype.bits}")), dtype)


def _from_cell(cell: Expr, dtype: DType) -> Expr:
    if cell.dtype is dtype or not dtype.is_float:
        return build.cast(cell, dtype)
    return Op("bitcast", (build.cast(cell, DType.of(f"int{dtype.bits}")),), dtype)
