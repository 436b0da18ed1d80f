"""A quick slice of the fuzzer, and proof that it can fail."""

from dataclasses import replace

import pytest

from polyc import ir
from polyc.driver import pipeline
from polyc.fuzz import trials
from polyc.fuzz.__main__ import main
from polyc.fuzz.cases import KINDS, Array, Case
from polyc.fuzz.generation import generate
from polyc.fuzz.oracle import tolerance
from polyc.fuzz.shrinking import shrink
from polyc.fuzz.trials import Verdict, trial
from polyc.ir.traversal import rewrite
from polyc.poly import plan
from tests.needs import needs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

VECTORS = (Array("A0", "float64", "n"), Array("A1", "float64", "n"))
SCALE = Case(0, "loops", "for i in range(n):\n    A0[i] += 2 * A1[i]", VECTORS, (203, 1, 1), symbolic=True)


@pytest.mark.parametrize(
    "kind, count", [("loops", 12), ("irregular", 10), ("idioms", 10), ("numpy", 6), ("c", 3), ("graph", 3)]
)
def test_a_seeded_slice_agrees_with_python(kind, count, capsys):
    if kind == "c":
        needs("cc", "gcc")
    status = main(["--kinds", kind, "--count", str(count), "--shrink", "0", "--verbose"])
    report = capsys.readouterr().out
    assert status == 0 and f"{count} cases: {count} agree" in report, report
    assert "step: vectorize" in report


def test_a_seeded_slice_of_containers_agrees_with_python():
    assert [trial(generate(seed, ["containers"])).verdict for seed in (1, 4, 5, 6, 9)] == [Verdict.AGREES] * 5


def test_a_seed_always_gives_the_same_case():
    cases = [generate(seed) for seed in range(50)]
    assert cases == [generate(seed) for seed in range(50)]
    assert {case.kind for case in cases} == set(KINDS) and len({case.body for case in cases}) == 50


def plant(monkeypatch, rule):
    """Spoil every function on its way to the back end."""
    trials._warm_up()
    emit = pipeline.emit
    monkeypatch.setattr(pipeline, "emit", lambda function, *rest: emit(rewrite(function, rule), *rest))


def test_a_short_loop_gives_a_wrong_result(monkeypatch):
    assert trial(SCALE).verdict is Verdict.AGREES
    plant(monkeypatch, lambda node: replace(node, stop=node.stop - node.step) if isinstance(node, ir.For) else None)
    assert trial(SCALE).verdict is Verdict.WRONG


@pytest.mark.parametrize("value", ["A1[i] * A1[i] - A0[i]", "A1[i] / 49.0"])
def test_a_last_bit_is_a_wrong_result_unless_under_fastmath(monkeypatch, value):
    def loosened(node):
        if isinstance(node, ir.Op) and node.name == "div":
            return node.args[0] * (1 / 49)
        if isinstance(node, ir.Op) and node.name == "sub" and node.dtype.is_float:
            return ir.build.op("fma", *node.args[0].args, -node.args[1])
        return None

    case = replace(SCALE, body=f"for i in range(n):\n    A0[i] = {value}")
    assert trial(case).verdict is Verdict.AGREES
    plant(monkeypatch, loosened)
    assert trial(case).verdict is Verdict.WRONG
    assert trial(replace(case, fastmath=True)).verdict is Verdict.AGREES


@pytest.mark.parametrize(
    ("statement", "is_exact"),
    [
        ("A0[i + 1] += A1[i] * A1[i]", True),
        ("A0[0] = A0[0] * 0.5 + A1[i]", True),
        ("A0[0] += A1[i]", False),
        ("A0[i // 2] = A1[i] + A0[i // 2]", False),
        ("A0[P2[i]] -= A1[i]", False),
        ("A0[i] = np.exp(A1[i])", False),
    ],
)
def test_only_sums_and_math_functions_earn_a_tolerance(statement, is_exact):
    assert (tolerance(replace(SCALE, body=f"for i in range(n):\n    {statement}")) == 0) == is_exact


def test_a_read_past_the_end_meets_a_guard_page(monkeypatch):
    def overread(node):
        return (
            replace(node, indices=(node.indices[0] + 1,))
            if isinstance(node, ir.Load | ir.VectorLoad) and node.indices
            else None
        )

    plant(monkeypatch, overread)
    assert trial(SCALE).verdict is Verdict.CRASHED


def test_a_dropped_dependence_gives_a_wrong_result(monkeypatch):
    recurrence = replace(SCALE, body="for i in range(1, n):\n    A0[i] += 0.5 * A0[i - 1] + A1[i]", steps=4)
    trials._warm_up()
    monkeypatch.setattr(plan, "violations", lambda *args: iter(()))
    assert any(trial(replace(recurrence, seed=seed)).verdict is Verdict.WRONG for seed in range(10))


def test_a_missing_mask_is_caught(monkeypatch):
    branch = replace(SCALE, body="for i in range(n):\n    if A1[i] > 0.5:\n        A0[i] = A1[i]", vector_bits=512)
    assert trial(branch).verdict is Verdict.AGREES
    plant(monkeypatch, lambda node: replace(node, mask=None) if isinstance(node, ir.VectorStore) else None)
    assert trial(branch).verdict in (Verdict.WRONG, Verdict.CRASHED)


def test_a_ring_is_not_made_behind_the_backs_of_its_other_users():
    body = "A3[1:-1, 2:] += (A5[1:-1, :-2, 2:] @ A4[1:-1, 2:]).mean(axis=1)"
    arrays = Array("A3", "float64", "np"), Array("A4", "float64", "mp"), Array("A5", "float64", "npm")
    assert trial(Case(0, "numpy", body, arrays, (1, 1, 30), 2, strict=True, cramped=True)).verdict is Verdict.AGREES


def test_a_pipeline_may_end_in_an_empty_array():
    arrays = Array("A5", "float64", "mpp"), Array("A6", "float64", "pp")
    case = Case(0, "numpy", "return (-np.abs(A6))[None] - A5", arrays, (1, 0, 30), cramped=True)
    assert trial(case).verdict is Verdict.AGREES


@pytest.mark.parametrize(("dtype", "size"), [("uint32", 12), ("float32", 12), ("float64", 6)])
def test_the_idle_half_of_a_wide_masked_load_reads_nothing(dtype, size):
    body = "s = False\nfor i in range(n):\n    if P2[i] > 3:\n        s |= A0[i] == A0[i - 1]\nreturn s"
    arrays = Array("A0", dtype, "n"), Array("P2", "int32", "n", index="p")
    case = Case(0, "irregular", body, arrays, (size, 1, 16), cramped=True, vector_bits=512)
    assert trial(case).verdict is Verdict.AGREES


def test_an_exception_inside_polyc_is_a_fault(monkeypatch):
    plant(monkeypatch, lambda node: {}["planted"])
    outcome = trial(SCALE)
    assert outcome.verdict is Verdict.BROKE and "planted" in outcome.detail


def test_shrinking_keeps_only_what_the_failure_needs():
    body = "for i in range(n):\n    A0[i] = A0[i] * 2\n    if i > 1:\n        A1[i] = abs(A1[i // 2]) + A0[i]"
    case = replace(SCALE, body=body, threads=4, sizes=(203, 9, 9))
    small = shrink(case, lambda case: "A1[i // 2]" in case.body and case.sizes[0] > 16, seconds=60)
    assert small == Case(0, "loops", "for i in range(n):\n    A1[i] = A1[i // 2]", VECTORS[1:], (17, 1, 1))
