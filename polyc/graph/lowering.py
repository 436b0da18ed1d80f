"""From a group to a function of the loop IR. Groups of one structure give equal functions, whatever their names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.graph import shapes
from polyc.graph.coalescing import coalesce
from polyc.graph.cost import TYPICAL_SIZE
from polyc.graph.dag import Node, Tensor
from polyc.graph.fusion import Site, Stage, is_literal, storage_of
from polyc.graph.groups import Group
from polyc.graph.ops import Kind, Lazy, Lowering
from polyc.graph.ops.lazy import Indices, literal
from polyc.ir import Allocate, Buffer, Expr, Function, Var, build
from polyc.ir.builder import Builder
from polyc.ir.traversal import find, free_buffers, free_vars, is_pure, rewrite, substitute
from polyc.source import Location

_LONGEST_NAME = 4
_TYPICAL_BATCH = 2


@dataclass(frozen=True)
class Lowered:
    """A function, with what each parameter stands for: a size of the graph, a stored tensor, or a table."""

    function: Function
    operands: tuple[Var | Tensor | np.ndarray, ...]


def lower_group(group: Group, strict: bool, overwritten: Tensor | None = None) -> Lowered:
    """With `overwritten`, the group's one result takes the place of that input."""
    return _GroupLowering(group, overwritten).function(strict)


