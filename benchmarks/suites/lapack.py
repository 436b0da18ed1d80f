"""Naive syrk, trmm, triangular solve, Cholesky and LU against the BLAS or LAPACK call."""

from benchmarks.comparison import Comparison
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table


def run(options: Options) -> Table:
    comparison = Comparison(f"Triangular kernels, {options.size}", options, ["library"])
    for name in options.select(("syrk", "trmm", "trsm", "cholesky", "lu")):
        comparison.add(name, KERNELS[name], options.size)
    comparison.hold("triangular kernels", "vs library", least=0.6)
    return comparison.table
