"""When a function is compiled again: for new sizes, and for changed surroundings."""

import functools
import sys
import types

import numpy as np
import pytest

import polyc
from polyc.call.specialization import SizePolicy
from polyc.frontend.arguments import describe
from polyc.frontend.parameters import Parameters
from polyc.ir.builder import Builder
from tests.agreement import define
from tests.driver.support import natively

THIS = sys.modules[__name__]
SCALE = 2.0
TABLE = np.arange(4.0)
settings = types.ModuleType("settings")
settings.shift = 1.0


def helper(x):
    return x + settings.shift


def test_two_hundred_sizes_take_few_compilations():
    @polyc.jit(cache=False)
    def repeat(steps, x, y):
        for t in range(steps):
            y[:] = y + x

    for n in range(200):
        y = np.zeros(n)
        repeat(n % 7, np.arange(n, dtype=float), y)
        np.testing.assert_array_equal(y, n % 7 * np.arange(n))
    assert 3 <= repeat.compilations <= 5


def translations(shapes):
    """What the policy asks for, as arrays of these shapes arrive and none is covered."""

    def translate(arguments):
        parameters = Parameters(arguments, "abc"[: len(arguments)], Builder().name)
        for position in range(len(arguments)):
            parameters.array((position,))
        return parameters.finish("f", ())

    policy = SizePolicy()
    return [policy.translate([describe(np.empty(shape)) for shape in call], translate) for call in shapes]


def pattern(translation):
    return [tuple(getattr(extent, "name", extent) for extent in array.shape) for array in translation.arguments]


def test_sizes_turn_symbolic_step_by_step():
    found = translations([[(n, 3), (n, m)] for n, m in [(2, 50), (1000, 50), (7, 50), (7, 60)]])
    assert list(map(pattern, found)) == [
        [(2, 3), (2, 50)],
        [(1000, 3), (1000, 50)],
        [("N0", 3), ("N0", 50)],
        [("N0", 3), ("N0", "N1")],
    ]


def test_a_symbolic_kernel_is_scheduled_for_large_calls():
    *_, symbolic = translations([[(n, n), (n,)] for n in (2, 3, 4)])
    assert symbolic.function.estimates == (("N0", 1024),)


def test_a_changed_global_module_attribute_or_callee_is_noticed(monkeypatch):
    f = polyc.jit(lambda x: helper(x) * SCALE + abs(x))

    def agrees():
        return [f(3.0), f(3.0), natively(f, 3.0)] == [f.py_func(3.0)] * 3

    assert agrees()
    monkeypatch.setattr(THIS, "SCALE", 5.0)
    assert agrees()
    monkeypatch.setattr(settings, "shift", 7)
    assert agrees()
    monkeypatch.setattr(helper, "__code__", (lambda x: x * x).__code__)
    assert agrees()
    monkeypatch.setattr(THIS, "helper", lambda x: -x)
    assert agrees()
    monkeypatch.setattr(THIS, "abs", lambda x: 100.0, raising=False)
    assert agrees()
    monkeypatch.delattr(THIS, "SCALE")
    with pytest.raises((polyc.UnsupportedError, NameError), match="SCALE"):
        f(3.0)


SURROUNDINGS = """
import functools, sys, types

def affine(x, scale=2, *, shift=0):
    return x * scale + shift

class Base:
    rate = 3
    def step(self, x):
        return x * self.rate
    @staticmethod
    def fixed(x, by=4):
        return x + by
    @classmethod
    def shared(cls, x):
        return x - cls.rate

class Other(Base):
    def step(self, x):
        return -x

model, twin, weights, bound = Base(), Base(), [1, 2], functools.partial(affine, scale=5)
twin.rate, holder = 9, types.SimpleNamespace(step=model.step)

def imported(x):
    import polyc_test_settings
    return x + polyc_test_settings.shift
"""