class _GroupLowering(Lowering):
    def __init__(self, group: Group, overwritten: Tensor | None) -> None:
        super().__init__(Builder())
        self.group = group
        self.sizes = _sizes_of(group)
        for size in self.sizes:
            self.builder.name(size.name)
        self.assumptions: dict[Expr, None] = {}
        self.adopted: dict[Any, Buffer] = {}
        users = {x: [node for node in group.nodes if x in node.inputs] for x in group.inputs}
        #: An input that is read only through one reshape is passed in that shape.
        self.reshaped = {x: nodes[0].output for x, nodes in users.items() if [n.op for n in nodes] == ["reshape"]}
        self.reshaped.pop(overwritten, None)  # type: ignore[arg-type]
        inputs = [self.reshaped.get(x, x) for x in group.inputs]
        self.buffers = {x: self._parameter(f"in{number}", x) for number, x in enumerate(inputs)}
        for number, result in enumerate(group.outputs):
            self.buffers[result] = self.buffers.get(overwritten) or self._parameter(f"out{number}", result)  # type: ignore[arg-type]
        self.stored = {tensor: self._view(tensor, buffer) for tensor, buffer in self.buffers.items()}

    def function(self, strict: bool) -> Lowered:
        last = self.group.stages[-1]
        axes = self.group.shared.get(last, ())
        with self.loops([last.core.extents[axis] for axis in axes], [f"b{n}" for n in range(len(axes))]) as counters:
            for stage in self.group.stages:
                self._stage(stage, dict(zip(self.group.shared.get(stage, ()), counters)))
        body = self.builder.finish()
        if self.adopted:
            body = rewrite(body, lambda s: s.body if isinstance(s, Allocate) and s.buffer in self.adopted else None)
            body = substitute(body, self.adopted)
        operands: dict[Any, Any] = {buffer: tensor for tensor, buffer in self.buffers.items()} | self.tables
        used = set(free_buffers(body))
        operands = {buffer: operand for buffer, operand in operands.items() if buffer in used}
        sizes = [size for size in self.sizes if size in free_vars((*operands, *body, *self.assumptions))]
        steps = dict.fromkeys(node.op for node in self.group.nodes if node.kind is not Kind.VIEW)
        name = "_".join(list(steps or [last.root.op])[:_LONGEST_NAME])
        function = Function(name, (*sizes, *operands), body, strict, tuple(self.assumptions))
        return Lowered(_with_plain_sizes(coalesce(function), sizes), (*sizes, *operands.values()))

    @contextmanager
    def loops(self, extents: Sequence[Expr], labels: Sequence[str] = ()) -> Iterator[Indices]:
        """An axis of extent 1 gets no loop."""
        with ExitStack() as stack:
            yield tuple(
                build.ZERO if size == build.ONE else stack.enter_context(self.builder.loop(label, 0, size))
                for label, size in zip(labels or [f"ax{axis}" for axis in range(len(extents))], extents)
            )

    def require(self, condition: Expr, message: str) -> None:
        """The model has checked what depends on the sizes alone."""
        if is_pure(condition) and condition != build.FALSE and set(free_vars(condition)) <= set(self.sizes):
            self.assumptions.update({} if condition == build.TRUE else {condition: None})
        else:
            super().require(condition, message)

    def _parameter(self, name: str, tensor: Tensor) -> Buffer:
        is_opaque = any(stage.root.kind is Kind.OPAQUE for stage in self.group.stages)
        shape = tensor.extents if is_opaque else _kept(tensor.extents, tensor.extents)
        return Buffer(self.builder.name(name), tensor.dtype, shape)

    def _view(self, tensor: Tensor, buffer: Buffer) -> Lazy:
        if buffer.shape == tensor.extents:
            return self.view(buffer)
        return self.lazy(tensor.dtype, tensor.extents, lambda at: buffer[_kept(at, tensor.extents)])

    def _local(self, tensor: Tensor, fixed: Sequence[int]) -> Lazy:
        """Room for the tensor's elements at one value of the `fixed` axes."""
        axes = [n for n, size in enumerate(tensor.extents) if n not in fixed and size != build.ONE]
        buffer = self.builder.allocate(tensor.op, tensor.dtype, [tensor.extents[axis] for axis in axes])
        return self.lazy(tensor.dtype, tensor.extents, lambda at: buffer[tuple(at[axis] for axis in axes)])

    def _operand(self, tensor: Tensor) -> Lazy:
        if is_literal(tensor):
            return self.constant(tensor.array)
        if tensor not in self.stored and storage_of(tensor) in self.stored:
            return self.apply("reshape", self.stored[storage_of(tensor)], shape=tensor.extents)
        return self.stored[tensor]

    def _stage(self, stage: Stage, fixed: dict[int, Expr]) -> None:
        root = stage.root
        self.builder.location = Location(text=(stage.contraction or root).op)
        for result in root.outputs:
            if result not in self.stored and (root.kind is not Kind.OPAQUE or len(self.group.stages) > 1):
                self.stored[result] = self._local(result, list(fixed))
        values = {tensor: self._operand(tensor) for tensor in stage.reads if tensor not in self.reshaped}
        if root.kind is Kind.OPAQUE:
            results = self.lower(root.op, *(values[x] for x in root.inputs), **root.attributes)
            for tensor, value in zip(root.outputs, results if isinstance(results, tuple) else (results,)):
                if self._can_adopt(value, tensor):
                    self.adopted[value.buffer] = self.buffers[tensor]
                elif tensor in self.stored:
                    self._copy(value, self.stored[tensor], [build.ZERO] * value.ndim)
        else:
            _Nest(self, stage, values).emit(self.stored[root.output], fixed)

    def _can_adopt(self, value: Lazy, tensor: Tensor) -> bool:
        """Can the local in which an operator made its result be replaced by the output, to save the copy?"""
        local, output = value.buffer, self.buffers.get(tensor)
        if local is None or output is None or local in (*self.buffers.values(), *self.tables, *self.adopted):
            return False
        return local.shape == output.shape and len(self.group.stages) == 1

    def _copy(self, value: Lazy, target: Lazy, corner: Sequence[Expr]) -> None:
        with self.loops(value.extents, value.labels) as at:
            self.builder.store(target.at([a + b for a, b in zip(at, corner)]), value.at(at))  # type: ignore[arg-type]


