"""From translations and from the plans of models to the routines of an exported library."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from polyc.driver.lock import compiling
from polyc.errors import PolycError, ShapeError, UnsupportedError
from polyc.export.declarations import Declared, Signature, evaluate
from polyc.export.interface import ARENA, Call, Constants, Parameter, Routine, aligned, passed
from polyc.export.outputs import returned_buffers
from polyc.export.symbolic_sizes import cover, guarded
from polyc.export.text.names import c_identifier
from polyc.frontend import python
from polyc.frontend.arguments import describe
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    Path,
    ScalarArgument,
    Size,
    Source,
    Translation,
    TupleArgument,
    leaves,
    numpy_dtype,
)
from polyc.frontend.structures import RecordKind, is_named_tuple
from polyc.graph.kernels.plan import ExecutionPlan
from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Buffer,
    Check,
    Const,
    DType,
    Expr,
    Fault,
    FloatMode,
    Function,
    Status,
    Var,
    build,
)
from polyc.ir.printer import to_text
from polyc.ir.procedures import Procedure
from polyc.ir.traversal import buffers_written, find, fresh_name, substitute

#: The value supposed for an integer argument, which may be a count of steps.
_TYPICAL_INTEGER = 100


def declared_routine(
    function: FunctionType,
    signature: Signature,
    mode: FloatMode = FloatMode.DEFAULT,
    typical: Mapping[str, int] | None = None,
    parallel: bool = True,
) -> Routine:
    """A Python function, for the arguments that a signature declares. `typical` sizes guide its schedule."""
    names, typical = _argument_names(function, signature), typical or {}
    if unknown := typical.keys() - {*names, *(var.name for var in signature.sizes)}:
        raise PolycError(f"{function.__name__} has no size or argument named {', '.join(sorted(unknown))}")
    examples = {name: _TYPICAL_INTEGER for name, x in zip(names, signature.arguments) if x and x.is_open_integer}
    examples |= {name: 1 for name, x in zip(names, signature.arguments) if x and x.dtype is BOOL and x.shape is None}
    examples |= {var.name: int(value.value) for var, value in signature.examples(typical).items()} | {**typical}
    constants = Constants()

    def translate(values: Mapping[str, int]) -> Routine:
        sizes = {var: Const(values[var.name]) for var in signature.sizes}
        if any(evaluate(size, sizes) < 0 for x in signature.arguments if x for size in (*sizes, *(x.shape or ()))):
            raise ShapeError("these sizes make an extent negative")
        arguments = [_described(x, sizes, values.get(name, 1)) for name, x in zip(names, signature.arguments)]
        defaults = list(inspect.signature(function).parameters.values())[len(arguments) :]
        arguments += [describe(default.default, default.name) for default in defaults]
        with compiling():
            translation = python.translate(function, tuple(arguments), mode, parallel, is_exported=True)
        return _Routing(translation, signature, sizes, constants).routine()

    return cover(translate, examples)


def translated_routine(translation: Translation) -> Routine:
    """A translation, for exactly the calls that it is right for."""
    _refuse_objects(translation.arguments)
    return guarded(_Routing(_for_export(translation), None, {}, Constants()).routine())


def _for_export(translation: Translation) -> Translation:
    """One that needs the heap or a procedure is made again, if the source still means the same, and may do without."""
    is_current = all(lookup.admits(lookup.current()) for lookup in translation.lookups)
    if not is_current or not (translation.uses_heap or find(translation.function, Procedure)):
        return translation
    own = translation.arguments[: len(translation.arguments) - len(translation.captured)]
    with compiling():
        mode = translation.function.mode
        return python.translate(translation.py_func, own, mode, translation.parallel, is_exported=True)


def expecting(routine: Routine, sizes: Mapping[str, int]) -> Routine:
    """The routine, to be scheduled for these values of its sizes."""

    def adjusted(function: Function) -> Function:
        names = {param.name for param in function.params}
        estimates = dict(function.estimates) | {name: value for name, value in sizes.items() if name in names}
        return replace(function, estimates=tuple(estimates.items()))

    return replace(routine, calls=tuple(replace(call, function=adjusted(call.function)) for call in routine.calls))


def sizes_seen(translation: Translation, signature: Signature) -> dict[str, int]:
    """The values that a signature's sizes and integers had in the call behind a translation, where they are plain."""
    seen: dict[str, int] = {}
    for name, declared, argument in zip(translation.names, signature.arguments, translation.arguments):
        if declared and declared.shape and isinstance(argument, ArrayArgument):
            seen |= {x.name: size for x, size in zip(declared.shape, argument.example_shape) if isinstance(x, Var)}
        elif isinstance(argument, ScalarArgument) and argument.dtype.is_integer:
            seen[name] = int(argument.value)
    # A small example is no sign that the library will be given small sizes.
    return {name: size for name, size in seen.items() if size >= _TYPICAL_INTEGER}


