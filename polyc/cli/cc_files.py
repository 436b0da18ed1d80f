"""The files that a C compiler's command line reads and writes."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from polyc.cli.cc_arguments import Item, Role, values_of, words_of

#: A symbol that every object with a compiled region defines.
_RUNTIME_SYMBOL = b"polyc_give_up"
_REPORT = re.compile(r"-f(opt-info|dump-|optimization-record-file|time-trace|profile-note)[^=]*=(?P<file>.+)")
#: The two ways to pass words to a tool, and its options that name an output. A NUL separates the words.
_TOOL_OUTPUTS = (
    ("-Wl,", "-Xlinker", r"(^|\0)(--?(Map|output|dependency-file|out-implib)[=\0]|-o\0?)(?P<file>[^\0]+)"),
    ("-Wa,", "-Xassembler", r"(^|\0)(-a[a-z]*=|--MD[=\0]|-o\0?)(?P<file>[^\0]+)"),
    ("-Wp,", "-Xpreprocessor", r"(^|\0)(-MM?D\0|-MF\0?|-o\0?)(?P<file>[^\0]+)"),
)


def named_output(items: Sequence[Item]) -> str | None:
    return next((item.value for item in reversed(items) if item.role is Role.OUTPUT), None)


def target(items: Sequence[Item], source: str, suffix: str = ".o") -> str:
    """What the file is compiled to."""
    return named_output(items) or Path(source).stem + suffix


def dependency_file(items: Sequence[Item], source: str) -> str:
    """Where -MD writes, unless it is told."""
    return os.path.splitext(target(items, source))[0] + ".d"


def outputs(items: Sequence[Item]) -> list[str]:
    return [*_results(items), *_side_outputs(items), *_intermediates(items)]


def _side_outputs(items: Sequence[Item]) -> Iterator[str]:
    """The reports that options name, and the files that options for the compiler's tools name."""
    for word in words_of(items, Role.COMPILER):
        if match := _REPORT.fullmatch(word):
            yield match["file"]
    for prefix, option, pattern in _TOOL_OUTPUTS:
        yield from (match["file"] for match in re.finditer(pattern, "\0".join(_passed(items, prefix, option))))


def _passed(items: Sequence[Item], prefix: str, option: str) -> Iterator[str]:
    """The words for one of the compiler's tools, as in `-Wl,a,b` or `-Xlinker a`."""
    for item in items:
        if item.words[0].startswith(prefix):
            yield from item.words[0].split(",")[1:]
        elif item.option == option:
            yield item.value


def _intermediates(items: Sequence[Item]) -> Iterator[str]:
    """What -save-temps may keep. Compilers differ in whether it is named after the source, the output or both."""
    if not any(word.lstrip("-").startswith("save-temps") for word in words_of(items, Role.COMPILER)):
        return
    output = os.path.splitext(named_output(items) or "a.out")[0]
    for source in words_of(items, Role.SOURCE):
        stem = Path(source).stem
        bases = [stem, os.path.join(os.path.dirname(output), stem)]
        bases.append(output if words_of(items, Role.STAGE) else f"{output}-{stem}")
        yield from (base + suffix for base in bases for suffix in (".i", ".s", ".o"))


def _results(items: Sequence[Item]) -> list[str]:
    stages, sources = set(words_of(items, Role.STAGE)), words_of(items, Role.SOURCE, Role.INPUT)
    named = [*values_of(items, "-MF", "-Wp,-MD,", "-Wp,-MMD,"), *values_of(items, "-MJ", "-aux-info")]
    if not named and {"-MD", "-MMD"} & {*words_of(items, Role.DEPENDENCIES)}:
        named = [dependency_file(items, source) for source in sources]
    if output := named_output(items):
        return [output, *named]
    if stages - {"-c", "-S"}:
        return named
    suffix = ".s" if "-S" in stages else ".o"
    # A file that is already past the last stage is left alone.
    made = [target(items, source, suffix) for source in sources if not source.endswith((suffix, ".o"))]
    return [*(made if stages else ["a.out"]), *named]


def inputs(items: Sequence[Item]) -> list[str]:
    """Those that the command line names. Headers are not among them."""
    files = [name for name in words_of(items, Role.SOURCE, Role.INPUT) if name != "-"]
    return [*files, *values_of(items, "-T", "-include", "-imacros", "-include-pch", "-specs"), *_archives(items)]


def links_regions(items: Sequence[Item]) -> bool:
    """Does any object or static library on the command line hold a compiled region?"""
    passed = _passed(items, "-Wl,", "-Xlinker")
    objects = [*words_of(items, Role.INPUT), *(name for name in passed if name.endswith((".o", ".a")))]
    return any(map(_holds_region, [*objects, *_archives(items)]))


def _archives(items: Sequence[Item]) -> list[str]:
    """The static libraries that `-l` may find, outside the system's folders."""
    folders = [*values_of(items, "-L"), *filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep))]
    names = [name[1:] if name.startswith(":") else f"lib{name}.a" for name in values_of(items, "-l")]
    return [os.path.join(folder, name) for folder in dict.fromkeys(folders) for name in dict.fromkeys(names)]


def _holds_region(path: str) -> bool:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        return image.find(_RUNTIME_SYMBOL) >= 0
