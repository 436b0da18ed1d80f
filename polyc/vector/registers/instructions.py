"""The body of an innermost loop as straight-line code, with each load and store an instruction of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from polyc.ir import Allocate, Body, Buffer, Const, DType, Expr, For, Let, Load, Stmt, Store, VectorStore
from polyc.ir.traversal import substitute, walk
from polyc.source import Location
from polyc.vector.analysis.effects import Access, Region, statements, unconditional_loads
from polyc.vector.analysis.references import Reference
from polyc.vector.emitter import Emitter


@dataclass(frozen=True)
class Read:
    ref: Reference
    register: Load


@dataclass(frozen=True)
class Write:
    ref: Reference
    register: Load


#: Any other statement is an instruction too. Its accesses stay as they are.
Instruction = Read | Write | Stmt


class Registers:
    """Virtual registers. Those of one type share an array, since an `Allocate` for each would nest too deeply."""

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


def is_straight_line(loop: For) -> bool:
    """Does every iteration run every statement, to the end?"""
    plain = all(
        isinstance(statement, Store | VectorStore | Let)
        or isinstance(statement, Allocate)
        and not statement.buffer.shape
        for statement in statements(loop.body, Stmt)
    )
    return plain and not loop.parallel and not Region(loop).may_stop


def flatten(body: Body, registers: Registers, names: dict[Any, Any] | None = None) -> list[Instruction]:
    """The instructions of a straight-line body. `names` gives the registers for its local variables.

    y[j] = x[j] + x[j - 1]   =>   r1 = read x[j]
                                  r2 = read x[j - 1]
                                  r0 = r1 + r2
                                  write y[j] = r0
    """
    names, instructions = names or {}, list[Instruction]()

    def evaluate(value: Expr, into: Load, location: Location) -> None:
        loaded: dict[Expr, Expr] = {}
        for load in unconditional_loads(value):
            if load.indices and not registers.owns(load.buffer) and Reference.of(load).exact and load not in loaded:
                loaded[load] = register = registers.new(load.dtype, load.lanes)
                instructions.append(Read(Reference.of(load), register))
        instructions.append(assign(into, substitute(value, loaded), location))

    for statement in body:
        if isinstance(statement, Allocate):
            buffer = statement.buffer
            instructions += flatten(
                statement.body, registers, {**names, buffer: registers.new(buffer.dtype, buffer.lanes)}
            )
        elif isinstance(statement, Let):
            register = registers.new(statement.var.dtype, statement.var.lanes)
            evaluate(_renamed(statement.value, names), register, statement.location)
            instructions += flatten(statement.body, registers, {**names, statement.var: register})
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
            ref = Reference.of(store)
            instructions.append(Write(ref, register) if ref.exact else replace(store, value=register))
    return instructions


def _renamed(tree: Any, names: dict[Any, Any]) -> Any:
    return substitute(tree, {Load(name) if isinstance(name, Buffer) else name: new for name, new in names.items()})


def assign(register: Load, value: Expr, location: Location) -> Store:
    return Store(register.buffer, register.indices, value, location)


def written(instruction: Instruction) -> list[Reference]:
    if isinstance(instruction, Write):
        return [instruction.ref]
    return [Reference.of(instruction)] if isinstance(instruction, Store | VectorStore) else []


def touched(instruction: Instruction) -> list[Reference]:
    if isinstance(instruction, Read | Write):
        return [instruction.ref]
    return [Reference.of(node) for node in walk(instruction) if isinstance(node, Access)]


def as_statements(instructions: Iterable[Instruction], location: Location) -> Body:
    def statement(instruction: Instruction) -> Stmt:
        if isinstance(instruction, Read):
            return assign(instruction.register, instruction.ref.load(), location)
        return instruction.ref.store(instruction.register, location) if isinstance(instruction, Write) else instruction

    return tuple(map(statement, instructions))
