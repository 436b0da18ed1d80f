"""What the rest of a function may do with a region's variables, judged conservatively from its tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from pycparser import c_ast

from polyc.frontend.c.syntax.parsing import walk
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.frontend.c.syntax.skeleton import Statement
from polyc.frontend.c.syntax.tokens import Tokens, is_name

#: What some code does first with a variable: it may read it, it surely overwrites it, or neither.
_Effect = Literal["reads", "overwrites", None]

_MODIFIERS = frozenset(("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"))


class Surroundings:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._tokens = tokens = region.unit.tokens
        self._body = body = region.definition.body
        gotos = (position for position in body if tokens.words[position] == "goto")
        self._has_jumps = any("setjmp" in word for word in tokens.words[body.start : body.stop]) or any(
            position not in region.span or not self.has_label(tokens.words[position + 1]) for position in gotos
        )
        #: May the region run again in the same call of its function?
        self.repeats = self._has_jumps or any(statement.is_loop for statement in region.path)

    def has_label(self, name: str) -> bool:
        """Is there such a label inside the region?"""
        nodes = (node for statement in self._region.statements for node in walk(statement))
        return any(isinstance(node, c_ast.Label) and node.name == name for node in nodes)

    def escapes(self, variable: Declaration) -> bool:
        """May it be reached other than by its name in this function?"""
        if variable.kind not in ("automatic", "parameter"):
            return True
        if any(takes_address(self._tokens, k) for k in self._tokens.mentions(variable.name, self._body)):
            return True
        return any(self._tokens.mentions(variable.name, span) for span in self._region.definition.nested_functions)

    def is_read_later(self, variable: Declaration) -> bool:
        """May code outside the region read the value that the region leaves in a scalar?"""
        name, region = variable.name, self._region
        if self.escapes(variable) or (self._has_jumps and self._outside_mentions(variable)):
            return True
        if any(re.search(rf"lastprivate.*\b{name}\b|reduction.*\b{name}\b", word) for word in self._pragmas()):
            return True
        for depth, statement in reversed(list(enumerate(region.path))):
            if statement.kind == "block":
                effect = self._sequence(
                    [child for child in statement.children if child.span[0] >= region.span.stop], name
                )
            else:
                effect = self._effect(statement, name, again=True) if statement.is_loop else None
            # A `break` may skip an assignment, so one counts only where nothing around it can be left that way.
            can_be_skipped = any(outer.is_loop or outer.kind == "switch" for outer in region.path[: depth + 1])
            if effect == "reads" or (effect and not can_be_skipped):
                return effect == "reads"
        return False

    def is_scratch(self, array: Declaration) -> bool:
        """Is this a local array that nothing but one run of the region ever touches?"""
        untouched = array.kind == "automatic" and array.initializer is None and not self._outside_mentions(array)
        return untouched and not self.repeats

    def is_mentioned_later(self, name: str) -> bool:
        return bool(self._tokens.mentions(name, range(self._region.span.stop, self._region.path[-1].span.stop)))

    def _pragmas(self) -> list[str]:
        words = self._tokens.words
        return [words[k] for k in self._body if words[k].startswith("#") and k not in self._region.span]

    def _outside_mentions(self, variable: Declaration) -> list[int]:
        mentions = self._tokens.mentions(variable.name, self._body)
        return [k for k in mentions if k != variable.position and k not in self._region.span]

    def _sequence(self, statements: Sequence[Statement], name: str) -> _Effect:
        effects = (self._effect(statement, name) for statement in statements)
        if any(statement.kind == "label" for statement in statements):  # control may enter in the middle
            return "reads" if "reads" in effects else None
        return next(filter(None, effects), None)

    def _effect(self, statement: Statement, name: str, again: bool = False) -> _Effect:
        """`again` asks about the next round of a loop that is running. The region itself is left out."""
        tokens = self._tokens
        if statement.span.start in self._region.span:
            return None
        if statement.kind == "block":
            return self._sequence(statement.children, name)
        if not statement.children:
            return self._expression(statement.span, name)
        head = [statement.head]
        if statement.kind == "for":
            start, *head = tokens.split(statement.head, ";")
            if not again and (effect := self._expression(start, name)):
                return effect
        effects = [self._effect(child, name) for child in statement.children]
        return "reads" if "reads" in effects or any(tokens.mentions(name, span) for span in head) else None

    def _expression(self, span: range, name: str) -> _Effect:
        tokens = self._tokens
        for part in tokens.split(span, ","):
            if mentions := tokens.mentions(name, part):
                # In a declaration, `name =` makes a new variable; one that starts the statement cannot be in one.
                is_assignment = tokens.words[part.start + 1] == "=" and tokens.words[span.start + 1] == "="
                return "overwrites" if mentions == [part.start] and is_assignment else "reads"
        return None


def takes_address(tokens: Tokens, position: int) -> bool:
    """May the name at this position be the operand of a unary `&`?"""
    words, before = tokens.words, position - 1
    while words[before] == "(":
        before -= 1
    if words[before] != "&" or words[position + 1] in ("[", "->"):
        return False
    left = words[before - 1]
    return left in ("return", "else", "do") or not (is_name(left) or left[0].isdigit() or left == "]")


def is_modified(tokens: Tokens, variable: Declaration, span: range) -> bool:
    """Does anything in these tokens seem to change the variable, after its declaration?"""
    words = tokens.words
    return any(
        words[k + 1] in _MODIFIERS or words[k - 1] in ("++", "--") or takes_address(tokens, k)
        for k in tokens.mentions(variable.name, span)
        if k != variable.position
    )
