"""The types and shapes of a function's arguments, written as text: `float64[M,K]:F, int64[N+2], float`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.errors import PolycError
from polyc.ir import Const, DType, Expr, Var, build
from polyc.ir.traversal import substitute

_DECLARATION = re.compile(r"(?P<type>\w+)\s*(?:\[(?P<extents>[^\]]*)\](?P<flags>(?:\s*:[^:]+)*)|=\s*(?P<value>.+))?")
_PYTHON_TYPES = {"int": "int64", "float": "float64", "bool": "bool", "complex": "complex128"}
_OPERATORS: dict[type, Callable[[Any, Any], Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_EXAMPLE = "float64[M,K], float32[N+2]:F, int"


@dataclass(frozen=True)
class Declared:
    """An array, or with no `shape` a scalar. `leading` is the room for the contiguous axis, if that has room to spare.

    A scalar is `weak` if it is one of Python's own. With a `value` it is a constant, and no argument at all in C.
    """

    dtype: DType
    is_complex: bool = False
    shape: tuple[Expr, ...] | None = None
    is_column_major: bool = False
    leading: Expr | None = None
    may_overlap: bool = False
    weak: bool = False
    value: Any = None

    @property
    def is_open_integer(self) -> bool:
        return self.shape is None and self.value is None and self.dtype.is_integer

    @property
    def strides(self) -> tuple[Expr, ...]:
        """In whole elements."""
        assert self.shape is not None
        room = list(self.shape if self.is_column_major else self.shape[::-1])
        room[:1] = room[:1] if self.leading is None else [self.leading]
        strides = tuple(build.product(room[:axis]) for axis in range(len(room)))
        return strides if self.is_column_major else strides[::-1]


@dataclass(frozen=True)
class Signature:
    """`None` stands for an argument that is None. `sizes` are the symbolic ones, in order of first appearance."""

    arguments: tuple[Declared | None, ...]
    sizes: tuple[Var, ...]

    def examples(self, given: Mapping[str, int], default: int | None = None) -> dict[Var, Const]:
        """A value for each size. Those not given are large, and all different, so that none is taken for another."""
        rank = max((len(x.shape) for x in self.arguments if x and x.shape), default=1)
        typical = default or {1: 1 << 20, 2: 1000, 3: 160}.get(rank, 48)
        values = {
            var: Const(given.get(var.name, typical + 8 * k * (default is None))) for k, var in enumerate(self.sizes)
        }
        for x in self.arguments:
            if x and x.shape and isinstance(x.leading, Var) and x.leading.name not in given:
                needed = evaluate(x.shape[0 if x.is_column_major else -1], values)
                values[x.leading] = Const(max(needed + 8, int(values[x.leading].value)))
        return values


def evaluate(extent: Expr, sizes: Mapping[Var, Const]) -> int:
    value = substitute(extent, sizes)
    assert isinstance(value, Const)
    return int(value.value)


def parse_signature(text: str) -> Signature:
    parts = [part.strip() for part in re.split(r",(?![^\[]*\])", text)]
    sizes: dict[Var, None] = {}
    if not parts[-1]:  # a trailing comma, or no arguments
        parts.pop()
    arguments = tuple(_declared(part, sizes) for part in parts)
    return Signature(arguments, tuple(sizes))


def _declared(text: str, sizes: dict[Var, None]) -> Declared | None:
    if text == "None":
        return None
    match = _DECLARATION.fullmatch(text)
    if match is None:
        raise PolycError(f"cannot read the argument type {text!r}; write types like {_EXAMPLE!r}")
    dtype, is_complex = _dtype(match["type"])
    if match["extents"] is None:
        weak = match["type"] in _PYTHON_TYPES
        return Declared(dtype, is_complex, weak=weak, value=match["value"] and _value(match["value"], match["type"]))
    extents = match["extents"].split(",") if match["extents"].strip() else []
    shape = tuple(_extent(extent, sizes) for extent in extents)
    flags = [flag.strip() for flag in match["flags"].split(":")[1:]]
    leading = None
    for flag in flags:
        if (given := re.fullmatch(r"ld\s*=(.+)", flag)) and len(shape) > 1:
            leading = _extent(given[1], sizes)
        elif flag not in ("C", "F", "overlap"):
            raise PolycError(f"{text!r} cannot have ':{flag}'; an array takes :C, :F, :overlap, and with rows :ld=SIZE")
    return Declared(dtype, is_complex, shape, "F" in flags and len(shape) > 1, leading, "overlap" in flags)


def _dtype(name: str) -> tuple[DType, bool]:
    name = _PYTHON_TYPES.get(name, "float64" if name == "double" else name)
    real = {"complex64": "float32", "complex128": "float64"}.get(name, name)
    if real.upper() not in DType.__members__:
        raise PolycError(
            f"there is no type {name!r}; the types are {', '.join(map(str, DType))}, complex64 and complex128"
        )
    return DType[real.upper()], real != name


def _value(text: str, type_name: str) -> Any:
    try:
        value = ast.literal_eval(text)
        typed = np.dtype(_PYTHON_TYPES.get(type_name, type_name)).type(value)
    except (ValueError, TypeError, SyntaxError, OverflowError):
        typed = None
    if typed is None or (typed.dtype.kind in "biu" and typed != value):
        raise PolycError(f"{text!r} is not a value of type {type_name}")
    return typed.item() if type_name in _PYTHON_TYPES else typed


def _extent(text: str, sizes: dict[Var, None]) -> Expr:
    def convert(node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int(value)) if value < 1 << 56:
                return Const(int(value))
            case ast.Name():
                return Var(node.id)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](convert(node.left), convert(node.right))
        raise SyntaxError

    try:
        tree = ast.parse(text.strip(), mode="eval").body
        extent = convert(tree)
    except (SyntaxError, ValueError):
        extent = Const(-1)
    if isinstance(extent, Const) and extent.value < 0:
        raise PolycError(f"cannot read the extent {text.strip()!r}; use names, whole numbers, +, -, * and //")
    names = sorted((node for node in ast.walk(tree) if isinstance(node, ast.Name)), key=lambda node: node.col_offset)
    sizes.update(dict.fromkeys(Var(node.id) for node in names))
    return extent