def _refuse_objects(arguments: Sequence[Argument]) -> None:
    for argument in arguments:
        if isinstance(argument, TupleArgument):
            if argument.kind and not is_named_tuple(argument.kind):
                what = (
                    "an array of records"
                    if isinstance(argument.kind, RecordKind)
                    else f"a {argument.kind.type.__name__}"
                )
                raise UnsupportedError(f"an exported function cannot take {what}; pass its arrays one by one")
            _refuse_objects(argument.items)


def _argument_names(function: FunctionType, signature: Signature) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters]
    if any(parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) for parameter in parameters):
        raise UnsupportedError(f"{function.__name__} takes any number of arguments, so it cannot be exported")
    missing = [p.name for p in list(parameters)[len(signature.arguments) :] if p.default is p.empty]
    if missing or len(signature.arguments) > len(names):
        given = len(signature.arguments)
        raise PolycError(
            f"{function.__name__}({', '.join(names)}) takes {len(names)} arguments, and {given} are declared"
        )
    return names


def _described(declared: Declared | None, examples: Mapping[Var, Const], integer: int) -> Argument:
    if declared is None:
        return ConstantArgument(None)
    dtype, is_complex = declared.dtype, declared.is_complex
    if declared.shape is None:
        example = numpy_dtype(dtype, is_complex).type(1 if dtype.is_float else min(integer, dtype.limits[1]))
        value = declared.value if declared.value is not None else example.item() if declared.weak else example
        return ScalarArgument(dtype, value, declared.weak, is_complex, symbolic=declared.value is None)
    shape = tuple(
        int(extent.value)
        if isinstance(extent, Const)
        else Size(c_identifier(to_text(extent)), evaluate(extent, examples))
        for extent in declared.shape
    )
    layout: Any = "strided" if declared.leading is not None else "F" if declared.is_column_major else "C"
    return ArrayArgument(dtype, shape, layout, is_complex, overlap="arguments" if declared.may_overlap else None)


