"""From a finished draft to the loop IR: each whole-array statement becomes a nest of loops (scalarization).

                                        allocate t:
    t[:] = sum(a, axis=1)                   for i: t[i] = 0
    b[:] = t[::-1]             ->                  for k: t[i] += a[i, k]
                                            for i: b[i] = t[n - 1 - i]

Each local buffer and each named value gets the narrowest scope it can.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from polyc.errors import InternalError
from polyc.frontend.python.optimize.alignment import origin, sure_loads
from polyc.frontend.python.optimize.splitting import Axis, split_divided
from polyc.frontend.python.state import draft
from polyc.frontend.python.state.draft import Fold, Item, Items, Place, Write, places
from polyc.frontend.python.state.values import at_indices, axis_vars
from polyc.graph.shapes import as_tuple
from polyc.ir import (
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Exit,
    Expr,
    External,
    For,
    If,
    Let,
    Load,
    Prange,
    Stmt,
    Store,
    Var,
    While,
    Window,
    build,
)
from polyc.ir.external.nodes import window_axes
from polyc.ir.procedures import Procedure
from polyc.ir.traversal import fresh_name, substitute, walk
from polyc.source import Location


def assemble(items: Items, local: Container[Buffer]) -> Body:
    return _Assembly(items, local).body(items)


class _Assembly:
    def __init__(self, items: Items, local: Container[Buffer]) -> None:
        first: dict[Buffer | Var, Place] = {}
        last: dict[Buffer | Var, Place] = {}
        used: set[Buffer | Var] = set()
        self._names: set[str] = set()
        for place in places(items):
            item = place.item
            trees = [getattr(item, name) for name in item.expressions]
            trees += [item.var] if isinstance(item, draft.Name) else []
            self._names.update([item.counter.name] if isinstance(item, draft.Loop) else [])
            for node in walk(tuple(x for tree in trees for x in as_tuple(tree))):
                if isinstance(node, Buffer | Var):
                    first.setdefault(node, place)
                    last[node] = place
                    self._names.add(node.name)
                    used.update([] if isinstance(item, draft.Declare) else [node])
        #: The buffers whose scope starts at an item, and the index of the last sibling that needs what it opens.
        self._buffers: dict[Item, list[Buffer]] = defaultdict(list)
        self._reach: dict[Item, int] = {}
        for node, start in first.items():
            is_named = isinstance(start.item, draft.Name) and start.item.var == node
            if is_named or isinstance(node, Buffer) and node in local and node in used:
                end = last[node]
                while start.list_end < end.position and start.parent:
                    start = start.parent
                while end.siblings is not start.siblings and end.parent:
                    end = end.parent
                self._reach[start.item] = max(end.index, self._reach.get(start.item, 0))
                if isinstance(node, Buffer):
                    self._buffers[start.item].append(node)

    def body(self, items: Items) -> Body:
        """Built from the end. A scope that starts inside another and outlasts it makes that one longer."""
        groups: list[tuple[int, Body]] = []
        for index in reversed(range(len(items))):
            item = items[index]
            inner: list[Stmt] = []
            while groups and groups[-1][0] <= self._reach.get(item, -1):
                inner += groups.pop()[1]
            if isinstance(item, draft.Name):
                statements: Body = (Let(item.var, item.value, tuple(inner), item.location),)
            else:
                statements = (*self._statements(item), *inner)
            for buffer in reversed(self._buffers.get(item, ())):
                statements = (Allocate(buffer, statements, item.location),)
            groups.append((index, statements))
        return tuple(statement for _, statements in reversed(groups) for statement in statements)

    def _statements(self, item: Item) -> Body:
        location = item.location
        match item:
            case draft.Written():
                return ()
            case draft.Call():
                operands = tuple(_window(x) if isinstance(x, draft.Part) else x for x in item.operands)
                results = tuple(_window(x) for x in item.results if isinstance(x, draft.Part))
                return (External(item.routine, operands, results, item.cycles, item.fault, location),)
            case Write():
                return self._nest(item)
            case draft.Declare():
                return ()
            case draft.Require():
                return () if item.condition == build.TRUE else (Check(item.condition, item.fault),)
            case draft.Loop():
                body = self.body(item.body)
                kind = Prange if item.is_prange else For
                return (kind(item.counter, item.start, item.stop, body, item.step, item.label, location),)
            case draft.Procedure():
                inputs = tuple(Window(cell, writes=True) for cell in item.inputs)
                return (Procedure(item.condition, self.body(item.body), location, item.label, inputs),)
            case draft.Repeat():
                return (While(item.condition, self.body(item.body), location),)
            case draft.Branch():
                then, otherwise = self.body(item.then), self.body(item.otherwise)
                if item.condition in (build.TRUE, build.FALSE):
                    return then if item.condition == build.TRUE else otherwise
                if otherwise and not then:
                    return (If(~item.condition, otherwise, (), location),)
                return (If(item.condition, then, otherwise, location),)
            case draft.Region():
                return (Block(item.label, self.body(item.body), location),)
            case draft.Leave():
                return (Exit(item.label, location),)
        raise InternalError(f"a finished draft holds a {type(item).__name__}")

    def _nest(self, write: Write) -> Body:
        axes, location = axis_vars(len(write.extents)), write.location
        loops, (target, value) = self._loops(axes, write.extents, 0, (write.target, write.value), location)
        assert isinstance(target, Load)
        return _nested(loops, self._stores(target, value, len(axes), location))

    def _stores(self, target: Load, value: Expr, rank: int, location: Location) -> Body:
        if not isinstance(value, Fold):
            return (Store(target.buffer, target.indices, value, location),)
        loops, (term,) = self._loops(value.counters, value.extents, rank, (value.term,), location)
        start = () if value.initial == target else self._stores(target, value.initial, rank, location)
        return start + _nested(loops, self._stores(target, build.op(value.operation, target, term), rank, location))

    def _loops(
        self, counters: Sequence[Var], extents: Sequence[Expr], first: int, exprs: tuple[Expr, ...], location: Location
    ) -> tuple[list[For], tuple[Expr, ...]]:
        """Empty loops over a box, and the expressions in terms of them.

        Each loop runs over the subscripts that it has in the first expression.
        """
        axes: list[Axis] = []
        for number, (counter, extent) in enumerate(zip(counters, extents), first):
            parts, exprs = split_divided(Axis(counter, extent, f"ax{number}"), exprs)
            axes += parts
        positions: dict[Var, Expr] = {}
        loops: list[For] = []
        guides = sure_loads(exprs[0])
        for counter, extent, label in axes:
            # The label of a part of an axis may be the name that an outer part was given.
            taken = {*self._names, *(loop.var.name for loop in loops)}
            var, start = Var(fresh_name(label, taken)), origin(counter, guides)
            loops.append(For(var, start, start + substitute(extent, positions), (), 1, label, location))
            positions[counter] = var - start
        return loops, substitute(exprs, positions)


def _window(part: draft.Part) -> Window:
    indices = tuple(at_indices(index, window_axes(len(part.extents))) for index in part.element.indices)
    return Window(part.element.buffer, indices, part.extents, part.reads, part.writes)


def _nested(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body
