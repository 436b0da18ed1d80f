"""Compare the arguments that a contestant leaves behind with the reference's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

#: Allowed error, relative to an element's magnitude plus the mean magnitude in its array.
TOLERANCE = {"float64": 1e-10, "float32": 1e-4}


class WrongResult(Exception):
    """A contestant's result differs from the reference's."""


def copies(arguments: Sequence[Any]) -> tuple:
    return tuple(argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments)


def changed(before: Sequence[Any], after: Sequence[Any]) -> dict[int, np.ndarray]:
    """The arrays that a run wrote, by position."""
    return {position: new for position, (old, new) in enumerate(zip(before, after)) if not np.array_equal(old, new)}


def check_arguments(
    actual: Sequence[Any], inputs: Sequence[Any], outputs: Mapping[int, np.ndarray], levels: int = 0
) -> None:
    """Raise `WrongResult` unless `actual` holds `outputs` at their positions, and the untouched `inputs` elsewhere."""
    for position, argument in enumerate(actual):
        if position in outputs:
            check_array(argument, outputs[position], f"argument {position}", levels)
        elif not np.array_equal(argument, inputs[position]):
            raise WrongResult(f"argument {position} is an input, but was written")


def check_array(actual: np.ndarray, expected: np.ndarray, name: str = "the result", levels: int = 0) -> None:
    """Raise `WrongResult` unless the two agree within `TOLERANCE`, or integers within `levels`.

    NaN and infinity agree with nothing.
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise WrongResult(f"{name} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}")
    if expected.dtype.kind == "f":
        magnitude = np.abs(expected)
        allowed = TOLERANCE[expected.dtype.name] * (magnitude + magnitude.mean())
        agrees = (np.abs(actual - expected) <= allowed) & np.isfinite(allowed)
    elif levels:
        agrees = np.maximum(actual, expected) - np.minimum(actual, expected) <= levels
    else:
        agrees = actual == expected
    if not agrees.all():
        first = np.unravel_index(agrees.argmin(), agrees.shape)
        raise WrongResult(
            f"{name} differs in {agrees.size - np.count_nonzero(agrees)} of {agrees.size} elements; "
            f"at {list(map(int, first))} it is {actual[first]}, not {expected[first]}"
        )
