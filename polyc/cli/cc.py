"""`polyc cc`: a stand-in for the C compiler. Files without regions cost it one extra run of the preprocessor."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory, mkdtemp

from polyc import toolchain
from polyc.cli import cc_arguments, cc_files
from polyc.cli.cc_arguments import Item, Role, words_of
from polyc.cli.options import positive
from polyc.deferred import deferred
from polyc.export import publishing
from polyc.frontend.c.syntax.tokens import included_files

cc_regions = deferred("polyc.cli.cc_regions")  # it brings in LLVM, which most files never need

SUMMARY = "stand in for cc, and optimize each '#pragma scop' region"

_REGION = re.compile(rb"^\s*#\s*pragma\s+(end)?scop\b", re.MULTILINE)
#: Files in other languages that go through the preprocessor.
_MAY_INCLUDE = (".h", ".S", ".sx", ".cc", ".cpp", ".cxx", ".c++", ".C", ".hpp", ".m")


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
    items, responses = cc_arguments.parse(words)
    own = [item for item in items if item.words[0].startswith("--polyc-") or item.words[0] == "--help"]
    options = _parser().parse_args(words_of(own, Role.COMPILER) if words else ["--help"])
    with TemporaryDirectory(prefix="polyc-") as folder:
        build = _Build([item for item in items if item not in own], options, Path(folder))
        build.protect([*responses, *filter(None, [options.polyc_machine])])
        return build.run()


class _Build:
    """The C compiler gets the command that it would have got, with each file that has regions replaced by a
    preprocessed one of the same name. So it chooses the names of its other outputs, such as profiles, as ever.
    """

    def __init__(self, items: list[Item], options: argparse.Namespace, folder: Path) -> None:
        self._items = items
        self._options = options
        self._folder = folder
        self._files = [item for item in items if item.role in (Role.SOURCE, Role.INPUT)]
        self._stages = set(words_of(items, Role.STAGE))
        self._flags = words_of(items, Role.COMPILER, Role.TOOLCHAIN, Role.PREPROCESSOR)
        #: Standard input can be read only once.
        self._stdin = sys.stdin.buffer.read() if any(item.words == ("-",) for item in self._files) else None
        self._preprocessed: dict[Item, CompletedProcess[bytes]] = {}

    def protect(self, others: Sequence[str]) -> None:
        """Refuse a command that would replace one of its inputs."""
        outputs = [path for path in cc_files.outputs(self._items) if os.path.isfile(os.path.realpath(path))]
        if not outputs:
            return
        publishing.protect([*cc_files.inputs(self._items), *others], outputs)
        for item in self._files:
            if item.role is Role.SOURCE or item.language != "none" or item.words[0].endswith(_MAY_INCLUDE):
                publishing.protect(included_files(os.fsdecode(self._preprocess(item).stdout)), outputs)

    def run(self) -> int:
        is_mistake = self._stages and cc_files.named_output(self._items) and len(self._files) > 1
        if self._stages - {"-c", "-S"} or is_mistake:
            return self._run(words_of(self._items, *Role))
        marked = [item for item in self._files if item.role is Role.SOURCE and self._has_regions(item)]
        spliced = {item: result for item in marked if (result := self._compile_regions(item))}
        if len(spliced) < len(set(marked)):
            return 1
        spliced = {item: (text, images) for item, (text, images) in spliced.items() if images}
        for item in spliced:
            sys.stderr.write(self._preprocess(item).stderr.decode(errors="replace"))
            if status := self._write_dependencies(item):
                return status
        kernels = {item: [self._file("kernel.o", image) for image in images] for item, (_, images) in spliced.items()}
        words = self._command({item: text for item, (text, _) in spliced.items()}, kernels)
        words += ["-Wno-unknown-pragmas"] * (len(spliced) < len(set(marked)))
        words += ["-ffp-contract=off"] * bool(marked and self._options.polyc_strict)
        if self._stages:
            return self._compile(words, kernels)
        is_final = not {"-r", "-nostdlib", "-nodefaultlibs"} & {*words_of(self._items, Role.LINKER)}
        needs_libraries = is_final and (spliced or cc_files.links_regions(self._items))
        return self._run([*words, "-lm", "-pthread"] if needs_libraries else words)

    def _preprocess(self, item: Item) -> CompletedProcess[bytes]:
        if item not in self._preprocessed:
            flags = [word for word in self._flags if word not in ("-P", "-dM")]  # those drop the line markers
            words = [*flags, "-E", *cc_arguments.command([item])]
            self._preprocessed[item] = toolchain.run(toolchain.c_compiler(), words, capture=True, stdin=self._stdin)
        return self._preprocessed[item]

    def _has_regions(self, item: Item) -> bool:
        result = self._preprocess(item)
        return not result.returncode and bool(_REGION.search(result.stdout))

    def _compile_regions(self, item: Item) -> tuple[str, list[bytes]] | None:
        text = self._preprocess(item).stdout.decode(errors="surrogateescape")
        return cc_regions.compile_regions(text, self._flags, self._options, "-S" in self._stages)

    def _command(self, texts: Mapping[Item, str], kernels: Mapping[Item, list[str]]) -> list[str]:
        """Clang objects to the preprocessor's options if no file is left for them."""
        unused = (Role.PREPROCESSOR, Role.DEPENDENCIES) if texts and set(self._files) <= texts.keys() else ()
        items = []
        for item in self._items:
            if item in texts:
                path = self._file(f"{Path(item.words[0]).stem}.i", texts[item].encode(errors="surrogateescape"))
                items.append(Item(Role.INPUT, (path,), "cpp-output"))
                if not self._stages:  # as further input files, they would change the names of the other outputs
                    items += [Item(Role.LINKER, ("-Xlinker", kernel)) for kernel in kernels[item]]
            elif item.role not in unused:
                items.append(item)
        return cc_arguments.command(items)

    def _compile(self, words: Sequence[str], kernels: Mapping[Item, list[str]]) -> int:
        """Run the C compiler, and add the kernels to each object that it makes, even if it fails on another file."""
        targets = {Path(cc_files.target(self._items, item.words[0])): paths for item, paths in kernels.items()}
        earlier = {target: target.stat().st_mtime_ns for target in targets if target.is_file()}
        statuses = [self._run([*words, *["-fno-lto"] * bool(kernels)])]
        for target in filter(Path.is_file, targets):
            if statuses[0] == 0 or target.stat().st_mtime_ns != earlier.get(target):
                objects = [self._file("own.o", target.read_bytes()), *targets[target]]
                merge = ["-r", "-nostdlib", *objects, "-o", toolchain.operand(target)]
                statuses.append(self._run([*words_of(self._items, Role.TOOLCHAIN), *merge]))
        return max(statuses)

    def _write_dependencies(self, item: Item) -> int:
        """Write the file for `make` that -MD asks for, under the names that the C compiler would choose."""
        (source,), words = item.words, words_of(self._items, Role.DEPENDENCIES)
        if not words:
            return 0
        if not any(word.startswith(("-MF", "-Wp,")) for word in words):
            words += ["-MF", toolchain.operand(cc_files.dependency_file(self._items, source))]
        if not any(word.startswith(("-MT", "-MQ")) for word in words):
            words += ["-MQ", toolchain.operand(cc_files.target(self._items, source))]
        return self._run([*self._flags, *words, "-w", "-E", "-x", "c", source, "-o", self._file("unused.i", b"")])

    def _file(self, name: str, contents: bytes) -> str:
        path = Path(mkdtemp(dir=self._folder), name)
        path.write_bytes(contents)
        return str(path)

    def _run(self, words: Sequence[str]) -> int:
        status = toolchain.run(toolchain.c_compiler(), words, stdin=self._stdin).returncode
        return status if status >= 0 else 1
