"""Each step gives the loops that it promises, and the same result."""

import ast
import inspect
import pkgutil
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import pytest

import polyc
from polyc.ir import Allocate, For
from polyc.ir.traversal import find
from polyc.poly import steps
from polyc.poly.plan import Step
from polyc.poly.steps.fields import KINDS, checked
from tests.poly import kernels
from tests.poly.harness import NARROW, WIDE, Case, loops_of

both_sizes = pytest.mark.parametrize("symbolic", [False, True], ids=["constant", "symbolic"])


def allocations(schedule):
    found = find(schedule.lower(NARROW).body, Allocate)
    return {each.buffer.label or each.buffer.name: tuple(n.value for n in each.buffer.shape) for each in found}


def marks(schedule, machine=NARROW):
    return {loop.label: (loop.parallel, loop.lanes, loop.unroll) for loop in find(schedule.lower(machine).body, For)}


def test_every_step_is_listed():
    modules = [import_module(found.name) for found in pkgutil.iter_modules(steps.__path__, "polyc.poly.steps.")]
    classes = {value for module in modules for _, value in inspect.getmembers(module, inspect.isclass)}
    defined = {step for step in classes if issubclass(step, Step) and hasattr(step, "kind")}
    assert defined == set(KINDS.values()), "import each step in polyc/poly/steps/__init__.py, under a kind of its own"


@dataclass(frozen=True)
class Tuned(Step):
    kind = "tuned"
    eager: bool = False
    share: float = 0.5


def test_a_new_step_may_have_flags_and_fractions():
    assert str(checked(Tuned(True, 1))) == "tuned(eager=True, share=1.0)"
    with pytest.raises(polyc.ScheduleError, match="`eager` must be a truth value, not 1"):
        checked(Tuned(1))
    with pytest.raises(polyc.ScheduleError, match="`share` must be a number, not True"):
        checked(Tuned(share=True))


def test_every_step_has_a_method():
    assert all(callable(getattr(polyc.Schedule, kind)) for kind in KINDS)


def test_a_schedule_is_immutable():
    start = Case(*kernels.MATMUL).start
    before = str(start)
    start.tile({"i": 2})
    assert (start.steps, str(start)) == ((), before)


@both_sizes
def test_reordering_an_imperfect_nest_distributes_it(symbolic):
    case = Case(*kernels.MATMUL, symbolic=symbolic)
    assert loops_of(case.check(case.start.reorder("k", "i", "j"))) == {"S0": "i j", "S1": "k i j"}
    assert loops_of(case.check(case.start.interchange("j", "i"))) == {"S0": "j i", "S1": "j i k"}


@both_sizes
def test_tiles_of_tiles(symbolic):
    case = Case(*kernels.MATMUL, symbolic=symbolic)
    outer = case.start.tile({"i": 4, "j": 6})
    assert loops_of(case.check(outer.tile({"i": 3, "j": 2})))["S1"] == "i_tile j_tile i_tile_2 j_tile_2 i j k"
    assert loops_of(case.check(outer.tile({"j_tile": 2})))["S1"] == "i_tile j_tile_tile j_tile i j k"


@both_sizes
def test_a_triangle_is_tiled_with_its_statement_sunk(symbolic):
    case = Case(*kernels.TRIANGLE, symbolic=symbolic)
    assert loops_of(case.check(case.start.tile({"i": 4, "j": 4})))["S0"] == "i_tile j_tile i j"
    assert loops_of(case.check(case.start.interchange("i", "j")))["S0"] == "j i"


@both_sizes
def test_skewed_tiles_run_in_a_wavefront(symbolic):
    case = Case(*kernels.SEIDEL, symbolic=symbolic)
    skewed = case.start.skew("i", by="t").skew("j", by="i")
    schedule = skewed.tile({"t": 2, "i": 3, "j": 3}).wavefront("t_tile", "i_tile")
    assert marks(case.check(schedule, compiled=not symbolic))["i_tile"] == (True, 1, 1)


def test_shift_then_fuse_then_distribute():
    case = Case(*kernels.JACOBI)
    fused = case.check(case.start.shift("S1.i", 1).fuse("S0.i", "S1.i"))
    assert len(find(fused.lower(NARROW).body, For)) == 2
    assert len(find(case.check(fused.distribute("i")).lower(NARROW).body, For)) == 3


@both_sizes
def test_diamonds_start_concurrently(symbolic):
    case = Case(*kernels.JACOBI, symbolic=symbolic)
    schedule = case.check(case.start.diamond("t", "S0.i", 8).parallel("i_tile").vectorize("S1.i"))
    assert loops_of(schedule) == dict.fromkeys(("S0", "S1"), "t_tile i_tile t i")


