"""A function in the order of a plan."""

from __future__ import annotations

from dataclasses import replace

from polyc.hardware import Machine
from polyc.ir import Buffer, Function
from polyc.ir.traversal import walk
from polyc.poly import sets
from polyc.poly.codegen import generate
from polyc.poly.plan import Plan


def lower(function: Function, plan: Plan, machine: Machine) -> Function:
    """The function with its body in the order of a plan for it. Nothing is decided here.

    A child that is still open comes out in source order: pass the plan through `auto.schedule_children` first.
    """
    with sets.LOCK:
        names = {node.name for node in walk(function) if isinstance(node, Buffer)}
        names |= {param.name for param in function.params}
        return replace(function, body=generate(plan, machine, names))
