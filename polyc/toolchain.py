"""The system's C compiler and archiver."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from polyc.errors import PolycError

#: Set for the tools that polyc starts. If one of them turns out to be `polyc cc`, it must not start itself again.
_NESTED = "POLYC_STARTED_THIS"
#: Longer arguments go in a response file. Linux promises room for 128 KiB, with the environment.
_LONGEST_COMMAND = 1 << 14


class ToolError(PolycError):
    """A tool could not be started, or failed."""


def c_compiler() -> list[str]:
    """$POLYC_CC, $CC or `cc`. `make CC="polyc cc"` passes that value on in $CC, so it is never taken at its word."""
    if not os.environ.get(_NESTED):
        for variable in ("POLYC_CC", "CC"):
            words = shlex.split(os.environ.get(variable, ""))
            if words and not any(Path(word).name == "polyc" for word in words):
                return words
    if len(os.environ.get(_NESTED, "")) > 1:
        raise ToolError("'cc' is polyc itself: set POLYC_CC to a real C compiler")
    return ["cc"]


def run(
    tool: Sequence[str], arguments: Sequence[str], capture: bool = False, stdin: bytes | None = None
) -> subprocess.CompletedProcess[bytes]:
    environment = {**os.environ, _NESTED: os.environ.get(_NESTED, "") + "+"}
    with ExitStack() as stack:
        if sum(len(word) + 1 for word in arguments) > _LONGEST_COMMAND:
            response = Path(stack.enter_context(TemporaryDirectory(prefix="polyc-")), "arguments")
            quoted = ('"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"' for word in arguments)
            response.write_bytes(os.fsencode("\n".join(quoted)))
            arguments = [f"@{response}"]
        try:
            return subprocess.run(
                [*tool, *arguments], input=stdin, capture_output=capture, env=environment, check=False
            )
        except OSError as error:
            hint = "install a C toolchain, or point CC and AR at one"
            raise ToolError(f"cannot run '{tool[0]}': {error.strerror}; {hint}") from None


def output_of(tool: Sequence[str], arguments: Sequence[str]) -> str:
    """What a tool prints. If it fails, the error holds its complaint."""
    result = run(tool, arguments, capture=True)
    if result.returncode:
        raise ToolError(f"'{tool[0]}' failed:\n{result.stderr.decode(errors='replace').rstrip()}")
    return result.stdout.decode(errors="surrogateescape")


def operand(path: str | Path) -> str:
    """A file's name, spelled so that no tool takes it for an option or a response file."""
    name = os.fspath(path)
    return f"./{name}" if name.startswith(("-", "@")) else name


def link_shared(image: Path, library: Path, threaded: bool) -> None:
    options = ["-shared", f"-Wl,-soname,{library.name}", "-Wl,-z,defs", "-lm", *["-pthread"] * threaded]
    output_of(c_compiler(), [operand(image), "-o", operand(library), *options])


def archive(image: Path, library: Path) -> None:
    output_of(shlex.split(os.environ.get("AR") or "ar"), ["rcsD", operand(library), operand(image)])
