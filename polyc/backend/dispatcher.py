"""A Python callable in native code, which checks a call's arguments and runs a kernel in a fraction of a microsecond.

It is one small register machine, compiled once. Each kind of call is a straight-line program for it, which costs no
LLVM time to make. The callable tries its programs in turn, and hands a call that none accepts to a Python function.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from enum import IntEnum, auto
from typing import Any, NamedTuple

from polyc.backend import codegen, loader
from polyc.hardware import Machine

MOST_REGISTERS = 4096
MOST_OBJECTS = 256

#: What the first registers hold at the start: the address of the registers, and the arguments of a vectorcall.
REGISTERS, ARGUMENTS, COUNT, KEYWORDS = range(4)

_SYMBOL = "polyc_dispatch"
_METH_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02


class Opcode(IntEnum):
    """An instruction is seven 32-bit numbers: its opcode, the register that it sets, and those of operands a to e."""

    ADD = 0
    SUB = auto()
    MUL = auto()
    #: For b > 0.
    FLOORDIV = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()
    SHR = auto()
    MIN = auto()
    MAX = auto()
    EQ = auto()
    LT = auto()
    LE = auto()
    WHERE = auto()
    #: The 64 or 32 bits at the address a + b.
    LOAD = auto()
    LOAD32 = auto()
    #: The C function a(b, c, d, e).
    CALL = auto()
    #: The identity of the new reference r that a(b, c) returns, or, if d is not 0, of the borrowed one that d(r)
    #: returns. It is 0 if either raises.
    PROBE = auto()
    #: Go on to the next program unless a == b. It comes before any instruction that follows here.
    REQUIRE = auto()
    #: The new reference that a returns for the eight words at b, held until the end. If a raises, so does the call.
    CREATE = auto()
    #: The same, for the Python float with the bits a.
    FLOAT = auto()
    #: Unless the kernel's result a is 0, raise: by calling the Python function b on it, if no exception is set yet.
    CHECK = auto()
    RETURN = auto()


class Bytecode(NamedTuple):
    """`registers` has their first values. `objects` keeps alive whatever they point to."""

    instructions: bytes
    registers: bytes
    objects: Any


class _MethodDefinition(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


class Dispatcher:
    """The loaded register machine. It stays for good, since Python frees a builtin function by reading it."""

    def __init__(self, image: bytes) -> None:
        self._library = loader.link(image, [_SYMBOL])
        self._definition = _MethodDefinition(b"kernel", self._library[_SYMBOL], _METH_FASTCALL_WITH_KEYWORDS, None)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    @staticmethod
    def compile(machine: Machine) -> bytes:
        return codegen.compile_text([_text()], machine, exports=[_SYMBOL])

    def callable(self, table: list[Any]) -> Callable[..., Any]:
        """`table` holds the Python function to fall back on, and then the programs. It may change at any time."""
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        return signature(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(self._definition), table, None)


def _compare(predicate: str) -> str:
    return f"%@.holds = icmp {predicate} i64 %a, %b\n  %@.value = zext i1 %@.holds to i64"


def _operand(name: str, field: int) -> str:
    return f"""%{name}.field = getelementptr i32, ptr %pc, i64 {field}
  %{name}.number = load i32, ptr %{name}.field
  %{name}.register = getelementptr i64, ptr %registers, i32 %{name}.number
  %{name} = load i64, ptr %{name}.register"""


def _call() -> str:
    # In every C calling convention that polyc runs on, a function ignores integer arguments beyond its own.
    operands = "\n  ".join(_operand(f"@.{name}", field) for field, name in enumerate("cde", 4))
    return f"{operands}\n  %@.value = call i64 %a.pointer(i64 %b, i64 %@.c, i64 %@.d, i64 %@.e)"


def _call_with_words() -> str:
    lines = ["%@.address = inttoptr i64 %b to ptr", "%@.words = load [8 x i64], ptr %@.address"]
    lines += [f"%@.{word} = extractvalue [8 x i64] %@.words, {word}" for word in range(8)]
    lines += [f"%@.value = call i64 %a.pointer({', '.join(f'i64 %@.{word}' for word in range(8))})"]
    return "\n  ".join(lines)


def _text() -> str:
    """The LLVM text. In the body of an opcode, `@` after `%` stands for its name."""
    address = "%@.address = getelementptr i8, ptr %a.pointer, i64 %b\n  "
    plain = {"ADD": "add", "SUB": "sub", "MUL": "mul", "AND": "and", "OR": "or", "XOR": "xor", "SHL": "shl"}
    values = {
        **{name: f"%@.value = {operation} i64 %a, %b" for name, operation in (plain | {"SHR": "ashr"}).items()},
        **{name: _compare(predicate) for name, predicate in (("EQ", "eq"), ("LT", "slt"), ("LE", "sle"))},
        "MIN": "%@.value = call i64 @llvm.smin.i64(i64 %a, i64 %b)",
        "MAX": "%@.value = call i64 @llvm.smax.i64(i64 %a, i64 %b)",
        "FLOORDIV": "%@.quotient = sdiv i64 %a, %b\n  %@.rest = srem i64 %a, %b\n"
        "  %@.sign = ashr i64 %@.rest, 63\n  %@.value = add i64 %@.quotient, %@.sign",
        "WHERE": _operand("@.c", 4)
        + "\n  %@.holds = icmp ne i64 %a, 0\n  %@.value = select i1 %@.holds, i64 %b, i64 %@.c",
        "LOAD": address + "%@.value = load i64, ptr %@.address, align 1",
        "LOAD32": address + "%@.narrow = load i32, ptr %@.address, align 1\n  %@.value = sext i32 %@.narrow to i64",
        "CALL": _call(),
        "PROBE": f"{_operand('@.c', 4)}\n  {_operand('@.d', 5)}\n"
        "  %@.value = call i64 @probe(ptr %a.pointer, i64 %b, i64 %@.c, i64 %@.d)",
    }
    objects = {
        "CREATE": _call_with_words(),
        "FLOAT": "%@.bits = bitcast i64 %a to double\n  %@.value = call i64 @PyFloat_FromDouble(double %@.bits)",
    }
    blocks = [
        f"{name}:\n  {body}\n  store i64 %@.value, ptr %target\n  br label %{successor}".replace("%@", f"%{name}")
        for bodies, successor in ((values, "step"), (objects, "hold"))
        for name, body in bodies.items()
    ]
    return _TEMPLATE.format(
        symbol=_SYMBOL,
        most_registers=MOST_REGISTERS,
        most_objects=MOST_OBJECTS,
        first_operands="\n  ".join((_operand("a", 2), _operand("b", 3))),
        cases=" ".join(f"i32 {opcode.value}, label %{opcode.name}" for opcode in Opcode),
        blocks="\n".join(blocks),
    )


_TEMPLATE = """
declare i64 @PyList_Size(ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare i64 @PyBytes_Size(ptr)
declare i64 @PyFloat_FromDouble(double)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyErr_Occurred()
declare void @PyErr_Clear()
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

define internal i64 @probe(ptr %getter, i64 %owner, i64 %key, i64 %accessor) {{
  %object = call ptr %getter(i64 %owner, i64 %key)
  %raised = icmp eq ptr %object, null
  br i1 %raised, label %clear, label %found
found:
  %is_whole = icmp eq i64 %accessor, 0
  br i1 %is_whole, label %release, label %access
access:
  %accessor.pointer = inttoptr i64 %accessor to ptr
  %part = call ptr %accessor.pointer(ptr %object)
  br label %release
release:
  %result = phi ptr [%object, %found], [%part, %access]
  call void @Py_DecRef(ptr %object)
  %identity = ptrtoint ptr %result to i64
  %refused = icmp eq i64 %identity, 0
  br i1 %refused, label %clear, label %done
done:
  ret i64 %identity
clear:
  call void @PyErr_Clear()
  ret i64 0
}}

define ptr @{symbol}(ptr %table, ptr %arguments, i64 %count, ptr %keywords) {{
entry:
  %registers = alloca [{most_registers} x i64], align 16
  %objects = alloca [{most_objects} x ptr]
  %held = alloca i64
  %cursor = alloca ptr
  store i64 0, ptr %held
  br label %choose
choose:
  %position = phi i64 [1, %entry], [%following, %miss]
  %following = add i64 %position, 1
  %length = call i64 @PyList_Size(ptr %table)
  %remains = icmp slt i64 %position, %length
  br i1 %remains, label %start, label %fall_back
fall_back:
  %fallback = call ptr @PyList_GetItem(ptr %table, i64 0)
  %answer = call ptr @PyObject_Vectorcall(ptr %fallback, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %answer
start:
  ; Another thread may drop the program from the table while its kernel runs.
  %program = call ptr @PyList_GetItem(ptr %table, i64 %position)
  call void @Py_IncRef(ptr %program)
  %instructions = call ptr @PyTuple_GetItem(ptr %program, i64 0)
  %first = call ptr @PyBytes_AsString(ptr %instructions)
  store ptr %first, ptr %cursor
  %initial = call ptr @PyTuple_GetItem(ptr %program, i64 1)
  %initial.data = call ptr @PyBytes_AsString(ptr %initial)
  %initial.size = call i64 @PyBytes_Size(ptr %initial)
  call void @llvm.memcpy.p0.p0.i64(ptr %registers, ptr %initial.data, i64 %initial.size, i1 false)
  store ptr %registers, ptr %registers
  %register.1 = getelementptr i64, ptr %registers, i64 1
  store ptr %arguments, ptr %register.1
  %register.2 = getelementptr i64, ptr %registers, i64 2
  store i64 %count, ptr %register.2
  %register.3 = getelementptr i64, ptr %registers, i64 3
  store ptr %keywords, ptr %register.3
  br label %step
step:
  %pc = load ptr, ptr %cursor
  %next = getelementptr i32, ptr %pc, i64 7
  store ptr %next, ptr %cursor
  %opcode = load i32, ptr %pc
  {first_operands}
  %target.field = getelementptr i32, ptr %pc, i64 1
  %target.number = load i32, ptr %target.field
  %target = getelementptr i64, ptr %registers, i32 %target.number
  %a.pointer = inttoptr i64 %a to ptr
  switch i32 %opcode, label %miss [{cases}]
{blocks}
REQUIRE:
  %equal = icmp eq i64 %a, %b
  br i1 %equal, label %step, label %miss
miss:
  call void @Py_DecRef(ptr %program)
  br label %choose
hold:
  %object = load ptr, ptr %target
  %number = load i64, ptr %held
  %place = getelementptr ptr, ptr %objects, i64 %number
  store ptr %object, ptr %place
  %more = add i64 %number, 1
  store i64 %more, ptr %held
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %finish, label %step
CHECK:
  %status = and i64 %a, 4294967295
  %fine = icmp eq i64 %status, 0
  br i1 %fine, label %step, label %faulted
faulted:
  %pending = call ptr @PyErr_Occurred()
  %silent = icmp eq ptr %pending, null
  br i1 %silent, label %raise, label %finish
raise:
  %raiser = inttoptr i64 %b to ptr
  %boxed = call ptr @PyLong_FromLongLong(i64 %status)
  %nothing = call ptr @PyObject_CallOneArg(ptr %raiser, ptr %boxed)
  call void @Py_DecRef(ptr %boxed)
  br label %finish
RETURN:
  call void @Py_IncRef(ptr %a.pointer)
  br label %finish
finish:
  %result = phi ptr [%a.pointer, %RETURN], [null, %hold], [null, %faulted], [null, %raise]
  br label %drain
drain:
  %left = load i64, ptr %held
  %empty = icmp eq i64 %left, 0
  br i1 %empty, label %leave, label %release
release:
  %last = sub i64 %left, 1
  store i64 %last, ptr %held
  %last.place = getelementptr ptr, ptr %objects, i64 %last
  %last.object = load ptr, ptr %last.place
  call void @Py_DecRef(ptr %last.object)
  br label %drain
leave:
  call void @Py_DecRef(ptr %program)
  ret ptr %result
}}
"""
