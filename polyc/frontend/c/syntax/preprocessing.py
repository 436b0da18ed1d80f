"""Asking the C compiler for a file's preprocessed text, and for the dialect that its options select."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from polyc.frontend.c.syntax.datatypes import Dialect
from polyc.toolchain import c_compiler, output_of

#: Options under which a region means what polyc takes it to mean. Any other leaves every region to the C compiler.
_KNOWN_OPTIONS = re.compile(
    r"""
    # The driver, the preprocessor, the linker, messages and debugging.
      -[OgDUIilLBRQ].* | -W(?!p,).* | -Wp(,-[DUIM][^,]*(,[^-][^,]*)?)+ | -M(M?D|[FTQPGJ].*) | -X(assembler|linker)
    | -(w|v|p|pg|H|C|CC|P|ansi|pipe|pthread|undef|nostdinc|no-canonical-prefixes|aux-info)
    | -(pedantic|dump|static-lib|shared-lib).* | --?(std|param|sysroot|target|gcc-toolchain|rtlib|unwindlib)(=.*)?
    # The CPU.
    | -m(arch|tune|cpu|prefer-vector-width|cmodel|branch-protection|tls-dialect|harden-sls)=.*
    | -m(64|fpmath=sse|abi=lp64)
    | -m(no-)?((s?sse|avx|amx|bmi|fma|xsave).*|mmx|f16c|popcnt|lzcnt|movbe|aes|pclmul|sha|crc32|cx16|adx|red-zone
              |vzeroupper|omit-leaf-frame-pointer|outline-atomics)
    | -f(no-)?(
      # What a dialect records.
        wrapv | strict-(aliasing|overflow) | (un)?signed-char | openmp(-simd|=.*)? | builtin(-.*)?
      | freestanding | hosted | pic | PIC | pie | PIE | semantic-interposition
      # Freedoms, which a region need not take.
      | fast-math | unsafe-math-optimizations | associative-math | reciprocal-math | finite-math-only | signed-zeros
      | trapping-math | math-errno | fp-contract=.* | excess-precision=(fast|standard) | cx-limited-range
      # Optimizations, and the layout of the code and data.
      | (tree|loop|ipa|inline|unroll|align|graphite|sched|vect|slp|lto|peel|split|prefetch|reorder|gcse|optimize).*
      | unswitch-loops | predictive-commoning | ivopts | expensive-optimizations | delete-null-pointer-checks
      | omit-frame-pointer | (function|data)-sections | common | plt | visibility=.* | fat-lto-objects | whole-program
      | use-(ld=.*|linker-plugin) | exceptions | (asynchronous-)?unwind-tables | tls-model=.* | gnu89-inline | ident
      | stack-(protector.*|clash-protection|usage) | cf-protection(=.*)? | jump-tables | merge-constants | asm
      | trivial-auto-var-init=.* | strict-flex-arrays(=.*)? | zero-initialized-in-bss | addrsig | integrated-as
      # Reports, profiles and names of files.
      | (diagnostics|dump|opt-info|debug|profile|auto-profile|callgraph-info|time|var-tracking|message-length).*
      | (file|macro)-prefix-map=.* | (max-errors|error-limit|random-seed)=.* | (color|caret)-diagnostics | show-column
      | branch-probabilities | record-gcc-switches | verbose-asm | analyzer | working-directory | dollars-in-identifiers
      )
    # These restate the defaults.
    | -fno-(trapv|rounding-math|signaling-nans|short-enums|single-precision-constant|sanitize.*|non-call-exceptions)
    """,
    re.VERBOSE,
)


def preprocess(path: str, flags: Sequence[str]) -> str:
    return output_of(c_compiler(), [*flags, "-E", "-x", "c", os.path.abspath(path)])


def inspect_compiler(flags: Sequence[str]) -> tuple[Dialect, str]:
    """The dialect, and the triple of the target."""
    listing = output_of(c_compiler(), [*flags, "-dM", "-E", "-x", "c", os.devnull])
    macros = dict(re.findall(r"^#define (\w+) ?(.*)", listing, re.M))
    options = [word for word in (*c_compiler(), *flags) if word.startswith(("-", "@"))]
    family = next((name for name in ("x86_64", "aarch64") if f"__{name}__" in macros), None)
    obstacle = next((f"regions cannot follow {word}" for word in options if _is_unknown(word, options)), "")
    is_lp64_linux = {"__linux__", "__LP64__"} <= macros.keys() and "__AARCH64EB__" not in macros
    if family is None or not is_lp64_linux or macros.get("__FLT_EVAL_METHOD__") in ("2", "-1"):
        obstacle = (
            "polyc generates code for 64-bit Linux on x86-64 and AArch64, and the C compiler targets something else"
        )
    is_shared = "__PIC__" in macros and "__PIE__" not in macros
    dialect = Dialect(
        char_is_signed="__CHAR_UNSIGNED__" not in macros,
        strict_aliasing="-fno-strict-aliasing" not in options,
        signed_overflow_wraps=_is_on(options, "-fwrapv") or "-fno-strict-overflow" in options,
        openmp="_OPENMP" in macros,
        has_library=not any(word.startswith(("-fno-builtin", "-ffreestanding", "-fno-hosted")) for word in options),
        interposes=is_shared and "-fno-semantic-interposition" not in options,
        obstacle=obstacle,
    )
    return dialect, f"{family}-linux-gnu"


def _is_unknown(option: str, options: Sequence[str]) -> bool:
    is_undone = option.startswith("-f") and not _is_on(options, option)
    return not is_undone and not _KNOWN_OPTIONS.fullmatch(option)


def _is_on(options: Sequence[str], flag: str) -> bool:
    return [word for word in options if word in (flag, flag.replace("-f", "-fno-", 1))][-1:] == [flag]
