"""A scalar whose type depends on the path taken has Python's value."""

import random
import warnings

import numpy as np
import pytest

import polyc
from polyc.call.translating import translate_call
from polyc.ir import Buffer
from polyc.ir.traversal import find
from tests.agreement import assert_agrees, define, interpreted

DTYPES = ["u1", "i1", "i4", "i8", "u8", "f4", "f8"]
STAMP = 1_700_000_000_000_000_000


def earliest(x):
    best, where = np.inf, -1
    for i in range(len(x)):
        if x[i] < best:
            best, where = x[i], i
    return best, where


def last_above_five(x):
    found = -1
    for v in x:
        if v > 5:
            found = v
    return found < 0, found


def rectified_and_scaled(x, out):
    for i in range(len(x)):
        out[i] = max(0, x[i]) * 1000 + 2**40 if x[i] < 0 else min(x[i], 0.1)


def threshold_or_element(x, v):
    y = x[0] if v < 0 else v
    return float(y), y * 1e-200, isinstance(y, float)


def counter_or_pixel(x):
    k, total = 0, 0.0
    for i in range(len(x)):
        y = k if i % 2 else x[i]
        total += float(y)
        k += 100
    return total


def int_or_float(a, flag):
    y = a if flag > 0 else 0.5
    return y + 1, y == a


def row_sums_below_the_diagonal(a, out):
    for i in range(len(a)):
        total = 0
        for j in range(i):
            total += a[i, j]
        out[i] = total - 1


def from_a_tuple(x, k):
    return (-1, x[0], 2.5)[k[0]] * 3


def two_widths(x, y):
    v = x[0] if y[0] > 1 else y[0]
    return v + v


def two_truths(x, n):
    a = x[0] > 0 and n > 0
    return a + a


def label_counts(labels):
    top = 0
    for label in labels:
        if label > top:
            top = label
    counts = np.zeros(top + 1)
    for label in labels:
        counts[label] += 1
    weight = top * 1000
    for k in range(top):
        weight += k
    return counts[1:top].sum(), weight


@pytest.mark.parametrize(
    ("function", "make_args"),
    [
        (label_counts, lambda: (np.array([3, 1, 3, 2], np.int32),)),
        (label_counts, lambda: (np.zeros(2, np.int32),)),
        (earliest, lambda: (np.array([STAMP + 123, STAMP + 1, STAMP + 2]),)),
        (earliest, lambda: (np.array([2**64 - 1, 2**64 - 2], np.uint64),)),
        (earliest, lambda: (np.array([7, 3, 5], np.int32),)),
        (earliest, lambda: (np.zeros(0, np.int64),)),
        (last_above_five, lambda: (np.zeros(4, np.uint64),)),
        (last_above_five, lambda: (np.array([2**63 + 1, 2], np.uint64),)),
        (rectified_and_scaled, lambda: (np.array([-3, 0, 9], np.int32), np.zeros(3))),
        (rectified_and_scaled, lambda: (np.array([-3, 0, 9], np.float32), np.zeros(3))),
        (threshold_or_element, lambda: (np.ones(1, np.float32), 1e300)),
        (threshold_or_element, lambda: (np.ones(1, np.float32), -1.0)),
        (counter_or_pixel, lambda: (np.arange(8, dtype=np.uint8),)),
        (int_or_float, lambda: (2**53 + 1, 1)),
        (int_or_float, lambda: (2**53 + 1, 0)),
        (row_sums_below_the_diagonal, lambda: (np.ones((4, 4), np.uint8), np.zeros(4))),
        (from_a_tuple, lambda: (np.array([100], np.uint8), np.array([0]))),
        (from_a_tuple, lambda: (np.array([100], np.uint8), np.array([1]))),
        (two_widths, lambda: (np.array([200], np.uint8), np.array([2], np.int32))),
        (two_truths, lambda: (np.ones(1), 1)),
    ],
)
def test_agrees_with_python(function, make_args):
    assert_agrees(function, make_args, exact=True)


def idioms(x, out):
    total, low, high = 0, x[0], 0
    for i in range(len(x)):
        total += x[i]
        low, high = min(low, x[i]), max(high, x[i])
        out[i] = max(0, x[i]) * 2 + (x[i] if x[i] > 3 else 0)
    return total, low, high


def least(x, out):
    best = np.inf
    for i in range(len(x)):
        if x[i] < best:
            best = x[i]
        out[i] = x[i] if x[i] > 3 else 0.1
    return best


@pytest.mark.parametrize(("function", "dtype"), [(idioms, dtype) for dtype in DTYPES] + [(least, "f4"), (least, "f8")])
@pytest.mark.parametrize("symbolic", [False, True])
def test_no_tag_where_the_values_cannot_differ(function, dtype, symbolic):
    def make_args():
        return np.arange(1, 10).astype(dtype), np.zeros(9, dtype)

    body = translate_call(function, make_args(), symbolic=symbolic).function.body
    assert not [buffer for buffer in find(body, Buffer) if "type" in buffer.name]
    assert_agrees(function, make_args, interpreted, symbolic=symbolic, exact=True)


@pytest.mark.parametrize("factor", [0.5, 1.1])
def test_the_dtype_of_an_array_may_depend_on_the_path(factor):
    function = define("def f(x, y):\n    scale = max(1.0, y[0])\n    return x * scale")
    assert_agrees(function, lambda: (np.full(3, 0.1, np.float32), np.array([factor])), exact=True)


