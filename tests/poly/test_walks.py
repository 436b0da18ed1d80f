"""Whatever legal steps are taken, a strict program gives CPython's bits."""

import random
from unittest import mock

import pytest

import polyc
from polyc.poly import plan
from tests.poly import kernels
from tests.poly.harness import NARROW, WIDE, Case, assert_runs_right
from tests.poly.nests import pipeline, sparse_nest
from tests.poly.walks import random_step, storage_walk
from tests.programs import affine_program, numpy_program


def start(source, seed):
    return polyc.program(source.function, *source.arguments(), strict=True, symbolic=seed % 3 == 1).schedule()


@pytest.mark.parametrize("seed", range(9))
def test_a_walk_over_moves(seed):
    source, rng = sparse_nest(seed, plain=seed % 2 == 0), random.Random(seed)
    schedule = start(source, seed)
    kinds = ["tile", "interchange", "skew", "fuse", "distribute", "reverse", "shift", "vectorize", "unroll", "parallel"]
    for kind in rng.sample(kinds, 5):
        if moves := schedule.moves(kind):
            schedule = schedule.apply(rng.choice(moves))
    assert_runs_right(schedule, source.function, source.arguments, compiled=seed % 3 == 0)


@pytest.mark.parametrize("seed", range(100, 120))
def test_a_walk_over_every_kind_of_step(seed):
    """Integer sums may be reordered even when strict, so those programs exercise reductions too."""
    dtype, rng = ("float64", "int64")[seed % 2], random.Random(seed)
    source = sparse_nest(seed, size=rng.choice((2, 6, 9)), dtype=dtype)
    source = {0: affine_program(seed, 5, dtype), 1: numpy_program(seed, 4)}.get(seed % 16, source)
    schedule = start(source, seed)
    for _ in range(5):
        schedule = random_step(schedule, rng)
    assert_runs_right(
        schedule, source.function, source.arguments, compiled=seed % 8 == 2, machine=rng.choice((NARROW, WIDE))
    )
    assert schedule.program.replay(schedule.to_json()).steps == schedule.steps


@pytest.mark.parametrize("seed", range(10))
def test_a_walk_over_the_storage_of_a_pipeline(seed):
    source = pipeline(seed)
    assert_runs_right(storage_walk(start(source, seed), random.Random(seed)), source.function, source.arguments)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", kernels.WITH_CHILDREN)
def test_a_walk_inside_and_around_opaque_statements(name, seed):
    case, rng = Case(*kernels.WITH_CHILDREN[name], symbolic=seed % 3 == 1), random.Random(seed)
    schedule = case.start
    for _ in range(6):
        schedule = random_step(schedule, rng)
    assert schedule._plan.children
    case.check(schedule)
    assert case.program.replay(schedule.to_json()).lower(NARROW) == schedule.lower(NARROW)


@pytest.mark.parametrize("step", ["interchange i j", "parallel i", "vectorize j", "reverse j"])
def test_the_comparison_catches_an_illegal_step(step):
    case, (kind, *loops) = Case(*kernels.SEIDEL), step.split()
    with mock.patch.object(plan, "violations", lambda *_: iter(())), pytest.raises(AssertionError, match="not equal"):
        case.check(getattr(case.start, kind)(*loops))
