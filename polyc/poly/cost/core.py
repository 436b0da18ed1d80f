"""Cycles in the core for one statement, if all its data were in the first cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from polyc.hardware import Machine
from polyc.ir import INDEX, Expr, For, Load, Op, Select, Store, While
from polyc.ir.node import Node
from polyc.ir.operations import MATH_FUNCTIONS
from polyc.ir.traversal import children, is_pure
from polyc.poly.cost.geometry import Geometry
from polyc.poly.cost.sizes import UNKNOWN_SIZE, typical
from polyc.poly.cost.streams import Stream
from polyc.poly.dependences import between, is_positive, is_zero
from polyc.poly.legality import element_bytes
from polyc.poly.model import Model, Statement
from polyc.poly.tree import Leaf, Nest, Tree

#: (issue slots, latency in cycles) of the operations that cost more than an addition.
_SLOW = {
    **dict.fromkeys((*MATH_FUNCTIONS, "pow", "atan2", "hypot"), (30.0, 60.0)),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), (1.0, 4.0)),
    **dict.fromkeys(("floordiv", "mod", "truncdiv", "rem"), (8.0, 16.0)),
    "div": (9.0, 13.0),
    "sqrt": (16.0, 20.0),
}
_ARITHMETIC_PORTS, _LOAD_PORTS, _FLOAT_LATENCY = 2.0, 2.0, 3.5

#: Cycles to enter and leave a loop, and the further cost of the ragged end of a vector loop.
_LOOP_CYCLES, _EDGE_CYCLES = 4.0, 8.0

#: Independent work that the reorder buffer finds in the following runs of a short loop, in iterations.
_OVERLAPPED_ITERATIONS = 24.0


@dataclass(frozen=True)
class Work:
    """For one instance: arithmetic operations as people count them, and the issue slots that they take."""

    operations: float
    slots: float


@dataclass(frozen=True)
class CoreTime:
    cycles: float
    latency_bound: bool


def work(model: Model, statement: Statement, precomputed: Sequence[Expr] = ()) -> Work:
    key = ("work", tuple(precomputed))
    if key not in statement.memo:
        statement.memo[key] = Work(*_count(statement.body, model, set(precomputed)))
    return statement.memo[key]


def core_time(
    model: Model,
    tree: Tree,
    leaf: Leaf,
    shape: Geometry,
    accesses: Sequence[Stream],
    packed: dict[Stream, Expr],
    machine: Machine,
) -> CoreTime:
    statement = model.statements[leaf.statement]
    depths = [depth for depth in range(len(leaf.levels)) if shape.trip(depth) > 1]
    vector = next((depth for depth in reversed(depths) if leaf.levels[depth].loop.vector), None)
    lanes = 1
    if vector is not None:
        lanes = machine.lanes(
            element_bytes([model.statements[name] for name in tree.nest(leaf.statement, vector).statements])
        )
    copies = {
        depth: min(leaf.levels[depth].loop.unroll, shape.trip(depth))
        for depth in depths
        if leaf.levels[depth].loop.unroll > 1
    }
    innermost = depths[-1] if depths else None

    def share(stream: Stream) -> float:
        """The part of its accesses that a stream really makes: the rest are shared by copies, or kept in registers."""
        reuse = prod(count for depth, count in copies.items() if not stream.varies[depth])
        for depth in reversed(depths):
            if stream.varies[depth] or (depth == vector and depth != innermost):
                break
            reuse *= shape.trip(depth) / copies.get(depth, 1) / (lanes if depth == vector else 1)
        return 1 / max(reuse, 1)

    def width(stream: Stream) -> float:
        """Memory operations for one vector: lanes that are not side by side move one by one, or by transposition."""
        if vector is None or stream in packed or not stream.varies[vector] or stream.steps[vector] == 1:
            return 1.0
        return 3.0 if innermost is not None and stream.steps[innermost] == 1 else 1.5 * lanes

    loads = sum(len(stream.loads) * share(stream) * width(stream) for stream in accesses)
    stores = sum(share(stream) * width(stream) for stream in accesses if stream.writes)
    slots = work(model, statement, list(packed.values())).slots
    slots = slots if vector is not None or not statement.is_opaque else slots + loads
    unrolled = prod(copies.values())
    issue = max(
        slots / _ARITHMETIC_PORTS,
        (loads + stores) / _LOAD_PORTS,
        1.3 * stores,
        (slots + loads + stores + 2 / unrolled) / 4.5,
    )
    chain = 0.0
    if innermost is not None:
        chain = _chain_cycles(model, tree, leaf, innermost, vector == innermost) / unrolled
        chain *= min(1.0, shape.trip(innermost) / _OVERLAPPED_ITERATIONS) ** 0.5
    steps = shape.instances / lanes * (shape.padding(vector, lanes) if vector is not None else 1.0)
    for depth, count in copies.items():
        steps *= (
            shape.padding(depth, int(count) * (lanes if depth == vector else 1)) ** 0.5 if depth != innermost else 1.0
        )
    entries = 0.0
    if innermost is not None:
        blocks = prod(count for depth, count in copies.items() if depth != innermost) * (
            lanes if vector != innermost else 1
        )
        entries = shape.runs(innermost) / blocks * (_LOOP_CYCLES + (_EDGE_CYCLES if vector == innermost else 0))
        entries /= len(tree.nest(leaf.statement, innermost).leaves)
    return CoreTime(steps * max(issue, chain) + entries, chain > issue)


def _chain_cycles(model: Model, tree: Tree, leaf: Leaf, depth: int, is_vector: bool) -> float:
    """The latency that this statement adds to a recurrence from one iteration of the innermost loop to the next."""
    nest: Nest = tree.nest(leaf.statement, depth)
    statement = model.statements[leaf.statement]
    longest = 0.0
    for other in nest.leaves if len(nest.leaves) <= 16 else (leaf,):
        for dependence in between(model, model.statements[other.statement], statement):
            if dependence.kind != "flow":
                continue
            gap = dependence.distance(other.levels[depth].value, leaf.levels[depth].value)
            together = dependence.together(other, leaf, depth)
            if (is_vector and not dependence.reduction) or dependence.where((*together, is_positive(gap))) is None:
                continue
            near = dependence.where((*together, is_zero(gap - 1)))
            for access in dependence.second if near is not None and isinstance(statement.body, Store) else ():
                longest = max(longest, _latency(statement.body.value, Load(access.buffer, access.indices)) or 0.0)
    return longest


def _latency(expr: Expr, start: Load) -> float | None:
    """Cycles from one of an expression's loads to its value."""
    if expr == start:
        return 0.0
    if not isinstance(expr, Op | Select):
        return None
    paths = [path for part in children(expr) if isinstance(part, Expr) and (path := _latency(part, start)) is not None]
    own = (
        _SLOW[expr.name][1]
        if isinstance(expr, Op) and expr.name in _SLOW
        else _FLOAT_LATENCY
        if expr.dtype.is_float
        else 1.0
    )
    return max(paths) + own if paths else None


