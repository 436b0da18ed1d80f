"""Sorting a C compiler's command line by what each word is for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from polyc.errors import PolycError


class Role(Enum):
    SOURCE = auto()  # a C file
    INPUT = auto()  # any other file
    OUTPUT = auto()
    STAGE = auto()  # where to stop, such as -c
    LANGUAGE = auto()
    DEPENDENCIES = auto()
    PREPROCESSOR = auto()
    LINKER = auto()
    TOOLCHAIN = auto()  # which tools to run; every step needs these
    COMPILER = auto()


_EXACT = {
    **dict.fromkeys(("-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-###"), Role.STAGE),
    **dict.fromkeys(("-MD", "-MMD", "-MP", "-MG"), Role.DEPENDENCIES),
    **dict.fromkeys(("-nostdinc", "-undef", "-H", "-C", "-CC", "-P"), Role.PREPROCESSOR),
    **dict.fromkeys(("-shared", "-static", "-rdynamic", "-pie", "-no-pie", "-s", "-r", "-nostdlib"), Role.LINKER),
    "-emit-llvm": Role.COMPILER,
    **dict.fromkeys(("-nostartfiles", "-nodefaultlibs", "-static-pie", "-static-libgcc"), Role.LINKER),
}
#: Options with a value, which is either the rest of the word or the next word.
_VALUED = {
    **dict.fromkeys(("-MF", "-MT", "-MQ", "-Wp,-MD,", "-Wp,-MMD,"), Role.DEPENDENCIES),
    **dict.fromkeys(("-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter"), Role.PREPROCESSOR),
    **dict.fromkeys(("-iprefix", "-iwithprefix", "-iwithprefixbefore", "-imultilib", "-isysroot"), Role.PREPROCESSOR),
    **dict.fromkeys(("-include-pch", "-A", "-Xpreprocessor", "-Wp,"), Role.PREPROCESSOR),
    **dict.fromkeys(("-l", "-L", "-Wl,", "-Xlinker", "-T", "-e", "-u", "-z"), Role.LINKER),
    **dict.fromkeys(("-B", "--sysroot", "-target", "--target", "--gcc-toolchain"), Role.TOOLCHAIN),
    **dict.fromkeys(("--param", "-Xclang", "-mllvm", "-Xassembler", "-specs", "-wrapper", "-MJ"), Role.COMPILER),
    **dict.fromkeys(("-aux-info", "-dumpbase", "-dumpbase-ext", "-dumpdir"), Role.COMPILER),
    **dict.fromkeys(("-o", "--output"), Role.OUTPUT),
    "-x": Role.LANGUAGE,
}

# In a response file, quotes group characters, and a backslash escapes the next one even inside quotes.
_PIECE = re.compile(r"""'((?:[^'\\]|\\.)*)'?|"((?:[^"\\]|\\.)*)"?|((?:[^\s'"\\]|\\.)+)""", re.DOTALL | re.ASCII)
_WORD = re.compile(f"(?:{_PIECE.pattern})+", re.DOTALL | re.ASCII)
_DEEPEST_RESPONSE = 16


@dataclass(frozen=True)
class Item:
    """A file, or an option with its value. `language` is what `-x` has set for a file."""

    role: Role
    words: tuple[str, ...]
    language: str = "none"

    @property
    def option(self) -> str:
        """Its name, if it is an option with a value."""
        word = self.words[0]
        return word if word in _VALUED else next((option for option in _VALUED if word.startswith(option)), "")

    @property
    def value(self) -> str:
        joined = self.words[0].removeprefix(self.option).removeprefix("=" if self.option.startswith("--") else "")
        return self.words[1] if len(self.words) > 1 else joined


def parse(words: Sequence[str]) -> tuple[list[Item], list[str]]:
    """The items, and the response files that some of them came from."""
    responses: list[str] = []
    items, language, pending = [], "none", _expanded(words, responses)
    for word in pending:
        if not word.startswith("-") or word == "-":
            is_source = language == "c" or (language == "none" and word.endswith(".c"))
            items.append(Item(Role.SOURCE if is_source else Role.INPUT, (word,), language))
            continue
        role = _EXACT.get(word) or _VALUED.get(Item(Role.COMPILER, (word,)).option, Role.COMPILER)
        value = next(pending, None) if word in _VALUED else ""
        if value is None:
            raise PolycError(f"{word} needs a value")
        items.append(Item(role, (word, value) if word in _VALUED else (word,)))
        language = items[-1].value if role is Role.LANGUAGE else language
    return items, responses


def words_of(items: Sequence[Item], *roles: Role) -> list[str]:
    return [word for item in items if item.role in roles for word in item.words]


def values_of(items: Sequence[Item], *options: str) -> list[str]:
    return [item.value for item in items if item.option in options]


def command(items: Sequence[Item]) -> list[str]:
    """The words of the items, with `-x` wherever the language changes from one file to the next."""
    words, language = [], "none"
    for item in items:
        if item.role in (Role.SOURCE, Role.INPUT) and item.language != language:
            language = item.language
            words += ["-x", language]
        if item.role is not Role.LANGUAGE:
            words += item.words
    return words


def _expanded(words: Sequence[str], responses: list[str], depth: int = 0) -> Iterator[str]:
    """The words, with each `@file` replaced by those in the file."""
    for word in words:
        if word.startswith("@") and Path(word[1:]).is_file():
            if depth == _DEEPEST_RESPONSE:
                raise PolycError(f"the response file {word[1:]} includes itself")
            responses.append(word[1:])
            text = Path(word[1:]).read_text("utf-8-sig", "surrogateescape")
            yield from _expanded([_unquoted(match[0]) for match in _WORD.finditer(text)], responses, depth + 1)
        else:
            yield word


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", "".join(map("".join, _PIECE.findall(word))), flags=re.DOTALL)
