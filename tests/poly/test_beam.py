"""The beam over moves: the groupings that it finds, what it leaves alone, and that each move keeps the results."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.hardware import Cache
from polyc.poly import auto
from polyc.poly.auto import beam, driver, table
from polyc.poly.auto.arrangement import arrange
from polyc.poly.auto.drafts import drafted
from polyc.poly.auto.search import SearchScope
from polyc.poly.graphs import shortest_paths, strong_components
from polyc.poly.plan import Plan
from tests.poly.test_auto import AVX2, AVX512, kinds, nests, register_tiles, scratch_bytes

ONE_CORE = replace(AVX2, cores=1)


def attention(Q, K, V, out):
    S = Q @ K.T * 0.125
    P = np.exp(S - S.max(axis=1, keepdims=True))
    out[:] = (P / P.sum(axis=1, keepdims=True)) @ V


def two_layers(X, W, H, U, out):
    H[:] = np.maximum(X @ W - 1, 0)
    out[:] = H @ U


def gram(X, W, out):
    H = np.maximum(X @ W - 1, 0)
    out[:] = H.T @ H


def batched_layers(X, W, U, out):
    out[:] = np.maximum(X @ W - 1, 0) @ U


def separable(a, t, out):
    for i in range(a.shape[0]):
        for j in range(1, a.shape[1] - 1):
            t[i, j] = a[i, j - 1] + a[i, j] + a[i, j + 1]
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = t[i - 1, j] + t[i, j] + t[i + 1, j]


def offset(a, t, out):
    for i in range(len(a)):
        t[i] = a[i] * 2 + 1
    for i in range(len(a) - 3):
        out[i] = t[i + 3] * a[i + 3]


def overwrites_its_input(a, t, out):
    for i in range(1, len(a)):
        t[i] = a[i] - a[i - 1]
    for i in range(len(a)):
        a[i] = t[i] * 3
    for i in range(len(a) - 2):
        out[i] = a[i + 2] + t[i]


def two_ranges(A, x, y):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            x[i] += A[i, j]
    for i in range(5, A.shape[0] - 5):
        for j in range(A.shape[1]):
            y[i] += A[i, j] * A[i, j]


def reverses(a, t, out):
    for i in range(len(a)):
        t[i] = a[i] + 1
    for i in range(len(a)):
        out[i] = t[len(a) - 1 - i]


def two_results(A, B, P, Q):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                P[i, j] = 0.5 * P[i, j] + Q[i, j] * A[i, k]
                Q[i, j] = 0.25 * P[i, j] - B[k, j]


def scheduled(function, *shapes, machine=AVX2, **options):
    return polyc.program(function, *map(np.empty, shapes)).autoschedule(machine=machine, **options)


def outermost_loops(schedule):
    return {id(loops[0]): loops[0] for _, loops in nests(schedule)}.values()


@pytest.mark.parametrize("machine", [AVX2, AVX512], ids=["256", "512"])
def test_a_chain_of_products_runs_in_strips_and_keeps_its_register_tiles(machine):
    schedule = scheduled(attention, *[(4000, 32)] * 4, machine=machine)
    assert scratch_bytes(schedule) < 4000 * 4000 * 8 / 10
    assert len(register_tiles(schedule, machine)) == 2
    assert "in strips of" in schedule.explain()


def test_an_intermediate_argument_is_used_while_it_is_in_cache():
    schedule = scheduled(two_layers, (50000, 8), (8, 128), (50000, 128), (128, 8), (50000, 8))
    (strips,) = outermost_loops(schedule)
    assert strips.parallel and len(register_tiles(schedule)) == 2


def test_a_product_that_sums_over_the_rows_takes_them_strip_by_strip():
    schedule = scheduled(gram, (200000, 8), (8, 32), (32, 32))
    assert scratch_bytes(schedule) < 1 << 20 and len(register_tiles(schedule)) == 2


def test_strips_go_inside_a_batch_that_is_too_large_for_the_cache():
    schedule = scheduled(batched_layers, (4, 20000, 8), (4, 8, 256), (4, 256, 8), (4, 20000, 8))
    assert scratch_bytes(schedule) < 1 << 20 and len(register_tiles(schedule)) == 2


@pytest.mark.parametrize(
    "function, shapes",
    [(separable, [(2000, 2000)] * 3), (offset, [10**7] * 3), (two_ranges, [(3000, 2000), 3000, 3000])],
)
def test_nests_with_other_ranges_or_offsets_share_their_outer_loop(function, shapes):
    assert len(outermost_loops(scheduled(function, *shapes, machine=ONE_CORE))) == 1


@pytest.mark.parametrize("function, size", [(offset, 3000), (reverses, 10**7)])
def test_nests_stay_apart_where_that_would_save_nothing(function, size):
    assert len(outermost_loops(scheduled(function, size, size, size))) == 2


def test_the_middle_loop_of_a_transposition_goes_outermost():
    def reversed_axes(A, B):
        for i in range(A.shape[0]):
            for j in range(A.shape[1]):
                for k in range(A.shape[2]):
                    B[k, j, i] = 2 * A[i, j, k]

    ((_, loops), *_) = nests(scheduled(reversed_axes, *[(200, 200, 200)] * 2))
    assert loops[0].label == "j"


def test_bytes_get_a_loop_of_their_own_so_that_they_fill_their_vectors():
    def mixed(a, b, x, y):
        for i in range(len(a)):
            a[i] = (a[i] >> 1) + (b[i] >> 2) + (a[i] & b[i])
            y[i] = x[i] * 2

    arrays = [np.empty(20000, dtype) for dtype in (np.uint8, np.uint8, float, float)]
    schedule = polyc.program(mixed, *arrays).autoschedule(machine=ONE_CORE)
    assert {loops[-1].lanes for _, loops in nests(schedule)} == {32, 4}


def test_a_callers_cost_ranks_the_groupings():
    def cost(schedule):
        return schedule.estimate().seconds * (10 if "fuse" in kinds(schedule) else 1)

    assert "fuse" in kinds(scheduled(offset, *[10**7] * 3))
    assert "fuse" not in kinds(scheduled(offset, *[10**7] * 3, cost=cost))


def test_an_override_takes_the_grouping_that_lost():
    scop = polyc.program(offset, *[np.empty(10**7) for _ in range(3)])._scop
    (decision,) = (each for each in auto.autoschedule(scop, AVX2).decisions if each.subject.startswith("the loops"))
    plan = auto.autoschedule(scop, AVX2, overrides={decision.subject: "the default grouping"}).plan
    assert decision.options[0][0] != "the default grouping" and len(plan.tree.roots) == 2


def test_a_default_near_its_roofs_needs_no_draft(monkeypatch):
    def scaled(x, y):
        y[:] = 2 * x

    monkeypatch.setattr(beam, "drafted", None)
    assert "vectorize" in kinds(scheduled(scaled, (3000, 3000), (3000, 3000)))


#: Caches so small, and threads so cheap, that the moves apply to small inputs.
TINY = replace(
    AVX2,
    caches=(Cache("L1", 256, 180e9), Cache("L2", 1024, 60e9), Cache("L3", 4096, 20e9, shared=True)),
    wake_seconds=0,
    dispatch_seconds=0,
)

SMALL_CASES = {
    two_layers: lambda n: [(n, 5), (5, 11), (n, 11), (11, 9), (n, 9)],
    separable: lambda n: [(n, 23)] * 3,
    offset: lambda n: [7 * n] * 3,
    overwrites_its_input: lambda n: [7 * n] * 3,
    two_ranges: lambda n: [(n, 21), n, n],
    two_results: lambda n: [(n, 19), (19, 21), (n, 21), (n, 21)],
}


@pytest.mark.parametrize("number, function", list(enumerate(SMALL_CASES)), ids=[f.__name__ for f in SMALL_CASES])
def test_every_move_keeps_the_results(number, function):
    """The first proposal of each, in one kernel for all sizes. The shortest leave some loops empty."""
    dtype, bits = (np.float64, np.float32)[number % 2], (256, 512)[number // 2 % 2]

    def arguments(n):
        rng = np.random.default_rng(n)
        return [rng.uniform(0.5, 1, shape).astype(dtype) for shape in SMALL_CASES[function](n)]

    program = polyc.program(function, *arguments(101), symbolic=True)
    plan, scope = Plan.source_order(program._scop), SearchScope()
    search = driver.new_search(plan, replace(TINY, vector_bits=bits), arrange, None, None)
    draft = drafted(search, plan, scope)
    proposals = (move.propose(search, draft if move.marks else plan, scope) for move in table.MOVES)
    moved = [first for each in proposals if (first := next((p for _, p in each if p), None))]
    assert moved
    for each in moved:
        kernel = polyc.Schedule(program, drafted(search, each, scope), program.schedule().stats).compile(threads=2)
        for n in (101, 48, 2):
            kernel.check(*arguments(n))


@pytest.mark.parametrize(
    "function, shapes",
    [(attention, [(5003, 5), (501, 5), (501, 9), (5003, 9)]), (gram, [(100003, 5), (5, 27), (27, 27)])],
)
def test_products_in_strips_give_the_right_results(function, shapes):
    rng = np.random.default_rng(0)
    arguments = [rng.uniform(0.5, 1, shape) for shape in shapes]
    schedule = polyc.program(function, *arguments).autoschedule(machine=AVX2)
    assert "in strips of" in schedule.explain()
    schedule.compile(threads=2).check(*arguments)


def test_components_are_the_cycles_in_the_earliest_order():
    pick = random.Random(0).randrange
    for _ in range(200):
        edges = [(pick(6), pick(6)) for _ in range(pick(10))]
        paths = {(a, a) for a in range(6)} | set(edges)
        for middle, a, b in itertools.product(range(6), repeat=3):
            paths |= {(a, b)} if {(a, middle), (middle, b)} <= paths else set()
        cycles = sorted({tuple(b for b in range(6) if {(a, b), (b, a)} <= paths) for a in range(6)})
        orders = itertools.permutations(cycles)
        legal = (o for o in orders if not any((b[0], a[0]) in paths for a, b in itertools.combinations(o, 2)))
        assert tuple(map(tuple, strong_components(6, edges))) == next(legal)


def test_shortest_paths_stop_at_a_negative_cycle():
    edges = [("b", "c", -2), ("a", "b", -1), ("c", "a", 3)]
    assert shortest_paths("abc", edges) == {"a": 0, "b": -1, "c": -3}
    assert shortest_paths("abc", [*edges, ("c", "a", 2)]) is None


def test_a_short_loop_with_many_loads_gets_no_more_vectors_than_can_be_written_out():
    def star(weights, u, out):
        for x in range(4, u.shape[0] - 4):
            for y in range(4, u.shape[1] - 4):
                for z in range(4, u.shape[2] - 4):
                    total = weights[0] * u[x, y, z]
                    for k in range(1, 5):
                        ahead = u[x + k, y, z] + u[x, y + k, z] + u[x, y, z + k]
                        behind = u[x - k, y, z] + u[x, y - k, z] + u[x, y, z - k]
                        total += weights[k] * (ahead + behind)
                    out[x, y, z] = total

    grids = np.zeros((2, 100, 100, 168), np.float32)
    steps = polyc.program(star, np.ones(5, np.float32), *grids).autoschedule(machine=AVX2).steps
    assert any(step.kind == "vectorize" for step in steps)
    assert all(step.factor <= 2 for step in steps if step.kind == "unroll")
