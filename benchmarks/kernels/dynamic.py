"""Dynamic programs."""

import numpy as np

from benchmarks.kernels.workload import Inputs, prange, workload


def _edge_weights(new: Inputs, n: int) -> tuple:
    """Weights spread so widely that shortest paths have many edges."""
    weights = new.integers(1, 1_000_000, n, n)
    np.fill_diagonal(weights, 0)
    return (weights,)


@workload(
    "floyd-warshall",
    polybench=True,
    dtype="int32",
    dimensions={"n": (11, 60, 180, 500, 2800)},
    inputs=_edge_weights,
    operations=lambda n: 2 * n**3,
)
def floyd_warshall(D):
    """Shortest paths between all pairs, in place."""
    n = D.shape[0]
    for k in range(n):
        for i in prange(n):
            for j in range(n):
                D[i, j] = min(D[i, j], D[i, k] + D[k, j])


@workload(
    polybench=True,
    dtype="int32",
    dimensions={"n": (13, 60, 180, 500, 2500)},
    inputs=lambda new, n: (new.integers(0, 4, n, dtype="int8"), new.zeros(n, n)),
    operations=lambda n: n**3 / 3,
    elements=lambda n: n * n / 2,
)
def nussinov(bases, S):
    """S[i, j] is the most nested pairs among bases i to j. Complementary bases sum to 3; neighbours never pair."""
    n = bases.shape[0]
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            S[i, j] = max(S[i + 1, j], S[i, j - 1])
            if j - i > 1:
                S[i, j] = max(S[i, j], S[i + 1, j - 1] + (1 if bases[i] + bases[j] == 3 else 0))
            for k in range(i + 1, j):
                S[i, j] = max(S[i, j], S[i, k] + S[k + 1, j])


@workload(
    "smith-waterman",
    dtype="int32",
    dimensions={"m": (11, 60, 200, 1000, 5000), "n": (14, 70, 240, 1200, 6000)},
    inputs=lambda new, m, n: (
        (new.integers(0, 4, m, dtype="uint8"), new.integers(0, 4, n, dtype="uint8"), new.zeros(m + 1, n + 1))
    ),
    operations=lambda m, n: 7 * m * n,
)
def smith_waterman(a, b, H):
    """The scores of local alignments, with a linear gap penalty."""
    for i in range(1, a.shape[0] + 1):
        for j in range(1, b.shape[0] + 1):
            aligned = H[i - 1, j - 1] + (3 if a[i - 1] == b[j - 1] else -3)
            H[i, j] = max(aligned, H[i - 1, j] - 2, H[i, j - 1] - 2, 0)


@workload(
    dtype="float32",
    dimensions={"steps": (5, 20, 50, 200, 1000), "n": (9, 24, 60, 200, 700)},
    inputs=lambda new, steps, n: (-new.positive(n, n), -new.positive(steps, n), -new.positive(steps, n)),
    operations=lambda steps, n: 2 * (steps - 1) * n * n,
)
def viterbi(transition, emission, score):
    """score[t, j] is the log probability of the best path that is in state j at time t, given score[0]."""
    steps, n = score.shape
    for t in range(1, steps):
        for j in prange(n):
            best = score[t - 1, 0] + transition[0, j]
            for i in range(1, n):
                best = max(best, score[t - 1, i] + transition[i, j])
            score[t, j] = best + emission[t, j]
