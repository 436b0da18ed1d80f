"""Statements that are translated twice, because NumPy makes a result real or complex by its values.

    w = eigvals(a)               w = eigvals(a), as real; if it is not, go to B
    return abs(w)        ->      return abs(w)
                              B: w = eigvals(a), as complex
                                 return abs(w)

The versions meet at the end of the block. If either is refused, only the real one is kept, and the other case fails.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass

from polyc.frontend.python.state.draft import Call, Items, Leave, Write, all_items
from polyc.ir import Buffer

#: The lessons that some statement has two versions, and that none is to.
HAS_VERSIONS, STAYS_REAL = "has versions", "stays real"

#: Each doubles the code after it.
MOST_NESTED_VERSIONS = 3


@dataclass
class Versions:
    """Of the statement that begins at `items[start]`, and makes the local buffers from `first_local` on.

    The real version leaves the region `label` for the complex one, at the call that has a complex result. `call` is
    the trail of nodes that lead to it.
    """

    statement: ast.stmt
    label: str
    items: Items
    start: int
    first_local: int
    call: tuple[ast.AST, ...] | None = None
    is_complex: bool = False

    def may_restart(self, items: Items, numbers: dict[Buffer, int]) -> bool:
        """Has the statement had no effect, up to the end of these items?"""
        return items is self.items and not any(
            isinstance(item, Call | Leave)
            or isinstance(item, Write)
            and numbers.get(item.target.buffer, -1) < self.first_local
            for item in all_items(items[self.start :])
        )