def test_diamonds_find_the_slope_of_a_wide_stencil():
    source = kernels.JACOBI[0].replace("1, len(A) - 1", "3, len(A) - 3").replace("i + 1", "i + 3")
    case = Case(source, *kernels.JACOBI[1:])
    case.check(case.start.diamond("t", "S0.i", 12).parallel("i_tile"))


@pytest.mark.parametrize(("machine", "lanes"), [(NARROW, 4), (WIDE, 8)])
def test_a_register_tile_with_packed_operands(machine, lanes):
    case = Case(*kernels.MATMUL)
    tiled = case.start.tile({"j": 8}).reorder("j_tile", "i").register_tile("i", "j", over="k", height=3, vectors=2)
    schedule = case.check(tiled.pack("B", at="j_tile").parallel("j_tile"), compiled=machine is NARROW)
    assert (marks(schedule, machine)["i"], marks(schedule, machine)["j"]) == ((False, 1, 3), (False, lanes, 2))
    assert "B_packed" in allocations(schedule)


def test_a_packed_array_is_copied_back():
    case = Case(*kernels.MATMUL)
    assert allocations(case.check(case.start.tile({"i": 2, "j": 4}).pack("C", at="j_tile"))) == {"C_packed": (2, 4)}


def test_an_innermost_loop_can_always_be_unrolled():
    source = """
    def f(A, B):
        for i in range(1, len(A)):
            A[i] = B[i - 1] + 1
            B[i] = A[i] / 2
    """
    case = Case(source, (12,), (12,), symbolic=True)
    assert str(case.check(case.start.unroll("i", 4))).count("+ 1.0") == 4 + 1


def test_collapsed_loops_become_one():
    case = Case(*kernels.MATMUL)
    assert marks(case.check(case.start.collapse("i", "j").parallel("i"))).keys() == {"i_j", "k"}


def test_a_loop_whose_subscripts_cross_starts_as_two():
    source = """
    def f(A):
        for i in range(len(A)):
            A[i] = A[len(A) - 1 - i] * 2
    """
    case = Case(source, (10,))
    assert loops_of(case.check(case.start.parallel("S0.i").parallel("S1.i"))).keys() == {"S0", "S1"}
    by_hand = case.check(case.start.split("S0", "i < 5").distribute("i").parallel("i"))
    assert [statement.name for statement in by_hand.program.statements] == ["S0"]  # steps may name the loop as written


def test_a_split_statement_can_be_distributed():
    source = """
    def f(A):
        for i in range(len(A) - 5):
            A[i] = A[i + 5] * 2
    """
    case = Case(source, (15,))
    with pytest.raises(polyc.IllegalScheduleError):
        case.start.parallel("i")
    assert loops_of(case.check(case.start.split("S0", "i < 5").distribute("i").parallel("i"))).keys() == {
        "S0_0",
        "S0_1",
    }


@both_sizes
@pytest.mark.parametrize("producer", ["rows", "S2"])
def test_a_producer_is_recomputed_in_each_tile(symbolic, producer):
    case = Case(*kernels.BLUR, symbolic=symbolic)
    schedule = case.start.tile({"y": 4, "x": 8}).compute_at(producer, at="x_tile").parallel("y_tile")
    assert allocations(case.check(schedule, compiled=symbolic and producer == "rows")) == {"rows": (6, 8), "total": ()}


def test_a_producer_that_others_see_stays_too():
    source = """
    def f(A, B, C):
        for i in range(len(A)):
            B[i] = A[i] * 2
        for j in range(len(A) - 3):
            C[j] = B[j] + B[j + 1]
    """
    case = Case(source, (12,), (12,), (12,))
    schedule = case.check(case.start.tile({"j": 4}).compute_at("B", at="j_tile"))
    assert loops_of(schedule) == {"S0": "i", "S0_copy": "j_tile i", "S1": "j_tile j"}


def test_a_producer_cannot_be_recomputed_from_overwritten_inputs():
    case = Case(kernels.BLUR[0].replace("out[y, x] =", "image[y + 1, x] ="), *kernels.BLUR[1:])
    with pytest.raises(polyc.IllegalScheduleError, match="reads image"):
        case.start.compute_at("rows", at="y")


@both_sizes
def test_a_privatized_workspace_keeps_its_last_values(symbolic):
    case = Case(*kernels.WORKSPACE, symbolic=symbolic)
    case.check(case.start.privatize("work", at="r").parallel("r"))


