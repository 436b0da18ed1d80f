"""From a group to a function of the loop IR. Groups of one structure give equal functions, whatever their names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.kernels.coalescing import coalesce
from polyc.graph.kernels.groups import Group
from polyc.graph.kernels.nests import KernelLowering, Nest
from polyc.graph.kernels.stages import Stage, is_literal, storage_of
from polyc.graph.ops import Kind, Lazy
from polyc.graph.shapes import as_tuple
from polyc.ir import Allocate, Body, Buffer, Expr, FloatMode, Function, Var, build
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


def lower_group(group: Group, mode: FloatMode, overwritten: Tensor | None = None) -> Lowered:
    """With `overwritten`, the group's one result takes the place of that input."""
    return _GroupLowering(group, overwritten).function(mode)


def identified(function: Function, nodes: Sequence[Node]) -> Function:
    """A kernel is known by its operators and its arrays. Tuning records are kept under this text."""
    operators = [
        f"{node.op}{sorted((key, value) for key, value in node.attributes.items() if _is_plain(value))}"
        for node in nodes
        if node.op != "reshape"
    ]
    arrays = [
        f"{param.dtype.numpy}{[shapes.static(extent) for extent in param.shape]}"
        for param in function.params
        if isinstance(param, Buffer)
    ]
    return replace(function, identity=" ".join([*operators, *arrays]))


def _is_plain(attribute: Any) -> bool:
    return all(map(_is_plain, attribute)) if isinstance(attribute, tuple) else isinstance(attribute, int | str)


class _GroupLowering(KernelLowering):
    def __init__(self, group: Group, overwritten: Tensor | None) -> None:
        super().__init__(Builder())
        self.group = group
        self.sizes = _sizes_of(group)
        for size in self.sizes:
            self.builder.name(size.name)
        self.assumptions: dict[Expr, None] = {}
        #: Locals in which an operator has made its result, and the outputs that take their place to save a copy.
        self.adopted: dict[Buffer, Buffer] = {}
        users = {x: [node for node in group.nodes if x in node.inputs] for x in group.inputs if x is not overwritten}
        #: An input that is read only through one reshape is passed in that shape.
        self.reshaped = {x: nodes[0].output for x, nodes in users.items() if [n.op for n in nodes] == ["reshape"]}
        inputs = [self.reshaped.get(x, x) for x in group.inputs]
        self.buffers = {x: self._parameter(f"in{number}", x) for number, x in enumerate(inputs)}
        for number, result in enumerate(group.outputs):
            buffer = self._parameter(f"out{number}", result) if overwritten is None else self.buffers[overwritten]
            self.buffers[result] = buffer
        self.stored = {tensor: self._view(tensor, buffer) for tensor, buffer in self.buffers.items()}

    def function(self, mode: FloatMode) -> Lowered:
        body = self._body()
        used = set(free_buffers(body))
        arrays: dict[Buffer, Any] = {buffer: tensor for tensor, buffer in self.buffers.items()} | self.tables
        arrays = {buffer: operand for buffer, operand in arrays.items() if buffer in used}
        mentioned = free_vars((*arrays, *body, *self.assumptions))
        sizes = [size for size in self.sizes if size in mentioned]
        function = Function(_name_of(self.group), (*sizes, *arrays), body, mode, tuple(self.assumptions))
        function = identified(_with_plain_sizes(coalesce(function), sizes), self.group.nodes)
        return Lowered(function, (*sizes, *arrays.values()))

    def require(self, condition: Expr, message: str) -> None:
        """The model has checked what depends on the sizes alone."""
        if not is_pure(condition) or condition == build.FALSE or not set(free_vars(condition)) <= set(self.sizes):
            super().require(condition, message)
        elif condition != build.TRUE:
            self.assumptions[condition] = None

    def _body(self) -> Body:
        last = self.group.stages[-1]
        axes = self.group.shared.get(last, ())
        with self.loops([last.core.extents[axis] for axis in axes], [f"b{n}" for n in range(len(axes))]) as counters:
            for stage in self.group.stages:
                self._stage(stage, dict(zip(self.group.shared.get(stage, ()), counters)))
        body = self.builder.finish()
        if self.adopted:
            body = rewrite(body, lambda s: s.body if isinstance(s, Allocate) and s.buffer in self.adopted else None)
        return substitute(body, self.adopted)

    def _stage(self, stage: Stage, fixed: dict[int, Expr]) -> None:
        root = stage.root
        self.builder.location = Location(text=(stage.contraction or root).op)
        for result in root.outputs:
            if result not in self.stored and len(self.group.stages) > 1:
                self.stored[result] = self.local(result, list(fixed))
        given = {tensor: self._operand(tensor) for tensor in (self.reshaped.get(x, x) for x in stage.reads)}
        if root.kind is not Kind.OPAQUE:
            return Nest(self, stage, given).emit(self.stored[root.output], fixed)
        results = self.lower(root.op, *(given[x] for x in root.inputs), **root.attributes)
        for tensor, value in zip(root.outputs, as_tuple(results)):
            if self._can_adopt(value.buffer, self.buffers.get(tensor)):
                self.adopted[value.buffer] = self.buffers[tensor]
            elif tensor in self.stored:
                self.write_all(self.stored[tensor], value)

    def _can_adopt(self, local: Buffer | None, output: Buffer | None) -> bool:
        if local is None or output is None or local in (*self.buffers.values(), *self.tables, *self.adopted):
            return False
        return local.shape == output.shape and len(self.group.stages) == 1

    def _parameter(self, name: str, tensor: Tensor) -> Buffer:
        is_opaque = any(stage.root.kind is Kind.OPAQUE for stage in self.group.stages)
        shape = tensor.extents if is_opaque else _kept(tensor.extents, tensor.extents)
        return Buffer(self.builder.name(name), tensor.dtype, shape)

    def _view(self, tensor: Tensor, buffer: Buffer) -> Lazy:
        if buffer.shape == tensor.extents:
            return self.view(buffer)
        return self.lazy(tensor.dtype, tensor.extents, lambda at: buffer[_kept(at, tensor.extents)])

    def _operand(self, tensor: Tensor) -> Lazy:
        if is_literal(tensor):
            return self.constant(tensor.array)
        if tensor not in self.stored:
            return self.apply("reshape", self.stored[storage_of(tensor)], shape=tensor.extents)
        return self.stored[tensor]


