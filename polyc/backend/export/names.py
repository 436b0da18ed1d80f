"""Names that are safe in C and C++."""

import re
import unicodedata

from polyc.ir.operations import MATH_FUNCTIONS

_KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const consteval
    constexpr constinit const_cast continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof
    union unsigned using virtual void volatile while xor xor_eq
    I NULL EOF NAN INFINITY complex errno linux unix stdin stdout stderr""".split()
)
_MATH = (*MATH_FUNCTIONS, "atan2", "copysign", "fabs", "fma", "fmax", "fmin", "fmod", "hypot", "pow", "sincos")

#: Functions of the C library that generated code calls.
LIBRARY_FUNCTIONS = frozenset(
    (
        *(name + suffix for name in _MATH for suffix in ("", "f")),
        *"abort atoi calloc fclose fopen fprintf free fscanf getenv malloc memcpy memmove memset usleep warnx".split(),
        *"snprintf strchr strrchr strstr".split(),
    )
)

#: The functions on subscripts that generated C defines, without a suffix for their type.
INDEX_HELPERS = ("min", "max", "floordiv", "mod")


def c_identifier(name: str, avoid_library: bool = False) -> str:
    letters = (_letter(character) for character in unicodedata.normalize("NFKC", name))
    identifier = re.sub(r"^(?=\d|$|_[_A-Z]|polyc_)", "v_", "".join(letters))
    is_generated = identifier in (*LIBRARY_FUNCTIONS, *INDEX_HELPERS, "require", "release") or re.search(
        r"_[iuf]\d+$", identifier
    )
    is_taken = (
        identifier in _KEYWORDS or re.fullmatch(r"(u?int\d+|size)_t", identifier) or (avoid_library and is_generated)
    )
    return f"{identifier}_" if is_taken else identifier


def _letter(character: str) -> str:
    """Greek letters are spelled out."""
    if character.isascii():
        return character if character.isalnum() else "_"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].capitalize()
    return f"u{ord(character):04x}" if character.isalnum() else "_"
