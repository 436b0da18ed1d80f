"""The table of converters, and the node as a converter sees it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from onnx import GraphProto

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.knowledge import Knowledge
from polyc.graph import shapes
from polyc.graph.dag import Dag, Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.shapes import as_tuple
from polyc.ir import DType, Expr

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

#: The versions of the default operator set whose meaning the converters know.
OLDEST_OPSET, NEWEST_OPSET = 7, 29


class SubgraphRunner(Protocol):
    def __call__(self, body: GraphProto, inputs: Sequence[Any], graph: Dag | None = None) -> list[Any]:
        """The outputs of a subgraph, whose nodes go beside the current one or into `graph`."""


@dataclass(frozen=True)
class Call:
    """One node being converted. `version` is the operator set in which its operator last changed.

    The methods that ask for a value fold it where they can, and otherwise specialize the model at the call.
    """

    graph: Dag
    knowledge: Knowledge
    run_subgraph: SubgraphRunner
    op_type: str
    version: int
    outputs: int

    def array(self, value: Any) -> np.ndarray:
        """The elements of a tensor, or of the attribute that an older version has in its place."""
        return self.knowledge.array(value) if isinstance(value, Tensor) else np.asarray(value)

    def number(self, value: Any) -> Any:
        return self.array(value).item()

    def integers(self, value: Any) -> list[int]:
        return [] if value is None else [int(item) for item in self.array(value).flat]

    def sizes(self, value: Any) -> list[Expr]:
        """Like `integers`, but they may be expressions of the symbolic sizes."""
        return self.knowledge.sizes(value) if isinstance(value, Tensor) else list(shapes.extents(value))

    def static(self, size: Expr) -> int:
        return self.knowledge.static(size, self.graph)

    def count(self, tensor: Tensor) -> Expr:
        """An extent that the data decides."""
        return self.knowledge.count(tensor)

    def constant(self, value: Any, dtype: DType | None = None) -> Tensor:
        return self.graph.constant(np.asarray(value, dtype.numpy if dtype else None))

    def full(self, shape: Sequence[Expr | int], value: float, dtype: DType) -> Tensor:
        return self.graph.apply("full", shape=shapes.extents(shape), value=value, dtype=dtype)

    def iota(self, shape: Sequence[Expr | int], axis: int = 0) -> Tensor:
        return self.graph.apply("iota", shape=shapes.extents(shape), axis=axis)

    def scalar(self, size: Expr) -> Tensor:
        known = shapes.static(size)
        return self.graph.apply("scalar", value=size) if known is None else self.constant(known, size.dtype)


@dataclass(frozen=True)
class Converter:
    """`convert(call, *inputs, **attributes)`. An omitted input is None, and attributes have their version's defaults.

    A `wide` converter sees 16-bit floats as float32, and its results are rounded once.
    """

    convert: Callable[..., Any]
    signature: inspect.Signature
    wide: bool

    def __call__(self, call: Call, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> tuple[Any, ...]:
        try:
            self.signature.bind(call, *inputs, **attributes)
        except TypeError as error:
            raise UnsupportedError(f"this form of {call.op_type} ({error})") from None
        narrow = inputs[0].dtype if self.wide and inputs[0].dtype.is_storage_only else None
        if narrow:
            inputs = [x if x is None else x.astype(computing_type(x.dtype)) for x in inputs]
        result = self.convert(call, *inputs, **attributes)
        results = as_tuple(result)
        return tuple(x.astype(narrow) if narrow and x.dtype is DType.FLOAT32 else x for x in results)


#: By operator name, with its domain in front unless that is the default.
CONVERTERS: dict[str, Converter] = {}


def converter(*names: str, wide: bool = False) -> Callable[[F], F]:
    def register(convert: F) -> F:
        CONVERTERS.update(dict.fromkeys(names, Converter(convert, inspect.signature(convert), wide)))
        return convert

    return register


def choose(attribute: str, value: Any, choices: Mapping[Any, T]) -> T:
    if value not in choices:
        raise InvalidModelError(f"{attribute} is {value!r}, not one of {', '.join(map(repr, choices))}")
    return choices[value]


def qualified(domain: str, op_type: str) -> str:
    return op_type if domain in ("", "ai.onnx") else f"{domain}.{op_type}"
