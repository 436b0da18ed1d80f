"""Corners where one part of the core could undo what another has proved."""

import numpy as np
import pytest

import polyc
from polyc.ir import Allocate, Buffer, DType, For, Function, Let, Store, Var, build
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import buffers_written, find
from polyc.poly.codegen import generate
from polyc.poly.extraction.statements import scop_of
from polyc.poly.lowering import lower
from polyc.poly.model.scop import PRIVATE_AXIS
from polyc.poly.plan import Plan
from polyc.poly.steps import Pack
from tests.agreement import define
from tests.poly.harness import NARROW, Case, loops_of

FLOAT = DType.FLOAT64


def written_by_threads(schedule):
    loops = [loop for loop in find(schedule.lower(NARROW).body, For) if loop.parallel]
    assert loops
    return {buffer.name for loop in loops for buffer in buffers_written(loop)}


def test_detach_lets_the_terms_run_before_the_first_value():
    source = """
    def f(y, A, x):
        for i in range(5):
            y[i] = 2 * x[i]
            for k in range(7):
                y[i] -= A[i, k]
    """
    case = Case(source, (5,), (5, 7), (5,), strict=False)
    detached = case.check(case.start.detach("S1"))
    assert loops_of(detached) == {"S0": "i", "S1_start": "i", "S1": "i k", "S1_end": "i"}
    assert detached._plan.scop.statements["S1"].touched == {"A", "y_sum"}
    with pytest.raises(polyc.ScheduleError, match="must be a reduction"):
        case.start.detach("S0")


def test_threads_keep_apart_two_kinds_of_reduction_into_one_array():
    source = """
    def f(r, x):
        for i in range(20):
            r[0] += x[i]
            r[1] *= x[i]
    """
    case = Case(source, (2,), (20,), strict=False, fastmath=True)
    assert "r" not in written_by_threads(case.check(case.start.parallel("i")))


@pytest.mark.parametrize("term", ["A[i, k]", "A[i, k] * y[2000]"])
def test_threads_keep_apart_a_reduction_inside_an_opaque_statement(term):
    source = f"""
    def f(y, A, x):
        for i in range(3):
            if x[i] > 0.7:
                for k in range(2000):
                    y[k] += {term}
    """
    case = Case(source, (2001,), (3, 2000), (3,), strict=False)
    assert "y" not in written_by_threads(case.check(case.start.parallel("i")))


def test_collapsing_with_a_single_iteration_leaves_the_next_loop_in_order():
    source = """
    def f(A):
        for i in range(3):
            for j in range(1):
                for k in range(1, 6):
                    A[i, j, k] = A[i, j, k - 1] * 2
    """
    case = Case(source, (3, 1, 6))
    case.check(case.start.collapse("i", "j").parallel("i"))


def test_a_single_iteration_still_orders_the_lanes_around_it():
    source = """
    def f(A):
        for i in range(16):
            for j in range(i, i + 1):
                A[j + 1] = A[j] * 2
    """
    case = Case(source, (17,))
    case.check(case.start.vectorize("i"))


def test_a_sliding_window_still_orders_the_lanes_around_it():
    source = """
    def f(A):
        for i in range(16):
            for j in range(i, i + 2):
                for k in range(2):
                    A[i + 1, j + 1, k] = A[i, j, k] * 2
    """
    case = Case(source, (17, 19, 2))
    case.check(case.start.vectorize("i"))
    case.check(case.start.vectorize("i").collapse("j", "k"))


def test_inline_refuses_an_array_that_is_read_elsewhere():
    source = """
    def f(y, x):
        t = np.empty(8)
        for i in range(8):
            t[i] = 2 * x[i]
            y[i] = t[i] + t[0]
    """
    with pytest.raises(polyc.ScheduleError, match="cannot inline"):
        Case(source, (8,), (8,)).start.inline("S0")


def test_a_ring_must_hold_all_that_an_opaque_statement_uses():
    source = """
    def f(y, x):
        t = np.empty(8)
        if x[0] > 0:
            for i in range(8):
                t[i] = x[i]
            for i in range(8):
                y[i] = t[7 - i]
    """
    with pytest.raises(polyc.IllegalScheduleError):
        Case(source, (8,), (8,)).start.contract("t", 0, 2)


def test_a_ring_is_not_copied_back():
    source = """
    def f(y, x):
        t = np.empty(8)
        for r in range(2):
            for i in range(7 - 4 * r, 3 - 4 * r, -1):
                t[i] = x[i]
        y[0] = t[0]
    """
    case = Case(source, (1,), (8,))
    ring = case.check(case.start.contract("t", 0, 2))
    with pytest.raises(polyc.ScheduleError, match="contracted"):
        ring.pack("t", at="r")


def test_lanes_are_checked_again_when_the_widest_statement_leaves():
    function = define("""
    def f(a, b):
        for i in range(40):
            a[i + 8] = a[i] + a[i]
            t = b[i]
    """)
    vectorized = polyc.program(function, np.ones(48, np.float32), np.ones(40)).schedule().vectorize("i")
    with pytest.raises(polyc.IllegalScheduleError):
        vectorized.inline("S1")


def test_a_new_temporary_takes_no_name_that_is_in_use():
    out, v = Buffer("v_2", FLOAT, (build.const(2),)), Var("v", FLOAT)
    body = tuple(Let(v, out[k] + 1.0, (Store(out, out[k].indices, v * v),)) for k in range(2))
    function, values = Function("f", (out,), body), np.array([1.0, 2.0])
    interpret(lower(function, Plan.source_order(scop_of(function)), NARROW), [values])
    assert values.tolist() == [4.0, 9.0]


def test_a_temporary_of_the_enclosing_region_can_be_packed():
    outer, i, j = Buffer("t", FLOAT, (PRIVATE_AXIS, build.const(4))), Var("i"), Var("j")
    row = For(j, build.ZERO, build.const(4), (Store(outer, (i, j), outer[i, j] + 1.0),), label="j")
    scop = scop_of(Function("f", (), (For(i, build.ZERO, build.const(3), (row,), label="i"),)))
    (copy,) = find(generate(Plan.source_order(scop).apply(Pack("t", "i")), NARROW, {"t"}), Allocate)
    assert copy.buffer.shape == (build.ONE, build.const(4))


def test_keeping_an_argument_that_may_overlap_in_place_is_refused():
    def double(x, y):
        for i in range(len(x)):
            x[i] = 2 * y[i]

    x = np.ones(9)
    with pytest.raises(polyc.ScheduleError, match="cannot keep x in place"):
        polyc.program(double, x[1:], x[:-1]).schedule().in_place("x")


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_term_that_becomes_the_running_value_ends_the_reduction(width, threads):
    def compound(A):
        for _ in range(26):
            for j in range(len(A)):
                for k in range(A.shape[1]):
                    A[j, 0] += abs(A[j, k])

    A = np.random.default_rng(0).random((29, width))
    schedule = polyc.program(compound, A).schedule().reorder("j", "_", "k")
    for each in (schedule.vectorize("j"), schedule.unroll("j", 3), schedule.vectorize("j").parallel("j")):
        each.compile(threads).check(A)
