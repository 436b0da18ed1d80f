"""The legality check against brute force: CPython runs the program, and every access is written down."""

import random
import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations

import pytest

import polyc
from polyc.ir import Const, build
from polyc.ir.printer import to_text
from polyc.ir.traversal import substitute
from polyc.poly.analysis.legality import violations
from polyc.poly.schedule.moves import proposals
from tests.poly.nests import sparse_nest

#: The steps that change nothing but the order of instances, and which of them may run at once.
ORDERING = {"tile", "diamond", "interchange", "skew", "shift", "reverse", "fuse", "distribute", "parallel", "wavefront"}


class Recorder:
    """Stands in for an array."""

    def __init__(self, name, extent, log):
        self.name, self.extent, self.log = name, extent, log

    def _note(self, indices, writes):
        frame = sys._getframe(2)
        cell = tuple(x % self.extent for x in (indices if isinstance(indices, tuple) else (indices,)))
        self.log[self.name, cell].append((frame.f_lineno, dict(frame.f_locals), writes))
        return 1.0

    def __getitem__(self, indices):
        return self._note(indices, False)

    def __setitem__(self, indices, _):
        self._note(indices, True)


def conflicts(source, program):
    """The pairs of instances that touch one cell, at least one of them writing, in the order in which they ran."""
    log, arguments = defaultdict(list), source.arguments()
    source.function(*arguments[:2], *(Recorder(k, len(array), log) for k, array in enumerate(arguments[2:])))

    def instance(line, variables):
        """A line whose loop was split has several statements, each for some of its iterations."""
        for statement in (each for each in program.statements if each.line == line):
            point, model = tuple(variables[name] for name in statement.loops), program._scop.statements[statement.name]
            values = {var: Const(value) for var, value in zip(model.iterators, point)}
            if build.all_of(substitute(model.conditions, values)) == build.TRUE:
                return statement.name, point
        raise AssertionError(f"no statement runs line {line} at {variables}")

    touches = ([(instance(line, variables), writes) for line, variables, writes in each] for each in log.values())
    return {(a, b) for each in touches for (a, x), (b, y) in combinations(each, 2) if a != b and (x or y)}


def keeps_order(scop, tree, pairs):
    def clock(leaf):
        counters = ", ".join(var.name for var in scop.statements[leaf.statement].iterators)
        return cache(eval(f"lambda {counters}: [{', '.join(to_text(level.value) for level in leaf.levels)}]"))

    clocks = {leaf.statement: clock(leaf) for leaf in tree.leaves}
    shared = {(a.statement, b.statement): a.levels[: a.shared_depth(b)] for a in tree.leaves for b in tree.leaves}

    def is_in_order(first, second):
        for level, x, y in zip(shared[first[0], second[0]], *(clocks[name](*at) for name, at in (first, second))):
            if x != y:
                return x < y and not level.loop.parallel
        return tree.positions[first[0]] < tree.positions[second[0]]

    return all(is_in_order(*pair) for pair in pairs)


def verdicts(seed):
    """For each order proposed along a walk: what the check says, and what brute force says."""
    source, rng = sparse_nest(seed, size=4, plain=True), random.Random(seed)
    program = polyc.program(source.function, *source.arguments(), strict=True)
    plan, pairs = program.schedule()._plan, conflicts(source, program)
    for _ in range(3):
        steps = [step for step in proposals(plan) if step.kind in ORDERING]
        steps = rng.sample(steps, min(8, len(steps)))
        for step in steps:
            scop, tree = next(step.outcomes(plan.scop, plan.tree))
            yield next(violations(scop, tree), None) is None, keeps_order(scop, tree, pairs)
            after = plan.attempt(step)
            yield (
                (True, keeps_order(after.scop, after.tree, pairs)) if after else (False, keeps_order(scop, tree, pairs))
            )
        plan = next(filter(None, map(plan.attempt, steps)), plan)


@pytest.mark.parametrize("first_seed", [0, 16])
def test_the_check_agrees_with_brute_force(first_seed):
    counts = Counter(verdict for seed in range(first_seed, first_seed + 8) for verdict in verdicts(seed))
    assert counts[True, False] == 0, "an illegal order was accepted"
    assert counts[False, True] == 0, "a legal order was refused"
    assert min(counts[True, True], counts[False, False]) > 20
