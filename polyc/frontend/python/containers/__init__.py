"""The methods of lists, dicts and sets, written in the supported part of Python over a few primitives."""

from polyc.frontend.python.containers.dispatch import routine_for
from polyc.frontend.python.containers.primitives import Primitive, declare
from polyc.frontend.python.containers.sets import display
from polyc.frontend.python.containers.tables import prepare

__all__ = ["Primitive", "declare", "display", "prepare", "routine_for"]
