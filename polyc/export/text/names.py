"""Names that are safe in C and C++."""

import re
import unicodedata

from polyc.ir.operations import MATH_FUNCTIONS

_KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq""".split()
)
#: The macros and types of the headers that generated text includes, and other standard macros that are plain words.
_DEFINED = re.compile(
    r"""
      U?INT\w*_(MAX|MIN|WIDTH|C) | (SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT|RAND|MB_CUR|FILENAME|FOPEN|TMP)_(MAX|MIN|WIDTH)
    | u?int(\d+|ptr|max|_(least|fast)\d+)_t | s?size_t
    | (FP|MATH|SEEK|EXIT|FD|RENAME)_[A-Z_0-9]*[A-Z0-9] | HUGE_VAL(F|L|_F\d+X?)? | SNAN(F|L|F\d+X?)?
    | M_(E|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2|LN2|LN10|LOG2E|LOG10E)([fl]|f\d+x?)?
    | (BIG|LITTLE|PDP)_ENDIAN | BYTE_ORDER
    | W(NOHANG|UNTRACED|STOPPED|EXITED|CONTINUED|NOWAIT|EXITSTATUS|(TERM|STOP)SIG)
    | WIF(EXITED|SIGNALED|STOPPED|CONTINUED) | I | NULL | EOF | NAN | INFINITY | MAXFLOAT | BUFSIZ | NFDBITS
    | L_(tmpnam|ctermid|cuserid) | P_tmpdir | math_errhandling | std(in|out|err)
    | complex | imaginary | noreturn | errno | linux | unix
    """,
    re.VERBOSE,
)
#: What those headers, or C++, declare besides the C library's functions. Only another function can clash with it.
_DECLARED = re.compile(
    r"""
      std | FILE | va_(list|start|arg|end|copy) | assert | offsetof | alloca | fd_(set|mask) | u_?(char|short|int|long)
    | is(finite|normal|unordered|(less|greater)(equal)?|lessgreater|zero|subnormal|signaling|canonical|eqsig)
    | fpclassify | signbit | hto[bl]e\d+ | [bl]e\d+toh | atexit | at_quick_exit
    | ( l{0,2}div | float | double | ptrdiff | max_align | nullptr | fpos(64)? | l?off(64)? | u?_?quad | u_int\d+
      | fsid | ino(64)? | dev | [gup]?id | mode | nlink | [dc]addr | key | clock(id)? | timer? | register | s?useconds
      | sigset | locale | blksize | (blk|fsblk|fsfil)cnt(64)? | pthread\w* | cookie_\w+ | comparison_fn )_t
    """,
    re.VERBOSE,
)
#: Standard macros that do not look like one.
_ODD_MACROS = re.compile(r"EIO|(PRI|SCN)[a-zX][A-Z0-9]+|(si|sa|sigev)_[a-z_]*[a-z]")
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


def c_identifier(name: str, is_local: bool = False) -> str:
    """The name, changed as little as C allows. A local name is no part of an interface, so it gives way to more."""
    letters = (_letter(character) for character in unicodedata.normalize("NFKC", name))
    identifier = re.sub(r"^(?=\d|$|_[_A-Z]|polyc(_|$)|POLYC_)", "v_", "".join(letters))
    is_taken = identifier in _KEYWORDS or bool(_DEFINED.fullmatch(identifier))
    if is_local:
        is_taken = is_taken or identifier in LIBRARY_FUNCTIONS or is_helper(identifier) or _may_be_macro(identifier)
    else:
        is_taken = is_taken or bool(_DECLARED.fullmatch(identifier))
    return f"{identifier}_" if is_taken else identifier


def _may_be_macro(name: str) -> bool:
    """Might a header that a program includes first, one of its own too, define this? Short capitals are sizes."""
    return (name.isupper() and len(name) > 3 and not name.endswith("_")) or bool(_ODD_MACROS.fullmatch(name))


def is_helper(name: str) -> bool:
    """May generated C define a function of this name?"""
    return name in (*INDEX_HELPERS, "require", "release") or bool(re.fullmatch(r"\w+_([iuf]\d+|kernel\d+)", name))


def _letter(character: str) -> str:
    """Greek letters are spelled out."""
    if character.isascii():
        return character if character.isalnum() else "_"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        return greek[2].lower() if greek[1] == "SMALL" else greek[2].capitalize()
    return f"u{ord(character):04x}" if character.isalnum() else "_"
