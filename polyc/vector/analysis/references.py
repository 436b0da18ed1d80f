"""Memory references in a lowered innermost loop, and tests for whether two of them overlap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from polyc.ir import Buffer, Const, Expr, For, Load, Stmt, Store, Var, VectorLoad, VectorStore, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import is_pure, substitute
from polyc.source import Location
from polyc.vector.analysis.effects import Access, Region, differ_by_constant, mentions, storage
from polyc.vector.analysis.indices import constant


@dataclass(frozen=True)
class Reference:
    """`lanes` elements, `step` apart, from `buffer[indices]` on. It is `exact` if unmasked, with pure subscripts."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    step: Expr
    lanes: int
    exact: bool

    @staticmethod
    def of(access: Access) -> Reference:
        is_known = all(map(is_pure, access.indices)) and access.buffer.lanes == 1
        if isinstance(access, Load | Store):
            return Reference(access.buffer, access.indices, build.ZERO, 1, is_known)
        lanes = access.lanes if isinstance(access, VectorLoad) else access.value.lanes
        is_known = is_known and access.mask is None and access.step.lanes == 1 and is_pure(access.step)
        return Reference(access.buffer, access.indices, access.step, lanes, is_known)

    @cached_property
    def offset(self) -> Linear:
        """The distance from the buffer's first element. Products are multiplied out, so that differences cancel."""
        total = Linear({})
        for index, stride in zip(self.indices, build.strides(self.buffer)):
            form = linear(index)
            if isinstance(stride, Const):
                total += form * int(stride.value)
                continue
            total += linear(stride) * form.constant
            for atom, coefficient in form.terms.items():
                total += linear(atom * stride) * coefficient
        return total

    @property
    def is_strided(self) -> bool:
        return self.lanes > 1 and constant(self.step) not in (1, -1)

    def at(self, counter: Var, value: Expr) -> Reference:
        return replace(
            self, indices=substitute(self.indices, {counter: value}), step=substitute(self.step, {counter: value})
        )

    def later(self, loop: For, iterations: int) -> Reference:
        return self.at(loop.var, loop.var + iterations * loop.step) if iterations else self

    def loop_stride(self, loop: For) -> int | None:
        """The elements by which the reference moves in each iteration, if that is constant."""
        if not any(mentions(atom, loop.var) for atom in (*self.offset.terms, self.step) if atom != loop.var):
            return None if self.step == loop.var else self.offset.terms.get(loop.var, 0) * loop.step
        moved = self.later(loop, 1)
        return constant((moved.offset - self.offset).expr()) if moved.step == self.step else None

    def load(self) -> Load | VectorLoad:
        if self.lanes == 1:
            return Load(self.buffer, self.indices)
        return VectorLoad(self.buffer, self.indices, self.step, self.lanes)

    def store(self, value: Expr, location: Location) -> Stmt:
        if self.lanes == 1:
            return Store(self.buffer, self.indices, value, location)
        return VectorStore(self.buffer, self.indices, self.step, value, None, location)


def disjoint_if(
    first: Reference, second: Reference, loop: Region, drift: range = range(1), trips: Expr | None = None
) -> Expr:
    """A condition, which can be tested before the loop, under which two references share no element.

    The second may be moved by any number of elements in `drift`, though by fewer than the loop has `trips`.
    """
    if storage(first.buffer) != storage(second.buffer) or not drift:
        return build.TRUE
    if first.buffer != second.buffer or not (first.exact and second.exact):
        return build.FALSE
    if drift == range(1) and differ_by_constant(first.load(), second.load()):
        return build.TRUE
    step = first.step if first.lanes > 1 else second.step
    distance, multiples = first.offset - second.offset, range(1 - first.lanes, second.lanes)
    if second.lanes > 1 and second.step != step or not loop.is_invariant((distance.expr(), step)):
        return build.FALSE
    # Lane a of the first is lane b of the second if distance - drift = (b - a) * step.
    if not distance.terms and (pitch := constant(step)) is not None:
        return build.FALSE if any(distance.constant - m * pitch in drift for m in multiples) else build.TRUE
    farthest: Expr = Const(max(abs(drift[0]), abs(drift[-1])))
    farthest = farthest if trips is None else build.minimum(farthest, trips - 1)
    multiple, rest = _in_steps(distance, linear(step))
    if linear(step).terms and not rest.terms:
        meets = rest.constant in drift and multiple in multiples
        return build.FALSE if meets else build.lt(abs(rest.constant) + farthest, build.op("abs", step))
    reach = max(-multiples[0], multiples[-1]) * build.op("abs", step) + farthest
    return build.lt(reach, build.op("abs", distance.expr()))


def _in_steps(distance: Linear, step: Linear) -> tuple[int, Linear]:
    """A whole number of steps near the distance, and what is left over."""
    if step.terms:
        atom = next(iter(step.terms))
        multiple = distance.terms.get(atom, 0) // step.terms[atom]
    else:
        multiple = step.constant and distance.constant // step.constant
    return multiple, distance - step * multiple


def lane_shift(first: Reference, second: Reference) -> int | None:
    """The s for which lane l of the first reference is lane l + s of the second, if they lie on one line."""
    if first.buffer != second.buffer or first.step != second.step:
        return None
    multiple, rest = _in_steps(first.offset - second.offset, linear(first.step))
    return None if rest.terms or rest.constant else multiple
