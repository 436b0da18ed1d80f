"""Named tuples, and the attributes that any object has from its class."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from polyc.frontend.interface import MISSING
from polyc.frontend.python.state.values import Named, named_type, refuse
from polyc.frontend.python.state.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Constructor:
    """The class of a named tuple as a function. With a tuple's own fields as the defaults, it is `_replace`."""

    kind: Any
    defaults: dict[str, Any]


def construct(constructor: Constructor, args: Sequence[Any], keywords: dict[str, Any]) -> Named:
    kind, defaults = constructor.kind, constructor.defaults
    given = dict(zip(kind._fields, args))
    if len(args) > len(kind._fields) or not keywords.keys() <= set(kind._fields) - given.keys():
        refuse(f"{kind.__name__} takes just one value for each of {', '.join(kind._fields)}")
    given = defaults | given | keywords
    if missing := [name for name in kind._fields if name not in given]:
        refuse(f"{kind.__name__} needs the argument '{missing[0]}'")
    return named_type(kind)(given[name] for name in kind._fields)


def attribute(ws: Workspace, owner: Named, name: str, convert: Callable[[Any], Any]) -> Any:
    fields = dict(zip(owner.original._fields, owner))
    if name == "_replace":
        return Constructor(owner.original, fields)
    return fields[name] if name in fields else class_attribute(ws, owner, owner.original, name, convert)


def class_attribute(ws: Workspace, owner: Any, kind: type, name: str, convert: Callable[[Any], Any]) -> Any:
    """A method, a property or a constant of the owner's class. `convert` makes a value of a Python object."""
    entry = ws.parameters.look_up(kind, name, is_attribute=True)
    if entry is MISSING:
        refuse(f"{kind.__name__} has no attribute '{name}'")
    if type(entry) is property:
        return ws.call(entry.fget, owner)
    declared = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)
    if isinstance(getattr(declared, "py_func", declared), FunctionType) and hasattr(declared, "__get__"):
        return MethodType(declared, owner)
    if declared is MISSING or hasattr(declared, "__get__") and not isinstance(declared, staticmethod | classmethod):
        refuse(f"{kind.__name__}.{name} is not supported")
    return convert(entry)
