"""A string, an `Enum` member or None that depends on the path taken. It is kept as its position in a table.

status = "done" if x[0] < eps else "failed"      ->      status = 0 if x[0] < eps else 1
if status == "failed": ...                               if status == 1: ...
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from operator import getitem
from typing import Any

from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import Number, integer, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Expr, build

_ONLY_COMPARED = "a string, an Enum member or None that depends on the path can only be compared, printed or returned"


@dataclass(frozen=True, kw_only=True)
class Choice(Structure):
    """Its one item is the position. All share the `table`, which grows until the translation ends."""

    table: list[Any] = field(compare=False)

    def attribute(self, ws: Workspace, name: str) -> Any:
        refuse(f"{_ONLY_COMPARED}; take .{name} on each path")

    def operated(self, ws: Workspace, op: Any, operands: Sequence[Any]) -> Any:
        if op not in (ast.Eq, ast.NotEq):
            refuse(f"{_ONLY_COMPARED}; use it on each path")
        same = same_choice(ws, *operands)
        return Number(same if op is ast.Eq else ~same, weak=True)

    def passed_to(self, ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        refuse(f"{_ONLY_COMPARED}; make the call on each path")

    def returned(self) -> tuple[Any, Sequence[Any]]:
        return partial(getitem, self.table), self.items


def is_choosable(value: Any) -> bool:
    """Is it equal to nothing but itself, or the same text?"""
    is_member = isinstance(value, Enum) and type(value).__eq__ is object.__eq__
    return is_member or value is None or type(value) in (str, Choice)


def as_choice(ws: Workspace, value: Any) -> Choice:
    if isinstance(value, Choice):
        return value
    if value not in ws.choices:
        ws.choices.append(value)
    return Choice(type=object, items=(integer(ws.choices.index(value)),), table=ws.choices)


def same_choice(ws: Workspace, first: Any, second: Any) -> Expr:
    if not is_choosable(first) or not is_choosable(second):
        refuse(f"{_ONLY_COMPARED}; compare it with another such value")
    return build.eq(*(as_choice(ws, value).items[0].expr for value in (first, second)))
