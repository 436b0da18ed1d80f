"""The Python exception for each way that a kernel can fail."""

from polyc.errors import PolycError, ShapeError
from polyc.ir.expr import Fault, Status
from polyc.ir.external.nodes import Raise
from polyc.source import NOWHERE

_EXCEPTIONS: dict[Status, tuple[type[BaseException], str]] = {
    Status.INDEX: (IndexError, "index out of range"),
    Status.ZERO_DIVISION: (ZeroDivisionError, "division by zero"),
    Status.SHAPE: (ShapeError, "shapes do not fit"),
    Status.VALUE: (ValueError, "invalid value"),
    Status.ASSERTION: (AssertionError, "assertion failed"),
    Status.OVERFLOW: (OverflowError, "integer out of range"),
    Status.MEMORY: (MemoryError, "cannot allocate a kernel's temporary arrays"),
    Status.CANCELLED: (KeyboardInterrupt, ""),
    Status.CPU: (PolycError, "this code needs instructions that this CPU lacks"),
    Status.UNBOUND: (UnboundLocalError, "a variable is read before it has a value"),
    Status.RECURSION: (RecursionError, "maximum recursion depth exceeded"),
}


def exception_for(fault: Fault | Status) -> BaseException:
    """The exception for a fault, or for a status that has no place in the source."""
    if isinstance(fault, Status):
        kind, message = _EXCEPTIONS[fault]
        return kind(message)
    if isinstance(fault, Raise):
        try:
            fault.routine.function()
        except BaseException as error:
            return error
    kind, _ = _EXCEPTIONS[fault.status]
    return kind(fault.message if fault.location == NOWHERE else f"{fault.message} ({fault.location})")
