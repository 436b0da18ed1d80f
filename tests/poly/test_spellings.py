"""Products under a condition, and tables of subscripts, get the loops of their plainer spellings."""

import numpy as np
import pytest

import polyc
from polyc.ir import Allocate, For, Guard
from polyc.ir.traversal import find
from tests.poly.harness import NARROW, WIDE, assert_runs_right, random_arrays


def skip_zeros(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if a[i, k] != 0:
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]


def subtract_positive(a, b, c):
    for k in range(1, a.shape[1]):
        for i in range(a.shape[0]):
            x = a[i, k]
            if x > 0:
                for j in range(b.shape[1]):
                    c[i, j] -= b[k, j] * x


def skip_own_zeros(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if c[i, k] > 1:
                for j in range(b.shape[1]):
                    c[i, j] -= a[i, k] * b[k, j]


def skip_late_rows(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if k < 200 and a[i, k] != 0:
                for j in range(b.shape[1]):
                    c[i, j] += a[i, k] * b[k, j]


def scale_by_first(a, b, c):
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if a[i, k] != 0:
                for j in range(b.shape[1]):
                    c[i, j] += b[k, 0] * b[k, j]


def product_program(function, dtype):
    arrays = [np.ones(shape, dtype) for shape in ((300, 310), (310, 320), (300, 320))]
    return polyc.program(function, *arrays, symbolic=True)


def sparse_operands(n, m, p, density, dtype):
    """The first row and the fourth column of `a` are skipped whole, unless nothing is skipped."""
    rng = np.random.default_rng(0)
    a, b = (rng.integers(1, 9, shape).astype(dtype) for shape in ((n, p), (p, m)))
    c = -np.zeros((n, m), dtype)
    if density < 1:
        a[rng.random(a.shape) > density] = a[:1] = a[:, 3:4] = 0
        if b.dtype.kind == "f":
            b[3:4, ::2], b[3:4, 1::2] = np.nan, np.inf
    return a, b, c


@pytest.mark.parametrize(
    "function, dtype, machine",
    [(skip_zeros, "f8", NARROW), (subtract_positive, "f4", WIDE), (skip_zeros, "i4", NARROW)],
    ids=["float64", "float32, wide", "int32"],
)
def test_a_product_under_a_condition_gets_tiles_and_skips_its_terms_exactly(function, dtype, machine):
    schedule = product_program(function, dtype).autoschedule(machine=machine)
    rows = [loop for loop in find(schedule.lower(machine), For) if loop.unroll > 1 and loop.lanes == 1]
    assert sum(any(loop.lanes > 1 and find(loop.body, For) for loop in find(row.body, For)) for row in rows) == 2
    assert_runs_right(schedule, function, lambda: sparse_operands(7, 19, 9, 0.9, dtype), machine=machine)
    kernel = schedule.compile()
    for sizes in (13, 37, 11), (0, 5, 4), (3, 0, 4), (3, 5, 0):
        for density in (1, 0.9, 0.1):
            found, expected = (sparse_operands(*sizes, density, dtype) for _ in range(2))
            kernel(*found)
            function(*expected)
            assert found[2].tobytes() == expected[2].tobytes()


@pytest.mark.parametrize("function", [skip_own_zeros, skip_late_rows])
def test_a_condition_that_the_product_changes_or_needs_stays(function):
    assert not find(product_program(function, "f8").schedule().lower(NARROW), Allocate)


@pytest.mark.parametrize("columns", [0, 5])
def test_a_scale_is_read_only_if_its_row_has_elements(columns):
    schedule = product_program(scale_by_first, "f8").schedule()
    assert find(schedule.lower(NARROW), Allocate)
    assert_runs_right(schedule, scale_by_first, lambda: sparse_operands(20, columns, 19, 0.99, "f8"))


def by_tables(x, y):
    n = len(x)
    before, after = (np.arange(n) - 1) % n, np.empty(n, np.int64)
    for i in range(n):
        after[i] = i + 1 if i < n - 1 else 0
    for i in range(n):
        y[i] = x[before[i]] - x[after[i]]


def by_changed_table(x, y):
    at = np.arange(len(x))
    at[0] = len(x) - 1
    for i in range(len(x)):
        y[i] = x[at[i]]


def by_table_of_each_round(x, y):
    at = np.empty(len(x), np.int64)
    for t in range(3):
        if t > 0:
            for i in range(len(x)):
                y[i] += x[at[i]]
        for i in range(len(x)):
            at[i] = i - t


def by_table_past_the_end(x, y):
    at = np.arange(len(x)) + 1
    for i in range(len(x)):
        y[i] = x[at[i]]


@pytest.mark.parametrize("function", [by_tables, by_changed_table, by_table_of_each_round])
def test_tables_of_subscripts(function):
    schedule = polyc.program(function, np.ones(5000), np.ones(5000), symbolic=True).autoschedule()
    for n in (1, 2, 19):
        assert_runs_right(schedule, function, random_arrays((n,), (n,)))
    lowered = schedule.lower(NARROW)
    assert (not find(lowered, Allocate) and not find(lowered, Guard)) == (function is by_tables)


def test_a_table_that_leads_out_of_bounds_still_fails():
    with pytest.raises(IndexError):
        polyc.jit(by_table_past_the_end)(np.ones(9), np.ones(9))
