"""The graph IR. A graph only grows, so its nodes are always in topological order; a pass builds a new one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops import Inference, Kind, lookup
from polyc.graph.shapes import Size, as_tuple
from polyc.graph.values import Context, Value, element_type
from polyc.ir import INDEX, Const, DType, Expr
from polyc.source import Location

#: Arrays up to this size are compared by content, and larger ones by the memory that they view.
_LARGEST_COMPARED = 1 << 14


class Tensor(Value):
    """One result of a node."""

    __slots__ = ("index", "node")

    def __init__(self, graph: Dag, dtype: DType, extents: Sequence[Expr], node: Node, index: int) -> None:
        super().__init__(graph, dtype, extents)
        self.node = node
        self.index = index

    @property
    def name(self) -> str:
        return self.node.name if len(self.node.outputs) == 1 else f"{self.node.name}.{self.index}"

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def array(self) -> np.ndarray | None:
        """The elements, if this is a constant."""
        return self.node.attributes["value"] if self.node.op == "constant" else None

    def __repr__(self) -> str:
        return f"<tensor {self.name}: {self.type_text}>"


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One use of an operator. `origins` name the nodes of the user's graph that it stands for."""

    op: str
    name: str
    inputs: tuple[Tensor, ...]
    attributes: Mapping[str, Any]
    origins: tuple[str, ...]
    #: Its place in the graph's list of nodes.
    position: int
    outputs: tuple[Tensor, ...] = field(default=())

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def kind(self) -> Kind | None:
        """None for an input or a constant."""
        return None if self.op in ("input", "constant") else lookup(self.op).kind

    @property
    def attribute_key(self) -> Hashable:
        """Equal only for nodes whose attributes mean the same."""
        return _key(tuple(sorted(self.attributes.items())))

    def __repr__(self) -> str:
        return f"<node {self.name}: {self.op}>"


