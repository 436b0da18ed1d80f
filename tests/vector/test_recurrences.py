"""Sliding windows and transposed blocks."""

from dataclasses import replace

import numpy as np
import pytest

from polyc.ir import Allocate, DType, For, Function, Load, Prefetch, VectorLoad, VectorStore, build
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import buffers_read, find
from polyc.vector import vectorize
from polyc.vector.analysis.effects import has_loops
from tests.vector.harness import AVX2, array, check, i, j, loop, m, n, put


def first_innermost(function):
    return next(each for each in find(function, For) if not has_loops(each.body))


@pytest.mark.parametrize("size", [0, 2, 3, 9])
def test_a_recurrence_does_not_go_through_memory(size):
    x, y = array("x", n), array("y", n)
    function = Function("filter", (n, x, y), (loop(j, 2, n, put(y[j], x[j] + x[j - 1] + y[j - 1] - y[j - 2])),))
    loads = find(first_innermost(check(function, n=size)), Load)
    assert [load for load in loads if load.buffer in (x, y)] == [x[j]]


def test_nothing_is_carried_past_a_store_that_may_overlap():
    x, y = (replace(array(name, n), overlap="shared") for name in "xy")
    function = Function("filter", (n, x, y), (loop(j, 1, n, put(y[j], y[j - 1] + 1), put(x[j], 0)),))
    memory = np.ones(5)
    interpret(vectorize(function, AVX2), [5, memory, memory])
    assert memory.tolist() == [1, 0, 0, 0, 0] and y in buffers_read(first_innermost(vectorize(function, AVX2)))


@pytest.mark.parametrize("dtype, lanes", [(DType.FLOAT64, 4), (DType.FLOAT32, 8), (DType.INT8, 16), (DType.INT16, 4)])
@pytest.mark.parametrize("bounds", [(1, n, 1), (n - 2, -1, -1)])
def test_recurrences_along_rows_move_contiguous_blocks(dtype, lanes, bounds):
    x, y = array("x", m, n, dtype=dtype), array("y", m, n, dtype=dtype)
    start, stop, step = bounds
    scan = loop(j, start, stop, put(y[i, j], y[i, j - step] + x[i, j]), step=step)
    inner = first_innermost(check(Function("scan", (m, n, x, y), (loop(i, 0, m, scan, lanes=lanes),)), m=19, n=22))
    assert {access.step for kind in (VectorLoad, VectorStore) for access in find(inner, kind)} == {build.ONE}
    assert {load.buffer for load in find(inner, VectorLoad)} == {x}


@pytest.mark.parametrize("skew", [1, 2, 4, 5, 6])
def test_a_wavefront_is_right_whether_or_not_its_skew_allows_blocks(skew):
    table, at = array("table", n, n, dtype=DType.INT32), j - skew * i
    best = build.maximum(table[i - 1, at - 1] + table[i, at], table[i - 1, at] - 1, table[i, at - 1] - 1)
    sweep = loop(i, 1, n, loop(j, skew * i + 1, skew * i + n, put(table[i, at], best)), lanes=4, unroll=2)
    for size in (6, 59):
        assert find(check(Function("align", (n, table), (sweep,)), n=size), VectorStore)


def test_a_short_skewed_loop_keeps_its_wavefront():
    table, at = array("table", 9, 6), j - i
    sweep = loop(j, i + 1, i + 5, put(table[i, at], table[i - 1, at] + table[i, at - 1]))
    check(Function("paths", (table,), (loop(i, 1, 9, sweep, lanes=4),)))


def test_a_wavefront_takes_its_neighbours_from_the_lanes_of_the_step_before():
    table, at = array("table", 9, 40, dtype=DType.INT32), j - i
    best = build.maximum(table[i - 1, at - 1] + 1, table[i - 1, at] - 1, table[i, at - 1] - 1)
    sweep = loop(i, 1, 9, loop(j, i + 1, i + 40, put(table[i, at], best)), lanes=4, unroll=2)
    steady = [each for each in find(check(Function("align", (table,), (sweep,))), For) if find(each, VectorStore)]
    assert steady and not find(tuple(steady), VectorLoad)


@pytest.mark.parametrize("bounds", [(1, 150, 1), (148, -1, -1), (1, n, 1)])
def test_rows_that_share_a_cache_set_go_through_a_buffer(bounds):
    x, y = array("x", 16, 1024, dtype=DType.FLOAT32), array("y", 16, 1024, dtype=DType.FLOAT32)
    start, stop, step = bounds
    scan = loop(j, start, stop, put(y[i, j], y[i, j - step] + x[i, j] - x[i, j + 1]), step=step)
    result = check(Function("scan", (n, x, y), (loop(i, 0, 16, scan, lanes=8, unroll=2),)), n=71)
    assert any(local.buffer.name.startswith("staged") for local in find(result, Allocate))


def test_a_wavefront_through_a_buffer():
    table, at = array("table", 17, 1025, dtype=DType.INT32), j - i
    best = build.maximum(table[i - 1, at - 1] + table[i, at + 1], table[i - 1, at] - 1, table[i, at - 1] - 1)
    sweep = loop(i, 1, 17, loop(j, i + 1, i + 120, put(table[i, at], best)), lanes=8, unroll=2)
    result = check(Function("align", (table,), (sweep,)))
    assert any(local.buffer.name.startswith("staged") for local in find(result, Allocate))


def test_a_walk_down_the_columns_of_a_large_array_is_prefetched():
    y = array("y", 300, 300)
    scan = loop(i, 0, 8, loop(j, 1, 40, put(y[j, i], y[j, i] + y[j - 1, i])), lanes=4, unroll=2)
    (hint,) = find(check(Function("scan", (y,), (scan,))), Prefetch)
    assert hint.indices[0] == j + 10
