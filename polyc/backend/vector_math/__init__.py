"""Inline approximations of math functions."""

from polyc.backend.writer import Value


def approximate(name: str, args: list[Value]) -> Value | None:
    """Inline code for the function, or None where the C library serves better."""
    return None
