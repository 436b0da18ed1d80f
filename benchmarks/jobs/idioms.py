"""Families of spellings in which flat subscripts, conditions, tables or sheer length hide a regular loop nest."""

from collections.abc import Callable

import numpy as np

from benchmarks.kernels.workload import Workload, up_to

# The Gram matrix of the columns of X


def gram(X, G):
    m, n = X.shape
    for i in range(n):
        for j in range(n):
            for s in range(m):
                G[i, j] += X[s, i] * X[s, j]


def gram_flat(X, G):
    m, n = X.shape
    x, g = X.ravel(), G.ravel()
    for i in range(n):
        for j in range(n):
            for s in range(m):
                g[n * i + j] += x[n * s + i] * x[n * s + j]


def gram_skipping_zeros(X, G):
    m, n = X.shape
    for s in range(m):
        for i in range(n):
            if X[s, i] == 0:
                continue
            for j in range(n):
                G[i, j] += X[s, i] * X[s, j]


def gram_by_outer_products(X, G):
    for sample in X:
        G += np.outer(sample, sample)


def _gram(X, G):
    G += X.T @ X


# Upwind advection on a torus


def advect(u, v):
    m, n = u.shape
    for _ in range(30):
        for i in range(m):
            for j in range(n):
                v[i, j] = 0.5 * u[i, j] + 0.3 * u[(i - 1) % m, j] + 0.2 * u[i, (j + 1) % n]
        u[:] = v


def advect_by_rolling(u, v):
    for _ in range(30):
        v[:] = 0.5 * u + 0.3 * np.roll(u, 1, axis=0) + 0.2 * np.roll(u, -1, axis=1)
        u[:] = v


def advect_by_tables(u, v):
    m, n = u.shape
    above, right = np.roll(np.arange(m), 1), np.roll(np.arange(n), -1)
    for _ in range(30):
        for i in range(m):
            for j in range(n):
                v[i, j] = 0.5 * u[i, j] + 0.3 * u[above[i], j] + 0.2 * u[i, right[j]]
        u[:] = v


def advect_with_conditions(u, v):
    m, n = u.shape
    for _ in range(30):
        for i in range(m):
            for j in range(n):
                above = i - 1 if i > 0 else m - 1
                right = j + 1 if j < n - 1 else 0
                v[i, j] = 0.5 * u[i, j] + 0.3 * u[above, j] + 0.2 * u[i, right]
        u[:] = v


# The largest value in each 3 by 3 window


def peaks(x, out):
    m, n = out.shape
    for i in range(m):
        for j in range(n):
            best = x[i, j]
            for a in range(3):
                for b in range(3):
                    best = max(best, x[i + a, j + b])
            out[i, j] = best


def peaks_by_slices(x, out):
    m, n = out.shape
    out[:] = x[:m, :n]
    for a in range(3):
        for b in range(3):
            np.maximum(out, x[a : a + m, b : b + n], out=out)


