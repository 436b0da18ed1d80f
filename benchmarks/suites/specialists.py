"""Plain Python and NumPy against OpenCV, Devito, JAX, PyTorch, SciPy and scikit-learn."""

from benchmarks.comparison import Comparison
from benchmarks.jobs.analysis import ANALYSIS
from benchmarks.jobs.arrays import ARRAYS
from benchmarks.jobs.images import IMAGES
from benchmarks.jobs.waves import WAVES
from benchmarks.options import Options
from benchmarks.table import Table

JOBS = IMAGES | WAVES | ARRAYS | ANALYSIS


def run(options: Options) -> Table:
    comparison = Comparison(f"Specialists' tools, {options.size}", options, ["library"])
    for name in options.select(JOBS):
        comparison.add(name, JOBS[name], options.size)
    comparison.hold("jobs", "vs library", mean=1.7, least=0.7)
    return comparison.table
