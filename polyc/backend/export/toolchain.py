"""The system's C compiler and archiver."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from polyc.errors import PolycError

#: Set for the tools that polyc starts. If one of them turns out to be `polyc cc`, it must not start itself again.
_NESTED = "POLYC_STARTED_THIS"


class ToolError(PolycError):
    """A tool could not be started, or failed."""


def c_compiler() -> list[str]:
    """$POLYC_CC, $CC or `cc`. `make CC="polyc cc"` passes that value on in $CC, so it is never taken at its word."""
    for variable in () if os.environ.get(_NESTED) else ("POLYC_CC", "CC"):
        words = shlex.split(os.environ.get(variable, ""))
        if words and not any(Path(word).name == "polyc" for word in words):
            return words
    if len(os.environ.get(_NESTED, "")) > 1:
        raise ToolError("'cc' is polyc itself: set POLYC_CC to a real C compiler")
    return ["cc"]


def run(command: Sequence[str | Path], capture: bool = False) -> subprocess.CompletedProcess[bytes]:
    environment = {**os.environ, _NESTED: os.environ.get(_NESTED, "") + "+"}
    try:
        return subprocess.run(command, capture_output=capture, env=environment, check=False)
    except OSError as error:
        hint = "install a C toolchain, or point CC and AR at one"
        raise ToolError(f"cannot run '{command[0]}': {error.strerror}; {hint}") from None


def output_of(command: Sequence[str | Path]) -> str:
    """What a tool prints. If it fails, the error holds its complaint."""
    result = run(command, capture=True)
    if result.returncode:
        raise ToolError(f"'{command[0]}' failed:\n{result.stderr.decode(errors='replace').rstrip()}")
    return result.stdout.decode(errors="surrogateescape")


def link_shared(image: Path, library: Path, threaded: bool) -> None:
    options = ["-shared", f"-Wl,-soname,{library.name}", "-Wl,-z,defs", "-lm", *["-pthread"] * threaded]
    output_of([*c_compiler(), image, "-o", library, *options])


def archive(image: Path, library: Path) -> None:
    output_of([*shlex.split(os.environ.get("AR") or "ar"), "rcsD", library, image])
