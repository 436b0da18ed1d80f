"""Pieces of HTML. Every name and every line of source goes through `escape` on its way into a page."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence

#: Control characters but for tabs and line ends, the surrogates that stand for a file name's odd bytes, and the two
#: other characters that XML forbids.
_UNWRITABLE = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    """With the characters that no page or figure can hold spelled as in a Python string."""
    return _UNWRITABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape(text: str) -> str:
    return html.escape(legible(text))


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
    text = " ".join(legible(text).split())
    return text if len(text) <= length else text[: length - 1] + "…"


def quantity(value: float, unit: str) -> str:
    """Three digits, with an SI prefix."""
    prefixes = {"T": 1e12, "G": 1e9, "M": 1e6, "k": 1e3, "": 1, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
    prefix = next((prefix for prefix, scale in prefixes.items() if value >= 0.9995 * scale), "")
    return f"{value / prefixes[prefix]:.3g} {prefix}{unit}"
