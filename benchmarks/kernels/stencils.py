"""Iterated stencils. Boundary values stay fixed unless a kernel says otherwise."""

import numpy as np

from benchmarks.kernels.workload import prange, workload

_STEPS = (3, 20, 40, 100, 500)


@workload(
    "jacobi-1d",
    polybench=True,
    dimensions={"steps": _STEPS, "n": (19, 30, 120, 400, 2000)},
    inputs=lambda new, steps, n: (steps, new.positive(n), new.positive(n)),
    operations=lambda steps, n: 6 * steps * (n - 2),
)
def jacobi_1d(steps, U, V):
    """Three-point means, from U to V and back in each step."""
    n = U.shape[0]
    for t in range(steps):
        for i in prange(1, n - 1):
            V[i] = (U[i - 1] + U[i] + U[i + 1]) * (1.0 / 3.0)
        for i in prange(1, n - 1):
            U[i] = (V[i - 1] + V[i] + V[i + 1]) * (1.0 / 3.0)


@workload(
    "jacobi-2d",
    polybench=True,
    dimensions={"steps": _STEPS, "n": (11, 30, 90, 250, 1300)},
    inputs=lambda new, steps, n: (steps, new.positive(n, n), new.positive(n, n)),
    operations=lambda steps, n: 10 * steps * (n - 2) ** 2,
)
def jacobi_2d(steps, U, V):
    """Five-point means, from U to V and back in each step."""
    m, n = U.shape
    for t in range(steps):
        for i in prange(1, m - 1):
            for j in range(1, n - 1):
                V[i, j] = (U[i - 1, j] + U[i, j - 1] + U[i, j] + U[i, j + 1] + U[i + 1, j]) * 0.2
        for i in prange(1, m - 1):
            for j in range(1, n - 1):
                U[i, j] = (V[i - 1, j] + V[i, j - 1] + V[i, j] + V[i, j + 1] + V[i + 1, j]) * 0.2


@workload(
    "seidel-2d",
    polybench=True,
    dimensions={"steps": _STEPS, "n": (11, 40, 120, 400, 2000)},
    inputs=lambda new, steps, n: (steps, new.positive(n, n)),
    operations=lambda steps, n: 9 * steps * (n - 2) ** 2,
)
def seidel_2d(steps, U):
    """Nine-point means in place (Gauss-Seidel)."""
    m, n = U.shape
    for t in range(steps):
        for i in range(1, m - 1):
            for j in range(1, n - 1):
                U[i, j] = (
                    U[i - 1, j - 1] + U[i - 1, j] + U[i - 1, j + 1]
                    + U[i, j - 1] + U[i, j] + U[i, j + 1]
                    + U[i + 1, j - 1] + U[i + 1, j] + U[i + 1, j + 1]
                ) / 9.0  # fmt: skip


@workload(
    "heat-3d",
    polybench=True,
    dimensions={"steps": _STEPS, "n": (7, 10, 20, 40, 120)},
    inputs=lambda new, steps, n: (steps, new.positive(n, n, n), new.positive(n, n, n)),
    operations=lambda steps, n: 24 * steps * (n - 2) ** 3,
)
def heat_3d(steps, U, V):
    """Forward Euler for the heat equation, with a second difference along each axis; from U to V and back."""
    m, n, p = U.shape
    for t in range(steps):
        for i in prange(1, m - 1):
            for j in range(1, n - 1):
                for k in range(1, p - 1):
                    V[i, j, k] = (
                        U[i, j, k]
                        + 0.1 * (U[i - 1, j, k] - 2.0 * U[i, j, k] + U[i + 1, j, k])
                        + 0.1 * (U[i, j - 1, k] - 2.0 * U[i, j, k] + U[i, j + 1, k])
                        + 0.1 * (U[i, j, k - 1] - 2.0 * U[i, j, k] + U[i, j, k + 1])
                    )
        for i in prange(1, m - 1):
            for j in range(1, n - 1):
                for k in range(1, p - 1):
                    U[i, j, k] = (
                        V[i, j, k]
                        + 0.1 * (V[i - 1, j, k] - 2.0 * V[i, j, k] + V[i + 1, j, k])
                        + 0.1 * (V[i, j - 1, k] - 2.0 * V[i, j, k] + V[i, j + 1, k])
                        + 0.1 * (V[i, j, k - 1] - 2.0 * V[i, j, k] + V[i, j, k + 1])
                    )


