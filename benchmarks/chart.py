"""`python -m benchmarks.chart RESULTS.json CHART.svg`: draw the speed-ups in a file that `--json` wrote."""

import argparse
import json
from pathlib import Path
from typing import Any

from benchmarks.table import FORMAT_VERSION

_MARKERS = "osD^"


def draw(results: dict[str, Any], destination: Path) -> None:
    """One panel a table, one line a row, on a logarithmic axis. A hollow marker is a lower bound."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("the chart needs matplotlib: pip install -e '.[bench]'") from error

    if results.get("version") != FORMAT_VERSION:
        raise ValueError(f"these are not benchmark results of version {FORMAT_VERSION}")
    tables = [table for table in results["tables"] if table["charted"] and table["rows"]]
    if not tables:
        raise ValueError("these results hold no speed-ups")
    heights = [1.2 + 0.2 * len(table["rows"]) for table in tables]
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    for axes, table in zip(figure.subplots(len(tables), squeeze=False, height_ratios=heights).flat, tables):
        _draw_table(axes, table)
    figure.supxlabel(f"polyc's speed-up. {results['cpu']}, threads: {results['threads']}", fontsize="medium")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "polyc"}):
        figure.savefig(destination, metadata={"Date": None})


def _draw_table(axes: Any, table: dict[str, Any]) -> None:
    rows, label = table["rows"], next(iter(table["columns"]))
    for series, heading in enumerate(table["charted"]):
        colour, marker = f"C{series}", _MARKERS[series % len(_MARKERS)]
        axes.plot([], [], marker, color=colour, label=heading)
        for line, row in enumerate(rows):
            if row.get(heading):
                fill = "none" if heading in row["bounds"] else colour
                axes.plot(row[heading], line, marker, color=colour, markerfacecolor=fill, markersize=5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(rows)), [row[label] for row in rows], fontsize="small")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_title(table["title"])
    axes.grid(color="0.9")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description="Draw saved benchmark results.")
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    try:
        draw(json.loads(arguments.results.read_text()), arguments.chart)
    except (ImportError, OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
