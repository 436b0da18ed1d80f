"""One computation spelled in several ways, each against the fastest spelling."""

from benchmarks.comparison import Comparison, Entrant, in_turns
from benchmarks.contest import Contest
from benchmarks.kernels.spellings import SPELLINGS
from benchmarks.options import Options
from benchmarks.table import Goal, Table

#: The slowest of many is compared with the fastest, which doubles the effect of noise.
ROUNDS = 12


def run(options: Options) -> Table:
    comparison = Comparison(f"Respellings, {options.size}", options, peers=())
    table = comparison.table
    table.columns["over fastest"] = ".2f"
    for family in options.select(SPELLINGS):
        spellings = {f"{family}: {each.name}": each for each in SPELLINGS[family]}
        entrants = [
            Entrant(label, Contest(each, options.size), "polyc", options.threads) for label, each in spellings.items()
        ]
        results = zip(spellings.items(), in_turns(table, entrants, options, ROUNDS))
        rows = [comparison.record(label, each, options.size, {"polyc": own}) for (label, each), own in results]
        times = [row["polyc ms"] for row in rows if row["polyc ms"]]
        for row in rows:
            row["over fastest"] = row["polyc ms"] and row["polyc ms"] / min(times)
        spread = max(times) / min(times) if len(times) == len(rows) else None
        table.goals.append(Goal(f"{family}, slowest spelling over fastest", spread, 1.25, at_most=True))
    return table
