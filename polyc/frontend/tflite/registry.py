"""The table of converters, and what a converter is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

import numpy as np

from polyc.errors import InvalidModelError
from polyc.frontend.knowledge import Knowledge
from polyc.frontend.tflite.files import Operator
from polyc.frontend.tflite.quantization import Quantization
from polyc.graph import shapes
from polyc.graph.dag import Dag, Tensor
from polyc.ir import DType, Expr

F = TypeVar("F", bound=Callable[..., Any])


class Scope(Protocol):
    """The graph that is being filled."""

    graph: Dag
    knowledge: Knowledge

    @property
    def variables(self) -> dict[str, Tensor]:
        """The present value of each resource variable."""

    def inline(self, function: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs of the file's function with this number."""

    def inside(self, graph: Dag) -> Scope:
        """The scope of a branch or of a loop's body."""


@dataclass(frozen=True)
class Call:
    """One operator being converted. The methods that ask for a value raise `Undecided` if only a call gives it."""

    scope: Scope
    operator: Operator

    @property
    def graph(self) -> Dag:
        return self.scope.graph

    @property
    def options(self) -> Any:
        if self.operator.options is None:
            raise InvalidModelError("its options are missing")
        return self.operator.options

    def option(self, name: str, default: Any) -> Any:
        """For an operator that may have no options."""
        return getattr(self.operator.options, name, default)

    @property
    def result_type(self) -> DType:
        dtype = self.operator.outputs[0].dtype
        if dtype is None:
            raise InvalidModelError("its result is not a tensor")
        return dtype

    @property
    def result_quantization(self) -> Quantization | None:
        return self.operator.outputs[0].quantization

    def quantization(self, position: int) -> Quantization | None:
        slot = self.operator.inputs[position]
        return slot.quantization if slot else None

    def real(self, position: int, x: Tensor) -> Tensor:
        """The numbers that the input at this position stands for."""
        quantization = self.quantization(position)
        return quantization.real(x) if quantization else x

    def zero(self, x: Tensor) -> int:
        """What stands for 0 in the first input."""
        quantization = self.quantization(0)
        return quantization.zero.item() if quantization and x.dtype.is_integer else 0

    def array(self, tensor: Tensor) -> np.ndarray:
        return self.scope.knowledge.array(tensor)

    def integer(self, tensor: Tensor) -> int:
        return int(self.array(tensor).item())

    def integers(self, tensor: Tensor) -> list[int]:
        return [int(item) for item in self.array(tensor).flat]

    def sizes(self, tensor: Tensor) -> list[Expr]:
        """Like `integers`, but they may be expressions of the symbolic sizes."""
        return self.scope.knowledge.sizes(tensor)

    def static(self, size: Expr) -> int:
        return self.scope.knowledge.static(size, self.graph)

    def full(self, shape: Sequence[Expr | int], value: float, dtype: DType) -> Tensor:
        return self.graph.apply("full", shape=shapes.extents(shape), value=value, dtype=dtype)

    def iota(self, shape: Sequence[Expr | int], axis: int = 0) -> Tensor:
        return self.graph.apply("iota", shape=shapes.extents(shape), axis=axis)


class Takes(Enum):
    """How a converter gets quantized inputs. Whichever it is, a result of floats is quantized after it."""

    #: As the floats that they stand for.
    REAL = auto()
    #: As their integers.
    STORED = auto()
    #: As their integers if they and the results are all quantized alike, and otherwise as floats.
    EITHER = auto()


@dataclass(frozen=True)
class Converter:
    """`convert(call, *inputs)`, where an omitted input is None.

    A `recurrent` one gets None for its states too, and applies its activation itself.
    """

    convert: Callable[..., Any]
    takes: Takes
    recurrent: bool


#: By the operator's name in the schema, or by "custom" and its own name.
CONVERTERS: dict[str, Converter] = {}


def converter(*names: str, takes: Takes = Takes.REAL, recurrent: bool = False) -> Callable[[F], F]:
    def register(convert: F) -> F:
        CONVERTERS.update(dict.fromkeys(names, Converter(convert, takes, recurrent)))
        return convert

    return register
