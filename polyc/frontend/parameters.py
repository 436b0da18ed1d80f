"""Turning described arguments into parameters of the loop IR, and keeping the books for a `Translation`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polyc.errors import InternalError
from polyc.frontend.arguments import describe
from polyc.frontend.interface import (
    Argument,
    ArrayArgument,
    ConstantResult,
    Lookup,
    Path,
    Result,
    ScalarArgument,
    Size,
    Source,
    Translation,
    TupleArgument,
    UnusedArgument,
    leaves,
)
from polyc.frontend.structures import ObjectKind, part_name
from polyc.ir import INDEX, Body, Buffer, Const, DType, Expr, FloatMode, Function, Var, build
from polyc.ir.traversal import free_buffers, free_vars, substitute
from polyc.source import NOWHERE, Location


class Parameters:
    """The parameters of a function being translated. `fresh` gives out unique names: pass `Builder.name`.

    Asking twice for one argument gives the same answer.
    """

    def __init__(self, arguments: Sequence[Argument], names: Sequence[str], fresh: Callable[[str], str]) -> None:
        self._arguments = list(arguments)
        self._names = list(names)
        self._fresh = fresh
        self._leaves = dict(leaves(arguments))
        self._params: dict[Buffer | Var, Source] = {}
        self._by_source: dict[Source, Any] = {}
        self._sizes: dict[str, Var] = {}
        self._examples: dict[Var, Const] = {}
        self._fixed: set[Path] = set()
        self._unused = set(_attributes(arguments))
        self._assumptions: dict[Expr, None] = {}
        self._captured: list[np.ndarray] = []
        self._lookups: dict[tuple[int, Any, bool], Lookup] = {}

    def array(self, path: Path) -> Buffer:
        """The buffer of an array argument. A complex one has a last axis of extent 2."""
        argument = self._leaves[path]
        assert isinstance(argument, ArrayArgument)
        source = Source("data", path)
        if argument.same_as is not None:
            return self.array(argument.same_as)
        if source not in self._by_source:
            stem, pair = self._stem(path), (Const(2),) if argument.is_complex else ()
            name = self._fresh(stem)
            shape = tuple(self._extent(path, axis, extent) for axis, extent in enumerate(argument.shape))
            strides = self._strides(path, argument, shape)
            self._add(Buffer(name, argument.dtype, shape + pair, strides, argument.overlap, stem), source)
        return self._by_source[source]

    def scalar(self, path: Path, part: int = 0) -> Var:
        """A scalar argument as a variable. `part` 1 is the imaginary part of a complex one."""
        argument = self._leaves[path]
        assert isinstance(argument, ScalarArgument)
        source = Source("value", path, part)
        if source not in self._by_source:
            suffix = ("_re", "_im")[part] if argument.is_complex else ""
            var = Var(self._fresh(self._stem(path) + suffix), argument.dtype)
            self._add(var, source)
            example = argument.value.imag if part else argument.value.real
            self._examples[var] = build.const(example, argument.dtype)
        return self._by_source[source]

    def handle(self, path: Path) -> Var:
        """That of a container among the arguments."""
        self._add(var := Var(self._fresh(self._stem(path))), Source("handle", path))
        return var

    def use_heap(self, buffers: Iterable[Buffer]) -> None:
        self._params.update(dict.fromkeys(buffers, Source("heap")))

    def is_captured(self, buffer: Buffer) -> bool:
        source = self._params.get(buffer, Source("output"))
        return source.kind == "data" and source.path[0] >= len(self._arguments) - len(self._captured)

    def size(self, path: Path) -> Expr:
        """An integer argument that is used as a size: a constant, unless the driver has asked to keep it symbolic."""
        argument = self._leaves[path]
        assert isinstance(argument, ScalarArgument)
        return self.scalar(path) if argument.symbolic else build.const(self.fix(path), argument.dtype)

    def fix(self, path: Path) -> Any:
        """The value of a scalar argument. Another value will be translated anew."""
        argument = self._leaves[path]
        assert isinstance(argument, ScalarArgument)
        self._fixed.add(path)
        return argument.value

    def use(self, path: Path) -> None:
        """The code depends on this attribute of an argument."""
        self._unused.discard(path)

    def capture(self, name: str, array: np.ndarray) -> Path:
        """Hold an array by reference, as one more argument. Pass the path to `array`."""
        first = len(self._arguments) - len(self._captured)
        for position, known in enumerate(self._captured):
            if known is array:
                return (first + position,)
        path = (len(self._arguments),)
        self._leaves[path] = describe(array, name)
        self._arguments.append(self._leaves[path])
        self._names.append(name)
        self._captured.append(array)
        return path

    def output(self, stem: str, dtype: DType, shape: Sequence[Expr | int] = ()) -> Buffer:
        """A buffer that the driver allocates for a result."""
        return self.adopt(Buffer(self._fresh(stem), dtype, tuple(map(build.index, shape)), label=stem))

    def adopt(self, buffer: Buffer) -> Buffer:
        """Make an output of a buffer that exists already. Its `Allocate` must go."""
        self._params[buffer] = Source("output")
        return buffer

    def example(self, expr: Expr) -> Any:
        """The value of an expression of parameters in the example call, or None if that is not known."""
        value = substitute(expr, self._examples)
        return value.value if isinstance(value, Const) else None

    def decide(self, condition: Expr) -> bool:
        """The truth of a condition on integer parameters in the example call, from now on an assumption."""
        truth = self.example(condition)
        if truth is None:
            raise InternalError("a condition that depends on more than parameters cannot be decided at the call")
        if not isinstance(condition, Const):
            self._assumptions[condition if truth else ~condition] = None
        return bool(truth)

    def look_up(self, owner: Any, key: Any, is_attribute: bool = False) -> Any:
        """`owner[key]` or `getattr(owner, key)`, or MISSING; the driver will see to it that this still holds."""
        identity = (id(owner), key, is_attribute)
        if identity not in self._lookups:
            value = Lookup(owner, key, None, is_attribute).current()
            self._lookups[identity] = Lookup(owner, key, value, is_attribute)
        return self._lookups[identity].value

    def finish(
        self,
        name: str,
        body: Body,
        result: Result | None = None,
        mode: FloatMode = FloatMode.DEFAULT,
        location: Location = NOWHERE,
        py_func: Any = None,
    ) -> Translation:
        estimates = tuple((var.name, int(value.value)) for var, value in self._examples.items() if var.dtype.is_integer)
        params, assumptions = tuple(self._params), tuple(self._assumptions)
        function = Function(name, params, body, mode, assumptions, estimates, location, exact_shapes=True)
        arguments = tuple(self._answer((position,), each) for position, each in enumerate(self._arguments))
        return Translation(
            function,
            arguments,
            tuple(self._names),
            tuple(self._params.values()),
            result or ConstantResult(),
            tuple(self._captured),
            tuple(self._lookups.values()),
            py_func,
        )

    def _answer(self, path: Path, argument: Any) -> Argument:
        """What the code is right for."""
        if path in self._unused and not any(
            self._is_shared(*leaf) for leaf in self._leaves.items() if leaf[0][: len(path)] == path
        ):
            return UnusedArgument()
        if isinstance(argument, TupleArgument):
            return replace(argument, items=tuple(self._answer((*path, n), x) for n, x in enumerate(argument.items)))
        return replace(argument, fixed=True) if path in self._fixed else argument

    def _is_shared(self, path: Path, argument: Argument) -> bool:
        """May another argument's memory be this one's?"""
        return Source("data", path) in self._by_source or bool(getattr(argument, "overlap", None))

    def _add(self, param: Buffer | Var, source: Source) -> None:
        self._params[param] = source
        self._by_source[source] = param

    def _stem(self, path: Path) -> str:
        words, argument = [self._names[path[0]]], self._arguments[path[0]]
        for position in path[1:]:
            assert isinstance(argument, TupleArgument)
            words += filter(None, [part_name(argument.kind, position)])
            argument = argument.items[position]
        return "_".join(words)

    def _extent(self, path: Path, axis: int, extent: int | Size) -> Expr:
        if not isinstance(extent, Size):
            return Const(extent)
        if extent.name not in self._sizes:
            var = self._sizes[extent.name] = Var(self._fresh(extent.name))
            self._add(var, Source("extent", path, axis))
            self._examples[var] = Const(extent.example)
        return self._sizes[extent.name]

    def _strides(self, path: Path, argument: ArrayArgument, shape: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
        if argument.layout == "C":
            return None
        unit, pair = (Const(2), (build.ONE,)) if argument.is_complex else (build.ONE, ())
        if argument.layout == "F":
            return tuple(unit * build.product(shape[:axis]) for axis in range(len(shape))) + pair
        strides: list[Expr] = []
        for axis in range(len(shape) - (argument.layout == "rows")):
            var = Var(self._fresh(f"{self._stem(path)}_stride{axis}"))
            self._add(var, Source("stride", path, axis))
            strides.append(var)
        return (*strides, *((unit,) if argument.layout == "rows" else ()), *pair)


def _attributes(arguments: Sequence[Argument], prefix: Path = ()) -> Iterator[Path]:
    for position, argument in enumerate(arguments):
        if isinstance(argument, TupleArgument):
            yield from _attributes(argument.items, (*prefix, position))
            if isinstance(argument.kind, ObjectKind):
                yield from ((*prefix, position, part) for part in range(len(argument.items)))


def positional(function: Function, result: Result | None = None, py_func: Any = None) -> Translation:
    """A translation whose arguments are the function's parameters, one for one: arrays, and numbers for variables.

    The driver checks each array's shape and strides against the expressions of its buffer.
    """
    if set(free_vars(function.body)) - set(function.params) or set(free_buffers(function.body)) - set(function.params):
        raise InternalError(f"{function.name} uses names that are not among its parameters")
    estimates = dict(function.estimates)
    arguments: list[Argument] = []
    for param in function.params:
        if isinstance(param, Var):
            weak = param.dtype in (INDEX, DType.FLOAT64, DType.BOOL)
            example = param.dtype.normalize(estimates.get(param.name, 0))
            arguments.append(ScalarArgument(param.dtype, example, weak, symbolic=True))
        else:
            shape = tuple(
                int(extent.value) if isinstance(extent, Const) else Size(f"{param.name}_{axis}", 0)
                for axis, extent in enumerate(param.shape)
            )
            layout: Any = "C" if param.strides is None else "strided"
            arguments.append(ArrayArgument(param.dtype, shape, layout, overlap=param.overlap))
    sources = tuple(
        Source("value" if isinstance(param, Var) else "data", (position,))
        for position, param in enumerate(function.params)
    )
    names = tuple(param.name for param in function.params)
    return Translation(function, tuple(arguments), names, sources, result or ConstantResult(), py_func=py_func)