class Convention(Protocol):
    """How a call's arguments become a graph's inputs, and its outputs the result."""

    def inputs(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[np.ndarray]: ...

    def arguments(self, inputs: Sequence[np.ndarray]) -> tuple[Any, ...]: ...

    def result(self, outputs: Sequence[np.ndarray]) -> Any: ...


class Dag(Context):
    """A pure dataflow graph over the operator table. Types are inferred as it is built."""

    #: Without one, a call takes an array for each input, and returns an array for each output.
    convention: Convention | None = None

    def __init__(self, name: str = "graph") -> None:
        self.name = name
        self.nodes: list[Node] = []
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.output_names: list[str] = []
        #: Conditions on the symbolic sizes, each with the message for a call that breaks it.
        self.conditions: dict[Expr, str] = {}
        self._uses_of_name: dict[str, int] = {}
        self._origins: tuple[str, ...] = ()

    def input(self, name: str, shape: Iterable[Size], dtype: Any = "float32") -> Tensor:
        """A string in `shape` is a symbolic size, which each call takes from its arguments."""
        extents = shapes.extents(shape)
        if name in self._uses_of_name:
            raise ValueError(f"the graph has a node named {name!r} already")
        if any((shapes.static(size) or 0) < 0 for size in extents):
            raise ShapeError(f"input {name} has a negative extent in {shapes.describe(extents)}")
        self.inputs.append(self.append("input", (), {}, [(element_type(dtype), extents)], name).output)
        return self.inputs[-1]

    def constant(self, array: Any, name: str | None = None) -> Tensor:
        """The graph keeps a copy of the array, unless the array is read-only. It may be from scipy.sparse."""
        if hasattr(array, "tocsc"):
            matrix = array.tocsc(copy=True)
            matrix.check_format()
            matrix.sum_duplicates()
            parts = map(self.constant, (matrix.data[:, None], matrix.indices, matrix.indptr))
            return self.apply("sparse", *parts, shape=matrix.shape, name=name)
        value = np.asarray(array)
        dtype = element_type(value.dtype)
        if value.flags.writeable or not value.dtype.isnative:
            value = value.astype(dtype.numpy, order="C")
            value.flags.writeable = False
        return self.append("constant", (), {"value": value}, [(dtype, shapes.extents(value.shape))], name).output

    def output(self, *tensors: Tensor, name: str | None = None) -> None:
        """Add results to the graph, in order."""
        self._check_own(tensors)
        for tensor in tensors:
            self.outputs.append(tensor)
            self.output_names.append(name or tensor.name)

    def apply(self, op: str, /, *inputs: Any, name: str | None = None, **attributes: Any) -> Any:
        """Add a node, and return its result, or a tuple of several."""
        self._check_own(inputs)
        attributes = {key: _frozen(value) for key, value in attributes.items()}
        inference = Inference()
        try:
            result = inference.lower(op, *map(inference.placeholder, inputs), **attributes)
        except ShapeError as error:
            raise ShapeError(f"{self._subject(op, name)}: {error}") from None
        except UnsupportedError as error:
            raise UnsupportedError(error.cause, Location(text=self._subject(op, name))) from None
        for condition, message in inference.conditions.items():
            self.conditions.setdefault(condition, f"{self._subject(op, name)}: {message}")
        results = as_tuple(result)
        node = self.append(op, inputs, attributes, [(value.dtype, value.extents) for value in results], name)
        return node.outputs if isinstance(result, tuple) else node.output

    def append(
        self,
        op: str,
        inputs: Sequence[Tensor],
        attributes: Mapping[str, Any],
        types: Iterable[tuple[DType, Sequence[Expr]]],
        name: str | None = None,
    ) -> Node:
        """Add a node whose result types are known."""
        name = self._free_name(name or self.default_name(op))
        self._uses_of_name[name] = 1
        node = Node(op, name, tuple(inputs), attributes, self._origins or (name,), len(self.nodes))
        node.outputs = tuple(Tensor(self, dtype, extents, node, n) for n, (dtype, extents) in enumerate(types))
        self.nodes.append(node)
        return node

    def default_name(self, op: str) -> str:
        return self._origins[0] if self._origins else op

    @contextmanager
    def named(self, *origins: str) -> Iterator[None]:
        """The nodes added inside stand for the source nodes with these names, and are named after the first."""
        outer, self._origins = self._origins, origins
        try:
            yield
        finally:
            self._origins = outer

    def replay(self, context: Context, inputs: Sequence[Any]) -> list[Any]:
        """The outputs, as values of any context: this inlines, lowers or evaluates the graph."""
        values: dict[Tensor, Any] = dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            if node.op == "constant":
                values[node.output] = context.constant(node.output.array)
            elif node.op != "input":
                result = context.apply(node.op, *(values[tensor] for tensor in node.inputs), **node.attributes)
                values.update(zip(node.outputs, as_tuple(result)))
        return [values[tensor] for tensor in self.outputs]

    def drop_dead_nodes(self) -> None:
        """For a front end, once its graph is whole."""
        self.nodes = self.live_nodes()
        for position, node in enumerate(self.nodes):
            node.position = position

    def live_nodes(self) -> list[Node]:
        """The inputs, and the nodes that some output depends on."""
        live = {tensor.node for tensor in (*self.inputs, *self.outputs)}
        for node in reversed(self.nodes):
            if node in live:
                live.update(tensor.node for tensor in node.inputs)
        return [node for node in self.nodes if node in live]

    def consumers(self) -> dict[Tensor, list[Node]]:
        """The nodes that read each tensor, once for each time that they do."""
        result: dict[Tensor, list[Node]] = {tensor: [] for node in self.nodes for tensor in node.outputs}
        for node in self.nodes:
            for tensor in node.inputs:
                result[tensor].append(node)
        return result

    def __getstate__(self) -> dict[str, Any]:
        # Flat, since pickle would recurse along every chain of nodes.
        number = {tensor: n for n, tensor in enumerate(t for node in self.nodes for t in node.outputs)}
        nodes = [
            (
                n.op,
                [number[t] for t in n.inputs],
                n.attributes,
                [(t.dtype, t.extents) for t in n.outputs],
                n.name,
                n.origins,
            )
            for n in self.nodes
        ]
        ends = {key: [number[tensor] for tensor in getattr(self, key)] for key in ("inputs", "outputs")}
        return vars(self) | ends | {"nodes": nodes, "_uses_of_name": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, nodes=[])
        tensors: list[Tensor] = []
        for op, inputs, attributes, types, name, origins in state["nodes"]:
            with self.named(*origins):
                tensors += self.append(op, [tensors[n] for n in inputs], attributes, types, name).outputs
        self.inputs, self.outputs = ([tensors[n] for n in state[key]] for key in ("inputs", "outputs"))

    def _free_name(self, stem: str) -> str:
        name = stem
        while name in self._uses_of_name:
            self._uses_of_name[stem] += 1
            name = f"{stem}_{self._uses_of_name[stem]}"
        return name

    def _subject(self, op: str, name: str | None) -> str:
        return f"node {name or (self._origins[0] if self._origins else self._free_name(op))} ({op})"

    def _check_own(self, tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"expected a tensor of the graph, not {type(tensor).__name__}")
            if tensor.context is not self:
                raise ValueError(f"tensor {tensor.name} belongs to another graph")


def _key(attribute: Any) -> Hashable:
    if isinstance(attribute, tuple):
        return tuple(map(_key, attribute))
    if isinstance(attribute, np.ndarray):
        small = attribute.nbytes <= _LARGEST_COMPARED
        content = attribute.tobytes() if small else (attribute.ctypes.data, attribute.strides)
        return attribute.dtype, attribute.shape, content
    if isinstance(attribute, float):
        return attribute.hex(), float  # the two zeros differ
    return attribute if isinstance(attribute, Hashable) else id(attribute)


def _frozen(attribute: Any) -> Any:
    """One spelling for equal attributes: tuples for lists, and Python numbers for constants."""
    if isinstance(attribute, tuple | list | range):
        return tuple(map(_frozen, attribute))
    if isinstance(attribute, Const) and attribute.dtype is INDEX:
        return attribute.value
    return attribute.item() if isinstance(attribute, np.generic) else attribute
