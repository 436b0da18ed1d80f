"""One computation spelled in several ways, each against the fastest spelling."""

from benchmarks.comparison import Comparison
from benchmarks.kernels.spellings import SPELLINGS
from benchmarks.options import Options
from benchmarks.table import Goal, Table

#: The slowest of many is compared with the fastest, which doubles the effect of noise.
ROUNDS = 12


def run(options: Options) -> Table:
    comparison = Comparison(f"Respellings, {options.size}", options, peers=())
    for family in options.select(SPELLINGS):
        spread = comparison.add_spellings(family, SPELLINGS[family], ROUNDS)
        comparison.table.goals.append(Goal(f"{family}, slowest spelling over fastest", spread, 1.25, at_most=True))
    return comparison.table
