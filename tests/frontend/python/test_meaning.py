"""Kinds of program that loop compilers get wrong. CPython gives the right value."""

import cmath
import collections
import functools
import math

import numpy as np
import pytest

from tests.agreement import assert_agrees, compiled, interpreted

CASES, COMPILED = {}, []


def case(make_args=lambda r: (r.normal(size=11),), raises=None, native=False):
    """`native` cases also go through the scheduler and the back end."""

    def add(function):
        CASES[function.__name__] = function, lambda: make_args(np.random.default_rng(1)), raises
        COMPILED.extend([function.__name__] * native)
        return function

    return add


def vectors(count, dtype="f8"):
    return lambda r: tuple((r.normal(size=11) * 40).astype(dtype) for _ in range(count))


def matrices(count):
    return lambda r: tuple(r.normal(size=(7, 7)) for _ in range(count))


# Fusion and reordering


@case(vectors(3), native=True)
def consumer_reads_behind_and_ahead(x, y, z):
    for i in range(len(x)):
        y[i] = x[i] + 1
    for i in range(1, len(x) - 2):
        z[i] = y[i - 1] * y[i + 2]
    for i in range(len(x)):
        x[i] = z[-1 - i]


@case(matrices(1), native=True)
def normalize_after_two_reductions(a):
    low = high = a[0, 0]
    for row in a:
        for v in row:
            low, high = min(low, v), max(high, v)
    a[...] = (a - low) / (high - low)
    return low, high


@case(lambda r: (r.random(9), 0, -3), native=True)
def empty_loops_beside_full_ones(a, m, n):
    for i in range(len(a)):
        for j in range(n, m, -1):
            a[j + 99] = 0
        for j in range(m):
            a[99] = 0
        a[i] += i


@case(vectors(2))
def lazy_value_outlives_its_operand(x, y):
    t = x * 2 + y
    x[:] = 0
    u = t + x
    y += 1
    return t, u - y


@case(vectors(2))
def lazy_value_read_in_a_loop_that_writes_its_operand(x, y):
    t = x + 1
    for i in range(len(x)):
        y[i] = t[i - 1]
        x[i] = -1


# Reductions and scalars


