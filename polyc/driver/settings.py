"""Reading numbers from options and from the environment."""

import os
from numbers import Integral

from polyc.errors import PolycError


def positive_integer(variable: str) -> int | None:
    """The value of an environment variable, or None if it is unset or empty."""
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text) > 0):
        raise PolycError(f"{variable} must be a positive whole number, not {text!r}")
    return int(text) if text else None


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and (isinstance(threads, bool) or not isinstance(threads, Integral) or threads < 1):
        raise ValueError(f"threads must be a positive whole number or None, not {threads!r}")
    return None if threads is None else int(threads)
