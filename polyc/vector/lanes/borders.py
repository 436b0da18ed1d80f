"""Subscripts that are clamped or wrapped at an array's borders are plain everywhere else."""

from __future__ import annotations

from collections.abc import Callable

from polyc.ir import Expr, Guard, Load, Op, Select, build
from polyc.ir.traversal import walk


def interior_load(load: Load, varies: Callable[[Expr], bool]) -> tuple[Load, list[Expr]]:
    """The load as it is away from the borders, and the conditions under which the two are the same.

        x[min(j + 1, n - 1)]   =>   x[j + 1], if j + 1 <= n - 1

    `varies` says whether an expression differs between lanes. Only such clamps and wraps are removed.
    """
    conditions: list[Expr] = []

    def plain(index: Expr) -> Expr:
        if not varies(index):
            return index
        match index:
            case Op("min" | "max" as name, (first, second)) if varies(first) != varies(second):
                moving, limit = (plain(first), second) if varies(first) else (plain(second), first)
                conditions.append(build.le(moving, limit) if name == "min" else build.le(limit, moving))
                return moving
            case Op("add" | "sub" as name, arguments):
                return build.op(name, *map(plain, arguments))
            case Guard():
                return build.guard(index.condition, plain(index.value), index.fault)
            case Select() if not any(isinstance(node, Guard) for node in walk(index)):
                arms = (index.then, index.condition), (index.otherwise, ~index.condition)
                usual, condition = min(arms, key=lambda arm: (not varies(arm[0]), len(list(walk(arm[0])))))
                conditions.append(condition)
                return usual
        return index

    return Load(load.buffer, tuple(map(plain, load.indices))), conditions
