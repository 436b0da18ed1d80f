"""An upper bound on the number of statements that a function runs."""

from __future__ import annotations

from collections import Counter

from polyc.ir.algebra import Const, Expr, Var
from polyc.ir.analysis.bounds import Scope
from polyc.ir.stmt import Allocate, Block, Body, For, Function, If, Let, While

#: The polynomial Σ count · Π factors, as {factors: count}. A factor is the most trips of a loop, and is not negative.
#: It is not one index expression, since such a product may overflow.
Work = Counter[tuple[Expr, ...]]


def most_work(function: Function) -> Work | None:
    """In terms of the scalar parameters, or None if data decide it. Each trip of a loop counts as a statement too.

    for i in range(n):
        for j in range(i):          max(n, 0) + 2 · max(n, 0) · max(n - 1, 0)
            x[i] += y[j]
    """
    return _work(function.body, Scope([param for param in function.params if isinstance(param, Var)]))


def _work(body: Body, scope: Scope) -> Work | None:
    total = Work()
    for statement in body:
        match statement:
            case While():
                return None
            case For():
                own = _work_of_loop(statement, scope)
            case If():
                then, otherwise = _work(statement.then, scope), _work(statement.otherwise, scope)
                own = None if then is None or otherwise is None else then | otherwise  # the greater count of each term
            case Let() | Allocate() | Block():
                own = _work(statement.body, scope.inside(statement))
            case _:
                own = Work({(): 1})
        if own is None:
            return None
        total.update(own)
    return total


def _work_of_loop(loop: For, scope: Scope) -> Work | None:
    trips = scope.most_trips(loop)
    if trips is None or (each := _work(loop.body, scope.inside(loop))) is None:
        return None
    each[()] += 1
    if isinstance(trips, Const):
        return Work({factors: count * int(trips.value) for factors, count in each.items()})
    return Work({(trips, *factors): count for factors, count in each.items()})
