"""A legal schedule, and the steps that led to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from polyc.errors import InternalError, ScheduleError
from polyc.poly.analysis.legality import Violation, violations
from polyc.poly.analysis.packing import packing_violations
from polyc.poly.analysis.refusal import refusal
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Nest, Tree

State = tuple[Scop, Tree]


@dataclass(frozen=True)
class Step:
    """An edit of a schedule. Its fields are plain data, and are the arguments of the `Schedule` method named `kind`.

    A step only proposes: whether the result is legal is decided in one place, by `Plan`.
    """

    kind: ClassVar[str]
    #: The field, if any, whose pairs stand for a dict. They are kept sorted, so that two spellings are one step.
    mapping: ClassVar[str] = ""

    def __post_init__(self) -> None:
        pairs = getattr(self, self.mapping, None)
        if isinstance(pairs, tuple) and all(isinstance(pair, tuple) and pair for pair in pairs):
            object.__setattr__(self, self.mapping, tuple(sorted(pairs, key=lambda p: (len(str(p[0])), str(p[0])))))

    def outcomes(self, scop: Scop, tree: Tree) -> Iterator[State]:
        """The ways to carry the step out, best first. Raises ScheduleError if it makes no sense here."""
        raise NotImplementedError

    def action(self) -> str:
        """What it does, to follow "cannot"."""
        raise NotImplementedError

    def arguments(self) -> str:
        """As they would be written in a call: those with no default by position, the others by name if they differ."""
        values: list[tuple[Any, Any]] = [(field, getattr(self, field.name)) for field in fields(self)]
        return ", ".join(
            repr(value) if not isinstance(field.default, int | str | tuple | None) else f"{field.name}={value!r}"
            for field, value in values
            if value != field.default
        )

    def __str__(self) -> str:
        return f"{self.kind}({self.arguments()})".replace("'", '"')


@dataclass(frozen=True, eq=False)
class Plan:
    scop: Scop
    tree: Tree
    steps: tuple[Step, ...] = ()

    @staticmethod
    def source_order(scop: Scop) -> Plan:
        return Plan(scop, scop.source_tree())

    def apply(self, step: Step) -> Plan:
        """The plan after a step. Raises IllegalScheduleError if it would change the result."""
        outcome = self.outcome(step)
        if isinstance(outcome, Violation):
            raise refusal(self.scop, step.action(), outcome)
        return outcome

    def attempt(self, *steps: Step) -> Plan | None:
        """The plan after these steps, or None if one of them is illegal or does not apply."""
        plan = self
        for step in steps:
            try:
                outcome = plan.outcome(step)
            except ScheduleError:
                return None
            if isinstance(outcome, Violation):
                return None
            plan = outcome
        return plan

    def outcome(self, step: Step) -> Plan | Violation:
        """The first legal way to take a step, or what is wrong with the last way."""
        violation = None
        for scop, tree in step.outcomes(self.scop, self.tree):
            self._check_focus(scop)
            violation = next(_faults(scop, tree, self._changed_in(scop, tree)), None)
            if violation is None:
                return Plan(scop, tree, (*self.steps, step))
        assert violation is not None, f"{step} has no outcome"
        return violation

    def verify(self) -> None:
        """Check the whole schedule afresh."""
        for violation in _faults(self.scop, self.tree, None):
            raise InternalError(f"an illegal schedule was accepted: {refusal(self.scop, 'keep it', violation)}")

    def focus(self, statements: Collection[str]) -> Plan:
        """The plan for some neighbouring statements alone, with no steps so far. `merge` puts it back.

        Steps on it may change only loops that no other statement is in.
        """
        return Plan(self.scop, Tree(tuple(leaf for leaf in self.tree.leaves if leaf.statement in statements)))

    def merge(self, statements: Collection[str], part: Plan) -> Plan:
        if not part.steps:
            return self
        return replace(part, tree=self.tree.replace(statements, part.tree.leaves), steps=self.steps + part.steps)

    def _check_focus(self, scop: Scop) -> None:
        """A ring ties together all uses of its array, and a focused plan can check only its own."""
        folded = {fold.buffer.name for fold in scop.folds if fold not in self.scop.folds}
        for name, statement in self.scop.statements.items() if folded else ():
            if name not in self.tree.positions and not folded.isdisjoint(statement.touched):
                raise ScheduleError(f"{name} uses that array too")

    def _changed_in(self, scop: Scop, tree: Tree) -> set[str] | None:
        if scop.folds != self.scop.folds:
            return None
        old = self.tree
        changed = {
            name
            for name in tree.positions
            if name not in old.positions
            or scop.statements[name] is not self.scop.statements[name]
            or tree.leaf(name) != old.leaf(name)
        }
        for nest in old.marked:
            # A vector loop that loses its widest data gains lanes.
            if nest.loop.vector and any(name in changed or name not in tree.positions for name in nest.statements):
                changed.update(name for name in nest.statements if name in tree.positions)
        kept, kept_before = (
            [name for name in t.positions if name in tree.positions and name not in changed] for t in (tree, old)
        )
        return changed if kept == kept_before else None


def _faults(scop: Scop, tree: Tree, changed: Collection[str] | None) -> Iterator[Violation]:
    for nest in tree.marked:
        if nest.loop.collapsed and not (len(nest.children) == 1 and isinstance(nest.children[0], Nest)):
            raise ScheduleError(f"{nest.name} is collapsed with the loop inside it, which must stay its only child")
    yield from violations(scop, tree, changed)
    for nest in tree.marked:
        if nest.loop.packings:
            yield from packing_violations(scop, tree, nest)