@case(vectors(1, "f4"), native=True)
def weak_accumulator_becomes_float32(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return total


@case(lambda r: (r.random(5).astype("f4"), r.random(5)))
def first_round_sees_a_python_float(x, y):
    previous = 0.1
    for i in range(len(x)):
        y[i] *= previous
        previous = x[i]


@case(lambda r: (np.arange(100, 105, dtype="u1"),))
def first_round_does_not_wrap(x):
    s = 200
    for v in x:
        s = s * 2 // 4 + v
    return s


@case(vectors(1, "i4"), native=True)
def running_best_keeps_the_array_type(x):
    best, run = 0, 0
    for i in range(len(x)):
        run = max(0, run + x[i])
        if run > best:
            best = run
    return best


@case(lambda r: (np.zeros(0),))
def zero_trips_keep_the_python_int(x):
    total, i = 0, "untouched"
    for i in range(len(x)):
        total += x[i]
    return total, i


@case(lambda r: (np.array([np.nan, 1.0, -0.0, 0.0]),), native=True)
def extrema_depend_on_order(x):
    return max(x[0], x[1]), max(x[1], x[0]), min(x), min(x[::-1]), np.fmax(x[0], x[1]), 1 / max(x[2], x[3])


@case(vectors(1), native=True)
def counter_steps_by_two(x):
    k = 1
    for i in range(5):
        x[k] = i
        k += 2
    return k


@case(lambda r: (r.integers(0, 3, (40, 2)), np.zeros((3, 3), np.int32)), native=True)
def two_dimensional_histogram(pairs, counts):
    for a, b in pairs:
        counts[a, b] += 1


@case()
def none_until_the_first_round(x):
    previous = None
    for i, v in enumerate(x):
        if previous is not None:
            x[i] = v - previous
        previous = v
    return previous


@case()
def bound_from_the_second_round(x):
    for i in range(len(x)):
        if i > 0:
            x[i] += last  # noqa: F821
        last = x[i] / 2  # noqa: F841


@case(raises=UnboundLocalError)
def never_bound(x):
    for i in range(len(x)):
        if x[i] > 99:
            found = i
    return found


@case(lambda r: (r.random(4), 0), raises=UnboundLocalError)
def counter_of_an_empty_loop(x, n):
    for i in range(n):
        x[i] = 0
    return i


@case()
def counters_after_loops(x):
    for i in range(1, len(x), 4):
        for j in range(i, -3, -2):
            x[j] += 1
    for k in range(3):
        k *= 10
    return i, j, k


# Indices and integers


@case(matrices(2), native=True)
def negative_indices_in_two_dimensions(a, b):
    for i in range(7):
        for j in range(7):
            b[i - 7, -j] = a[i - 1, j - 3] + b[i - 2, j]


@case(vectors(1), raises=IndexError, native=True)
def index_before_the_start(x):
    for i in range(len(x)):
        x[i] = x[i - 12]


@case(raises=IndexError)
def unused_element_is_still_checked(x):
    x[11]


@case(lambda r: (r.random(5), np.array([0, 1, 7])), raises=IndexError)
def unread_part_of_a_gather_is_still_checked(x, index):
    return x[index][0]


@case(lambda r: (-7, 2, 0))
def python_integers(a, b, zero):
    return (
        a // b,
        a % b,
        divmod(a, -b),
        a / b,
        a**b,
        b**-1,
        a >> 1,
        a << b,
        ~a,
        True + True,
        -(a > b),
        zero and a // zero,
    )


@case(lambda r: (5, 0), raises=ZeroDivisionError, native=True)
def python_integer_division_by_zero(a, b):
    return a % b


@case(lambda r: (np.array([5, -(2**63)]), np.array([0, -1])), native=True)
def numpy_integer_division_never_raises(a, b):
    return a[0] // b[0], a[0] % b[0], a[1] // b[1]


@case(vectors(2, "i1"), native=True)
def int8_wraps_before_it_is_widened(x, y):
    total = np.int64(0)
    for a, b in zip(x, y):
        total += a * b
    return total


@case(lambda r: (r.random(12), 3))
def flat_index_and_computed_step(x, n):
    width = len(x) // n
    half = int(width / 2)
    for i in range(1, n):
        for j in range(0, width, i):
            x[i * width + j] += x[half]
    return np.zeros(half)


@case(lambda r: (r.normal(size=4) * 9,))
def python_floats(x):
    v = float(x[0])
    whole = int(v), round(v), math.floor(v), math.ceil(x[1]), round(2.5), round(x[2], 1)
    return whole, v // 2, v % -2, abs(v), math.hypot(v, 1, 2), math.log(8, 2), math.isnan(v), v**2, math.gcd(12, int(v))


@case(lambda r: (0.3 - 0.4j,))
def complex_scalars(c):
    z = 0
    for _ in range(5):
        z = z * z + c
    return z, abs(z), z.conjugate(), z.imag, cmath.exp(z), complex(1, 2) / z


# Views and aliasing


@case(matrices(1), native=True)
def slices_that_overlap_in_two_dimensions(a):
    a[1:, :-1] = a[:-1, 1:] + a[1:, 1:]
    a[:-1] = a[1:] * 2
    a -= a.T
    a /= a[2, 3]
    a[:, ::-1] += a[0]
    a[...] = a @ a


@case(lambda r: (lambda a: (a[2:], a[:-2], a[::-1][:9]))(r.random(11)), native=True)
def arguments_that_overlap(x, y, z):
    x[:] = y * 2
    for i in range(len(z)):
        z[i] += x[i]


@case(lambda r: (lambda a: (a, a.T))(r.random((5, 5))))
def an_array_and_its_transpose(a, b):
    a += b @ b


@case(matrices(1))
def names_share_an_array(a):
    t = a + 1
    same, row, copy = t, t[2], t.copy()
    same += 1
    row *= 2
    t = t - 1
    t[0] = 0
    return same, row, copy, t


@case(matrices(1))
def swapping_rows_is_not_a_swap(a):
    a[0], a[1] = a[1], a[0]
    a[2, 0], a[2, 1] = a[2, 1], a[2, 0]


@case(lambda r: (r.random((8, 12))[::-2, 1::5], np.zeros((3, 4), order="F").T), native=True)
def reversed_and_transposed_arguments(a, b):
    b[:] = a
    a[1:] += b[:-1]


@case(vectors(2))
def array_chosen_by_data(x, y):
    target = x if x[0] > y[0] else y
    target[1:] = target[:-1]
    return target


@case(matrices(1))
def row_outlives_its_loop(a):
    for row in a:
        if row[0] > 0.5:
            break
    row[:] = 0
    return row


@case(vectors(2))
def selection_is_a_copy(x, y):
    mask = x > 0
    kept = x[mask]
    x[:] = y
    mask[0] = not mask[0]
    return kept * 2, y[mask]


@case()
def selection_changed_in_place(x):
    kept = x[x > 0]
    tail = kept[1:]
    kept *= 2
    kept[-1] = 0
    return tail


@case(lambda r: (r.random(6), np.array([4])))
def computed_slice_of_one_element_broadcasts(x, at):
    k = at[0]
    return x * x[k : k + 1]


@case(lambda r: (r.random(11), 0))
def counted_while_loops(x, zero):
    i, j, k = 1, len(x) - 1, 7
    while i < len(x):
        x[i] += x[i - 1]
        i += 3
    while j >= 2:
        if x[j] < 0.3:
            break
        x[j] = j
        j -= 1
    else:
        j = -1
    while k <= zero:
        x[99] = 0
        k += 1
    return i, j, k


@case(vectors(2))
def mask_changes_with_its_threshold(x, y):
    for i in range(3):
        t = y[i]
        if t > 0:
            t = -t
        y[i] = x[x > t].sum()


# Stencils, triangles and rebound arrays


@case(lambda r: (5, *vectors(3)(r)), native=True)
def three_buffers_rotate(steps, old, now, new):
    for _ in range(steps):
        new[1:-1] = now[2:] + now[:-2] - old[1:-1]
        old, now, new = now, new, old
    return now


@case(vectors(2), native=True)
def swap_until_converged(now, after):
    steps = 0
    while abs(now[1:-1]).max() > 40:
        after[1:-1] = (now[2:] + now[:-2]) / 4
        spare = now
        now = after
        after = spare
        steps += 1
    now[0] = steps
    return now


@case(vectors(1), native=True)
def rebinding_leaves_the_argument_alone(u):
    start = u
    for _ in range(4):
        u = (np.roll(u, 1) + u) / 2
        u[0] = 0
    start[1] = u[1]
    return u


@case(vectors(1))
def previous_iterate(x):
    old = x.copy()
    for _ in range(20):
        new = np.zeros_like(x)
        new[1:] = old[:-1] / 2
        if abs(new - old).max() < 1:
            break
        old = new
    return old, new


@case(vectors(2))
def fibonacci_of_arrays(a, b):
    for _ in range(5):
        a, b = b, a + b
    return a, b


@case(lambda r: (np.where(np.tri(6, dtype=bool), r.random((6, 6)) + 1, np.nan), r.random((6, 9))), native=True)
def triangular_solve_beside_nan(low, b):
    for i in range(len(low)):
        b[i] -= low[i, :i] @ b[:i]
        b[i] /= low[i, i]


@case(lambda r: (4, r.random((2, 6, 7))), native=True)
def planes_by_parity(steps, u):
    for t in range(steps):
        u[1 - t % 2] = (np.roll(u[t % 2], 1, 0) + np.roll(u[t % 2], -1, 1)) / 2


@case(lambda r: (r.random((7, 5)),), native=True)
def gauss_seidel_backwards(a):
    for _ in range(3):
        for i in reversed(range(1, 6)):
            for j in range(3, 0, -1):
                a[i, j] = (a[i + 1, j - 1] + a[i - 1, j + 1] + a[i, j + 1]) / 3


# Beyond affine


@case(lambda r: (np.array([0, 2, 2, 5, 9]), r.random(9)), native=True)
def ragged_slices(start, value):
    sums = np.empty(4)
    for i in range(4):
        segment = value[start[i] : start[i + 1]]
        sums[i] = (segment - segment.sum()) @ segment
    return sums


@case(matrices(1), native=True)
def early_return_from_a_nest(a):
    for i in range(7):
        for j in range(7):
            if a[i, j] < 0:
                continue
            if a[i, j] > 2:
                return i, j
            a[i, j] = 0
    return None


@case(native=True)
def insertion_sort(x):
    for i in range(1, len(x)):
        key, j = x[i], i
        while j > 0 and x[j - 1] > key:
            x[j] = x[j - 1]
            j -= 1
        x[j] = key


@case(lambda r: (r.normal(size=(3, 4, 5)).astype("f4") * 60,), native=True)
def log_softmax_over_outer_axes(x):
    shifted = x - x.max(axis=(0, 2), keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=(0, 2), keepdims=True))


