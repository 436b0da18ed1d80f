"""Write the list of functions in docs/numpy.md, from the table in polyc/frontend/numpy.

python tools/list_numpy_functions.py
"""

from collections.abc import Iterable
from pathlib import Path

from polyc.frontend.numpy import METHODS, REDUCTIONS, TABLE, Group
from polyc.graph.ufuncs import RULES

PAGE = Path(__file__).parent.parent / "docs" / "numpy.md"
START, END = "<!-- tools/list_numpy_functions.py writes from here -->\n", "<!-- to here -->\n"


def row(title: str, names: Iterable[str]) -> str:
    return f"| {title} | `{' '.join(sorted(names))}` |\n"


def listing() -> str:
    text = "| Kind | Functions |\n|---|---|\n"
    text += row("Ufuncs", {"matmul", *(ufunc.__name__ for ufunc in RULES)})
    text += row("Ufuncs with `.reduce`", (ufunc.__name__ for ufunc in REDUCTIONS))
    for group in Group:
        text += row(group.value, (name for name, entry in TABLE.items() if entry.group is group))
    text += row("Also as methods", METHODS)
    text += "\nThese need `jit`:\n\n| Why `trace` refuses it | Functions |\n|---|---|\n"
    for cause in sorted({entry.untraceable for entry in TABLE.values()} - {""}):
        text += row(cause, (name for name, entry in TABLE.items() if entry.untraceable == cause))
    return text


def updated(page: str) -> str:
    return page[: page.index(START)] + START + listing() + page[page.index(END) :]


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
