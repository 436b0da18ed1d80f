"""LLVM text for expressions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from polyc.backend.instructions.access import Mask, Pointer, fenced, gather_words, load_nearby, load_vector
from polyc.backend.instructions.arithmetic import contractible, operate, reduce_lanes
from polyc.backend.instructions.conversions import cast
from polyc.backend.instructions.dot_products import dot_product
from polyc.backend.instructions.lanes import by_words, known_lanes, loaded_lanes, nearby_offsets, shuffle
from polyc.backend.module import Module
from polyc.backend.writer import LIKELY, Value, Writer
from polyc.errors import InternalError
from polyc.ir import (
    INDEX,
    Address,
    Broadcast,
    Buffer,
    Const,
    Expr,
    Fault,
    Guard,
    Iota,
    Load,
    Op,
    Reduce,
    Select,
    Shuffle,
    Var,
    VectorLoad,
)
from polyc.ir.algebra import Linear, linear
from polyc.ir.operations import DOT_PRODUCTS
from polyc.ir.traversal import is_pure, names

#: The room for each value that an outlined loop takes from the function around it is a multiple of this.
_CAPTURE_BYTES = 8


@dataclass(frozen=True)
class Storage:
    """Where a buffer lies. Its strides are pure, and count scalars."""

    pointer: Pointer
    strides: tuple[Expr, ...]


#: LLVM's strength reduction tries every way to regroup the terms of an address, which takes a second in a skewed
#: tile. From this many terms that an innermost loop leaves alone, their sum is hidden from it.
_MANY_TERMS = 6


class Expressions:
    """Emits expressions in one LLVM function. A value that dominates a later use is reused, and not emitted again.

    An outlined function has a `parent`. What it uses of the parent's is listed in `captures`, by offset in %closure.
    """

    def __init__(self, module: Module, parent: Expressions | None = None) -> None:
        self.module = module
        self.parent = parent
        self.writer = Writer(module.machine, module.declarations)
        self.variables: dict[str, Value] = {}
        self.buffers: dict[str, Storage] = {}
        self.captures: dict[int, Value | Pointer] = {}
        self.closure_bytes = 0
        #: The subscripts seen so far.
        self.subscripts: list[Expr] = []
        self._captured: dict[Value | Pointer, Any] = {}
        self._pure: dict[Expr, Value] = {}
        self._loaded: dict[Expr, Value] = {}
        self._loads = 0
        #: In an innermost loop, its counter and the names that its body binds.
        self.varying: set[str] | None = None

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Code that does not always run, or that binds names: what it computes is forgotten afterwards."""
        tables: tuple[dict[Any, Any], ...] = (self._pure, self._loaded, self.variables, self.buffers)
        sizes = [len(table) for table in tables]
        yield
        for table, size in zip(tables, sizes):
            while len(table) > size:
                table.popitem()

    def forget_loads(self) -> None:
        self._loaded.clear()

    def value(self, expr: Expr) -> Value:
        if isinstance(expr, Var):
            return self._variable(expr.name)
        if (value := self._pure.get(expr)) is not None:
            return value
        if (value := self._loaded.get(expr)) is not None:
            self._loads += 1
            return value
        loads = self._loads
        value = self._compute(expr)
        (self._pure if loads == self._loads else self._loaded)[expr] = value
        return value

    def address(self, buffer: Buffer, indices: tuple[Expr, ...]) -> Pointer:
        """The constant part of the offset is added last, so that neighbouring accesses share the rest."""
        storage = self._storage(buffer.name)
        self.subscripts += indices
        pointer, rows, constant = storage.pointer, Linear({}), 0
        positions = [linear(index) for index in indices]
        fixed = [{atom: c for atom, c in each.terms.items() if self._is_invariant(atom)} for each in positions]
        if sum(map(len, fixed)) >= _MANY_TERMS:
            start = sum((Linear(terms).expr() * stride for terms, stride in zip(fixed, storage.strides)), Const(0))
            pointer += fenced(self.value(start))
            positions = [position - Linear(terms) for position, terms in zip(positions, fixed)]
        for position, stride in zip(positions, storage.strides):
            if position.terms:
                varying = self.value(Linear(position.terms).expr())
                pointer += varying if stride == Const(1) else varying * self.value(stride)
            if isinstance(stride, Const):
                constant += position.constant * int(stride.value)
            else:
                rows += Linear({stride: 1}) * position.constant
        return pointer + self.value(rows.expr()) + constant

    def _is_invariant(self, atom: Expr) -> bool:
        return self.varying is not None and is_pure(atom) and self.varying.isdisjoint(names(atom))

    def offset(self, buffer: Buffer, steps: Sequence[int]) -> Expr:
        """The elements between two whose indices differ by these steps."""
        return sum((stride * step for stride, step in zip(self._storage(buffer.name).strides, steps)), Const(0))

    def step(self, expr: Expr, is_masked: bool) -> Value:
        """The step of a vector access. Offsets that are evenly spaced from zero are a plain step."""
        offsets = known_lanes(expr) if expr.lanes > 1 else None
        if offsets and all(offset == lane * offsets[1] for lane, offset in enumerate(offsets)):
            return self.writer.constant(offsets[1])
        # Offsets that lie in memory reach the address registers sooner from there than out of a vector.
        parts = loaded_lanes(expr) if expr.lanes > 1 and not is_masked else None
        value = self.writer.vector(list(map(self.value, parts))) if parts else self.value(expr)
        return value if value.lanes > 1 or value.dtype is INDEX else value.resize(INDEX)

    def mask(self, expr: Expr | None) -> Mask | None:
        if expr is None:
            return None
        known = known_lanes(expr)
        if known is None:
            return Mask(self.value(expr))
        return None if all(known) else Mask(self.writer.constants(known, expr.dtype), known)

    def check(self, condition: Expr, fault: Fault) -> None:
        with self.writer.unless(self.value(condition)):
            self.writer.leave(f"ret i32 {self.module.result_for(fault)}")

    def _compute(self, expr: Expr) -> Value:
        match expr:
            case Op(name="cast"):
                return cast(self.value(expr.args[0]), expr.dtype)
            case Op(name="bitcast"):
                return self.value(expr.args[0]).view(expr.dtype)
            case Op(name="add", args=(total, Op() as term)) if term.name in DOT_PRODUCTS:
                return dot_product(term.name, *map(self.value, (*term.args, total)))
            case Op(name="add" | "sub") if any(isinstance(arg, Op) and arg.name == "fusable_mul" for arg in expr.args):
                return contractible(expr.name, *map(self.value, expr.args))
            case Op():
                return operate(expr.name, list(map(self.value, expr.args)), self.module.mode)
            case Const():
                return self.writer.constant(expr.value, expr.dtype, expr.lanes)
            case Load():
                self._loads += 1
                return self.address(expr.buffer, expr.indices).load(expr.lanes)
            case VectorLoad():
                self._loads += 1
                pointer = self.address(expr.buffer, expr.indices)
                if expr.mask is None and (offsets := nearby_offsets(expr.step)):
                    return load_nearby(pointer, offsets)
                if words := by_words(expr):
                    return gather_words(pointer, self.value(words[0]), expr.lanes, self.mask(words[1]))
                step = self.step(expr.step, is_masked=expr.mask is not None)
                return load_vector(pointer, step, expr.lanes, self.mask(expr.mask))
            case Broadcast():
                return self.value(expr.value).broadcast(expr.lanes)
            case Address():
                return self.writer.value(f"ptrtoint {self.address(expr.buffer, expr.indices)} to i64", expr.dtype)
            case Iota():
                return self.writer.constants(range(expr.lanes), expr.dtype)
            case Shuffle():
                return shuffle(list(map(self.value, expr.sources)), expr.picks)
            case Reduce():
                return reduce_lanes(expr.name, self.value(expr.value), self.module.mode)
            case Select():
                condition = self.value(expr.condition)
                then, otherwise = partial(self._arm, expr.then), partial(self._arm, expr.otherwise)
                return self.writer.either(condition, then, otherwise, LIKELY if _spares_a_check(expr) else "")
            case Guard():
                self.check(expr.condition, expr.fault)
                return self.value(expr.value)
        raise InternalError(f"the back end does not know {type(expr).__name__}")

    def _arm(self, expr: Expr) -> Value:
        with self.scope():
            return self.value(expr)

    def _variable(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        if self.parent is None:
            raise InternalError(f"the variable {name} is not bound")
        outer = self.parent._variable(name)
        if outer.known is not None:
            return self.writer.constant(outer.known, outer.dtype, outer.lanes)
        if outer not in self._captured:
            inner = self._capture(outer, outer.type, outer.dtype.size * outer.lanes)
            self._captured[outer] = Value(self.writer, inner, outer.dtype, outer.lanes)
        return self._captured[outer]

    def _storage(self, name: str) -> Storage:
        if name in self.buffers:
            return self.buffers[name]
        if self.parent is None:
            raise InternalError(f"the buffer {name} is not allocated")
        outer = self.parent._storage(name)
        if outer.pointer not in self._captured:
            inner = replace(outer.pointer, writer=self.writer, name=self._capture(outer.pointer, "ptr", 8))
            self._captured[outer.pointer] = Storage(inner, outer.strides)
        return self._captured[outer.pointer]

    def _capture(self, outer: Value | Pointer, type_name: str, size: int) -> str:
        cell = self.writer.assign_on_entry(f"getelementptr i8, ptr %closure, i64 {self.closure_bytes}")
        self.captures[self.closure_bytes] = outer
        self.closure_bytes += size + -size % _CAPTURE_BYTES
        return self.writer.assign_on_entry(f"load {type_name}, ptr {cell}, align {_CAPTURE_BYTES}")


def _spares_a_check(choice: Select) -> bool:
    """Is its condition a quick test, of all lanes or of a subscript, that nearly always holds?"""
    match choice.otherwise:
        case Guard(value=Select(otherwise=unwrapped)) if unwrapped == choice.then:
            return True
    return isinstance(choice.otherwise, Guard) and isinstance(choice.condition, Reduce)
