"""Recurrences along rows: workspaces that stay in cache, and tables that all rows share."""

from functools import partial

import numpy as np
import pytest

import polyc
from benchmarks.kernels import KERNELS
from polyc.ir import For, If, Op
from polyc.ir.traversal import find
from polyc.poly.auto.recipes import recurrences
from polyc.vector import vectorize
from tests.poly.harness import NARROW, WIDE, Case, assert_runs_right, loops_of, random_arrays

TABLE = """
def f(X, w):
    for i in range({rows}):
        p = np.empty(6)
        p[0] = {start}
        for j in range(1, 6):
            p[j] = w[j] / (3 - p[j - 1])
            X[i, j] *= p[j]
        {after}
"""


@pytest.mark.parametrize("machine", [NARROW, WIDE], ids=["narrow", "wide"])
def test_alternating_solves_keep_one_row_of_workspace_and_divide_once_in_lanes(machine):
    adi = KERNELS["adi"]
    schedule = polyc.program(adi.function, *adi.arguments("LARGE"), symbolic=True).autoschedule(machine=machine)
    assert {"privatize", "hoist"} <= {step.kind for step in schedule.steps}
    sweeps = [loop for loop in find(schedule.lower(machine).body, For) if loop.lanes > 1 and find(loop.body, For)]
    assert [sum(op.name == "div" for op in find(loop.body, Op)) for loop in sweeps] == [1, 1]
    for steps, n in ((0, 5), (1, 2), (2, 13)):
        arguments = random_arrays(steps, 0.8, *[(n, n)] * 4)
        assert_runs_right(schedule, adi.function, arguments, machine=machine)


@pytest.mark.parametrize("rows", ["5", "4, 0, -2", "0"])
def test_a_table_that_all_rows_share_is_filled_once(rows):
    case = Case(TABLE.format(rows=rows, start="0.5", after=""), (5, 6), (6,))
    if rows != "0":
        hoisted = case.check(case.start.hoist("i").parallel("S2.i"))
        assert hoisted._plan.tree.nest("S1", 0).statements == ("S0", "S1")
        assert loops_of(hoisted)["S2"] == "i j"
    case.check(case.program.autoschedule())


@pytest.mark.parametrize(("start", "after"), [("i", ""), ("X[i, 0]", ""), ("1", "w[2] = i"), ("1", "p[3] = 0")])
def test_a_table_that_changes_is_not_hoisted(start, after):
    case = Case(TABLE.format(rows="5", start=start, after=f"{after}; X[i, 0] = p[3]".lstrip("; ")), (5, 6), (6,))
    with pytest.raises(polyc.ScheduleError, match="no temporary has the same values"):
        case.start.hoist("i")


def test_a_recurrence_in_lanes_is_versioned_on_a_test_that_it_does_not_change():
    source = """
    def f(t, X, Y):
        for i in range(8):
            for j in range(1, 20):
                X[i, j] += X[i, j - 1]
                if t == 3:
                    Y[i, j] = X[i, j]
    """
    for t in (2, 3):
        case = Case(source, t, (8, 20), (8, 20), symbolic=True)
        schedule = case.check(case.start.vectorize("i"))
    loops = find(vectorize(schedule.lower(NARROW), NARROW).body, For)
    assert not any(find(loop.body, If) for loop in loops if not find(loop.body, For))


def test_a_wide_scalar_does_not_narrow_the_vectors():
    def scale(a, x):
        for i in range(len(x)):
            x[i] *= np.float32(a / 3)

    schedule = polyc.program(scale, 0.5, np.ones(99, np.float32), symbolic=True).schedule().vectorize("i")
    assert [loop.lanes for loop in find(schedule.lower(NARROW).body, For)] == [8]


@pytest.mark.parametrize(("name", "machine"), [("gramschmidt", NARROW), ("householder", WIDE)], ids=["narrow", "wide"])
def test_projections_work_on_packed_strips_of_columns(name, machine, monkeypatch):
    monkeypatch.setattr(recurrences, "_BLOCKS", (8,))
    workload = KERNELS[name]
    program = polyc.program(workload.function, *workload.arguments((3000, 300)), symbolic=True)
    schedule = program.autoschedule(machine=machine, budget=None)
    assert any(step.kind == "pack" and step.array == "A" and not step.along for step in schedule.steps)
    for size in ((3, 1), (21, 19)):
        arguments = partial(workload.arguments, size)
        assert_runs_right(schedule, workload.function, arguments, exact=False, machine=machine)


@pytest.mark.parametrize(
    ("terms", "fused"),
    [
        ("A[i, k] * B[j, k] + B[i, k] * A[j, k]", 2),
        ("A[i, k] * B[j, k] - B[i, k] * A[j, k]", 0),
        ("A[i, k] * B[i, k] + A[j, k] * B[j, k]", 0),
    ],
)
def test_matrix_products_that_are_added_are_fused_one_by_one(terms, fused):
    loops = "".join(f"{'    ' * depth}for {name} in range(5):\n" for depth, name in enumerate("ijk", 1))
    case = Case(f"def f(C, A, B):\n{loops}{' ' * 16}C[i, j] += {terms}", *[(5, 5)] * 3, strict=False)
    assert sum(op.name == "fusable_mul" for op in find(case.check(case.start).lower(NARROW).body, Op)) == fused
