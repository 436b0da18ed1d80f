"""The coarse structure of a file, found from brackets and keywords alone, so that no dialect of C can upset it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from polyc.errors import UnsupportedError
from polyc.frontend.c.syntax.tokens import Tokens, is_name

#: Words whose parenthesized argument is no part of a declarator.
DECORATIONS = frozenset(("__attribute__", "__attribute", "__asm__", "__asm", "asm", "_Alignas", "__declspec"))
TYPEOF = frozenset(("typeof", "__typeof__", "__typeof", "typeof_unqual"))


@dataclass(frozen=True)
class External:
    """One declaration at file scope. A function definition has the positions of its `name` and of its `body`."""

    span: range
    name: int | None = None
    body: int | None = None


@dataclass(frozen=True)
class Statement:
    """A statement and those directly inside it. `head` is what stands in the parentheses after its keyword."""

    kind: Literal["simple", "pragma", "label", "block", "if", "switch", "for", "while", "do", "function"]
    span: range
    head: range = range(0)
    children: tuple[Statement, ...] = ()

    @property
    def is_loop(self) -> bool:
        return self.kind in ("for", "while", "do")

    def path_to(self, position: int) -> list[Statement]:
        """This statement and those inside it that hold the token, outermost first."""
        holder = next((child for child in self.children if position in child.span), None)
        return [self, *(holder.path_to(position) if holder else ())]


def externals(tokens: Tokens) -> list[External]:
    words, found, start = tokens.words, [], 0
    for position in tokens.outermost(range(len(words))):
        if position == start and words[position].startswith("#"):
            start += 1
        elif words[position] == ";":
            found.append(External(range(start, position + 1)))
            start = position + 1
        elif words[position] == "{" and _opens_function(tokens, range(start, position)):
            span = range(start, tokens.after(position))
            found.append(External(span, _function_name(tokens, range(start, position)), position))
            start = span.stop
    return found


def statement(tokens: Tokens, start: int) -> Statement:
    """The statement that begins at this token."""
    words = tokens.words
    word = words[start]
    if word == "{":
        children, position = [], start + 1
        while position < tokens.partners[start]:
            children.append(statement(tokens, position))
            position = children[-1].span.stop
        return Statement("block", range(start, position + 1), children=tuple(children))
    if word.startswith("#"):
        return Statement("pragma", range(start, start + 1))
    if word in ("if", "switch", "for", "while") and words[start + 1] == "(":
        children = [_substatement(tokens, tokens.after(start + 1))]
        if word == "if" and words[children[0].span.stop] == "else":
            children.append(_substatement(tokens, children[0].span.stop + 1))
        span = range(start, children[-1].span.stop)
        return Statement(word, span, tokens.inside(start + 1), tuple(children))  # type: ignore[arg-type]
    if word == "do":
        body = _substatement(tokens, start + 1)
        tail = statement(tokens, body.span.stop)
        return Statement("do", range(start, tail.span.stop), tail.head, (body,))
    is_label = word == "case" or (is_name(word) and words[start + 1] == ":")
    for position in tokens.outermost(range(start, len(words))):
        if words[position] == (":" if is_label else ";"):
            return Statement("label" if is_label else "simple", range(start, position + 1))
        if words[position] == "{" and _opens_function(tokens, range(start, position), nested=True):
            return Statement("function", range(start, tokens.after(position)))
        if words[position] in ("}", ")", "]"):
            break
    raise UnsupportedError("this statement does not end", tokens.location(start))


def _substatement(tokens: Tokens, start: int) -> Statement:
    """The body of a loop or a branch. Labels and pragmas before it make it a block, though it has no braces."""
    parts = [statement(tokens, start)]
    while parts[-1].kind in ("pragma", "label"):
        parts.append(statement(tokens, parts[-1].span.stop))
    return parts[0] if len(parts) == 1 else Statement("block", range(start, parts[-1].span.stop), children=tuple(parts))


def _opens_function(tokens: Tokens, header: range, nested: bool = False) -> bool:
    """Does a brace after these tokens open a function's body, rather than a structure or an initializer?"""
    positions = list(tokens.outermost(header))
    words = [tokens.words[position] for position in positions]
    if not words:
        return not nested  # an old-style definition, whose parameter declarations have just ended
    if "=" in words or (nested and (len(words) < 3 or not is_name(words[0]) or words[0] == "return")):
        return False
    if nested and not is_name(words[-2]):
        return False
    while len(words) > 1 and words[-1] == "(" and words[-2] in DECORATIONS:
        del words[-2:]
    return bool(words) and words[-1] in ("(", "[")


def _function_name(tokens: Tokens, header: range) -> int | None:
    for position in tokens.outermost(header):
        if tokens.words[position] == "(" and tokens.words[position - 1] not in DECORATIONS | TYPEOF:
            return position - 1 if is_name(tokens.words[position - 1]) else None
    return None
