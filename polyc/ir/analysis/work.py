"""An upper bound on the work that a function does, and whether that is worth waking the workers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from polyc.hardware import Machine
from polyc.ir import build
from polyc.ir.algebra import Const, Expr, Op, Var
from polyc.ir.analysis.bounds import Scope
from polyc.ir.analysis.costs import slots
from polyc.ir.expr import Load
from polyc.ir.external.nodes import External
from polyc.ir.stmt import Allocate, Block, Body, For, Function, If, Let, Stmt, While
from polyc.ir.traversal import find

#: The polynomial Σ count · Π factors, as {factors: count}. A factor is the most trips of a loop, and is not negative.
#: It is not one index expression, since such a product may overflow.
Work = Counter[tuple[Expr, ...]]

#: What a statement or an expression counts for, beyond the 1 that each simple statement does.
Weight = Callable[[Stmt | Expr], int]

#: Counts of operations stop here, so that the product of two cannot overflow.
PLENTY = 1 << 30


def is_large(function: Function, machine: Machine) -> Expr:
    """Could a call do enough work to be worth more than one thread? Give it the function before it is scheduled."""
    return build.le(operations_worth_threads(machine), most_operations(function))


def operations_worth_threads(machine: Machine) -> int:
    """Two threads save at most half of the time, which must pay for a wake-up. An operation counts as a cycle."""
    return min(round(2 * machine.wake_seconds * machine.frequency), PLENTY)


def most_operations(function: Function) -> Expr:
    """A formula in the parameters for a call's loads, stores and arithmetic. Each term stops at about 10⁹."""
    work = most_work(function, lambda node: len(find(node, Load)) + sum(slots(op.name) for op in find(node, Op)))
    if work is None:
        return build.const(PLENTY)
    total: Expr = build.ZERO
    for factors, count in work.items():
        term: Expr = build.const(min(count, PLENTY))
        for factor in factors:
            term = build.minimum(term * build.minimum(factor, PLENTY), PLENTY)
        total += term
    return total


def most_work(function: Function, weight: Weight = lambda _: 0) -> Work | None:
    """In terms of the scalar parameters, or None if data decide it. Each trip of a loop counts as a statement too.

    for i in range(n):
        for j in range(i):          max(n, 0) + 2 · max(n, 0) · max(n - 1, 0)
            x[i] += y[j]
    """
    return _work(function.body, Scope([param for param in function.params if isinstance(param, Var)]), weight)


def _work(body: Body, scope: Scope, weight: Weight) -> Work | None:
    total = Work()
    for statement in body:
        match statement:
            case While():
                return None
            case For():
                own = _work_of_loop(statement, scope, weight)
            case If():
                then, otherwise = _work(statement.then, scope, weight), _work(statement.otherwise, scope, weight)
                own = None if then is None or otherwise is None else then | otherwise  # the greater count of each term
            case Let() | Allocate() | Block():
                own = _work(statement.body, scope.inside(statement), weight)
            case External():
                own = _work_of_routine(statement, scope)
            case _:
                own = Work({(): 1 + weight(statement)})
        if own is None:
            return None
        total.update(own)
        if isinstance(statement, If | Let):
            total += Work({(): weight(statement.condition if isinstance(statement, If) else statement.value)})
    return total


def _work_of_routine(external: External, scope: Scope) -> Work | None:
    """A cycle counts as a statement. A routine that raises runs only once."""
    if external.fault:
        return Work({(): 1})
    return _work_of_loop(For(Var("$cycle"), build.ZERO, external.cycles, ()), scope, lambda _: 0)


def _work_of_loop(loop: For, scope: Scope, weight: Weight) -> Work | None:
    trips = scope.most_trips(loop)
    if trips is None or (each := _work(loop.body, scope.inside(loop), weight)) is None:
        return None
    each[()] += 1
    if isinstance(trips, Const):
        return Work({factors: count * int(trips.value) for factors, count in each.items()})
    return Work({(trips, *factors): count for factors, count in each.items()})
