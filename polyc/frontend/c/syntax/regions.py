"""Finding the `#pragma scop` regions of a file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.scopes import Scope
from polyc.frontend.c.syntax.skeleton import Statement
from polyc.frontend.c.syntax.unit import Definition, Unit
from polyc.source import Location

OPENING, CLOSING = "#pragma scop", "#pragma endscop"

#: Directives that must be followed by a loop, and so cannot stand before the code that replaces a region.
_LOOP_PRAGMA = re.compile(r"#pragma (GCC (ivdep|unroll)|clang loop|unroll)\b")


@dataclass(frozen=True)
class Region:
    """The tokens from a `#pragma scop` to its `#pragma endscop`, which is None if it is missing.

    The properties raise UnsupportedError where the region is not a run of whole statements of one block.
    """

    unit: Unit
    opening: int
    closing: int | None

    @property
    def location(self) -> Location:
        return self.unit.tokens.location(self.opening)

    @cached_property
    def span(self) -> range:
        """The tokens between the two pragmas."""
        if self.closing is None:
            missing = CLOSING if self.unit.tokens.words[self.opening] == OPENING else OPENING
            raise UnsupportedError(f"there is no matching '{missing}'", self.location)
        return range(self.opening + 1, self.closing)

    @cached_property
    def definition(self) -> Definition:
        definition = self.unit.definition_at(self.opening)
        if definition is None or self.opening not in definition.body:
            raise UnsupportedError("a region must lie inside a function", self.location)
        return definition

    @cached_property
    def path(self) -> list[Statement]:
        """The statements around the region, from the function's body inwards. The last is a block."""
        *path, pragma = self.definition.outline.path_to(self.opening)
        ends = {child.span.stop for child in path[-1].children} if pragma.kind == "pragma" else set()
        if self.span.stop not in ends:
            raise UnsupportedError("a region must consist of whole statements of one block", self.location)
        return path

    @cached_property
    def scope(self) -> Scope:
        return self.definition.scope_at(self.opening)

    @cached_property
    def statements(self) -> list[Any]:
        """The syntax trees of the statements."""
        tokens, dialect = self.unit.tokens, self.unit.dialect
        if dialect.obstacle:
            raise UnsupportedError(dialect.obstacle, self.location)
        assert self.path
        before = tokens.words[self.opening - 1]
        is_openmp = before.startswith("#pragma omp")
        if (dialect.openmp if is_openmp else _LOOP_PRAGMA.match(before)) and not before.endswith("barrier"):
            raise UnsupportedError(f"'{before}' applies to the region: put braces around the region", self.location)
        self.unit.check_declarations(self.definition.name)
        self.unit.pragmas.check_translated(range(self.opening, self.span.stop))
        return parsing.parse_statements(tokens, self.span, self.scope.is_type) if self.span else []


def find_regions(unit: Unit) -> list[Region]:
    regions, opening = [], None
    for position, word in enumerate(unit.tokens.words):
        if word == OPENING:
            if opening is not None:
                regions.append(Region(unit, opening, None))
            opening = position
        elif word == CLOSING:
            regions.append(Region(unit, position, None) if opening is None else Region(unit, opening, position))
            opening = None
    return regions if opening is None else [*regions, Region(unit, opening, None)]
