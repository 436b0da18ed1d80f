"""A function of pytrees as one graph, which is called as the function is."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import positional_names
from polyc.frontend.jax.importer import GENERATOR, Importer, is_key, packed_keys, type_of, unpacked_keys
from polyc.graph.arguments import converted
from polyc.graph.dag import Dag
from polyc.ir import DType

_ARRAYS = (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct)
_NUMBERS = (bool, int, float, complex)
_NEEDS_A_VALUE = (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError)


@dataclass(frozen=True)
class Leaf:
    """An array of a pytree. `narrowed` is the 64-bit type that JAX, unless x64 is on, takes in place of its own."""

    name: str
    dtype: DType
    is_key: bool
    narrowed: np.dtype | None = None

    def array(self, value: Any) -> np.ndarray:
        if self.is_key:
            if getattr(value, "dtype", None) != jax.random.key_dtype(GENERATOR):
                raise TypeError(f"input {self.name} must be a key from jax.random.key")
            return packed_keys(value)
        if self.narrowed is not None and isinstance(value, np.ndarray | np.generic) and value.dtype == self.narrowed:
            return np.asarray(value, self.dtype.numpy)
        return converted(value, self.name, self.dtype)


@dataclass(frozen=True)
class Fixed:
    """A leaf that is no array, such as a layer's activation function. The graph is for this one value."""

    name: str
    value: Any


@dataclass(frozen=True)
class Pytrees:
    """The calling convention of a JAX function: each array among the leaves is an input, or an output."""

    parameters: tuple[str, ...]
    given_tree: Any
    given: tuple[Leaf | Fixed, ...]
    returned_tree: Any
    returned: tuple[Leaf | Fixed, ...]

    def inputs(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[np.ndarray]:
        if named:
            rest = self.parameters[len(args) :]
            if named.keys() != set(rest):
                raise TypeError(f"the function was traced with the arguments ({', '.join(self.parameters)})")
            args = (*args, *(named[name] for name in rest))
        values, tree = jax.tree_util.tree_flatten(tuple(args))
        if tree != self.given_tree:
            raise TypeError(f"the arguments have the structure {tree}, and the examples had {self.given_tree}")
        arrays = []
        for leaf, dtype, value in zip(self.given, self._dtypes, values):
            if type(value) is np.ndarray and value.dtype is dtype:
                arrays.append(value)
            elif isinstance(leaf, Leaf):
                arrays.append(leaf.array(value))
            elif type(value) is not type(leaf.value) or value != leaf.value:
                raise TypeError(f"{leaf.name} was fixed at {leaf.value!r} when the function was traced, not {value!r}")
        return arrays

    def arguments(self, inputs: Sequence[np.ndarray]) -> tuple[Any, ...]:
        return _filled(self.given_tree, self.given, inputs)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        return _filled(self.returned_tree, self.returned, outputs)

    @cached_property
    def _dtypes(self) -> list[np.dtype | None]:
        """The arrays that need no conversion."""
        return [leaf.dtype.numpy if isinstance(leaf, Leaf) and not leaf.is_key else None for leaf in self.given]


def _filled(tree: Any, leaves: Sequence[Leaf | Fixed], arrays: Sequence[np.ndarray]) -> Any:
    rest = iter(arrays)
    return tree.unflatten(
        [x.value if isinstance(x, Fixed) else unpacked_keys(next(rest)) if x.is_key else next(rest) for x in leaves]
    )


def fill_graph(graph: Dag, function: Callable[..., Any], examples: tuple[Any, ...]) -> None:
    """Fill an empty graph. Python's numbers are inputs too, unless the function needs their values."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
    for traced in (_ARRAYS + _NUMBERS, (*_ARRAYS, float), _ARRAYS):
        try:
            trace = _Trace(function, examples, traced)
            break
        except Exception as error:  # a function may do anything on finding a tracer in place of a number
            if traced is _ARRAYS and isinstance(error, _NEEDS_A_VALUE):
                advice = "use jax.lax.cond, or close over the value"
                raise UnsupportedError(f"Python needs the value of a traced array; {advice}") from error
            if traced is _ARRAYS:
                raise
    parameters = positional_names(function, len(examples))
    given = _leaves(trace.given, trace.jaxpr.in_avals, lambda path: _name((parameters[path[0].idx], *path[1:])))
    shapes = (aval.shape for aval in trace.jaxpr.in_avals)
    inputs = [graph.input(leaf.name, next(shapes), leaf.dtype) for leaf in given if isinstance(leaf, Leaf)]
    importer = Importer(graph, {})
    results = importer.inline(trace.jaxpr, inputs)
    if importer.lacking:
        uses = (f"{what} at {place}" if place else what for what, place in importer.lacking.items())
        raise UnsupportedError("\n  ".join(["unsupported operators:", *uses]))
    returned = _leaves(trace.returned, trace.jaxpr.out_avals, lambda path: _name(("result", *path)))
    for tensor, leaf in zip(results, (leaf for leaf in returned if isinstance(leaf, Leaf)), strict=True):
        graph.output(tensor, name=leaf.name)
    graph.convention = Pytrees(parameters, trace.given_tree, given, trace.returned_tree, returned)
    graph.drop_dead_nodes()


class _Trace:
    """`given` and `returned` have a path and a value for each leaf. The value is None where the jaxpr has it."""

    def __init__(self, function: Callable[..., Any], examples: tuple[Any, ...], traced: tuple[type, ...]) -> None:
        leaves, self.given_tree = jax.tree_util.tree_flatten_with_path(examples)
        self.given = [(path, None if isinstance(x, traced) else x) for path, x in leaves]

        def flat(*arrays: Any) -> list[Any]:
            rest = iter(arrays)
            result = function(*self.given_tree.unflatten([next(rest) if x is None else x for _, x in self.given]))
            results, self.returned_tree = jax.tree_util.tree_flatten_with_path(result)
            self.returned = [(path, None if isinstance(x, traced) else x) for path, x in results]
            return [x for _, x in results if isinstance(x, traced)]

        self.jaxpr = jax.make_jaxpr(flat)(*(x for _, x in leaves if isinstance(x, traced)))


def _leaves(found: Sequence[tuple[Any, Any]], avals: Sequence[Any], name_of: Callable[[Any], str]) -> tuple[Any, ...]:
    leaves: dict[str, Leaf | Fixed] = {}
    rest = iter(avals)
    for path, value in found:
        name = name_of(path)
        while name in leaves:
            name += "_"
        leaves[name] = _leaf(name, next(rest)) if value is None else Fixed(name, value)
    return tuple(leaves.values())


def _leaf(name: str, aval: Any) -> Leaf:
    try:
        dtype = type_of(aval)[0]
    except UnsupportedError as error:
        raise UnsupportedError(f"{name}: {error.cause}") from None
    is_narrowed = dtype.size == 4 and not jax.config.jax_enable_x64
    return Leaf(name, dtype, is_key(aval.dtype), np.dtype(f"{dtype.kind}8") if is_narrowed else None)


def _name(path: Sequence[Any]) -> str:
    return "_".join(re.findall(r"\w+", " ".join(map(str, path))))
