"""Whether a call is one that a translation is right for. `fast_path` makes the same tests in native code."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from polyc.call.operands import ARRAY_TYPES, overlap, overlaps_itself, same_elements
from polyc.errors import PolycError, ShapeError, UnsupportedError
from polyc.frontend.arguments import container_of, describe, layout_of, value_at
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    Lookup,
    Path,
    ScalarArgument,
    Size,
    Translation,
    TupleArgument,
    leaves,
    numpy_dtype,
    same_value,
)
from polyc.ir import Buffer, Const, Var, build
from polyc.ir.interpreter import evaluator
from polyc.ir.printer import to_text
from polyc.ir.traversal import buffers_written


class Contract:
    """What a translation asks of its caller. Values are operands, and include the captured arrays."""

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        function = translation.function
        pairs = list(zip(function.params, translation.sources))
        self.arrays = {path: leaf for path, leaf in leaves(translation.arguments) if isinstance(leaf, ArrayArgument)}
        self.buffers = {source.path: p for p, source in pairs if isinstance(p, Buffer) and source.kind == "data"}
        self.variables = [(param, source) for param, source in pairs if isinstance(param, Var)]
        stored = buffers_written(function.body)
        self.written = [path for path, buffer in self.buffers.items() if buffer in stored]
        #: The pairs of arrays that the code takes to be apart.
        self.apart = [
            (first, second)
            for first, second in combinations(self.buffers, 2)
            if first in self.written or second in self.written
            if self.buffers[first].overlap is None or self.buffers[first].overlap != self.buffers[second].overlap
        ]
        self._assumptions = [(condition, evaluator(condition)) for condition in function.assumptions]
        self._layouts = {
            path: ([*map(evaluator, buffer.shape)], buffer.strides and [*map(evaluator, build.strides(buffer))])
            for path, buffer in self.buffers.items()
        }

    def name(self, path: Path) -> str:
        return self.translation.names[path[0]] + "".join(f"[{position}]" for position in path[1:])

    def stale_lookup(self) -> Lookup | None:
        """A global, closure variable or callee that has changed since the translation, if any."""
        return next((seen for seen in self.translation.lookups if not seen.admits(seen.current())), None)

    def objection(self, values: Sequence[Any]) -> PolycError | None:
        """Why the code would not be right for these values, if it would not."""
        sizes: dict[str, int] = {}
        for position, (argument, value) in enumerate(zip(self.translation.arguments, values, strict=True)):
            if error := self._misfit(argument, value, (position,), sizes):
                return error
        return self._overlap(values) or self._broken_condition(values)

    def forbidden_overlap(self, values: Sequence[Any]) -> tuple[Path, Path] | None:
        """Two arrays that the code takes to be apart, and that are not."""
        return next(((a, b) for a, b in self.apart if overlap(value_at(values, a), value_at(values, b))), None)

    def is_too_general(self, values: Sequence[Any]) -> bool:
        """Does the code allow for strides or overlaps that these values lack, at a cost in speed?"""
        arrays = {path: value_at(values, path) for path in self.arrays}
        for path, argument in self.arrays.items():
            if argument.layout in ("rows", "strided") and argument.layout != layout_of(arrays[path]):
                return True
            group = [other for other in self.arrays if other != path and self.arrays[other].overlap == argument.overlap]
            if argument.overlap and not any(overlap(arrays[path], arrays[other]) for other in group):
                return True
        return False

    def check_writes(self, values: Sequence[Any]) -> None:
        """Raise if the code would write where no code may."""
        for path in self.written:
            array = value_at(values, path)
            if not array.flags.writeable:
                raise ValueError(f"{self.name(path)} is read-only, and {self.translation.function.name} writes to it")
            if not array.flags.forc and overlaps_itself(array):
                raise UnsupportedError(f"{self.name(path)} is written, and its elements may overlap one another")

    def environment(self, values: Sequence[Any]) -> dict[str, Any]:
        """The scalar parameters, by name."""
        env = {}
        for var, source in self.variables:
            value = value_at(values, source.path)
            if source.kind == "value":
                env[var.name] = var.dtype.normalize(value.imag if source.index else value.real)
            elif source.kind == "extent":
                env[var.name] = value.shape[source.index]
            else:
                env[var.name] = _strides(value)[source.index] // self.arrays[source.path].dtype.size
        return env

    def _misfit(self, argument: Argument, value: Any, path: Path, sizes: dict[str, int]) -> PolycError | None:
        match argument:
            case ArrayArgument():
                if type(value) not in ARRAY_TYPES or value.dtype != numpy_dtype(argument.dtype, argument.is_complex):
                    return self._wrong_type(argument, value, path)
                if container_of(value) is not argument.container:
                    return self._wrong_type(argument, value, path)
                return self._wrong_shape(argument, value, path, sizes) or self._wrong_layout(argument, value, path)
            case ScalarArgument():
                found = describe(value, self.name(path))
                if not isinstance(found, ScalarArgument) or _summary(found) != _summary(argument):
                    return self._wrong_type(argument, value, path)
                if argument.fixed and not same_value(found.value, argument.value):
                    return ShapeError(f"it was built for {self.name(path)} = {argument.value}, not {value}")
            case TupleArgument(items=items):
                if not isinstance(value, tuple) or len(value) != len(items):
                    return self._wrong_type(argument, value, path)
                errors = (self._misfit(item, value[at], (*path, at), sizes) for at, item in enumerate(items))
                return next(filter(None, errors), None)
            case ConstantArgument():
                if not same_value(value, argument.value):
                    return self._wrong_type(argument, value, path)
        return None

    def _wrong_type(self, argument: Argument, value: Any, path: Path) -> PolycError:
        found = _summary(describe(value, self.name(path)))
        return UnsupportedError(f"it was built for {self.name(path)} as {_summary(argument)}, not {found}")

    def _wrong_shape(
        self, argument: ArrayArgument, array: np.ndarray, path: Path, sizes: dict[str, int]
    ) -> PolycError | None:
        if array.ndim != len(argument.shape):
            return ShapeError(f"it was built for {self.name(path)} with {len(argument.shape)} axes, not {array.ndim}")
        shape = tuple(
            sizes.setdefault(extent.name, found) if isinstance(extent, Size) else extent
            for extent, found in zip(argument.shape, array.shape)
        )
        if shape != array.shape:
            return ShapeError(f"it needs {self.name(path)} of shape {shape}, not {array.shape}")
        return None

    def _wrong_layout(self, argument: ArrayArgument, array: np.ndarray, path: Path) -> PolycError | None:
        flags = array.flags
        match argument.layout:
            case "C":
                fits = flags.c_contiguous or not flags.aligned
            case "F":
                fits = flags.f_contiguous and flags.aligned
            case "rows":
                fits = flags.c_contiguous or _strides(array)[-1] == array.itemsize
            case _:
                fits = True
        if not fits:
            layout = {"C": "in C order", "F": "in Fortran order", "rows": "with contiguous rows"}[argument.layout]
            return UnsupportedError(f"it was built for {self.name(path)} {layout}, not with strides {array.strides}")
        return None

    def _overlap(self, values: Sequence[Any]) -> PolycError | None:
        for path, argument in self.arrays.items():
            if argument.same_as and not same_elements(value_at(values, path), value_at(values, argument.same_as)):
                return UnsupportedError(f"it was built for {self.name(path)} being {self.name(argument.same_as)}")
        if pair := self.forbidden_overlap(values):
            return UnsupportedError(f"{self.name(pair[0])} and {self.name(pair[1])} overlap, and one is written")
        return None

    def _broken_condition(self, values: Sequence[Any]) -> PolycError | None:
        env = self.environment(values)
        for path, (extents, strides) in self._layouts.items():
            array, buffer = value_at(values, path), self.buffers[path]
            shape = tuple([extent(env) for extent in extents[: array.ndim]])
            if shape != array.shape:
                return ShapeError(f"it needs {self.name(path)} of shape {shape}, not {array.shape}")
            for extent, found, stride in zip(shape, _strides(array), strides or ()):
                if extent > 1 and array.size and found != stride(env) * buffer.dtype.size:
                    return UnsupportedError(f"it was built for {to_text(buffer)}, not for strides {array.strides}")
        for condition, holds in self._assumptions:
            if not isinstance(condition, Const) and not holds(env):
                return ShapeError(f"it was built for calls where {to_text(condition)}")
        return None


def _strides(array: np.ndarray) -> tuple[int, ...]:
    """The strides that the kernel will see: an unaligned array is passed as a copy in C order."""
    if array.flags.aligned:
        return array.strides
    return tuple(array.itemsize * int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))


def _summary(argument: Argument) -> str:
    match argument:
        case ArrayArgument():
            holder = f"a Python {argument.container.__name__}" if argument.container else "an array"
            return f"{holder} of {numpy_dtype(argument.dtype, argument.is_complex)}"
        case ScalarArgument(weak=True):
            names = {"b": "bool", "i": "int", "f": "complex" if argument.is_complex else "float"}
            return f"a Python {names[argument.dtype.kind]}"
        case ScalarArgument():
            return f"a NumPy {numpy_dtype(argument.dtype, argument.is_complex)}"
        case TupleArgument():
            return f"a tuple of {len(argument.items)}"
    return repr(argument.value)
