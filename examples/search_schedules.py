"""A beam search over `moves()`, steered by the estimate.

Run as `python examples/search_schedules.py [SIZE [ROUNDS]]`.
"""

import sys

import numpy as np

import polyc


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def beam_search(start, rounds, width=3):
    """Keep the few schedules with the least estimate, and extend each by every legal move."""
    beam = [(start.estimate().seconds, start)]
    for _ in range(rounds):
        kinds = ("interchange", "tile", "vectorize", "unroll", "parallel", "pack")
        children = [schedule.apply(move) for _, schedule in beam for move in schedule.moves(*kinds)]
        # The same steps in another order give the same estimate, so this keeps one of them, the shortest.
        by_estimate = {child.estimate().seconds: child for child in children} | dict(beam)
        beam = sorted(by_estimate.items())[:width]
        print(f"{len(children):4} schedules, best {beam[0][0] * 1e3:8.3f} ms: {beam[0][1]!r}")
    return beam[0][1]


def main(size=480, rounds=6):
    A, B = np.random.default_rng(0).random((2, size, size))
    program = polyc.program(matmul, A, B, np.zeros_like(A))
    found = beam_search(program.schedule(), rounds)
    for name, schedule in (("source", program.schedule()), ("search", found), ("automatic", program.autoschedule())):
        kernel, C = schedule.compile(), np.zeros_like(A)
        kernel(A, B, C)
        assert np.allclose(C, A @ B)
        print(f"{name:10} {kernel.bench(A, B, C)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
