"""Blocks for tables that feed their own products: rounds of pivots, and sums over intervals."""

import itertools

import numpy as np
import pytest

import polyc
from polyc.ir import For, Select
from polyc.ir.traversal import find
from polyc.poly import sets
from polyc.poly.auto.recipes import intervals, pivots
from tests.agreement import define
from tests.poly.harness import NARROW, WIDE, Case, assert_runs_right, loops_of

SHORTEST_PATHS = """
def f(D):
    for k in range(len(D)):
        for i in range(len(D)):
            for j in range(len(D)):
                D[i, j] = min(D[i, j], D[i, k] + D[k, j])
"""
NAN_TAKEN_ON = """
def f(D):
    for k in range(len(D)):
        for j in range(len(D)):
            for i in range(len(D)):
                D[i, j] = D[i, j] if D[i, j] < D[i, k] + D[k, j] else D[i, k] + D[k, j]
"""
WHOLE_ARRAYS = """
def f(D):
    for k in range(len(D)):
        D[:] = np.minimum(D, D[:, k, None] + D[k, :])
"""
INVERSE = """
def f(A):
    for k in range(len(A)):
        p = 1 / A[k, k]
        A[k, k] = 1
        for j in range(len(A)):
            A[k, j] *= p
        for i in range(len(A)):
            if i != k:
                factor = A[i, k]
                A[i, k] = 0
                for j in range(len(A)):
                    A[i, j] -= factor * A[k, j]
"""
FOLDING = """
def f(S):
    for i in range(len(S) - 2, -1, -1):
        for j in range(i + 1, len(S)):
            S[i, j] = max(S[i + 1, j], S[i, j - 1]) + S[j, i]
            for k in range(i + 1, j):
                S[i, j] = max(S[i, j], S[i, k] + S[k + 1, j])
"""
BY_LENGTH = """
def f(m):
    for length in range(1, len(m)):
        for i in range(len(m) - length):
            j = i + length
            best = np.inf
            for k in range(i, j):
                best = min(best, m[i, k] + m[k + 1, j])
            m[i, j] += best
"""


