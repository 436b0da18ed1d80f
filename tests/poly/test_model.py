"""Sets, normalization, privatization, dependences and code generation, each on its own."""

import random
from itertools import product

import pytest

from polyc.ir import Allocate, Buffer, Check, DType, For, Guard, Op, Select, Var, build
from polyc.ir.traversal import find, substitute
from polyc.poly import sets
from polyc.poly.analysis.dependences import among
from polyc.poly.extraction.normalize import normalize
from polyc.poly.model.control import is_affine
from polyc.poly.model.reductions import accumulation_of
from polyc.poly.model.scop import is_private_axis
from tests.poly import kernels
from tests.poly.harness import NARROW, Case

i, j, n = map(Var, "ijn")
POINTS = list(product(range(-4, 5), repeat=2))


def random_index(rng, depth):
    if not depth:
        return rng.choice((i, j, i - 2 * j, build.const(rng.randint(-3, 3))))
    a, b = random_index(rng, depth - 1), random_index(rng, depth - 1)
    name = rng.choice(("add", "sub", "min", "max", "floordiv", "mod", "truncdiv", "rem", "abs", "where"))
    if name == "where":
        return build.where(build.lt(a, b) | build.eq(a, 1), a, b + 1)
    return build.op(
        name, *{"abs": (a,)}.get(name, (a, b if len(name) == 3 and name not in "mod rem" else rng.randint(2, 4)))
    )


def value_at(expr, point):
    return substitute(expr, dict(zip((i, j), map(build.const, point)))).value


@pytest.mark.parametrize("seed", range(12))
def test_sets_mean_what_expressions_mean(seed):
    rng = random.Random(seed)
    index = random_index(rng, 2)
    condition = build.le(index, random_index(rng, 1))
    points, again = sets.where(condition), sets.to_expr(sets.to_affine(index))
    for point in POINTS:
        here = sets.where(build.eq(i, point[0]), build.eq(j, point[1]))
        assert here.is_subset(points) == value_at(condition, point) == value_at(sets.to_condition(points), point)
        assert value_at(again, point) == value_at(index, point)


def test_a_product_is_affine_only_in_other_variables():
    assert is_affine(i + n * j, [i]) and not is_affine(i + n * j, [j])
    assert sets.to_affine(Buffer("A", DType.INT64, (n,))[i]) is None


def test_the_least_value_on_a_lattice():
    points = sets.where(build.eq(2 * i, 3 * j), build.le(1, j), build.le(j, 9))
    assert (sets.least(points, i), sets.greatest(points, i + j)) == (3, 20)
    assert sets.least(sets.where(build.le(i, 0)), i) == -float("inf")


def test_projection_is_exact_and_a_shadow_is_not():
    even = sets.where(build.eq(i, 2 * j))
    odd = sets.where(build.eq(i, 1))
    assert sets.project(even, [j]).is_disjoint(odd) and odd.is_subset(sets.shadow(even, [j]))


def normalized(source, *shapes):
    return normalize(Case(source, *shapes, symbolic=True).program.translation.function).body


def test_affine_checks_leave_the_loops():
    body = normalized("def f(A, B):\n    for i in range(len(A)):\n        A[i] = B[2 * i]", (4,), (9,))
    loops = tuple(find(body, For))
    assert loops and not find(loops, Guard) and not find(loops, Check) and not find(loops, Select)


def test_a_check_under_a_condition_on_data_stays_there():
    source = "def f(A, B):\n    for i in range(len(A)):\n        if A[i] > 5:\n            A[i] = B[i]"
    case = Case(source, (9,), (4,), symbolic=True)
    case.check(case.start)
    failing = Case(source.replace("> 5", "> 0"), (9,), (4,))
    with pytest.raises(IndexError):
        failing.start.compile()(*failing.arguments())


def test_a_periodic_subscript_becomes_piecewise():
    body = normalized("def f(A, B):\n    for i in range(len(A)):\n        A[i] = B[(i + 1) % len(A)]", (9,), (9,))
    assert not [op for op in find(body, Op) if op.name == "mod"]


def test_scalars_are_private_to_the_loops_that_carry_none_of_their_values():
    source = """
    def f(A):
        total = 0.0
        for i in range(4):
            row = 0.0
            for j in range(4):
                cell = A[i, j] * 2
                row += cell
                A[i, j] = row + cell
            total += row
        return total
    """
    scop = Case(source, (4, 4)).program._scop
    axes = {buffer.label: sum(map(is_private_axis, buffer.shape)) for buffer in scop.temporaries}
    assert axes == {"total": 0, "row": 1, "cell": 2}


def test_a_value_from_the_last_iteration_is_not_lost():
    source = """
    def f(A):
        last = 7.0
        for i in range(6):
            if A[i] > 1:
                last = A[i]
            A[i] = last
    """
    case = Case(source, (6,))
    assert not case.start.moves("parallel", "reverse")
    case.check(case.start)


def test_memory_dependences_list_every_pair():
    scop = Case(*kernels.WORKSPACE).program._scop
    (reuse,) = (d for d in among(scop, ["S0"]) if d.kind == "output")
    outer = scop.statements["S0"].iterators[0]
    gap = reuse.distance(outer, outer)
    assert (sets.least(reuse.pairs, gap), sets.greatest(reuse.pairs, gap)) == (1, 5)


@pytest.mark.parametrize(
    ("value", "operation"),
    [
        ("x[0] + x[i]", "add"),
        ("x[i] + (x[0] - 1)", "add"),
        ("x[0] * x[i]", "mul"),
        ("x[i] - x[0]", None),
        ("x[0] + x[0] * x[i]", None),
        ("(x[0] + x[i]) * 2", None),
    ],
)
def test_reductions_are_recognized(value, operation):
    scop = Case(f"def f(x):\n    for i in range(1, 5):\n        x[0] = {value}", (5,)).program._scop
    assert accumulation_of(scop.statements["S0"].body) == operation


def test_a_temporary_shrinks_when_its_loops_are_fused():
    source = """
    def f(A):
        T = np.empty(len(A))
        for i in range(len(A)):
            T[i] = A[i] * 2
        for j in range(len(A)):
            A[j] = T[j] + T[j]
    """
    case = Case(source, (9,))
    shapes = [
        find(case.check(s).lower(NARROW).body, Allocate)[0].buffer.shape
        for s in (case.start, case.start.fuse("i", "j"))
    ]
    assert shapes == [(build.const(9),), ()]


@pytest.mark.parametrize("length", [0, 2, 7])
def test_threads_keep_partial_sums_of_any_length(length):
    source = """
    def f(A, y):
        for i in range(A.shape[0]):
            for j in range(A.shape[1]):
                y[j] += A[i, j]
    """
    case = Case(source, (length, 3), (3,), strict=False, symbolic=True)
    assert "y_partial" in str(case.check(case.start.parallel("i")).lower(NARROW))
