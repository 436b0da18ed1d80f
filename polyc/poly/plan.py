"""A legal schedule, and the steps that led to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar

from polyc.errors import InternalError, ScheduleError
from polyc.poly.analysis.legality import Violation, pinning_loop, violations
from polyc.poly.analysis.packing import packing_violations
from polyc.poly.analysis.refusal import refusal
from polyc.poly.extraction.children import Child, children_of
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf, Nest, Tree, UnknownName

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
        values: list[tuple[Any, Any]] = [(each, getattr(self, each.name)) for each in fields(self)]
        return ", ".join(
            repr(value) if each.default is MISSING else f"{each.name}={value!r}"
            for each, value in values
            if value != each.default
        )

    def __str__(self) -> str:
        return f"{self.kind}({self.arguments()})".replace("'", '"')


@dataclass(frozen=True, eq=False)
class Plan:
    """The order of a scop's statements, with a plan of the same kind for each child of its opaque statements.

    `steps` lists those of the children too. A step goes to the outermost plan that has what it names.
    """

    scop: Scop
    tree: Tree
    steps: tuple[Step, ...] = ()
    #: The children that steps have reached. One whose statement has since been rewritten is never looked up again.
    children: Mapping[Child, Plan] = field(default_factory=dict)
    #: No step has been taken on this tree itself. The automatic scheduler decides a child that is left open.
    is_open: bool = True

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
        """The plan after these steps, or None if one of them is illegal, does not apply or undoes a child's steps."""
        plan = self
        for step in steps:
            try:
                outcome = plan.outcome(step)
            except ScheduleError:
                return None
            if isinstance(outcome, Violation) or not plan._children_in_force() <= outcome._children_in_force():
                return None
            plan = outcome
        return plan

    def outcome(self, step: Step) -> Plan | Violation:
        """The first legal way to take a step, or what is wrong with the last way."""
        try:
            return self._outcome(step)
        except UnknownName as error:
            inner = ", ".join(nest.reference for plan in self.family()[1:] for nest in plan.tree.nests)
            hint = f". Inside opaque statements are {inner}; one step cannot join loops across a while, if or break"
            raise ScheduleError(f"{error}{hint if inner else ''}") from None

    def child_plans(self, leaf: Leaf) -> dict[Child, Plan]:
        """The children of a statement, with their plans. It has none while a loop around it pins its inside."""
        children = children_of(self.scop, self.scop.statements[leaf.statement])
        if not children or pinning_loop(self.scop, self.tree, leaf):
            return {}
        return {child: self._plan_of(child) for child in children}

    def family(self) -> list[Plan]:
        """This plan and all those inside it, outer ones first."""
        inner = (plan for leaf in self.tree.leaves for plan in self.child_plans(leaf).values())
        return [self, *(member for plan in inner for member in plan.family())]

    def holding(self, statement: str) -> Plan:
        """The member of the family that has a statement, or the one that a step made it from; or else this plan."""
        for plan in reversed(self.family()):
            if any(statement == name or statement.startswith(f"{name}_") for name in plan.tree.positions):
                return plan
        return self

    def with_child(self, child: Child, plan: Plan) -> Plan:
        """`plan` must have come by further steps from the child's present plan."""
        new = plan.steps[len(self._plan_of(child).steps) :]
        return replace(self, steps=self.steps + new, children={**self.children, child: plan}) if new else self

    def verify(self) -> None:
        """Check the whole schedule afresh."""
        for violation in _faults(self.scop, self.tree, None):
            raise InternalError(f"an illegal schedule was accepted: {refusal(self.scop, 'keep it', violation)}")
        for child in self._children_in_force():
            self.children[child].verify()

    def focus(self, statements: Collection[str]) -> Plan:
        """The plan for some neighbouring statements alone, with no steps so far. `merge` puts it back.

        Steps on it may change only loops that no other statement is in.
        """
        leaves = tuple(leaf for leaf in self.tree.leaves if leaf.statement in statements)
        return Plan(self.scop, Tree(leaves), children=self.children)

    def merge(self, statements: Collection[str], part: Plan) -> Plan:
        if not part.steps:
            return self
        return replace(part, tree=self.tree.replace(statements, part.tree.leaves), steps=self.steps + part.steps)

    def _plan_of(self, child: Child) -> Plan:
        return self.children.get(child) or Plan.source_order(child.scop)

    def _children_in_force(self) -> set[Child]:
        parents = {child.parent for child in self.children} & self.tree.positions.keys()
        return {child for name in parents for child in self.child_plans(self.tree.leaf(name)) if child in self.children}

    def _outcome(self, step: Step) -> Plan | Violation:
        try:
            return self._own_outcome(step)
        except UnknownName:
            found = dict(self._child_outcomes(step))
            if not found:
                raise
        (child, outcome), *others = found.items()
        if others:
            loops = (nest.reference for each in found for p in self._plan_of(each).family() for nest in p.tree.nests)
            raise ScheduleError(f"cannot {step.action()}: the name is ambiguous; the loops are {', '.join(loops)}")
        if nest := pinning_loop(self.scop, self.tree, self.tree.leaf(child.parent)):
            cause = "is vectorized or unrolled" if nest.loop.lock_step else "is a parallel sum into an array it reads"
            raise ScheduleError(f"cannot {step.action()}: {child.parent} runs as written, since {nest.name} {cause}")
        return outcome if isinstance(outcome, Violation) else self.with_child(child, outcome)

    def _child_outcomes(self, step: Step) -> Iterator[tuple[Child, Plan | Violation]]:
        for name in self.tree.positions:
            for child in children_of(self.scop, self.scop.statements[name]):
                with suppress(UnknownName):
                    yield child, self._plan_of(child)._outcome(step)

    def _own_outcome(self, step: Step) -> Plan | Violation:
        violation = None
        for scop, tree in step.outcomes(self.scop, self.tree):
            self._check_focus(scop)
            violation = next(_faults(scop, tree, self._changed_in(scop, tree)), None)
            if violation is None:
                return Plan(scop, tree, (*self.steps, step), self.children, is_open=False)
        assert violation is not None, f"{step} has no outcome"
        return violation

    def _check_focus(self, scop: Scop) -> None:
        """A ring ties together all uses of its array, and a focused plan can check only its own."""
        folded = {fold.buffer.name for fold in scop.folds if fold not in self.scop.folds}
        if not folded:
            return
        for name, statement in self.scop.statements.items():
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