CHANGES = [
    ("bound(x)", "bound.keywords['scale'] = 7"),
    ("bound(x)", "bound.keywords['shift'] = 7"),
    ("bound(x)", "bound.keywords.clear()"),
    ("bound(x)", "bound.keywords['shift'] = bound.keywords.pop('scale')"),
    ("bound(x)", "bound.__setstate__((affine, (6,), {}, None))"),
    ("affine(x)", "affine.__defaults__ = (8,)"),
    ("affine(x)", "affine.__kwdefaults__['shift'] = 8"),
    ("affine(x)", "affine.__kwdefaults__ = {'shift': 8}"),
    ("model.step(x)", "model.step = affine"),
    ("model.step(x)", "model.__class__ = Other"),
    ("model.step(x)", "Base.step = Other.step"),
    ("model.step(x)", "model.rate = 8"),
    ("model.fixed(x)", "Base.fixed.__defaults__ = (8,)"),
    ("model.shared(x)", "Base.rate = 8"),
    ("holder.step(x)", "holder.step = twin.step"),
    ("holder.step(x)", "holder.step = abs"),
    ("x + isinstance(model, Other)", "model.__class__ = Other"),
    ("x + sum(weights)", "weights.append(3)"),
    ("x + sum(weights)", "weights.pop()"),
    ("x + sum(weights)", "weights[0] = 8"),
    ("imported(x)", "sys.modules['polyc_test_settings'] = types.SimpleNamespace(shift=8)"),
]


@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_whatever_a_translation_read_is_watched(expression, change, monkeypatch):
    monkeypatch.setitem(sys.modules, "polyc_test_settings", settings)
    python = define(f"{SURROUNDINGS}\ndef f(x):\n    return {expression}")
    f, before = polyc.jit(python), python(10)
    assert f(10) == natively(f, 10) == before
    exec(change, python.__globals__)
    assert f(10) == natively(f, 10) == python(10) != before


@pytest.mark.skipif(sys.version_info < (3, 14), reason="functools.Placeholder is new in Python 3.14")
def test_placeholders_of_a_partial():
    less_one = functools.partial(lambda a, b, c=0: a - b + c, functools.Placeholder, 1)
    assert polyc.jit(lambda x: (less_one(x), less_one(x, 100)))(5) == (4, 104)


def test_closure_variables_are_told_apart_by_type_and_sign():
    factor = 0.0
    f = polyc.jit(lambda x: x * factor)
    for factor in (0.0, -0.0, 0, 1, 1.0, np.float32(1)):
        assert repr([f(3), f(3)]) == repr([3 * factor] * 2)


def test_an_equal_value_keeps_the_kernel(monkeypatch):
    f = polyc.jit(lambda x: x * SCALE)
    kernel = f.kernel(1.0)
    monkeypatch.setattr(THIS, "SCALE", float("2"))
    assert f.kernel(1.0) is kernel


def test_global_arrays_are_read_when_the_call_is_made(monkeypatch):
    monkeypatch.setattr(THIS, "TABLE", np.arange(4.0))
    f = polyc.jit(lambda i: TABLE[i].sum())
    assert f(1) == 1
    TABLE[1] = 9
    assert f(1) == 9
    TABLE.resize((2, 2))
    assert f(1) == 5
    monkeypatch.setattr(THIS, "TABLE", np.ones(2, int))
    assert f(1) == 1


def test_writing_to_an_argument_that_is_also_a_global_is_refused():
    @polyc.jit
    def reverse_table(out):
        for i in range(4):
            out[i] = TABLE[3 - i]

    reverse_table(np.zeros(4))
    with pytest.raises(polyc.UnsupportedError, match="out and TABLE overlap"):
        reverse_table(TABLE)


def test_a_stale_kernel_refuses(monkeypatch):
    kernel = polyc.jit(lambda x: x * SCALE).kernel(1.0)
    assert kernel(1.0) == natively(kernel, 1.0) == 2
    monkeypatch.setattr(THIS, "SCALE", 3.0)
    with pytest.raises(polyc.PolycError, match="'SCALE' has changed"):
        kernel(1.0)
