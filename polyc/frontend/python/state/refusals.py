"""What a translation has refused so far. It goes on after each refusal, so that one error can list them all.

Whatever a refused statement would have bound is `UNKNOWN`, and code that reads it is skipped in silence.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.python.state.values import Unusable
from polyc.source import Location

UNKNOWN = Unusable("an earlier refusal has left this unknown")

#: Going on is futile once one line has been refused this often, as in a recursion that does not end.
_MOST_REPEATS = 32

#: The nearest thing that works, for the first pattern that a cause matches. Other causes carry their own advice.
_ADVICE = {
    r"^'try'": "test for the failure with an if, or catch the exception around the call",
    r"^'(global|nonlocal)'": "pass the value in and return the new one, or keep it in an array of one element",
    r"^'class'|^a decorator": "define it outside the compiled function",
    r"^'match'": "an if with elif branches",
    r"^'with'|^'async'": "move it to the caller",
    r"^'is'": "==",
    r"^assigning to an attribute": "return the new value, or keep it in an array of one element",
    r"yield|generator": "a for statement that loops over the generator where it is made",
    r"^an iterator": "write the zip, enumerate or reversed in the for statement itself",
    r"^:=": "a loop with an assignment",
    r"None on (one path|another)|None in (one round|the next)": "an empty container or -1 in place of None",
    r"cannot leave the branch": "use it on the path that makes it",
    r"on one path and|in one round of a loop": "give it one type and one number of axes everywhere, or use two names",
    r"must be known at compile time": "a constant, a global or an integer argument",
    r"must be an integer|cannot be a subscript": "convert it with int(), or with .astype(np.int64)",
    r"must be a scalar": "an element, or a reduction such as .max()",
    r"must be real|have no order|cannot store complex": "its .real, its .imag or its abs()",
    r"^NumPy cannot put": "convert the result with .astype(), or assign it to a new name",
    r"is not defined$": "define or import it before the first call",
    r"with these arguments|is not supported with": "leave out that argument, and apply it in a step of its own",
    r"^(cannot (apply|compare|iterate|subscript|call|return|store|make)|expected a number|'in')": (
        "numbers, arrays or tuples of them"
    ),
    r"is not supported": "write it with loops, or compute it in the caller and pass the result in",
}


class Skipped(Exception):
    """The code being translated needs a value that is `UNKNOWN`."""


class Refusals:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, Location]] = Counter()
        self._reported = {UNKNOWN}

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, cause: str, location: Location) -> bool:
        """Returns whether it is worth going on."""
        self._counts[cause, location] += 1
        return self._counts[cause, location] < _MOST_REPEATS

    def of_reading(self, value: Unusable) -> Exception:
        """The error for a read of the value. Only the first is news."""
        is_new = value not in self._reported
        self._reported.add(value)
        return UnsupportedError(value.cause) if is_new else Skipped()

    def error(self) -> UnsupportedError:
        first, *others = (advised(*refusal) for refusal in self._counts)
        return UnsupportedError(first.cause, first.location, first.advice, others)


def require_known(values: Iterable[Any]) -> None:
    if any(value is UNKNOWN for value in values):
        raise Skipped


def advised(cause: str, location: Location) -> UnsupportedError:
    matches = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, cause))
    return UnsupportedError(cause, location, None if "; " in cause else next(matches, None))
