"""Running a kernel and its reference on copies of the arguments, and saying where they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from polyc.call.arguments.operands import arrays_in, as_operands, copy_operands
from polyc.call.arguments.unpacking import is_instance, is_labelled, is_record
from polyc.call.contract import Contract
from polyc.errors import MismatchError, PolycError, ShapeError
from polyc.frontend.arguments import Handle, container_type, value_at
from polyc.frontend.generators import Opening, rewinding
from polyc.ir import External, PythonRoutine
from polyc.ir.traversal import find

#: Relative tolerance by the bytes of the narrowest float at hand. It leaves room for sums in another order.
_TOLERANCE = {2: 2e-2, 4: 2e-4, 8: 1e-9}
#: Terms that cancel leave an error in proportion to their own size, so an element counts as at least this share of
#: the largest one in its array.
_FLOOR = 0.01

Call = Callable[[tuple[Any, ...]], Any]


class _Outcome(NamedTuple):
    result: Any
    error: Exception | None
    arrays: dict[str, np.ndarray]


def check(contract: Contract, operands: Sequence[Any], kernel: Call, reference: Call, reference_name: str) -> None:
    """Raise MismatchError unless the two return the same, leave the same in every array, or raise the same error."""
    found, expected = _outcome(contract, operands, kernel), _outcome(contract, operands, reference)
    if found.error or expected.error:
        problems = [] if _same_error(found.error, expected.error) else [_errors(found, expected, reference_name)]
    else:
        dtypes = [array.dtype for array in expected.arrays.values() if isinstance(array, np.ndarray)]
        narrowest = min([_float_bytes(dtype) or 8 for dtype in dtypes], default=8)
        comparison = _Comparison(reference_name, narrowest)
        problems = list(comparison.differences("result", found.result, expected.result))
        for name, array in found.arrays.items():
            problems += comparison.differences(name, array, expected.arrays[name])
    if problems:
        title = f"{contract.translation.function.name} differs from {reference_name}"
        raise MismatchError("\n  ".join([title, *problems])) from found.error or expected.error


def compare_results(name: str, found: Any, expected: Any, reference_name: str) -> None:
    """Raise MismatchError unless two results of a pure function agree."""
    if problems := list(_Comparison(reference_name, 8).differences("result", found, expected)):
        raise MismatchError("\n  ".join([f"{name} differs from {reference_name}", *problems]))


@contextmanager
def sparing_captured(contract: Contract, operands: Sequence[Any]) -> Iterator[dict[str, np.ndarray]]:
    """Put back the random generators and the global arrays that a trial run changes. Gives those arrays, by name."""
    generators = [array.owner for _, array in arrays_in(operands) if isinstance(array, Handle)]
    for external in find(contract.translation.function, External):
        if isinstance(external.routine, PythonRoutine) and isinstance(external.routine.function, Opening):
            generators += external.routine.function.generators
    captured = contract.translation.captured
    first = len(contract.translation.arguments) - len(captured)
    written = {contract.name(path): captured[path[0] - first] for path in contract.written if path[0] >= first}
    saved = [(array, array.copy()) for array in written.values() if array.flags.writeable]
    try:
        with rewinding(generators):
            yield written
    finally:
        for array, contents in saved:
            array[...] = contents


def _outcome(contract: Contract, operands: Sequence[Any], call: Call) -> _Outcome:
    copies = copy_operands(operands)
    arrays = {contract.name(path): array for path, array in arrays_in(copies)}
    arrays |= {contract.name(path): value_at(copies, path) for path, _ in contract.translation.containers}
    with sparing_captured(contract, operands) as captured, np.errstate(all="ignore"):
        try:
            result = call(copies)
        except Exception as error:
            if isinstance(error, PolycError) and not isinstance(error, ShapeError):
                raise
            return _Outcome(None, error, arrays)
        return _Outcome(result, None, arrays | {name: array.copy() for name, array in captured.items()})


def _parts(value: Any) -> list[np.ndarray]:
    return [array for _, array in arrays_in(as_operands([value], ["the result"]))]


def _same_error(found: Exception | None, expected: Exception | None) -> bool:
    return found is not None and expected is not None and isinstance(found, type(expected))


def _errors(found: _Outcome, expected: _Outcome, reference_name: str) -> str:
    ours, theirs = (f"raised {outcome.error!r}" if outcome.error else "returned" for outcome in (found, expected))
    return f"the kernel {ours}, and {reference_name} {theirs}"


def _float_bytes(dtype: np.dtype) -> int | None:
    """The size of a float, or of one part of a complex number. None for exact types."""
    if dtype.kind == "c":
        return dtype.itemsize // 2
    return dtype.itemsize if dtype.kind == "f" or dtype.name == "bfloat16" else None


class _Comparison(NamedTuple):
    reference_name: str
    narrowest_float: int

    def differences(self, name: str, found: Any, expected: Any) -> Iterator[str]:
        numeric = np.ndarray | np.generic | int | float | complex
        found, expected = (kind(x) if (kind := container_type(type(x))) else x for x in (found, expected))
        if isinstance(found, dict) and isinstance(expected, dict):
            yield from self.differences(f"{name}.items()", list(found.items()), list(expected.items()))
        elif isinstance(expected, tuple | list) and isinstance(found, tuple | list) and len(found) == len(expected):
            for position, pair in enumerate(zip(found, expected)):
                yield from self.differences(f"{name}[{position}]", *pair)
        elif type(found) is type(expected) and (is_record(found) or is_labelled(found) or is_instance(found)):
            yield from self.differences(name, *map(_parts, (found, expected)))
        elif isinstance(found, numeric) and isinstance(expected, numeric):
            yield from self._arrays(name, np.asarray(found), np.asarray(expected))
        elif type(found) is not type(expected) or isinstance(found, tuple | list) or found != expected:
            yield f"{name} is {found!r:.80}, and in {self.reference_name} {expected!r:.80}"

    def _arrays(self, name: str, found: np.ndarray, expected: np.ndarray) -> Iterator[str]:
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            forms = [f"{array.dtype} of shape {array.shape}" for array in (found, expected)]
            yield f"{name} is {forms[0]}, and in {self.reference_name} {forms[1]}"
            return
        if np.array_equal(found, expected):
            return
        ours, theirs = (array.astype(complex if array.dtype.kind == "c" else float) for array in (found, expected))
        with np.errstate(all="ignore"):
            wrong = np.asarray(found != expected)
            if size := _float_bytes(expected.dtype):
                tolerance = _TOLERANCE[min(size, self.narrowest_float)]
                floor = _FLOOR * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
                wrong = ~np.isclose(ours, theirs, tolerance, tolerance * floor, equal_nan=True)
            if not wrong.any():
                return
            absolute = np.abs(ours[wrong] - theirs[wrong])
            relative = absolute / np.abs(theirs[wrong])
        first = tuple(int(index) for index in np.unravel_index(np.argmax(wrong), wrong.shape))
        place = f"{name}{list(first)}" if first else name
        yield (
            f"{place} is {found[first]}, and in {self.reference_name} {expected[first]}; "
            f"{np.count_nonzero(wrong)} of {wrong.size} elements differ, "
            f"by up to {absolute.max():.3g} ({relative.max():.3g} relative)"
        )
