"""A `Procedure` as a function that calls itself: `i32 (ptr closure, ptr context, i64 room, inputs...)`.

`room` is the number of further levels that Python's recursion limit allows. The closure is filled once, by the first
call. It also holds the floor, which is the lowest address of the thread's stack at which a call may begin.
"""

from __future__ import annotations

from polyc.backend.expressions import Expressions, Storage
from polyc.backend.instructions.access import Pointer
from polyc.backend.writer import Value, Writer, type_name
from polyc.ir import INDEX, Buffer, Fault, Load, Status, Var, build
from polyc.ir.procedures import Procedure

_ROOM, _FLOOR = Var("\0room"), Var("\0floor")


class Callee:
    """The function for a procedure. `code` writes its body."""

    def __init__(self, procedure: Procedure, code: Expressions) -> None:
        self._procedure, self._code = procedure, code
        self.name = f"@{code.module.symbol}.procedure{next(code.module.procedures)}"
        self._inputs = [window.buffer for window in procedure.inputs if not window.buffer.shape]
        self._closure = Buffer(f"\0{self.name}", INDEX)
        self._blocks = 0

    def begin(self) -> None:
        """Bind the parameters, and fail if the call is too deep."""
        code, writer, location = self._code, self._code.writer, self._procedure.location
        code.variables[_ROOM.name] = Value(writer, "%room", INDEX)
        code.buffers[self._closure.name] = Storage(Pointer(writer, "%closure", INDEX, ""), ())
        for number, cell in enumerate(self._inputs):
            address = writer.assign_on_entry("alloca i64")
            pointer = Pointer(writer, address, cell.dtype, code.module.alias_tag("buffer", cell.name))
            pointer.store(Value(writer, f"%input{number}", cell.dtype))
            code.buffers[cell.name] = Storage(pointer, ())
        code.check(build.lt(0, _ROOM), Fault(Status.RECURSION, "maximum recursion depth exceeded", location))
        top = writer.assign(writer.call("ptr", "llvm.addressofreturnaddress.p0", ()))
        code.variables["\0top"] = writer.value(f"ptrtoint ptr {top} to i64")
        full = Fault(Status.RECURSION, "the recursion has filled this thread's stack", location)
        code.check(build.lt(_FLOOR, Var("\0top")), full)

    def allocate(self, size: Value) -> str:
        """The address of memory that belongs to this call alone, or null."""
        writer = self._code.writer
        slot = writer.assign(f"getelementptr ptr, ptr %blocks, i64 {self._blocks}")
        self._blocks += 1
        return writer.assign(writer.call("align 64 ptr", "polyc_renew_block", (f"ptr {slot}", size), "nounwind"))

    def define(self) -> None:
        """If the body takes memory, a function around it frees that, however the body ends."""
        module, body = self._code.module, self._code.writer
        inputs = (f"{type_name(cell.dtype)} %input{number}" for number, cell in enumerate(self._inputs))
        parameters = ", ".join(["ptr noalias readonly %closure", "ptr %context", "i64 %room", *inputs])
        body.write("ret i32 0")
        if not self._blocks:
            return module.define(f"internal i32 {self.name}({parameters})", body)
        module.define(f"internal i32 {self.name}.body({parameters}, ptr %blocks)", body)
        writer = Writer(module.machine, module.declarations)
        blocks = writer.assign(f"alloca [{self._blocks} x ptr]")
        writer.write(f"store [{self._blocks} x ptr] zeroinitializer, ptr {blocks}")
        status = writer.assign(f"call i32 {self.name}.body({parameters}, ptr {blocks})")
        writer.write(writer.call("void", "polyc_free_blocks", (f"ptr {blocks}", f"i64 {self._blocks}"), "nounwind"))
        writer.write(f"ret i32 {status}")
        module.define(f"internal i32 {self.name}({parameters})", writer)

    def call(self, caller: Expressions, levels: int, closure: str | None = None) -> str:
        """The text of a call, whose result is a status. Only the first call gives the closure."""
        closure = closure or caller.address(self._closure, ()).name
        values = [caller.value(_ROOM - levels), *(caller.value(Load(cell)) for cell in self._inputs)]
        return f"call i32 {self.name}(ptr {closure}, ptr %context, {', '.join(map(str, values))})"


def bind_limits(code: Expressions, is_nested: bool) -> None:
    """Before a first call. Even a nested one may run on another thread, which has another stack."""
    writer = code.writer
    code.variables[_FLOOR.name] = writer.value(writer.call("i64", "polyc_stack_floor", (), "nounwind"))
    if not is_nested:
        code.variables[_ROOM.name] = writer.value(writer.call("i64", "polyc_recursion_limit", (), "nounwind"))
