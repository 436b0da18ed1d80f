"""Kernels whose subscripts or trip counts depend on their data. Each follows the way that NumPy would do it."""

from functools import partial

import numpy as np

from benchmarks.kernels.workload import Workload, prange, up_to, workload

IRREGULAR: dict[str, Workload] = {}
kernel = partial(workload, registry=IRREGULAR)

# Reductions with an index


def _closest_sample(x, target, where):
    where[0] = np.abs(x - target).argmin()


@kernel(
    dimensions={"n": up_to(50, 6_000_000)},
    inputs=lambda new, n: (new.real(n), 0.3, np.full(1, -1)),
    library=_closest_sample,
)
def closest_sample(x, target, where):
    best, position = np.inf, 0
    for i in range(len(x)):
        gap = abs(x[i] - target)
        if gap < best:
            best, position = gap, i
    where[0] = position


def predicted_classes(scores, bias, labels):
    labels[:] = np.argmax(scores + bias, axis=1)


kernel(
    dimensions={"n": up_to(9, 40_000), "classes": up_to(5, 100)},
    inputs=lambda new, n, classes: (new.real(n, classes), new.real(classes), new.indices(classes, n)),
    dtype="float32",
    library=predicted_classes,
)(predicted_classes)


def _brightest_frame(frames, when):
    frames.argmax(axis=0, out=when)


@kernel(
    dimensions={"frames": up_to(6, 64), "pixels": up_to(11, 100_000)},
    inputs=lambda new, frames, pixels: (new.real(frames, pixels), new.indices(frames, pixels)),
    dtype="float32",
    library=_brightest_frame,
)
def brightest_frame(frames, when):
    for p in prange(frames.shape[1]):
        best = 0
        for t in range(1, frames.shape[0]):
            if frames[t, p] > frames[best, p]:
                best = t
        when[p] = best


# Early exit


def _first_passage(paths, barrier, times):
    above = paths > barrier
    times[:] = np.where(above.any(axis=1), above.argmax(axis=1), -1)


@kernel(
    dimensions={"paths": up_to(8, 4000), "steps": up_to(30, 2000)},
    inputs=lambda new, n, steps: (new.real(n, steps).cumsum(axis=1), steps**0.5 / 3, new.indices(steps, n)),
    library=_first_passage,
)
def first_passage(paths, barrier, times):
    for p in prange(paths.shape[0]):
        times[p] = -1
        for t in range(paths.shape[1]):
            if paths[p, t] > barrier:
                times[p] = t
                break


