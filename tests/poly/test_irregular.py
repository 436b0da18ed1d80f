"""Schedules for loops whose lengths and subscripts come from data."""

import numpy as np
import pytest

import polyc
from polyc.driver.lock import compiling
from polyc.ir import For, Guard, If, VectorLoad, While
from polyc.ir.traversal import find
from polyc.vector import vectorize
from tests.poly.harness import NARROW, WIDE, assert_runs_right


def square_roots(x, out):
    for i in range(len(x)):
        root = x[i]
        while abs(root * root - x[i]) > x[i] / 1024:
            root = (root + x[i] / root) / 2
        out[i] = root


def collatz(x, out):
    for i in range(len(x)):
        value, halvings = int(x[i]), 0
        for _ in range(40):
            if value == 1:
                break
            if value % 2 == 1:
                value = 3 * value + 1
                continue
            value //= 2
            halvings += 1
        out[i] = halvings


def total_halvings(x, out):
    total = 0.0
    for i in range(len(x)):
        value = x[i]
        while value > 1:
            value /= 2
        total += value
    out[0] = total


def sort_rows(A):
    for i in range(A.shape[0]):
        slot = A.shape[1] - 1
        while slot > 0 and A[i, slot - 1] > A[i, slot]:
            A[i, slot - 1], A[i, slot] = A[i, slot], A[i, slot - 1]
            slot -= 1


