"""Build C with gcc or clang, keep the libraries in a cache outside the source tree, and call them."""

import ctypes
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

_POLLY = ("clang-19", "-O3", "-ffast-math", "-fno-crash-diagnostics", "-mllvm", "-polly")
_PARALLEL = ("-mllvm", "-polly-parallel", "-lgomp")
_STRIPMINE = ("-mllvm", "-polly-vectorizer=stripmine")
#: Toolchain -> its compiler and flags. "plain" computes the reference: it keeps every operation and its order.
TOOLCHAINS = {
    "plain": ("gcc", "-O3", "-ffp-contract=off", "-fno-math-errno"),
    "gcc": ("gcc", "-O3", "-ffast-math"),
    "polly": (*_POLLY, *_PARALLEL, *_STRIPMINE),
    "polly without stripmine": (*_POLLY, *_PARALLEL),
    "polly on one thread": (*_POLLY, *_STRIPMINE),
}
COMPILE_SECONDS = 120


class BuildError(Exception):
    """A C compiler is missing, failed, or took too long."""


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polyc-benchmarks"
    directory = Path(os.environ.get("POLYC_BENCHMARK_CACHE") or default)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:24]


def command(toolchain: str) -> list[str]:
    """The compiler and its flags, for the CPU that polyc generates code for."""
    option = "-march" if platform.machine() == "x86_64" else "-mcpu"
    return [*TOOLCHAINS[toolchain], f"{option}={os.environ.get('POLYC_CPU') or 'native'}"]


@cache
def _identity(toolchain: str) -> str:
    """The predefined macros, which give the compiler's version and what "native" means on this host."""
    compiler, *_, target = command(toolchain)
    try:
        return subprocess.run([compiler, target, "-dM", "-E", "-"], input="", capture_output=True, text=True).stdout
    except FileNotFoundError:
        raise BuildError(f"{compiler} is not installed; see benchmarks/README.md") from None


def build(source: str, toolchain: str) -> Path:
    """The shared library for `source`. A build that ran out of time is remembered, and not tried again."""
    compiler, *flags = command(toolchain)
    library = cache_directory() / f"{toolchain}-{digest(source, _identity(toolchain), *flags)}.so"
    gave_up = library.with_suffix(".timeout")
    if not library.exists() and not gave_up.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as directory:
            c_file, built = Path(directory, "kernel.c"), Path(directory, "kernel.so")
            c_file.write_text(source)
            line = [compiler, "-shared", "-fPIC", str(c_file), *flags, "-lm", "-o", str(built)]
            try:
                subprocess.run(line, capture_output=True, text=True, check=True, timeout=COMPILE_SECONDS)
            except subprocess.CalledProcessError as error:
                reason = next((line for line in error.stderr.splitlines() if "error:" in line), error.stderr)
                raise BuildError(f"{compiler} failed: {reason}") from None
            except subprocess.TimeoutExpired:
                gave_up.touch()
            else:
                built.replace(library)
    if not library.exists():
        raise BuildError(f"{compiler} took over {COMPILE_SECONDS} s to compile (delete {gave_up.name} to try again)")
    return library


def bind(library: Path, arguments: Sequence[Any]) -> Callable[[], None]:
    """The library's `run` on these arguments. They are converted here, so that a call costs as little as it can."""
    arrays = [np.asarray(argument) for argument in arguments]
    addresses = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
    addresses.keep_alive = arrays
    run = ctypes.CDLL(str(library)).run
    run.restype = None
    return partial(run, addresses)
