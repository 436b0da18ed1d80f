"""Reading the header of a container as seldom as possible. Each use of a container names the words that it needs.

    for i in range(n):                  rows = header[a, ROWS]
        rows = header[a, ROWS]    ->    for i in range(n):
        s += items[rows, i]                 s += items[rows, i]

The loop is then affine. A handle that is in scope always names a header, so reading one early is safe.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from polyc.frontend.python.state.draft import (
    Branch,
    Fold,
    Item,
    Items,
    Loop,
    Name,
    Repeat,
    Require,
    Write,
    Written,
    all_items,
)
from polyc.frontend.python.state.heap import Heap
from polyc.graph.shapes import as_tuple
from polyc.ir import Buffer, Const, Expr, Load, Var, build
from polyc.ir.algebra import linear
from polyc.ir.heap import UNBOUNDED
from polyc.ir.traversal import find, free_vars, is_pure, substitute

#: A buffer of headers, and the position of a word in each.
_Word = tuple[Buffer, Expr]


def simplify_headers(heap: Heap, items: Items) -> None:
    """Change the draft in place."""
    if heap.headers:
        headers = _Headers(heap, items)
        headers.hoist(items)
        headers.forward(items, {})
        for body in [items, *(getattr(item, name) for item in all_items(items) for name in item.bodies)]:
            body[:] = [x for x in body if not (isinstance(x, Written) and UNBOUNDED in x.extents)]  # They have served.
        headers.inline(items)


class _Headers:
    def __init__(self, heap: Heap, items: Items) -> None:
        self._buffers = heap.headers
        #: A buffer is known by its shape, so the names in one must stay.
        self._fixed = set(free_vars(tuple(find(tuple(x for item in all_items(items) for x in _trees(item)), Buffer))))
        self._values: dict[Var, Expr] = {}

    def hoist(self, items: Items) -> None:
        """Out of each loop that does not change them."""
        for item in list(items):
            for name in item.bodies:
                self.hoist(getattr(item, name))
            if isinstance(item, Loop | Repeat):
                inside = list(all_items([item]))
                written, named = self._written(inside), {x.var for x in inside if isinstance(x, Name)}
                reads = ((x, load) for x in inside if (load := self._read(x)) is not None)
                hoisted = [x for x, load in reads if _word(load) not in written and named.isdisjoint(free_vars(load))]
                for body in [getattr(each, name) for each in inside for name in each.bodies]:
                    body[:] = [each for each in body if each not in hoisted]
                items[items.index(item) : items.index(item)] = hoisted

    def forward(self, items: Items, known: dict[Load, Expr]) -> None:
        """Use what an earlier read or write has made `known`."""
        for item in list(items):
            item.rewrite(lambda tree: substitute(tree, self._values))
            if isinstance(item, Name) and (load := self._read(item)) is not None:
                item.value = known.get(load, load)
                if known.setdefault(load, item.var) is not item.var and item.var not in self._fixed:
                    self._values[item.var] = item.value
                    items.remove(item)
                continue
            written = self._written(all_items([item]))
            kept = {load: value for load, value in known.items() if _word(load) not in written}
            for name in item.bodies:
                self.forward(getattr(item, name), dict(kept if isinstance(item, Loop | Repeat) else known))
            known = kept
            if type(item) is Write and item.target.buffer in self._buffers and is_pure(item.value):
                known[item.target] = item.value

    def inline(self, items: Items) -> None:
        """A name costs compile time, so it gives way to its load if only simple statements nearby use it."""
        users: dict[Var, list[Item]] = defaultdict(list)
        for item in all_items(items):
            for var in free_vars(_trees(item)):
                users[var].append(item)
        for body in [items, *(getattr(item, name) for item in all_items(items) for name in item.bodies)]:
            for item in list(body):
                if isinstance(item, Name) and (load := self._read(item)) is not None and item.var not in self._fixed:
                    if self._may_inline(body[body.index(item) + 1 :], users[item.var], load):
                        body.remove(item)
                        for user in users[item.var]:
                            user.rewrite(lambda tree: substitute(tree, {item.var: load}))  # noqa: B023

    def _may_inline(self, following: Items, users: Items, load: Load) -> bool:
        pending = set(users)
        for item in following:
            is_scalar = isinstance(item, Write) and not item.extents and not isinstance(item.value, Fold)
            if is_scalar or isinstance(item, Require | Branch):
                pending.discard(item)
            if not pending or _word(load) in self._written(all_items([item])):
                break
        return not pending

    def _read(self, item: Item) -> Load | None:
        is_read = isinstance(item, Name) and isinstance(item.value, Load) and item.value.buffer in self._buffers
        return item.value if is_read else None  # type: ignore[attr-defined]

    def _written(self, items: Iterable[Item]) -> set[_Word]:
        words = set()
        for item in items:
            if isinstance(item, Write) and item.target.buffer in self._buffers:
                first, (count,) = linear(item.target.indices[1]).constant, item.extents or (build.ONE,)
                assert isinstance(count, Const)
                words |= {(item.target.buffer, build.index(first + n)) for n in range(int(count.value))}
        return words


def _word(load: Load) -> _Word:
    return load.buffer, load.indices[1]


def _trees(item: Item) -> tuple[Expr, ...]:
    return tuple(tree for name in item.expressions for tree in as_tuple(getattr(item, name)))
