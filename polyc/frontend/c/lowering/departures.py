"""Statements that leave a region. The kernel only says which one it has reached, and the C compiler's code runs it.

for (i = 0; i < n; i++)             with block("region"):
    if (x[i] < 0) return i;    ->       for i in range(n):
                                            if x[i] < 0: departure = 1; leave("region")
                                    and then, in C:  if (departure == 1) return i;
"""

from __future__ import annotations

from typing import Any

from pycparser import c_ast

from polyc.frontend.c.analysis import effects
from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.values import Number
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import INT
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import Block, Body, Exit, build

#: The C variable that holds the number of the statement, or 0 if the region has run to its end.
VARIABLE = "polyc_departure"

_NEVER_RETURN = ("exit", "abort", "_Exit", "quick_exit")


class Departures:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._block = ""
        self.variable = Declaration(VARIABLE, INT, "automatic", context.scope, VARIABLE)
        #: The text of each statement, by its number.
        self.texts: dict[int, str] = {}
        #: The variables that those statements read, `variable` among them.
        self.needed: set[Declaration] = set()

    def never_returns(self, node: Any) -> bool:
        """Is it a call of `exit` or the like?"""
        context, unit = self._context, self._context.region.unit
        name = node.name.name if isinstance(node, c_ast.FuncCall) and isinstance(node.name, c_ast.ID) else ""
        if name not in _NEVER_RETURN or effects.callee(unit, node) or effects.named(context.scope, node.name):
            return False
        return unit.dialect.has_library and unit.is_from_library(name)

    def leave(self, node: Any) -> None:
        context, region = self._context, self._context.region
        words, start = region.unit.tokens.words, parsing.position_of(node)
        if (
            start is None
            or start not in region.span
            or words[start] not in ("return", "goto", "break", "continue", *_NEVER_RETURN)
        ):
            context.fail("only the region's own statements can leave it")
        text = words[start : words.index(";", start) + 1]
        if "{" in text or any(word.startswith("#") for word in text):
            context.fail("this statement leaves the region, and must be a plain one")
        for word in text:
            if context.scope.find(word) is not region.scope.find(word):
                context.fail(f"this statement leaves the region, so declare '{word}' before the region")
        number = start - region.opening
        self.texts[number] = " ".join(text)
        self.needed |= {self.variable, *filter(None, map(region.scope.find, text))}
        self._block = self._block or context.builder.name("region")
        context.allow_change(self.variable)
        context.write(self.variable, Number(build.const(number), INT))
        context.builder.emit(Exit(self._block, context.builder.location))

    def around(self, body: Body) -> Body:
        """The body, in the block that departures leave."""
        return (Block(self._block, body, self._context.region.location),) if self._block else body
