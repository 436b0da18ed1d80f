"""Asking the C compiler for a file's preprocessed text, and for the dialect that its options select."""

from __future__ import annotations

import re
from collections.abc import Sequence

from polyc.backend.export.toolchain import c_compiler, output_of
from polyc.frontend.c.datatypes import Dialect

#: Options that change the meaning of arithmetic in ways that polyc does not follow.
_OBSTACLES = ("-ftrapv", "-fsingle-precision-constant", "-frounding-math", "-fshort-double")


def preprocess(path: str, flags: Sequence[str]) -> str:
    return output_of([*c_compiler(), *flags, "-E", "-x", "c", path])


def inspect_compiler(flags: Sequence[str]) -> tuple[Dialect, str]:
    """The dialect, and the triple of the target."""
    command = [*c_compiler(), *flags]
    macros = dict(re.findall(r"^#define (\w+) ?(.*)", output_of([*command, "-dM", "-E", "-x", "c", "/dev/null"]), re.M))
    family = next((name for name in ("x86_64", "aarch64") if f"__{name}__" in macros), None)
    obstacle = next((f"regions cannot follow {flag}" for flag in _OBSTACLES if _is_on(command, flag)), "")
    if family is None or not {"__linux__", "__LP64__"} <= macros.keys() or macros.get("__FLT_EVAL_METHOD__") == "2":
        obstacle = (
            "polyc generates code for 64-bit Linux on x86-64 and AArch64, and the C compiler targets something else"
        )
    dialect = Dialect(
        char_is_signed="__CHAR_UNSIGNED__" not in macros,
        strict_aliasing="-fno-strict-aliasing" not in command,
        signed_overflow_wraps=_is_on(command, "-fwrapv") or "-fno-strict-overflow" in command,
        openmp="_OPENMP" in macros,
        obstacle=obstacle,
    )
    return dialect, f"{family}-linux-gnu"


def _is_on(command: Sequence[str], flag: str) -> bool:
    return [word for word in command if word in (flag, flag.replace("-f", "-fno-", 1))][-1:] == [flag]
