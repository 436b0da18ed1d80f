"""Variables whose kind depends on the path taken. CPython gives the right value."""

import random

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, compiled, define, interpreted

INPUTS = [[0.5, -2.0, 3.0, 1.5, -1.0], [-1.0, -2.0, -0.5, -4.0, -3.0], [2.0, 1.0, 4.0, 3.0, 0.5]]


def find(x, low):
    for i in range(len(x)):
        if x[i] > low:
            return i
    return None


def none_or_number(x):
    i = find(x, 1.0)
    if i is None:
        return -1.0
    return x[i], find(x, 3.5), find(x, 2.0) is None, find(x, 0.0) or 7


def guarded_option(x):
    i = int(x[0] * 4)
    y = x[i] if 0 <= i < len(x) else None
    z = y
    return z


def best_so_far(x):
    best = where = None
    for i in range(len(x)):
        if x[i] > 0 and (best is None or x[i] > best):
            best, where = x[i], i
    return best, where


def back_to_none(x):
    last, total = 0, np.float64(0)
    for v in x:
        if last is not None:
            total += last
        last = v if v > 0 else None
    return last, total


def behind_a_flag(x):
    found, y = False, None
    if x[0] > 0:
        found, y = True, x * 2
    if found:
        y[0] += 1
        return y.sum()
    return 0


def follows_links(x):
    node, count = find(x, 0.0), 0
    while node is not None:
        count += 1
        node = find(x, x[node])
    return count


def array_or_none(x):
    kept = None
    for i in range(len(x)):
        if x[i] > 0:
            kept = x[: i + 1] * i
        elif kept is not None:
            kept[0] += 1
    return kept


def pair_or_none(x):
    pair = None
    for i in range(len(x)):
        if x[i] > 1:
            pair = (i, x[i]) if pair is None else (pair[0] + i, pair[1])
    if pair is not None:
        a, b = pair
        return a + b
    return pair


def two_dtypes(x):
    y = x.astype(np.float32) / 3 if x[0] > 0 else np.zeros(len(x))
    alias = y
    y += 0.1
    total = 0
    for i in range(len(y)):
        total += y[i]
    return alias, y * 3, total


def two_ranks(x):
    y = x
    if x[0] > 0:
        y = np.outer(x, x)
    y[0] = 9
    return y.ndim, y.sum(axis=0), y.shape


def dtype_from_a_scalar(x):
    norm = x[0] if x[0] > 0 else 1.0
    y = x.astype(np.float32)
    y /= norm
    return y / norm, (y / norm).astype(np.float32)


def widens_in_some_round(x):
    y = np.ones(3, np.float32)
    for v in x:
        y = y + v if v > 2.5 else y / 3
    return y


def chosen_function(x):
    f = np.sin if x[0] > 0 else np.cos
    return f(x)


def dict_get(x):
    seen, gaps = {}, 0
    for i in range(len(x)):
        before = seen.get(int(x[i]) % 2)
        if before is not None:
            gaps += i - before
        seen[int(x[i]) % 2] = i
    return gaps, seen.get(1), seen.get(5)


def array_of_no_items(x):
    hits = [i for i in range(len(x)) if x[i] > 0]
    pairs = np.array([(i, i) for i in hits])
    rows = np.array([[i for i in hits] for _ in range(2)])
    total = np.float64(0)
    for i in np.array(hits):
        total += x[i]
    return np.array(hits) * 2, pairs.shape, pairs + 1, rows, x[hits], np.sum(hits), total


def array_of_mixed_items(x):
    items = [v if v > 3.5 else 1 for v in x]
    narrow = [np.float32(v) if v < 3.5 else 0.1 for v in x]
    return np.array(items) * 2, np.array(narrow), np.arange(5) + items


def joined_lists(x):
    return np.concatenate([[i for i in range(len(x)) if x[i] > low] for low in range(2)])


NATIVE = [best_so_far, array_or_none, two_dtypes, dict_get]
CASES = [
    *NATIVE,
    *(none_or_number, guarded_option, back_to_none, behind_a_flag, follows_links, pair_or_none, two_ranks),
    *(dtype_from_a_scalar, widens_in_some_round, chosen_function),
    *(array_of_no_items, array_of_mixed_items, joined_lists),
]


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function):
    for values in INPUTS:
        assert_agrees(function, lambda: (np.array(values),), interpreted)  # noqa: B023


@pytest.mark.parametrize("function", NATIVE)
def test_agrees_when_compiled(function):
    for values in INPUTS:
        assert_agrees(function, lambda: (np.array(values),), compiled)  # noqa: B023


def test_none_fails_only_where_it_is_used():
    @polyc.jit
    def after(x):
        return find(x, 0.0) + 1

    assert after(np.array(INPUTS[0])) == 1
    with pytest.raises(polyc.UnsupportedError, match="cannot apply add to None"):
        after(np.array(INPUTS[1]))


def test_other_refusals_do_not_wait_for_their_path():
    @polyc.jit
    def asks(x):
        i = find(x, 0.0)
        return input() if i is None else i

    with pytest.raises(polyc.UnsupportedError, match="input is not supported"):
        asks(np.array(INPUTS[0]))


def test_a_loop_is_optimized_for_each_kind():
    @polyc.jit(threads=2)
    def scale(x, out):
        y = x.astype(np.float32) if x[0] > 0 else x
        for i in range(len(y)):
            out[i] = np.exp(y[i])

    schedule = str(scale.kernel(np.ones(1 << 20), np.ones(1 << 20)).schedule)
    assert schedule.count("parallel") >= 2


VALUES = ["None", "i", "x[i]", "2.5", "(i, 1.5)", "x[i:]", "np.full(2, i)", "x[: i + 1] * 2", "a", "b"]
SIZE = """
def size(v):
    if v is None:
        return -1.0
    return float(v[0] + 2 * v[1] if isinstance(v, tuple) else np.sum(v))
"""


def random_program(seed):
    r = random.Random(seed)
    values = [*r.sample(VALUES[:-2], 3), *VALUES[-2:]]

    def statement():
        name, value, test = r.choice("ab"), r.choice(values), f"x[i] > {r.choice([-1.5, 0, 1.2, 2.5])}"
        return r.choice(
            [
                f"if {test}: {name} = {value}",
                f"{name} = {value} if {test} else {r.choice(values)}",
                f"if {test}: a, b = b, a",
                f"if {name} is not None and {test}: {r.choice(['break', 'continue'])}",
                f"if isinstance({name}, np.ndarray): {name}[0] += 1",
            ]
        )

    body = [statement(), statement(), statement(), "total = total / 2 + size(a) - size(b)"]
    start = f"i, total, a, b = 0, 0.0, None, 1\n    a = {r.choice(values)}"
    loop = "for i in range(len(x)):" + "".join(f"\n        {line}" for line in body)
    return f"{SIZE}def f(x):\n    {start}\n    {loop}\n    return total, size(a), size(b), a is None"


@pytest.mark.parametrize("seed", range(4))
def test_random_programs(seed):
    function = define(random_program(seed))
    for values in INPUTS[:2]:
        assert_agrees(function, lambda: (np.array(values),), interpreted)  # noqa: B023
