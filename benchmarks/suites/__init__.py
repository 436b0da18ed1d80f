"""Each module here is a suite: it has a one-line summary as its docstring, and `run(options: Options) -> Table`."""

import ast
from importlib import import_module
from pathlib import Path

from benchmarks.options import Options
from benchmarks.table import Table


def summaries() -> dict[str, str]:
    """Suite -> the first line of its docstring. Nothing is imported, so a suite may need optional libraries."""
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return {file.stem: (ast.get_docstring(ast.parse(file.read_text())) or "").partition("\n")[0] for file in files}


def run(name: str, options: Options) -> Table:
    return import_module(f"{__name__}.{name}").run(options)
