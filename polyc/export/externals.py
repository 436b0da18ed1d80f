"""External routines in a library, which runs without Python and cannot look for them."""

from typing import Any

from polyc.errors import UnsupportedError
from polyc.ir import Body, Check, External, Function, build
from polyc.ir.builder import Builder
from polyc.ir.procedures import is_reentry
from polyc.ir.traversal import names, rewrite


def without_externals(function: Function) -> Function:
    """A routine that only raises becomes its status, and one that has loops becomes those. Any other is refused."""

    def rule(node: Any) -> Body | None:
        if not isinstance(node, External):
            return None
        if is_reentry(node):
            raise UnsupportedError(f"the {node.routine.name} cannot be exported; write it as a loop", node.location)
        if node.fault is not None:
            return (Check(build.FALSE, node.fault),)
        if node.routine.loops is None:
            raise UnsupportedError(f"{node.routine.name} is an external routine, and cannot be exported", node.location)
        builder = Builder(node.location)
        for name in names(function):
            builder.name(name)
        node.routine.loops(builder, node)
        return builder.finish()

    return rewrite(function, rule)
