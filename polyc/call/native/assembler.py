"""Writing programs for the native dispatcher, with integer expressions of the loop IR for their arithmetic."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any

from polyc.backend import dispatcher
from polyc.backend.dispatcher import Bytecode, Opcode
from polyc.ir import BOOL, INDEX, Const, DType, Expr, Op, Select, Var, build
from polyc.ir.analysis.bounds import value_range
from polyc.ir.external.c_api import address_of
from polyc.ir.traversal import free_vars

Operand = Expr | int

_DIRECT = {name: Opcode[name.upper()] for name in "add sub mul and or xor min max eq lt le where".split()}


class NotExpressible(Exception):
    """The dispatcher cannot do this, so the call is left to Python."""


class Assembler:
    """Each value is computed once, when an instruction first needs it."""

    def __init__(self) -> None:
        self._instructions = array("i")
        self._initial = array("q", [0] * 4)
        self._registers: dict[Expr, int] = {}
        self._deferred: dict[Expr, tuple[Expr, int]] = {}
        self._objects: list[Any] = []
        self._created = 0
        self._base, self.arguments, self.count, self.keywords = map(
            self._variable, (dispatcher.REGISTERS, dispatcher.ARGUMENTS, dispatcher.COUNT, dispatcher.KEYWORDS)
        )

    def emit(self, opcode: Opcode, *operands: Operand, into: int | None = None) -> Var:
        registers = [self._register(build.index(operand)) for operand in operands]
        target = self._allocate() if into is None else into
        self._instructions.extend([opcode, target, *registers, *[0] * (5 - len(registers))])
        self._created += opcode in (Opcode.CREATE, Opcode.FLOAT)
        return self._variable(target)

    def load(self, address: Expr, offset: int) -> Var:
        return self.emit(Opcode.LOAD, address, offset)

    def load_if_needed(self, address: Expr, offset: int) -> Var:
        """A load that is made when an instruction first needs its value, if one ever does."""
        var = Var(f"%deferred{len(self._deferred)}")
        self._deferred[var] = address, offset
        return var

    def field(self, address: Expr, field: Any) -> Var:
        """A field of a `ctypes.Structure`, of 32 or 64 bits."""
        return self.emit(Opcode.LOAD if field.size == 8 else Opcode.LOAD32, address, field.offset)

    def call(self, function: str, *arguments: Operand) -> Var:
        return self.emit(Opcode.CALL, address_of(function), *arguments)

    def create(self, function: str, *arguments: Operand) -> Var:
        words = self.memory([*arguments, *[0] * (8 - len(arguments))])
        return self.emit(Opcode.CREATE, address_of(function), words)

    def require(self, condition: Expr) -> None:
        if isinstance(condition, Op) and condition.name == "and":
            for part in condition.args:
                self.require(part)
        elif isinstance(condition, Op) and condition.name == "eq":
            self.emit(Opcode.REQUIRE, *condition.args, into=0)
        elif condition != build.TRUE:
            self.emit(Opcode.REQUIRE, condition, 1, into=0)

    def require_equal(self, first: Operand, second: Operand) -> None:
        self.require(build.eq(first, second))

    def give(self, reference: Expr) -> Expr:
        """A new reference to an object, for a function that takes it over."""
        self.call("Py_IncRef", reference)
        return reference

    def widened(self, address: Expr, offset: int, dtype: DType) -> Expr:
        """The bits of a number in memory, extended by their sign or with zeros. At least 32 bits are read."""
        if dtype.size == 8:
            return self.load(address, offset)
        word = self.emit(Opcode.LOAD32, address, offset)
        if not dtype.is_signed:
            return word & (1 << dtype.bits) - 1
        return self.emit(Opcode.SHR, self.emit(Opcode.SHL, word, 64 - dtype.bits), 64 - dtype.bits)

    def reference(self, value: Any) -> Const:
        """The address of a Python object, which the program keeps alive."""
        self._objects.append(value)
        return Const(id(value))

    def define(self, var: Var, value: Expr) -> None:
        self._registers[var] = self._register(value)

    def memory(self, values: Sequence[Operand]) -> Expr:
        """The address of consecutive 64-bit words with these values."""
        words = [build.index(value) for value in values]
        registers = [self._allocate(int(word.value) if isinstance(word, Const) else 0) for word in words]
        for register, word in zip(registers, words):
            if not isinstance(word, Const):
                self.emit(Opcode.ADD, word, 0, into=register)
        return self._base + 8 * (registers[0] if registers else 0)

    def finish(self, result: Expr) -> Bytecode:
        self.emit(Opcode.RETURN, result, into=0)
        if len(self._initial) > dispatcher.MOST_REGISTERS or self._created > dispatcher.MOST_OBJECTS:
            raise NotExpressible
        return Bytecode(self._instructions.tobytes(), self._initial.tobytes(), self._objects)

    def _allocate(self, value: int = 0) -> int:
        self._initial.append(value)
        return len(self._initial) - 1

    def _variable(self, register: int) -> Var:
        var = Var(f"%{register}")
        self._registers[var] = register
        return var

    def _register(self, expr: Expr) -> int:
        if expr not in self._registers:
            if isinstance(expr, Const) and not expr.dtype.is_float:
                self._registers[expr] = self._allocate(int(INDEX.normalize(expr.value)))
            else:
                self._registers[expr] = self._register(self._compute(expr))
        return self._registers[expr]

    def _compute(self, expr: Expr) -> Expr:
        """Registers hold every integer widened to 64 bits, and the arithmetic is that of int64."""
        if expr in self._deferred:
            return self.load(*self._deferred[expr])
        if isinstance(expr, Select):
            return self.emit(Opcode.WHERE, expr.condition, expr.then, expr.otherwise)
        if not isinstance(expr, Op) or expr.dtype not in (INDEX, BOOL):
            raise NotExpressible
        first, last = expr.args[0], expr.args[-1]
        if last.dtype.is_float or last.dtype is DType.UINT64:
            raise NotExpressible
        match expr.name:
            case name if name in _DIRECT:
                return self.emit(_DIRECT[name], *expr.args)
            case "cast" if expr.dtype is INDEX:
                return first
            case "ne":
                return ~Op("eq", expr.args, BOOL)
            case "not":
                return self.emit(Opcode.XOR, first, 1 if expr.dtype is BOOL else -1)
            case "neg":
                return self.emit(Opcode.SUB, 0, first)
            case "abs":
                return self.emit(Opcode.MAX, first, -first)
            case "floordiv" | "mod" if value_range(last)[0] > 0:
                quotient = self.emit(Opcode.FLOORDIV, first, last)
                return quotient if expr.name == "floordiv" else first - quotient * last
        raise NotExpressible


def is_expressible(expr: Expr) -> bool:
    """Can the dispatcher compute this from its variables?"""
    trial = Assembler()
    try:
        for var in free_vars(expr):
            trial.define(var, trial.count)
        trial.finish(expr)
    except NotExpressible:
        return False
    return True
