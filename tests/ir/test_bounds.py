"""Every bound is checked against the values that the interpreter computes."""

import random
from math import prod

import numpy as np
import pytest

from polyc.ir import INDEX, Buffer, Const, DType, For, Function, If, Let, Op, Select, Store, Var, While, build
from polyc.ir.analysis.bounds import Scope, constant_upper_bound, value_range
from polyc.ir.analysis.work import most_work
from polyc.ir.interpreter import evaluate, evaluator, interpret
from polyc.ir.operations import OPERATIONS
from polyc.ir.traversal import find, is_pure

INTEGERS = [dtype for dtype in DType if dtype.is_integer]
N, M, T, I, J = map(Var, "nmtij")  # noqa: E741
DATA = Buffer("data", INDEX, (Const(1),))


def awkward_number(rng, dtype):
    low, high = dtype.limits
    near = rng.choice([0, 0, 0, low, high, dtype.bits, 1 << rng.randrange(dtype.bits)])
    return dtype.normalize(near + rng.randint(-3, 3))


def wrapping_expression(rng, dtype, depth):
    """Any integer operations, unfolded, on two variables of each type."""
    if not depth:
        return (
            Var(f"{rng.choice('ab')}_{dtype}", dtype)
            if rng.random() < 0.7
            else Const(awkward_number(rng, dtype), dtype)
        )
    name = rng.choice([name for name, op in OPERATIONS.items() if dtype.kind in op.kinds and not op.compares])
    if name in ("cast", "bitcast"):
        source = rng.choice([other for other in INTEGERS if name == "cast" or other.size == dtype.size])
        return Op(name, (wrapping_expression(rng, source, depth - 1),), dtype)
    args = tuple(wrapping_expression(rng, dtype, rng.randrange(depth)) for _ in range(OPERATIONS[name].arity))
    if name == "where":
        args = build.lt(args[0], args[1]), args[1], args[2]
        return Select(*args) if rng.random() < 0.5 else Op(name, args, dtype)
    return Op(name, args, dtype)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_constant_bounds_hold_even_where_values_wrap(dtype):
    rng, informative = random.Random(dtype.label), 0
    for _ in range(300):
        expr = wrapping_expression(rng, dtype, rng.randint(1, 3))
        ranges = {var: tuple(sorted(awkward_number(rng, var.dtype) for _ in "lh")) for var in find(expr, Var)}
        low, high = value_range(expr, ranges.get)
        informative += (low, high) != dtype.limits
        value_at = evaluator(expr)
        for _ in range(12):
            point = {
                var.name: rng.choice([a, b, rng.randint(a, b), min(max(a, 0), b)]) for var, (a, b) in ranges.items()
            }
            assert low <= value_at(point) <= high, (expr, ranges, point)
    assert informative > 120