@case(raises=AssertionError)
def assertion(x):
    for v in x:
        if v > -99:
            assert v > 0, "not positive"


@case(raises=ValueError)
def raised_by_the_user(x):
    if x.min() < 0:
        raise ValueError(f"{x} has a negative element")


@case(raises=ValueError)
def shapes_that_differ_in_a_later_round(x):
    for i in range(2, 5):
        x[:i] += x[:2]


# Calls and the order of evaluation


def bump(x, by=1.0, *, at=0):
    x[at] += by
    return x[at]


def first_above(x, limit):
    for i in range(len(x)):
        if x[i] > limit:
            return i
    return -1


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


Point = collections.namedtuple("Point", "x y")
ORIGIN, WEIGHTS, TABLE, SETTINGS = Point(1.0, 2), [0.25, 0.5, 0.25], np.arange(11.0), {"gain": 3}
bump_last = functools.partial(bump, at=-1)


@case()
def operands_are_read_before_a_later_call_writes(x):
    a = x[0] + bump(x) + x[0]
    x[0] += bump(x, 2.0)
    x[int(x[1] > 9)], b = bump(x, at=1), x[0]
    return a, b, (x * 2) + bump(x), x[0] < bump(x) < bump(x, -5.0) < bump_last(x)


@case()
def short_circuits_protect_their_operands(x):
    count = 0
    for i in range(len(x)):
        count += i + 1 < len(x) and bool(x[i + 1] > 0)
        if x[i] > 0 or bump(x, at=i) > 0:
            x[i] = x[i + 1] if i < 10 else 0.0
    return count


