"""Generators, NumPy's iterators, `in`, options that are constants, and integers of several types."""

import enum
import itertools
import pickle

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, define, interpreted

GENERATORS = """
STEP = 2
def pairs(n):
    for i in range(n):
        for j in range(i):
            yield i, j
def evens(i=0):
    while True:
        yield i
        i += STEP
def until_negative(x):
    yield -1.0
    for row in x:
        for v in row:
            if v < -1:
                return
            if v > 0:
                continue
            yield v
    yield -2.0
def squares(items):
    for v in items:
        yield v * v
def chained(x):
    yield from x[0]
    yield from until_negative(x)
"""
NAMES = {name: define(GENERATORS, name) for name in ("pairs", "evens", "until_negative", "squares", "chained")}


class Norm(enum.Enum):
    ONE = "l1"
    TWO = "l2"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


def function_of(body, parameters="x"):
    lines = "".join(f"    {line}\n" for line in body.strip().split("\n"))
    names = {**NAMES, "STEP": 100, "itertools": itertools, "Norm": Norm, "Level": Level, "KNOWN": {"l1", "max"}}
    return define(f"def f({parameters}):\n{lines}", **names)


def matrix():
    return (np.random.default_rng(3).normal(size=(4, 5)),)


@pytest.mark.parametrize(
    "body",
    [
        "n = i = 0\nfor j, i in pairs(len(x)):\n    x[j, i] += n\n    n += 1\nreturn i, j, n",
        "for i in evens():\n    if i >= 5:\n        break\n    x[0, i] = STEP\nelse:\n    i = -1\nreturn i",
        "for i, j in pairs(4):\n    if x[i, j] > 9:\n        break\n    if j:\n        continue\n    x[i, j] = 0\n"
        "else:\n    return 1\nreturn 2",
        "for i, j in pairs(4):\n    if x[i, j] < 0:\n        return i, j",
        "t = 0.0\nfor v in until_negative(x):\n    x[0, 1] = 1\n    t = t / 2 + v\nreturn t",
        "t = 0.0\nfor k, v in enumerate(chained(np.abs(x)), 3):\n    t += k * v\nreturn t",
        "for v in squares(evens(1)):\n    if v > 30:\n        return v",
        "for a, b in pairs(3):\n    for c, d in pairs(a + 1):\n        x[c, d] += b\n        if d:\n            break",
        "return sum(squares(x[0])), max(i - j for i, j in pairs(4)), any(v < -1.5 for v in until_negative(x))",
        "return list(pairs(3)), [v for v in squares(x[0])], list(np.ndindex(2, 2)), [v for v in x.flat if v > 0]",
        "n = int(x[0, 0]) + 1\nitems = pairs(n)\nn = 0\nfor i, j in items:\n    n += i\nreturn n",
        "s = 1.0\nfor v in (s * u for row in x for u in row if u > 0):\n    s += v\nreturn s",
        "n = 2\ndef rows():\n    for i in range(3):\n        yield x[i, :n]\nfor row in rows():\n    row *= 2",
        "for i, j in np.ndindex(x.shape):\n    x[i, j] += i * j\nfor (i,) in np.ndindex(3):\n    x[i] = i",
        "for at in np.ndindex(2, 0):\n    x[at] = 1\nfor at in np.ndindex(()):\n    x[at] += 1",
        "for at in np.ndindex(2, -1):\n    x[at] = 1",
        "for at, v in np.ndenumerate(x.T):\n    x.T[at] = v + at[0]",
        "t = 0.0\nfor k, v in enumerate(x.T.flat):\n    t += k * v\nreturn t, x.T.flat[7], x.flat[-1], len(x.flat)",
        "for k, (a, b) in enumerate(zip(x.flat, x.T.flat)):\n    x[:, 1:].flat[k % 16] = a - b",
        "return x.flat[20]",
        "for i, v, w in itertools.product(range(2), x[0], (1, 2)):\n    x[i, w] += v",
        "return x[1, 2] in x, 7 in x[0], 7.0 not in x, 3 in (1, len(x) - 1), len(x) in range(0, 9, 2), 2 in {1, 2}",
    ],
)
def test_as_in_python(body):
    assert_agrees(function_of(body), matrix, interpreted)
    assert_agrees(function_of(body), matrix, interpreted, symbolic=True)


@pytest.mark.parametrize(
    "body",
    [
        "for i, j in np.ndindex(x.shape):\n    x[i, j] += i",
        "for i, j in pairs(len(x)):\n    x[i, j] *= 2",
        "return sum(v * v for v in x.flat)",
    ],
)
def test_the_loops_of_a_generator_are_optimized(body):
    function, x = function_of(body), np.ones((200, 200))
    kernel = polyc.jit(function).kernel(x)
    kernel.check(x)
    assert "in vector lanes" in kernel.schedule.explain()
    assert "Not modelled" not in kernel.schedule.explain()


