"""Which calls are so short that they should keep the GIL."""

from __future__ import annotations

from math import prod

from polyc.ir import INDEX, Expr, Function, Var, build
from polyc.ir.analysis.bounds import Range, value_range
from polyc.ir.analysis.work import Work, most_work
from polyc.ir.traversal import find

#: Giving up the GIL and watching for Ctrl-C take three system calls, which is a tenth of the time of this many
#: statements.
BRIEF = 1 << 16


def runs_at_most(function: Function, statements: int) -> Expr:
    """A condition on the parameters under which a call is sure to run no more statements than this.

    It is tested at each call, so it only compares magnitudes with a power of two: |n| <= 64 and |m| <= 64.
    """
    work = most_work(function)
    if work is None:
        return build.FALSE
    used = find(tuple(factor for factors in work for factor in factors), Var)
    sizes = [param for param in function.params if isinstance(param, Var) and param in used and param.dtype.is_integer]
    allowed = None
    for power in range(statements.bit_length()):
        ranges: dict[Expr, Range] = {
            size: (max(-(1 << power), size.dtype.limits[0]), min(1 << power, size.dtype.limits[1])) for size in sizes
        }
        if _greatest(work, ranges) > statements:
            break
        allowed = ranges
    if allowed is None:
        return build.FALSE
    return build.all_of(
        build.le(low, build.cast(size, INDEX)) & build.le(build.cast(size, INDEX), high)
        for size, (low, high) in allowed.items()
    )


def _greatest(work: Work, ranges: dict[Expr, Range]) -> int:
    trips = {factor: value_range(factor, ranges.get)[1] for factor in set().union(*work)}
    return sum(count * prod(trips[factor] for factor in factors) for factors, count in work.items())
