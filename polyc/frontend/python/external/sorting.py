"""Sorting and partitioning by NumPy's own routines, so that equal elements end up where NumPy puts them.

A real array is sorted a row at a time by the C function in its dtype's table, which needs no GIL. NumPy has no such
entry for partitions, and complex numbers are not laid out as its functions expect. Those go through Python,
but for the partitions that NumPy itself does by sorting.
"""

from __future__ import annotations

from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.frontend.numpy import name_of
from polyc.frontend.numpy.arrangement import is_stable
from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.arrays.layouts import is_c_ordered
from polyc.frontend.python.external.array_routines import cycles
from polyc.frontend.python.external.c_functions import Intrinsic
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python
from polyc.frontend.python.library.registry import array, axis_argument, handles
from polyc.frontend.python.state.values import Array, Complex, axis_vars, dtype_of, integer, literal, python_type
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.ops import Lowering
from polyc.graph.values import apply
from polyc.ir import INDEX, DType, External, NativeRoutine, Status, Window, build
from polyc.ir.builder import Builder
from polyc.ir.external.c_api import sort_function
from polyc.ir.external.nodes import window_axes
from polyc.ir.traversal import substitute

_CYCLES_PER_ELEMENT = 40
_SHORTEST_NETWORK, _LONGEST_NETWORK = 16, 256
_LAST = literal(-1)


def _along(ws: Workspace, a: Any, axis: Any) -> tuple[Any, int]:
    a = array(ws, a)
    return (ws.call(np.ravel, a), 0) if axis is None else (a, axis_argument(ws, axis, len(a.shape)))


def _by_python(ws: Workspace, function: Any, a: Any, *args: Any, loops: Any = None, **options: Any) -> Any:
    output = Output(a.shape, np.dtype(np.intp) if function in (np.argsort, np.argpartition) else dtype_of(a))
    work = PYTHON_CYCLES + cycles((*a.shape, _CYCLES_PER_ELEMENT))
    (result,) = call_python(ws, name_of(function), function, [a, *args], options, [output], work, loops=loops)
    return result


def _sort(
    function: Any, ws: Workspace, /, a: Any, axis: Any = _LAST, kind: Any = None, *, stable: Any = None
) -> Array | Complex:
    a, along = _along(ws, a, axis)
    keeps_order, is_indirect = is_stable(kind, ws.static(stable, "stable")), function is np.argsort
    # NumPy promises no other order of ties than the stable one, and its own depends on the CPU.
    loops = partial(_merge_sort, is_indirect)
    address = partial(sort_function, dtype_of(a), is_indirect, keeps_order)
    rows = ws.call(np.moveaxis, a, literal(along), _LAST)
    options = {"stable": True} if keeps_order else {"kind": kind}
    if isinstance(a, Complex):
        rows = _by_python(ws, function, rows, **options)
    elif not address() or is_indirect and kind == "heapsort":
        rows = _by_python(ws, function, rows, loops=loops, **options)
    else:
        name = name_of(function)
        routine = NativeRoutine(name, ws.builder.name(f"${name}"), address=address, loops=loops)
        rows = _sorted_rows(ws, routine, rows, is_indirect, allocates=keeps_order)
    if len(a.shape) == 1:
        return rows
    order = "C" if is_indirect or is_c_ordered(a.real if isinstance(a, Complex) else a) else "F"
    if order == "C" and along == len(a.shape) - 1:
        return rows
    return ws.call(np.array, ws.call(np.moveaxis, rows, _LAST, literal(along)), order=order)


def _sorted_rows(ws: Workspace, routine: NativeRoutine, rows: Array, is_indirect: bool, allocates: bool) -> Array:
    """Calls `sort(keys, length, NULL)` or `argsort(keys, positions, length, NULL)` on each row."""
    *others, length = rows.shape
    (axis,) = axis_vars(1)
    result = ws.allocate(INDEX if is_indirect else rows.dtype, rows.shape)
    with ExitStack() as stack:
        at = [stack.enter_context(ws.loop(f"ax{n}", extent)) for n, extent in enumerate(others)]
        source, target = (x.view([length], [*at, axis]) for x in (rows, result))
        operands: list[Any] = [Changed(target, is_read=True), integer(length), integer(0)]
        if is_indirect:
            keys = ws.allocate(rows.dtype, [length], "keys")
            ws.write(keys.buffers[0][axis], source.element, [length])
            operands.insert(0, keys)
        ws.write(result.buffers[0][(*at, axis)], axis if is_indirect else source.element, [length])
        work = cycles((length, _CYCLES_PER_ELEMENT))
        for status in call_routine(ws, routine, operands, [DType.INT32] if allocates else [], work):
            ws.check(build.eq(status.expr, 0), Status.MEMORY, "cannot allocate the memory for this sort")
    return result


