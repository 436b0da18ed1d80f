"""Steps that remove obstacles before any loop is moved.

They privatize workspaces, inline the terms of sums, keep scalars in place, and split off edges, as here:

    for i in range(n):                        ->   for i in range(n):
        y[i] = x[i - 1 if i > 0 else n - 1]            if i > 0: y[i] = x[i - 1]
                                                       if i == 0: y[i] = x[n - 1]
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from polyc.ir import Buffer, Const, Expr, Load, Select, Store
from polyc.ir.analysis.costs import slots
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import find, free_vars, is_pure, substitute
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import Search, SearchScope, divides, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.cost.work import work
from polyc.poly.extraction.privatization import shared_source_depth
from polyc.poly.model.control import is_affine, is_typical
from polyc.poly.model.reductions import accumulation_of
from polyc.poly.model.scop import Statement
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Hoist, Inline, InPlace, Privatize, Split
from polyc.poly.steps.arguments import write_index
from polyc.poly.steps.invariants import invariant_statements
from polyc.poly.steps.storage import array_reference
from polyc.poly.tree import Leaf, Nest, nests_in

#: A statement is split on no more conditions than this.
_MOST_EDGES = 4

#: With fewer rounds than this, a workspace's final copy costs about what its other rounds save.
_FEWEST_ROUNDS = 4

#: Finding what a loop leaves unchanged takes time quadratic in its statements.
_MOST_STATEMENTS = 40

#: The pieces of a concatenation that get loops of their own, and the iterations of the first and the last.
_MOST_PIECES, _THINNEST_PIECE = 16, 8


def prepare(search: Search, plan: Plan) -> Plan:
    for root in plan.tree.roots:
        if isinstance(root, Nest) and len(root.leaves) > 1 and not search.is_negligible(plan.focus(root.statements)):
            plan = _privatize_workspaces(search, plan, root)
    plan = _hoist_tables(search, _factor_in_place(_inline_terms(plan)))
    for name in list(plan.tree.positions):
        statement = plan.scop.statements[name]
        plan = (
            _split_interior(search, plan, statement)
            or _split_pieces(search, plan, statement)
            or _split_edges(search, plan, statement)
        )
    return plan


def _privatize_workspaces(search: Search, plan: Plan, root: Nest) -> Plan:
    """An argument that each iteration of a data-parallel loop fills afresh is a workspace, and need not be shared."""
    statements = [plan.scop.statements[name] for name in root.statements]
    writes = [(statement, access) for statement in statements for access in statement.accesses if access.writes]
    for buffer in dict.fromkeys(access.buffer for _, access in writes if access.buffer not in plan.scop.temporaries):
        users = [statement for statement in statements if buffer.name in statement.touched]
        may_copy = not buffer.overlap and not isinstance(buffer, HeapBuffer)
        if not may_copy or len(users) < 2 or (depth := shared_source_depth(users)) == 0:
            continue
        moved = {access.buffer for _, access in writes if users[0].iterators[depth - 1] in free_vars(access.indices)}
        if buffer not in moved and moved - plan.scop.temporaries:
            plan = plan.attempt(Privatize(buffer.name, f"{users[0].name}.{users[0].labels[depth - 1]}")) or plan
        else:
            plan = _privatize_rows(search, plan, buffer, users) or plan
    return plan


def _privatize_rows(search: Search, plan: Plan, buffer: Buffer, users: list[Statement]) -> Plan | None:
    """A large argument whose rows each serve one iteration of a sweep, in a loop that repeats the sweeps.

    One row at a time then stays in cache, and only the last round writes the argument:

        for t in range(steps):                    for t in range(steps):
            for i in range(n):                        for i in range(n):
                P[i, :] = f(U[i, :])         ->           row[:] = f(U[i, :])
                U[i, :] = g(P[i, :])                      if t == steps - 1: P[i, :] = row[:]
                                                          U[i, :] = g(row[:])
    """
    rounds = geometry(plan.scop, plan.tree.leaf(users[0].name)).trip(0)
    size = buffer.dtype.size * prod(typical_shape(buffer, plan.scop))
    if rounds < _FEWEST_ROUNDS or size < search.machine.private_cache.size or any(len(u.iterators) < 2 for u in users):
        return None
    if any(u.iterators[0] in free_vars(a.indices) for u in users for a in u.accesses if a.buffer == buffer):
        return None
    sweeps = {user.source.levels[1].loop.serial: user for user in reversed(users)}
    return plan.attempt(*(Privatize(buffer.name, f"{user.name}.{user.labels[1]}") for user in sweeps.values()))


def _hoist_tables(search: Search, plan: Plan) -> Plan:
    """A costly table that each iteration works out anew, such as the pivots of a solve with fixed coefficients."""
    for statement, depth in [(heaviest(plan.focus(n.statements)).statement, n.depth) for n in plan.tree.nests][::-1]:
        nest, shape = plan.tree.nest(statement, depth), geometry(plan.scop, plan.tree.leaf(statement))
        if not 2 <= len(nest.leaves) <= _MOST_STATEMENTS or all(isinstance(child, Leaf) for child in nest.children):
            continue
        if shape.trip(depth) < _FEWEST_ROUNDS or search.is_negligible(plan.focus(nest.statements)):
            continue
        writers = invariant_statements(plan.scop, nest)
        rows = [writer for writer in writers if len(writer.iterators) > nest.depth + 1]
        cells = sum(geometry(plan.scop, plan.tree.leaf(w.name)).instances for w in rows) / shape.runs(nest.depth + 1)
        is_costly = sum(work(plan.scop, writer).slots for writer in rows) >= slots("div")
        if is_costly and 8 * cells < search.machine.private_cache.size / 2:
            # Inner loops come first, or the table would hold a copy for each of their iterations, such as channels.
            inner = [each for each in nests_in(nest.children) if invariant_statements(plan.scop, each)]
            for loop in (*reversed(inner), nest):
                plan = plan.attempt(Hoist(loop.reference)) or plan
    return plan


def _inline_terms(plan: Plan) -> Plan:
    """A sum whose terms are named first, as in `d = x - y; s += d * d`, is a product once they are written out."""
    for name in [leaf.statement for leaf in plan.tree.leaves if len(leaf.levels) >= 3]:
        statement = plan.scop.statements.get(name)
        if statement is None or not isinstance(statement.body, Store) or not accumulation_of(statement.body):
            continue
        if not (statement.body.reduction or plan.scop.mode.is_strict):
            continue  # an update whose every result is read is no product, and would only repeat the terms' work
        inlined = plan
        while (writer := _named_term(inlined, name)) and (shorter := inlined.attempt(Inline(writer))):
            inlined = shorter
        if inlined is not plan and product_of(inlined, inlined.tree.leaf(name), SearchScope()):
            plan = inlined
    return plan


def _factor_in_place(plan: Plan) -> Plan:
    """Blocking a factorization would expand its scalars to whole matrices, when they can live in the matrix itself."""
    scop = plan.scop
    sums = [scop.statements[leaf.statement] for leaf in plan.tree.leaves if product_of(plan, leaf, SearchScope())]
    for statement in sums:
        for buffer in dict.fromkeys(a.buffer for a in statement.accesses if a.buffer in scop.temporaries):
            users = [other for other in scop.statements.values() if buffer.name in other.touched]
            if any(other.written & statement.touched - {buffer.name} for other in users if other is not statement):
                plan = plan.attempt(InPlace(array_reference(plan.tree, buffer))) or plan
    return plan


def _named_term(plan: Plan, name: str) -> str | None:
    """A statement that sets a scalar for this one alone, or that merely names an element."""
    statements = plan.scop.statements
    for access in statements[name].accesses:
        if access.buffer in plan.scop.temporaries and access.memory not in statements[name].written:
            users = [other for other in statements.values() if access.memory in other.touched and other.name != name]
            first = users[0] if users else None
            if first and access.indices == first.iterators and isinstance(first.body, Store):
                if len(users) == 1 or isinstance(first.body.value, Load):
                    return first.name
    return None


def _split_edges(search: Search, plan: Plan, statement: Statement) -> Plan:
    """Subscripts that wrap round at a boundary are plain in the interior, which can then be vectorized."""
    if statement.is_opaque or not statement.iterators:
        return plan
    choices = (choice for access in statement.accesses for choice in find(access.indices, Select))
    tests = [
        test
        for test in dict.fromkeys(choice.condition for choice in choices)
        if is_affine(test, statement.iterators) and statement.iterators[-1] in free_vars(test)
    ]
    if not 0 < len(tests) <= _MOST_EDGES or search.is_negligible(plan.focus([statement.name])):
        return plan
    return _split(plan, statement, tests)[0]


def _split_pieces(search: Search, plan: Plan, statement: Statement) -> Plan | None:
    """Each piece of a concatenation gets a loop of its own, which has no choice left to make.

    for j in range(n):                          ->   for j in range(m): y[j] = a[j]
        y[j] = a[j] if j < m else b[j - m]           for j in range(m, n): y[j] = b[j - m]
    """
    choices = find(statement.body.value, Select) if isinstance(statement.body, Store) else []
    if not choices or not statement.iterators or search.is_negligible(plan.focus([statement.name])):
        return None
    leaf, depth = plan.tree.leaf(statement.name), len(statement.iterators) - 1
    counter, values = statement.iterators[depth], geometry(plan.scop, leaf).corners[depth, :, depth]
    if leaf.levels[depth].value != counter or plan.tree.nest(statement.name, depth).children != (leaf,):
        return None

    def is_seam(test: Expr) -> bool:
        """Does it change its answer well inside the loop? The vector passes peel what is thinner."""
        ends = round(values.min()) + _THINNEST_PIECE - 1, round(values.max()) - _THINNEST_PIECE + 1
        first, last = (is_typical(substitute(test, {counter: Const(end)}), plan.scop.estimates) for end in ends)
        return ends[0] < ends[1] and first != last and is_affine(test, statement.iterators)

    tests = [test for test in dict.fromkeys(choice.condition for choice in choices) if is_seam(test)]
    if not 0 < len(tests) < _MOST_PIECES:
        return None
    split, parts = _split(plan, statement, tests)
    return split.attempt(Distribute(reference(split.tree.leaf(parts[0]), depth))) if len(parts) > 1 else None


def _split_interior(search: Search, plan: Plan, statement: Statement) -> Plan | None:
    """A statement whose choice on data is a blend in the interior and a branch at the borders gets loops for each."""
    if not isinstance(statement.body, Store):
        return None
    value, tests = statement.body.value, list[Expr]()
    while isinstance(value, Select) and is_affine(value.condition, statement.iterators):
        if all(is_pure(choice.condition) for choice in find(value.otherwise, Select)):
            return None
        tests.append(value.condition)
        value = value.then
    if not tests or find(value, Select) or search.is_negligible(plan.focus([statement.name])):
        return None
    return _split(plan, statement, tests)[0]


def _split(plan: Plan, statement: Statement, tests: Sequence[Expr]) -> tuple[Plan, list[str]]:
    """The plan in which each part of the statement has one answer to each test, and those parts."""
    names = [statement.name]
    for test in tests:
        for name in list(names):
            is_edge = divides(plan.scop, plan.scop.statements[name], test)
            if is_edge and (split := plan.attempt(Split(name, (write_index(test, statement),)))):
                plan, names = split, [*(other for other in names if other != name), *split.tree.parts(name)]
    return plan, names
