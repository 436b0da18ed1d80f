"""How far to believe the promise of a `prange`, that its iterations are independent.

    for i in prange(n): out[index[i]] = x[i]          believed: each iteration has a subscript of its own
    for i in prange(n): x[i] = x[i - 1]               false, so the loop keeps its order
    for i in prange(n): hist[k[i]] += 1               not needed: each thread sums into a copy

It settles only conflicts between accesses of which one goes where data send that iteration. A loop with any other
conflict is not believed at all.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from polyc.ir import Buffer, Expr, External, For, Guard, If, Let, Load, Op, Stmt, Store, Var, While, build
from polyc.ir.traversal import (
    buffers_read,
    buffers_written,
    children,
    conjuncts,
    find,
    free_vars,
    is_pure,
    rewrite,
    substitute,
    walk,
)
from polyc.limits import MOST_BINS
from polyc.poly.analysis.dependences import Dependence, across_iterations, among, same_cell
from polyc.poly.model.control import is_affine, is_typical, loop_conditions
from polyc.poly.model.reductions import accumulation_of
from polyc.poly.model.scop import Access, Promise, Scop, Statement, is_private_axis, label_of

#: What an ownership test is worth: an equation, or a pair of bounds, picks out a part of a range.
_WEIGHTS, _ENOUGH = {"eq": 2, "ne": 2, "lt": 1, "le": 1}, 2


def with_promises(scop: Scop, promises: Sequence[Promise]) -> Scop:
    return replace(scop, promises=tuple(_judged(scop, promise) for promise in promises)) if promises else scop


def _judged(scop: Scop, promise: Promise) -> Promise:
    members = [statement for statement in scop.statements.values() if promise.covers(statement)]
    if not members:
        return promise
    steering, believed = _Steering(members, promise.depth), set()
    for dependence in among(scop, [member.name for member in members]):
        buffer = dependence.buffer
        if buffer is None or dependence.where(across_iterations(dependence, promise.depth)) is None:
            continue
        sums = _sums_into(buffer, members)
        if sums and not _are_long_rows(scop, sums, steering):
            doubt = "" if dependence.reduction else f"the updates of {label_of(buffer)} must keep their order"
        elif buffer.overlap:
            doubt = f"{label_of(buffer)} may overlap another argument"
        elif not _is_certain(dependence, steering, promise.depth):
            doubt = ""
            believed.add(buffer)
        elif dependence.reduction:
            doubt = ""
        elif routine := _routine_using(buffer, members):
            doubt = f"its calls of {routine} must keep their order"
        else:
            doubt = f"the promise is false, since its iterations depend on one another through {label_of(buffer)}"
        if doubt:
            return replace(promise, doubt=doubt)
    return replace(promise, arrays=frozenset(believed - _shared_sums(scop, members, steering, promise.depth)))


def _shared_sums(scop: Scop, members: Sequence[Statement], steering: _Steering, depth: int) -> set[Buffer | None]:
    """The arrays in which several iterations are sure to add to one element."""
    sums = (dependence for dependence in among(scop, [member.name for member in members]) if dependence.reduction)
    return {dependence.buffer for dependence in sums if _is_certain(dependence, steering, depth)}


def _is_certain(dependence: Dependence, steering: _Steering, depth: int) -> bool:
    """Do two iterations meet through accesses that data do not steer?"""
    first, second = ([a for a in group if not steering.steers(a)] for group in (dependence.first, dependence.second))
    pairs = dependence.where(across_iterations(dependence, depth))
    if pairs is None or not first or not second:
        return False
    return not same_cell(dependence.source, first, dependence.sink, second).is_disjoint(pairs)


def _routine_using(buffer: Buffer, members: Sequence[Statement]) -> str | None:
    """The name of one that has this as its effect, or that changes it, as the heap's allocator does its books."""
    externals = find(tuple(member.body for member in members), External)
    users = (x for x in externals if buffer.name in x.routine.effects or buffer in buffers_written(x))
    return next((external.routine.name for external in users), None)


def _sums_into(buffer: Buffer, members: Sequence[Statement]) -> list[Store]:
    """The stores to an array that the loop does nothing with but accumulate. Otherwise, none."""
    bodies = tuple(member.body for member in members)
    stores = [store for store in find(bodies, Store) if store.buffer == buffer]
    if not all(map(accumulation_of, stores)):
        return []
    running = Var("#running", buffer.dtype)
    terms = {store: replace(store, value=substitute(store.value, {buffer[store.indices]: running})) for store in stores}
    return [] if buffer in buffers_read(rewrite(bodies, terms.get)) else stores