@workload(
    "fdtd-2d",
    polybench=True,
    dimensions={"steps": _STEPS, "m": (7, 20, 60, 200, 1000), "n": (11, 30, 80, 240, 1200)},
    inputs=lambda new, steps, m, n: (new.real(steps), new.real(m, n), new.real(m, n), new.real(m, n)),
    operations=lambda steps, m, n: 11 * steps * m * n,
)
def fdtd_2d(source, Ex, Ey, Hz):
    """Yee's scheme for a transverse electric field, driven along the first row. It is stable: 0.6 * 0.6 < 1 / 2."""
    m, n = Hz.shape
    for t in range(source.shape[0]):
        for j in range(n):
            Ey[0, j] = source[t]
        for i in prange(1, m):
            for j in range(n):
                Ey[i, j] -= 0.6 * (Hz[i, j] - Hz[i - 1, j])
        for i in prange(m):
            for j in range(1, n):
                Ex[i, j] += 0.6 * (Hz[i, j] - Hz[i, j - 1])
        for i in prange(m - 1):
            for j in range(n - 1):
                Hz[i, j] += 0.6 * ((Ex[i, j + 1] - Ex[i, j]) - (Ey[i + 1, j] - Ey[i, j]))


@workload(
    polybench=True,
    dimensions={"steps": _STEPS, "n": (9, 20, 60, 200, 1000)},
    inputs=lambda new, steps, n: (steps, 0.8, *(new.positive(n, n) for _ in range(4))),
    operations=lambda steps, n: 26 * steps * (n - 2) ** 2,
)
def adi(steps, r, U, V, P, Q):
    """Peaceman-Rachford for the heat equation: a half step implicit along columns, then one implicit along rows.

    Each line solves -r x[j - 1] + (1 + 2r) x[j] - r x[j + 1] = rhs[j] by Thomas's x[j] = P[j] x[j + 1] + Q[j].
    """
    n = U.shape[0]
    for t in range(steps):
        for i in prange(1, n - 1):
            P[i, 0] = 0.0
            Q[i, 0] = V[0, i]
            for j in range(1, n - 1):
                pivot = 1.0 + 2.0 * r - r * P[i, j - 1]
                P[i, j] = r / pivot
                Q[i, j] = (r * (U[j, i - 1] + U[j, i + 1]) + (1.0 - 2.0 * r) * U[j, i] + r * Q[i, j - 1]) / pivot
            for j in range(n - 2, 0, -1):
                V[j, i] = P[i, j] * V[j + 1, i] + Q[i, j]
        for i in prange(1, n - 1):
            P[i, 0] = 0.0
            Q[i, 0] = U[i, 0]
            for j in range(1, n - 1):
                pivot = 1.0 + 2.0 * r - r * P[i, j - 1]
                P[i, j] = r / pivot
                Q[i, j] = (r * (V[i - 1, j] + V[i + 1, j]) + (1.0 - 2.0 * r) * V[i, j] + r * Q[i, j - 1]) / pivot
            for j in range(n - 2, 0, -1):
                U[i, j] = P[i, j] * U[i, j + 1] + Q[i, j]


@workload(
    "wave-2d",
    dtype="float32",
    dimensions={"steps": (2, 10, 20, 40, 50), "n": (13, 30, 90, 400, 3000)},
    inputs=lambda new, steps, n: (steps, new.real(n, n, low=0.1, high=0.3), new.real(n, n), new.real(n, n)),
    operations=lambda steps, n: 30 * steps * (n - 4) ** 2,
)
def wave_2d(steps, courant2, U, V):
    """Leapfrog for the acoustic wave equation in a varying medium, fourth order in space. U and V alternate."""
    m, n = U.shape
    centre = np.float32(-5.0)
    near = np.float32(4.0 / 3.0)
    far = np.float32(-1.0 / 12.0)
    for t in range(steps):
        for i in prange(2, m - 2):
            for j in range(2, n - 2):
                laplacian = (
                    centre * U[i, j]
                    + near * (U[i - 1, j] + U[i + 1, j] + U[i, j - 1] + U[i, j + 1])
                    + far * (U[i - 2, j] + U[i + 2, j] + U[i, j - 2] + U[i, j + 2])
                )
                V[i, j] = U[i, j] + U[i, j] - V[i, j] + courant2[i, j] * laplacian
        for i in prange(2, m - 2):
            for j in range(2, n - 2):
                laplacian = (
                    centre * V[i, j]
                    + near * (V[i - 1, j] + V[i + 1, j] + V[i, j - 1] + V[i, j + 1])
                    + far * (V[i - 2, j] + V[i + 2, j] + V[i, j - 2] + V[i, j + 2])
                )
                U[i, j] = V[i, j] + V[i, j] - U[i, j] + courant2[i, j] * laplacian
