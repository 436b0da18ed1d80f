"""The NumPy functions that `jit` and `trace` take, in one table. `table.py` says how to add one."""

from polyc.frontend.numpy import arithmetic, arrangement, fourier, linalg, primitives, routines  # noqa: F401
from polyc.frontend.numpy.namespace import Namespace
from polyc.frontend.numpy.table import METHODS, REDUCTIONS, TABLE, Entry, Form, Group, entry_of, name_of

__all__ = ["METHODS", "REDUCTIONS", "TABLE", "Entry", "Form", "Group", "Namespace", "entry_of", "name_of"]
