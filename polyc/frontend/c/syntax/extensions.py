"""The attributes and pragmas under which C means what polyc reads. Any other leaves a region to the compiler."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from polyc.errors import UnsupportedError
from polyc.frontend.c.syntax.tokens import Tokens

_ATTRIBUTES = frozenset(
    """access aligned alloc_align alloc_size always_inline artificial assume_aligned cold common const constructor
    deprecated designated_init destructor externally_visible fallthrough flatten format format_arg gnu_inline hot leaf
    malloc maybe_unused no_instrument_function no_stack_protector noclone nocommon nodebug noinline noipa nonnull
    nonstring noreturn nothrow packed pure retain returns_nonnull section sentinel simd tls_model uninitialized unused
    used visibility warn_unused_result""".split()
)
#: Messages, hints about loops, and what the launcher measures anyway. `weak` and `redefine_extname` concern one name.
_PRAGMAS = re.compile(
    r"""\#pragma(\ (
      (end)?scop | once | message | mark | (end)?region | warning | (push|pop)_macro | pack | weak | redefine_extname
    | (GCC|clang)\ (diagnostic|system_header|warning|poison|dependency|visibility) | GCC\ (push|pop|reset)_options
    | GCC\ (ivdep|unroll|novector) | clang\ loop | (no)?unroll(_and_jam)? | ivdep | (no)?vector | simd | loop_count
    )\b|$)""",
    re.VERBOSE,
)
#: OpenMP directives that may stand around a region: each thread that reaches it runs it on this computer.
_OUTER_OPENMP = re.compile(
    r"#pragma omp (parallel|for|simd|single|master|masked|sections?|task\w*|critical|barrier|atomic|flush|ordered"
    r"|threadprivate|declare (simd|reduction))\b"
)
#: Those that only permit reordering, so that running the loops in order is one of their meanings.
_INNER_OPENMP = re.compile(r"#pragma omp (parallel for|simd)\b(?!.*\b(firstprivate|linear|copyin)\b)")


def unknown_attribute(tokens: Tokens, position: int, declaration: range) -> str | None:
    """The first attribute that polyc does not model, if a list of attributes starts at this token."""
    words = tokens.words
    if words[position] == "__declspec" or words[position : position + 2] == ["[", "["]:
        return words[position + 2]
    if not words[position].startswith("__attribute") or words[position + 1 : position + 3] != ["(", "("]:
        return None
    names = (words[item.start].strip("_") for item in tokens.split(tokens.inside(position + 2), ",") if item)
    for name in names:
        # A packed structure only has other offsets, which are measured. A packed enumeration is a narrower type.
        if name not in _ATTRIBUTES or (name == "packed" and "enum" in words[declaration.start : declaration.stop]):
            return name
    return None


@dataclass(frozen=True)
class _Setting:
    """A pragma that polyc does not model, and the tokens over which it may hold."""

    position: int
    reach: range


class Pragmas:
    def __init__(self, tokens: Tokens, openmp: bool) -> None:
        self._tokens = tokens
        self._openmp = openmp
        self._positions = [position for position, word in enumerate(tokens.words) if word.startswith("#")]
        self._settings = list(self._unknown())

    def check(self, span: range) -> None:
        """Raise UnsupportedError if an unknown pragma may hold anywhere in these tokens."""
        for setting in self._settings:
            if setting.reach.start < span.stop and span.start < setting.reach.stop:
                raise self._refusal(setting.position)

    def check_translated(self, span: range) -> None:
        """The same, for statements that become part of a kernel."""
        self.check(span)
        for position in self._directives(span):
            if not _INNER_OPENMP.match(self._tokens.words[position]):
                raise UnsupportedError("this OpenMP directive is not supported", self._tokens.location(position))

    def check_name(self, name: str) -> None:
        """Raise UnsupportedError if a pragma lets the name stand for another symbol."""
        for position in self._positions:
            _, *words = re.findall(r"\w+", self._tokens.words[position])
            if words[:1] in (["weak"], ["redefine_extname"]) and name in words[1:]:
                raise self._refusal(position)

    def private_names(self, loop: int) -> set[str]:
        """The variables that OpenMP copies for each thread of the loop at this token. The originals do not change."""
        words, names, first = self._tokens.words, set[str](), loop
        while words[first - 1].startswith("#"):
            first -= 1
        for position in self._directives(range(first, loop)):
            directive = words[position]
            names |= _clause(directive, "private")
            if not directive.startswith("#pragma omp simd"):  # which gives its counters their final values
                loops = [k for k in range(loop, len(words)) if words[k] == "for"]
                shared_out = loops if _clause(directive, "collapse") else loops[:1]
                names |= {words[k + 2] for k in shared_out} - _clause(directive, "lastprivate")
        return names

    def _directives(self, span: range) -> list[int]:
        """Those of OpenMP, if it is turned on."""
        words = self._tokens.words
        return [k for k in self._positions if self._openmp and k in span and words[k].startswith("#pragma omp")]

    def _unknown(self) -> Iterator[_Setting]:
        """A pragma holds to the end of its block or file. One of GCC's options ends sooner if it is popped."""
        tokens, stack = self._tokens, list[list[int]]([[]])
        for position in self._positions:
            word = tokens.words[position]
            if word == "#pragma GCC push_options":
                stack.append([])
            elif word == "#pragma GCC pop_options" and len(stack) > 1:
                yield from (_Setting(start, range(start, position)) for start in stack.pop())
            elif re.match(r"#pragma GCC (optimize|target)\b", word):
                stack[-1].append(position)
            elif not self._is_known(word):
                ends = (end for start, end in tokens.partners.items() if start < position < end)
                yield _Setting(position, range(position, min(ends, default=len(tokens.words))))
        yield from (_Setting(start, range(start, len(tokens.words))) for level in stack for start in level)

    def _is_known(self, word: str) -> bool:
        if word.startswith("#pragma omp"):
            return not self._openmp or bool(_OUTER_OPENMP.match(word))
        return word.startswith("#pragma acc") or bool(_PRAGMAS.match(word))  # only -fopenacc turns those on

    def _refusal(self, position: int) -> UnsupportedError:
        return UnsupportedError(
            f"regions cannot follow '{self._tokens.words[position]}'", self._tokens.location(position)
        )


def _clause(directive: str, name: str) -> set[str]:
    """The words inside each clause of this name."""
    return {word for items in re.findall(rf"\b{name} ?\(([^)]*)", directive) for word in re.findall(r"\w+", items)}
