"""One computation spelled in several ways, each against the fastest spelling."""

from benchmarks.comparison import Comparison
from benchmarks.kernels.spellings import SPELLINGS
from benchmarks.options import Options
from benchmarks.table import Goal, Table


def run(options: Options) -> Table:
    comparison = Comparison(f"Respellings, {options.size}", options, peers=())
    table = comparison.table
    table.columns["over fastest"] = ".2f"
    for family in options.select(SPELLINGS):
        rows = [comparison.add(f"{family}: {each.name}", each, options.size) for each in SPELLINGS[family]]
        times = [row["polyc ms"] for row in rows if row["polyc ms"]]
        for row in rows:
            row["over fastest"] = row["polyc ms"] and row["polyc ms"] / min(times)
        spread = max(times) / min(times) if len(times) == len(rows) else None
        table.goals.append(Goal(f"{family}, slowest spelling over fastest", spread, 1.25, at_most=True))
    return table
