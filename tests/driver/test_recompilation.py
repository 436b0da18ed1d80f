"""When a function is compiled again: for new sizes, and for changed surroundings."""

import sys
import types

import numpy as np
import pytest

import polyc
from polyc.driver.sizes import SizePolicy
from polyc.frontend.arguments import describe
from polyc.frontend.parameters import Parameters
from polyc.ir.builder import Builder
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
    TABLE.shape = (2, 2)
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
