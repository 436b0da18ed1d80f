"""Making an exported function right for all sizes.

A translation may assume things of its sizes: that `A[1:-1]` has `N - 2` elements, say, which fails for `N` below 2.
`jit` translates again when such a call comes. A library cannot, so those translations are made in advance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

from polyc.errors import PolycError, ShapeError
from polyc.export.argument_checks import size_checks
from polyc.export.interface import Call, Parameter, Routine
from polyc.ir import Buffer, Check, Expr, Fault, Status, Var, build
from polyc.ir.interpreter import evaluate
from polyc.ir.traversal import find, substitute

_SMALL = (0, 1, 2, 3, 4, 7)
#: The most sets of sizes to look at, and to translate for.
_MOST_POINTS, _MOST_ATTEMPTS = 5000, 48


def cover(translate: Callable[[Mapping[str, int]], Routine], examples: Mapping[str, int]) -> Routine:
    """The routine for these examples, with more calls for the sizes and flags that it is not right for.

    `translate` gives a routine of one call. Sizes that no call covers in the end get an error code.
    """
    routine, attempts = translate(examples), 0
    valid = build.all_of(check.condition for check in size_checks(replace(routine, checks=())))
    variables = {p.source_name: p.var for p in routine.numbers if p.source_name in examples and not p.dtype.is_float}
    for point in islice(_points(routine.calls[0].condition, variables, examples), _MOST_POINTS):
        values = {var.name: var.dtype.normalize(point[name]) for name, var in variables.items()}
        if not evaluate(valid, values) or any(evaluate(call.condition, values) for call in routine.calls):
            continue
        if (attempts := attempts + 1) > _MOST_ATTEMPTS:
            break
        changed = [
            point[name] for name, var in variables.items() if var.dtype.is_integer and point[name] != examples[name]
        ]
        with suppress(PolycError, ValueError, IndexError):  # Python would refuse these sizes too
            routine = _joined(
                routine, translate(point), values, is_marginal=any(size <= max(_SMALL) for size in changed)
            )
    return guarded(routine)


def _joined(routine: Routine, other: Routine, values: Mapping[str, Any], is_marginal: bool) -> Routine:
    """The routine with the other's call too, if the two look alike from C. The other serves the point `values`."""
    if list(map(_in_c, other.parameters)) != list(map(_in_c, routine.parameters)):
        return routine
    same = {theirs.var: ours.var for theirs, ours in zip(other.parameters, routine.parameters)}
    condition, *arguments = substitute((other.calls[0].condition, *other.calls[0].arguments), same)
    is_first = condition & ~build.any_of(call.condition for call in routine.calls)

    def extent(ours: Expr, theirs: Expr) -> Expr:
        is_empty = theirs == build.ZERO and evaluate(ours, values) <= 0
        return ours if theirs in (ours, build.maximum(ours, 0)) or is_empty else build.select(is_first, theirs, ours)

    parameters = []
    for ours, theirs in zip(routine.parameters, other.parameters):
        subject = ours.subject
        if ours.role == "result" and isinstance(subject, Buffer) and isinstance(theirs.subject, Buffer):
            subject = replace(subject, shape=tuple(map(extent, subject.shape, substitute(theirs.subject.shape, same))))
        parameters.append(replace(ours, subject=subject, is_written=ours.is_written or theirs.is_written))
    call = Call(other.calls[0].function, tuple(arguments), condition, is_marginal)
    return replace(routine, parameters=tuple(parameters), calls=(*routine.calls, call))


def _in_c(parameter: Parameter) -> tuple[Any, ...]:
    rank = (
        len(parameter.subject.shape) if parameter.role == "result" and isinstance(parameter.subject, Buffer) else None
    )
    return parameter.name, parameter.role, parameter.dtype, rank


def guarded(routine: Routine) -> Routine:
    """The routine, making only the first of its calls whose condition holds, and refusing if there is none."""
    calls, covered = [], build.any_of(())
    for call in routine.calls:
        calls.append(replace(call, condition=call.condition & ~covered))
        covered |= call.condition
    if covered == build.FALSE:
        raise ShapeError(f"the declared shapes of the arguments of {routine.name} never fit together")
    checks = () if covered == build.TRUE else (Check(covered, Fault(Status.SHAPE, "the sizes do not fit")),)
    return replace(routine, calls=tuple(calls), checks=(*routine.checks, *checks))


def _points(condition: Expr, variables: Mapping[str, Var], examples: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Values of the sizes in a condition: small, and large in each order. Those nearest the examples come first."""
    names = [name for name, var in variables.items() if var in find(condition, Var)]
    large = [examples[name] for name in names if variables[name].dtype.is_integer] or [0]
    sizes = (min(large) // 2, 2 * max(large), *_SMALL[::-1], -1)
    choices = [
        dict.fromkeys((examples[name], *(sizes if variables[name].dtype.is_integer else (0,)))) for name in names
    ]
    return ({**examples, **dict(zip(names, values))} for values in product(*choices))
