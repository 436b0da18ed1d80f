"""`polyc cc`: a stand-in for the C compiler. Files without regions cost it one extra run of the preprocessor."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from polyc.backend.export import toolchain
from polyc.cli import cc_arguments
from polyc.cli.cc_arguments import Item, Role, words_of
from polyc.cli.options import positive

SUMMARY = "stand in for cc, and optimize each '#pragma scop' region"

_REGION = re.compile(rb"^\s*#\s*pragma\s+(end)?scop\b", re.MULTILINE)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="polyc cc",
        usage="polyc cc [--polyc-OPTION...] [options and files for the C compiler]",
        description="Compiles each '#pragma scop' region with polyc, and everything else with $POLYC_CC, $CC or cc.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--polyc-require", action="store_true", help="fail if a region has to be left to the C compiler"
    )
    parser.add_argument("--polyc-strict", action="store_true", help="keep each floating-point operation, in order")
    parser.add_argument("--polyc-verbose", action="store_true", help="report each region that is compiled")
    parser.add_argument("--polyc-cpu", metavar="NAME", help="the CPU for the regions (default: -march, or this one)")
    parser.add_argument("--polyc-threads", metavar="N", type=positive, help="the most threads that a region uses")
    parser.add_argument(
        "--polyc-machine", metavar="FILE", help="tile for the caches in a file from 'polyc machine --json'"
    )
    return parser


def main(words: Sequence[str]) -> int:
    items = cc_arguments.parse(words)
    own = [item for item in items if item.words[0].startswith("--polyc-") or item.words[0] == "--help"]
    options = _parser().parse_args(words_of(own, Role.COMPILER) if words else ["--help"])
    items = [item for item in items if item not in own]
    stages = set(words_of(items, Role.STAGE))
    if stages - {"-c", "-S"} or not words_of(items, Role.SOURCE, Role.INPUT):
        return _run(words_of(items, *Role))
    with TemporaryDirectory(prefix="polyc-") as folder:
        return _Build(items, options, Path(folder)).run()


class _Build:
    def __init__(self, items: list[Item], options: argparse.Namespace, folder: Path) -> None:
        self._options = options
        self._folder = folder
        self._items = [
            self._saved(item) if item.role is Role.SOURCE and item.words == ("-",) else item for item in items
        ]
        self._links = not words_of(items, Role.STAGE)
        self._output = next((item.value("-o") for item in reversed(items) if item.role is Role.OUTPUT), None)

    def run(self) -> int:
        inputs = [item for item in self._items if item.role in (Role.SOURCE, Role.INPUT)]
        if not self._links and self._output and len(inputs) > 1:
            return _run(words_of(self._items, *Role))  # the C compiler will say why this is wrong
        remaining: list[Item] = []
        for item in self._items:
            replacement = self._source(item) if item.role is Role.SOURCE else [item]
            if replacement is None:
                return 1
            remaining += replacement
        if not words_of(remaining, Role.SOURCE, Role.INPUT):
            return 0
        is_final = self._links and not {"-r", "-nostdlib", "-nodefaultlibs"} & {*words_of(remaining, Role.LINKER)}
        return _run([*words_of(remaining, *Role), *(["-lm", "-pthread"] if is_final else [])])

    def _source(self, item: Item) -> list[Item] | None:
        """What stands for a C file in the final command, or None after a failure."""
        (source,) = item.words
        flags = [word for word in self._flags(Role.PREPROCESSOR) if word != "-P"]
        preprocessed = toolchain.run([*toolchain.c_compiler(), *flags, "-E", "-x", "c", source], capture=True)
        if preprocessed.returncode or not _REGION.search(preprocessed.stdout):
            return [item]
        sys.stderr.write(preprocessed.stderr.decode(errors="replace"))
        from polyc.cli.cc_regions import compile_regions  # it brings in ISL and LLVM, which most files never need

        is_assembly = "-S" in words_of(self._items, Role.STAGE)
        compiled = compile_regions(
            preprocessed.stdout.decode(errors="surrogateescape"), flags, self._options, is_assembly
        )
        if compiled is None or is_assembly:
            return compiled and [item]
        text, images = compiled
        target = self._output or (Path(source).stem + ".o" if not self._links else "a.out")
        is_whole = not images and not self._links
        objects = [target if is_whole else self._file(".o"), *(self._file(".o", image) for image in images)]
        own = ["-fno-lto", "-x", "cpp-output", "-c", self._file(".i", text.encode(errors="surrogateescape"))]
        strictness = ["-ffp-contract=off"] if self._options.polyc_strict else []
        if self._dependencies(source, target, flags) or _run([*self._flags(), *strictness, *own, "-o", objects[0]]):
            return None
        if is_whole:
            return []
        if self._links:
            words = ["-x", "none", *objects, "-x", item.language] if item.language != "none" else objects
            return [Item(Role.INPUT, tuple(words))]
        return None if _run([*words_of(self._items, Role.TOOLCHAIN), "-r", "-nostdlib", *objects, "-o", target]) else []

    def _dependencies(self, source: str, target: str, flags: list[str]) -> int:
        """Write the file for `make` that -MD asks for, under the names that the C compiler would choose."""
        words = words_of(self._items, Role.DEPENDENCIES)
        if not words:
            return 0
        if not any(word.startswith(("-MF", "-Wp,")) for word in words):
            words += ["-MF", str(Path(self._output or Path(source).name).with_suffix(".d"))]
        if not any(word.startswith(("-MT", "-MQ")) for word in words):
            words += ["-MQ", target]
        return _run([*flags, *words, "-w", "-E", "-x", "c", source, "-o", self._file(".i")])

    def _flags(self, *roles: Role) -> list[str]:
        return words_of(self._items, Role.COMPILER, Role.TOOLCHAIN, *roles)

    def _saved(self, item: Item) -> Item:
        """Standard input can be read only once."""
        return Item(item.role, (self._file(".c", sys.stdin.buffer.read()),), item.language)

    def _file(self, suffix: str, contents: bytes = b"") -> str:
        path = self._folder / f"{len(list(self._folder.iterdir()))}{suffix}"
        path.write_bytes(contents)
        return str(path)


def _run(words: Sequence[str]) -> int:
    status = toolchain.run([*toolchain.c_compiler(), *words]).returncode
    return status if status >= 0 else 1
