"""Arrays whose size or lifetime comes from data. CPython gives the right value."""

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, compiled, define, interpreted

CASES = {}


def case(make_args=lambda r: (r.normal(size=11),), native=False):
    def add(function):
        CASES[function.__name__] = function, lambda: make_args(np.random.default_rng(1)), native
        return function

    return add


def counts(r):
    return (r.integers(0, 6, 9),)


@case(counts, native=True)
def sized_by_a_sum(k):
    out = np.empty(k.sum(), np.int32)
    at = 0
    for i in range(len(k)):
        out[at : at + k[i]] = i
        at += k[i]
    return out


@case(counts, native=True)
def several_in_a_tuple(k):
    return np.arange(k[0], 9 * k[1]), (np.ones((k[2], k[3] + 20)), np.zeros(k[4] * 7, complex) + 1j), 3


@case(lambda r: (r.random((4, 5)),))
def positions(a):
    return a[a > 0.5], np.nonzero(a > 0.3), np.where(a > 0.7), np.flatnonzero(a > 0.9), a[a[:, 0] > 0.5]


@case(counts)
def nothing_at_all(k):
    return np.zeros((k[0] - k[0] * (k[0] >= 0), 3 * k[1]))


@case(counts)
def negative_size(k):
    return np.zeros(-1 - k[0])


@case(counts, native=True)
def sized_in_a_branch(k):
    if k[0] > 1:
        y = np.arange(k[1] * 5)
    else:
        y = np.zeros(k[2] * 3, np.int64)
    z = y
    z += 1
    return y


@case(counts)
def sized_in_a_loop_and_read_after(k):
    for i in range(len(k)):
        y = np.full(k[i] + 1, i)
    return y


@case(native=True)
def grows_by_append(x):
    out = np.empty(0)
    for v in x:
        if v > 0:
            out = np.append(out, v)
    return out


@case(counts, native=True)
def doubles_when_full(k):
    out, used = np.zeros((1, 2)), 0
    for i in range(len(k)):
        for j in range(k[i]):
            if used == len(out):
                out = np.concatenate((out, np.zeros_like(out)))
            out[used, 0], out[used, 1] = i, j
            used += 1
    return out[:used]


@case(native=True)
def view_shrinks(x):
    total = 0.0
    while len(x) > 1:
        x[0] += x[-1]
        total += x.sum()
        x = x[1:]
    return total, x


@case()
def view_strides_further(x):
    for _ in range(3):
        x = x[::2]
        x += 1
    return x


@case(native=True)
def starts_as_the_argument(x):
    y = x
    for i in range(5):
        y[0] += 1
        if y[i] > 0.5:
            y = np.concatenate((y, y[:2]))
    return y


@case()
def filtered_until_small(x):
    while len(x) > 2:
        x = x[x > x.min()]
    return x


@case()
def old_value_keeps_its_name(x):
    now = x.copy()
    before = now
    for i in range(6):
        before = now
        now = np.append(now, i)
        before[0] += 1
    return before, now


@case(lambda r: (r.normal(size=4) + 1j,))
def complex_grows(z):
    out = z[:1].copy()
    for i in range(len(z)):
        out = np.concatenate((out, z[i:] * 2))
    return out


@case(lambda r: (r.normal(size=(3, 4)), r.normal(size=4)))
def rebound_and_changed_in_place(a, x):
    for i in range(9):
        if x[i % 4] > 0:
            x = a[i % 3]
        x[0] += 1


@case()
def selection_with_two_names(x):
    y = x[x > 0]
    z = y
    z[0] = 9
    return y


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_python(name):
    function, make_args, native = CASES[name]
    assert_agrees(function, make_args, interpreted, *[compiled] * native)
    assert_agrees(function, make_args, interpreted, symbolic=True)


def test_views_of_one_result_share_memory():
    @polyc.jit
    def views(k):
        y = np.zeros(k[0])
        return y, y[1:], y

    whole, tail, again = views(np.array([4]))
    tail[0] = 7
    assert whole.tolist() == [0, 7, 0, 0] and again is whole


def test_a_size_that_no_memory_holds():
    @polyc.jit
    def huge(k):
        return np.zeros((k[0], k[1]))

    for extents in ([1 << 50, 1], [1 << 32, 1 << 32]):
        with pytest.raises(MemoryError):
            huge(np.array(extents))


def test_export_is_refused(tmp_path):
    with pytest.raises(polyc.UnsupportedError, match="cannot be exported"):
        polyc.jit(sized_by_a_sum).kernel(np.arange(9)).export(tmp_path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_assigning_a_shape_leaves_other_views_alone():
    def f(x):
        rows, columns = np.mgrid[0:2, 0:3]
        y = x * 1j
        first = y[0]
        rows.shape = y.shape = 6
        y[1] = 7
        while len(rows) > 2:
            rows = rows[rows > rows.min()][1:]
        return rows, columns, y + 1, first + 1

    polyc.jit(f).check(np.ones((2, 3)))


@pytest.mark.parametrize(
    "body",
    [
        "x.shape = 6",
        "y = z = x + 1\ny.shape = 6\nreturn z",
        "y = x + 1\nkept = []\nkept.append(y)\ny.shape = 6\nreturn kept",
        "y = (x + 1).T\ny.shape = 6\nreturn y",
        "y = x + 1\nfor i in range(2):\n    y.shape = 6\nreturn y",
    ],
)
def test_a_shape_is_not_assigned_where_that_could_show_elsewhere(body):
    with pytest.raises(polyc.UnsupportedError, match="shape"):
        interpreted(define("def f(x):\n    " + body.replace("\n", "\n    ")), np.ones((2, 3)))


def test_an_augmented_assignment_updates_an_array_in_a_container_in_place():
    def update(k):
        a, b = np.ones(3), np.arange(3.0)
        pair = [a, b]
        pair[1] += a
        stack, table = [np.full(3, 1.0 * v) for v in k[:4]], {1: b}
        first = stack[0]
        stack[0] += 1
        table[1] *= first
        stack[-1] += stack.pop()
        return b, first, stack

    assert_agrees(update, lambda: (np.arange(2, 9),))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_result_whose_shape_and_layout_follow_one_condition(axis):
    def doubled(x, axis):
        if axis == 0:
            x = x.T
        y = np.empty_like(x)
        for i in range(x.shape[1]):
            y[:, i] = 2 * x[:, i]
        return y.T if axis == 0 else y

    x = np.arange(15.0).reshape(3, 5)
    np.testing.assert_array_equal(polyc.jit(doubled)(x, axis), 2 * x)
