"""Handing small pieces of a file to pycparser, which knows standard C only."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from pycparser import CParser, c_ast
from pycparser.c_parser import ParseError

from polyc.errors import UnsupportedError
from polyc.frontend.c.syntax.extensions import unknown_attribute
from polyc.frontend.c.syntax.skeleton import DECORATIONS, TYPEOF
from polyc.frontend.c.syntax.tokens import Tokens, is_name

#: Stands for every type that pycparser has no name for.
FOREIGN_TYPE = "__polyc_foreign"

_SYNONYMS = {
    **{
        spelling: word
        for word in ("restrict", "inline", "const", "volatile", "signed")
        for spelling in (f"__{word}", f"__{word}__")
    },
    **dict.fromkeys(("__extension__", "__thread", "_Nonnull", "_Nullable", "__label__"), ""),
    **dict.fromkeys(("__builtin_va_list", "__auto_type", "__float128", "__fp16", "__bf16"), FOREIGN_TYPE),
    **dict.fromkeys(("__int128_t", "__uint128_t"), FOREIGN_TYPE),
    **dict.fromkeys((f"_Float{size}" for size in ("16", "32", "64", "128", "32x", "64x")), FOREIGN_TYPE),
    "__complex__": "_Complex",
}
_DECLARATION_WORDS = frozenset(
    """void char short int long float double signed unsigned _Bool _Complex __int128 struct union enum typedef
    extern static auto register const volatile restrict inline _Atomic _Thread_local _Noreturn""".split()
)

IsType = Callable[[str], bool]
#: A word, with the position of the token that it came from.
_Word = tuple[str, int]


def is_keyword(word: str) -> bool:
    """Is this one of the words that declarations are built with?"""
    return word in _DECLARATION_WORDS or word in _SYNONYMS or word in DECORATIONS or word in TYPEOF


def starts_declaration(tokens: Tokens, span: range, is_type: IsType) -> bool:
    first, second, *_ = *(word for word, _ in islice(_standard_words(tokens, span), 2)), "", ""
    if first in _DECLARATION_WORDS or first == FOREIGN_TYPE or tokens.words[span.start].startswith("__attribute"):
        return True
    return is_name(first) and first not in ("return", "goto", "sizeof") and (is_name(second) or is_type(first))


def parse_declarations(tokens: Tokens, span: range, is_type: IsType) -> list[Any]:
    """The declarations in `span`, which may lack its semicolon. Their initializers are not looked at."""
    words: list[_Word] = []
    for declarator in tokens.split(span, ","):
        words += [*_standard_words(tokens, tokens.split(declarator, "=")[0]), (",", declarator.stop)]
    return _parse(tokens, [*words[:-1], (";", span.stop - 1)], is_type)


def parse_statements(tokens: Tokens, span: range, is_type: IsType) -> list[Any]:
    return _parse(tokens, _standard_words(tokens, span), is_type)


def parse_expression(tokens: Tokens, span: range, is_type: IsType) -> Any:
    return _parse(tokens, [("(", span.start), *_standard_words(tokens, span), (");", span.stop)], is_type)[0]


def position_of(node: Any) -> int | None:
    """The position of a token in or near a syntax tree."""
    coordinates = (inner.coord for inner in walk(node) if inner.coord is not None and inner.coord.line)
    return next((coordinate.line - 1 for coordinate in coordinates), None)


def walk(node: Any) -> Iterator[Any]:
    pending = [node] if node is not None else []
    while pending:
        node = pending.pop()
        yield node
        pending += reversed([child for _, child in node.children()])


def _standard_words(tokens: Tokens, span: range) -> Iterator[_Word]:
    """The tokens without GNU extensions. What cannot be dropped safely becomes "@", which never parses."""
    words, position = tokens.words, span.start
    while position < span.stop:
        word, following = words[position], position + 1
        if word in DECORATIONS | TYPEOF and words[following] == "(":
            is_statement = "asm" in word and (position == span.start or not _ends_declarator(words[position - 1]))
            if word in TYPEOF or is_statement or unknown_attribute(tokens, position, span):
                yield (FOREIGN_TYPE if word in TYPEOF else "@"), position
            following = tokens.after(following)
        elif not word.startswith("#") and _SYNONYMS.get(word, word):
            yield _SYNONYMS.get(word, word), position
        position = following


def _ends_declarator(word: str) -> bool:
    return word == "]" or (is_name(word) and word not in ("else", "do"))


def _parse(tokens: Tokens, source: Iterable[_Word], is_type: IsType) -> list[Any]:
    """Each word goes on a line of its own, numbered so that every node's line is one more than its token's position."""
    words = list(source)
    names = dict.fromkeys(word for word, _ in words if is_name(word) and not is_keyword(word))
    types = "".join(f"typedef int {name};" for name in names if name == FOREIGN_TYPE or is_type(name))
    body = "".join(f"\n#line {position + 1}\n{word}" for word, position in words)
    try:
        unit = _parser().parse(f"{types} void __polyc(void) {{{body}}}")
    except (ParseError, AssertionError) as error:
        line = re.search(r":(\d+):", str(error))
        position = int(line[1]) - 1 if line and int(line[1]) > words[0][1] else words[0][1]
        cause = f"polyc cannot parse the C near '{tokens.words[position]}'"
        raise UnsupportedError(cause, tokens.location(position)) from None
    return [item for item in unit.ext[-1].body.block_items or () if not isinstance(item, c_ast.EmptyStatement)]


@cache
def _parser() -> CParser:
    return CParser()
