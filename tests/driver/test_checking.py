from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.call.arguments.operands import copy_operands

COUNTS = np.zeros(2)


@polyc.jit
def shift(x, y):
    for i in range(len(y) - 1):
        y[i + 1] = x[i] + 1
    COUNTS[0] += 1
    return y[-1]


def against(reference, *args):
    """Check the kernel of `shift` as if its Python were another function."""
    translation = replace(shift.kernel(*args).translation, py_func=reference)
    polyc.Kernel(translation).check(*args)


def test_check_and_bench_leave_arguments_and_globals_alone():
    x, before = np.arange(6.0), COUNTS.copy()
    shift.check(x, x)
    timing = shift.bench(x, y=x)
    assert x.tolist() == list(range(6)) and (COUNTS == before).all()
    assert 0 < timing.seconds <= timing.median and timing.calls >= 3 and "at best" in str(timing)


def test_the_first_difference_and_the_largest_are_reported():
    def reference(x, y):
        result = shift.py_func(x, y)
        y[2] += 0.5
        y[4] -= 4
        return result

    report = r"y\[2\] is 2.0, and in Python 2.5; 2 of 6 elements differ, by up to 4 "
    with pytest.raises(polyc.MismatchError, match=report):
        against(reference, np.arange(6.0), np.zeros(6))


@pytest.mark.parametrize(
    "spoil, report",
    [
        (lambda result: result * (1 + 1e-7), "result is 5.0"),
        (lambda result: np.nan, "in Python nan"),
        (np.float32, "float64 of shape"),
        (lambda result: None, "in Python None"),
        (lambda result: [][0], "the kernel returned, and Python raised IndexError"),
        (lambda result: COUNTS.fill(-1) or result, r"COUNTS\[0\]"),
    ],
)
def test_each_kind_of_difference(spoil, report):
    with pytest.raises(polyc.MismatchError, match=report):
        against(lambda x, y: spoil(shift.py_func(x, y)), np.arange(6.0), np.zeros(6))


def test_rounding_nan_and_equal_exceptions_agree():
    against(lambda x, y: shift.py_func(x, y) * (1 + 1e-13), np.array([np.nan, np.inf, 1, 2, 3, 4]), np.zeros(6))
    assert shift.check(np.zeros(2), np.zeros(6)) is None


def test_copies_keep_strides_and_overlap():
    base = np.arange(24.0).reshape(4, 6)
    first, (second, third) = copy_operands([base[::-1, 1::2], (base[1], np.broadcast_to(1.0, 3))])
    assert (first.strides, third.strides, third.flags.writeable) == ((-48, 16), (0,), False)
    second[1] = -1
    assert first[2].tolist() == [-1, 9, 11] and base[1, 1] == 7


def test_a_kernel_shows_its_code():
    kernel = shift.kernel(np.zeros(6), np.zeros(6))
    assert "fadd" in kernel.llvm_ir and "polyc_kernel:" in kernel.assembly
    assert "for " in str(kernel.schedule) and kernel.program.statements
