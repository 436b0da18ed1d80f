"""The cheapest order in which to multiply several tensors.

    "ia,ij,jb->ab" in one nest: n⁴ steps     ->     ("ia,ij->aj"), "jb" -> "ab": 2 n³ steps

The order comes from dynamic programming over the subsets of the operands, as for a chain of matrices.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from math import prod
from typing import TypeVar

T = TypeVar("T")
L = TypeVar("L", bound=Hashable)

#: The search takes 3ⁿ steps for n operands. Beyond this many, only neighbours are grouped, in n³ steps.
_MOST_SEARCHED = 8

_Group = tuple[int, ...]


def contract_in_order(
    terms: Sequence[tuple[T, list[L]]],
    output: list[L],
    sizes: Mapping[L, int],
    contract: Callable[[list[tuple[T, list[L]]], list[L]], tuple[T, list[L]]],
) -> tuple[T, list[L]]:
    """The product of labelled tensors, summed over the labels that the output lacks.

    `contract(terms, kept)` does that for some of them in one step. At the typical `sizes`, no partial result is
    larger than the largest operand or the output.
    """
    everything = tuple(range(len(terms)))

    def volume(labels: Iterable[L]) -> int:
        return prod(max(sizes[label], 1) for label in set(labels))

    @cache
    def kept(group: _Group) -> list[L]:
        if group == everything:
            return output
        if len(group) == 1:
            return terms[group[0]][1]
        needed = {*output, *(label for other in everything if other not in group for label in terms[other][1])}
        return list(dict.fromkeys(label for member in group for label in terms[member][1] if label in needed))

    @cache
    def cheapest(group: _Group) -> tuple[int, tuple[_Group, ...]]:
        """The number of operations, and the parts that the last step multiplies."""
        if len(group) == 1:
            return 0, ()
        pairs = (pair for pair in _splits(group, len(terms)) if all(volume(kept(part)) <= largest for part in pair))
        choices = [tuple((member,) for member in group), *pairs]
        return min(((cost(group, parts), parts) for parts in choices), key=lambda choice: choice[0])

    def cost(group: _Group, parts: tuple[_Group, ...]) -> int:
        steps = volume(label for part in parts for label in kept(part))
        return (len(parts) - 1) * steps + volume(kept(group)) + sum(cheapest(part)[0] for part in parts)

    def result(group: _Group) -> tuple[T, list[L]]:
        if len(group) == 1:
            return terms[group[0]]
        return contract([result(part) for part in cheapest(group)[1]], kept(group))

    largest = max(volume(labels) for labels in (output, *(labels for _, labels in terms)))
    return result(everything) if len(terms) > 2 else contract(list(terms), output)


def _splits(group: _Group, operands: int) -> Iterator[tuple[_Group, _Group]]:
    """Into two parts, of which the first has the first member. Left to right comes first, and so wins a tie."""
    first, *others = group
    for count in reversed(range(len(others))):
        for companions in combinations(others, count) if operands <= _MOST_SEARCHED else [tuple(others[:count])]:
            yield (first, *companions), tuple(member for member in others if member not in companions)
