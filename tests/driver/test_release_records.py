"""Tuning records and schedules of the first release, for programs that are now translated in another way."""

import json
import shutil
import warnings
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.driver import compilation, pipeline, tuning_records
from tests.agreement import define
from tests.driver import release_programs as release

SAMPLES = Path(__file__).parent / "samples" / "records"
RECORDS = {record["program"]: record for record in map(json.loads, map(Path.read_text, SAMPLES.iterdir()))}
MACHINE = polyc.Machine(cores=1)

#: An exact sum and a product must now keep their order.
LOSES_A_STEP = (release.exact_sum, release.determinant)


@pytest.fixture(autouse=True)
def records():
    shutil.copytree(SAMPLES, tuning_records._folder(), dirs_exist_ok=True)
    yield
    shutil.rmtree(tuning_records._folder())


def power(A):
    A[1:] += A[:-1]


def has_record(program, machine=MACHINE):
    return pipeline.Job(program.translation.function, machine).record is not None


@pytest.mark.parametrize("function", release.PROGRAMS)
def test_the_record_is_found_and_its_schedule_replays(function):
    program, saved = release.program(function), RECORDS[function.__name__]["schedule"]
    schedules = []
    for load in (
        lambda: program.autoschedule(machine=MACHINE, records=True),
        lambda: program.replay(json.dumps(saved)),
    ):
        expected = pytest.warns(UserWarning, match=r"without step \d+, vectorize")
        with expected if function in LOSES_A_STEP else nullcontext(), warnings.catch_warnings():
            if function not in LOSES_A_STEP:
                warnings.simplefilter("error")
            schedules.append(load())
    recorded, replayed = schedules
    assert recorded.stats.from_record and recorded.steps[: len(replayed.steps)] == replayed.steps
    assert len(replayed.steps) == len(saved["steps"]) - (function in LOSES_A_STEP)
    A = release.argument(function)
    np.testing.assert_allclose(recorded.compile()(A), function(A), rtol=1e-9)


def test_steps_follow_their_statement():
    saved = RECORDS["narrow_sum"]["schedule"]
    schedule = release.program(release.narrow_sum).replay(json.dumps(saved))
    (total,) = [each.name for each in schedule.program.statements if each.loops]
    assert total != "S1" and json.loads(schedule.to_json())["steps"] == json.loads(
        json.dumps(saved["steps"]).replace("S1", total)
    )


def test_a_record_is_not_for_distant_sizes_other_statements_or_another_machine():
    assert has_record(release.program(release.power))
    assert not any(has_record(release.program(release.power, n)) for n in (16, 600))
    assert not has_record(release.program(release.power), replace(MACHINE, cores=2))
    assert not has_record(polyc.program(power, np.ones((96, 96))))


def test_a_record_whose_translation_is_unchanged_tells_its_mode_and_sizes():
    assert has_record(release.program(release.softmax))
    assert not has_record(release.program(release.softmax, strict=True))
    assert not has_record(release.program(release.softmax, 97))
    function = release.program(release.softmax).translation.function
    assert tuning_records.read(replace(function, body=function.body * 2), MACHINE) is not None


def test_cached_code_does_not_hide_a_record(monkeypatch):
    function = release.program(release.power).translation.function
    key = compilation.kernel_key(function, None, MACHINE)
    monkeypatch.setenv("POLYC_TUNING_RECORDS", "0")
    assert compilation.kernel_key(function, None, MACHINE) != key


def test_a_record_that_no_longer_applies_says_so():
    program = release.program(release.narrow_sum)
    tuning_records.write(program.translation.function, MACHINE, json.dumps(RECORDS["factor"]["schedule"]), 1e-6)
    with pytest.warns(UserWarning, match="record of narrow_sum is not used: .* another program"):
        assert not has_record(program)


def test_an_unclaimed_record_with_a_step_that_fails_says_so():
    record = {**RECORDS["power"], "program": "renamed"}
    record["schedule"] = {**record["schedule"], "steps": [{"step": "parallel", "loop": "gone"}]}
    (tuning_records._folder() / "other.json").write_text(json.dumps(record))
    function = replace(release.program(release.power).translation.function, name="renamed")
    with pytest.warns(UserWarning, match="record of renamed is not used: step 1 .* no loop 'gone'"):
        assert pipeline.Job(function, MACHINE).record is None


CALL = (np.ones((4, 5)), 3)
SCALED = "K = 2\ndef g(x):\n    return np.tril(x) * K\ndef f(A, n):\n    return g(A) ** 3 + n\n"


def name_of(source=SCALED, arguments=CALL, **options):
    function = polyc.program(define(source), *arguments, **options).translation.function
    return tuning_records.path(function, MACHINE).stem


def test_a_new_record_is_named_after_the_source_alone():
    """The name is part of the format: no change of a front end may alter it."""
    assert name_of() == "source-676a409a8d47d9da8c8e493a6c5fbdf937ccc4a8"
    assert name_of(SCALED.replace("n):\n", 'n: int):\n    """Cubes."""\n\n').replace(" ** ", "**")) == name_of()


def test_another_source_type_size_or_mode_has_another_record():
    edits = [("K = 2", "K = 3"), ("tril", "triu"), ("+ n", "- n")]
    calls = [(np.ones((4, 6)), 3), (np.ones((4, 5), "f4"), 3), (np.ones((4, 5)), 4), (np.ones((5, 4)).T, 3)]
    names = [name_of(), name_of(strict=True), name_of(symbolic=True)]
    names += [name_of(SCALED.replace(*edit)) for edit in edits] + [name_of(arguments=call) for call in calls]
    assert len(set(names)) == len(names)


def test_an_axis_of_length_1_can_be_named():
    A, B = np.ones((1, 8)), np.ones((8, 8))
    start = polyc.program(define("def f(A, B):\n    return A @ B\n"), A, B).schedule()
    schedule = start.vectorize("S1.ax1").parallel("S1.ax0")
    assert start.program.replay(schedule.to_json()).steps == schedule.steps
    np.testing.assert_array_equal(schedule.compile()(A, B), A @ B)
    with pytest.raises(polyc.ScheduleError, match="there is no loop 'S1.ax7'"):
        start.parallel("S1.ax7")