class _Routing:
    """Rewrites a translation's function so that its parameters are those of the C function, and then any constants."""

    def __init__(
        self, translation: Translation, signature: Signature | None, examples: Mapping[Var, Const], constants: Constants
    ) -> None:
        if translation.uses_heap:
            cause = "a list, a dict, a set, or an array that lasts for as long as data decide, cannot be exported"
            raise UnsupportedError(cause, translation.function.location)
        self._translation = translation
        self._constants = constants
        self._signature = signature
        self._function = translation.function
        self._by_source = dict(zip(translation.sources, self._function.params))
        self._own = len(translation.arguments) - len(translation.captured)
        self._declared = len(signature.arguments) if signature else self._own
        self._taken = {node.name for node in find(self._function, Var) + find(self._function, Buffer)}
        self._replacements: dict[Any, Expr] = {}
        self._checks: list[Check] = []
        #: That scalars have the values that the translation is specialized to.
        self._fixed: list[Expr] = []
        self._sizes = self._declared_sizes()
        self._estimates = {self._sizes[var].name: int(value.value) for var, value in examples.items()}

    def routine(self) -> Routine:
        translation, function = self._translation, self._function
        for param, source in zip(function.params, translation.sources):
            if isinstance(param, Var) and (value := self._known_value(param, source)) is not None:
                self._replacements[param] = value
        arguments = [param for source, param in self._by_source.items() if source.kind == "value"]
        sizes: list[tuple[str, Var | Buffer]] = [
            (var.name, own) for var, own in self._sizes.items() if own not in arguments
        ]
        sizes += [
            (p.name, p) for s, p in self._by_source.items() if s.kind in ("extent", "stride") and self._is_open(p)
        ]
        parameters = [Parameter(name, "size", var) for name, var in sizes]
        for path, argument in leaves(translation.arguments[: self._declared]):
            parameters += self._parameters(path, argument)
        results, copies = returned_buffers(translation.result, self._fresh, function.location)
        for number, (buffer, is_complex) in enumerate(results, 1):
            name = f"result{number}" if len(results) > 1 else "result"
            parameters.append(Parameter(name, "result", buffer, is_complex=is_complex))
        body = function.body + copies
        for param, source in zip(function.params, translation.sources):
            if isinstance(param, Buffer) and source.kind == "output" and param not in dict(results):
                body = (Allocate(param, body),)
        constants, held = self._constants, dict[Any, Expr]()
        for source, param in self._by_source.items():
            if source.kind == "data" and source.path[0] >= self._declared:
                held[param] = constants.add(self._constant_array(source.path, param))

        written = buffers_written(body)
        parameters = [replace(p, is_written=p.subject in written or p.role == "result") for p in parameters]
        parameters = [replace(p, subject=self._rewritten(p.subject)) for p in parameters]
        subjects = tuple(parameter.subject for parameter in parameters)
        checks = [check for check in self._rewritten(tuple(self._checks)) if check.condition != build.TRUE]
        assumptions = [condition for condition in self._rewritten(function.assumptions) if condition != build.TRUE]
        function = replace(
            function,
            params=(*subjects, *self._rewritten(tuple(held))),
            body=self._rewritten(body),
            assumptions=(*assumptions, *(check.condition for check in checks), *self._natural(parameters)),
            estimates=tuple({**dict(function.estimates), **self._estimates}.items()),
        )
        call = Call(function, (*passed(subjects), *held.values()), build.all_of([*assumptions, *self._fixed]))
        summary = f"{function.name}, from {function.location}."
        return Routine(function.name, _named(parameters), (call,), tuple(checks), constants=constants, summary=summary)

    def _rewritten(self, tree: Any) -> Any:
        return substitute(tree, self._replacements)

    def _natural(self, parameters: Sequence[Parameter]) -> list[Expr]:
        return [build.le(0, parameter.var) for parameter in parameters if parameter.role == "size"]

    def _is_open(self, param: Var | Buffer) -> bool:
        return param not in self._replacements

    def _fresh(self, stem: str) -> str:
        name = fresh_name(stem, self._taken)
        self._taken.add(name)
        return name

    def _declared_sizes(self) -> dict[Var, Var]:
        """The variable for each size of the signature. A size with the name of an integer argument is that argument."""
        sizes: dict[Var, Var] = {}
        extents = [param for source, param in self._by_source.items() if source.kind == "extent"]
        integers = {name: k for k, name in enumerate(self._translation.names) if self._is_open_integer(k)}
        if self._signature is None:
            return sizes
        for size in self._signature.sizes:
            if size.name not in integers:
                sizes[size] = size if size in extents else Var(self._fresh(size.name))
            elif (argument := self._scalar((integers[size.name],), 0, INDEX)).dtype is INDEX:
                sizes[size] = argument
            else:
                raise PolycError(f"the size {size.name} has the name of an argument, which must then be an int64")
        return sizes

    def _is_open_integer(self, position: int) -> bool:
        declared = self._declaration((position,))
        return declared is not None and declared.is_open_integer

    def _scalar(self, path: Path, part: int, dtype: DType) -> Any:
        """An argument that the function never reads has no variable yet."""
        source = Source("value", path, part)
        if source not in self._by_source:
            self._by_source[source] = Var(self._fresh(self._translation.names[path[0]]), dtype)
        return self._by_source[source]

    def _declaration(self, path: Path) -> Declared | None:
        is_declared = self._signature and path[0] < self._declared
        return self._signature.arguments[path[0]] if self._signature and is_declared else None

    def _known_value(self, param: Var, source: Source) -> Expr | None:
        """What a parameter of the translation is in terms of the C function's, unless it is one of those."""
        argument, declared = dict(leaves(self._translation.arguments))[source.path], self._declaration(source.path)
        is_constant = source.path[0] >= self._declared
        if isinstance(argument, ScalarArgument):
            is_fixed = is_constant or (declared is not None and declared.value is not None)
            return (
                build.const(argument.value.imag if source.index else argument.value.real, param.dtype)
                if is_fixed
                else None
            )
        assert isinstance(argument, ArrayArgument)
        if is_constant:
            declared = Declared(argument.dtype, shape=tuple(map(build.const, argument.example_shape)))
        if declared is None or declared.shape is None:
            return None
        if source.kind == "extent":
            return substitute(declared.shape[source.index], self._sizes)
        return substitute(declared.strides[source.index], self._sizes) * (2 if argument.is_complex else 1)

    def _parameters(self, path: Path, argument: Argument) -> list[Parameter]:
        name, declared = "_".join([self._translation.names[path[0]], *map(str, path[1:])]), self._declaration(path)
        if isinstance(argument, ArrayArgument):
            return [] if argument.same_as else [self._array(name, path, argument, declared)]
        if not isinstance(argument, ScalarArgument) or (declared and declared.value is not None):
            return []
        if argument.dtype.is_storage_only or (argument.fixed and declared and argument.dtype is not BOOL):
            raise UnsupportedError(f"{name} must be a constant: declare it with its value, as in int=3")
        suffixes = ("_re", "_im") if argument.is_complex else ("",)
        parts = [
            Parameter(name + suffix, "scalar", self._scalar(path, k, argument.dtype))
            for k, suffix in enumerate(suffixes)
        ]
        if argument.fixed:
            for part, value in zip(parts, (argument.value.real, argument.value.imag)):
                self._fixed.append(build.eq(part.var, value))
        return parts

    def _array(self, name: str, path: Path, argument: ArrayArgument, declared: Declared | None) -> Parameter:
        buffer = self._by_source.get(Source("data", path))
        if buffer is None:  # never touched
            extents = declared.shape if declared and declared.shape else (build.ZERO,)
            shape = substitute(extents, self._sizes) + (Const(2),) * argument.is_complex
            buffer = Buffer(self._fresh(name), argument.dtype, shape)
        if declared and declared.shape and declared.leading is not None:
            fits = build.le(declared.shape[0 if declared.is_column_major else -1], declared.leading)
            self._checks.append(
                Check(substitute(fits, self._sizes), Fault(Status.SHAPE, "a leading dimension is too small"))
            )
        is_column_major = declared.is_column_major if declared else argument.layout == "F"
        return Parameter(name, "array", buffer, is_complex=argument.is_complex, is_column_major=is_column_major)

    def _constant_array(self, path: Path, buffer: Any) -> np.ndarray:
        translation = self._translation
        name = translation.names[path[0]]
        if buffer in buffers_written(self._function.body) or path[0] < self._own:
            raise UnsupportedError(
                f"{name} must be declared as an argument, since a library cannot share Python's arrays"
            )
        array = translation.captured[path[0] - self._own]
        return array.T if dict(leaves(translation.arguments))[path].layout == "F" else array  # type: ignore[union-attr]