def weights(n, dtype):
    """Some are negative, on the diagonal too, so that a round changes its own pivots."""
    table = np.random.default_rng(n).integers(0, 200, (n, n)).astype(dtype) - 3
    table[n // 2 :: 5, n // 2 :: 5] = -1
    return table


def with_nans(n, dtype):
    table = weights(n, dtype)
    table[n // 3 :: 7, n // 2 :: 6] = np.nan
    return table


def dominant(n, dtype):
    return weights(n, dtype) + 1000 * np.eye(n)


@pytest.mark.parametrize(
    ("source", "table", "dtype", "machine", "tiles"),
    [
        pytest.param(SHORTEST_PATHS, weights, "int64", NARROW, 4, id="shortest paths"),
        pytest.param(NAN_TAKEN_ON, with_nans, "float32", WIDE, 4, id="NaN taken on"),
        pytest.param(WHOLE_ARRAYS, with_nans, "float64", WIDE, 4, id="whole arrays"),
        pytest.param(INVERSE, dominant, "float64", NARROW, 4, id="inverse"),
        pytest.param(FOLDING, weights, "int32", NARROW, 1, id="folding"),
        pytest.param(BY_LENGTH, weights, "float64", WIDE, 1, id="by length"),
    ],
)
def test_the_bulk_is_a_register_tile_and_gives_the_same_values(source, table, dtype, machine, tiles, monkeypatch):
    monkeypatch.setattr(pivots, "_BLOCK", 6)
    monkeypatch.setattr(intervals, "_TILE", 6)
    function = define(source)
    program = polyc.program(function, np.zeros((600, 600), dtype), symbolic=True)
    schedule = program.autoschedule(machine=machine, budget=None)
    loops = ([level.loop for level in leaf.levels] for leaf in schedule._plan.tree.leaves)
    assert sum(len(each) > 3 and each[-3].unroll > 1 and each[-2].vector for each in loops) >= tiles
    for n in (0, 6, 15):
        assert_runs_right(schedule, function, lambda n=n: [table(n, dtype)], exact=source != INVERSE, machine=machine)


def test_a_snapshot_lets_its_reader_wait_until_the_element_is_overwritten():
    source = """
    def f(A, w):
        for k in range(7):
            for i in range(k - 1, -1, -1):
                w[i] += A[k]
            A[k] = 0
    """
    case = Case(source, (7,), (7,))
    groups = [["S0_seen"], ["S1"], ["S0"]]
    seen = case.check(case.start.snapshot("S0", "A", along="i").distribute("k", groups=groups))
    assert list(loops_of(seen)) == ["S0_seen", "S1", "S0"]
    with pytest.raises(polyc.IllegalScheduleError):
        case.start.distribute("k", groups=groups[1:])


@pytest.mark.parametrize(
    ("body", "along", "message"),
    [
        ("A[i] += A[k]", "i", "S0 writes those elements between the reads"),
        ("w[i] += A[k]; A[3] = i", "i", "S1 writes those elements between the reads"),
        ("w[i] += A[i]", "i", "must read the same elements"),
        ("w[i] += A[k]", "j", "needs a loop of the source"),
    ],
)
def test_a_snapshot_is_refused_where_one_copy_cannot_serve(body, along, message):
    case = Case(f"def f(A, w):\n    for k in range(7):\n        for i in range(7):\n            {body}", (7,), (7,))
    with pytest.raises(polyc.ScheduleError, match=message):
        case.start.snapshot("S0", "A", along=along)


def test_an_alignment_with_a_running_best_runs_its_diagonals_in_lanes():
    source = """
    def f(a, b, H):
        best = 0
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                score = max(0, H[i - 1, j - 1] + (2 if a[i - 1] == b[j - 1] else -1))
                score = max(score, H[i - 1, j] - 1)
                score = max(score, H[i, j - 1] - 1)
                H[i, j] = score
                best = max(best, score)
        return best
    """

    def arguments(m, n):
        letters = np.random.default_rng(0).integers(0, 4, m + n, np.int8)
        return [letters[:m].copy(), letters[m:].copy(), np.zeros((m + 1, n + 1), np.int64)]

    function = define(source)
    schedule = polyc.program(function, *arguments(200, 300), symbolic=True).autoschedule(machine=NARROW)
    assert [loop.label for loop in find(schedule.lower(NARROW).body, For) if loop.lanes > 1] == ["i"]
    assert_runs_right(schedule, function, lambda: arguments(19, 27))


def test_c_reads_ahead_of_a_choice_only_what_other_iterations_store(tmp_path):
    (path := tmp_path / "table.c").write_text("""
    #define max(a, b) ((a) > (b) ? (a) : (b))
    void f(const char a[99], const char b[99], int L[99][99]) {
    #pragma scop
        for (int i = 1; i < 90; i++)
            for (int j = 1; j < 97; j++)
                L[i][j] = a[i] == b[j] ? L[i - 1][j - 1] + 1 : max(L[i - 1][j], L[i][j - 1]);
    #pragma endscop
    }""")
    (program,) = polyc.from_c(path)
    schedule = program.autoschedule(machine=NARROW)
    (eager,) = (s for s in schedule._plan.scop.statements.values() if not find(s.body, Select))
    assert [sets.least(eager.domain, counter) for counter in eager.iterators] == [2, 2]
    assert schedule._plan.tree.leaf(eager.name).levels[0].loop.vector
    a, b = np.random.default_rng(0).integers(0, 4, (2, 99), np.int8)
    got, want = np.zeros((2, 99, 99), np.int32)
    schedule.compile()(a, b, got)
    for i, j in itertools.product(range(1, 90), range(1, 97)):
        want[i, j] = want[i - 1, j - 1] + 1 if a[i] == b[j] else max(want[i - 1, j], want[i, j - 1])
    assert (got == want).all()
