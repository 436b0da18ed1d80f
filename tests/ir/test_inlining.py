"""The choice between storing a value and computing it where it is read, alone and as `jit` and graphs make it."""

import numpy as np
import pytest

import polyc
from polyc.hardware import Machine
from polyc.ir import Allocate, Buffer, DType, Op, Store, Var, build
from polyc.ir.analysis.inlining import MAX_COPIES, Producer, Use, inlining_pays, repeats, summarize, weigh
from polyc.ir.printer import to_text
from polyc.ir.traversal import find

i, j = Var("i"), Var("j")
a, b = (Buffer(name, DType.FLOAT64, (Var("n"),)) for name in "ab")
ONCE, REPEATED = Use("nest", False, 1), Use("nest", True, 1)


def producer(work, arrays=1, is_reduction=False):
    return Producer(work, arrays, is_float=True, is_scalar=False, is_reduction=is_reduction)


def test_a_common_subexpression_is_priced_once():
    square = a[i] * a[i]
    summary = summarize(build.select(build.lt(square, b[i]), square, b[i + 1]))
    assert set(summary.reads) == {a[i], b[i], b[i + 1]} and summary.sure_reads == {a[i], b[i]}
    assert summarize(square + square).work == 2


def test_a_private_operand_adds_its_work_unless_it_is_a_reduction():
    element, kind = summarize(a[i] + b[i]), {"is_float": True, "is_scalar": False, "is_reduction": False}
    assert weigh(element, {a[i]: producer(30, 3)}, **kind) == producer(31, 4)
    assert weigh(element, {a[i]: producer(30, 3, is_reduction=True)}, **kind) == producer(1, 2)


@pytest.mark.parametrize(
    "indices, expected",
    [
        ((j, i), False),
        ((i + 1, 2 * j), False),
        ((i,), True),
        ((i + j,), True),
        ((build.ZERO, i + j), True),
        ((build.cast(a[i], i.dtype), j), True),
    ],
)
def test_reads_that_repeat(indices, expected):
    assert repeats(indices, {i, j}) is expected


def test_the_price_depends_on_where_the_value_would_be_stored():
    def pays(work, uses):
        return [inlining_pays(producer(work), uses, in_cache=in_cache) for in_cache in (True, False)]

    assert pays(100, [ONCE]) == pays(1, [ONCE] * 2) == pays(0, [REPEATED]) == [True, True]
    assert pays(9, [ONCE] * 2) == pays(1, [REPEATED]) == [False, True]
    assert pays(30, [ONCE] * 2) == pays(2, [REPEATED]) == [False, False]
    assert pays(0, [Use("nest", False, MAX_COPIES + 1)]) == [False, False]


def jitted(function, x):
    return [polyc.program(function, x).translation.function]


def traced(function, x):
    return [launch.function for launch in polyc.compile(polyc.trace(function, x), machine=Machine()).plan.launches]


def chain(x):
    return np.tanh(x * 2 + 1) - x


def shifted_exponentials(x):
    e = np.exp(x)
    return e[1:] - e[:-1]


def shifted_sums(x):
    s = x.sum(axis=1)
    return s[1:] - s[:-1]


def step(x):
    return np.tanh(x * x + x)


def doubling(x):
    return step(step(step(step(step(step(step(step(step(step(step(step(x))))))))))))


@pytest.mark.parametrize("functions", [jitted, traced])
class TestBothFrontEnds:
    x = np.ones((6, 5))

    def test_a_chain_needs_no_temporary(self, functions):
        (function,) = functions(chain, self.x)
        assert len(find(function, Store)) == 1 and not find(function, Allocate)

    def test_a_costly_value_is_computed_once(self, functions):
        assert len([op for op in find(tuple(functions(shifted_exponentials, self.x)), Op) if op.name == "exp"]) == 1

    def test_a_sum_is_computed_once(self, functions):
        stores = find(tuple(functions(shifted_sums, self.x)), Store)
        assert len([store for store in stores if store.buffer in find(store.value, Buffer)]) == 1

    def test_an_expression_that_doubles_stays_printable(self, functions):
        assert sum(to_text(function).count("tanh(") for function in functions(doubling, self.x)) < 3 * MAX_COPIES