def _count(node: Node, model: Model, seen: set[Expr]) -> tuple[float, float]:
    if isinstance(node, Load) or node in seen:
        return 0.0, 0.0
    parts = [node.value] if isinstance(node, Store) else children(node)
    counts = [_count(part, model, seen) for part in parts]
    operations, slots = sum(count[0] for count in counts), sum(count[1] for count in counts)
    if isinstance(node, For | While):
        trip = typical((node.stop - node.start) // node.step, model) if isinstance(node, For) else None
        trip = UNKNOWN_SIZE // 10 if trip is None else max(trip, 0)
        return operations * trip, (slots + 2) * trip
    if isinstance(node, Op):
        seen.add(node)
        fused = node.name in ("add", "sub") and node.dtype.is_float and not model.strict
        fused = fused and any(isinstance(arg, Op) and arg.name == "mul" for arg in node.args)
        by_constant = node.name == "div" and not model.strict and not isinstance(node.args[1], Op | Load)
        is_data = node.name not in ("cast", "bitcast", "where") and (
            node.args[0].dtype is not INDEX or not is_pure(node)
        )
        own = 0.0 if fused else 1.0 if by_constant else _SLOW.get(node.name, (1.0 if node.dtype.is_float else 0.6,))[0]
        return operations + is_data, slots + own
    return operations, slots + isinstance(node, Select)
