"""Loops whose iterations are tied only by their spelling run in vectors, and give Python's results."""

import random
from textwrap import indent

import numpy as np
import pytest

import polyc
from polyc.driver.lock import compiling
from polyc.ir import Block, For
from polyc.ir.traversal import find
from polyc.poly.extraction.normalize import normalize
from tests.agreement import define
from tests.poly.harness import NARROW, WIDE, assert_runs_right

FREED = {
    "induction": "k = 1\nfor i in range(n):\n a[k] = b[i]\n k += 2\nreturn k",
    "coupled": "j = -1\nfor i in range(n):\n k = j + 1\n a[i] = b[k]\n j = k + 1\n b[k] = c[k]\nreturn j",
    "downward": "k = 0\nfor i in range(n - 1, -1, -3):\n a[k] = b[i]\n k += 1\nreturn k",
    "both arms": "k = 0\nfor i in range(n):\n if b[i] > 0:\n  a[k] = 1\n  k += 1\n else:\n  k += 1\n  a[k - 1] = c[i]",
    "nested": "k = 0\nfor i in range(3):\n for j in range(n):\n  a[k] = b[j] + c[i]\n  k += 1\nreturn k",
    "wrap-around": "p = c[0]\nfor i in range(n):\n s = b[i] * c[i]\n a[i] = s - p\n p = s\nreturn p",
    "two back": "p, q = c[0], c[1]\nfor i in range(n):\n a[i] = b[i] + p - q\n q = p\n p = b[i]\nreturn q",
    "last index": "k = n\nfor i in range(n):\n a[i] = b[i] - b[k]\n k = i\nreturn k",
    "unrolled": "for i in range(0, n, 3):\n a[i] *= a[i + 1]\n a[i + 1] *= a[i + 2]\n a[i + 2] *= a[i + 3]",
    "unrolled down": "for i in range(n, 0, -2):\n a[i] += b[i]\n a[i - 1] += b[i - 1]",
    "anti cycle": "for i in range(n):\n a[i] = b[i] * c[i]\n b[i] = a[i] - a[i + 1]",
    "output cycle": "for i in range(n):\n a[i] = b[i] + c[i]\n b[i] -= c[i]\n a[i + 1] = b[i] + a[i + 1]",
    "crossing": "for i in range(n):\n a[i] = a[n - 1 - i] + b[i]",
    "far crossing": "for i in range(n):\n a[i] = a[len(a) - 1 - 1 * i - 2 * n] + b[i]",
    "distance": "for i in range(n):\n a[i + 5] = a[i + len(a) - 3 * n] + b[i]",
    "conditional": "t = c[0]\nfor i in range(n):\n if b[i] > 0:\n  t = a[i] - b[i]\n  c[i] += t\n  a[i] = t",
    "continue": "for i in range(n):\n if b[i] < 0:\n  continue\n a[i] = b[i]\n if c[i] < 0:\n  continue\n c[i] = 0",
}
TIED = {
    "one arm": "k = 0\nfor i in range(n):\n a[k] = b[i]\n if b[i] > 0:\n  k += 1\nreturn k",
    "kept": "t = c[0]\nfor i in range(n):\n if b[i] > 0:\n  t = b[i]\n  a[i] = t\n c[i] = t",
    "triangle": "k = 0\nfor i in range(min(n, 5)):\n for j in range(i):\n  a[k] = b[j]\n  k += 1\nreturn k",
    "overwritten": "p = c[0]\nfor i in range(n):\n a[i] = p\n p = b[i]\n b[i] = c[i]\nreturn p",
    "left early": "k = 0\nfor i in range(n):\n if b[i] > 2:\n  break\n a[k] = b[i]\n k += 2\nreturn k",
    "true cycle": "for i in range(n):\n a[i + 1] = b[i] + c[i]\n b[i + 1] = a[i] - a[i + 2]",
    "nearly unrolled": "for i in range(0, n, 2):\n a[i + 1] = a[i] + b[i]\n a[i + 2] = a[i + 1] + b[i]",
}


def function_of(body):
    return define(f"def f(a, b, c, out):\n    n = len(out)\n{indent(body, '    ')}")


def operands(n, dtype="f8", spare=6):
    rng = np.random.default_rng(n)
    return [*rng.integers(-3, 4, (3, 3 * n + spare)).astype(dtype), np.zeros(n)]


