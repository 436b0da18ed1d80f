"""The loops of one stage."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.kernels.stages import ComputeLocation, Stage
from polyc.graph.ops import Lazy, Lowering
from polyc.graph.ops.lazy import Indices, literal
from polyc.ir import Expr, Load, build


class KernelLowering(Lowering):
    """A lowering in which an axis of extent 1 gets no loop, and no dimension in a local."""

    @contextmanager
    def loops(self, extents: Sequence[Expr], labels: Sequence[str] = ()) -> Iterator[Indices]:
        with ExitStack() as stack:
            yield tuple(
                build.ZERO if size == build.ONE else stack.enter_context(self.builder.loop(label, 0, size))
                for label, size in zip(labels or [f"ax{axis}" for axis in range(len(extents))], extents)
            )

    def local(self, tensor: Tensor, fixed: Sequence[int]) -> Lazy:
        """Room for the tensor's elements at one value of the `fixed` axes."""
        axes = [n for n, size in enumerate(tensor.extents) if n not in fixed and size != build.ONE]
        buffer = self.builder.allocate(tensor.op, tensor.dtype, [tensor.extents[axis] for axis in axes])
        return self.lazy(tensor.dtype, tensor.extents, lambda at: buffer[tuple(at[axis] for axis in axes)])

    def write(self, target: Lazy, value: Lazy, at: Sequence[Expr], corner: Sequence[Expr] = ()) -> None:
        """Store one element of `value` in the stored tensor `target`, where the value begins at `corner`."""
        place = target.at([index + start for index, start in zip(at, corner)] if corner else at)
        assert isinstance(place, Load)
        self.builder.store(place, value.at(at))

    def write_all(self, target: Lazy, value: Lazy, corner: Sequence[Expr] = ()) -> None:
        with self.loops(value.extents, value.labels) as at:
            self.write(target, value, at, corner)


class Nest:
    """`given` has the tensors that the stage reads, and any of its reshapes that arrive ready."""

    def __init__(self, lowering: KernelLowering, stage: Stage, given: Mapping[Tensor, Lazy]) -> None:
        self.lowering, self.stage, self.values = lowering, stage, dict(given)
        #: For each local, how to compute its elements, and where they are once that has been emitted.
        self.recipes: dict[Tensor, Lazy] = {}
        self.results: dict[Tensor, Lazy] = {}
        for node in reversed(stage.nodes):
            if node.output not in given:
                self._define(node)

    def emit(self, target: Lazy, fixed: Mapping[int, Expr]) -> None:
        """Store the root in `target`. The loops over the `fixed` axes are open already."""
        if self.stage.root.op == "concat" and not self.stage.locals:
            return self._parts(target)
        corner = self._border(target) if self.stage.core is not self.stage.root.output else ()
        core, at = self.values[self.stage.core], dict(fixed)
        labels = core.labels or [f"ax{axis}" for axis in range(core.ndim)]
        with ExitStack() as stack:
            for depth in range(core.ndim + 1):
                for tensor, location in reversed(self.stage.locals.items()):
                    if location.depth == depth:
                        self._compute_local(tensor, location, at)
                if depth < core.ndim and depth not in at:
                    (at[depth],) = stack.enter_context(self.lowering.loops([core.extents[depth]], [labels[depth]]))
            self.lowering.write(target, core, [at[axis] for axis in range(core.ndim)], corner)

    def _define(self, node: Node) -> None:
        lowering, result = self.lowering, node.output
        value = lowering.lower(node.op, *(self.values[x] for x in node.inputs), **node.attributes)
        if result in self.stage.locals:
            self.recipes[result] = value
            value = lowering.lazy(value.dtype, value.extents, lambda at: self.results[result].at(at), value.labels)
        self.values[result] = lowering.settled(value)

    def _compute_local(self, tensor: Tensor, location: ComputeLocation, at: Mapping[int, Expr]) -> None:
        lowering, recipe = self.lowering, self.recipes[tensor]
        tied = {axis: at[tie] for axis, tie in enumerate(location.ties) if tie is not None}
        extents = [build.ONE if axis in tied else size for axis, size in enumerate(tensor.extents)]
        if recipe.emits and all(size == build.ONE for size in extents):
            total = recipe.at([tied.get(axis, build.ZERO) for axis in range(tensor.ndim)])
            self.results[tensor] = lowering.lazy(tensor.dtype, tensor.extents, lambda _: total)
            return
        self.results[tensor] = local = lowering.local(tensor, list(tied))
        with lowering.loops(extents, recipe.labels) as counters:
            lowering.write(local, recipe, [tied.get(axis, counter) for axis, counter in enumerate(counters)])

    def _parts(self, target: Lazy) -> None:
        """A nest for each part of a concatenation, so that no element has to choose."""
        axis, corner = self.stage.root.attributes["axis"], [build.index(0)] * target.ndim
        for part in self.stage.root.inputs:
            self.lowering.write_all(target, self.values[part], corner)
            corner[axis] += part.extents[axis]

    def _border(self, target: Lazy) -> Sequence[Expr]:
        """Fill the padding, with two slabs for each axis that do not overlap. Returns where the core begins."""
        attributes, inside, rank = self.stage.root.attributes, self.stage.core.extents, target.ndim
        fill, labels = literal(attributes.get("value", 0), target.dtype), [f"pad{axis}" for axis in range(rank)]
        corner = shapes.extents(before for before, _ in attributes["pads"])
        for axis, (before, size, whole) in enumerate(zip(corner, inside, target.extents)):
            for start, count in ((build.ZERO, before), (before + size, whole - before - size)):
                if count != build.ZERO:
                    shape = (*inside[:axis], count, *target.extents[axis + 1 :])
                    slab = self.lowering.lazy(target.dtype, shape, lambda _: fill, labels)
                    self.lowering.write_all(target, slab, (*corner[:axis], start, *[build.ZERO] * (rank - axis - 1)))
        return corner