def test_a_refusal_in_a_generator_has_its_line():
    generator = define("def g(x):\n    for v in x:\n        yield hash(v)", "g")
    with pytest.raises(polyc.UnsupportedError, match=r"line 3: hash is not supported\n    yield hash"):
        interpreted(define("def f(x):\n    for v in g(x):\n        pass", g=generator), np.ones(3))


@pytest.mark.parametrize("how", ["l1", "L2-norm", None, Norm.ONE, Norm.TWO, Level.HIGH])
def test_options(how):
    body = """
if how is None:
    how = "max"
if isinstance(how, Norm):
    return how == Norm.ONE, how is not Norm.TWO, how in (Norm.TWO,), how.value == "l1", how != "l1"
if not isinstance(how, str):
    return x[0, how - 1] + how.value, how == Level.HIGH, how > Level.LOW
return how.lower().startswith("l2"), how in KNOWN, how not in {"l1", "l2"}, how[0] == "l", how[1:] == "ax", "-" in how
"""
    function = function_of(body, "x, how")
    assert_agrees(function, lambda: (*matrix(), how), interpreted)


@pytest.mark.parametrize("limit", [-9, 0, 9])
@pytest.mark.parametrize(
    "body",
    [
        "s = Norm.ONE\nfor v in x[0]:\n    if v > limit and s is Norm.ONE:\n        s = Norm.TWO\n"
        "return s, s != Norm.TWO",
        "s = None\nfor v in x[0]:\n    if v > limit:\n        s = 'b' if s == 'a' else 'a'\n"
        "return s, s is None, s in ('b', None)",
        "span = range(1, int(x[0, 0]) + 3) if x[0, 0] > limit else range(len(x))\n"
        "for i in span:\n    x[0, i] = len(span)",
        "if limit > 0:\n    span = range(4, 0, -2)\nelse:\n    span = range(3)\nfor i in span:\n    x[0, i] = i",
        "return getattr(x, 'ndim'), getattr(x.dtype, 'kind', 0), getattr(limit, 'shape', None), hasattr(Norm, 'THREE')",
    ],
)
def test_constants_and_ranges_that_data_choose(body, limit):
    assert_agrees(function_of(body, "x, limit"), lambda: (*matrix(), limit), interpreted)


def test_a_chosen_string_is_printed_and_survives_pickling(capsys):
    kernel = polyc.jit(function_of("s = 'low' if x < 0 else 'high'\nprint(s)\nreturn s")).kernel(1.0)
    assert (kernel(-1.0), pickle.loads(pickle.dumps(kernel))(1.0)) == ("low", "high")
    assert capsys.readouterr().out == "low\nhigh\n"


def test_a_set_of_options_is_watched():
    function = function_of("return how in KNOWN", "how")
    jitted = polyc.jit(function)
    assert not jitted("l2") and not jitted("l2")
    function.__globals__["KNOWN"].add("l2")
    assert jitted("l2")


@pytest.mark.parametrize("first", [np.uint16, np.uint64, np.int8, int])
@pytest.mark.parametrize("second", [np.int32, np.int64, np.uint64])
def test_a_variable_with_integers_of_several_types(first, second):
    body = """
node, steps = start, 0
while node != 0:
    x[node] += len(x[:node])
    for _ in range(node):
        steps += 1
    node = parent[node] if node > 1 else 0
last = start if steps > 9 else parent[2]
return int(node), steps, last, last * 2, last < 0, x[last]
"""
    function = function_of(body, "x, parent, start")
    assert_agrees(function, lambda: (np.zeros(4), np.array([0, 0, 1, 2], second), first(3)), interpreted)


def positives(x):
    for i in range(len(x)):
        if x[i] > 0:
            x[i] += 1
            yield i


@pytest.mark.parametrize(
    "body",
    [
        "return [(i, v) for i, v in zip(positives(x), x[:2])]",
        "return [(v, i, n) for v, i, n in zip(x[:2], positives(x), range(9))]",
        "return [i for _, i in zip(x[:0], positives(x))]",
        "return next(positives(x)), next((v for v in x if v > 99), None), next(v for v in x if v < 0)",
        "return sum(v.item() * k for k, v in enumerate(np.nditer(x.reshape(2, 3))))",
        "return [a * b for a, b in np.nditer((x.reshape(2, 3), x[:3]))]",
    ],
)
def test_zip_next_and_nditer(body):
    function = define("def f(x):\n    " + body, positives=positives)
    assert_agrees(function, lambda: (np.array([1.0, -2, 3, 4, -5, 6]),), interpreted)


@pytest.mark.parametrize("view", ["x.T", "x[::-1]"])
def test_nditer_refuses_another_order_of_memory(view):
    with pytest.raises(polyc.UnsupportedError, match="only on arrays in C order"):
        interpreted(define(f"def f(x):\n    for v in np.nditer({view}):\n        print(v)"), np.ones((2, 3)))
