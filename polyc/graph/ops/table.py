"""The operator table. An operator is declared once, and every stage reads it from here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any, TypeVar

from polyc.errors import UnsupportedError

F = TypeVar("F", bound=Callable[..., Any])


class Kind(Enum):
    """How an operator may be fused."""

    #: Each result comes from the same position of the operands, after broadcasting.
    ELEMENTWISE = "elementwise"
    #: Each result is an expression of its indices, and the lowering emits no statement.
    VIEW = "view"
    #: Each result folds elements of one operand.
    REDUCTION = "reduction"
    #: Each result is a sum of products, and every operand is read many times.
    CONTRACTION = "contraction"
    #: Anything else. It gets a kernel of its own.
    OPAQUE = "opaque"
    #: Defined by other operators.
    COMPOSITE = "composite"


@dataclass(frozen=True)
class Operator:
    """`define` is a lowering for a primitive, and a decomposition for a composite."""

    name: str
    kind: Kind
    define: Callable[..., Any]
    reference: Callable[..., Any] | None


OPERATORS: dict[str, Operator] = {}


def primitive(name: str, kind: Kind, reference: Callable[..., Any]) -> Callable[[F], F]:
    """Declare an operator by its lowering, `lower(lowering, *inputs, **attributes)`, from lazy tensors to lazy tensors.

    The lowering is also the shape and type rule: inference runs it on placeholders and discards what it emits.
    `reference(*arrays, **attributes)` computes the same with NumPy; it gets numbers for symbolic sizes.
    """
    return _declaration(name, kind, reference)


def composite(name: str, reference: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Declare an operator by its decomposition, `decompose(*inputs, **attributes)`, on values of any context."""
    return _declaration(name, Kind.COMPOSITE, reference)


def lookup(name: str) -> Operator:
    if name not in OPERATORS:
        raise UnsupportedError(f"there is no operator named {name!r}")
    return OPERATORS[name]


def _declaration(name: str, kind: Kind, reference: Callable[..., Any] | None) -> Callable[[F], F]:
    def declare(define: F) -> F:
        if name in OPERATORS or name in ("input", "constant"):
            raise ValueError(f"an operator named {name!r} exists already")
        OPERATORS[name] = Operator(name, kind, define, reference)
        return define

    return declare