def model_routine(plan: ExecutionPlan, stacking: Sequence[tuple[int, Sequence[int]]]) -> Routine:
    """A whole model. `stacking` places its intermediates where its sizes are symbolic."""
    graph = plan.graph
    sizes = [Parameter(name, "size", Var(name)) for name in plan.sizes]
    inputs = [Parameter(x.name, "array", Buffer(f"input {k}", x.dtype, x.extents)) for k, x in enumerate(graph.inputs)]
    outputs = [
        Parameter(name, "result", Buffer(f"output {k}", x.dtype, x.extents), is_written=True)
        for k, (name, x) in enumerate(zip(graph.output_names, graph.outputs))
    ]
    definitions: list[tuple[Var, Expr]] = []
    if plan.sizes:
        offsets: Any = {number: Var(f"polyc_offset_{number}") for number, _ in stacking}
        ends = {number: offsets[number] + aligned(plan.intermediates[number]) for number in offsets}
        definitions = [(offsets[n], build.maximum(build.ZERO, *(ends[b] for b in below))) for n, below in stacking]
        arena_bytes = build.maximum(build.ZERO, *ends.values())
    else:
        arena = plan.arena({})
        offsets, arena_bytes = arena.offsets, build.const(arena.size)
    constants = Constants()
    spaces: dict[str, list[Expr]] = {
        **{
            space: [p.var for p in group]
            for space, group in {"size": sizes, "input": inputs, "output": outputs}.items()
        },
        "constant": [constants.add(array) for array in plan.constants],
        "arena": [ARENA + offsets[number] for number in range(len(plan.intermediates))],
    }
    calls = tuple(
        Call(launch.function, tuple(spaces[x.space][x.number] for x in launch.operands)) for launch in plan.launches
    )
    checks = tuple(Check(condition, Fault(Status.SHAPE, message)) for condition, message in graph.conditions.items())
    parameters = _named([*sizes, *inputs, *outputs])
    return Routine(
        graph.name, parameters, calls, checks, tuple(definitions), arena_bytes, constants, f"The model {graph.name}."
    )


def _named(parameters: Sequence[Parameter]) -> tuple[Parameter, ...]:
    """The parameters, with names that C accepts and that all differ."""
    taken, named = {"options", "threads"}, []
    for parameter in parameters:
        name = fresh_name(c_identifier(parameter.name, is_local=True), taken)
        named.append(replace(parameter, name=name, source_name=parameter.name))
        taken.add(name)
    return tuple(named)
