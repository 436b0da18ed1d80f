"""The values and types of C's constants."""

import re
from fractions import Fraction

import numpy as np

from polyc.frontend.c.syntax.datatypes import DOUBLE, FLOAT, INT, LONG, SIZE, UNSIGNED, Scalar

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|\d+)([ul]*)")
_ESCAPES = dict(zip("abtnvfre", (7, 8, 9, 10, 11, 12, 13, 27)))


def literal(text: str) -> tuple[int | float, Scalar] | None:
    """A constant's value and type, or None if polyc has no such type."""
    if text.startswith("'"):
        return _character(text[1:-1])
    text = text.lower().replace("'", "")
    if integer := _INTEGER.fullmatch(text):
        return _integer(*integer.groups())
    try:
        return (_nearest_float32(_exact(text[:-1])), FLOAT) if text.endswith("f") else (float(_exact(text)), DOUBLE)
    except (ValueError, OverflowError):
        return None


def _integer(digits: str, suffix: str) -> tuple[int, Scalar] | None:
    value = int(digits, 8 if digits.startswith("0") and digits.isdigit() else 0)
    for scalar in (INT, UNSIGNED, LONG, SIZE)[2 * ("l" in suffix) :]:
        # Without a suffix, only octal and hexadecimal constants become unsigned.
        allowed = "u" not in suffix if scalar.dtype.is_signed else "u" in suffix or digits.startswith("0")
        if allowed and value <= scalar.dtype.limits[1]:
            return value, scalar
    return None


def _character(body: str) -> tuple[int, Scalar] | None:
    if len(body) == 1:
        code = ord(body)
    elif re.fullmatch(r"\\[0-7]{1,3}|\\x[0-9a-fA-F]+", body):
        code = int(body[2:], 16) if body[1] == "x" else int(body[1:], 8)
    elif len(body) == 2 and body[0] == "\\":
        code = _ESCAPES.get(body[1], ord(body[1]))
    else:
        return None
    return (code, INT) if code < 128 else None  # beyond ASCII, the value depends on the compiler


def _exact(text: str) -> Fraction:
    if not text.startswith("0x"):
        return Fraction(text)
    digits, exponent = text[2:].split("p")
    whole, _, fraction = digits.partition(".")
    return Fraction(int(whole + fraction, 16), 16 ** len(fraction)) * Fraction(2) ** int(exponent)


def _nearest_float32(value: Fraction) -> float:
    """Rounded once. Going by way of float64 would round twice, which can land one step away."""
    guess = np.float32(FLOAT.dtype.normalize(float(value)))
    if not np.isfinite(guess):
        return float(guess)
    with np.errstate(over="ignore"):
        neighbours = [guess, *(np.nextafter(guess, np.float32(end)) for end in (-np.inf, np.inf))]
    return min((float(x) for x in neighbours if np.isfinite(x)), key=lambda x: abs(Fraction(x) - value))
