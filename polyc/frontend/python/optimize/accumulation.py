"""Summing straight into the destination, which saves the temporary of a reduction.

    for i: t[i] = 0
           for k: t[i] += a[i, k] * v[k]      ->      for i: x[i] = e[i]
    for i: x[i] = e[i] + t[i]                                for k: x[i] += a[i, k] * v[k]

That is how one writes a matrix product or a factorization with loops, and the form that the scheduler knows best.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from polyc.frontend.python.optimize.inlining import covers, evaluated
from polyc.frontend.python.state.draft import Fold, Items, Place, Write, places
from polyc.frontend.python.state.facts import Prover
from polyc.frontend.python.state.hazards import Hazards
from polyc.frontend.python.state.values import at_indices
from polyc.ir import Buffer, Expr, Load, Op
from polyc.ir.traversal import buffers_read, find, is_pure


def accumulate_in_place(items: Items, kept: set[Buffer], prover: Prover, strict: bool) -> None:
    """Change the draft in place. A strict function keeps the order of its sums, so it only loses plain copies."""
    everything = places(items)
    hazards = Hazards(everything, prover)
    readers: Counter[Buffer] = Counter(kept)
    for place in everything:
        readers.update(buffers_read(evaluated(place.item)))
    folds = {
        write.target.buffer: place
        for place in everything
        if isinstance(write := place.item, Write) and write.defines and isinstance(write.value, Fold)
        if readers[write.target.buffer] == 1 and hazards.is_written_once(write.target.buffer)
    }
    moved: set[int] = set()

    def fold_at(read: Expr, site: Place, write: Write) -> Fold | None:
        """The reduction that gives this value, in terms of the site, if it can run there."""
        source = folds.get(read.buffer) if isinstance(read, Load) else None
        if source is None or source.siblings is not site.siblings or source.position > site.position:
            return None
        assert isinstance(read, Load) and isinstance(source.item, Write)
        reads = find(source.item.value, Load)
        if not covers(read.indices, site, source) or hazards.is_overwritten(source, reads, site):
            return None
        if not all(hazards.is_apart(source, load, site) for load in reads):
            return None
        fold = at_indices(source.item.value, read.indices)
        return fold if isinstance(fold, Fold) else None

    def absorbed(value: Expr, site: Place, write: Write) -> Expr:
        if (fold := fold_at(value, site, write)) is not None:
            moved.add(id(folds[value.buffer].item))  # type: ignore[attr-defined]
            return fold
        if strict or not isinstance(value, Op) or value.name not in ("add", "sub"):
            return value
        for rest, read in (value.args, value.args[::-1])[: 2 if value.name == "add" else 1]:
            fold = fold_at(read, site, write)
            if fold is not None and fold.operation == "add" and isinstance(read, Load):
                if read.buffer not in buffers_read(rest):
                    moved.add(id(folds[read.buffer].item))
                    return replace(fold, operation=value.name, initial=absorbed(rest, site, write))
        return value

    for place in everything:
        write = place.item
        if isinstance(write, Write) and not isinstance(write.value, Fold) and all(map(is_pure, write.target.indices)):
            write.value = absorbed(write.value, place, write)
    for siblings in {id(place.siblings): place.siblings for place in everything}.values():
        siblings[:] = [item for item in siblings if id(item) not in moved]
