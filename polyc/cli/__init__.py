"""The command line. A command's machinery is imported only when it runs, so `--help` and `polyc cc` start quickly."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from polyc.cli.options import command_parser
from polyc.deferred import deferred
from polyc.errors import PolycError

_MODULES = {
    "building": deferred("polyc.cli.building"),
    "cc": deferred("polyc.cli.cc"),
    "inspecting": deferred("polyc.cli.inspecting"),
}

#: What bad input raises. A kernel reports a bad index or a bad value as Python would.
_USER_ERRORS = (PolycError, ImportError, ValueError, ArithmeticError, IndexError, MemoryError)


def main(words: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. With POLYC_TRACEBACK set, errors keep their tracebacks."""
    try:
        return _run(list(sys.argv[1:] if words is None else words))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        return 141
    except Exception as error:
        if os.environ.get("POLYC_TRACEBACK"):
            raise
        print(f"polyc: error: {_message(error)}", file=sys.stderr)
        return 1


def _run(words: list[str]) -> int:
    if words[:1] == ["cc"]:
        return _MODULES["cc"].main(words[1:])
    options = command_parser().parse_args(words)
    module, function = options.handler
    getattr(_MODULES[module], function)(options)
    sys.stdout.flush()
    return 0


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, (*_USER_ERRORS, OSError)):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error} (set POLYC_TRACEBACK=1 to see where)"
