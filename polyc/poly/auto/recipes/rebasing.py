"""Trade a nest's loops for combinations of them, in which its accesses are plainer.

With w = i + k, a scatter becomes a sum into one element:

    for i in range(n):                     for w in range(n + p - 1):
        for k in range(p):            ->       for k in range(max(0, w - n + 1), min(p, w + 1)):
            y[i + k] += a[i] * b[k]                y[w] += a[w - k] * b[k]
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import Var
from polyc.ir.algebra import linear
from polyc.ir.traversal import substitute
from polyc.poly.auto.recipes import loops
from polyc.poly.auto.rules.rows import banded, iterator_of
from polyc.poly.auto.rules.windows import rebase_windows, sliding
from polyc.poly.auto.search import Candidate, Search, SearchScope, heaviest
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import signed_stride
from polyc.poly.model.scop import Access, Scop, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf

#: Each further counter in a gathered subscript adds a loop whose bounds depend on all the others.
_MOST_TERMS = 4


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    if not scope.lanes:
        return
    for how, rebased in (("gathered", _gathered), ("with its channels", _with_channels)):
        if other := rebased(plan, scope):
            yield from ((f"{how}, {label}", each) for label, each in loops.candidates(search, other, scope))


def _gathered(plan: Plan, scope: SearchScope) -> Plan | None:
    """`y[i + k] += a[i] * b[k]` scatters. In a loop over i + k, around the shorter one, each sum has a register."""
    leaf = plan.tree.leaves[0]
    statement, shape = plan.scop.statements[leaf.statement], geometry(plan.scop, leaf)
    write = next((access for access in statement.accesses if access.writes and access.reduction and access.exact), None)
    depths = range(scope.depth, len(leaf.levels))
    extents = {var: shape.extent(scope.depth, d) for d in depths if (var := iterator_of(plan.scop, leaf, d))}
    if write is None or len(plan.tree.leaves) > 1 or len(extents) < len(depths):
        return None
    outer, inner = [], list(extents)
    for index in write.indices:
        terms = {var: factor for var, factor in linear(index).terms.items() if isinstance(var, Var) and var in inner}
        if terms:
            longest = max(terms, key=extents.__getitem__)
            if abs(terms[longest]) != 1 or len(terms) > _MOST_TERMS:
                return None
            outer.append((index, len(terms)))
            inner.remove(longest)
    if all(count == 1 for _, count in outer):
        return None
    names = [*(f"y{axis}" for axis in range(len(outer))), *(var.name for var in inner)]
    return banded(plan, scope.depth, names, [{leaf.statement: value} for value in (*(x for x, _ in outer), *inner)])


def _with_channels(plan: Plan, scope: SearchScope) -> Plan | None:
    """A loop over pixels and a short one over their channels walk memory as one loop, which can fill vectors."""
    scop, row, counts = plan.scop, {}, set()
    for leaf in plan.tree.leaves:
        pixel = iterator_of(scop, leaf, scope.depth)
        found = pixel and _channels(scop, leaf, scope.depth, pixel)
        if not pixel or not found:
            return None
        row[leaf.statement] = found[1] * pixel + found[0]
        counts.add(found[1])
    inside = [scop.statements[name] for name in row]
    private = {a.memory for s in inside for a in s.accesses if _has_private_pixels(a, scope.depth)}
    if len(counts) > 1 or any(private & other.touched for other in scop.statements.values() if other not in inside):
        return None
    name = f"{heaviest(plan).levels[scope.depth].name}_channels"
    return banded(rebase_windows(plan, scope.depth), scope.depth, [name], [row])


def _has_private_pixels(access: Access, depth: int) -> bool:
    """Is it a temporary with a subscript for the loop at this depth? One for a whole row is a plain array."""
    return sum(map(is_private_axis, access.buffer.shape)) > depth


def _channels(scop: Scop, leaf: Leaf, depth: int, pixel: Var) -> tuple[Var, int] | None:
    """An inner iterator with n values, such that a step of `pixel` is n of its steps in every array; and n."""
    shape = geometry(scop, leaf)
    accesses = [a for a in scop.statements[leaf.statement].accesses if not all(map(is_private_axis, a.buffer.shape))]
    windows = sliding(scop, leaf, depth)
    elements = [(access.buffer, substitute(access.indices, windows)) for access in accesses]
    for inner in range(depth + 1, len(leaf.levels)):
        channel, count = iterator_of(scop, leaf, inner), round(shape.extent(depth, inner))
        if channel and 1 < count < SHORT_LOOP <= shape.extent(depth, depth):
            steps = {tuple(signed_stride(*element, var, scop) for var in (pixel, channel)) for element in elements}
            if steps <= {(count, 1), (-count, -1), (0, 0)}:
                return channel, count
    return None
