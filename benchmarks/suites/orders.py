"""A matrix product in each of the six loop orders, at sizes that no tile divides, against OpenBLAS."""

from benchmarks.comparison import Comparison
from benchmarks.kernels.spellings import ORDERS, product
from benchmarks.options import Options
from benchmarks.table import Table


def run(options: Options) -> Table:
    cases = {f"{dtype}-{order.__name__}": product(order, dtype) for dtype in ("float32", "float64") for order in ORDERS}
    comparison = Comparison(f"Loop orders, {options.size}", options, ["library"])
    for name in options.select(cases):
        comparison.add(name, cases[name], options.size)
    comparison.hold("loop orders", "vs library", least=0.75)
    return comparison.table
