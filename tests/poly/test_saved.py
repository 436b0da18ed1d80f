"""Schedule JSON."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.driver import tuning_records
from polyc.ir import For
from polyc.ir.traversal import find
from tests.agreement import define
from tests.poly import kernels
from tests.poly.harness import NARROW, WIDE, Case, assert_runs_right

SAMPLE = (Path(__file__).parent / "samples" / "schedule.json").read_text()


def sample_steps(start):
    tiled = start.tile({"j": 8, "k": 4}).reorder("S1.j_tile", "k_tile", "S1.i")
    return tiled.register_tile("S1.i", "S1.j", "k", 2, 1).pack("B", at="k_tile").split("S0", "i < 3").unroll("S0.j", 2)


def test_the_format_is_that_of_the_sample():
    assert sample_steps(Case(*kernels.MATMUL).start).to_json() == SAMPLE


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_schedule_replays_at_other_sizes(symbolic):
    case = Case(kernels.MATMUL[0], (5, 9), (9, 19), (5, 19), symbolic=symbolic)
    assert case.check(case.program.replay(SAMPLE)).to_json() == SAMPLE


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        json.dumps(json.loads(SAMPLE), sort_keys=True),
        SAMPLE.replace('"j": 8, "k": 4', '"k": 4.0, "j": 8'),
    ],
    ids=["BOM", "CRLF", "bytes", "UTF-16", "sorted keys", "sizes respelled"],
)
def test_other_spellings_read_the_same(text):
    program = Case(*kernels.MATMUL).program
    assert program.replay(text).steps == program.replay(SAMPLE).steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        (SAMPLE[:200], "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        ("best.json", "text, not its name"),
        (None, "the text that to_json"),
        ("[1]", "not a schedule"),
        (SAMPLE.replace('"version": 1', '"version": 2'), "has version 2"),
        (SAMPLE.replace('"steps"', '"stops"'), 'lacks a list of "steps"'),
        (SAMPLE.replace('"j": 8', '"k": 8'), '"k" comes twice'),
        (SAMPLE.replace('"j": 8', '"j": "8"'), "step 1 of the schedule: in tile, `sizes` must be"),
        (SAMPLE.replace('"pack"', '"park"'), "step 4 .* is not a step"),
        (SAMPLE.replace('"pack"', '["pack"]'), "is not a step"),
        (SAMPLE.replace('"array"', '"arry"'), 'pack has no "arry"'),
        (SAMPLE.replace(', "factor": 2', ""), 'unroll lacks its "factor"'),
        (SAMPLE.replace('["C"]', '["D"]'), 'another program .* S0 has "writes": \\["D"\\]'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damage_is_named(text, message):
    with pytest.raises(polyc.ScheduleError, match=message):
        Case(*kernels.MATMUL).program.replay(text)


def test_a_schedule_for_another_program_is_refused():
    with pytest.raises(polyc.ScheduleError, match="it has 2 statements, and this program 1"):
        Case(*kernels.SEIDEL).program.replay(SAMPLE)


def test_replay_checks_each_step_again():
    text = Case(*kernels.MATMUL, strict=False).start.reverse("k").to_json()
    with pytest.raises(polyc.IllegalScheduleError, match="step 1 of the schedule: cannot reverse k") as caught:
        Case(*kernels.MATMUL, strict=True).program.replay(text)
    assert caught.value.array == "C"


SKIPPING = """
def f(A, B, C):
    for i in range(A.shape[0]):
        for k in range(A.shape[1]):
            if A[i, k] > 0.7:
                for j in range(B.shape[1]):
                    C[i, j] += A[i, k] * B[k, j]
"""


def test_a_schedule_for_statements_that_are_now_respelled_still_replays():
    """The sample names the loops of a product under a condition, which normalization gives several versions."""
    saved = (Path(__file__).parent / "samples" / "schedule_as_written.json").read_text()
    case = Case(SKIPPING, (40, 36), (36, 64), (40, 64), strict=False)
    assert json.loads(case.start.to_json())["statements"] != json.loads(saved)["statements"]
    schedule = case.check(case.program.replay(saved), compiled=True)
    for same in (
        schedule,
        pickle.loads(pickle.dumps(schedule)),
        pickle.loads(pickle.dumps(schedule.compile())).schedule,
    ):
        assert same.to_json() == saved and "parallel" in str(same)
    function = case.program.translation.function
    tuning_records.write(function, polyc.machine(), saved, 1e-3)
    try:
        assert polyc.jit(case.function).kernel(*case.arguments()).schedule.steps[:2] == schedule.steps
    finally:
        tuning_records.path(function, polyc.machine()).unlink()


@pytest.mark.parametrize("distance, lanes", [(8, 8), (15, 8), (16, 16)])
def test_a_wide_scalar_leaves_a_vector_loop_the_lanes_that_its_dependence_allows(distance, lanes):
    function = define(f"def f(x, a):\n    for i in range({distance}, len(x)):\n        x[i] += x[i - {distance}] * a")

    def arguments():
        return [np.arange(90, dtype="f4"), 0.3]

    program = polyc.program(function, *arguments())
    schedule = program.replay(program.schedule().vectorize("i").to_json())
    for machine, expected in (NARROW, 8), (WIDE, lanes):
        assert max(loop.lanes for loop in find(schedule.lower(machine), For)) == expected
        assert_runs_right(schedule, function, arguments, machine=machine)