def _are_long_rows(scop: Scop, sums: Sequence[Store], steering: _Steering) -> bool:
    """Does an inner loop add along rows of an array that is too large for each thread to copy?"""
    lasts = [position for store in sums for position in store.indices[-1:]]
    is_large = is_typical(build.lt(MOST_BINS, build.product(sums[0].buffer.shape)), scop.estimates)
    return is_large and all(is_pure(last) and not steering.counters.isdisjoint(free_vars(last)) for last in lasts)


class _Steering:
    """Which values differ between the iterations of a loop, as far as data, control and ownership tests show."""

    def __init__(self, members: Sequence[Statement], depth: int) -> None:
        bodies = tuple(member.body for member in members)
        loops, lets, stores = find(bodies, For), find(bodies, Let), find(bodies, Store)
        self._counter = members[0].iterators[depth]
        self._iterators = {var for member in members for var in member.iterators}
        #: Those of the loops inside.
        self.counters = {var for member in members for var in member.iterators[depth + 1 :]} | {x.var for x in loops}
        self._inner: set[Var | Buffer] = {*self.counters, *(let.var for let in lets), *buffers_written(bodies)}
        self._varying: set[Var | Buffer] = {self._counter, *buffers_written(tuple(find(bodies, External)))}
        #: What each iteration has a share of, by a test that the model cannot describe.
        self._owned: set[Var | Buffer] = set()
        tests = {test for member in members for test in member.conditions}
        tests.update(test for loop in loops for test in loop_conditions(loop))
        tests.update(test for branch in find(bodies, If) for test in _comparisons(branch.condition))
        controls: list[tuple[Expr, Stmt]] = [(x.condition, x) for x in walk(bodies) if isinstance(x, If | While)]
        controls += [(bound, loop) for loop in loops for bound in (loop.start, loop.stop)]
        count = None
        while count != (count := len(self._varying) + len(self._owned)):
            self._varying.update([let.var for let in lets if self._varies(let.value)])
            self._varying.update([store.buffer for store in stores if self._varies(store.value)])
            self._varying |= buffers_written(tuple(inside for control, inside in controls if self._varies(control)))
            self._share_out(tests)

    def steers(self, access: Access) -> bool:
        for var, position, extent in zip(access.subscripts, access.indices, access.buffer.shape):
            is_modelled = build.eq(var, position) in access.conditions
            if not is_private_axis(extent):
                if not self._owned.isdisjoint(free_vars(position)) if is_modelled else self._varies(position):
                    return True
        return False

    def _share_out(self, tests: set[Expr]) -> None:
        """After `if owner[j] == i`, or within `start[i] <= j < stop[i]`, each iteration has its own values of j."""
        weights, inexact = Counter[Var | Buffer](), set()
        for test in tests:
            if not isinstance(test, Op) or not test.args[0].dtype.is_integer:
                continue
            bare = set(_operands(test, in_subscripts=False))
            operands = set(_operands(test, in_subscripts=True))
            for operand in self._inner & (operands if self._counter in bare else bare):
                if others := operands & self._varying - {operand}:
                    weights[operand] += _WEIGHTS.get(test.name, 0)
                    if not others <= self._iterators or not is_affine(test, free_vars(test)):
                        inexact.add(operand)
        shared = {operand for operand, weight in weights.items() if weight >= _ENOUGH}
        self._varying |= shared
        self._owned |= shared & inexact

    def _varies(self, expr: Expr) -> bool:
        return not self._varying.isdisjoint(_operands(expr, in_subscripts=True))


def _comparisons(condition: Expr) -> Iterator[Expr]:
    for part in conjuncts(condition):
        yield from (node for node in walk(part) if isinstance(node, Op) and node.name in _WEIGHTS)


def _operands(expr: Expr, in_subscripts: bool) -> set[Var | Buffer]:
    """The variables and the arrays that a value is made of. The axes that make a temporary private do not count."""
    found: set[Var | Buffer] = set()
    pending, seen = [expr], set()
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, Var):
            found.add(node)
        elif isinstance(node, Load):
            own = [position for position, extent in zip(node.indices, node.buffer.shape) if not is_private_axis(extent)]
            if in_subscripts or not own:
                found.add(node.buffer)
                pending += own
        else:
            pending += [node.value] if isinstance(node, Guard) else [x for x in children(node) if isinstance(x, Expr)]
    return found
