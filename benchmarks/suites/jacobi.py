"""Jacobi's iteration on grids several times the last cache, against Numba."""

from math import isqrt

from benchmarks.comparison import Comparison, machine
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table

STEPS = 25
#: The size of each of the two grids, in last caches.
CACHES = 4


def run(options: Options) -> Table:
    n = isqrt(CACHES * machine().caches[-1].size // 8) | 1
    comparison = Comparison(f"Jacobi: {2 * STEPS} sweeps of a {n} x {n} grid", options, ["numba", "prange"])
    for name in options.select(["jacobi-2d"]):
        comparison.add(name, KERNELS[name], (STEPS, n))
    comparison.hold("Jacobi", "vs numba", least=3)
    return comparison.table
