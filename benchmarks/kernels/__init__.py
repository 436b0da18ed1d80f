"""Naive loop kernels, each written once from its definition, in the Python that `benchmarks.c_source` translates."""

from benchmarks.kernels import blas, contractions, dynamic, signals, solvers, statistics, stencils  # noqa: F401
from benchmarks.kernels.workload import REGISTERED, SIZES, Size, Tool, Workload

#: By name, the PolyBench algorithms first.
KERNELS: dict[str, Workload] = dict(sorted(REGISTERED.items(), key=lambda item: not item[1].polybench))

__all__ = ["KERNELS", "SIZES", "Size", "Tool", "Workload"]