def index_expression(rng, variables, depth):
    if not depth:
        return rng.choice([*variables, *variables[-2:], Const(rng.randint(-4, 6))])
    a, b = (index_expression(rng, variables, rng.randrange(depth)) for _ in "ab")
    small = rng.choice([-3, 2, 3, 4])
    usual = [a + b, a - b, a + small, a * small, build.minimum(a, b), build.maximum(a, b), a // small, a % small]
    unusual = [
        build.op(rng.choice(["mul", "floordiv", "mod", "truncdiv", "rem", "and"]), a, rng.choice([b, small])),
        build.op("abs", a),
        build.select(build.lt(a, 1), a, b),
        build.minimum(DATA[0], a),
        build.cast(build.cast(a * 100, DType.INT8), INDEX) // 32,  # wraps, as does the next
        a * 0x5851F42D4C957F2D // (1 << 61),
    ]
    return rng.choice(usual + usual + unusual)


def random_nest(rng, body):
    """Two loops with a binding between them, outermost first."""
    ends = [index_expression(rng, variables, 2) for variables in ([N, M], [N, M], [N, M, T, I], [N, M, T, I])]
    inner = For(J, ends[2], ends[3], body, rng.choice([1, 1, 2, -1]))
    let = Let(I, index_expression(rng, [N, M, T], 2), (inner,))
    return For(T, ends[0], ends[1], (let,), rng.choice([1, 1, 3, -2])), let, inner


def run(statement, state, sizes):
    values = np.array([0, INDEX.limits[1], INDEX.limits[0]])
    interpret(Function("f", (N, M, DATA, state), (statement,)), [*sizes, np.array([sum(sizes)]), values])
    return values.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_symbolic_bounds_and_work_hold_in_random_nests(seed):
    rng, state, checked = random.Random(seed), Buffer("state", INDEX, (Const(3),)), 0
    for _ in range(120):
        expr = index_expression(rng, [N, M, T, I, J], 2)
        updates = state[0] + 1, build.minimum(state[1], expr), build.maximum(state[2], expr)
        outer, let, inner = random_nest(rng, tuple(Store(state, (Const(k),), new) for k, new in enumerate(updates)))
        scope = Scope([N, M]).inside(outer).inside(let).inside(inner)
        low, high, constant = scope.lower(expr), scope.upper(expr), constant_upper_bound(expr, [outer, inner])
        work = most_work(Function("f", (N, M, DATA, state), (outer,)))
        assert all(is_pure(end) and set(find(end, Var)) <= {N, M} for end in (low, high) if end is not None)
        for _ in range(4):
            sizes = {"n": rng.randint(-3, 8), "m": rng.randint(-3, 8)}
            trips, least, greatest = run(outer, state, list(sizes.values()))
            assert low is None or evaluate(low, sizes) <= least, (outer, expr, sizes)
            assert high is None or greatest <= evaluate(high, sizes), (outer, expr, sizes)
            assert constant is None or greatest <= constant, (outer, expr, sizes)
            assert work is None or 4 * trips <= work_at(work, sizes), (outer, sizes)
            checked += bool(trips) and None not in (low, high, work)
    assert checked > 30


def work_at(work, sizes):
    return sum(count * prod(evaluate(factor, sizes) for factor in factors) for factors, count in work.items())


def test_terms_cancel_inside_a_tile():
    points = For(I, T, build.minimum(T + 32, N), ())
    tiles = For(T, build.ZERO, N, (points,), 32)
    scope = Scope([N]).inside(tiles).inside(points)
    assert scope.lower(I - T) == Const(0) and evaluate(scope.upper(I - T), {"n": 1000}) == 31
    assert scope.lower(2 * I) == Const(0) and evaluate(scope.upper(2 * I), {"n": 1000}) == 1998
    assert constant_upper_bound(I - T, [tiles, points]) == 31
    assert constant_upper_bound(I, [tiles, points]) is None
    assert Scope().most_trips(points) == Const(32)


def test_a_tile_size_is_found_among_many_other_limits():
    start = build.maximum(T, *(Var(f"low{k}") for k in range(6)))
    stop = build.minimum(T + 32, *(Var(f"high{k}") for k in range(6)))
    assert constant_upper_bound(stop - start) == 32


def test_a_load_does_not_cancel_with_an_earlier_one():
    assert constant_upper_bound(I - DATA[0], [For(I, build.ZERO, DATA[0], ())]) is None


def test_a_distance_that_wraps_is_not_taken_for_a_short_one():
    assert Scope().most_trips(For(I, *map(Const, INDEX.limits), ())) is None


def test_work_of_a_triangle_a_branch_and_loops_on_data():
    store = Store(DATA, (build.ZERO,), build.ONE)

    def work(statement):
        return most_work(Function("f", (N, DATA), (statement,)))

    triangle = For(I, build.ZERO, N, (For(J, build.ZERO, I, (store,)),))
    assert work_at(work(triangle), {"n": 10}) == 10 + 2 * 10 * 9
    assert work(If(build.lt(N, 0), (store,), (store, store))) == {(): 2}
    assert work(For(I, build.ZERO, DATA[0] % 8, (store,))) == {(): 14}
    assert work(For(I, build.ZERO, DATA[0], (store,))) is None
    assert work(While(build.TRUE, ())) is None