class _Nest:
    """The loops of one stage."""

    def __init__(self, lowering: _GroupLowering, stage: Stage, values: dict[Tensor, Lazy]) -> None:
        self.lowering, self.stage, self.values = lowering, stage, values
        #: For each site, how to compute its elements, and where they are once that has been emitted.
        self.recipes: dict[Tensor, Lazy] = {}
        self.results: dict[Tensor, Lazy] = {}
        for node in reversed(stage.nodes):
            self._define(node)

    def emit(self, target: Lazy, fixed: Mapping[int, Expr]) -> None:
        lowering, stage, root = self.lowering, self.stage, self.stage.root
        if root.op == "concat" and not stage.sites:
            axis, corner = root.attributes["axis"], [build.index(0)] * target.ndim
            for part in root.inputs:
                lowering._copy(self.values[part], target, corner)
                corner[axis] += part.extents[axis]
            return
        has_border = stage.core is not root.output
        corner = [shapes.extent(root.attributes["pads"][n][0] if has_border else 0) for n in range(target.ndim)]
        if has_border:
            self._border(target, corner)
        core, at = self.values[stage.core], dict(fixed)
        labels = core.labels or [f"ax{axis}" for axis in range(core.ndim)]
        with ExitStack() as stack:
            for depth in range(core.ndim + 1):
                for tensor, site in reversed(stage.sites.items()):
                    if site.depth == depth:
                        self._site(tensor, site, at)
                if depth < core.ndim and depth not in at:
                    (at[depth],) = stack.enter_context(lowering.loops([core.extents[depth]], [labels[depth]]))
            indices = [at[axis] for axis in range(core.ndim)]
            lowering.builder.store(target.at([a + b for a, b in zip(indices, corner)]), core.at(indices))  # type: ignore[arg-type]

    def _define(self, node: Node) -> None:
        lowering, result = self.lowering, node.output
        if node.op == "reshape" and result in lowering.stored:
            self.values[result] = lowering.stored[result]
            return
        value = lowering.lower(node.op, *(self.values[x] for x in node.inputs), **node.attributes)
        if result in self.stage.sites:
            self.recipes[result] = value
            value = lowering.lazy(value.dtype, value.extents, lambda at: self.results[result].at(at), value.labels)
        self.values[result] = lowering.settled(value)

    def _site(self, tensor: Tensor, site: Site, at: Mapping[int, Expr]) -> None:
        lowering, recipe = self.lowering, self.recipes[tensor]
        tied = {axis: at[tie] for axis, tie in enumerate(site.ties) if tie is not None}
        extents = [build.ONE if axis in tied else size for axis, size in enumerate(tensor.extents)]
        if recipe.emits and all(size == build.ONE for size in extents):
            total = recipe.at([tied.get(axis, build.ZERO) for axis in range(tensor.ndim)])
            self.results[tensor] = lowering.lazy(tensor.dtype, tensor.extents, lambda _: total)
            return
        self.results[tensor] = local = lowering._local(tensor, list(tied))
        with lowering.loops(extents, recipe.labels) as counters:
            indices = [tied.get(axis, counter) for axis, counter in enumerate(counters)]
            lowering.builder.store(local.at(indices), recipe.at(indices))  # type: ignore[arg-type]

    def _border(self, target: Lazy, corner: Sequence[Expr]) -> None:
        """Two slabs for each padded axis, which leave out what the slabs of earlier axes have filled."""
        fill, inside = literal(self.stage.root.attributes.get("value", 0), target.dtype), self.stage.core.extents
        for axis, (before, size, whole) in enumerate(zip(corner, inside, target.extents)):
            for start, count in ((build.ZERO, before), (before + size, whole - before - size)):
                if count != build.ZERO:
                    shape = (*inside[:axis], count, *target.extents[axis + 1 :])
                    slab = self.lowering.lazy(
                        target.dtype, shape, lambda _: fill, [f"pad{n}" for n in range(len(shape))]
                    )
                    self.lowering._copy(slab, target, (*corner[:axis], start, *[build.ZERO] * (len(shape) - axis - 1)))


def _kept(items: Sequence[Expr], shape: shapes.Extents) -> tuple[Expr, ...]:
    """Buffers leave out axes of extent 1, unless they are vectors or matrices."""
    return tuple(item for item, size in zip(items, shape) if size != build.ONE or len(shape) <= 2)


def _sizes_of(group: Group) -> list[Var]:
    def expressions(value: Any) -> Iterator[Expr]:
        if isinstance(value, Expr):
            yield value
        elif isinstance(value, tuple):
            yield from (expr for item in value for expr in expressions(item))
        elif hasattr(value, "nodes"):
            yield from expressions(tuple(map(parts, value.nodes)))

    def parts(node: Node) -> tuple[Any, ...]:
        return *(tensor.extents for tensor in node.inputs + node.outputs), *node.attributes.values()

    return find(tuple(expressions(group)), Var)


def _with_plain_sizes(function: Function, sizes: Sequence[Var]) -> Function:
    """The names of a graph's sizes are any text, so the function numbers them."""
    function = substitute(function, {size: Var(f"size{number}") for number, size in enumerate(sizes)})
    # Of several sizes the first is usually a batch, and small.
    typical = [_TYPICAL_BATCH if number == 0 and sizes[1:] else TYPICAL_SIZE for number in range(len(sizes))]
    estimates = tuple((f"size{number}", value) for number, value in enumerate(typical))
    return Function(function.name, function.params, function.body, function.strict, function.assumptions, estimates)
