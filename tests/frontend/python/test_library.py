"""Library functions as machine code, in loops, and on arrays whose sizes come from data."""

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, compiled, define, interpreted


def samples():
    a = np.random.default_rng(0).integers(-9, 9, (6, 41)) / 2
    a[1, 3] = a[4, ::2] = np.nan
    return a, np.random.default_rng(1).integers(0, 20, 30)


def test_on_selections_in_a_loop():
    def f(a, k):
        out = np.zeros((len(a), 5))
        for i in range(len(a)):
            row = a[i][a[i] != 1]
            values, counts = np.unique(k[i:], return_counts=True)
            out[i, 0], out[i, 1] = np.median(row), np.nanpercentile(row, 10.0 * i)
            out[i, 2] = values[counts.argmax()] + len(np.intersect1d(k[:i], k[i:]))
            out[i, 3] = np.nanstd(row) + np.interp(i + 0.5, values, counts)
            out[i, 4] = np.array_equal(row, a[i], equal_nan=True)
        return out

    assert_agrees(f, samples, compiled)


def test_results_can_be_changed_and_grown():
    def f(a, k):
        seen = np.unique(k[:3])
        for i in range(3, 12, 3):
            seen = np.union1d(seen, k[i : i + 3])
            seen[0] -= 1
        large = k[k > 5]
        large.sort()
        return np.insert(np.delete(seen, k[0] % 3), 2, -1), np.repeat(large, large % 3), np.setdiff1d(k, seen)

    assert_agrees(f, samples, compiled)


@pytest.mark.parametrize(
    "call",
    [
        "np.median(a, 1), np.nanquantile(a, [0.1, 0.9], 0), np.nanmax(a, 1), np.isin(a, k)",
        "np.corrcoef(a[2], a[3]), np.kron(a[:2], k[:3]), a[np.triu_indices(len(a), 1)], np.digitize(a, np.sort(k))",
    ],
)
def test_with_sizes_that_are_not_compiled_in(call):
    assert_agrees(define(f"def f(a, k):\n    return {call}"), samples, interpreted, symbolic=True)


def test_medians_of_rows_run_on_threads():
    a = np.random.default_rng(0).random((2000, 64))
    assert "parallel" in str(polyc.jit(lambda a: np.median(a, 1)).kernel(a).schedule)


def test_a_reduction_that_skips_nan_stores_no_array():
    assert "np.nanmean" not in (text := str(polyc.program(lambda x: np.nanmean(x * 2), np.ones(777))))
    assert text.count("[777]") == 1


@pytest.mark.parametrize(
    "call",
    [
        "a.view(np.int64), a.view('u2')[1], k.astype('u1').view('f2'), a[0, 0].view('u8'), (k > 3).view('i1')",
        "[(int(n) - 9 << 59).bit_length() for n in k[:8] % 9 + 1], (0).bit_length(), (-k[0]).bit_count()",
        "a[0, 0].is_integer(), float(a[1, 3]).is_integer(), np.gcd(k[0], 6), np.nextafter(a, 0), np.bitwise_count(-k)",
        "sum(map(abs, a[0])), sum(map(max, k, k[1:])), sum(filter(lambda n: n % 2, k)), len(list(filter(None, k)))",
    ],
)
def test_bits_and_builtins(call):
    assert_agrees(define(f"def f(a, k):\n    return {call}"), samples, compiled)


@pytest.mark.parametrize("body", ["bits[0] = 1", "x[0] = 1"])
def test_a_write_that_a_view_of_another_dtype_would_show_is_refused(body):
    f = define(f"def f(x):\n    bits = x.view(np.int64)\n    {body}\n    return bits.sum()")
    with pytest.raises(polyc.UnsupportedError, match="view or a copy"):
        interpreted(f, np.zeros(3))


def test_strides_must_stay_inside_the_array():
    f = define("def f(x):\n    return np.lib.stride_tricks.as_strided(x, (3, 2), (8, 8)).sum()")
    assert interpreted(f, np.arange(4.0)) == 9
    with pytest.raises(IndexError):
        interpreted(f, np.arange(3.0))
