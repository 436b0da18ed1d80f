"""Walk the tree, and write a loop for each of its loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from polyc.hardware import Machine
from polyc.ir import Allocate, Block, Body, Buffer, Expr, For, Let, Stmt, Store, Var
from polyc.ir.algebra import linear
from polyc.ir.node import Node
from polyc.ir.traversal import find, free_vars, fresh_name, rewrite, substitute
from polyc.ir.traversal import names as names_in
from polyc.poly import sets
from polyc.poly.analysis.dependences import partners, same_cell, same_iteration
from polyc.poly.analysis.legality import carried_by, carried_reductions, lanes_of, shared_sums
from polyc.poly.analysis.lifetimes import private_depth, users_of_temporaries
from polyc.poly.analysis.packing import operands
from polyc.poly.analysis.placement import Placement, place
from polyc.poly.codegen.insertion_point import InsertionPoint
from polyc.poly.codegen.packing import Panel, pack_cells, pack_operand
from polyc.poly.codegen.scanning import guarded, guarded_by, named, range_of, repeated, splits_counter
from polyc.poly.codegen.temporaries import allocate
from polyc.poly.codegen.threads import collapse, with_private_sums
from polyc.poly.extraction.children import Child, map_runs
from polyc.poly.extraction.flat_arrays import without_views
from polyc.poly.model.control import escapes
from polyc.poly.model.reductions import reduction_of, with_fusable_terms
from polyc.poly.model.scop import Statement
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf, Nest, leaves_of


def generate(plan: Plan, machine: Machine, names: set[str]) -> Body:
    """The code for a plan. `names` are those in scope around it, and gains the names of the buffers made."""
    return plan.scop.prologue + without_views(_Generator(plan, machine, names).run(), plan.scop.views)


class _Generator:
    def __init__(self, plan: Plan, machine: Machine, names: set[str]) -> None:
        self.plan, self.scop, self.tree, self.machine = plan, plan.scop, plan.tree, machine
        # Counters are placeholders until their loop is closed.
        deepest = max((len(leaf.levels) for leaf in self.tree.leaves), default=0)
        self.counters = [Var(f"@{depth}") for depth in range(deepest)]
        self.descending = {nest.loop.serial for nest in self.tree.nests if _counts_down(nest)}
        placed = ((leaf.statement, self._place(leaf)) for leaf in self.tree.leaves)
        placements = {name: placement for name, placement in placed if not placement.image.is_empty()}
        names |= {buffer.name for buffer in self.scop.temporaries}
        if not any(nest.loop.parallel for nest in self.tree.nests):
            machine = replace(machine, cores=1)  # copies alone are not worth waking the workers
        self.root = InsertionPoint(self.scop, machine, placements, names, self.scop.context)
        self.users = users_of_temporaries(self.scop, self.tree)
        self.homes = {buffer: private_depth(self.scop, buffer, users) for buffer, users in self.users.items()}
        self.panels: list[Panel] = []
        self.partners = partners(self.scop, list(self.tree.positions))
        self.sums = cache(partial(carried_reductions, self.scop))

    def run(self) -> Body:
        return self._sequence(self.tree.roots, self.root)

    def _place(self, leaf: Leaf) -> Placement:
        values = [-level.value if level.loop.serial in self.descending else level.value for level in leaf.levels]
        return place(self.scop.statements[leaf.statement], self.counters[: len(values)], values, self.scop.context)

    def _sequence(self, nodes: Sequence[Nest | Leaf], insertion: InsertionPoint) -> Body:
        """The children of a loop, with each temporary that lives here allocated around those that use it."""
        position = {leaf.statement: k for k, node in enumerate(nodes) for leaf in leaves_of(node)}
        born: dict[int, list[Buffer]] = defaultdict(list)
        for buffer, users in self.users.items():
            if self.homes[buffer] == insertion.depth and users[0].statement in position:
                born[position[users[0].statement]].append(buffer)
        result: Body = ()
        pending: Body = ()
        live: dict[Buffer, list[Leaf]] = {}
        last_use = 0
        for k, node in enumerate(nodes):
            pending += self._loop(node, insertion) if isinstance(node, Nest) else self._statement(node, insertion)
            for buffer in born[k]:
                live[buffer] = self.users[buffer]
                last_use = max(last_use, position[live[buffer][-1].statement])
            if last_use <= k:
                result, pending, live = result + allocate(insertion, live, pending), (), {}
        return result

    def _loop(self, nest: Nest, insertion: InsertionPoint) -> Body:
        counter, marks = self.counters[nest.depth], nest.loop
        placements = [insertion.placements[name] for name in nest.statements if name in insertion.placements]
        shadows = [placement.shadows[nest.depth] for placement in placements]
        if nest.depth and nest.leaves[0].levels[nest.depth - 1].loop.collapsed:
            shadows = [sets.shadow(shadow & insertion.context, [self.counters[nest.depth - 1]]) for shadow in shadows]
            extent = range_of(counter, shadows, sets.shadow(insertion.context, [self.counters[nest.depth - 1]]))
        else:
            extent = range_of(counter, shadows, insertion.context)
        if extent is None:
            return ()
        once = extent.only_value
        if once is not None and self._must_stay(nest, once):
            once = None
        threaded, lock_step = marks.parallel and (once is None or marks.collapsed), marks.lock_step and once is None
        inside = replace(insertion, context=extent.context & insertion.context, depth=insertion.depth + 1)
        body = self._packed(
            nest, replace(inside, threaded=insertion.threaded or threaded, lock_step=insertion.lock_step or lock_step)
        )
        if not body or (once is not None and not threaded):
            return guarded(extent.condition, substitute(body, {counter: once}))
        loop = For(counter, extent.first, extent.stop, body, location=placements[0].statement.location)
        if marks.serial in self.descending:
            loop = replace(loop, start=extent.stop - 1, stop=extent.first - 1, step=-1)
        aligned = lock_step and loop.step == 1 and splits_counter(body, counter)
        loop = replace(loop, parallel=threaded, lanes=self._lanes(nest), unroll=marks.unroll, aligned=aligned)
        loop = named(loop, nest.name, insertion.names)
        # Lanes keep in step by the values of the inner counters, which a flat loop would renumber.
        loop = collapse(loop, insertion.names) if marks.collapsed and not insertion.lock_step else loop
        if marks.repeat > 1 and not (threaded or lock_step or insertion.lock_step):
            return guarded(extent.condition, repeated(loop, marks.repeat))
        return guarded(extent.condition, self._threaded(nest, loop, insertion) if threaded else (loop,))

    def _must_stay(self, nest: Nest, value: Expr) -> bool:
        """Is a loop needed although it has one iteration? Without it, the next loop would be collapsed in its place;
        and where its value differs between iterations in lock step, it is what keeps them in order.
        """
        around, varying = nest.leaves[0].levels[: nest.depth], free_vars(value)
        if around and around[-1].loop.collapsed:
            return True
        return any(
            not dependence.reduction
            for depth, level in enumerate(around)
            if level.loop.lock_step and self.counters[depth] in varying
            for dependence, _ in carried_by(self.scop, self.tree.nest(nest.statements[0], depth))
        )

    def _lanes(self, nest: Nest) -> int:
        return lanes_of(self.scop, self.tree, nest, self.root.machine)

    def _threaded(self, nest: Nest, loop: For, insertion: InsertionPoint) -> Body:
        reductions = shared_sums(self.scop, nest)
        if not reductions:
            return (loop,)
        # Within a lock-step loop or a pair that could not be collapsed, the sums have no place to go.
        outlive = all(self.homes.get(buffer, 0) <= nest.depth for buffer, _ in reductions)
        if insertion.threaded or insertion.lock_step or insertion.machine.cores == 1 or not outlive:
            return (replace(loop, parallel=False),)
        return with_private_sums(insertion, nest, loop, reductions)

    def _packed(self, nest: Nest, insertion: InsertionPoint) -> Body:
        """One iteration of a loop, with its copies."""
        panels: list[Panel] = []
        dense: list[Buffer] = []
        for packing in nest.loop.packings:
            found = operands(self.scop, nest, packing)
            if found is None:
                buffers = self.scop.buffers_named(packing.array, nest.statements)
                dense += (buffer for buffer in buffers if self.homes.get(buffer, 0) <= nest.depth)
            for operand in found or ():
                if operand.leaf.statement in insertion.placements and not any(
                    p.operand == operand for p in self.panels + panels
                ):
                    panel = pack_operand(insertion, operand, f"{packing.array}_packed", self._blocks(operand.leaf))
                    if panel:
                        panels.append(panel)
        self.panels += panels
        body = self._sequence(nest.children, insertion)
        for panel in reversed(panels):
            self.panels.remove(panel)
            body = (Allocate(panel.load.buffer, panel.fill + body),)
        for buffer in dict.fromkeys(dense):
            body = pack_cells(insertion, buffer, nest.leaves, body, [panel.operand for panel in self.panels])
        return body

    def _blocks(self, leaf: Leaf) -> dict[int, int]:
        nests = (
            self.tree.nest(leaf.statement, depth) for depth, level in enumerate(leaf.levels) if level.loop.lock_step
        )
        return {n.depth: self._lanes(n) * n.loop.unroll for n in nests if n.loop.serial not in self.descending}

    def _statement(self, leaf: Leaf, insertion: InsertionPoint) -> Body:
        if leaf.statement not in insertion.placements:
            return ()
        placement = insertion.placements[leaf.statement]
        if (placement.image & insertion.context).is_empty():
            return ()
        statement = placement.statement
        copies: dict[Expr, Expr] = {
            p.operand.value: p.load for p in self.panels if p.operand.leaf.statement == leaf.statement
        }
        in_counters = {**placement.solution, **copies}
        if children := self.plan.child_plans(leaf):
            code = (self._child(statement, child, plan, insertion) for child, plan in children.items())
            body = map_runs(self._with_facts(leaf, statement, statement.body), lambda *_: next(code))
            body = substitute(body, in_counters)
        else:
            body = self._with_facts(leaf, statement, with_fusable_terms(substitute(statement.body, in_counters)))
        if isinstance(body, Block) and not any(map(escapes, body.body)):  # it only set its loops apart
            return guarded_by(placement.image, insertion.context, body.body)
        return guarded_by(placement.image, insertion.context, (body,))

    def _child(self, parent: Statement, child: Child, plan: Plan, insertion: InsertionPoint) -> Body:
        """The code for a child, in terms of its parent's iterators."""
        bound = (*parent.iterators, *(each.var for each in child.around if isinstance(each, For | Let)))
        local = {var.name for var in bound} - insertion.names
        # The child named its temporaries without seeing the buffers that it does not use.
        clashes = {buffer.name for buffer in plan.scop.temporaries} & insertion.names
        clashes = clashes.difference(*map(names_in, child.run))
        in_scope = insertion.names | local
        code = generate(plan, replace(self.machine, cores=1) if insertion.threaded else self.machine, in_scope)
        insertion.names.update(in_scope - local)
        for name in sorted(clashes):
            new = fresh_name(name, insertion.names | local)
            insertion.names.add(new)
            code = substitute(code, {b: replace(b, name=new) for b in find(code, Buffer) if b.name == name})
        return code

    def _with_facts(self, leaf: Leaf, statement: Statement, body: Stmt) -> Stmt:
        """The body, with its stores marked as reductions and as isolated where the marked loops around need to know."""
        marked = [
            self.tree.nest(leaf.statement, d)
            for d, level in enumerate(leaf.levels)
            if level.loop.lock_step or level.loop.parallel
        ]
        lock_step = next((nest for nest in marked if nest.loop.lock_step), None)
        summed = {
            buffer
            for nest in marked[:1]
            for inner in self.tree.nests
            if nest.contains(inner) and leaf.statement in inner.statements
            for buffer in self.sums(inner)
        }
        isolated = lock_step is not None and not statement.is_opaque and self._is_isolated(leaf, statement, lock_step)

        def mark(node: Node) -> Store | None:
            if not isinstance(node, Store):
                return None
            reduction = reduction_of(node) if node.buffer in summed else None
            return replace(node, reduction=reduction, isolated=isolated)

        return rewrite(body, mark)

    def _is_isolated(self, leaf: Leaf, statement: Statement, nest: Nest) -> bool:
        (write,) = (access for access in statement.accesses if access.writes)
        if not write.exact:
            return False
        spelling = substitute(write.indices, self.root.placements[leaf.statement].solution)
        others = map(self.tree.leaf, self.partners[leaf.statement])
        for other in (other for other in others if other.shared_depth(leaf) > nest.depth):
            for placement, access in self.root.accesses([other], write.buffer):
                if (
                    access.exact
                    and substitute(access.indices, placement.solution) == spelling
                    and other.shared_depth(leaf) >= min(len(other.levels), len(leaf.levels))
                ):
                    continue
                if self.scop.is_contracted(write.buffer):  # different cells may share a place in the ring
                    return False
                together = sets.where(*same_iteration(leaf, other, placement.statement, nest.depth))
                if not (
                    same_cell(statement, [write], placement.statement, [access]) & together & self.scop.context
                ).is_empty():
                    return False
        return True


def _counts_down(nest: Nest) -> bool:
    """Is the loop better written with its values negated, as one that came from a downward loop is?"""
    coefficients = [c for leaf in nest.leaves for c in linear(leaf.levels[nest.depth].value).terms.values()]
    return bool(coefficients) and max(coefficients) < 0
