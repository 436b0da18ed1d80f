"""Pieces of HTML. Every name and every line of source goes through `escape` on its way into a page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def note(text: str) -> str:
    return f'<p class="polyc-note">{escape(text)}</p>' if text else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head = "".join(f"<th>{escape(heading)}</th>" for heading in headings)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="polyc-scroll"><table><tr>{head}</tr>{body}</table></div>'


def clipped(text: str, length: int) -> str:
    """One line of at most this length."""
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def quantity(value: float, unit: str) -> str:
    """Three digits, with an SI prefix."""
    prefixes = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
    prefix = next((prefix for prefix, scale in prefixes.items() if value >= 0.9995 * scale), "")
    return f"{value / prefixes[prefix]:.3g} {prefix}{unit}"
