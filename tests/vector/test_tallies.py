"""Scalar code that classifies and counts has no branch on the class."""

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, compiled


def classify(x, side, state):
    left, right = 0, np.int8(0)
    for i in range(len(x)):
        if x[i] == 0:
            state[0] = state[0] * 5 % 17  # keeps the loop out of lanes
            side[i] = state[0]
        elif x[i] > 0:
            side[i] = 0
            left += 1
        else:
            right += 1
            side[i] = 1
    return left, right


def reads_what_it_changes(x, side, state):
    left = right = 0
    for i in range(1, len(x)):
        if side[i] + side[i - 1] + left - right > x[i]:
            side[i] = -2
            right += 2
        else:
            side[i] = 3
            left += 1
            right += 1
    return left, right


def arguments(size, dtype):
    x = np.random.default_rng(0).integers(-3, 4, size).astype(dtype)
    return x, np.full(size, 9, np.int32), np.ones(1, np.int64)


@pytest.mark.parametrize(
    ("function", "size", "dtype"), [(classify, 0, "f8"), (classify, 101, "i2"), (reads_what_it_changes, 101, "f4")]
)
def test_agrees_with_python(function, size, dtype):
    assert_agrees(function, lambda: arguments(size, dtype), compiled)


def test_the_class_is_chosen_without_a_branch():
    text = polyc.jit(classify).kernel(*arguments(101, "f8")).stages["vectors"]
    assert "side[i] = where(chosen, 0, 1)" in text
