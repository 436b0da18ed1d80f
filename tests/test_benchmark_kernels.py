"""The benchmark's kernels mean the same to Python, polyc, C and the libraries, and its checks can fail."""

import json
import os
import time
from dataclasses import replace

import numpy as np
import pytest

import polyc
from benchmarks import chart, native, suites
from benchmarks.c_source import to_c
from benchmarks.checking import WrongResult, changed, check_arguments, check_array, copies
from benchmarks.comparison import roofline_seconds, speedup
from benchmarks.contest import Contest, Measurement
from benchmarks.kernels import KERNELS
from benchmarks.kernels.spellings import SPELLINGS, ijk, product
from benchmarks.options import Options, UsageError
from benchmarks.table import FORMAT_VERSION, Bound, Goal, Table
from benchmarks.timing import Failed, OutOfTime, best_seconds, isolated, time_limit
from polyc.hardware import Machine
from tests.needs import needs, needs_module

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

WORKLOADS = KERNELS | {each.name: each for family in SPELLINGS.values() for each in family}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYC_BENCHMARK_CACHE", str(tmp_path))


def assert_agrees_with_python(workload, run):
    inputs = workload.arguments("TINY")
    expected, actual = copies(inputs), copies(inputs)
    workload.function(*expected)
    outputs = changed(inputs, expected)
    assert outputs
    run(*actual)
    check_arguments(actual, inputs, outputs)


@pytest.mark.parametrize("name", WORKLOADS)
def test_polyc_agrees_with_python(name):
    assert_agrees_with_python(WORKLOADS[name], polyc.jit(WORKLOADS[name].function))


@pytest.mark.parametrize("name", WORKLOADS)
def test_c_agrees_with_python(name, monkeypatch):
    needs("gcc")
    monkeypatch.setitem(native.TOOLCHAINS, "quick", ("gcc", "-O0"))

    def run(*arguments):
        native.bind(native.build(to_c(WORKLOADS[name].function, arguments), "quick"), arguments)()

    assert_agrees_with_python(WORKLOADS[name], run)


@pytest.mark.parametrize("name", [name for name, workload in WORKLOADS.items() if workload.library])
def test_library_agrees_with_python(name):
    needs_module("scipy")
    workload = WORKLOADS[name]

    def run(*arguments):
        workload.library(*arguments)
        if workload.convert_library_result:
            workload.convert_library_result(*arguments)

    assert_agrees_with_python(workload, run)


def results_of(name):
    """The arguments before and after the Python function runs."""
    before, after = KERNELS[name].arguments("TINY"), KERNELS[name].arguments("TINY")
    KERNELS[name].function(*after)
    return before, after


def test_statistics_match_numpy():
    for name, definition in (("covariance", np.cov), ("correlation", np.corrcoef)):
        (X, *_), (*_, C) = results_of(name)
        check_array(C, definition(X.T))


def test_factors_multiply_back():
    (A, *_), (_, Q, R) = results_of("gramschmidt")
    check_array(Q @ R, A)
    check_array(Q.T @ Q, np.eye(len(R)))

    (A, _), (factors, diagonal) = results_of("householder")
    R = np.triu(factors, 1)[: len(diagonal)] + np.diag(diagonal)
    check_array(R.T @ R, A.T @ A)

    (A, _), (factors, d) = results_of("ldlt")
    L = np.tril(factors, -1) + np.eye(len(d))
    check_array(np.tril(L * d @ L.T), np.tril(A))


def test_durbin_solves_the_toeplitz_system():
    _, (r, y) = results_of("durbin")
    lags = np.abs(np.subtract.outer(np.arange(len(r)), np.arange(len(r))))
    check_array(np.append(1, r)[lags] @ y, -r)


@pytest.mark.parametrize(
    ("dtype", "wrong"), [("float64", 1 + 1e-8), ("float32", 1.001), ("float64", np.nan), ("int32", 2)]
)
def test_check_rejects_one_wrong_element(dtype, wrong):
    expected = np.ones((4, 5), dtype)
    actual = expected.copy()
    check_array(actual, expected)
    actual[3, 2] = wrong
    with pytest.raises(WrongResult, match=r"1 of 20 elements; at \[3, 2\]"):
        check_array(actual, expected)


def test_check_rejects_a_written_input():
    with pytest.raises(WrongResult, match="argument 0 is an input"):
        check_arguments([np.ones(3)], [np.zeros(3)], {})