def peaks_by_stacking(x, out):
    m, n = out.shape
    out[:] = np.stack([x[k // 3 : k // 3 + m, k % 3 : k % 3 + n] for k in range(9)]).max(axis=0)


def peaks_by_windows(x, out):
    out[:] = np.lib.stride_tricks.sliding_window_view(x, (3, 3)).max(axis=(2, 3))


# A decay chain of 42 species in each cell of a grid. Two spellings walk down the columns.


def decay(c):
    for s in range(1, 42):
        for i in range(c.shape[1]):
            for j in range(c.shape[2]):
                c[s, i, j] += 0.5 * c[s - 1, i, j]


def decay_cell_by_cell(c):
    for j in range(c.shape[2]):
        for i in range(c.shape[1]):
            for s in range(1, 42):
                c[s, i, j] += 0.5 * c[s - 1, i, j]


def decay_written_out(c):
    for j in range(c.shape[2]):
        for i in range(c.shape[1]):
            c[1, i, j] += 0.5 * c[0, i, j]
            c[2, i, j] += 0.5 * c[1, i, j]
            c[3, i, j] += 0.5 * c[2, i, j]
            c[4, i, j] += 0.5 * c[3, i, j]
            c[5, i, j] += 0.5 * c[4, i, j]
            c[6, i, j] += 0.5 * c[5, i, j]
            c[7, i, j] += 0.5 * c[6, i, j]
            c[8, i, j] += 0.5 * c[7, i, j]
            c[9, i, j] += 0.5 * c[8, i, j]
            c[10, i, j] += 0.5 * c[9, i, j]
            c[11, i, j] += 0.5 * c[10, i, j]
            c[12, i, j] += 0.5 * c[11, i, j]
            c[13, i, j] += 0.5 * c[12, i, j]
            c[14, i, j] += 0.5 * c[13, i, j]
            c[15, i, j] += 0.5 * c[14, i, j]
            c[16, i, j] += 0.5 * c[15, i, j]
            c[17, i, j] += 0.5 * c[16, i, j]
            c[18, i, j] += 0.5 * c[17, i, j]
            c[19, i, j] += 0.5 * c[18, i, j]
            c[20, i, j] += 0.5 * c[19, i, j]
            c[21, i, j] += 0.5 * c[20, i, j]
            c[22, i, j] += 0.5 * c[21, i, j]
            c[23, i, j] += 0.5 * c[22, i, j]
            c[24, i, j] += 0.5 * c[23, i, j]
            c[25, i, j] += 0.5 * c[24, i, j]
            c[26, i, j] += 0.5 * c[25, i, j]
            c[27, i, j] += 0.5 * c[26, i, j]
            c[28, i, j] += 0.5 * c[27, i, j]
            c[29, i, j] += 0.5 * c[28, i, j]
            c[30, i, j] += 0.5 * c[29, i, j]
            c[31, i, j] += 0.5 * c[30, i, j]
            c[32, i, j] += 0.5 * c[31, i, j]
            c[33, i, j] += 0.5 * c[32, i, j]
            c[34, i, j] += 0.5 * c[33, i, j]
            c[35, i, j] += 0.5 * c[34, i, j]
            c[36, i, j] += 0.5 * c[35, i, j]
            c[37, i, j] += 0.5 * c[36, i, j]
            c[38, i, j] += 0.5 * c[37, i, j]
            c[39, i, j] += 0.5 * c[38, i, j]
            c[40, i, j] += 0.5 * c[39, i, j]
            c[41, i, j] += 0.5 * c[40, i, j]


def _decay(c):
    for parent, daughter in zip(c, c[1:]):
        daughter += 0.5 * parent


def _family(
    *spellings: Callable[..., None], library: Callable[..., None], inputs: Callable[..., tuple], m: int, n: int
) -> list[Workload]:
    """`m` and `n` are the LARGE sizes."""
    dimensions, earlier = {"m": up_to(5, m), "n": up_to(7, n)}, ((33, 41), (47, 37))
    return [Workload(f.__name__, f, dimensions, inputs, library=library, earlier_sizes=earlier) for f in spellings]


#: Computation -> its spellings.
IDIOMS = {
    "gram": _family(
        *(gram, gram_flat, gram_skipping_zeros, gram_by_outer_products),
        library=_gram,
        inputs=lambda new, m, n: (new.real(m, n), new.real(n, n)),
        m=650,
        n=550,
    ),
    "advection": _family(
        *(advect, advect_by_rolling, advect_by_tables, advect_with_conditions),
        library=advect_by_rolling,
        inputs=lambda new, m, n: (new.real(m, n), new.output(m, n)),
        m=600,
        n=750,
    ),
    "peaks": _family(
        *(peaks, peaks_by_slices, peaks_by_stacking, peaks_by_windows),
        library=peaks_by_slices,
        inputs=lambda new, m, n: (new.real(m + 2, n + 2), new.output(m, n)),
        m=1200,
        n=1500,
    ),
    "decay": _family(
        *(decay, decay_cell_by_cell, decay_written_out),
        library=_decay,
        inputs=lambda new, m, n: (new.real(42, m, n),),
        m=300,
        n=350,
    ),
}
