"""LLVM text for statements and functions.

A kernel is `i32 entry(ptr slots, ptr context)`. Each parameter has one 8-byte slot, which holds the address of a
buffer, or the bits of a scalar in its low end. The context belongs to `polyc.backend.runtime`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from math import inf, prod

from polyc.backend.expressions import Expressions, Storage
from polyc.backend.externals import python_call, write_native_call
from polyc.backend.instructions.access import Pointer, store_vector, without_masked_store
from polyc.backend.module import Module
from polyc.backend.polling import STRIP_LENGTH, needs_strips, plan_polling
from polyc.backend.procedures import Callee, bind_limits
from polyc.backend.runtime import SCRATCH_DEPTH
from polyc.backend.writer import Value
from polyc.errors import InternalError, UnsupportedError
from polyc.hardware import Machine
from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    DType,
    Exit,
    Expr,
    External,
    Fault,
    For,
    Function,
    If,
    Let,
    Load,
    Op,
    Prefetch,
    Status,
    Stmt,
    Store,
    Var,
    VectorStore,
    While,
    build,
)
from polyc.ir.procedures import Procedure, Reentry, reentered
from polyc.ir.traversal import find, free_buffers, is_pure, walk

#: A local buffer goes on the stack if it is no larger than this, while the frame stays within its own limit.
_STACK_BUFFER_BYTES, _FRAME_BYTES = 8 << 10, 64 << 10

#: A local buffer this small goes on the stack in any case, since it will probably live in registers.
_REGISTER_BYTES = 64

#: Each call of a procedure has a frame, so that is kept smaller.
_CALL_FRAME_BYTES = 1 << 10

#: LLVM's time grows faster than a function's size. A body of more nests than the first is cut into runs of the second.
_MOST_NESTS, _RUN_LENGTH = 32, 12


@dataclass(frozen=True)
class Emitted:
    """An LLVM module, the faults that its entry's result refers to, and the statements whose routines it calls."""

    text: str
    faults: tuple[Fault, ...]
    externals: tuple[External, ...] = ()


def emit(function: Function, machine: Machine, symbol: str) -> Emitted:
    """A module that defines the function as the entry `symbol`."""
    if not re.fullmatch(r"[A-Za-z_][\w.]*", symbol, re.ASCII):
        raise UnsupportedError(f"{symbol!r} cannot be the name of a native function")
    module = Module(symbol, machine, function.mode)
    statements = _Statements(module)
    statements.bind_parameters(function.params)
    try:
        statements.body(function.body)
    except RecursionError:
        raise UnsupportedError("the code is nested too deeply", function.location) from None
    statements.writer.write("ret i32 0")
    module.define(f"i32 @{symbol}(ptr %slots, ptr %context)", statements.writer)
    return Emitted(module.text(), tuple(module.faults), tuple(module.externals))


