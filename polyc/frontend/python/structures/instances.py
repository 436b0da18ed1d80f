"""An object among the arguments, such as the `self` of a method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.structures.named import class_attribute
from polyc.frontend.structures import ObjectKind


@dataclass(frozen=True, kw_only=True)
class Instance(Structure):
    """`read` makes an argument of the attribute at a position. A kernel depends only on those that are read."""

    kind: ObjectKind
    read: Callable[[int], Any]
    convert: Callable[[Any], Any]

    def attribute(self, ws: Workspace, name: str) -> Any:
        if name in self.kind.names and not hasattr(getattr(self.type, name, None), "fget"):
            return self.read(self.kind.names.index(name))
        return class_attribute(ws, self, self.type, name, self.convert)

    def item(self, ws: Workspace, key: Any) -> Any:
        return ws.call(self.attribute(ws, "__getitem__"), key)

    def set_item(self, ws: Workspace, key: Any, value: Any) -> None:
        ws.call(self.attribute(ws, "__setitem__"), key, value)

    def length(self, ws: Workspace) -> Any:
        return ws.call(self.attribute(ws, "__len__"))
