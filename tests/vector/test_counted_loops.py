"""A `while` with a counter becomes a `for`, and gives the same values and the same errors."""

import numpy as np
import pytest

import polyc


def sort(x, shift):
    for i in range(1, len(x)):
        v, k = x[i], i + int(shift)
        while k > 0 and x[k - 1] > v:
            x[k] = x[k - 1]
            k -= 1
        x[k] = v


def sort_as_in_textbooks(x, shift):
    for i in range(1, len(x)):
        v, k = x[i], i - 1 + int(shift)
        while k >= 0 and x[k] > v:
            x[k + 1] = x[k]
            k -= 1
        x[k + 1] = v


def sort_upwards(x, shift):
    for i in range(len(x) - 2, -1, -1):
        v, k = x[i], i + int(shift)
        while k < len(x) - 1 and x[k + 1] < v:
            x[k] = x[k + 1]
            if x[k] == 3:
                break
            k += 1
        x[k] = v


def skipping(x, shift):
    for i in range(len(x)):
        k = i + int(shift)
        while k > 0 and x[k - 1] > 1:
            if x[k - 1] > 5:
                k -= 1
            k -= 1
        x[i] = k


@pytest.mark.parametrize("function", [sort, sort_as_in_textbooks, sort_upwards, skipping])
def test_counted_loops(function):
    compiled, rng = polyc.jit(function), np.random.default_rng(0)
    for shift in np.int8([0, 2, -1, -5, -40]):
        expected = rng.integers(0, 9, 23).astype(float)
        actual = expected.copy()
        try:
            function(expected, shift)
        except IndexError:
            with pytest.raises(IndexError):
                compiled(actual, shift)
        else:
            compiled(actual, shift)
            np.testing.assert_array_equal(actual, expected)
    assert ("while" in compiled.kernel(actual, shift).stages["vectors"]) == (function is skipping)
