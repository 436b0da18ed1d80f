"""The 30 PolyBench algorithms and the other kernels, against every peer."""

from statistics import geometric_mean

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
    for name, group in (("PolyBench algorithms", polybench), ("other kernels", others)):
        ratios = [row.get("vs best") for row in group]
        if ratios and all(ratios):
            summary = f"geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
            comparison.table.notes.append(f"{name} against the fastest peer of each: {summary}")
    if options.size != "LARGE":
        comparison.table.notes.append("The targets are set for LARGE.")
    return comparison.table
