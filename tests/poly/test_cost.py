"""The estimate: exact counts where they are known, and the right order of schedules where it is plain."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.hardware import Machine

MACHINE = Machine(cores=4)


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def lower_triangle(A, x, y):
    for i in range(A.shape[0]):
        for j in range(i + 1):
            y[i] += A[i, j] * x[j]


def scale(x, y):
    for i in range(len(x)):
        y[i] = 2.0 * x[i]


def prefix_sum(x):
    for i in range(1, len(x)):
        x[i] += x[i - 1]


def product(n):
    return polyc.program(matmul, *(np.empty((n, n)) for _ in range(3))).schedule()


def test_operations_are_counted_exactly_in_a_box_and_closely_in_a_triangle():
    assert product(1000).estimate(MACHINE).flops == 2e9
    assert product(1000).tile({"i": 64, "k": 96}).estimate(MACHINE).flops == pytest.approx(2e9, rel=0.01)
    triangle = polyc.program(lower_triangle, np.empty((3000, 3000)), np.empty(3000), np.empty(3000))
    assert triangle.schedule().estimate(MACHINE).flops == pytest.approx(3000 * 3001, rel=0.005)


def test_a_stream_moves_each_byte_once_and_is_bound_by_memory():
    n = 1 << 25
    estimate = polyc.program(scale, np.empty(n), np.empty(n)).schedule().vectorize("i").estimate(MACHINE)
    assert estimate.bytes["memory"] == pytest.approx(3 * 8 * n, rel=0.01)  # y is fetched, then written back
    assert estimate.bound == "memory" and estimate.intensity == pytest.approx(1 / 24, rel=0.01)


def test_a_recurrence_is_bound_by_latency():
    assert polyc.program(prefix_sum, np.empty(2000)).schedule().estimate(MACHINE).bound == "latency"


def test_tiling_cuts_traffic_by_about_the_tile_size():
    plain = product(3000).reorder("i", "k", "j")
    tiled = plain.tile({"i": 60, "k": 60, "j": 60})
    assert 20 < plain.estimate(MACHINE).bytes["memory"] / tiled.estimate(MACHINE).bytes["memory"] < 120


def test_each_classic_step_lowers_the_time():
    naive = product(1500)
    rows = naive.reorder("i", "k", "j")
    lanes = rows.vectorize("j")
    tiled = lanes.tile({"i": 64, "k": 64, "j": 256})
    ladder = [naive, rows, lanes, tiled, tiled.parallel("i_tile"), naive.program.autoschedule(machine=MACHINE)]
    seconds = [schedule.estimate(MACHINE).seconds for schedule in ladder]
    assert seconds == sorted(seconds, reverse=True)
    assert seconds[-1] >= 2 * 1500**3 / MACHINE.peak_flops()


def test_threads_cost_more_than_they_save_on_small_work():
    serial = product(12)
    assert serial.parallel("i").estimate(MACHINE).seconds > serial.estimate(MACHINE).seconds
    assert serial.parallel("i").estimate(MACHINE).bound == "threads"


def test_the_estimate_follows_the_machine():
    schedule = product(1500).reorder("i", "k", "j").vectorize("j")
    roomy = replace(MACHINE, caches=(*MACHINE.caches[:2], replace(MACHINE.caches[2], size=1 << 30)))
    assert schedule.estimate(roomy).bytes["memory"] < schedule.estimate(MACHINE).bytes["memory"] / 50
