"""The NumPy functions that `jit` and `trace` take, in one table. `table.py` says how to add one."""

from polyc.frontend.numpy import (  # noqa: F401 - they declare entries
    arithmetic,
    arrangement,
    editing,
    fourier,
    linalg,
    missing,
    primitives,
    quantiles,
    routines,
    searching,
    signals,
    statistics,
)
from polyc.frontend.numpy.namespace import Namespace
from polyc.frontend.numpy.table import METHODS, REDUCTIONS, TABLE, Entry, Form, Group, entry_of, name_of

__all__ = ["METHODS", "REDUCTIONS", "TABLE", "Entry", "Form", "Group", "Namespace", "entry_of", "name_of"]
