"""A scheduled function, with the loops inside its opaque statements scheduled in their turn."""

from __future__ import annotations

from dataclasses import replace

from polyc.hardware import Machine
from polyc.ir import Body, Buffer, For, Function, Stmt, Var
from polyc.ir.traversal import walk
from polyc.poly import sets
from polyc.poly.auto import autoschedule
from polyc.poly.codegen import generate
from polyc.poly.codegen.insertion_point import InsertionPoint
from polyc.poly.extraction.statements import scop_of_run
from polyc.poly.model.control import statements_in, straight_runs
from polyc.poly.plan import Plan
from polyc.poly.schedule.marked_loops import requested_plan


def lower(function: Function, plan: Plan, machine: Machine) -> Function:
    """The function with its body in the order of a plan for its model."""
    with sets.LOCK:
        names = {node.name for node in walk(function) if isinstance(node, Buffer)}
        names |= {param.name for param in function.params}
        return replace(function, body=generate(plan, machine, names, _inside))


def _inside(statement: Stmt, insertion: InsertionPoint) -> Stmt:
    """Schedule each body of an opaque statement as a program of its own, with the counters around it as sizes."""
    bodies = [name for name in ("body", "then", "otherwise") if hasattr(statement, name)]
    if not any(
        isinstance(inner, For) for name in bodies for part in getattr(statement, name) for inner in statements_in(part)
    ):
        return statement
    bound: Var | None = getattr(statement, "var", None)
    insertion.names.update([bound.name] if bound else [])
    return replace(statement, **{name: _body(getattr(statement, name), insertion) for name in bodies})  # type: ignore[type-var]


def _body(body: Body, insertion: InsertionPoint) -> Body:
    machine = replace(insertion.machine, cores=1) if insertion.threaded else insertion.machine
    result: list[Stmt] = []
    for run, jump in straight_runs(body):
        if any(isinstance(inner, For) for statement in run for inner in statements_in(statement)):
            scop = scop_of_run(run, insertion.scop, insertion.context, insertion.scop.estimates)
            plan = requested_plan(run, scop) or autoschedule(scop, machine).plan
            run = generate(plan, machine, insertion.names, _inside)
        result += [*run, *([_inside(jump, insertion)] if jump else [])]
    return tuple(result)
