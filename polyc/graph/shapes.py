"""Extents of tensors. An extent is an index expression of the loop IR: a constant, or made of symbolic sizes."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from polyc.errors import ShapeError
from polyc.ir import INDEX, Const, Expr, Op, Var, build
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import Range, exact_range, value_range
from polyc.ir.traversal import substitute

Extents = tuple[Expr, ...]

#: An extent as users write it. A string names a symbolic size.
Size = int | str | Expr

#: What a symbolic size is taken to be while its value is unknown.
TYPICAL_SIZE = 128

_INFIX = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "eq": "==", "le": "<=", "lt": "<"}


def extent(size: Size) -> Expr:
    return Var(size) if isinstance(size, str) else build.index(size)


def extents(shape: Iterable[Size]) -> Extents:
    return tuple(map(extent, shape))


def plain(size: Expr) -> Size:
    """An integer or a name where that says it all."""
    return int(size.value) if isinstance(size, Const) else size.name if isinstance(size, Var) else size


def static(size: Expr | int) -> int | None:
    """The value of an extent that is known at compile time."""
    return int(size.value) if isinstance(size, Const) else None if isinstance(size, Expr) else size


def describe(size: Size | Sequence[Size]) -> str:
    """An extent or a shape, for messages."""
    if isinstance(size, tuple | list):
        return f"({', '.join(map(describe, size))}{',' if len(size) == 1 else ''})"
    if isinstance(size, Op) and size.name in _INFIX:
        args = (f"({describe(arg)})" if isinstance(arg, Op) else describe(arg) for arg in size.args)
        return f" {_INFIX[size.name]} ".join(args)
    if isinstance(size, Op):
        return f"{size.name}({', '.join(map(describe, size.args))})"
    return str(size.value if isinstance(size, Const) else size.name if isinstance(size, Var) else size)


def resolve(value: Any, sizes: Mapping[str, int]) -> Any:
    """An extent, a condition or an attribute of a node, with numbers for the symbolic sizes."""
    if isinstance(value, Expr):
        result = substitute(value, {Var(name): Const(size) for name, size in sizes.items()})
        return result.value if isinstance(result, Const) else result
    return tuple(resolve(item, sizes) for item in value) if type(value) is tuple else value


def volume(shape: Iterable[Expr]) -> Expr:
    """The product of extents, in one canonical form whatever their order and grouping."""
    return _monomial(*_factors(shape))


def quotient(dividend: Iterable[Expr], divisor: Iterable[Expr]) -> Expr | None:
    """One product of extents over another, if the division is exact for all sizes."""
    (number, atoms), (by_number, by_atoms) = _factors(dividend), _factors(divisor)
    if by_number == 0 or number % by_number or by_atoms - atoms:
        return None
    return _monomial(number // by_number, atoms - by_atoms)


def axis_in(axis: int, rank: int) -> int:
    """An axis counted from the front."""
    if not -rank <= operator.index(axis) < rank:
        raise ShapeError(f"axis {axis} is out of range for {rank} dimensions")
    return int(axis) % rank


def axes_in(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    if not isinstance(axes, Iterable):
        axes = (axes,)
    result = tuple(axis_in(axis, rank) for axis in axes)
    if len(set(result)) < len(result):
        raise ShapeError(f"an axis is repeated in {result}")
    return result


def as_tuple(value: Any) -> tuple[Any, ...]:
    """For results and subscripts, of which several come as a tuple and one comes bare."""
    return value if isinstance(value, tuple) else (value,)


def replaced(items: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    """The items, with `new` in place of the one at `position`."""
    return (*items[:position], *new, *items[position + 1 :])


def _factors(shape: Iterable[Expr]) -> tuple[int, Counter[Expr]]:
    number, atoms, pending = 1, Counter[Expr](), list(shape)
    while pending:
        factor = pending.pop()
        if isinstance(factor, Const):
            number *= int(factor.value)
        elif isinstance(factor, Op) and factor.name == "mul":
            pending += factor.args
        else:
            atoms[linear(factor).expr()] += 1
    return number, atoms


def _monomial(number: int, atoms: Counter[Expr]) -> Expr:
    return build.product(sorted(atoms.elements(), key=repr)) * number


def never_negative(size: Expr) -> bool:
    """Is that plain from its form? Variables are taken to be sizes."""
    return value_range(size, _range_of_size)[0] >= 0


def _range_of_size(expr: Expr) -> Range | None:
    """Sums and products of sizes do not wrap."""
    least, greatest = INDEX.limits
    if isinstance(expr, Op) and expr.name in ("add", "mul") and expr.dtype is INDEX:
        low, high = exact_range(expr, _range_of_size)
        return max(low, least), min(high, greatest)
    return (0, greatest) if isinstance(expr, Var) and expr.dtype is INDEX else None