def _merge_sort(is_indirect: bool, builder: Builder, external: External) -> None:
    """The same as loops, for an exported library. The first window holds the keys, and the last gets the result."""
    windows = [operand for operand in external.operands if isinstance(operand, Window)]
    source, target = windows[0], windows[-1]

    def element(window: Window, at: Any) -> Any:
        return window.buffer[substitute(window.indices, dict(zip(window_axes(len(at)), at)))]

    lowering, copy = Lowering(builder), builder.allocate("keys", source.buffer.dtype, source.extents)
    with lowering.loops(source.extents) as at:
        builder.store(copy[tuple(at)], element(source, at))
    keys = lowering.view(copy)
    result = apply("argsort", keys, axis=-1)
    result = result if is_indirect else apply("gather_elements", keys, result, axis=-1)
    with lowering.loops(target.extents) as at:
        builder.store(element(target, at), result.at(at))
    for status in external.results:
        builder.store(element(status, ()), build.const(0, status.buffer.dtype))


def _partition(function: Any, ws: Workspace, /, a: Any, kth: Any, axis: Any = _LAST, kind: Any = "introselect") -> Any:
    """Which of the valid orders results is up to NumPy. Only where that is the sorted one can polyc do without it."""
    a, along = _along(ws, a, axis)
    is_simple = isinstance(a, Array) and kind == "introselect" and python_type(kth) in (int, np.int32, np.int64)
    longest = _longest_sorted_whole(function, dtype_of(a)) if is_simple else 0
    if longest < 2 or along != len(a.shape) - 1 or not is_c_ordered(a) or ws.holds(a.shape[-1] - longest - 1):
        return _by_python(ws, function, a, kth, axis=along, kind=kind)
    by_python = Intrinsic(lambda ws, *args: _by_python(ws, function, *args))
    return ws.call(_partition_by_sorting, a, kth, literal(longest), literal(function is np.argpartition), by_python)


@cache
def _longest_sorted_whole(function: Any, dtype: np.dtype) -> int:
    """NumPy's vectorized selection hands a short row to a sorting network. How short depends on the CPU."""
    if dtype.itemsize == 1:
        return 0
    shuffle = np.random.default_rng(0).permuted
    for length in range(2, _LONGEST_NETWORK + 1):
        rows = shuffle(np.tile(np.arange(length, dtype=dtype), (max(2, _LONGEST_NETWORK // length), 1)), axis=1)
        expected = np.argsort(rows) if function is np.argpartition else np.sort(rows)
        if not all(np.array_equal(function(rows, kth), expected) for kth in (0, length // 2, -1)):
            # On a few elements, other algorithms may happen to sort too.
            return length - 1 if length > _SHORTEST_NETWORK else 0
    return _LONGEST_NETWORK


def _partition_by_sorting(a: Any, kth: Any, longest: Any, is_indirect: Any, by_python: Any) -> Any:
    """Compiled code. NumPy sorts no row with a NaN. Without ties, every algorithm finds the same positions."""
    result = np.empty(a.shape, np.int64 if is_indirect else a.dtype)
    is_done = a.shape[-1] <= longest and bool(-a.shape[-1] <= kth < a.shape[-1])
    if is_done:
        result[...] = np.argsort(a) if is_indirect else np.sort(a)
        if is_indirect:
            keys = np.take_along_axis(a, result, -1)
            is_done = bool(np.all(keys[..., :-1] < keys[..., 1:]))
        else:
            is_done = not np.any(np.isnan(result[..., -1]))
    if not is_done:
        result[...] = by_python(a, kth)
    return result


for _function in (np.sort, np.argsort):
    handles(_function)(partial(_sort, _function))
handles(np.partition)(partial(_partition, np.partition))
handles(np.argpartition)(partial(_partition, np.argpartition))
