"""The benchmark's everyday jobs agree with their NumPy references, and a specialist's tool is checked like any peer."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from benchmarks.checking import WrongResult, check_arguments, check_array, copies
from benchmarks.comparison import Comparison
from benchmarks.contest import Contest
from benchmarks.jobs.idioms import IDIOMS
from benchmarks.jobs.irregular import IRREGULAR
from benchmarks.kernels import Tool
from benchmarks.options import Options
from benchmarks.suites.specialists import JOBS

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")

WORKLOADS = JOBS | IRREGULAR | {each.name: each for family in IDIOMS.values() for each in family}


@pytest.mark.parametrize("name", WORKLOADS)
def test_python_agrees_with_numpy(name):
    workload = WORKLOADS[name]
    contest = Contest(workload, "TINY")
    assert contest.outputs
    actual = copies(contest.inputs)
    workload.function(*actual)
    check_arguments(actual, contest.inputs, contest.outputs, workload.levels)


def test_formulas_that_are_their_own_reference_match_their_definitions():
    (logits, labels, _), outputs = (contest := Contest(JOBS["cross_entropy"], "TINY")).inputs, contest.outputs
    check_array(outputs[2], np.logaddexp.reduce(logits, axis=1) - labels.choose(logits.T))

    (q, k, v, _), outputs = (contest := Contest(JOBS["causal_attention"], "TINY")).inputs, contest.outputs
    weights = np.exp(k[0, 1, :3] @ q[0, 1, 2] / q.shape[-1] ** 0.5)
    check_array(outputs[3][0, 1, 2], np.average(v[0, 1, :3], axis=0, weights=weights))


def test_levels_allow_for_rounding_but_not_for_wrapping():
    expected = np.uint8([0, 7, 255])
    check_array(np.uint8([1, 6, 254]), expected, levels=1)
    for wrong in ([255, 7, 255], [0, 9, 255], [0, 7, 0]):
        with pytest.raises(WrongResult, match="1 of 3"):
            check_array(np.uint8(wrong), expected, levels=1)


@pytest.mark.parametrize(
    ("prepare", "note"),
    [
        (lambda threads, x, roots: lambda: np.cbrt(x), None),
        (lambda threads, x, roots: lambda: np.sqrt(x), "argument 1 differs"),
        (lambda threads, x, roots: import_module("an_absent_tool"), "No module named 'an_absent_tool'"),
    ],
    ids=["right", "wrong", "missing"],
)
def test_a_wrong_or_missing_tool_is_a_note(prepare, note):
    workload = replace(IRREGULAR["newton_cube_root"], tool=Tool("a tool", prepare, returns_result=True))
    comparison = Comparison("Tools", Options(1), ["library"])
    row = comparison.add("roots", workload, "TINY")
    assert not comparison.table.failures
    assert (row["vs library"] is None) == bool(note)
    assert [note in line for line in comparison.table.notes] == [True] * bool(note)


def test_rows_are_appended_to_a_file(tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text('{"kernel": "earlier"}\n')
    command = ["-m", "benchmarks", "irregular", "drawdown", "--size", "mini", "--peers", "library", "--rows", rows]
    subprocess.run([sys.executable, *command], cwd=Path(__file__).parent.parent, check=True, capture_output=True)
    earlier, row = map(json.loads, rows.read_text().splitlines())
    assert (earlier["kernel"], row["kernel"], row["table"]) == ("earlier", "drawdown", "Irregular kernels, MINI")
    assert row["vs library"] == pytest.approx(row["library ms"] / row["polyc ms"])
