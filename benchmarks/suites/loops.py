"""The 30 PolyBench algorithms and the other kernels, against every peer."""

from benchmarks.comparison import Comparison
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table


def run(options: Options) -> Table:
    comparison = Comparison(f"Loop kernels, {options.size}", options)
    rows = [comparison.add(name, KERNELS[name], options.size) for name in options.select(KERNELS)]
    polybench = [row for row in rows if KERNELS[row["kernel"]].polybench]
    others = [row for row in rows if not KERNELS[row["kernel"]].polybench]
    comparison.hold("PolyBench algorithms", "vs C", polybench, mean=3.5, least=0.95)
    comparison.hold("other kernels", "vs C", others, mean=3, least=0.95)
    comparison.hold("other kernels", "vs numba", others, mean=8, least=1.2)
    if options.size != "LARGE":
        comparison.table.notes.append("The targets are set for LARGE.")
    return comparison.table