def misses_the_last_term(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1] - 1):
                C[i, j] += A[i, k] * B[k, j]


@pytest.mark.parametrize("contestant", ["polyc", "gcc"])
def test_a_wrong_contestant_gets_no_time(contestant):
    needs("gcc")
    assert Contest(product(ijk), "TINY").measure(contestant, threads=1).seconds > 0
    wrong = Contest(product(misses_the_last_term), "TINY").measure(contestant, threads=1)
    assert wrong.seconds is None
    assert "argument 2 differs" in wrong.problem


def test_a_saved_reference_is_not_used_for_other_inputs():
    needs("gcc")
    workload = replace(product(ijk), library=None)
    doubled = replace(workload, inputs=lambda *sizes: tuple(2 * array for array in workload.inputs(*sizes)))
    check_array(Contest(doubled, "TINY").outputs[2], 4 * Contest(workload, "TINY").outputs[2])


def test_every_timed_run_is_preceded_by_a_reset():
    events = []
    best_seconds(lambda: events.append("run"), lambda: events.append("reset"), budget=0)
    assert events == ["reset", "run"] * 3


def test_isolation_survives_crashes_and_endless_runs():
    def endless():
        with time_limit(0.01):
            time.sleep(60)

    with pytest.raises(OutOfTime):
        isolated(endless)
    with pytest.raises(Failed, match="status 3"):
        isolated(lambda: os._exit(3))


def test_speedup_is_against_the_fastest_rival_with_a_time():
    own, stopped, broken = Measurement(2.0), Measurement(10.0, capped=True), Measurement(problem="wrong")
    assert f"{speedup(own, [stopped, Measurement(6.0), broken]):.1f}" == "3.0"
    assert f"{speedup(own, [stopped, broken]):.1f}" == "> 5.0"
    assert speedup(own, [broken]) is speedup(broken, [own]) is None


def test_roofline_takes_the_roof_that_binds():
    host = Machine(cores=4)
    assert roofline_seconds(96e9, 8, 8, host, threads=2) == pytest.approx(1)
    assert roofline_seconds(96e9, 8, 4, host, threads=2) == pytest.approx(0.5)
    assert roofline_seconds(1, 25e9, 8, host, threads=2) == pytest.approx(1)
    assert roofline_seconds(1, 1e6, 8, host, threads=1) == pytest.approx(1e6 / 50e9)


def test_a_missing_figure_misses_its_goals():
    table = Table("title", {})
    table.hold("whole", [1.0, 16.0], mean=3.5, least=2)
    table.hold("partial", [100.0, None], mean=3.5, least=2)
    assert [goal.met for goal in table.goals] == [True, False, False, False]


def test_unknown_rows_are_refused():
    assert Options(1, ("jacobi-*",)).select(KERNELS) == ["jacobi-1d", "jacobi-2d"]
    with pytest.raises(UsageError, match="gemmm"):
        Options(1, ("gemmm",)).select(KERNELS)


def test_a_suite_runs_and_renders():
    assert "orders" in suites.summaries()
    table = suites.run("orders", Options(1, ("float32-kji",), size="MINI"))
    (row,) = table.rows
    assert not table.failures
    assert row["vs library"] == pytest.approx(row["library ms"] / row["polyc ms"])
    assert "| float32-kji |" in table.render(markdown=True)


def test_a_goal_measured_by_numpy_can_be_saved():
    table = Table("Ranks", {}, goals=[Goal("correlation", np.float64(0.9), 0.8)])
    (goal,) = json.loads(json.dumps(table.to_json()))["goals"]
    assert (goal["value"], goal["met"]) == (0.9, True)


def test_chart_draws_results_of_version_1(tmp_path):
    needs_module("matplotlib")
    table = Table("Products", {"kernel": "", "vs C": ".2f"}, [{"kernel": "gemm", "vs C": Bound(3)}], charted=("vs C",))
    saved = {
        **{"title": "Products", "columns": {"kernel": "", "vs C": ".2f"}, "charted": ["vs C"]},
        **{"rows": [{"kernel": "gemm", "vs C": 3.0, "bounds": ["vs C"]}], "goals": [], "notes": [], "failures": []},
    }
    assert (FORMAT_VERSION, json.loads(json.dumps(table.to_json()))) == (1, saved)
    chart.draw({"version": 1, "cpu": "a CPU", "threads": 2, "tables": [saved]}, tmp_path / "chart.svg")
    assert ">gemm<" in (tmp_path / "chart.svg").read_text()
