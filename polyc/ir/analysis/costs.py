"""What each element operation costs on a typical core. Every choice that weighs arithmetic reads this table."""

from typing import NamedTuple

from polyc.ir.operations import MATH_FUNCTIONS


class Cost(NamedTuple):
    """`slots` is the issue slots taken (an addition takes one), and `latency` the cycles until the result is ready."""

    slots: float
    latency: float


#: An addition, multiplication, comparison or the like. Integer ones have more ports to run on.
SIMPLE = Cost(1.0, 3.5)
SIMPLE_INTEGER = Cost(0.6, 1.0)
#: A function such as `exp`, which is a polynomial of about one instruction for each slot, or a call.
LIBRARY_FUNCTION = Cost(30.0, 60.0)

#: The operations that are not simple.
COSTS: dict[str, Cost] = {
    **dict.fromkeys((*MATH_FUNCTIONS, "pow", "atan2", "hypot"), LIBRARY_FUNCTION),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), Cost(1.0, 4.0)),
    **dict.fromkeys(("floordiv", "mod", "truncdiv", "rem"), Cost(8.0, 16.0)),
    "div": Cost(9.0, 13.0),
    "sqrt": Cost(16.0, 20.0),
}


def slots(operation: str) -> int:
    """The cost of an operation as a number of additions."""
    return int(COSTS.get(operation, SIMPLE).slots)


def instructions(operation: str) -> int:
    """The size of an operation's code. A division is slow, but is one instruction."""
    return slots(operation) if COSTS.get(operation) is LIBRARY_FUNCTION else 1