class _Statements(Expressions):
    def __init__(self, module: Module, parent: _Statements | None = None) -> None:
        super().__init__(module, parent)
        self._block_ends: dict[str, str] = {}
        self._definitions: dict[str, Expr] = {}
        self._frame_bytes = 0
        self._on_stack: set[str] = set()
        self._scratch_depth: int = parent._scratch_depth if parent else 0
        #: The procedures around this function, and its own if it is one.
        self._callees: dict[str, Callee] = parent._callees if parent else {}
        self._callee: Callee | None = None
        self._may_use_threads = parent is None
        self._level: int = parent._level + 1 if parent else 0
        self._loops = 0  # written so far
        self._depth = 0  # of the loops that are open
        #: A bound on the statements run since the start of the present loop's body, bar those in loops that poll.
        self._work: float = 0

    def bind_parameters(self, params: tuple[Buffer | Var, ...]) -> None:
        writer = self.writer
        for position, param in enumerate(params):
            slot = writer.assign(f"getelementptr i64, ptr %slots, i64 {position}")
            if isinstance(param, Var):
                self.variables[param.name] = Pointer(writer, slot, param.dtype, self.module.alias_tag("slots")).load()
            else:
                region = ("buffer", param.name) if param.overlap is None else ("group", param.overlap)
                self._bind_buffer(param, writer.assign(f"load ptr, ptr {slot}"), self.module.alias_tag(*region))

    def body(self, body: Body) -> None:
        depth, pending = self._scratch_depth, self._outline_if_long(body)
        with self.scope():
            while pending:
                statement = pending.pop()
                self.forget_loads()
                self._work += 1
                if not isinstance(statement, Let | Allocate):
                    self._statement(statement)
                elif pending:
                    self.body((statement,))
                else:  # Long chains of bindings are common, and take no recursion.
                    if isinstance(statement, Let):
                        self._let(statement)
                    else:
                        self._allocate(statement)
                    pending = self._outline_if_long(statement.body)
        self.forget_loads()
        self._scratch_depth = depth

    def _outline_if_long(self, body: Body) -> list[Stmt]:
        """The statements still to be written, last first. A body of many nests is outlined here, in runs."""
        if self.parent or len(body) <= _MOST_NESTS or sum(bool(find(s, For)) for s in body) <= _MOST_NESTS:
            return list(reversed(body))
        for first in range(0, len(body), _RUN_LENGTH):
            self._outline_run(body[first : first + _RUN_LENGTH])
        return []

    def _outline_run(self, run: Body) -> None:
        """Outline these statements, unless they have a parallel loop or a jump, or use a local on the stack."""
        is_tied = any(isinstance(node, Exit) or isinstance(node, For) and node.parallel for node in walk(run))
        if is_tied or not self._on_stack.isdisjoint(buffer.name for buffer in free_buffers(run)):
            return self.body(run)
        inner = _Statements(self.module, self)
        inner._depth = self._depth
        inner.body(run)
        function, closure = self._outline(inner, "ptr %closure, ptr %context")
        self._return_if_failed(f"call i32 {function}(ptr {closure}, ptr %context) noinline")
        self.forget_loads()

    def _outline(self, inner: _Statements, parameters: str) -> tuple[str, str]:
        """Define the function that `inner` has written. Returns its name, and the closure to call it with."""
        name = f"@{self.module.symbol}.loop{len(self.module.definitions)}"
        inner.writer.write("ret i32 0")
        self.module.define(f"internal i32 {name}({parameters})", inner.writer)
        return name, self._closure(inner)

    def _closure(self, inner: _Statements) -> str:
        writer = self.writer
        closure = writer.assign_on_entry(f"alloca [{inner.closure_bytes} x i8], align 64")
        for offset, captured in inner.captures.items():
            cell = writer.assign(f"getelementptr i8, ptr {closure}, i64 {offset}")
            writer.write(f"store {captured}, ptr {cell}, align 8")
        self._work += inner._work
        self._loops += 1
        return closure

    def _statement(self, statement: Stmt) -> None:
        match statement:
            case Store():
                value = self.value(statement.value)
                self.address(statement.buffer, statement.indices).store(value)
            case VectorStore():
                value, pointer = self.value(statement.value), self.address(statement.buffer, statement.indices)
                if _is_blend(statement.value):
                    value = without_masked_store(pointer, value)
                store_vector(pointer, self.step(statement.step, is_masked=False), value, self.mask(statement.mask))
            case For():
                self._for(statement)
            case If(then=then, otherwise=otherwise):
                self.writer.either(
                    self.value(statement.condition), lambda: self.body(then), lambda: self.body(otherwise)
                )
            case Procedure():
                self._procedure(statement)
            case External(routine=Reentry(label=label, levels=levels)):
                self._return_if_failed(self._callees[label].call(self, levels))
            case While():
                self._while(statement)
            case Block():
                self._block(statement)
            case Exit():
                self.writer.leave(f"br label %{self._block_ends[statement.label]}")
            case Check():
                self.check(statement.condition, statement.fault)
            case External():
                self._external(statement)
            case Prefetch():
                pointer = self.address(statement.buffer, statement.indices) + self.value(statement.offset)
                arguments = (str(pointer), "i32 0", f"i32 {min(max(4 - statement.level, 0), 3)}", "i32 1")
                self.writer.write(self.writer.call("void", "llvm.prefetch.p0", arguments))
            case _:
                raise InternalError(f"the back end does not know {type(statement).__name__}")

    def _external(self, external: External) -> None:
        self.module.externals.append(external)
        if external.needs_python:
            self._return_if_failed(python_call(self, external))
        else:
            write_native_call(self, external)
        self._work += external.cycles.value if isinstance(external.cycles, Const) else inf

    def _procedure(self, procedure: Procedure) -> None:
        inner = _Statements(self.module, self)
        callee = inner._callee = Callee(procedure, inner)
        inner._callees = {**self._callees, procedure.label: callee}
        inner._may_use_threads, inner._frame_bytes = self._may_use_threads, _FRAME_BYTES - _CALL_FRAME_BYTES
        with self.scope():
            bind_limits(self, is_nested=bool(self._callees))
            callee.begin()
            inner._poll()
            inner.body(procedure.body)
            callee.define()
            self._return_if_failed(callee.call(self, 0, self._closure(inner)))

    def _let(self, statement: Let) -> None:
        self.variables[statement.var.name] = self.value(statement.value)
        self._definitions[statement.var.name] = statement.value

    def _block(self, block: Block) -> None:
        outer, end = self._block_ends, self.writer.label()
        self._block_ends = {**outer, block.label: end}
        self.body(block.body)
        self._block_ends = outer
        self.writer.jump(end)
        self.writer.begin(end)

    # Loops

    def _while(self, loop: While) -> None:
        writer, work = self.writer, self._work
        head, body, end = writer.label(), writer.label(), writer.label()
        writer.jump(head)
        writer.begin(head)
        writer.branch(self.value(loop.condition), body, end)
        writer.begin(body)
        self.body(loop.body)
        self._poll()
        writer.jump(head)
        writer.begin(end)
        self._work = work
        self._loops += 1

    def _for(self, loop: For) -> None:
        start, stop = self.value(loop.start), self.value(loop.stop)
        low, high = (start, stop) if loop.step > 0 else (stop, start)

        def run() -> None:
            # Counted without sign, the number of trips is right even where the bounds are 2^63 or more apart.
            trips = high - low if abs(loop.step) == 1 else (high - low - 1).binary("udiv", abs(loop.step)) + 1
            if loop.parallel and self._may_use_threads and not _has_effects(loop):
                self._parallel(loop, start, trips)
            else:
                self._serial(loop, start, trips)

        self.writer.either(low < high, run, lambda: None)

    def _serial(self, loop: For, start: Value, trips: Value) -> None:
        """A loop that is known to have at least one iteration."""
        if not needs_strips(loop, outermost=not self._depth):
            return self._write_loop(loop, start, trips, may_poll=True)
        with self.writer.repeat(start, trips) as strips:
            first, left = strips.values
            count = left.apply("umin", STRIP_LENGTH)
            self._write_loop(loop, first, count, may_poll=False)
            self._poll()
            left = left - count
            strips.again(left.ne(0), first + count * loop.step, left)

    def _write_loop(self, loop: For, start: Value, trips: Value, may_poll: bool) -> None:
        work, loops, subscripts = self._work, self._loops, len(self.subscripts)
        self._work = 1
        with self.scope(), self.writer.repeat(start, trips) as iteration:
            counter, left = iteration.values
            self.variables[loop.var.name] = counter
            self._depth += 1
            self.varying = _varying(loop)
            self.body(loop.body)
            self.varying = None
            self._depth -= 1
            polls, unpolled = plan_polling(
                loop, self._work, self.subscripts[subscripts:], self._definitions, innermost=loops == self._loops
            )
            if polls and may_poll:
                self._poll()
            left = left - 1
            iteration.again(left.ne(0), counter.binary("add", loop.step, " nsw"), left)
        self._work = work + unpolled
        self._loops += 1

    def _parallel(self, loop: For, start: Value, trips: Value) -> None:
        """Outline the loop as `i32 (ptr closure, ptr context, i64 first, i64 count)`, and hand it to the runtime.

        for i in range(a, b):  # parallel   =>   def part(closure, context, first, count):
            S(i)                                     for i in range(a + first, a + first + count):
                                                         S(i)
                                                 polyc_parallel(part, closure, context, b - a)
        """
        writer, inner = self.writer, _Statements(self.module, self)
        with self.scope():
            origin = self._hidden_variable(start)
            first, count = Value(inner.writer, "%first", INDEX), Value(inner.writer, "%count", INDEX)
            inner._serial(loop, inner.value(origin) + first * loop.step, count)
        name, closure = self._outline(inner, "ptr %closure, ptr %context, i64 %first, i64 %count")
        arguments = (f"ptr {name}", f"ptr {closure}", "ptr %context", trips)
        self._return_if_failed(writer.call("i32", "polyc_parallel", arguments, "nounwind"))

    def _poll(self) -> None:
        writer, tag = self.writer, self.module.alias_tag("context")
        flag = writer.assign_on_entry("load ptr, ptr %context")
        with writer.unless(writer.value(f"load volatile i32, ptr {flag}, {tag}", DType.INT32).eq(0)):
            self._return_if_failed(f"{writer.call('i32', 'polyc_attend', ['ptr %context'], 'cold nounwind')}, {tag}")

    def _return_if_failed(self, call: str) -> None:
        result = self.writer.value(call, DType.INT32)
        with self.writer.unless(result.eq(0)):
            self.writer.leave(f"ret {result}")

    # Local buffers

    def _allocate(self, statement: Allocate) -> None:
        buffer, writer = statement.buffer, self.writer
        buffer = replace(
            buffer,
            shape=tuple(map(self._snapshot, buffer.shape)),
            strides=buffer.strides and tuple(map(self._snapshot, buffer.strides)),
        )
        factors = (*_storage_extents(buffer), Const(buffer.dtype.size * buffer.lanes))
        constants = [max(int(factor.value), 0) for factor in factors if isinstance(factor, Const)]
        size, room = prod(constants), min(_STACK_BUFFER_BYTES, _FRAME_BYTES - self._frame_bytes)
        is_large = buffer.shape and size > max(room, _REGISTER_BYTES) and not _is_register_file(statement)
        if len(constants) < len(factors) or is_large:
            return self._allocate_scratch(statement, buffer, factors)
        self._frame_bytes += size
        self._on_stack.add(buffer.name)
        address = writer.assign_on_entry(f"alloca [{size} x i8], align {min(64, 1 << max(size - 1, 0).bit_length())}")
        self._bind_buffer(buffer, address, self.module.alias_tag("buffer", buffer.name))
        if not buffer.shape:  # "Unspecified" must not become LLVM's `undef`, on which it is an error to branch.
            self.buffers[buffer.name].pointer.store(writer.constant(0, buffer.dtype, buffer.lanes))

    def _allocate_scratch(self, statement: Allocate, buffer: Buffer, factors: tuple[Expr, ...]) -> None:
        writer, depth = self.writer, self._scratch_depth
        if depth == SCRATCH_DEPTH:
            raise UnsupportedError(f"more than {SCRATCH_DEPTH} temporary arrays are alive at once", statement.location)
        self._scratch_depth += 1
        size = writer.constant(1)
        for factor in factors:  # The product saturates, so that an overflow makes the allocation fail.
            arguments = (size, self.value(factor).at_least(0))
            pair = writer.assign(writer.call("{i64, i1}", "llvm.umul.with.overflow.i64", arguments))
            overflowed = writer.value(f"extractvalue {{i64, i1}} {pair}, 1", BOOL)
            size = overflowed.choose(-1, writer.value(f"extractvalue {{i64, i1}} {pair}, 0"))
        if self._callee and reentered(walk(statement)):  # An inner call would take the same scratch memory.
            address = self._callee.allocate(size)
        else:
            call = writer.call("align 64 ptr", "polyc_scratch", ("ptr %context", f"i64 {depth}", size), "nounwind")
            address = writer.assign(call)
        with writer.unless(writer.value(f"icmp ne ptr {address}, null", BOOL)):
            writer.leave(f"ret i32 {Status.MEMORY.value}")
        # Buffers at one depth take turns in the same memory.
        self._bind_buffer(buffer, address, self.module.alias_tag("scratch", depth))

    def _bind_buffer(self, buffer: Buffer, address: str, tag: str) -> None:
        strides = tuple(stride * buffer.lanes for stride in build.strides(buffer))
        self.buffers[buffer.name] = Storage(Pointer(self.writer, address, buffer.dtype, tag), strides)

    def _snapshot(self, extent: Expr) -> Expr:
        """An expression that keeps the value that `extent` has now."""
        return extent if is_pure(extent) else self._hidden_variable(self.value(extent))

    def _hidden_variable(self, value: Value) -> Var:
        name = f"\0{self.writer.name()}.{self._level}"
        self.variables[name] = value
        return Var(name, value.dtype)


