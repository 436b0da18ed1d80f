"""Making an exported function right for all sizes.

A translation may assume things of its sizes: that `A[1:-1]` has `N - 2` elements, say, which fails for `N` below 2.
`jit` translates again when such a call comes. A library cannot, so those translations are made in advance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, product

from polyc.backend.export.admission import size_checks
from polyc.backend.export.interface import Call, Routine
from polyc.errors import PolycError, ShapeError
from polyc.ir import Check, Expr, Fault, Status, Var, build
from polyc.ir.interpreter import evaluate
from polyc.ir.traversal import find, substitute

_SMALL = (0, 1, 2, 3, 4, 7)
#: The most sets of sizes to look at, and to translate for.
_MOST_POINTS, _MOST_ATTEMPTS = 5000, 48


def cover(translate: Callable[[Mapping[str, int]], Routine], examples: Mapping[str, int]) -> Routine:
    """The routine for these examples, with more calls for the sizes that it is not right for.

    `translate` gives a routine of one call. Sizes that no call covers in the end get an error code.
    """
    main = translate(examples)
    calls, attempts, valid = list(main.calls), 0, size_checks(replace(main, checks=()))
    variables = {
        parameter.source_name: parameter.var for parameter in main.numbers if parameter.source_name in examples
    }
    for point in islice(_points(calls[0].condition, variables, examples), _MOST_POINTS):
        values = {variables[name].name: value for name, value in point.items() if name in variables}
        is_valid = all(evaluate(check.condition, values) for check in valid)
        if not is_valid or any(evaluate(call.condition, values) for call in calls):
            continue
        if (attempts := attempts + 1) > _MOST_ATTEMPTS:
            break
        try:
            other = translate(point)
        except (PolycError, ValueError, IndexError):  # Python would refuse these sizes too
            continue
        if [(p.name, p.role, p.dtype) for p in other.parameters] == [
            (p.name, p.role, p.dtype) for p in main.parameters
        ]:
            same = {theirs.var: ours.var for theirs, ours in zip(other.parameters, main.parameters)}
            condition, *arguments = substitute((other.calls[0].condition, *other.calls[0].arguments), same)
            is_marginal = any(point[name] in (-1, *_SMALL) and point[name] != examples[name] for name in point)
            calls.append(Call(other.calls[0].function, tuple(arguments), condition, is_marginal))
    return guarded(replace(main, calls=tuple(calls)))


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
    large = [examples[name] for name in names] or [0]
    choices = [dict.fromkeys((examples[name], min(large) // 2, 2 * max(large), *_SMALL[::-1], -1)) for name in names]
    return ({**examples, **dict(zip(names, values))} for values in product(*choices))
