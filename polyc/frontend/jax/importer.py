"""From the equations of a jaxpr to nodes of a graph, through a table of converters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core, source_info_util

from polyc.errors import UnsupportedError
from polyc.graph.dag import Dag, Tensor
from polyc.graph.values import element_type
from polyc.ir import DType

F = TypeVar("F", bound=Callable[..., Any])

#: A random key is one element in a graph: its two words, the first in the low half. So it moves like any other.
KEY = DType.UINT64
GENERATOR = "threefry2x32"

#: By the name of a primitive. A converter takes the call and the operands, and the importer casts its results.
CONVERTERS: dict[str, Callable[..., Any]] = {}


def converter(*names: str) -> Callable[[F], F]:
    def register(convert: F) -> F:
        CONVERTERS.update(dict.fromkeys(names, convert))
        return convert

    return register


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def type_of(aval: Any) -> tuple[DType, tuple[int, ...]]:
    if not isinstance(aval, jax.core.ShapedArray):
        raise UnsupportedError(f"values of type {aval} are not supported")
    if not all(isinstance(size, int) for size in aval.shape):
        raise UnsupportedError(f"the symbolic shape {aval.shape} is not supported")
    if not is_key(aval.dtype):
        return DType.BOOL if aval.dtype == jax.dtypes.float0 else element_type(aval.dtype), aval.shape
    if aval.dtype != jax.random.key_dtype(GENERATOR):
        raise UnsupportedError(f"keys of type {aval.dtype} are not supported")
    return KEY, aval.shape


def packed_keys(keys: Any) -> np.ndarray:
    return np.ascontiguousarray(jax.random.key_data(keys)).view(KEY.numpy).reshape(keys.shape)


def unpacked_keys(array: np.ndarray) -> Any:
    return jax.random.wrap_key_data(array[..., None].view(np.uint32), impl=GENERATOR)


@dataclass(frozen=True)
class Call:
    """One equation being converted. `dtype` and `shape` are what JAX found for its first result."""

    importer: Importer
    equation: Any

    @property
    def graph(self) -> Dag:
        return self.importer.graph

    @property
    def name(self) -> str:
        return self.equation.primitive.name

    @property
    def params(self) -> Mapping[str, Any]:
        return self.equation.params

    @property
    def dtype(self) -> DType:
        return type_of(self.equation.outvars[0].aval)[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.equation.outvars[0].aval.shape

    def iota(self, shape: Sequence[Any], axis: int = 0) -> Tensor:
        return self.graph.apply("iota", shape=shape, axis=axis)

    def through(self, function: Callable[..., Any], *operands: Tensor) -> list[Tensor]:
        """The results of a function that is written in JAX."""
        return self.importer.inline(
            jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype.numpy) for x in operands)), operands
        )


class Importer:
    """`lacking` has all that is unsupported, with the place of its first use. None stands for a value that was lost."""

    def __init__(self, graph: Dag, lacking: dict[str, str]) -> None:
        self.graph = graph
        self.lacking = lacking

    def inline(self, closed: Any, operands: Sequence[Any]) -> list[Any]:
        """Add the equations of a jaxpr, closed or not, and return its results."""
        jaxpr, consts = (closed.jaxpr, closed.consts) if isinstance(closed, core.ClosedJaxpr) else (closed, ())
        values = dict(zip(jaxpr.invars, operands, strict=True))
        values |= {var: self.constant(value, var.aval) for var, value in zip(jaxpr.constvars, consts, strict=True)}

        def value_of(atom: Any) -> Tensor | None:
            return self.constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else values[atom]

        for equation in _live_equations(jaxpr):
            values.update(zip(equation.outvars, self._convert(equation, [*map(value_of, equation.invars)])))
            self._locate(equation)
        return [*map(value_of, jaxpr.outvars)]

    def _convert(self, equation: Any, operands: Sequence[Tensor | None]) -> list[Tensor | None]:
        name = equation.primitive.name
        try:
            types = [type_of(var.aval) for var in equation.outvars]
        except UnsupportedError as error:
            self._report(error.cause)
            operands = [None]
        convert = CONVERTERS.get(name) or _definition(equation)
        if convert is not None and None not in operands:
            try:
                with self.graph.named(name):
                    results = convert(Call(self, equation), *operands)
                    results = results if equation.primitive.multiple_results else _one(results)
                    return [_conformed(value, *expected) for value, expected in zip(results, types, strict=True)]
            except UnsupportedError as error:
                self._report(f"{name} ({error.cause})")
        else:
            self._survey(equation)
        return [self.stand_in(var.aval) for var in equation.outvars]

    def stand_in(self, aval: Any) -> Tensor | None:
        """Any value of this type, so that the search for what is unsupported can go on."""
        try:
            dtype, shape = type_of(aval)
        except UnsupportedError:
            return None
        return self.graph.apply("full", shape=shape, value=0, dtype=dtype)

    def _survey(self, equation: Any) -> None:
        if equation.primitive.name not in CONVERTERS and _definition(equation) is None:
            self._report(equation.primitive.name)
        for jaxpr in core.jaxprs_in_params(equation.params):
            for inner in _live_equations(jaxpr):
                self._survey(inner)

    def _report(self, what: str) -> None:
        self.lacking.setdefault(what, "")

    def _locate(self, equation: Any) -> None:
        """An equation inside one of JAX's own functions has no line of the user's, but the call around it has."""
        for what, place in self.lacking.items():
            self.lacking[what] = place or source_info_util.summarize(equation.source_info)

    def constant(self, value: Any, aval: Any) -> Tensor | None:
        try:
            dtype, shape = type_of(aval)
        except UnsupportedError as error:
            self._report(error.cause)
            return None
        if aval.dtype == jax.dtypes.float0:
            return self.stand_in(aval)
        # JAX may give the memory of an array away, so the graph gets a copy.
        array = packed_keys(value) if is_key(aval.dtype) else np.asarray(value)
        with np.errstate(over="ignore"):
            owned = array.astype(dtype.numpy, order="C").reshape(shape)
        owned.flags.writeable = False
        return self.graph.constant(owned)


def _definition(equation: Any) -> Callable[..., Any] | None:
    """A converter for a primitive of another library, such as Equinox, if its implementation is plain JAX code."""
    function = equation.primitive.impl
    home = getattr(getattr(function, "func", function), "__module__", "jax")
    if equation.effects or home.partition(".")[0] == "jax":
        return None
    try:
        closed = jax.make_jaxpr(lambda *xs: function(*xs, **equation.params))(*(x.aval for x in equation.invars))
    except Exception:  # it needs values, in any way
        return None
    if _mentions(closed.jaxpr, equation.primitive):
        return None
    return lambda call, *operands: call.importer.inline(closed, operands)


def _mentions(jaxpr: Any, primitive: Any) -> bool:
    inner = (_mentions(each, primitive) for each in core.subjaxprs(jaxpr))
    return any(equation.primitive is primitive for equation in jaxpr.eqns) or any(inner)


def _one(results: Any) -> Sequence[Tensor]:
    return [results] if isinstance(results, Tensor) else results


def _conformed(value: Tensor, dtype: DType, shape: tuple[int, ...]) -> Tensor:
    if value.shape != shape:
        raise UnsupportedError(f"polyc finds shape {value.shape}, JAX {shape}")
    return value.astype(dtype)


def _live_equations(jaxpr: Any) -> list[Any]:
    needed, live = {atom for atom in jaxpr.outvars if isinstance(atom, core.Var)}, []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            needed.update(atom for atom in equation.invars if isinstance(atom, core.Var))
            live.append(equation)
    return live[::-1]
