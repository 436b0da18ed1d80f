"""The tokens of a preprocessed file, each with its place in the user's source."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from polyc.errors import UnsupportedError
from polyc.source import Location

_TOKEN = re.compile(
    r"""
      (?P<directive> ^[ \t]*\#.* )
    | (?P<newline> \n )
    | (?P<comment> /\*[\s\S]*?\*/ | //.* )
    | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]*)\([\s\S]*?\)(?P=fence)"
    | (?:u8|[uUL])?(?: "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' )
    | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
    | (?P<name> (?:[\w$]|\\[uU])+ )
    | <<= | >>= | \.\.\. | -> | \+\+ | -- | << | >> | && | \|\| | [-+*/%&|^<>=!]= | <: | :> | <% | %> | \S
    """,
    re.VERBOSE | re.MULTILINE,
)
_MARKER = re.compile(r'\s*#\s*(?:line\s+)?(\d+)(?:\s+"((?:[^"\\]|\\.)*)"(.*))?')
_INCLUSION = re.compile(r'^# \d+ "((?:[^"\\\n]|\\.)*)" 1\b', re.MULTILINE)
_PRAGMA = re.compile(r"\s*#\s*pragma\b(.*)")
_DIGRAPHS = {"<:": "[", ":>": "]", "<%": "{", "%>": "}"}
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")


def is_name(word: str) -> bool:
    return word.isidentifier()


def included_files(text: str) -> list[str]:
    """The headers that went into a preprocessed file."""
    return [_unescape(name) for name in dict.fromkeys(_INCLUSION.findall(text))]


class Tokens:
    """`words[k]` is token k. A pragma is one token, `#pragma ...`; names are respelled in plain ASCII."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words: list[str] = []
        self.offsets: list[tuple[int, int]] = []
        self._places: list[tuple[str, int, bool]] = []
        self._sources: dict[str, list[str]] = {}
        file, line, in_system_header = "", 1, False
        for match in _TOKEN.finditer(text):
            word, kind = match.group(), match.lastgroup
            if kind in ("newline", "comment"):
                line += word.count("\n")
                continue
            if kind == "directive":
                if marker := _MARKER.match(word):
                    line = int(marker[1]) - 1
                    if marker[2] is not None:
                        file, in_system_header = _unescape(marker[2]), "3" in marker[3].split()
                if not (pragma := _PRAGMA.match(word)):
                    continue
                word = " ".join(["#pragma", *pragma[1].split()])
            elif kind == "name" and not (word.isascii() and word.isidentifier()):
                word = re.sub(r"[^0-9A-Za-z_]", lambda odd: f"_{ord(odd[0]):x}", word)
            self.words.append(_DIGRAPHS.get(word, word))
            self.offsets.append(match.span())
            self._places.append((file, line, in_system_header))

    def location(self, position: int) -> Location:
        file, line, _ = self._places[min(position, len(self._places) - 1)]
        if file not in self._sources:
            readable = Path(file).is_file()
            self._sources[file] = Path(file).read_text("utf-8-sig", "replace").split("\n") if readable else []
        lines = self._sources[file]
        return Location(file, line, lines[line - 1] if 0 < line <= len(lines) else "")

    def in_system_header(self, position: int) -> bool:
        return self._places[position][2]

    def line_marker(self, position: int) -> str:
        """A directive that tells the C compiler that this token's line comes next."""
        file, line, in_system_header = self._places[position]
        quoted = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(file))
        return f'\n# {line} "{quoted}"{" 3" * in_system_header}\n'

    def spelling(self, position: int) -> str:
        return self.text[slice(*self.offsets[position])]

    @cached_property
    def partners(self) -> dict[int, int]:
        """The position of the bracket that closes each opening one."""
        partners, opened = {}, []
        for position, word in enumerate(self.words):
            if word in _OPENING:
                opened.append(position)
            elif word in _CLOSING:
                if not opened:
                    raise UnsupportedError(f"this '{word}' closes nothing", self.location(position))
                partners[opened.pop()] = position
        if opened:
            raise UnsupportedError(f"this '{self.words[opened[-1]]}' is never closed", self.location(opened[-1]))
        return partners

    def after(self, position: int) -> int:
        """The position past this token, or past the whole group that it opens."""
        return self.partners.get(position, position) + 1

    def outermost(self, span: range) -> Iterator[int]:
        """The positions in `span` that no bracket inside it encloses. A group is represented by its opening."""
        position = span.start
        while position < span.stop:
            yield position
            position = self.after(position)

    def inside(self, opening: int) -> range:
        return range(opening + 1, self.partners[opening])

    def split(self, span: range, separator: str) -> list[range]:
        cuts = [position for position in self.outermost(span) if self.words[position] == separator]
        return [range(start + 1, stop) for start, stop in zip([span.start - 1, *cuts], [*cuts, span.stop])]

    def mentions(self, name: str, span: range) -> list[int]:
        """Where an identifier appears, other than as a member of a structure."""
        words = self.words
        return [k for k in span if words[k] == name and words[k - 1] not in (".", "->")]


def _unescape(quoted: str) -> str:
    """The file name in a line marker, where odd bytes are octal escapes."""
    escaped = quoted.encode(errors="surrogateescape")
    raw = re.sub(rb"\\(?:([0-7]{1,3})|(.))", lambda m: bytes([int(m[1], 8) & 255]) if m[1] else m[2], escaped)
    return raw.decode(errors="surrogateescape")
