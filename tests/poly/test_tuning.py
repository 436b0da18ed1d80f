"""The tuner. Its clock and its measurements are replaced wherever a test depends on them."""

import json
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.api import trials, tuning
from polyc.driver import tuning_records
from tests.agreement import define
from tests.needs import needs_module
from tests.poly.harness import Case, random_arrays

SOURCE = """
def f(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            A[i, j] += B[j, i]
"""
SHAPES = ((40, 24), (24, 40))
SAMPLE = Path(__file__).parent / "samples" / "tuning.json"


@pytest.fixture(autouse=True)
def no_records():
    yield
    shutil.rmtree(tuning_records._folder(), ignore_errors=True)


@pytest.fixture
def case():
    return Case(SOURCE, *SHAPES, strict=False)


@pytest.fixture
def searches(monkeypatch):
    """Each search ends after four trials, whatever the time. Gives the searches."""
    found = []

    def spent(search):
        found.extend([search] * (search not in found))
        return 0.9 if len(search.times) >= 4 else 0

    monkeypatch.setattr(tuning._Search, "_spent", spent)
    return found


@pytest.fixture
def longer_is_faster(monkeypatch, searches):
    monkeypatch.setattr(trials.Bench, "seconds", lambda bench, steps: 1 / len(steps))
    monkeypatch.setattr(tuning._Search, "_limit", lambda search: float("inf"))


def test_the_fastest_wins_and_jit_uses_it(case, searches, longer_is_faster, capsys):
    jitted, arguments = polyc.jit(case.function), case.arguments()
    assert not jitted.kernel(*arguments).schedule.stats.from_record
    best = polyc.tune(jitted, *arguments)
    assert best.to_json() == max(searches[0].times, key=len) != searches[0].automatic
    assert all(map(np.array_equal, arguments, case.arguments()))
    assert "tuning f: 100%" in capsys.readouterr().err and "Tuned" in best.explain()
    moved = polyc.jit(define("pass\n\n" + SOURCE))
    for schedule in (
        jitted.kernel(*arguments).schedule,
        moved.kernel(*arguments).schedule,
        case.program.autoschedule(),
    ):
        assert schedule.steps == best.steps and schedule.stats.from_record
    jitted.check(*arguments)


def test_records_can_be_left_out(case, longer_is_faster, monkeypatch):
    polyc.tune(case.program, *case.arguments(), record=False, progress=False)
    assert not case.program.autoschedule().stats.from_record
    tuning_records.write(case.program.translation.function, polyc.machine(), case.start.to_json(), 1.0)
    assert case.program.autoschedule().stats.from_record
    assert not case.program.autoschedule(records=False).stats.from_record
    assert not polyc.program(case.function, *random_arrays((8, 9), (9, 8))()).autoschedule().stats.from_record
    assert tuning_records.read(case.program.translation.function, polyc.machine(threads=77)) is None
    monkeypatch.setenv("POLYC_TUNING_RECORDS", "0")
    assert not case.program.autoschedule().stats.from_record


@pytest.mark.parametrize(
    ("old", "new", "is_used"),
    [("", "", True), ("polyc-tuning", "other", False), ('"i": 8', '"q": 8', False), ("{", "[", False)],
)
def test_the_sample_record_is_used_unless_it_is_damaged(case, old, new, is_used):
    path = tuning_records.path(case.program.translation.function, polyc.machine())
    path.parent.mkdir(exist_ok=True)
    path.write_text(SAMPLE.read_text().replace(old, new))
    assert ([str(step) for step in case.program.autoschedule().steps] == ['tile({"i": 8, "j": 8})']) == is_used


@pytest.mark.parametrize(
    ("strict", "name"),
    [(False, "c22e4dfc76036715c81f04d1c081bdd2add359c1"), (True, "7c9d11fb57c52fbe6bd4912b7b8abeb08f1acc79")],
)
def test_a_record_is_looked_for_under_the_name_that_version_1_gave_it(strict, name):
    function = Case(SOURCE, *SHAPES, strict=strict).program.translation.function
    assert tuning_records._path_by_ir(function, polyc.Machine(cores=2), function.mode).stem == name


