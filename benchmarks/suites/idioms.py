"""Spellings that hide a regular loop nest, with symbolic sizes, each against the fastest spelling."""

from benchmarks.comparison import ROUNDS, Comparison
from benchmarks.jobs.idioms import IDIOMS
from benchmarks.options import Options
from benchmarks.table import Goal, Table


def run(options: Options) -> Table:
    comparison = Comparison(f"Idioms, {options.size}", options, peers=())
    for family in options.select(IDIOMS):
        spread = comparison.add_spellings(family, IDIOMS[family], ROUNDS)
        comparison.table.goals.append(Goal(f"{family}, speed of the slowest spelling", spread and 1 / spread, 0.75))
    return comparison.table
