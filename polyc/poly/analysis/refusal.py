"""Tell the user why a step is illegal, with a pair of iterations that shows it."""

from __future__ import annotations

from collections.abc import Mapping
from os.path import basename
from typing import Any

from polyc.errors import IllegalScheduleError
from polyc.ir import Expr, Var
from polyc.poly import sets
from polyc.poly.analysis.dependences import footprint
from polyc.poly.analysis.legality import Violation
from polyc.poly.model.scop import Scop, Statement, is_private_axis, label_of
from polyc.source import Location


class Iteration(tuple[int, ...]):
    """An instance of a statement: the values of its loop counters, outermost first. It can be indexed by name too."""

    statement: str
    names: tuple[str, ...]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}={value}' for name, value in zip(self.names, self))})"


def refusal(
    scop: Scop, action: str, violation: Violation, repair: str | None = None, outcome: str | None = None
) -> IllegalScheduleError:
    """`outcome` says what would become of the second iteration, if it is not that it runs too early."""
    dependence, (earlier, later, witness) = violation.dependence, example(violation)
    file = f" ({basename(scop.location.file)})" if scop.location.file else ""
    outcome = outcome or ("could now run at the same time" if violation.concurrent else "would now run first")
    lines = [f"cannot {action} in {scop.name}{file}", earlier, f"{later}, which {outcome}"]
    message = "\n  ".join([*lines, f"try: {repair}"] if repair else lines)
    array = label_of(dependence.buffer) if dependence.buffer else None
    first, second = dependence.locations
    return IllegalScheduleError(message, array, first.line or None, second.line or None, witness)


def example(violation: Violation) -> tuple[str, str, tuple[Iteration, Iteration]]:
    """One of the pairs: what its first iteration does, what its second does, and the two themselves."""
    dependence = violation.dependence
    first, second = dependence.locations
    point, cell = _sample(violation)
    source = _iteration(dependence.source, point)
    sink = _iteration(dependence.sink, {var: point[primed] for var, primed in dependence.sink.primed.items()})
    if dependence.buffer is None:
        does, then_does = "makes a check", "relies on it"
    else:
        array = label_of(dependence.buffer)
        element = f"{array}[{', '.join(map(str, cell))}]" if cell else array
        does = f"{'reads' if dependence.kind == 'anti' else 'writes'} {element}"
        then_does = "reads it" if dependence.kind == "flow" else "overwrites it"
        if dependence.second[0].buffer != dependence.buffer:
            then_does = f"uses {label_of(dependence.second[0].buffer)}, which may overlap it,"
    earlier = f"{_place(first, dependence.source)} {does}{_at(source)}"
    return earlier, f"{_place(second, dependence.sink)} {then_does}{_at(sink)}", (source, sink)


def _sample(violation: Violation) -> tuple[dict[Var, int], tuple[int, ...]]:
    """One violated pair, and the subscripts of a cell that it shares."""
    dependence, pairs = violation.dependence, violation.pairs
    subscripts: tuple[Var, ...] = ()
    if dependence.first:
        subscripts = dependence.first[0].subscripts
        pairs = pairs & footprint(dependence.source, dependence.first)
        shared = pairs & sets.rename(footprint(dependence.sink, dependence.second), dependence.sink.primed)
        pairs = pairs if shared.is_empty() else shared
    point = sets.sample(pairs, (*dependence.source.iterators, *dependence.sink.primed.values(), *subscripts))
    # The axes that make a temporary private are polyc's own.
    extents: tuple[Expr, ...] = dependence.buffer.shape if dependence.buffer else ()
    return point, tuple(point[var] for var, extent in zip(subscripts, extents) if not is_private_axis(extent))


def _iteration(statement: Statement, values: Mapping[Var, int]) -> Iteration:
    iteration = Iteration(values[var] for var in statement.iterators)
    iteration.statement, iteration.names = statement.name, statement.labels
    return iteration


def _at(iteration: Iteration) -> str:
    return f" at {iteration}" if iteration else ""


def _place(location: Location, statement: Statement) -> str:
    return f"line {location.line}" if location.line else statement.name
