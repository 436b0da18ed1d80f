"""The body of an innermost loop as a flat list, in which every load and store of a known place is a step of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from polyc.ir import Allocate, Body, Buffer, Const, DType, Expr, For, Let, Load, Stmt, Store, VectorStore
from polyc.ir.traversal import substitute, walk
from polyc.source import Location
from polyc.vector.analysis.effects import Access, Region, certain_loads, statements
from polyc.vector.analysis.places import Place
from polyc.vector.emitter import Emitter


@dataclass(frozen=True)
class Read:
    place: Place
    register: Load


@dataclass(frozen=True)
class Write:
    place: Place
    register: Load


#: Any other statement is a step too. Its accesses stay as they are.
Step = Read | Write | Stmt


class Registers:
    """Hands out mutable values. They share one array for each type, since thousands of nested scopes would not do."""

    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._files: dict[tuple[DType, int], Buffer] = {}
        self._used: Counter[Buffer] = Counter()

    def new(self, dtype: DType, lanes: int) -> Load:
        if (dtype, lanes) not in self._files:
            self._files[dtype, lanes] = Buffer(self._out.name("registers"), dtype, (Const(0),), lanes=lanes)
        file = self._files[dtype, lanes]
        self._used[file] += 1
        return file[self._used[file] - 1]

    def owns(self, buffer: Buffer) -> bool:
        return buffer in self._used

    def around(self, body: Body, location: Location) -> Body:
        sized = {file: replace(file, shape=(Const(count),)) for file, count in self._used.items()}
        body = substitute(body, sized)
        for file in sized.values():
            body = (Allocate(file, body, location),)
        return body


def is_straight(loop: For) -> bool:
    """Does every iteration run every statement, to the end?"""
    plain = all(
        isinstance(statement, Store | VectorStore | Let)
        or isinstance(statement, Allocate)
        and not statement.buffer.shape
        for statement in statements(loop.body, Stmt)
    )
    return plain and not loop.parallel and not Region(loop).may_stop


def trace(body: Body, registers: Registers, names: dict[Any, Any] | None = None) -> list[Step]:
    """`body` must be straight. `names` gives the registers for its local variables."""
    names, steps = names or {}, list[Step]()

    def evaluate(value: Expr, into: Load, location: Location) -> None:
        loaded: dict[Expr, Expr] = {}
        for load in certain_loads(value):
            if load.indices and not registers.owns(load.buffer) and Place.of(load).exact and load not in loaded:
                loaded[load] = register = registers.new(load.dtype, load.lanes)
                steps.append(Read(Place.of(load), register))
        steps.append(assign(into, substitute(value, loaded), location))

    for statement in body:
        if isinstance(statement, Allocate):
            buffer = statement.buffer
            steps += trace(statement.body, registers, {**names, buffer: registers.new(buffer.dtype, buffer.lanes)})
        elif isinstance(statement, Let):
            register = registers.new(statement.var.dtype, statement.var.lanes)
            evaluate(_renamed(statement.value, names), register, statement.location)
            steps += trace(statement.body, registers, {**names, statement.var: register})
        elif isinstance(statement, Store) and not statement.indices:
            evaluate(
                _renamed(statement.value, names),
                names.get(statement.buffer, Load(statement.buffer)),
                statement.location,
            )
        elif isinstance(statement, Store | VectorStore):
            store = _renamed(statement, names)
            register = registers.new(store.value.dtype, store.value.lanes)
            evaluate(store.value, register, store.location)
            place = Place.of(store)
            steps.append(Write(place, register) if place.exact else replace(store, value=register))
    return steps


def _renamed(tree: Any, names: dict[Any, Any]) -> Any:
    return substitute(tree, {Load(name) if isinstance(name, Buffer) else name: new for name, new in names.items()})


def assign(register: Load, value: Expr, location: Location) -> Store:
    return Store(register.buffer, register.indices, value, location)


def written(step: Step) -> list[Place]:
    if isinstance(step, Write):
        return [step.place]
    return [Place.of(step)] if isinstance(step, Store | VectorStore) else []


def touched(step: Step) -> list[Place]:
    if isinstance(step, Read | Write):
        return [step.place]
    return [Place.of(node) for node in walk(step) if isinstance(node, Access)]


def as_statements(steps: Iterable[Step], location: Location) -> Body:
    def statement(step: Step) -> Stmt:
        if isinstance(step, Read):
            return assign(step.register, step.place.load(), location)
        return step.place.store(step.register, location) if isinstance(step, Write) else step

    return tuple(map(statement, steps))