def test_a_complex_product_whose_precision_depends_on_the_path_is_refused_with_the_cast():
    function = define("def f(z, y):\n    scale = max(1.0, y[0])\n    return z[0] * scale")
    with pytest.raises(polyc.UnsupportedError, match=r"convert the scalar, with float\(\)") as caught:
        interpreted(function, np.ones(3, np.complex64), np.ones(1))
    assert caught.value.line == 3


def test_a_number_that_complex64_would_round_is_refused():
    with pytest.raises(polyc.UnsupportedError, match=r"with complex\(\)"):
        interpreted(define("def f(z, v):\n    return 0.1 if v > 0 else z[0]"), np.ones(1, np.complex64), 1.0)


@pytest.mark.parametrize(
    "choice",
    [
        "v = z[0] if n[0] else w[0]",
        "v = z[0]\n    for i in range(n[0]):\n        v = v * w[0]",
        "v = w[0]\n    for i in range(n[0]):\n        v = z[0]",
    ],
)
def test_a_complex_scalar_of_two_precisions_is_refused_until_it_is_converted(choice):
    def arguments():
        return np.array([0.1 + 0.2j], np.complex64), np.array([0.3j]), np.array([0])

    source = f"def f(z, w, n):\n    {choice}\n    return v * 0.1"
    with pytest.raises(polyc.UnsupportedError, match=r"with np\.complex128\(\)"):
        interpreted(define(source), *arguments())
    assert_agrees(define(source.replace("z[0]", "np.complex128(z[0])")), arguments, interpreted, exact=True)


def random_program(rng):
    def atom():
        return rng.choice(["m", "m", "k", "x[i]", "y[i]", "v", "n", "i", "0", "1", "-1", "0.0", "0.1", "100", "np.inf"])

    def expression(depth):
        if not depth:
            return atom()
        forms = ["({} + {})", "({} - {})", "({} * {})", "max({}, {})", "min({}, {})", "({} if x[i] > 2 else {})"]
        forms += ["({} if {} < {} else {})", "abs({})", "(-{})", "float({})", "({} / 4)", "np.maximum({}, {})"]
        forms += ["(({} * n + {}) % 7)", "({} // 3)", "(({} > {}) + ({} > 1))", "({} or {})", "({}, {})[i % 2]"]
        return rng.choice(forms).format(*(expression(rng.randrange(depth)) for _ in range(4)))

    starts = ["0", "-1", "0.0", "0.1", "np.inf", "v", "n"]
    return f"""
    def f(x, y, v, n, out):
        m, k = {rng.choice(starts)}, {rng.choice(starts)}
        for i in range(len(x)):
            if {expression(1)} < {expression(1)}:
                m = {expression(rng.randrange(3))}
            {rng.choice(["pass", "k = " + expression(1), "k += " + atom()])}
            out[i] = {expression(2)}
        return m, k
    """


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_have_pythons_values(seed):
    rng = random.Random(seed)
    source, dtypes = random_program(rng), rng.choices(DTYPES, k=2)
    function = define(source)
    x, y = (np.array(rng.choices([0, 1, 3, 100, 127, -2, STAMP + 1], k=5)).astype(dtype) for dtype in dtypes)
    v, n = rng.choice([0.3, -1e300, 1e-60]), rng.choice([2, -7, 2**53 + 1])
    outcomes = []
    for run in (function, lambda *args: interpreted(function, *args)):
        out = np.zeros(5)
        try:
            with warnings.catch_warnings(action="ignore"):
                values = [*run(x, y, v, n, out), *out]
            outcomes.append([np.asarray(value).item() if value == value else "nan" for value in values])
        except OverflowError:
            outcomes.append(OverflowError)
    want, got = outcomes
    assert got == want or got is OverflowError and ("*" in source or n > 2**53), (source, x, y, v, n)


@pytest.mark.parametrize(
    ("other", "use", "dtype"),
    [
        ("0j", "v + 0.1", np.complex64),
        ("0j", "v.real + 0.1", np.complex64),
        ("0j", "abs(v) + 0.1", np.complex64),
        ("0j", "v.conjugate() + 0.1", np.complex64),
        ("1j", "np.exp(v)", np.complex64),
        ("np.inf", "v * 2", np.complex128),
        ("-1.0", "np.sqrt(v)", np.complex128),
        ("np.inf", "(v + 1) * 2", np.complex128),
    ],
)
def test_a_use_that_depends_on_the_type_of_a_complex_scalar_is_refused(other, use, dtype):
    def arguments():
        return np.array([0.5 + 2j], dtype), np.array([0])

    source = "def f(z, c):\n    v = z[0] if c[0] else {}\n    return " + use
    with pytest.raises(polyc.UnsupportedError, match=r"line 2.*np\.complex64\(\)"):
        interpreted(define(source.format(other)), *arguments())
    assert_agrees(define(source.format(f"np.{dtype.__name__}({other})")), arguments, interpreted)


@pytest.mark.parametrize("start", ["0", "0j"])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "loop",
    [
        "for i in range(len(z)):\n            total += z[i]",
        "for i in range(k):\n            total += z[i]",
        "for i in range(len(z)):\n            if i < k:\n                total += z[i]",
    ],
)
def test_a_complex_sum_may_start_from_a_python_zero(start, dtype, loop):
    function = define(
        f"def f(z, out):\n    for k in range(len(z)):\n        total = {start}\n        {loop}\n"
        "        out[k] = total / len(z) + abs(total) * z[k]"
    )
    assert_agrees(function, lambda: (np.arange(4, dtype=dtype) + 1j, np.zeros(4, dtype)), interpreted, symbolic=True)
