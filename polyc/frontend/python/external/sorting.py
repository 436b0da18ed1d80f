"""Sorting and partitioning by NumPy's own routines. A small sort stays a loop nest, which needs no GIL."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.numpy import name_of
from polyc.frontend.python.arrays.indexing import assign
from polyc.frontend.python.external.array_routines import cycles
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python
from polyc.frontend.python.library.registry import HANDLERS, array, axis_argument, handles
from polyc.frontend.python.state.draft import Branch
from polyc.frontend.python.state.values import Complex, dtype_of, literal
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.ops import Lowering
from polyc.graph.values import apply
from polyc.ir import External, Window, build
from polyc.ir.builder import Builder
from polyc.ir.external.nodes import window_axes
from polyc.ir.traversal import substitute

#: From so many elements on, NumPy's vectorized sort makes up for the call. Its stable argsort gains far less.
_LEAST_ELEMENTS = {np.sort: 1 << 10, np.argsort: 1 << 13}

_CYCLES_PER_ELEMENT = 40
_LAST = literal(-1)


def _along(ws: Workspace, a: Any, axis: Any) -> tuple[Any, int]:
    a = array(ws, a)
    return (ws.call(np.ravel, a), 0) if axis is None else (a, axis_argument(ws, axis, len(a.shape)))


def _by_numpy(ws: Workspace, function: Any, a: Any, *args: Any, loops: Any = None, **options: Any) -> Any:
    output = Output(a.shape, np.dtype(np.intp) if function in (np.argsort, np.argpartition) else dtype_of(a))
    work = PYTHON_CYCLES + cycles((*a.shape, _CYCLES_PER_ELEMENT))
    (result,) = call_python(ws, name_of(function), function, [a, *args], options, [output], work, loops=loops)
    return result


def _sort(
    function: Any,
    natively: Callable[..., Any],
    ws: Workspace,
    /,
    a: Any,
    axis: Any = _LAST,
    kind: Any = None,
    *,
    stable: Any = None,
) -> Any:
    a, along = _along(ws, a, axis)
    # Without positions to show it, stability only decides the order of the two zeros.
    options = {"axis": along, "stable": function is np.argsort or kind in ("stable", "mergesort") or stable}
    if isinstance(a, Complex):
        return _by_numpy(ws, function, a, **options)
    by_numpy = partial(_by_numpy, ws, function, a, loops=partial(_merge_sort, function, along), **options)
    is_large = build.le(_LEAST_ELEMENTS[function], cycles(a.shape))
    if is_large in (build.TRUE, build.FALSE):
        return by_numpy() if is_large == build.TRUE else natively(ws, a, literal(along))
    with ws.inside([]) as large:
        result = by_numpy()
    with ws.inside([]) as small:
        assign(ws, result, natively(ws, a, literal(along)))
    ws.emit(Branch(ws.location, is_large, large, small))
    return result


def _merge_sort(function: Any, axis: int, builder: Builder, external: External) -> None:
    """The same as loops, for an exported library."""
    source, target = external.windows

    def indices(window: Window, at: Any) -> Any:
        return substitute(window.indices, dict(zip(window_axes(len(at)), at)))

    lowering = Lowering(builder)
    keys = lowering.lazy(source.buffer.dtype, source.extents, lambda at: source.buffer[indices(source, at)])
    result = apply("argsort", keys, axis=axis)
    result = result if function is np.argsort else apply("gather_elements", keys, result, axis=axis)
    with lowering.loops(target.extents) as at:
        builder.store(target.buffer[indices(target, at)], result.at(at))


def _partition(function: Any, ws: Workspace, /, a: Any, kth: Any, axis: Any = _LAST, kind: Any = "introselect") -> Any:
    """Which of the valid orders results is up to NumPy, so there is no other way to agree with it."""
    a, along = _along(ws, a, axis)
    return _by_numpy(ws, function, a, kth, axis=along, kind=kind)


for _function in (np.sort, np.argsort):
    handles(_function)(partial(_sort, _function, HANDLERS[id(_function)]))
handles(np.partition)(partial(_partition, np.partition))
handles(np.argpartition)(partial(_partition, np.argpartition))
