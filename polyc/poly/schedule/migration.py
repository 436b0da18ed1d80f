"""Carry saved steps over to a program that is now translated into other statements.

The two outlines are aligned in order, by their statements' loops and by what those write. The steps are then renamed:

    saved                   present
    S0       t = 0          S0       t = 0
                            S1(i, j) check            vectorize("S1.j")  ->  vectorize("S2.j")
    S1(i, j) t += ...       S2(i, j) t += ...
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from polyc.errors import ScheduleError

#: A statement, then perhaps a part of it, a statement inside it or a loop around it.
_REFERENCE = re.compile(r"(S\d+)([._].*)?")

#: The fields of steps that hold the user's own names, whatever those look like.
_VERBATIM = ("array", "conditions")


@dataclass(frozen=True)
class Entry:
    """What an outline says of one statement."""

    name: str
    loops: tuple[str, ...]
    writes: tuple[str, ...]


class Alignment:
    """The pairs of a saved and a present statement that keep both orders, and have the greatest total weight."""

    def __init__(self, saved: Sequence[Entry], present: Sequence[Entry]) -> None:
        self.saved, self.present = saved, present
        self.pairs = _heaviest_pairs(saved, present)
        self._names = {old.name: new.name for old, new in self.pairs}
        self._companions = _companions(present, {new for _, new in self.pairs})

    @property
    def likeness(self) -> float:
        """1 for equal outlines, and 0 for those with nothing in common."""
        whole = sum(_weight(entry, entry) for entry in (*self.saved, *self.present))
        return 2 * sum(_weight(*pair) for pair in self.pairs) / whole if whole else 1.0

    @property
    def keeps_most(self) -> bool:
        """Is most of the saved program still there, in the same loops and writing the same arrays?"""
        kept = sum(_weight(old, new) for old, new in self.pairs if old.writes == new.writes)
        return 2 * kept > sum(_weight(entry, entry) for entry in self.saved)

    def renamed(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """A step's JSON for the present statements. Raises ScheduleError if it needs one that is gone."""
        return {key: value if key in _VERBATIM else self._renamed(value) for key, value in record.items()}

    def _renamed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: item for key, item in value.items() for name in self._members(key)}
        if isinstance(value, list):
            return [member for item in value if (members := self._members(item)) for member in members]
        if not isinstance(value, str) or not (match := _REFERENCE.fullmatch(value)):
            return value
        if match[1] not in self._names:
            raise ScheduleError(f"the program no longer has the statement {match[1]}")
        return self._names[match[1]] + (match[2] or "")

    def _members(self, item: Any) -> list[Any]:
        """In a group of statements, one that is gone is left out, and a new one goes with its companion."""
        if isinstance(item, str) and re.fullmatch(r"S\d+", item):
            return self._companions[self._names[item]] if item in self._names else []
        renamed = self._renamed(item)
        return [] if item and renamed == [] else [renamed]


def _weight(old: Entry, new: Entry) -> int:
    """Deep statements count for most, since steps are about them. A loop may be gone, as one of length 1 is."""
    size = min(len(old.loops), len(new.loops)) + 1
    if old.loops == new.loops:
        return 3 * size if old.writes == new.writes else 2 * size * (bool(old.writes) == bool(new.writes))
    is_nested = set(old.loops) < set(new.loops) or set(new.loops) < set(old.loops)
    return size if is_nested and old.writes == new.writes else 0


def _heaviest_pairs(saved: Sequence[Entry], present: Sequence[Entry]) -> list[tuple[Entry, Entry]]:
    """A weighted longest common subsequence. `best[i][j]` is the weight for `saved[i:]` and `present[j:]`."""
    best = [[0] * (len(present) + 1) for _ in range(len(saved) + 1)]
    for i in reversed(range(len(saved))):
        for j in reversed(range(len(present))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + _weight(saved[i], present[j]))
    pairs, i, j = [], 0, 0
    while best[i][j]:
        weight = _weight(saved[i], present[j])
        if weight and best[i][j] == best[i + 1][j + 1] + weight:
            pairs.append((saved[i], present[j]))
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
    return pairs


def _companions(present: Sequence[Entry], matched: set[Entry]) -> dict[str, list[str]]:
    """Each matched statement, after the new ones just before it in the same loops, such as its checks."""
    groups: dict[str, list[str]] = {}
    leader = None
    for entry in reversed(present):
        if entry in matched:
            leader, groups[entry.name] = entry, [entry.name]
        elif leader and entry.loops == leader.loops:
            groups[leader.name].insert(0, entry.name)
        else:
            leader = None
    return groups
