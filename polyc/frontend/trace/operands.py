"""The operands of a traced call: tensors, some of which stand for Python numbers, among constants."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from polyc.graph.values import Context, Value


@dataclass(frozen=True)
class Weak:
    """A tensor that stands for a Python number, and so takes the type of the array beside it."""

    tensor: Value


def plain(operand: Any) -> Any:
    return operand.tensor if isinstance(operand, Weak) else operand


def sample(operand: Any) -> Any:
    """What stands for the operand in `common_type`."""
    return operand.tensor.dtype.normalize(0) if isinstance(operand, Weak) else operand


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples, lists and dicts, with `change` applied to everything else in them."""
    if type(value) in (tuple, list):
        return type(value)(mapped(change, item) for item in value)
    if type(value) is dict:
        return {key: mapped(change, item) for key, item in value.items()}
    return change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def context_of(operands: Any) -> Context:
    for operand in map(plain, leaves(operands)):
        if isinstance(operand, Value):
            return operand.context
    raise TypeError("an operator needs a tensor among its operands; make one with Graph.input or Graph.constant")