def _name_of(group: Group) -> str:
    """Its first few operators that compute."""
    steps = dict.fromkeys(node.op for node in group.nodes if node.kind is not Kind.VIEW)
    return "_".join(list(steps or [group.stages[-1].root.op])[:_LONGEST_NAME])


def _kept(items: Sequence[Expr], shape: shapes.Extents) -> tuple[Expr, ...]:
    """Buffers leave out axes of extent 1, unless they are vectors or matrices."""
    return tuple(item for item, size in zip(items, shape) if size != build.ONE or len(shape) <= 2)


def _sizes_of(group: Group) -> list[Var]:
    def expressions(value: Any) -> Iterator[Expr]:
        if isinstance(value, Expr):
            yield value
        elif isinstance(value, tuple):
            yield from (expr for item in value for expr in expressions(item))

    parts = tuple((*(x.extents for x in node.inputs + node.outputs), *node.attributes.values()) for node in group.nodes)
    return find(tuple(expressions(parts)), Var)


def _with_plain_sizes(function: Function, sizes: Sequence[Var]) -> Function:
    """The names of a graph's sizes are any text, so the function numbers them."""
    function = substitute(function, {size: Var(f"size{number}") for number, size in enumerate(sizes)})
    # Of several sizes the first is usually a batch, and small.
    typical = [_TYPICAL_BATCH if number == 0 and sizes[1:] else shapes.TYPICAL_SIZE for number in range(len(sizes))]
    estimates = tuple((f"size{number}", value) for number, value in enumerate(typical))
    return replace(function, estimates=estimates)
