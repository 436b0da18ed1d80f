"""Sorting a C compiler's command line by what each word is for."""

from __future__ import annotations

import shlex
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
    **dict.fromkeys(("-nostartfiles", "-nodefaultlibs", "-static-pie", "-static-libgcc"), Role.LINKER),
}
#: Options with a value, which is either the rest of the word or the next word.
_VALUED = {
    **dict.fromkeys(("-MF", "-MT", "-MQ", "-Wp,-MD,", "-Wp,-MMD,"), Role.DEPENDENCIES),
    **dict.fromkeys(("-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter"), Role.PREPROCESSOR),
    **dict.fromkeys(("-iprefix", "-iwithprefix", "-isysroot", "-Xpreprocessor", "-Wp,"), Role.PREPROCESSOR),
    **dict.fromkeys(("-l", "-L", "-Wl,", "-Xlinker", "-T", "-u", "-z"), Role.LINKER),
    **dict.fromkeys(("-B", "--sysroot", "-target", "--target", "--gcc-toolchain"), Role.TOOLCHAIN),
    **dict.fromkeys(
        ("--param", "-Xclang", "-mllvm", "-Xassembler", "-aux-info", "-dumpbase", "-dumpdir"), Role.COMPILER
    ),
    "-o": Role.OUTPUT,
    "-x": Role.LANGUAGE,
}


@dataclass(frozen=True)
class Item:
    """A file, or an option with its value. `language` is what `-x` has set for a file."""

    role: Role
    words: tuple[str, ...]
    language: str = "none"

    def value(self, option: str) -> str:
        return self.words[1] if len(self.words) > 1 else self.words[0].removeprefix(option)


def parse(words: Sequence[str]) -> list[Item]:
    items, language, pending = [], "none", _expanded(words)
    for word in pending:
        if not word.startswith("-") or word == "-":
            is_source = language == "c" or (language == "none" and word.endswith(".c"))
            items.append(Item(Role.SOURCE if is_source else Role.INPUT, (word,), language))
            continue
        option = next((option for option in _VALUED if word.startswith(option)), None)
        role = _EXACT.get(word) or _VALUED.get(option or "", Role.COMPILER)
        value = next(pending, None) if word in _VALUED else ""
        if value is None:
            raise PolycError(f"{word} needs a value")
        items.append(Item(role, (word, value) if word in _VALUED else (word,)))
        language = items[-1].value("-x") if role is Role.LANGUAGE else language
    return items


def words_of(items: Sequence[Item], *roles: Role) -> list[str]:
    return [word for item in items if item.role in roles for word in item.words]


def _expanded(words: Sequence[str], depth: int = 0) -> Iterator[str]:
    """The words, with each `@file` replaced by those in the file."""
    for word in words:
        if word.startswith("@") and Path(word[1:]).is_file() and depth < 16:
            yield from _expanded(shlex.split(Path(word[1:]).read_text("utf-8-sig", "surrogateescape")), depth + 1)
        else:
            yield word