def sparse_product(starts, columns, values, x, y):
    for i in range(len(y)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += values[e] * x[columns[e]]
        y[i] = total


def sparse_by_dense(starts, columns, values, X, Y):
    for i in range(len(Y)):
        for e in range(starts[i], starts[i + 1]):
            Y[i] += values[e] * X[columns[e]]


def look_up(table, x, out):
    for i in range(len(x)):
        for c in range(3):
            k = int(x[i])
            out[i, c] = table[k, c] * (x[i] - k)


def numbers(size, dtype=np.float64):
    return np.random.default_rng(0).uniform(1, 900, size).astype(dtype), np.zeros(size, dtype)


def sparse(rows, *width):
    """Whole numbers, whose sums are exact. Some rows are empty, and some columns count from the end."""
    rng = np.random.default_rng(0)
    starts = np.r_[0, rng.integers(0, 7, rows).cumsum()]
    values, x = (rng.integers(-4, 5, shape).astype(float) for shape in (starts[-1], (rows, *width)))
    return starts, rng.integers(-rows, rows, starts[-1]), values, x, np.zeros_like(x)


def lowered(function, args, machine=NARROW):
    return polyc.program(function, *args).autoschedule(machine=machine).lower(machine)


def in_lanes(function):
    return {loop.label for loop in find(function, For) if loop.lanes > 1}


@pytest.mark.parametrize(
    ("function", "dtype", "machine"),
    [(square_roots, np.float32, NARROW), (square_roots, np.float64, WIDE), (collatz, np.int64, NARROW)],
)
def test_loops_that_end_on_data_run_in_lanes(function, dtype, machine):
    schedule = polyc.program(function, *numbers(83, dtype)).autoschedule(machine=machine)
    assert in_lanes(schedule.lower(machine)) == {"i"}
    assert_runs_right(schedule, function, lambda: numbers(83, dtype), compiled=True, machine=machine)


def test_several_vectors_share_a_short_recurrence():
    with compiling():
        result = vectorize(lowered(square_roots, numbers(4096)), NARROW)
    assert len(find(find(result, While)[0], VectorLoad)) > 1


def test_an_overflow_in_one_lane_is_raised():
    x, out = numbers(500, np.int64)
    x[77] = (1 << 62) + 1
    with pytest.raises(OverflowError):
        polyc.jit(collatz)(x, out)


def sift_down_rows(keys, values):
    for i in range(len(keys)):
        node = 0
        while 2 * node + 2 < keys.shape[1]:
            child = node
            if keys[i, child] < keys[i, 2 * node + 1]:
                child = 2 * node + 1
            if keys[i, child] < keys[i, 2 * node + 2]:
                child = 2 * node + 2
            if child == node:
                break
            keys[i, node], keys[i, child] = keys[i, child], keys[i, node]
            values[i, node], values[i, child] = values[i, child], values[i, node]
            node = child


def test_lanes_that_would_only_gather_and_scatter_are_not_taken():
    assert not in_lanes(lowered(sort_rows, [np.ones((5000, 30))]))
    assert not in_lanes(lowered(sift_down_rows, np.ones((2, 5000, 30), np.float32)))


def test_sparse_rows_go_to_threads_and_only_dense_ones_to_lanes():
    product = lowered(sparse_product, sparse(100_000))
    assert not in_lanes(product) and [loop.label for loop in find(product, For) if loop.parallel] == ["i"]
    assert in_lanes(lowered(sparse_by_dense, sparse(2000, 64))) == {"ax0"}


def test_a_row_is_checked_at_its_ends():
    with compiling():
        result = vectorize(lowered(sparse_product, sparse(500)), NARROW)
    (versions,) = find(result, If)
    assert {guard.fault.message for guard in find(versions.then, Guard)} == {"index out of range for x"}


@pytest.mark.parametrize(("function", "width"), [(sparse_product, ()), (sparse_by_dense, (11,))])
def test_sparse_rows_wrap_and_fail_as_in_python(function, width):
    compiled = polyc.jit(function)
    for first in (0, -5):
        actual, expected = sparse(301, *width), sparse(301, *width)
        actual[0][0] = expected[0][0] = first
        compiled(*actual)
        function(*expected)
        np.testing.assert_array_equal(actual[-1], expected[-1])
    for array, position, value in ((0, -1, len(actual[1]) + 1), (1, 40, 301), (1, 40, -302)):
        args = sparse(301, *width)
        args[array][position] = value
        with pytest.raises(IndexError):
            compiled(*args)


def test_subscripts_in_lanes_wrap_and_fail_as_in_python():
    table, x = np.arange(150.0).reshape(50, 3), np.r_[np.linspace(0, 49.9, 200), np.linspace(-50.9, 49.9, 203)]
    actual, expected = np.zeros((2, 403, 3))
    kernel = polyc.program(look_up, table, x, actual).schedule().vectorize("i").compile()
    kernel(table, x, actual)
    look_up(table, x, expected)
    np.testing.assert_array_equal(actual, expected)
    for value, error in ((50, IndexError), (-51, IndexError), (2.0**32, IndexError), (np.nan, ValueError)):
        x[5] = value
        with pytest.raises(error):
            kernel(table, x, actual)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_convert_integers_of_any_size(dtype):
    def convert(x, whole, back):
        for i in range(len(x)):
            whole[i] = int(x[i])
            back[i] = whole[i] + 1

    edges = [0, -7.5, 2**31 - 1, 2**31, -(2**31), -(2**31) - 2, 2**40, -(2**55)]
    x, whole, back = np.repeat(edges, 13).astype(dtype), np.zeros(104, np.int64), np.zeros(104, dtype)
    polyc.jit(convert)(x, whole, back)
    np.testing.assert_array_equal(whole, x.astype(np.int64))
    np.testing.assert_array_equal(back, (whole + 1).astype(dtype))


@pytest.mark.parametrize("function", [square_roots, total_halvings])
def test_uneven_work_is_cut_into_many_tasks(function):
    (tasks,) = (loop for loop in find(lowered(function, numbers(200_000)), For) if loop.parallel)
    assert (tasks.stop - tasks.start).value >= 16 * NARROW.cores


def test_a_sum_of_uneven_work_is_reproducible():
    (x, out), expected = numbers(5003), np.zeros(1)
    kernel = polyc.program(total_halvings, x, out).schedule().vectorize("i").parallel("i").compile(threads=2)
    results = set()
    for _ in range(20):
        kernel(x, out)
        results.add(out[0])
    total_halvings(x, expected)
    assert len(results) == 1 and np.isclose(out[0], expected[0], rtol=1e-13)
