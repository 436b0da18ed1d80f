"""Whether a call is one that a translation is right for: its types and its preconditions, tested in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from polyc.call import preconditions
from polyc.call.arguments.operands import ARRAY_TYPES, address, overlap
from polyc.call.footprints import PassedArray
from polyc.call.preconditions import Precondition, PythonCall
from polyc.errors import PolycError, ShapeError, UnsupportedError
from polyc.frontend.arguments import container_of, describe, layout_of, value_at
from polyc.frontend.forms import fits
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    ContainerArgument,
    Lookup,
    Path,
    ScalarArgument,
    Translation,
    TupleArgument,
    UnusedArgument,
    leaves,
    numpy_dtype,
    same_value,
)
from polyc.frontend.structures import kind_of
from polyc.ir import BOOL, INDEX, Buffer, DType, Expr, Op, Var, build
from polyc.ir.interpreter import evaluator
from polyc.ir.traversal import buffers_written


class Contract:
    """What a translation asks of its caller. Values are operands, and include the captured arrays."""

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        function = translation.function
        pairs = list(zip(function.params, translation.sources))
        self.arrays = {path: leaf for path, leaf in leaves(translation.arguments) if isinstance(leaf, ArrayArgument)}
        self.buffers = {source.path: p for p, source in pairs if isinstance(p, Buffer) and source.kind == "data"}
        self.variables = [
            (param, source) for param, source in pairs if isinstance(param, Var) and source.kind != "handle"
        ]
        self.stored = buffers_written(function.body)
        self.written = [path for path, buffer in self.buffers.items() if buffer in self.stored]
        self.aliases = {path: array.same_as for path, array in self.arrays.items() if array.same_as is not None}

    def name(self, path: Path) -> str:
        return self.translation.names[path[0]] + "".join(f"[{position}]" for position in path[1:])

    def stale_lookup(self) -> Lookup | None:
        """A global, closure variable or callee that has changed since the translation, if any."""
        return next((seen for seen in self.translation.lookups if not seen.admits(seen.current())), None)

    def objection(self, values: Sequence[Any]) -> Exception | None:
        """Why the code would not be right for these values, if it would not."""
        call = self._tests.call(values)
        for position, (argument, value) in enumerate(zip(self.translation.arguments, values, strict=True)):
            if error := self._misfit(argument, value, (position,), call):
                return error
        call.variables.update(self.environment(values))
        return _first_error(self._tests.of_call, call)

    def forbidden_overlap(self, values: Sequence[Any]) -> tuple[Path, Path] | None:
        """Two arrays that the code takes to be apart, and that are not."""
        pairs = preconditions.pairs_apart(self.buffers, self.written)
        return next(((a, b) for a, b in pairs if overlap(value_at(values, a), value_at(values, b))), None)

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
        if error := _first_error(self._tests.of_writing, self._tests.call(values)):
            raise error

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

    @cached_property
    def _tests(self) -> _Tests:
        return _Tests(self)

    def _misfit(self, argument: Argument, value: Any, path: Path, call: PythonCall) -> Exception | None:
        match argument:
            case ArrayArgument():
                if type(value) not in ARRAY_TYPES or value.dtype != numpy_dtype(argument.dtype, argument.is_complex):
                    return self._wrong_type(argument, value, path)
                if container_of(value) is not argument.container:
                    return self._wrong_type(argument, value, path)
                if value.ndim != (rank := len(argument.shape)):
                    return ShapeError(f"it was built for {self.name(path)} with {rank} axes, not {value.ndim}")
                return _first_error(self._tests.of_array[path], call)
            case ScalarArgument():
                found = describe(value, self.name(path))
                if not isinstance(found, ScalarArgument) or _summary(found) != _summary(argument):
                    return self._wrong_type(argument, value, path)
                if argument.fixed and not same_value(found.value, argument.value):
                    return ShapeError(f"it was built for {self.name(path)} = {argument.value}, not {value}")
            case TupleArgument(items=items):
                if not isinstance(value, tuple) or len(value) != len(items) or kind_of(value) != argument.kind:
                    return self._wrong_type(argument, value, path)
                errors = (self._misfit(item, value[at], (*path, at), call) for at, item in enumerate(items))
                return next(filter(None, errors), None)
            case ContainerArgument():
                found = describe(value, self.name(path))
                if not isinstance(found, ContainerArgument) or not fits(found.form, argument.form):
                    return self._wrong_type(argument, value, path)
            case ConstantArgument():
                if not same_value(value, argument.value):
                    return self._wrong_type(argument, value, path)
        return None

    def _wrong_type(self, argument: Argument, value: Any, path: Path) -> PolycError:
        found = _summary(describe(value, self.name(path)))
        return UnsupportedError(f"it was built for {self.name(path)} as {_summary(argument)}, not {found}")


_Test = tuple[Precondition, Callable[[PythonCall], bool]]
_Reader = tuple[Path, Callable[[np.ndarray], Any]]


class _Tests:
    """A contract's preconditions as Python functions, over variables that stand for the fields of its arrays."""

    def __init__(self, contract: Contract) -> None:
        self._readers: dict[str, _Reader] = {}
        self.of_array: dict[Path, list[_Test]] = {}
        function, arrays = contract.translation.function, []
        sizes: dict[str, Any] = {}
        for path, argument in contract.arrays.items():
            conditions, array = preconditions.of_array(self._array(contract, path), argument, sizes)
            self.of_array[path] = [*_compiled(conditions)]
            arrays.append(array)
        self.of_call = [*_compiled(preconditions.of_call(arrays, contract.aliases, function.assumptions))]
        self.of_writing: list[_Test] = []
        for array in arrays:
            if array.is_written:
                self.of_writing += _compiled(preconditions.of_writing(array, function.name))

    def call(self, values: Sequence[Any]) -> PythonCall:
        return PythonCall(values, _Fields(values, self._readers))

    def _array(self, contract: Contract, path: Path) -> PassedArray:
        def field(read: Callable[[np.ndarray], Any], dtype: DType = INDEX) -> Var:
            name = f"%{len(self._readers)}"
            self._readers[name] = path, read
            return Var(name, dtype)

        def along(axis: int) -> tuple[Var, Var]:
            return field(lambda array: array.shape[axis]), field(lambda array: array.strides[axis])

        argument = contract.arrays[path]
        axes = [along(axis) for axis in range(len(argument.shape))]
        return PassedArray(
            contract.name(path),
            path,
            contract.buffers.get(path),
            is_written=path in contract.written,
            itemsize=numpy_dtype(argument.dtype, argument.is_complex).itemsize,
            identity=field(id),
            address=field(address),
            shape=tuple(extent for extent, _ in axes),
            strides=tuple(stride for _, stride in axes),
            is_empty=field(lambda array: array.size == 0, BOOL),
            in_c_order=field(lambda array: array.flags.c_contiguous, BOOL),
            in_f_order=field(lambda array: array.flags.f_contiguous, BOOL),
            is_aligned=field(lambda array: array.flags.aligned, BOOL),
            is_writable=field(lambda array: array.flags.writeable, BOOL),
        )


