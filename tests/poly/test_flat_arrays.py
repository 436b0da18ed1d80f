"""Flat subscripts with symbolic sizes get the loops that the same program has on arrays with axes."""

import numpy as np
import pytest

import polyc
from polyc.ir import For, Guard
from polyc.ir.traversal import find
from tests.poly.harness import NARROW, WIDE, assert_runs_right, random_arrays


def product(a, b, c, n, m, p):
    for i in range(n):
        for j in range(m):
            for k in range(p):
                c[i * m + j] += a[i * p + k] * b[k * m + j]


def cleared_product(a, b, c, n, m, p):
    c[:] = 0
    product(a, b, c, n, m, p)


def local_product(a, b, c, n, m, p):
    total = np.zeros(n * m)
    product(a, b, total, n, m, p)
    c[: n * m] = total


def raveled_product(a, b, c, n):
    product(a.ravel(), b.ravel(), c.ravel(), n, n, n)


def pitched(x, n, m, pitch):
    for i in range(n):
        for j in range(m):
            x[i * pitch + j] = 2 * x[i * pitch + j] + j


def cube(u, v, n, m, p):
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            for k in range(1, p - 1):
                at = (i * m + j) * p + k
                v[at] = u[at - 1] + u[at + p] + u[at - m * p]


def pairs(x, n, m):
    for i in range(n):
        for j in range(m):
            x[2 * (i * m + j)] += x[2 * (i * m + m - 1 - j) + 1]


def triangle(x, n):
    for i in range(n):
        for j in range(n - i):
            x[i * n + j] += 1


def row_before(x, n, m):
    for i in range(n):
        for j in range(m):
            x[i * m + j] += x[(i - 1) * m + j]


def general(function, *shapes):
    """The program for any sizes, with these as the typical ones."""
    return polyc.program(function, *random_arrays(*shapes)(), symbolic=True)


def assert_right(kernel, function, *shapes):
    found, expected = random_arrays(*shapes)(), random_arrays(*shapes)()
    kernel(*found)
    function(*expected)
    for mine, theirs in zip(found, expected):
        np.testing.assert_allclose(mine, theirs, rtol=1e-13)


@pytest.mark.parametrize("function", [product, cleared_product, local_product])
@pytest.mark.parametrize("machine", [NARROW, WIDE], ids=["narrow", "wide"])
def test_a_flat_product_gets_a_register_tile_and_no_checks_in_its_loops(function, machine):
    schedule = general(function, (300 * 320,), (320 * 310,), (300 * 310,), 300, 310, 320).autoschedule(machine=machine)
    loops = find(schedule.lower(machine), For)
    assert any(rows.unroll > 1 and any(loop.lanes > 1 for loop in find(rows.body, For)) for rows in loops)
    assert not find(tuple(loops), Guard)
    for n, m, p in (7, 19, 5), (0, 3, 2), (2, 0, 3), (3, 2, 0):
        arguments = random_arrays((n * p + 1,), (p * m + 2,), (n * m + 3,), n, m, p)
        assert_runs_right(schedule, function, arguments, exact=False, machine=machine)


def test_a_raveled_product_is_right_whether_or_not_its_rows_are_the_arrays():
    kernel = general(raveled_product, (300, 300), (300, 300), (300, 300), 300).autoschedule().compile()
    assert "c[i, j] += a[i, k] * b[k, j]" in kernel.stages["normalize"]
    for side, n in (13, 13), (13, 9), (4, 0):
        assert_right(kernel, raveled_product, *[(side, side)] * 3, n)
    with pytest.raises(IndexError):
        kernel(*random_arrays(*[(5, 5)] * 3, 6)())


def test_rows_may_be_padded_overlap_or_run_backwards():
    schedule = general(pitched, (90000,), 200, 300, 400).autoschedule()
    assert any(loop.lanes > 1 and not find(loop, Guard) for loop in find(schedule.lower(NARROW), For))
    kernel = schedule.compile()
    for pitch in (23, 19, 18, 1, 0, -19, -3):
        assert_right(kernel, pitched, (120,), 5, 19, pitch)
    with pytest.raises(IndexError):
        kernel(np.ones(4 * 23 + 18), 5, 19, 23)


@pytest.mark.parametrize(
    "function, typical, needed",
    [
        (cube, [(10**6,), (10**6 + 1,), 90, 100, 110], [(5 * 4 * 13,), (3 * 52 + 2 * 13 + 12,), 5, 4, 13]),
        (pairs, [(10**6,), 500, 1000], [(2 * 3 * 11,), 3, 11]),
        (triangle, [(10**6,), 1000], [(8 * 9 + 1,), 9]),
    ],
)
def test_the_check_before_the_loops_is_exact(function, typical, needed):
    schedule = general(function, *typical).autoschedule()
    assert not find(tuple(find(schedule.lower(NARROW), For)), Guard)
    kernel = schedule.compile()
    assert_right(kernel, function, *needed)
    arguments = random_arrays(*needed)()
    last = sum(isinstance(shape, tuple) for shape in needed) - 1
    arguments[last] = arguments[last][:-1]
    with pytest.raises(IndexError):
        kernel(*arguments)


def test_a_row_before_the_first_counts_from_the_end():
    assert_right(general(row_before, (10**6,), 500, 1000).autoschedule().compile(), row_before, (60,), 5, 11)
