"""Which forms of an object the notebook or the terminal at hand can show."""

from __future__ import annotations

import sys
from collections.abc import Collection


def is_wanted(kind: str, include: Collection[str] | None, exclude: Collection[str] | None) -> bool:
    """Would this MIME type be shown? IPython asks for a bundle even in a terminal, where drawing is wasted."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    is_shown = shell is None or kind in shell.display_formatter.active_types
    return is_shown and (not include or kind in include) and kind not in (exclude or ())
