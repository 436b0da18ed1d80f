"""A chain of products is multiplied in its cheapest order. That rounds differently, and so needs fastmath.

    t[i, j] = Σₖ a[i, k] * b[k, j]                  u[k] = Σⱼ b[k, j] * v[j]
    y[i] = Σⱼ t[i, j] * v[j]             ->         y[i] = Σₖ a[i, k] * u[k]

A chain is found in the sums, so it may be spelled with `@`, `dot`, `einsum` or `sum`, and over several lines.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from math import prod
from operator import mul

from polyc.frontend.python.optimize.inlining import evaluated
from polyc.frontend.python.state.draft import Fold, Items, Place, Write, places
from polyc.frontend.python.state.hazards import Hazards
from polyc.frontend.python.state.values import at_indices, axis_vars
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.contraction_order import contract_in_order
from polyc.graph.shapes import TYPICAL_SIZE
from polyc.ir import Buffer, Expr, Guard, Load, Op, Var, build
from polyc.ir.analysis.inlining import summarize
from polyc.ir.traversal import buffers_read, find, free_vars, substitute

#: The order of the source is kept, unless another has fewer terms by this factor.
_WORTHWHILE = 0.8

#: A factor, and the counters that it depends on.
_Term = tuple[Expr, list[Var]]


def reorder_chains(ws: Workspace, items: Items, kept: set[Buffer]) -> None:
    """Change the draft in place. `kept` buffers are read after it ends."""
    everything = places(items)
    hazards, mentions = Hazards(everything, ws.prover), Counter(kept)
    for place in everything:
        mentions.update(read.buffer for read in summarize(*evaluated(place.item)).reads.elements())
    sums = {
        write.target.buffer: place
        for place in everything
        if isinstance(write := place.item, Write) and _is_sum(write) and hazards.is_written_once(write.target.buffer)
    }
    private = {buffer: place for buffer, place in sums.items() if mentions[buffer] == 1}
    absorbed: set[Place] = set()
    for place in reversed(sums.values()):
        if place not in absorbed:
            chain = _Chain(ws, place, private, hazards)
            if chain.links and (writes := chain.reordered()):
                absorbed.update(chain.links)
                position = place.siblings.index(place.item)
                place.siblings[position : position + 1] = writes
                for link in chain.links:
                    link.siblings.remove(link.item)


class _Chain:
    """A sum, with the sums that only it reads written out: one product of `factors` over the box `extents`."""

    def __init__(self, ws: Workspace, root: Place, private: dict[Buffer, Place], hazards: Hazards) -> None:
        assert isinstance(root.item, Write) and isinstance(root.item.value, Fold)
        self._ws, self._root, self._write, self._fold = ws, root, root.item, root.item.value
        self._private, self._hazards = private, hazards
        self._axes = list(axis_vars(len(self._write.extents)))
        self.extents: dict[Var, Expr] = dict(zip(self._axes, self._write.extents))
        self.links: list[Place] = []
        #: The terms of all the sums, as they are written.
        self._work = 0
        self.factors = list(self._factors(self._fold, self._axes))

    def reordered(self) -> Items | None:
        """The statements that compute the root in a cheaper order, if there is one."""
        terms = [(factor, [var for var in free_vars(factor) if var in self.extents]) for factor in self.factors]
        scalars, terms = [factor for factor, used in terms if not used], [term for term in terms if term[1]]
        if len(terms) < 3 or self.extents.keys() - self._axes - {var for _, used in terms for var in used}:
            return None
        if any(self._private.get(buffer) in self.links for buffer in buffers_read(tuple(self.factors))):
            return None  # a common subexpression has mentioned it twice
        writes: Items = []
        work = 0

        def step(operands: list[_Term], kept: list[Var]) -> _Term:
            nonlocal work
            is_last = kept is self._axes
            summed = list(dict.fromkeys(var for _, used in operands for var in used if var not in kept))
            work += self._volume(kept + summed) * (len(operands) - 1)
            product = reduce(mul, [*scalars * is_last, *(factor for factor, _ in operands)])
            counters = tuple(self._ws.builder.var("@k") for _ in summed)
            value = substitute(product, dict(zip(kept + summed, axis_vars(len(kept)) + counters)))
            if summed:
                value = replace(self._fold, counters=counters, extents=self._shape(summed), term=value)
            array = self._write.target.buffer if is_last else self._ws.buffer("tmp", value.dtype, self._shape(kept))
            writes.append(replace(self._write, target=array[axis_vars(len(kept))], value=value, extents=array.shape))
            return array[tuple(kept)], kept

        contract_in_order(terms, self._axes, {var: self._volume([var]) for var in self.extents}, step)
        return writes if work < _WORTHWHILE * self._work else None

    def _factors(self, fold: Fold, outer: list[Var]) -> Iterator[Expr]:
        self.extents.update(zip(fold.counters, fold.extents))
        self._work += self._volume([*outer, *fold.counters])
        pending = [fold.term]
        while pending:
            factor = pending.pop()
            if isinstance(factor, Op) and factor.name == "mul":
                pending += reversed(factor.args)
            elif isinstance(factor, Load) and (inner := self._absorbed(factor)):
                yield from self._factors(inner, [index for index in factor.indices if isinstance(index, Var)])
            else:
                yield factor

    def _absorbed(self, read: Load) -> Fold | None:
        """The sum that gives this element, if the chain reads all of its array and can compute it itself."""
        source, root = self._private.get(read.buffer), self._root
        if (
            source is None
            or source in self.links
            or source.siblings is not root.siblings
            or source.position > root.position
        ):
            return None
        assert isinstance(source.item, Write)
        whole = {(build.ZERO, build.ONE), *self.extents.items()}
        if not whole.issuperset(zip(read.indices, source.item.extents)):
            return None
        if self._hazards.is_overwritten(source, find(source.item.value, Load), root):
            return None
        self.links.append(source)
        fold = at_indices(source.item.value, read.indices)
        assert isinstance(fold, Fold)
        return fold

    def _shape(self, counters: list[Var]) -> tuple[Expr, ...]:
        return tuple(self.extents[var] for var in counters)

    def _volume(self, counters: list[Var]) -> int:
        examples = map(self._ws.parameters.example, self._shape(counters))
        return prod(TYPICAL_SIZE if size is None else size for size in examples)


def _is_sum(write: Write) -> bool:
    fold = write.value
    return write.defines and isinstance(fold, Fold) and fold.operation == "add" and not find(fold, Guard)
