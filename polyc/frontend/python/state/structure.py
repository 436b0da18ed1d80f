"""A value that says itself what each operation does with it, such as an array of records."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyc.frontend.python.state.values import Composite, describe, refuse
from polyc.frontend.python.state.workspace import Workspace


class Structure(Composite):
    """By default, each is refused."""

    def attribute(self, ws: Workspace, name: str) -> Any:
        refuse(f".{name} is not supported on {describe(self)}")

    def set_attribute(self, ws: Workspace, name: str, value: Any) -> None:
        refuse("assigning to an attribute is not supported")

    def item(self, ws: Workspace, key: Any) -> Any:
        refuse(f"cannot subscript {describe(self)}")

    def set_item(self, ws: Workspace, key: Any, value: Any) -> None:
        refuse(f"assigning to an item of {describe(self)} is not supported")

    def length(self, ws: Workspace) -> Any:
        refuse(f"{describe(self)} has no length")

    def iterated(self, ws: Workspace) -> Any:
        """A `Series` or a tuple."""
        refuse(f"cannot iterate over {describe(self)}")

    def looped(self, ws: Workspace) -> Any:
        """What a `for` statement runs through in its place."""
        return self.iterated(ws)

    def stored(self) -> Any:
        """What an array takes from it."""
        refuse(f"cannot store {describe(self)} in an array")

    def operated(self, ws: Workspace, op: Any, operands: Sequence[Any]) -> Any:
        refuse(f"cannot apply this operator to {describe(self)}")

    def passed_to(self, ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """The result of a library function, or NotImplemented to leave that to the function's handler."""
        return NotImplemented

    def returned(self) -> tuple[Any, Sequence[Any]]:
        """A function that makes it again in Python, and that function's arguments."""
        refuse(f"cannot return {describe(self)}")
