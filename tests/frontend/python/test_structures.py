"""Named tuples, record arrays, methods, and the arrays of pandas and xarray."""

import collections
import pickle
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, assert_same, compiled, define, interpreted
from tests.driver.support import natively
from tests.needs import needs_module

Pair = collections.namedtuple("Pair", "first second", defaults=[7])


class State(NamedTuple):
    total: float
    values: np.ndarray

    @property
    def size(self):
        return len(self.values)

    def scaled(self, factor):
        return self._replace(total=self.total * factor)


PARTICLE = np.dtype([("x", "f8"), ("id", "i4"), ("v", "f4", (2,))], align=True)
TABLE = np.array([(1.5, 2), (2.5, 3)], [("w", "f8"), ("n", "i8")])


def function_of(body, parameters="p"):
    lines = "".join(f"    {line}\n" for line in body.strip().split("\n"))
    return define(f"def f({parameters}):\n{lines}", **globals())


@pytest.mark.parametrize(
    "body",
    [
        "return p.total, p[1][2], p.size, p.scaled(2), isinstance(p, State), isinstance(p, tuple), p._fields",
        "return Pair(1), Pair(second=p.total, first=2) == (2, 0.5), Pair(1, 2) + (3,), Pair(1, 2)[:1]",
        "for v in p.values:\n    if v > 1:\n        p = State(p.total + v, p.values)\nreturn p",
        "pairs = []\nfor v in p.values:\n    pairs.append(Pair(v))\nreturn pairs, pairs[1].first",
        "a, b = Pair(0, 1)\nreturn np.eye(2)[Pair(a, b)], np.zeros(Pair(1, 2))",
    ],
)
def test_named_tuples(body):
    assert_agrees(function_of(body), lambda: (State(0.5, np.arange(4.0)),), interpreted)


def test_the_class_of_a_tuple_selects_the_kernel():
    swapped = collections.namedtuple("Swapped", "second first")
    jitted = polyc.jit(lambda p: Pair(p.first + 0.5))
    for _ in range(3):
        assert_same((jitted(Pair(1, 2)), jitted(swapped(1, 2))), (Pair(1.5, 7), Pair(2.5, 7)))
    assert_same(pickle.loads(pickle.dumps(jitted.kernel(Pair(1, 2))))(Pair(3, 4)), Pair(3.5, 7))


def particles(dtype=PARTICLE):
    p = np.zeros(4, dtype)
    p["x"], p["id"], p["v"] = np.arange(4) - 1.5, [3, 1, 0, 2], np.arange(8).reshape(4, 2)
    return p


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(len(p)):\n    p[i]['x'] += p['v'][i, 1] * p[i]['v'][0]\nreturn p",
        "for q in p:\n    q['id'] = q[0] > 0\n    q['v'] *= 2",
        "q = p[p[0]['id']]\np['x'] += 1\nreturn q['x'], p[1:]['v'].sum(), p.shape, p.size, p[::2]['id']",
        "p[0], p[1] = p[1], p[0]\np[2] = (1.5, 2, 3)\np[3:] = 0\nx, k, v = p[0]\nreturn x, k, v",
        "best = p[0]\nfor i in range(4):\n    if p[i]['id'] < best['id']:\n        best = p[i]\nreturn best['x']",
        "q = p[0] if p[0]['x'] > 0 else p[2]\nq['x'] = 9",
        "r = np.zeros(3, PARTICLE)\nr[1] = p[2]\nr['x'] += TABLE[1]['w']\nreturn r, r[1], p[p['x'] > 0], p[p['id']]",
        "r, s = p.copy(), np.zeros_like(p)\nr['x'] = 0\nreturn r, s, np.ones((2, 1), dtype=[('a', np.int8)])",
        "return p[4]['x']",
        "return p['y']",
    ],
)
def test_record_arrays(body):
    assert_agrees(function_of(body), lambda: (particles(),), interpreted)
    assert_agrees(function_of(body), lambda: (particles(),), interpreted, symbolic=True)


def test_recarrays_packed_records_and_single_ones():
    packed = np.dtype([("id", "i1"), ("x", "f8"), ("v", "f4", (2,))])
    function = function_of("for i in range(len(p)):\n    p[i].x += p.v[i, 0]\n    p[i].id = i\np.x = p.x * 2")
    assert_agrees(function, lambda: (particles(packed).view(np.recarray),), compiled)
    p, jitted = particles(), polyc.jit(function_of("p['x'] += p['id']"))
    jitted(p[1])
    jitted.check(p[1])
    assert p["x"][1] == 0.5


def test_a_field_of_text_is_refused_only_if_it_is_used():
    p = np.array([("a", 1.0)], [("name", "U2"), ("x", "f8")])
    assert interpreted(function_of("return p[0]['x']"), p) == 1
    with pytest.raises(polyc.UnsupportedError, match="the field 'name' has dtype <U2"):
        interpreted(function_of("p[0] = p[0]"), p)


def test_a_loop_over_records_is_optimized_and_not_exported(tmp_path):
    p = np.resize(particles(), 1000)
    kernel = polyc.jit(function_of("for q in p:\n    q['x'] = np.exp(q['x']) + q['id']\nreturn p")).kernel(p)
    kernel.check(p)
    assert "in vector lanes" in kernel.schedule.explain()
    with pytest.raises(polyc.UnsupportedError, match="cannot take an array of records"):
        kernel.export(tmp_path)