def scheduled(body, dtype="f8", machine=NARROW):
    function = function_of(body)
    program = polyc.program(function, *operands(500, dtype, spare=8), symbolic=True)
    return function, program.autoschedule(machine=machine)


@pytest.mark.parametrize("name", FREED)
def test_a_freed_loop_runs_in_lanes(name):
    dtype, machine = [("f8", NARROW), ("i4", WIDE), ("f4", NARROW)][len(name) % 3]
    function, schedule = scheduled(FREED[name], dtype, machine)
    lowered = schedule.lower(machine)
    assert any(loop.lanes > 1 and abs(loop.step) == 1 for loop in find(lowered, For)) and not find(lowered, Block)
    for n in (0, 1, 2, 3, 37):
        assert_runs_right(schedule, function, lambda n=n: operands(n, dtype), machine=machine)
    for spare in (4, 30):
        assert_runs_right(schedule, function, lambda spare=spare: operands(20, dtype, spare), machine=machine)


@pytest.mark.parametrize("name", TIED)
def test_a_loop_that_only_looks_free_keeps_its_meaning(name):
    function, schedule = scheduled(TIED[name])
    for n in (0, 1, 37):
        assert_runs_right(schedule, function, lambda n=n: operands(n))


@pytest.mark.parametrize(
    "body, is_split",
    [
        ("a[i] += b[i]\n if b[i] > 2:\n  c[0] = i\n  break\n a[i] -= 1", True),
        ("if b[i] > 2:\n  return i\n a[i] = b[i]", True),
        ("b[i + 1] += a[i]\n if b[i] > 2:\n  break", False),
    ],
)
def test_a_loop_that_cannot_affect_its_exit_finds_that_first(body, is_split):
    function, schedule = scheduled(f"for i in range(n):\n {body}\nreturn -1")
    assert any(loop.lanes > 1 for loop in find(schedule.lower(NARROW), For)) == is_split

    def with_exit(n, at):
        a, b, c, out = operands(n)
        return a, np.where(np.arange(len(b)) == at, 3, np.minimum(b, 0)), c, out

    for n, at in (0, 0), (1, 0), (70, 0), (70, 37), (70, 69), (70, 70):
        assert_runs_right(schedule, function, lambda n=n, at=at: with_exit(n, at))


def test_a_sum_that_is_unrolled_by_hand_keeps_its_order_if_strict():
    function = function_of("s = 0.0\nfor i in range(0, n, 2):\n s = s + a[i] / 7 + a[i + 1] / 7\nreturn s")
    program = polyc.program(function, *operands(37), strict=True)
    with compiling():
        assert [loop.step for loop in find(normalize(program.translation.function), For)] == [1]
    assert_runs_right(program.schedule(), function, lambda: operands(37))


def test_an_induction_variable_that_runs_off_the_end_still_fails():
    with pytest.raises(IndexError):
        polyc.jit(function_of("k = 0\nfor i in range(n):\n a[k] = b[i]\n k += 4"))(*operands(37))


@pytest.mark.parametrize("seed", range(20))
def test_random_bodies_of_scalars_and_neighbours(seed):
    rng = random.Random(seed)

    def element():
        return f"{rng.choice('aabc')}[{rng.choice(['i', 'i', 'i + 1', 'i + 2', 'j', 'k', 'n - i'][: 4 + seed % 4])}]"

    def statement():
        store = f"{element()} = {element()} - {rng.choice([element(), 'p', 'q'])}"
        scalars = ["j += 1", "k = j", "k = i", "p = c[i] + 1", "q = p", f"p = {element()}"]
        return rng.choice(
            [store, store, rng.choice(scalars), rng.choice(scalars), f"if c[i] > 0: {rng.choice(scalars)}"]
        )

    loop = rng.choice(["range(n)", "range(1, n, 2)", "range(n, 0, -1)"])
    lines = [statement() for _ in range(rng.randint(2, 5))]
    body = "\n ".join([f"j, k, p, q = 0, 1, c[0], c[1]\nfor i in {loop}:", *lines])
    function = function_of(f"{body}\nreturn j, k, p, q")
    for n in (seed % 3, 9):
        schedule = polyc.program(function, *operands(n, spare=20), symbolic=n == 9).schedule()
        assert_runs_right(schedule, function, lambda n=n: operands(n, spare=20))
