"""Whether a value is stored, or is *inlined*: computed again wherever it is read.

    for i: t[i] = 2 * a[i]
    for i: b[i] = t[i] + t[i + 1]      ->      for i: b[i] = 2 * a[i] + 2 * a[i + 1]

The Python front end asks this for each temporary array, and a graph for each tensor. Both go from the last value to
the first, so that all the uses of a value are known when it is decided. Work is counted in additions (see `costs`).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from polyc.ir import Expr, Guard, Load, Op, Select
from polyc.ir.analysis.costs import slots
from polyc.ir.traversal import children, free_vars, is_pure

#: The price of an element's trip to memory and back, and that of reading one more array.
MEMORY_COST = 28
LOAD_COST = 4

#: These bound the size of an expression, and so the time to compile or print it: the number of values inlined one
#: into another, and how often one value appears when the expression is written out.
MAX_DEPTH = 48
MAX_COPIES = 256


@dataclass
class Summary:
    """What evaluating some expressions does. `reads` counts the mentions of each load."""

    work: int = 0
    reads: Counter[Load] = field(default_factory=Counter)
    #: The reads that happen whatever the conditions.
    sure_reads: set[Load] = field(default_factory=set)
    may_fail: bool = False


@dataclass(frozen=True)
class Producer:
    """The work for one element of a value, and the number of arrays that it reads."""

    work: int
    arrays: int
    is_float: bool
    is_scalar: bool
    is_reduction: bool


class Use(NamedTuple):
    """The reads of a value at one subscript in one loop nest. `is_repeated` is the answer of `repeats`."""

    nest: Hashable
    is_repeated: bool
    copies: int


def summarize(*exprs: Expr) -> Summary:
    """Casts and arithmetic in subscripts are free, and a common subexpression counts once."""
    summary, seen = Summary(), set()
    pending = [(expr, True) for expr in reversed(exprs)]
    while pending:
        expr, is_sure = entry = pending.pop()
        if isinstance(expr, Load):
            summary.reads[expr] += 1
        if entry in seen:
            continue
        seen.add(entry)
        if isinstance(expr, Load):
            if is_sure:
                summary.sure_reads.add(expr)
            gathered = [index for index in expr.indices if not is_pure(index)]
            summary.work += LOAD_COST * len(gathered)
            pending += [(index, is_sure) for index in gathered]
        elif isinstance(expr, Select):
            summary.work += 1
            pending += [(expr.otherwise, False), (expr.then, False), (expr.condition, is_sure)]
        else:
            if isinstance(expr, Op) and expr.name != "cast":
                summary.work += slots(expr.name)
            summary.may_fail |= isinstance(expr, Guard)
            pending += [(child, is_sure) for child in children(expr) if isinstance(child, Expr)]
    return summary


def weigh(
    element: Summary, private: Mapping[Load, Producer], *, is_float: bool, is_scalar: bool, is_reduction: bool
) -> Producer:
    """`private` has the operands that nothing else reads. They will be inlined too, so their work is added."""
    work, arrays = element.work, 0
    for read in element.reads:
        if read in private and not private[read].is_reduction:
            work += private[read].work
            arrays += private[read].arrays
        elif read.indices:
            arrays += 1
    return Producer(work, arrays, is_float, is_scalar, is_reduction)


def repeats(indices: Sequence[Expr], counters: Set[Expr]) -> bool:
    """May loops over these counters read an element again? They do in `t[i]` and `t[i + j]`, and not in `t[j, i]`."""
    moved_by = [counters & set(free_vars(index)) for index in indices if is_pure(index)]
    return set().union(*moved_by) != counters or sum(map(bool, moved_by)) < len(counters)


def inlining_pays(producer: Producer, uses: Sequence[Use], *, in_cache: bool) -> bool:
    """Is the work that inlining adds no dearer than storing the value, in memory or in a local that stays `in_cache`?

    A reduction is never inlined: two copies of a sum could be added up in different orders, and so differ.
    """
    if producer.is_reduction or sum(use.copies for use in uses) > MAX_COPIES:
        return False
    if any(use.is_repeated for use in uses):
        return producer.work == 0 if in_cache else _is_trivial(producer)
    added = (len(uses) - 1) * producer.work
    # Each further nest reads all the operands, where it would have read one array.
    added += (len({use.nest for use in uses}) - 1) * max(producer.arrays - 1, 0) * LOAD_COST
    return added <= ((len(uses) + 1) // 2 if in_cache else MEMORY_COST)


def _is_trivial(producer: Producer) -> bool:
    """Is it cheap enough to be computed any number of times?"""
    if not producer.arrays and not producer.is_float:
        return producer.work <= LOAD_COST  # arithmetic on counters, against a load
    if producer.is_scalar:
        return producer.work <= 2
    # A scaled operand may stay in a product, since the scheduler packs it once.
    return producer.work <= 1 and producer.arrays <= 1
