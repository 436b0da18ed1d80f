"""An axis of length 1 gets no loop, as in a graph. Nests then line up, whether or not they keep such an axis.

for ax0 in range(1):                     for ax1 in range(n):
    for ax1 in range(n):        ->           y[0, ax1] = x[0, ax1]
        y[ax0, ax1] = x[0, ax1]
"""

from __future__ import annotations

import re

from polyc.ir import Body, For, build
from polyc.ir.node import Node
from polyc.ir.traversal import rewrite, substitute

#: The loops of whole-array statements. One that the user wrote stays, since a schedule may name it at any size.
_AXIS = re.compile(r"ax\d+")


def without_unit_axes(body: Body) -> Body:
    def rule(node: Node) -> Body | None:
        if isinstance(node, For) and (node.start, node.stop, node.step) == (build.ZERO, build.ONE, 1):
            return substitute(node.body, {node.var: build.ZERO}) if _AXIS.fullmatch(node.label) else None
        return None

    return rewrite(body, rule)