@both_sizes
def test_a_carried_scalar_is_expanded(symbolic):
    source = """
    def f(A, B):
        last = 1.0
        for i in range(len(A)):
            B[i] = last + A[i]
            last = A[i] * 2
            A[i] = 0.0
        return last
    """
    case = Case(source, (9,), (9,), symbolic=symbolic)
    with pytest.raises(polyc.IllegalScheduleError, match=r'(?s)copy of its own.*try: \.expand\("last", at="i"\)'):
        case.start.privatize("last", at="i")
    case.check(case.start.expand("last", at="i").distribute("i").parallel("S1.i").reverse("S2.i"))


def test_a_temporary_is_contracted_to_a_ring():
    case = Case(*kernels.BLUR)
    fused = case.start.shift("y", 2).fuse("i", "y")
    assert allocations(case.check(fused.contract("rows", 0, 3)))["rows"] == (3, 13)
    with pytest.raises(polyc.IllegalScheduleError):
        fused.contract("rows", 0, 2)


@pytest.mark.parametrize("step", [("reverse", "k"), ("vectorize", "k"), ("parallel", "k")])
def test_only_a_strict_sum_keeps_its_order(step):
    loose = Case(*kernels.MATMUL, strict=False)
    loose.check(getattr(loose.start, step[0])(step[1]))
    with pytest.raises(polyc.IllegalScheduleError, match="strict=False"):
        getattr(Case(*kernels.MATMUL).start, step[0])(step[1])


@pytest.mark.parametrize("marked", ["unroll", "vectorize", "parallel"])
def test_a_sum_that_reads_itself_is_not_split_into_partial_sums(marked):
    source = """
    def f(x):
        for k in range(len(x)):
            x[5] += x[k]
    """
    case = Case(source, (19,), strict=False)
    if marked == "unroll":
        case.check(case.start.unroll("k", 4))
    else:
        with pytest.raises(polyc.IllegalScheduleError):
            getattr(case.start, marked)("k")


def test_moves_are_legal_and_can_be_edited():
    case = Case(*kernels.SEIDEL)
    moves = case.start.moves()
    assert {"skew", "tile", "pack"} <= {move.kind for move in moves}
    assert not {"parallel", "reverse", "vectorize"} & {move.kind for move in moves}
    for move in moves:
        assert case.program.replay(case.start.apply(move).to_json()).steps == (move,)
        assert eval(f"start.{move}", {"start": case.start}).steps == (move,)
    (skew, *_) = case.start.moves("skew")
    case.check(case.start.apply(replace(skew, factor=3)))


def test_a_schedule_prints_as_python():
    text = str(Case(*kernels.MATMUL).start.tile({"i": 4}).parallel("i_tile"))
    ast.parse(text)
    assert "for i_tile in range(2):  # parallel\n        for i in range(4 * i_tile, " in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('tile({"q": 4})', "there is no loop 'q'; the loops are t, S0.i, S1.i"),
        ('parallel("i")', "ambiguous; the loops are t, S0.i, S1.i"),
        ('tile({"t": 0})', "at least 1"),
        ('tile({"t": 2.5})', "a dict from names to whole numbers"),
        ('tile({"t": True})', "a dict from names to whole numbers"),
        ("tile({})", "needs loops and sizes"),
        ("tile(None)", "a dict from names"),
        ("reverse(0)", "must be a string"),
        ('unroll("t", 1000)', "from 1 to 64"),
        ('reorder("S0.i", "S1.i")', "one inside another"),
        ('skew("t", by="t")', "different loops"),
        ('fuse("t", "S0.i")', "not siblings"),
        ('pack("Z", at="t")', "the arrays are"),
        ('split("S0", "i * i < 4")', "not an affine condition"),
        ('split("S0", "open(0)")', "not integer arithmetic"),
        ('contract("A", 0, 1)', "not a temporary"),
        ('diamond("S0.i", "t", 4)', "must be a loop inside"),
        ('compute_at("S0", at="S0.i")', "cannot be moved"),
        ('order({"S0": ["t"]})', "one time for each of S0, S1"),
        ('apply("tile")', "not a step"),
        ('moves("jump")', "there is no step"),
        ("estimate(4)", "must be a polyc.Machine"),
        ("complete(budget=-1)", "number of seconds"),
    ],
)
def test_a_senseless_step_is_named(call, message):
    with pytest.raises(polyc.ScheduleError, match=message):
        eval(f"start.{call}", {"start": Case(*kernels.JACOBI).start})


def test_numpy_integers_serve_as_sizes():
    assert '"t": 4' in Case(*kernels.JACOBI).start.tile({"t": np.int64(4)}).to_json()