def test_a_record_is_written_as_the_sample_is(case):
    function, machine = case.program.translation.function, polyc.Machine(cores=2)
    tuning_records.write(function, machine, case.start.tile({"i": 8, "j": 8}).to_json(), 1e-6)
    assert json.loads(tuning_records.path(function, machine).read_text()) == json.loads(SAMPLE.read_text())


def test_a_candidate_with_a_wrong_result_is_dropped(case, searches, longer_is_faster, monkeypatch):
    honest, wrong = trials.Bench.kernel, Case(SOURCE.replace("+=", "-="), *SHAPES).start.compile()
    right = (case.program.autoschedule().to_json(), case.start.to_json())
    monkeypatch.setattr(trials.Bench, "kernel", lambda bench, steps: honest(bench, steps) if steps in right else wrong)
    with pytest.warns(UserWarning, match="result differs"):
        assert polyc.tune(case.function, *case.arguments(), progress=False).to_json() in right


def test_ctrl_c_keeps_the_best_so_far(case, searches, longer_is_faster, monkeypatch):
    honest = tuning._Search._trial

    def trial(search, steps):
        if len(search.times) == 3:
            raise KeyboardInterrupt
        return honest(search, steps)

    monkeypatch.setattr(tuning._Search, "_trial", trial)
    best = polyc.tune(case.function, *case.arguments(), progress=False)
    assert best.to_json() == max(searches[0].times, key=len) and case.program.autoschedule().steps == best.steps


def test_no_time_gives_the_automatic_schedule(case):
    automatic = case.program.autoschedule()
    assert polyc.tune(case.function, *case.arguments(), seconds=0, progress=False).steps == automatic.steps


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"seconds": -1}, ValueError),
        ({"seconds": "1"}, ValueError),
        ({"executor": 2}, TypeError),
        ({"strict": True}, ValueError),
    ],
)
def test_bad_options(case, options, error):
    with pytest.raises(error):
        polyc.tune(case.program, *case.arguments(), **options)


def test_an_error_in_the_program_is_the_callers():
    short = Case(SOURCE, (4, 4), (4, 3))
    with pytest.raises(IndexError):
        polyc.tune(short.function, *short.arguments(), progress=False)


def tuned_on(executor, case, searches):
    best = polyc.tune(case.function, *case.arguments(), executor=executor, threads=1, progress=False)
    assert len(searches[0].times) >= 4 and all(0 < seconds < 10 for seconds in searches[0].times.values())
    case.check(best)


def test_on_threads(case, searches):
    with ThreadPoolExecutor(2) as executor:
        tuned_on(executor, case, searches)


def test_on_processes(case, searches):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        tuned_on(executor, case, searches)


def test_on_a_dask_cluster(case, searches):
    distributed = needs_module("distributed", '"dask[distributed]"')
    with distributed.Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        tuned_on(client.get_executor(), case, searches)
        held = client.run(lambda: len(__import__("polyc.api.trials").api.trials._benches))
    assert any(held.values())


def test_a_kernel_of_a_model_is_tuned_and_put_back(searches):
    rng, graph = np.random.default_rng(0), polyc.Graph()
    graph.output(graph.input("x", (9, 24), "float64") @ graph.constant(rng.random((24, 40))))
    model, x = polyc.compile(graph), rng.random((9, 24))
    (kernel,) = model.kernels
    best = polyc.tune(kernel.program, *model.capture(kernel, x), progress=False)
    tuned = model.with_schedule(kernel, best)
    assert len(searches[0].times) >= 4 and tuned.kernels[0].schedule.steps == best.steps
    np.testing.assert_allclose(tuned(x), graph.evaluate(x))