def _sorted_but_for_one(new, n):
    stamps = new.positive(n).cumsum()
    stamps[n // 8] = 0
    return stamps, np.ones(1, bool)


def is_sorted(stamps, answer):
    answer[0] = np.all(stamps[1:] >= stamps[:-1])


kernel(dimensions={"n": up_to(40, 8_000_000)}, inputs=_sorted_but_for_one, library=is_sorted)(is_sorted)

# Histograms and group sums


def _joint_histogram(a, b, counts):
    counts += np.bincount(a // 4 * np.intp(64) + b // 4, minlength=counts.size).reshape(counts.shape)


@kernel(
    dimensions={"n": up_to(60, 6_000_000)},
    inputs=lambda new, n: (new.pixels(n), new.pixels(n), np.zeros((64, 64), np.int64)),
    library=_joint_histogram,
)
def joint_histogram(a, b, counts):
    for i in range(len(a)):
        counts[a[i] // 4, b[i] // 4] += 1


def _deposit_charge(position, charge, grid):
    cell = position.astype(np.intp)
    right = charge * (position - cell)
    grid += np.bincount(cell, charge - right, len(grid)) + np.bincount(cell + 1, right, len(grid))


@kernel(
    dimensions={"n": up_to(40, 3_000_000), "cells": up_to(6, 2048)},
    inputs=lambda new, n, cells: (new.real(n, low=0, high=cells), new.positive(n), new.zeros(cells + 1)),
    library=_deposit_charge,
)
def deposit_charge(position, charge, grid):
    for p in range(len(position)):
        cell = int(position[p])
        share = position[p] - cell
        grid[cell] += charge[p] * (1 - share)
        grid[cell + 1] += charge[p] * share


@kernel(
    dimensions={"n": up_to(20, 200_000), "groups": up_to(3, 500), "width": up_to(4, 32)},
    inputs=lambda new, n, groups, width: (new.indices(groups, n), new.real(n, width), new.zeros(groups, width)),
    library=lambda group, features, totals: np.add.at(totals, group, features),
)
def pool_by_group(group, features, totals):
    for i in range(len(group)):
        for f in range(features.shape[1]):
            totals[group[i], f] += features[i, f]


# Scans


def _drawdown(returns, loss):
    wealth = np.cumsum(returns)
    np.subtract(np.maximum.accumulate(wealth), wealth, out=loss)


@kernel(dimensions={"n": up_to(40, 3_000_000)}, inputs=lambda new, n: (new.real(n), new.output(n)), library=_drawdown)
def drawdown(returns, loss):
    wealth, peak = 0.0, -np.inf
    for t in range(len(returns)):
        wealth += returns[t]
        peak = max(peak, wealth)
        loss[t] = peak - wealth


def _keep_outliers(x, limit, kept):
    outliers = x[np.abs(x) > limit]
    kept[: len(outliers)] = outliers


@kernel(
    dimensions={"n": up_to(40, 3_000_000)},
    inputs=lambda new, n: (new.real(n), 0.7, new.output(n)),
    library=_keep_outliers,
)
def keep_outliers(x, limit, kept):
    count = 0
    for i in range(len(x)):
        if abs(x[i]) > limit:
            kept[count] = x[i]
            count += 1


# Table look-ups


def _decode_weights(codes, codebook, scale, weights):
    np.multiply(codebook.take(codes), scale[:, None], out=weights)


@kernel(
    dimensions={"m": up_to(5, 2000), "n": up_to(9, 2048)},
    inputs=lambda new, m, n: (new.pixels(m, n), new.real(256), new.positive(m), new.output(m, n)),
    dtype="float32",
    library=_decode_weights,
)
def decode_weights(codes, codebook, scale, weights):
    for i in prange(codes.shape[0]):
        for j in range(codes.shape[1]):
            weights[i, j] = codebook[codes[i, j]] * scale[i]


def _score_motif(sequence, weights, scores):
    scores[:] = sum(row.take(sequence[k : k + len(scores)]) for k, row in enumerate(weights))


@kernel(
    dimensions={"n": up_to(30, 1_000_000), "width": up_to(4, 16)},
    inputs=lambda new, n, width: (new.pixels(n + width - 1) % 4, new.real(width, 4), new.output(n)),
    dtype="float32",
    library=_score_motif,
)
def score_motif(sequence, weights, scores):
    for i in prange(len(scores)):
        scores[i] = 0
        for k in range(len(weights)):
            scores[i] += weights[k, sequence[i + k]]


# Clamped and wrapped subscripts


def _terrain_slope(height, slope):
    padded = np.pad(height, 1, "edge")
    np.sqrt((padded[2:, 1:-1] - padded[:-2, 1:-1]) ** 2 + (padded[1:-1, 2:] - padded[1:-1, :-2]) ** 2, out=slope)


@kernel(
    dimensions={"m": up_to(6, 1500), "n": up_to(9, 2000)},
    inputs=lambda new, m, n: (new.real(m, n), new.output(m, n)),
    dtype="float32",
    library=_terrain_slope,
)
def terrain_slope(height, slope):
    m, n = height.shape
    for i in prange(m):
        for j in range(n):
            north = height[min(i + 1, m - 1), j] - height[max(i - 1, 0), j]
            east = height[i, min(j + 1, n - 1)] - height[i, max(j - 1, 0)]
            slope[i, j] = np.sqrt(north * north + east * east)


def _life_on_a_torus(cells, after):
    columns = cells + np.roll(cells, 1, 0) + np.roll(cells, -1, 0)
    block = columns + np.roll(columns, 1, 1) + np.roll(columns, -1, 1)
    after[:] = (block == 3) | ((block == 4) & (cells == 1))


@kernel(
    dimensions={"m": up_to(6, 1500), "n": up_to(9, 1700)},
    inputs=lambda new, m, n: (new.pixels(m, n) % 2, new.pixels(m, n)),
    library=_life_on_a_torus,
)
def life_on_a_torus(cells, after):
    m, n = cells.shape
    for i in prange(m):
        for j in range(n):
            block = 0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    block += cells[(i + a) % m, (j + b) % n]
            after[i, j] = block == 3 or (block == 4 and cells[i, j] == 1)


# A while loop for each element


def _bisect_edges(edges, x, bins):
    bins[:] = np.searchsorted(edges, x)


@kernel(
    dimensions={"n": up_to(30, 500_000), "edges": up_to(7, 1000)},
    inputs=lambda new, n, edges: (np.sort(new.real(edges)), new.real(n), new.indices(edges, n)),
    library=_bisect_edges,
)
def bisect_edges(edges, x, bins):
    for i in prange(len(x)):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < x[i]:
                low = middle + 1
            else:
                high = middle
        bins[i] = low


@kernel(
    dimensions={"n": up_to(30, 1_000_000)},
    inputs=lambda new, n: (new.real(n, low=1, high=1000), new.output(n)),
    library=np.cbrt,
)
def newton_cube_root(x, roots):
    for i in prange(len(x)):
        root = x[i]
        while abs(root * root * root - x[i]) > 1e-12 * x[i]:
            root = (2 * root + x[i] / (root * root)) / 3
        roots[i] = root


# Sparse rows


def _relax_edges(starts, neighbors, lengths, distance, after):
    np.minimum(distance, np.minimum.reduceat(distance[neighbors] + lengths, starts[:-1]), out=after)


@kernel(
    dimensions={"n": up_to(12, 200_000)},
    inputs=lambda new, n: (*new.sparse_rows(n, 24), new.positive(n), new.output(n)),
    library=_relax_edges,
)
def relax_edges(starts, neighbors, lengths, distance, after):
    for v in prange(len(distance)):
        best = distance[v]
        for e in range(starts[v], starts[v + 1]):
            best = min(best, distance[neighbors[e]] + lengths[e])
        after[v] = best


def _rating_errors(starts, items, ratings, U, V):
    ratings -= np.einsum("ek,ek->e", U.repeat(np.diff(starts), axis=0), V[items])


@kernel(
    dimensions={"n": up_to(8, 15_000), "rank": up_to(3, 32)},
    inputs=lambda new, n, rank: (*new.sparse_rows(n, 40), new.real(n, rank), new.real(n, rank)),
    library=_rating_errors,
)
def rating_errors(starts, items, ratings, U, V):
    for user in prange(len(U)):
        for e in range(starts[user], starts[user + 1]):
            predicted = 0.0
            for k in range(U.shape[1]):
                predicted += U[user, k] * V[items[e], k]
            ratings[e] -= predicted


# Recurrences


def _time_warp(a, b, cost):
    for i in range(len(a)):  # along a row, the recurrence is a running minimum of differences from a running sum
        step = np.abs(a[i] - b)
        total = np.cumsum(step)
        cost[i + 1, 1:] = total + np.minimum.accumulate(np.minimum(cost[i, 1:], cost[i, :-1]) + step - total)


def _two_series(new, m, n):
    cost = np.full((m + 1, n + 1), 2.0 * (m + n))  # more than any path costs
    cost[0, 0] = 0
    return new.real(m), new.real(n), cost


@kernel(dimensions={"m": up_to(7, 1800), "n": up_to(9, 2000)}, inputs=_two_series, library=_time_warp)
def time_warp(a, b, cost):
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])


def _fire_neurons(current, spikes):
    voltage = np.zeros(len(current))
    for drive in current.T:
        voltage = 0.5 * voltage + drive
        fired = voltage > 1
        spikes += fired
        voltage[fired] = 0


@kernel(
    dimensions={"neurons": up_to(5, 2000), "steps": up_to(20, 2000)},
    inputs=lambda new, neurons, steps: (new.real(neurons, steps, low=0), np.zeros(neurons, np.int64)),
    library=_fire_neurons,
)
def fire_neurons(current, spikes):
    for n in prange(current.shape[0]):
        voltage = 0.0
        for t in range(current.shape[1]):
            voltage = 0.5 * voltage + current[n, t]
            if voltage > 1:
                spikes[n] += 1
                voltage = 0.0


# Chains of products


def tucker_core(X, A, B, C, core):
    core[:] = np.einsum("ijk,ia,jb,kc->abc", X, A, B, C, optimize=True)


kernel(
    dimensions={"n": up_to(4, 96), "rank": up_to(2, 12)},
    inputs=lambda new, n, r: (new.real(n, n, n), *new.real(3, n, r), new.output(r, r, r)),
    library=tucker_core,
)(tucker_core)


def low_rank_update(U, V, X, Y):
    Y += U @ V @ X


kernel(
    dimensions={"n": up_to(7, 1000), "rank": up_to(2, 16)},
    inputs=lambda new, n, r: (new.real(n, r), new.real(r, n), new.real(n, 2 * r), new.real(n, 2 * r)),
    library=low_rank_update,
)(low_rank_update)
