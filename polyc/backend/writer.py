"""Writing the text of one LLVM function, with typed values. Every name in it is a number, never a user's word."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from polyc.hardware import Machine
from polyc.ir import BOOL, INDEX, DType

#: Follows a branch that almost always takes its first way.
LIKELY = ', !prof !{!"branch_weights", i32 100000, i32 1}'

SIGNED = {dtype.bits: dtype for dtype in DType if dtype.is_signed}
UNSIGNED = {dtype.bits: dtype for dtype in DType if dtype.kind == "u"}

# The 16-bit floats are held as their bits, so that LLVM never calls a support library to move one.
_ELEMENTS = {dtype: f"i{dtype.bits}" for dtype in DType} | {BOOL: "i1", DType.FLOAT32: "float", DType.FLOAT64: "double"}

_INSTRUCTIONS = {
    "f": {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"},
    "i": {"div": "sdiv", "rem": "srem", "shr": "ashr"},
    "u": {"div": "udiv", "rem": "urem", "shr": "lshr"},
    "b": {},
}


def type_name(dtype: DType, lanes: int = 1) -> str:
    return _ELEMENTS[dtype] if lanes == 1 else f"<{lanes} x {_ELEMENTS[dtype]}>"


def _binary(name: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        return self.like(other).binary(name, self) if reflected else self.binary(name, other)

    return method


def _comparison(relation: str) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        if self.dtype.is_float:
            return self.compare("une" if relation == "ne" else f"o{relation}", other)
        sign = "" if relation in ("eq", "ne") else "s" if self.dtype.is_signed else "u"
        return self.compare(sign + relation, other)

    return method


class Value:
    """A scalar or a vector. Each operator writes one plain instruction; `known` is its number, if it is a constant."""

    __slots__ = ("dtype", "known", "lanes", "name", "type", "writer")

    def __init__(self, writer: Writer, name: str, dtype: DType, lanes: int = 1, known: float | None = None) -> None:
        self.writer = writer
        self.name = name
        self.dtype = dtype
        self.lanes = lanes
        self.known = known
        self.type = type_name(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __mod__, __lshift__, __rshift__ = _binary("rem"), _binary("shl"), _binary("shr")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lt__, __le__, __gt__, __ge__ = _comparison("lt"), _comparison("le"), _comparison("gt"), _comparison("ge")
    eq, ne = _comparison("eq"), _comparison("ne")

    def __neg__(self) -> Value:
        return self.derive(f"fneg {self}") if self.dtype.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.is_signed:
            return self.writer.intrinsic("abs", self, self.writer.constant(False, BOOL))
        return self.apply("fabs") if self.dtype.is_float else self

    def like(self, other: Value | float) -> Value:
        """`other` itself, or that number with the type of this value."""
        return other if isinstance(other, Value) else self.writer.constant(other, self.dtype, self.lanes)

    def derive(self, instruction: str, dtype: DType | None = None, lanes: int | None = None) -> Value:
        return Value(self.writer, self.writer.assign(instruction), dtype or self.dtype, lanes or self.lanes)

    def binary(self, name: str, other: Value | float, flags: str = "") -> Value:
        return self.derive(f"{_INSTRUCTIONS[self.dtype.kind].get(name, name)}{flags} {self}, {self.like(other).name}")

    def compare(self, predicate: str, other: Value | float) -> Value:
        return self.derive(
            f"{'f' if self.dtype.is_float else 'i'}cmp {predicate} {self}, {self.like(other).name}", BOOL
        )

    def apply(self, intrinsic: str, *others: Value | float) -> Value:
        return self.writer.intrinsic(intrinsic, self, *map(self.like, others))

    def fma(self, factor: Value | float, addend: Value | float) -> Value:
        return self.apply("fma", factor, addend)

    def is_nan(self) -> Value:
        return self.compare("uno", self)

    def at_most(self, bound: Value | float) -> Value:
        """The lesser of the two, or this value if either is NaN."""
        return (self > bound).choose(bound, self)

    def at_least(self, bound: Value | float) -> Value:
        return (self < bound).choose(bound, self)

    def choose(self, then: Value | float, otherwise: Value | float) -> Value:
        """By this condition. At least one arm is a Value."""
        model: Any = then if isinstance(then, Value) else otherwise
        return model.derive(f"select {self}, {model.like(then)}, {model.like(otherwise)}")

    def convert(self, instruction: str, dtype: DType) -> Value:
        target = type_name(dtype, self.lanes)
        if target == self.type:
            return Value(self.writer, self.name, dtype, self.lanes)
        return self.derive(f"{instruction} {self} to {target}", dtype)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type."""
        return self.convert("bitcast", dtype)

    def bits(self) -> Value:
        return self.view(SIGNED[self.dtype.bits])

    def resize(self, dtype: DType) -> Value:
        """An integer or a bool as another integer type, wrapping."""
        return self.convert(
            "trunc" if dtype.bits < self.dtype.bits else "sext" if self.dtype.is_signed else "zext", dtype
        )

    def lane(self, position: int) -> Value:
        return self if self.lanes == 1 else self.derive(f"extractelement {self}, i32 {position}", lanes=1)

    def shuffle(self, picks: Sequence[int | None], other: Value | None = None) -> Value:
        """Lanes of this value followed by `other`, which has the same type. A lane picked as None must not be used."""
        if list(picks) == list(range(self.lanes)):
            return self
        if len(picks) == 1:
            source, position = divmod(picks[0] or 0, self.lanes)
            return (other if source and other else self).lane(position)
        mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
        second = other or f"{self.type} poison"
        return self.derive(f"shufflevector {self}, {second}, <{len(picks)} x i32> <{mask}>", lanes=len(picks))

    def broadcast(self, lanes: int) -> Value:
        if lanes == self.lanes:
            return self
        if self.known is not None:
            return self.writer.constant(self.known, self.dtype, lanes)
        vector = type_name(self.dtype, lanes)
        first = self.writer.assign(f"insertelement {vector} poison, {self}, i32 0")
        return self.derive(
            f"shufflevector {vector} {first}, {vector} poison, <{lanes} x i32> zeroinitializer", lanes=lanes
        )

    def any(self) -> Value:
        return self._test_mask("ne", 0)

    def all(self) -> Value:
        return self._test_mask("eq", -1)

    def _test_mask(self, relation: str, bits: int) -> Value:
        if self.lanes == 1:
            return self
        packed = self.writer.assign(f"bitcast {self} to i{self.lanes}")
        return self.derive(f"icmp {relation} i{self.lanes} {packed}, {bits}", lanes=1)