class _Fields(dict[str, Any]):
    """Reads the field of an array when a condition asks for it, which is after the array's type has been matched."""

    def __init__(self, values: Sequence[Any], readers: Mapping[str, _Reader]) -> None:
        self._values = values
        self._readers = readers

    def __missing__(self, name: str) -> Any:
        path, read = self._readers[name]
        return read(value_at(self._values, path))


def _compiled(conditions: Iterable[Precondition]) -> Iterator[_Test]:
    for precondition in conditions:
        if precondition.exact or precondition.condition != build.TRUE:
            yield precondition, precondition.exact or _evaluated(precondition.condition)


def _evaluated(condition: Expr) -> Callable[[PythonCall], bool]:
    """It stops at the first alternative that holds, which for the usual array is a flag."""
    if isinstance(condition, Op) and condition.name == "or":
        first, second = map(_evaluated, condition.args)
        return lambda call: first(call) or second(call)
    holds = evaluator(condition)
    return lambda call: holds(call.variables)


def _first_error(tests: Sequence[_Test], call: PythonCall) -> Exception | None:
    for precondition, holds in tests:
        if not holds(call):
            return precondition.error(precondition.message(call))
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
        case ContainerArgument():
            return f"a {argument.form}"
        case TupleArgument(kind=kind) if kind:
            return f"a {getattr(kind, 'type', kind).__name__} of {len(argument.items)} parts"
        case UnusedArgument():
            return "anything"
        case TupleArgument():
            return f"a tuple of {len(argument.items)}"
    return repr(argument.value)
