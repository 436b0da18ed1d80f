"""Where to poll for an interrupt, such as Ctrl-C: in the loops that could otherwise run for long without one.

    for t in range(steps):   =>   for t in range(steps):
        for i in range(n):            for i in range(n):  # ends within one pass over x
            x[i] += 1                     x[i] += 1
                                      poll

An innermost loop that may be long is strip-mined, so that the test stays out of its body.

    for i in range(n):   =>   for first in range(0, n, STRIP_LENGTH):
        s += f(i)                 for i in range(first, min(first + STRIP_LENGTH, n)):
                                      s += f(i)
                                  poll
"""

from collections.abc import Iterable, Mapping
from math import inf

from polyc.ir import Const, Expr, For, Guard, Op, Select, Var, While
from polyc.ir.analysis.bounds import Scope
from polyc.ir.traversal import walk

#: So many statements take some tens of milliseconds.
_WORK_BETWEEN_POLLS = 1 << 26

#: The trip count assumed for a loop of unknown length that indexes an array. Two such in a nest are worth a poll.
_ARRAY_LENGTH = 1 << 14

STRIP_LENGTH = 1 << 14

_GROWING_OPERATIONS = ("add", "sub", "mul", "neg", "floordiv", "truncdiv", "shr", "cast")


def needs_strips(loop: For, outermost: bool) -> bool:
    """Is this an innermost loop that may be so long that it should poll after each `STRIP_LENGTH` iterations?"""
    trips = _most_trips(loop)
    long = outermost if trips == inf else trips > 16 * STRIP_LENGTH
    return long and not any(isinstance(node, For | While) for node in walk(loop.body))


def plan_polling(
    loop: For, body_work: float, subscripts: Iterable[Expr], definitions: Mapping[str, Expr], innermost: bool
) -> tuple[bool, float]:
    """Whether each iteration of the loop should poll, and how much work the whole loop may do without polling."""
    trips = _most_trips(loop)
    # An innermost loop over an array ends within one pass through memory, and a poll would slow it.
    if (innermost or trips == inf) and _indexes_an_array(loop.var, subscripts, definitions):
        if innermost:
            return False, body_work * (_ARRAY_LENGTH if trips == inf else trips)
        trips = _ARRAY_LENGTH
    if trips * body_work > _WORK_BETWEEN_POLLS:
        return True, 1
    return False, trips * body_work


def _most_trips(loop: For) -> float:
    trips = Scope().most_trips(loop)
    return trips.value if isinstance(trips, Const) else inf


def _indexes_an_array(counter: Var, subscripts: Iterable[Expr], definitions: Mapping[str, Expr]) -> bool:
    """Does some subscript grow with the counter, so that the size of an array bounds the loop?"""
    pending, seen = list(subscripts), set()
    while pending:
        expr = pending.pop()
        if expr == counter:
            return True
        if isinstance(expr, Const) or expr in seen:
            continue
        seen.add(expr)
        if isinstance(expr, Var) and expr.name in definitions:
            pending.append(definitions[expr.name])
        elif isinstance(expr, Op) and expr.name in _GROWING_OPERATIONS:
            pending += expr.args
        elif isinstance(expr, Guard):
            pending.append(expr.value)
        elif isinstance(expr, Select):
            pending += (expr.then, expr.otherwise)
    return False
