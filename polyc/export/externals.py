"""External routines in a library, which runs without Python and cannot look for them."""

from typing import Any

from polyc.errors import UnsupportedError
from polyc.ir import Check, External, Function, build
from polyc.ir.traversal import rewrite


def without_externals(function: Function) -> Function:
    """A routine that only raises becomes its status. Any other is refused."""

    def rule(node: Any) -> Check | None:
        if not isinstance(node, External):
            return None
        if node.fault is None:
            raise UnsupportedError(f"{node.routine.name} is an external routine, and cannot be exported", node.location)
        return Check(build.FALSE, node.fault)

    return rewrite(function, rule)