class Rod:
    LEFT = 1.0

    def __init__(self, n):
        self.u, self.rate, self.history, self.name = np.zeros(n), 0.25, [], object()

    @property
    def inner(self):
        return self.u[1:-1]

    @staticmethod
    def mean(a, b):
        return (a + b) / 2

    def pull(self):
        return self.mean(self.u[2:], self.u[:-2]) - self.inner

    @polyc.jit
    def step(self, count):
        self.u[0] = self.LEFT
        for _ in range(count):
            self.inner[:] += self.rate * self.pull()
        self.u *= 0.5
        return self


def test_a_method_reads_the_attributes_at_each_call():
    ours, theirs = Rod(9), Rod(9)
    for rate in (0.25, 0.5, 0.125):
        ours.rate = theirs.rate = rate
        ours.u, ours.name = ours.u.copy(), np.zeros(int(8 * rate))
        assert ours.step(3) is ours
        Rod.step.py_func(theirs, 3)
        assert_same(ours.u, theirs.u)
    assert Rod.step.kernel(ours, 3) is Rod.step.kernel(Rod(9), 3)
    Rod.step.check(ours, 3)
    assert_same(ours.u, theirs.u)


def test_a_method_takes_the_native_path_while_the_attributes_fit():
    rod, first = Rod(9), polyc.jit(lambda self: self.u[0] * self.rate + self.LEFT)
    first(rod)
    rod.u, rod.rate, rod.history = np.ones(9), 3.0, (1, 2)
    references = sys.getrefcount(rod.u)
    assert natively(first, rod) == 4
    after = sys.getrefcount(rod.u)
    assert after == references
    rod.LEFT = 2
    assert first(rod) == 5
    del rod.LEFT
    rod.u = np.ones(9, np.float32)
    assert_same(first(rod), np.float32(4))


def test_other_objects(monkeypatch):
    @dataclass(slots=True)
    class Options:
        rod: Rod
        weights: tuple
        mode: str = "sum"

    function = function_of("return p.rod.LEFT + p.rod.rate * p.weights[1][0] if p.mode == 'sum' else 0")
    jitted, options = polyc.jit(function), Options(Rod(3), (1, np.ones(2)))
    assert jitted(options) == 1.25
    monkeypatch.setattr(Rod, "LEFT", 2.0)
    assert jitted(options) == 2.25
    with pytest.raises(polyc.UnsupportedError, match="assigning to an attribute"):
        interpreted(function_of("p.rate += 1"), Rod(3))


def labelled():
    pd, xr = needs_module("pandas"), needs_module("xarray")
    values = np.array([1.5, np.nan, 3.0], np.float32)
    grid = np.arange(6.0).reshape(2, 3)
    return (
        pd.Series(values, name="s"),
        pd.Series([4, 5, 6], index=[2, 0, 1]),
        pd.DataFrame({"a": values, "k": [1, 0, 2], "text": list("xyz")}),
        pd.DataFrame(grid, columns=list("abc")),
        xr.DataArray(grid.copy(), dims=("y", "x"), name="d"),
    )


@pytest.mark.parametrize(
    "body",
    [
        "return s[2] + t.iloc[0], len(s), s.shape, s.dtype == np.float32, sum(t), max(t), mixed.shape",
        "return np.asarray(t) + s.values, np.dot(s, t), np.zeros_like(s), frame.to_numpy() * 2, frame.iat[1, 2]",
        "return s * np.float64(2) + s, np.sqrt(t) > 2, -t / t.values, mixed['a'] + mixed.k * s, abs(frame - 3)",
        "out = np.ones(3)\nout[:] = s\nout[:] = out * frame['b'][1] + d[1].values\nreturn out, s",
        "old = d[0, 1]\nfor i in range(len(d)):\n    d[i, 1] += d[i][2]\nreturn float(old), d * d + 1, d.data",
    ],
)
def test_labelled_arrays(body):
    function = function_of(body, "s, t, mixed, frame, d")
    for got, want in zip(interpreted(function, *labelled()), function(*labelled()), strict=True):
        assert_same(got, want)
        if hasattr(want, "equals"):
            assert got.equals(want) and getattr(got, "name", None) == getattr(want, "name", None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return t[0]", "goes by labels"),
        ("return s[1:].values", "goes by labels"),
        ("return s + t", "aligns two sets of labels"),
        ("return (d[0] + d[:, 0]).values", "aligns two sets of labels"),
        ("return s.sum()", "skip NaN"),
        ("return np.mean(d * 2)", "skip NaN"),
        ("return t // 0", "rules of its own"),
        ("s[0] = 1", "cannot be changed"),
        ("s += 1", "cannot be changed in place"),
        ("out = np.ones(3)\nout += s", "cannot be updated"),
        ("return mixed.text", "does not hold plain numbers"),
    ],
)
def test_what_labels_would_change_is_refused(body, cause):
    with pytest.raises(polyc.UnsupportedError, match=cause):
        interpreted(function_of(body, "s, t, mixed, frame, d"), *labelled())


def test_a_series_is_checked_at_each_call():
    s, t, *_ = labelled()
    jitted = polyc.jit(lambda x, i: (x[i], x + 1))
    jitted.check(s, 2)
    with pytest.raises(KeyError):
        jitted(s, -1)
    with pytest.raises(polyc.UnsupportedError, match="goes by labels"):
        jitted(s.set_axis(t.index), 2)