def _storage_extents(buffer: Buffer) -> tuple[Expr, ...]:
    """Factors of the number of elements that a local buffer spans."""
    if buffer.strides is None:
        return buffer.shape
    return (build.offset(buffer, (build.maximum(extent - 1, 0) for extent in buffer.shape)) + 1,)


def _varying(loop: For) -> set[str] | None:
    """The variables that change from one iteration to the next, if it has no loop inside."""
    names = {loop.var.name}
    for node in walk(loop.body):
        if isinstance(node, For | While):
            return None
        if isinstance(node, Let):
            names.add(node.var.name)
    return names


def _has_effects(loop: For) -> bool:
    """Then it stays on the calling thread, which may hold a lock on their state."""
    return any(external.routine.effects for external in find(loop, External))


def _is_blend(value: Expr) -> bool:
    """Does it end by choosing, lane by lane, between two values?"""
    return isinstance(value, Op) and (
        value.name == "where" or value.dtype.is_float and value.name.endswith(("min", "max"))
    )


def _is_register_file(statement: Allocate) -> bool:
    """Is this a row of vectors, each only ever named by a constant? LLVM then keeps none of it in the frame."""
    buffer = statement.buffer
    uses = (node for node in walk(statement.body) if isinstance(node, Load | Store) and node.buffer == buffer)
    return buffer.lanes > 1 and len(buffer.shape) == 1 and all(isinstance(use.indices[0], Const) for use in uses)
