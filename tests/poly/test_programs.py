"""What a program shows of itself, the automatic schedule's options, and `explain`."""

import pickle
from dataclasses import replace

import islpy as isl
import pytest

import polyc
from tests.poly import kernels
from tests.poly.harness import NARROW, Case, loops_of

LARGE_MATMUL = (kernels.MATMUL[0], (200, 300), (300, 400), (200, 400))


def test_statements():
    first, second = Case(*kernels.MATMUL).program.statements
    assert (first.name, first.line, second.name, second.line, second.loops) == ("S0", 4, "S1", 6, ("i", "j", "k"))
    assert second.domain == isl.Set("{ S1[i, j, k] : 0 <= i < 7 and 0 <= j < 11 and 0 <= k < 5 }")
    reads = isl.UnionMap("{ S1[i, j, k] -> A[i, k]; S1[i, j, k] -> B[k, j]; S1[i, j, k] -> C[i, j] }")
    assert second.reads == reads.intersect_domain(second.domain)
    assert first.writes == isl.UnionMap("{ S0[i, j] -> C[i, j] }").intersect_domain(first.domain)
    assert first.reads.is_empty()


@pytest.mark.parametrize("strict", [False, True])
def test_dependences_are_value_based(strict):
    found = {(d.kind, d.source, d.sink): d for d in Case(*kernels.MATMUL, strict=strict).program.dependences}
    box = "0 <= i < 7 and 0 <= j < 11"
    start, chain = found["flow", "S0", "S1"], found["flow", "S1", "S1"]
    assert start.relation == isl.Map(f"{{ S0[i, j] -> S1[i, j, 0] : {box} }}")
    assert chain.relation == isl.Map(f"{{ S1[i, j, k] -> S1[i, j, k + 1] : {box} and 0 <= k < 4 }}")
    assert (start.array, start.is_reduction, chain.is_reduction) == ("C", False, True)


def test_anti_and_output_dependences():
    found = {(d.kind, d.array, d.source, d.sink): d.relation for d in Case(*kernels.WORKSPACE).program.dependences}
    box = "0 <= r < 5 and 0 <= p < 5"
    assert found["anti", "work", "S1", "S0"] == isl.Map(f"{{ S1[r, q] -> S0[r + 1, p] : {box} and p + q = 4 }}")
    assert found["output", "work", "S0", "S0"] == isl.Map(f"{{ S0[r, p] -> S0[r + 1, p] : {box} }}")


def test_the_context_bounds_symbolic_sizes():
    context = Case(*kernels.MATMUL, symbolic=True).program.context
    assert context.dim(isl.dim_type.param) == 3
    assert context.fix_val(isl.dim_type.param, 0, -1).is_empty()


def test_programs_and_schedules_pickle():
    case = Case(*kernels.MATMUL)
    schedule = case.start.tile({"i": 2}).parallel("i_tile")
    assert schedule.isl is not None and case.program.dependences
    copy = pickle.loads(pickle.dumps(schedule))
    assert (copy.steps, str(copy), copy.stats) == (schedule.steps, str(schedule), schedule.stats)
    case.check(copy.vectorize("j"))


def test_a_cost_function_decides():
    def no_threads(schedule):
        return schedule.estimate().seconds * (100 if any(step.kind == "parallel" for step in schedule.steps) else 1)

    program = Case(kernels.BLUR[0], (1002, 1002), (1000, 1000)).program
    assert "parallel" in repr(program.autoschedule(machine=NARROW))
    assert "parallel" not in repr(program.autoschedule(machine=NARROW, cost=no_threads))


def test_a_budget_is_reported():
    program = Case(*LARGE_MATMUL).program
    hurried, patient = program.autoschedule(budget=0), program.autoschedule(budget=None)
    assert (hurried.stats.out_of_budget, patient.stats.out_of_budget) == (True, False)
    assert "budget" in hurried.explain() and "budget" not in patient.explain()
    assert patient.stats.seconds.keys() == {"model", "search"}


def test_explain_lists_the_losers():
    text = Case(*LARGE_MATMUL, strict=False).program.autoschedule(machine=NARROW).explain()
    assert all(part in text for part in ("on 3 cores", ".vectorize(", "chose ", "lost ", "register tiles", "parallel"))


def test_explain_names_what_keeps_a_loop_serial():
    text = Case(*kernels.TRIANGLE, strict=False).start.explain()
    assert "i: serial because of a flow dependence on x" in text
    assert "line 4 writes x[1] at (i=1, j=0), and line 4 reads it at (i=2, j=1)" in text
    assert "j: carries only a reduction into x" in text


def test_explain_names_what_is_not_modelled():
    source = """
    def f(x, y):
        for i in range(len(x)):
            while x[i] > 0.1:
                x[i] /= 2
            y[int(x[i] * 10)] = 1.0
    """
    text = Case(source, (5,), (5,)).start.explain()
    assert "line 3: a while loop" in text and "line 5: a subscript of y is not affine" in text


def test_a_kernel_explains_its_automatic_schedule():
    case = Case(*LARGE_MATMUL, strict=False)
    assert "register tiles" in polyc.jit(case.function).kernel(*case.arguments()).schedule.explain()


def test_complete_keeps_the_loops_and_adds_the_rest():
    case = Case(*LARGE_MATMUL, strict=False)
    tiled = case.start.tile({"i": 48, "j": 128})
    done = tiled.complete(machine=NARROW)
    assert done.steps[:1] == tiled.steps and loops_of(done)["S1"].startswith("i_tile j_tile ")
    assert {"vectorize", "unroll", "parallel"} <= {step.kind for step in done.steps}
    assert done.estimate().seconds < tiled.estimate(NARROW).seconds / 5


def test_complete_tiles_a_band_but_never_skews():
    case = Case(kernels.SEIDEL[0], 40, (600, 600))
    assert "skew" not in repr(case.start.complete(machine=NARROW))
    done = case.start.skew("i", by="t").skew("j", by="i").complete(machine=NARROW)
    assert {"tile", "wavefront"} <= {step.kind for step in done.steps}
    small = Case(kernels.SEIDEL[0], 3, (9, 9))
    small.check(small.program.replay(done.to_json()))


def test_complete_respects_marks():
    start = Case(*LARGE_MATMUL).start.parallel("j").unroll("k", 2)
    kinds = [step.kind for step in start.complete(machine=replace(NARROW, cores=4)).steps]
    assert kinds.count("parallel") == 1 and "reorder" not in kinds
