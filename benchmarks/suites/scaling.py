"""Compute-bound kernels and Gauss-Seidel on all threads against one, beside a pure FMA loop."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import native
from benchmarks.comparison import Entrant, in_turns, machine, milliseconds, speedup
from benchmarks.contest import Contest
from benchmarks.kernels import KERNELS
from benchmarks.options import Options
from benchmarks.table import Table
from benchmarks.timing import best_seconds, isolated

COMPUTE_BOUND = ("gemm", "3mm", "syrk", "syr2k", "cholesky", "lu", "contraction", "conv2d", "min-plus", "nbody")
#: Every loop of this one carries a dependence, so only a skewed schedule can use a second core.
WAVEFRONT = "seidel-2d"
ROUNDS = 6

# Twelve independent chains fill the pipelines of two FMA units, and fit in sixteen registers.
_FMA_LOOP = """
typedef double vector __attribute__((vector_size(VECTOR_BYTES)));
volatile double scale = 0.5, offset = 1.0;

double spin(void) {
  vector chains[12], a = (vector){0} + scale, b = (vector){0} + offset, total = {0};
  for (int c = 0; c < 12; c++) chains[c] = b * (double)c;
  for (int step = 0; step < 30000000; step++)
    _Pragma("GCC unroll 12") for (int c = 0; c < 12; c++) chains[c] = chains[c] * a + b;
  for (int c = 0; c < 12; c++) total += chains[c];
  return total[0] * total[1];
}
"""


def _fma_scaling(library: Path, threads: int) -> float:
    """The throughput of `threads` copies of the loop over that of one. ctypes releases the GIL."""
    spin = ctypes.CDLL(str(library)).spin
    with ThreadPoolExecutor(threads) as pool:
        together = best_seconds(lambda: [job.result() for job in [pool.submit(spin) for _ in range(threads)]], budget=1)
    return threads * best_seconds(spin, budget=1) / together


def run(options: Options) -> Table:
    names = options.select((*COMPUTE_BOUND, WAVEFRONT))
    columns = {"kernel": "", "one thread ms": ",.3f", "all threads ms": ",.3f", "scaling": ".2f", "vs FMA loop": ".2f"}
    table = Table(f"Scaling to {options.threads} threads, {options.size}", columns, charted=("vs FMA loop",))
    library = native.build(f"#define VECTOR_BYTES {machine().vector_bits // 8}\n{_FMA_LOOP}", "gcc")
    ideal = None if options.build_only else isolated(partial(_fma_scaling, library, options.threads))
    if ideal:
        table.notes.append(f"A pure FMA loop scales by {ideal:.2f}.")
    for name in names:
        contest = Contest(KERNELS[name], options.size)
        entrants = [Entrant(name, contest, "polyc", threads) for threads in (1, options.threads)]
        one, many = in_turns(table, entrants, options, ROUNDS)
        scaling = speedup(many, [one])
        figures = (name, milliseconds(one), milliseconds(many), scaling, scaling and scaling / ideal)
        table.add(dict(zip(columns, figures)))
    shares = {row["kernel"]: row["vs FMA loop"] for row in table.rows}
    table.hold("compute-bound kernels against the FMA loop", (shares[n] for n in names if n != WAVEFRONT), least=0.9)
    table.hold("Gauss-Seidel against the FMA loop", (shares[n] for n in names if n == WAVEFRONT), least=0.75)
    return table
