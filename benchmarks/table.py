"""What a suite returns: rows of figures, and the goals that they are held to."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

#: Of the files that `--json` writes.
FORMAT_VERSION = 1
#: Gets each row as a line of JSON, so that a run which is cut short leaves its figures behind.
ROW_LOG = logging.getLogger("benchmarks.rows")


@dataclass(frozen=True)
class Goal:
    """A figure beside its target. A figure that could not be measured is None, and misses."""

    name: str
    value: float | None
    target: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.value is None:
            return False
        return bool(self.value <= self.target if self.at_most else self.value >= self.target)

    def __str__(self) -> str:
        value = "not measured" if self.value is None else f"{self.value:.2f}"
        relation = "at most" if self.at_most else "at least"
        return f"{self.name}: {value} (target: {relation} {self.target:g}) {'met' if self.met else 'MISSED'}"


class Bound(float):
    """A figure known only to be exceeded. It prints as "> 3.20"."""

    def __format__(self, specification: str) -> str:
        return f"> {float(self):{specification}}"


def _with_bounds(row: dict[str, Any]) -> dict[str, Any]:
    """JSON would lose which figures are bounds."""
    return {**row, "bounds": [key for key in row if isinstance(row[key], Bound)]}


@dataclass
class Table:
    """`columns` maps each heading to a format specification, and each row maps headings to values, or to None."""

    title: str
    columns: dict[str, str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: polyc's wrong results and errors. Any makes the command fail.
    failures: list[str] = field(default_factory=list)
    #: The headings of the ratios that the chart draws.
    charted: tuple[str, ...] = ()

    def add(self, row: dict[str, Any]) -> None:
        """Append a finished row."""
        self.rows.append(row)
        ROW_LOG.info(json.dumps({"table": self.title, **_with_bounds(row)}))

    def hold(self, name: str, ratios: Iterable[float | None], *, mean: float = 0, least: float = 0) -> None:
        """Add goals for the geometric mean and the least of some ratios. One missing ratio misses both."""
        values = list(ratios)
        for statistic, summarize, target in (("geometric mean", geometric_mean, mean), ("least", min, least)):
            if values and target:
                value = None if None in values else summarize(values)
                self.goals.append(Goal(f"{name}, {statistic} of {len(values)}", value, target))

    def render(self, markdown: bool = False) -> str:
        """Columns that are empty throughout are left out."""
        headings = [heading for heading in self.columns if any(row.get(heading) is not None for row in self.rows)]
        lines = [headings, *([self._cell(row, heading) for heading in headings] for row in self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*lines)]
        rule = [
            "-" * (width - 1) + (":" if markdown and self.columns[h] else "-") for h, width in zip(headings, widths)
        ]
        lines.insert(1, rule)
        padded = [
            [cell.rjust(w) if self.columns[h] else cell.ljust(w) for cell, h, w in zip(line, headings, widths)]
            for line in lines
        ]
        body = [f"| {' | '.join(line)} |" if markdown else "  ".join(line).rstrip() for line in padded]
        footer = [*map(str, self.goals), *self.notes, *(f"FAILED {failure}" for failure in self.failures)]
        return "\n".join([f"{'## ' * markdown}{self.title}", "", *body, "", *(f"- {line}" for line in footer), ""])

    def _cell(self, row: dict[str, Any], heading: str) -> str:
        value = row.get(heading)
        return "-" if value is None else format(value, self.columns[heading])

    def to_json(self) -> dict[str, Any]:
        rows = [_with_bounds(row) for row in self.rows]
        return {**vars(self), "rows": rows, "goals": [{**vars(goal), "met": goal.met} for goal in self.goals]}
