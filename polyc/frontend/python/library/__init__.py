"""The parts of Python's builtins, `math` and NumPy that compiled code may use."""

from polyc.frontend.numpy import name_of
from polyc.frontend.python.library import mathematics, namespace, python_functions, routines  # noqa: F401 - they declare handlers
from polyc.frontend.python.library.iterators import Flat
from polyc.frontend.python.library.objects import attribute, handler_for, is_foreign, item
from polyc.frontend.python.library.primitives import arrangement, creation, einsum, elementwise, grids, reductions  # noqa: F401 - they declare handlers
from polyc.frontend.python.library.registry import is_routine
from polyc.frontend.python.library.scalar_arguments import check_mixtures, with_plain_sizes

__all__ = [
    "Flat",
    "attribute",
    "check_mixtures",
    "handler_for",
    "is_foreign",
    "is_routine",
    "item",
    "name_of",
    "with_plain_sizes",
]
