"""The arithmetic in one instance of a statement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from polyc.ir import INDEX, Expr, External, For, Load, Op, Select, Stmt, Store, While
from polyc.ir.analysis.costs import COSTS, SIMPLE, SIMPLE_INTEGER, Cost
from polyc.ir.node import Node
from polyc.ir.traversal import children, find, is_pure
from polyc.poly.cost.sizes import UNKNOWN_SIZE, typical
from polyc.poly.model.reductions import with_fusable_terms
from polyc.poly.model.scop import Scop, Statement


@dataclass(frozen=True)
class Work:
    """Arithmetic operations as people count them, and the issue slots that they take."""

    operations: float
    slots: float


def work(scop: Scop, statement: Statement, precomputed: Sequence[Expr] = ()) -> Work:
    key = ("work", tuple(precomputed))
    if key not in statement.memo:
        body = with_fusable_terms(statement.body)
        hoisted = {op for op in find(body, Op) if op.dtype.is_float and statement.is_invariant(op)}
        statement.memo[key] = _count(body, scop, {*precomputed, *hoisted})
    return statement.memo[key]


def latency(expr: Expr, start: Load, scop: Scop) -> float | None:
    """Cycles from one of an expression's loads to its value, or None if it has no such load."""
    if expr == start:
        return 0.0
    parts = children(expr) if isinstance(expr, Op | Select) else ()
    paths = [path for part in parts if isinstance(part, Expr) and (path := latency(part, start, scop)) is not None]
    return max(paths) + (cost_of(expr, scop).latency if isinstance(expr, Op) else 1.0) if paths else None


def trips(statement: Stmt, scop: Scop) -> int:
    """How often a statement runs its body. Where only data can tell, this is a guess."""
    if not isinstance(statement, For | While):
        return 1
    known = typical((statement.stop - statement.start) // statement.step, scop) if isinstance(statement, For) else None
    return UNKNOWN_SIZE // 10 if known is None else max(known, 0)


def routine_cycles(external: External, scop: Scop) -> float:
    """A routine that raises is taken never to run."""
    if external.fault:
        return 0.0
    known = typical(external.cycles, scop)
    return UNKNOWN_SIZE if known is None else max(known, 0)


def cost_of(op: Op, scop: Scop) -> Cost:
    if op.name == "div" and scop.mode.is_fast and is_pure(op.args[1]):
        return SIMPLE  # a multiplication by the reciprocal
    return COSTS.get(op.name, SIMPLE if op.dtype.is_float else SIMPLE_INTEGER)


def _count(node: Node, scop: Scop, seen: set[Expr]) -> Work:
    if isinstance(node, Load) or node in seen:
        return Work(0.0, 0.0)
    if isinstance(node, External):
        return Work(1.0, routine_cycles(node, scop))
    inner = [_count(part, scop, seen) for part in ([node.value] if isinstance(node, Store) else children(node))]
    operations, slots = sum(part.operations for part in inner), sum(part.slots for part in inner)
    if isinstance(node, For | While):
        trip = trips(node, scop)
        return Work(operations * trip, (slots + 2) * trip)
    if not isinstance(node, Op):
        return Work(operations, slots + isinstance(node, Select))
    seen.add(node)
    fusable = ("fusable_mul", "mul") if scop.mode.is_fast else ("fusable_mul",)
    is_sum = node.name in ("add", "sub") and node.dtype.is_float
    is_fused = is_sum and any(isinstance(arg, Op) and arg.name in fusable for arg in node.args)
    is_data = node.name not in ("cast", "bitcast", "where") and (node.args[0].dtype is not INDEX or not is_pure(node))
    return Work(operations + is_data, slots + (0.0 if is_fused else cost_of(node, scop).slots))
