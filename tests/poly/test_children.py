"""The loops inside opaque statements."""

import json
import random
from pathlib import Path
from unittest import mock

import pytest

import polyc
from polyc.fuzz.schedules import random_schedule
from polyc.ir import For
from polyc.ir.traversal import find
from polyc.poly.auto import driver, neighbours
from polyc.poly.lowering import lower
from tests.poly import kernels
from tests.poly.harness import NARROW, Case

LARGE_SOLVER = (kernels.SOLVER[0], (900, 900), (900, 900), (1,))


def marked(schedule, mark):
    """The labels of the loops in lanes, or on threads."""
    loops = find(schedule.lower(NARROW).body, For)
    return {loop.label for loop in loops if (loop.lanes > 1 if mark == "lanes" else loop.parallel)}


def test_inner_statements_are_named_after_their_parent():
    statements = Case(*kernels.SOLVER).program.statements
    assert [s.name for s in statements] == ["S0", "S1", "S2"]
    assert [(s.name, s.loops) for s in statements[1].inner if s.loops] == [("S1.0", ("i", "j")), ("S1.1", ("p", "q"))]


@pytest.mark.parametrize("name", ["j", "S1.j", "S1.0.j"])
def test_a_step_reaches_a_loop_inside_a_while(name):
    case = Case(*kernels.SOLVER)
    schedule = case.check(case.start.tile({"i": 2}).vectorize(name).parallel("p"), compiled=name == "j")
    assert (marked(schedule, "lanes"), marked(schedule, "threads")) == ({"j"}, {"p"})


def test_an_illegal_step_inside_is_refused_with_a_witness_and_a_repair():
    with pytest.raises(polyc.IllegalScheduleError, match="cannot run q in parallel") as caught:
        Case(*kernels.SOLVER).start.parallel("q")
    first, second = caught.value.witness
    assert (caught.value.array, first.statement, second["q"] - first["q"]) == ("A", "S1.1", 1)
    assert 'try: .wavefront("S1.1.p", "S1.1.q")' in str(caught.value)
    assert "S1.1(p=1, q=2)" in caught.value.illustration._repr_html_()


@pytest.mark.parametrize(
    ("kernel", "take", "message"),
    [
        (kernels.SOLVER, lambda s: s.vectorize("z"), "no loop 'z'.* S1.0.i, S1.0.j"),
        (kernels.EARLY_EXIT, lambda s: s.vectorize("i"), "ambiguous"),
        (kernels.RAGGED, lambda s: s.interchange("i", "j"), "cannot join loops"),
        (kernels.RAGGED, lambda s: s.unroll("i", 2).vectorize("j"), "S0 runs as written, since i is"),
    ],
)
def test_a_step_that_cannot_reach_its_loop_says_why(kernel, take, message):
    with pytest.raises(polyc.ScheduleError, match=message):
        take(Case(*kernel).start)


def test_a_child_with_no_steps_is_scheduled_automatically():
    case = Case(*kernels.RAGGED)
    by_hand = case.start.parallel("i")
    assert marked(by_hand, "lanes") == {"j"}
    assert marked(by_hand.keep("j"), "lanes") == set()
    assert "Steps chosen automatically" in by_hand.explain()


def test_a_saved_schedule_with_no_inner_steps_still_gives_vectors():
    text = (Path(__file__).parent / "samples" / "schedule_around_opaque.json").read_text()
    case = Case(*kernels.RAGGED)
    schedule = case.check(case.program.replay(text))
    assert (marked(schedule, "lanes"), marked(schedule, "threads")) == ({"j"}, {"i"})
    assert schedule.to_json() == text


def test_a_tuning_record_with_no_inner_steps_still_gives_vectors():
    text = (Path(__file__).parent / "samples" / "schedule_around_opaque.json").read_text()
    case = Case(*kernels.RAGGED)
    with mock.patch("polyc.driver.tuning_records.read", return_value=text):
        kernel = polyc.Kernel(case.program.translation, cache=False)
        assert [step.kind for step in kernel.schedule.steps][:2] == ["parallel", "vectorize"]


@pytest.mark.parametrize("name", kernels.WITH_CHILDREN)
def test_an_automatic_schedule_replays_with_no_search(name):
    case = Case(*kernels.WITH_CHILDREN[name])
    automatic = case.check(case.program.autoschedule(machine=NARROW))
    assert json.loads(automatic.to_json())["version"] == 1
    other = polyc.program(case.function, *case.arguments(), strict=True)
    with mock.patch.object(driver, "new_search", side_effect=AssertionError("searched")):
        assert other.replay(automatic.to_json()).lower(NARROW).body == automatic.lower(NARROW).body


def test_code_generation_decides_nothing():
    case = Case(*kernels.SOLVER)
    function = lower(case.program.translation.function, case.start._plan, NARROW)
    assert [(loop.label, loop.lanes) for loop in find(function.body, For)] == [(name, 1) for name in "ijpq"]


def test_a_large_nest_inside_a_while_gets_threads_and_is_explained():
    schedule = Case(*LARGE_SOLVER).program.autoschedule(machine=NARROW)
    assert marked(schedule, "threads") and "j" in marked(schedule, "lanes")
    assert "inside S1:" in schedule.explain() and "for S1.0" in schedule.explain()


def test_a_child_gets_no_threads_inside_a_parallel_loop():
    case = Case(kernels.RAGGED[0], (7,), (7, 1 << 20), (7, 1 << 20))
    assert marked(case.start, "threads")
    assert marked(case.start.parallel("i"), "threads") == {"i"}


def test_the_estimate_and_the_moves_see_inner_steps():
    plain = Case(*LARGE_SOLVER).start.keep("j")
    assert 'vectorize("S1.0.j")' in map(str, plain.moves("vectorize"))
    assert plain.parallel("i").estimate(NARROW).seconds < plain.estimate(NARROW).seconds
    assert plain.interchange("i", "j").estimate(NARROW).seconds > plain.estimate(NARROW).seconds


def test_complete_keeps_inner_steps_and_adds_to_them():
    case = Case(*kernels.SOLVER)
    start = case.start.reverse("i")
    finished = case.check(start.complete(machine=NARROW))
    assert finished.steps[:1] == start.steps and "j" in marked(finished, "lanes")


def test_a_cost_function_sees_candidates_for_a_child_in_their_place():
    def avoid_lanes(schedule):
        return len(marked(schedule, "lanes")) - len(marked(schedule, "threads"))

    assert marked(Case(*LARGE_SOLVER).program.autoschedule(cost=avoid_lanes, machine=NARROW), "threads")


def test_tuning_varies_inner_steps():
    start = Case(*kernels.SOLVER).start
    plan, rng = start.tile({"i": 4})._plan, random.Random(0)
    found = [neighbours.neighbour(start._plan, plan, NARROW, rng) for _ in range(12)]
    assert len({each.steps for each in found if each}) > 3


@pytest.mark.parametrize("take", [lambda s: s.unroll("i", 2), lambda s: s.split("S0", "i < 3")])
def test_an_outer_step_may_follow_inner_ones(take):
    case = Case(*kernels.RAGGED)
    case.check(take(case.start.vectorize("j")))


def test_moves_never_undo_inner_steps():
    start = Case(*kernels.RAGGED).start
    assert 'unroll("i", 2)' in map(str, start.moves("unroll"))
    assert 'unroll("i", 2)' not in map(str, start.vectorize("j").moves("unroll"))


def test_the_fuzzer_reaches_inner_loops():
    case = Case(*kernels.SOLVER)
    assert len(case.check(random_schedule(case.program, 3, random.Random(0))).steps) == 3
