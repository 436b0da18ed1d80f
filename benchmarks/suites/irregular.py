"""Kernels whose subscripts or trip counts depend on their data, against the best of NumPy and Numba."""

from benchmarks.comparison import Comparison
from benchmarks.jobs.irregular import IRREGULAR
from benchmarks.options import Options
from benchmarks.table import Table


def run(options: Options) -> Table:
    comparison = Comparison(f"Irregular kernels, {options.size}", options, ["numba", "prange", "library"])
    for name in options.select(IRREGULAR):
        comparison.add(name, IRREGULAR[name], options.size)
    comparison.hold("irregular kernels", "vs best", mean=1.5, least=0.9)
    return comparison.table
