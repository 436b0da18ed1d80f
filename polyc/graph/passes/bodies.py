"""The passes run over the graphs inside loops and branches too.

before:  y = scan(x, body={mul(exp(s), 1)})
after:   y = scan(x, body={exp(s)})
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyc.graph.control import Subgraph
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Node
from polyc.graph.passes.engine import Rule


def rules(passes: Callable[[Dag], Dag], costs: Costs) -> tuple[Rule, ...]:
    def optimize(node: Node) -> Any:
        """Each graph that the node holds is replaced by its optimized form.

        before:  y = if(c, x, then={neg(neg(x))}, otherwise={exp(x)})
        after:   y = if(c, x, then={x}, otherwise={exp(x)})
        """
        held = {key: a.optimized(passes, costs) for key, a in node.attributes.items() if isinstance(a, Subgraph)}
        node.attributes = {**node.attributes, **held}  # the node is the rewriter's own copy

    return (Rule(("if", "while", "scan"), optimize),)