class Writer:
    """The blocks of one function. `declarations` belongs to the module, and maps each global name to its line."""

    def __init__(self, machine: Machine, declarations: dict[str, str]) -> None:
        self.machine = machine
        self.declarations = declarations
        self.block = "start"
        self._numbers = count()
        self._prologue: list[str] = []
        self._lines: list[str] = []

    def text(self, header: str) -> str:
        return "\n".join([f"{header} {{", *self._prologue, "br label %start", "start:", *self._lines, "}"])

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def write(self, instruction: str) -> int:
        """Returns the line's number, for `amend`."""
        self._lines.append(instruction)
        return len(self._lines) - 1

    def amend(self, line: int, ending: str) -> None:
        self._lines[line] += ending

    def assign(self, instruction: str) -> str:
        name = self.name()
        self._lines.append(f"{name} = {instruction}")
        return name

    def assign_on_entry(self, instruction: str) -> str:
        name = self.name()
        self._prologue.append(f"{name} = {instruction}")
        return name

    def value(self, instruction: str, dtype: DType = INDEX, lanes: int = 1) -> Value:
        return Value(self, self.assign(instruction), dtype, lanes)

    def constant(self, number: float, dtype: DType = INDEX, lanes: int = 1) -> Value:
        number = dtype.normalize(number)
        literal = _literal(number, dtype)
        return Value(self, literal if lanes == 1 else f"splat ({_ELEMENTS[dtype]} {literal})", dtype, lanes, number)

    def constants(self, numbers: Sequence[float], dtype: DType) -> Value:
        elements = [self.constant(number, dtype) for number in numbers]
        return (
            elements[0]
            if len(elements) == 1
            else Value(self, f"<{', '.join(map(str, elements))}>", dtype, len(numbers))
        )

    def vector(self, elements: Sequence[Value]) -> Value:
        if len(elements) == 1:
            return elements[0]
        result = Value(self, "poison", elements[0].dtype, len(elements))
        for position, element in enumerate(elements):
            result = result.derive(f"insertelement {result}, {element}, i32 {position}")
        return result

    def call(self, result: str, function: str, arguments: Sequence[Value | str], attributes: str = "") -> str:
        """The text of a call, whose function is hereby declared. An argument is a Value, or a type and a name."""
        if function not in self.declarations:
            types = (each.type if isinstance(each, Value) else each.rpartition(" ")[0] for each in arguments)
            self.declarations[function] = f"declare {result} @{function}({', '.join(types)}) {attributes}"
        return f"call {result} @{function}({', '.join(map(str, arguments))})"

    def intrinsic(self, name: str, first: Value, *others: Value) -> Value:
        return first.derive(self.call(first.type, f"llvm.{name}.{mangled(first.dtype, first.lanes)}", (first, *others)))

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def jump(self, label: str) -> None:
        self._lines.append(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str, hint: str = "") -> None:
        self._lines.append(f"br {condition}, label %{then}, label %{otherwise}{hint}")

    def either(self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any], hint: str = "") -> Any:
        """Write two arms, and join the values that they return, if any."""
        labels, end, arms = (self.label(), self.label()), self.label(), []
        self.branch(condition, *labels, hint)
        for label, arm in zip(labels, (then, otherwise)):
            self.begin(label)
            arms.append((arm(), self.block))
            self.jump(end)
        self.begin(end)
        first = arms[0][0]
        if not isinstance(first, Value):
            return None
        return first.derive(f"phi {first.type} " + ", ".join(f"[{value.name}, %{block}]" for value, block in arms))

    @contextmanager
    def unless(self, expected: Value) -> Iterator[None]:
        """Write code for the rare case that `expected` is false."""
        rare, end = self.label(), self.label()
        self.branch(expected, end, rare, LIKELY)
        self.begin(rare)
        yield
        self.jump(end)
        self.begin(end)

    def leave(self, terminator: str) -> None:
        """End the block. Whatever is written next is unreachable."""
        self.write(terminator)
        self.begin(self.label())

    @contextmanager
    def repeat(self, *initial: Value) -> Iterator[Loop]:
        """A loop that runs at least once. Its body must end with `Loop.again`."""
        before, head = self.block, self.label()
        self.jump(head)
        self.begin(head)
        first_line = len(self._lines)
        yield Loop(
            self, head, first_line, [each.derive(f"phi {each.type} [{each.name}, %{before}]") for each in initial]
        )


class Loop:
    """The `values` that one round hands to the next."""

    def __init__(self, writer: Writer, head: str, first_line: int, values: list[Value]) -> None:
        self.values = values
        self._writer, self._head, self._first_line = writer, head, first_line

    def again(self, condition: Value, *following: Value) -> None:
        writer = self._writer
        for line, value in enumerate(following, self._first_line):
            writer.amend(line, f", [{value.name}, %{writer.block}]")
        end = writer.label()
        writer.branch(condition, self._head, end)
        writer.begin(end)


def mangled(dtype: DType, lanes: int) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    element = f"f{dtype.bits}" if dtype.is_float and not dtype.is_storage_only else _ELEMENTS[dtype]
    return element if lanes == 1 else f"v{lanes}{element}"


def _literal(number: float, dtype: DType) -> str:
    if dtype is BOOL:
        return "true" if number else "false"
    if dtype.is_storage_only:
        return str(np.array(number, dtype.numpy).view(np.int16))
    if dtype.is_float:
        return f"0x{struct.pack('>d', number).hex()}"
    return str(SIGNED[dtype.bits].normalize(number))
