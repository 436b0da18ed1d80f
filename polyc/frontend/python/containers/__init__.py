"""The methods of lists, dicts and sets, written in the supported part of Python over a few primitives."""

from polyc.frontend.python.containers.dispatch import routine_for
from polyc.frontend.python.containers.primitives import Primitive
from polyc.frontend.python.containers.tables import reindex

__all__ = ["Primitive", "reindex", "routine_for"]