@case()
def helpers_closures_and_globals(x):
    scale = 2.0

    def smooth(i):
        return scale * sum(w * x[i + k - 1] for k, w in enumerate(WEIGHTS))

    first = smooth(1)
    scale = SETTINGS["gain"] + ORIGIN.x
    twice = lambda g, v, n=ORIGIN.y: g(g(v)) + n  # noqa: E731
    return first, smooth(2), twice(abs, x[3]), first_above(x, 0.5), first_above(x, 99), factorial(5), x @ TABLE


@case(matrices(1))
def generators_and_unpacking(a):
    n, _ = a.shape
    first, *rest = a[0, :4]
    total = sum(a[i, j] for i in range(n) for j in range(i) if a[i, j] > 0)
    flags = any(v > 1 for v in a[1]), all(a[2] > 0), 3 in range(0, n, 3), n not in (1, 2)
    if (largest := max(abs(v) for v in a[3])) > 0:
        total /= largest
    return first, rest, total, flags, [k * k for k in range(3)], (10, 20, 30)[int(a[0, 0] > 0)], sum(a)


@case()
def loop_else_and_tuples(x):
    state = (0, x[0])
    for di, weight in ((1, 0.5), (-1, 2)):
        x[di] *= weight
    for i, v in enumerate(reversed(x), 1):
        state = (i, v) if v > state[1] else state
        if v > 99:
            break
    else:
        x[0] = 7
    return state


@pytest.mark.parametrize("symbolic", [False, True], ids=["constant", "symbolic"])
@pytest.mark.parametrize("name", CASES)
def test_interpreted(name, symbolic):
    function, make_args, raises = CASES[name]
    outcome = assert_agrees(function, make_args, interpreted, symbolic=symbolic)
    assert outcome is raises if raises else not isinstance(outcome, type)


@pytest.mark.parametrize("name", COMPILED)
def test_compiled(name):
    assert_agrees(*CASES[name][:2], compiled)
