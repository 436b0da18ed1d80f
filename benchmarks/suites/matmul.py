"""A naive matrix product against OpenBLAS: both types; square, odd, skinny and powers of two."""

from benchmarks.comparison import Comparison
from benchmarks.kernels.spellings import ijk, product
from benchmarks.options import Options
from benchmarks.table import Table

#: The rows, the columns, and the length of the sums.
SHAPES = (
    *((n, n, n) for n in (128, 256, 512, 1024, 2048, 200, 1000, 3000)),
    *((131, 137, 139), (509, 521, 523), (1531, 1009, 1277)),
    *((3000, 128, 128), (128, 3000, 128), (128, 128, 3000), (3000, 3000, 128), (128, 3000, 3000), (3000, 128, 3000)),
)


def run(options: Options) -> Table:
    cases = {f"{dtype}-{m}x{n}x{p}": (dtype, (m, n, p)) for dtype in ("float32", "float64") for m, n, p in SHAPES}
    comparison = Comparison("Matrix products", options, ["library"])
    for name in options.select(cases):
        dtype, shape = cases[name]
        comparison.add(name, product(ijk, dtype), shape)
    comparison.hold("products", "vs library", mean=0.95, least=0.8)
    return comparison.table
