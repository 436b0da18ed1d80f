"""What is kept of the choice of a schedule. It is plain data, so it is stored with the code and read without ISL."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Choice:
    """The `steps` as JSON, or None for loops that are compiled as they are written, and how they were arrived at.

    `decisions` has the fields of each `Decision` of the search: a subject, and the candidates with their costs.
    """

    steps: str | None = None
    decisions: tuple[Any, ...] = ()
    out_of_budget: bool = False
    from_record: bool = False
