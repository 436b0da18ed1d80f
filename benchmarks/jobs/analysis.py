"""Sparse products, volumes, distances and clusters against SciPy and scikit-learn."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.kernels.workload import Tool, Workload, up_to, workload

ANALYSIS: dict[str, Workload] = {}
job = partial(workload, registry=ANALYSIS)


def scipy(module: str, call: Callable[..., object]) -> Tool:
    """`call` takes that module of SciPy and the job's arguments. None of these functions can use threads."""
    return Tool("SciPy", lambda threads, *arguments: partial(call, import_module(f"scipy.{module}"), *arguments))


# Sparse products


def _sparse_product(starts, columns, values, x, y):
    y[:] = np.add.reduceat((values * x[columns].T).T, starts[:-1])


def _scipy_product(threads, starts, columns, values, x, y):
    from scipy.sparse import csr_array

    matrix = csr_array((values, columns, starts), (len(y), len(x)))
    return lambda: matrix @ x


sparse_job = partial(job, library=_sparse_product, tool=Tool("SciPy", _scipy_product, returns_result=True))


@sparse_job(
    dimensions={"n": up_to(9, 200_000)}, inputs=lambda new, n: (*new.sparse_rows(n, 30), new.real(n), new.output(n))
)
def sparse_times_vector(starts, columns, values, x, y):
    for i in range(len(y)):
        total = 0.0
        for e in range(starts[i], starts[i + 1]):
            total += values[e] * x[columns[e]]
        y[i] = total


@sparse_job(
    dimensions={"n": up_to(9, 20_000), "width": up_to(3, 64)},
    inputs=lambda new, n, width: (*new.sparse_rows(n, 30), new.real(n, width), new.output(n, width)),
    dtype="float32",
)
def sparse_times_dense(starts, columns, values, X, Y):
    for i in range(len(Y)):
        Y[i] = 0
        for e in range(starts[i], starts[i + 1]):
            Y[i] += values[e] * X[columns[e]]


# Volumes


def _laplace(volume, out):
    out[:] = sum(
        np.diff(volume, 2, axis, prepend=volume.take([0], axis), append=volume.take([-1], axis)) for axis in range(3)
    )


@job(
    dimensions={"n": up_to(5, 128)},
    inputs=lambda new, n: (new.real(n, n, n), new.output(n, n, n)),
    library=_laplace,
    tool=scipy("ndimage", lambda ndimage, volume, out: ndimage.laplace(volume, out, "nearest")),
)
def laplace_3d(volume, out):
    p = np.pad(volume, 1, mode="edge")
    ahead = p[2:, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, 1:-1, 2:]
    behind = p[:-2, 1:-1, 1:-1] + p[1:-1, :-2, 1:-1] + p[1:-1, 1:-1, :-2]
    out[:] = ahead + behind - 6 * volume


def _probe_volume(volume, points, out):
    corners = (points.astype(int) + np.array(corner)[:, None] for corner in np.ndindex(2, 2, 2))
    out[:] = sum((1 - abs(points - corner)).prod(axis=0) * volume[tuple(corner)] for corner in corners)


@job(
    dimensions={"n": up_to(4, 64), "points": up_to(10, 400_000)},
    inputs=lambda new, n, points: (new.real(n, n, n), new.real(3, points, low=0, high=n - 1), new.output(points)),
    library=_probe_volume,
    tool=scipy("ndimage", lambda ndimage, volume, points, out: ndimage.map_coordinates(volume, points, out, order=1)),
)
def probe_volume(volume, points, out):
    for p in range(len(out)):
        x, y, z = points[:, p]
        i, j, k = int(x), int(y), int(z)
        out[p] = 0
        for a in range(2):
            for b in range(2):
                for c in range(2):
                    weight = (1 - abs(x - i - a)) * (1 - abs(y - j - b)) * (1 - abs(z - k - c))
                    out[p] += weight * volume[i + a, j + b, k + c]


# Distances


def _distances(A: np.ndarray, B: np.ndarray, order: int = 2) -> np.ndarray:
    return np.stack([np.linalg.norm(A - b, order, axis=1) for b in B], axis=1)


def _distance_job(metric: str, order: int, width: int) -> Callable:
    return job(
        dimensions={"m": up_to(5, 1200), "n": up_to(7, 1000), "width": up_to(3, width)},
        inputs=lambda new, m, n, width: (new.real(m, width), new.real(n, width), new.output(m, n)),
        library=lambda A, B, out: np.copyto(out, _distances(A, B, order)),
        tool=scipy("spatial.distance", lambda distance, A, B, out: distance.cdist(A, B, metric, out=out)),
    )


@_distance_job("euclidean", 2, width=16)
def euclidean_distances(A, B, out):
    out[:] = np.sqrt(((A[:, None] - B[None]) ** 2).sum(axis=2))


@_distance_job("cityblock", 1, width=48)
def manhattan_distances(A, B, out):
    for i in range(len(A)):
        for j in range(len(B)):
            out[i, j] = np.abs(A[i] - B[j]).sum()


# Clusters and neighbors


def _k_means(X, start, rounds, labels):
    labels[:] = _distances(X, start).argmin(axis=1)
    for _ in range(rounds):
        labels[:] = _distances(X, [X[labels == c].mean(axis=0) for c in range(len(start))]).argmin(axis=1)


def _sklearn_k_means(threads, X, start, rounds, labels):
    from sklearn import cluster, set_config

    set_config(assume_finite=True, skip_parameter_validation=True)
    model = cluster.KMeans(len(start), init=start, n_init=1, max_iter=rounds, tol=0)
    return lambda: model.fit(X).labels_


def _points_and_centers(new, n, k, width):
    X = new.real(n, width)
    return X, X[:k].copy(), 4, new.indices(k, n)


def assign(X, centers, labels):
    for i in range(len(X)):
        labels[i] = ((centers - X[i]) ** 2).sum(axis=1).argmin()


@job(
    dimensions={"n": up_to(20, 30_000), "k": up_to(3, 32), "width": up_to(2, 16)},
    inputs=_points_and_centers,
    library=_k_means,
    tool=Tool("scikit-learn", _sklearn_k_means, returns_result=True),
)
def k_means(X, start, rounds, labels):
    assign(X, start, labels)
    for _ in range(rounds):
        sums, counts = np.zeros_like(start), np.zeros(len(start))
        for i in range(len(X)):
            sums[labels[i]] += X[i]
            counts[labels[i]] += 1
        assign(X, sums / counts[:, None], labels)


def _sklearn_neighbors(threads, X, queries, nearest):
    from sklearn import neighbors, set_config

    set_config(assume_finite=True, skip_parameter_validation=True)
    model = neighbors.NearestNeighbors(n_neighbors=nearest.shape[1], algorithm="brute").fit(X)
    return partial(model.kneighbors, queries, return_distance=False)


@job(
    dimensions={"n": up_to(12, 10_000), "queries": up_to(3, 600), "width": up_to(2, 32)},
    inputs=lambda new, n, m, width: (new.real(n, width), new.real(m, width), new.indices(n, m, 5)),
    library=lambda X, queries, nearest: np.copyto(nearest, _distances(X, queries).T.argsort()[:, : nearest.shape[1]]),
    tool=Tool("scikit-learn", _sklearn_neighbors, returns_result=True),
)
def nearest_neighbors(X, queries, nearest):
    for q in range(len(queries)):
        distance = ((X - queries[q]) ** 2).sum(axis=1)
        for rank in range(nearest.shape[1]):
            nearest[q, rank] = distance.argmin()
            distance[nearest[q, rank]] = np.inf
