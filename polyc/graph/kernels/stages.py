"""Cutting a graph into stages. A *stage* is one nest of loops over a stored tensor, its root.

    e = exp(x)                       for i:
    s = sum(e, axis=1)      ->           for j: e[j] = exp(x[i, j])
    y = e / s * 2                        for j: s += e[j]
                                         for j: y[i, j] = e[j] / s * 2

Nodes are visited from the outputs back, and each joins the stage that reads it, if there is just one. There it is
inlined if `ir.analysis.inlining` says that this pays, as the division is above. Otherwise it is a *local*, as `e` and
`s` are: it is computed into a small array, inside the leading loops that all its readers share with it. The accumulator
of a contraction is a local inside all the loops, so what follows it is its epilogue. An affine view costs nothing, and
joins every stage that reads it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.kernels.access import Access, Ties, identity_ties, patterns
from polyc.graph.ops import Kind
from polyc.graph.shapes import Extents
from polyc.ir import build
from polyc.ir.analysis.inlining import LOAD_COST, MAX_COPIES, MAX_DEPTH, Producer, Use, inlining_pays, weigh

#: This bounds the size of a kernel, and so the time to compile it.
_MOST_LOCALS = 8

_INDEX_ARITHMETIC = ("add", "sub", "lt", "le", "and", "or", "not", "broadcast")


@dataclass(frozen=True)
class Read:
    """One way in which a stage reads a tensor. `ties` lead to the axes of the stage's loops."""

    #: The local or root whose loops make the read, and the views that it goes through.
    reader: Tensor
    route: tuple[Node, ...]
    ties: Ties
    repeated: bool = False
    #: Is it in the inner loop of a contraction or of an opaque operator?
    hot: bool = False


@dataclass(frozen=True)
class ComputeLocation:
    """A tensor computed inside the first `depth` loops of its stage. Its local holds the axes that have no tie."""

    depth: int
    ties: Ties


@dataclass(eq=False)
class Stage:
    """The loops run over `core`: the root's result, or for a root that pads, the part inside the border."""

    root: Node
    core: Tensor
    #: In reverse order, the root first.
    nodes: list[Node] = field(default_factory=list)
    locals: dict[Tensor, ComputeLocation] = field(default_factory=dict)
    contraction: Node | None = None
    #: How it reads the tensors that it does not compute.
    reads: dict[Tensor, list[Read]] = field(default_factory=dict)

    def is_whole(self, read: Read) -> bool:
        """Does each point of the loops read one element of its own?"""
        return not read.repeated and {*read.ties} | {None} == {*identity_ties(self.core.extents)} | {None}


def storage_of(tensor: Tensor) -> Tensor:
    """The tensor whose memory this one has: a reshape of a stored tensor is only another name for it."""
    while tensor.op == "reshape":
        tensor = tensor.node.inputs[0]
    return tensor


def is_literal(tensor: Tensor) -> bool:
    return tensor.array is not None and tensor.array.size == 1


def untied(shape: Extents, ties: Ties) -> Extents:
    return tuple(size for size, tie in zip(shape, ties) if tie is None)


def common_ties(reads: list[Read]) -> Ties:
    return tuple(ties[0] if len(set(ties)) == 1 else None for ties in zip(*(read.ties for read in reads)))


def cut_into_stages(graph: Dag, costs: Costs, pins: Mapping[Node, int]) -> list[Stage]:
    """The stages, in topological order. Nodes with different `pins` (or with one and without) never share a stage."""
    return _Cutter(graph, costs, pins).run()


class _Cutter:
    def __init__(self, graph: Dag, costs: Costs, pins: Mapping[Node, int]) -> None:
        self.graph, self.costs, self.pins = graph, costs, pins
        self.patterns = patterns(node for node in graph.nodes if node.kind)
        self.stored = set(graph.outputs)
        self.reads: defaultdict[Tensor, dict[Stage, dict[Read, int]]] = defaultdict(dict)
        self.producers: dict[Tensor, Producer] = {}
        #: Tensors that could be in the epilogue of a contraction, and those made of sizes alone.
        self.epilogues: set[Tensor] = set()
        self.scalars: set[Tensor] = set()
        #: Integers and masks that a little arithmetic makes of indices. A kernel can tell where such a mask holds.
        self.positions: set[Tensor] = set()
        self._look_ahead()

    def run(self) -> list[Stage]:
        stages: list[Stage] = []
        for node in reversed(self.graph.nodes):
            if node.kind is not None and self._join_readers(node):
                continue
            for tensor in node.outputs:
                for stage, reads in self.reads.pop(tensor, {}).items():
                    stage.reads[tensor] = list(reads)
            if node.op == "reshape":
                self.stored.add(node.inputs[0])
            elif node.kind is not None:
                stages.append(self._start_stage(node))
        return stages[::-1]

    def _look_ahead(self) -> None:
        consumers = self.graph.consumers()
        for node, found in self.patterns.items():
            result = node.output
            private = {
                load: self.producers[x]
                for x, access in zip(node.inputs, found.accesses)
                if x in self.producers and len(consumers[x]) == 1
                for load in access.loads
            }
            self.producers[result] = weigh(
                found.element,
                private,
                is_float=result.dtype.is_float,
                is_scalar=not result.ndim,
                is_reduction=node.kind not in (Kind.ELEMENTWISE, Kind.VIEW),
            )
            if node.kind in (Kind.ELEMENTWISE, Kind.VIEW) and not result.ndim:
                if all(x in self.scalars or is_literal(x) for x in node.inputs):
                    self.scalars.add(result)
            if node.kind in (Kind.ELEMENTWISE, Kind.VIEW) and found.affine and self._is_position(node):
                self.positions.add(result)
            follows = self._keeps_points(node) and any(
                x in self.epilogues and not access.repeated and all(map(self._keeps_points, consumers[x]))
                for x, access in zip(node.inputs, found.accesses)
            )
            if node.kind is Kind.CONTRACTION or follows:
                self.epilogues.add(result)

    def _is_position(self, node: Node) -> bool:
        is_simple = node.op in _INDEX_ARITHMETIC and self.producers[node.output].work <= 2 * LOAD_COST
        operands = [x for x in node.inputs if not (is_literal(x) or x in self.scalars)]
        return node.op == "iota" or is_simple and bool(operands) and self.positions.issuperset(operands)

    @staticmethod
    def _keeps_points(node: Node) -> bool:
        return node.kind is Kind.ELEMENTWISE or node.op == "transpose"

    def _join_readers(self, node: Node) -> bool:
        """Put the node into the stages that read it, if that is possible and pays."""
        result, readers = node.output, self.reads[node.output]
        if node.kind is Kind.OPAQUE or result in self.stored:
            return False
        if any(len(stage.nodes) >= MAX_DEPTH or stage.root.kind is Kind.OPAQUE for stage in readers):
            return False
        is_free = node.kind is Kind.VIEW and (
            self.patterns[node].affine or node.op in ("from_panels", "unpack_weights")
        )
        if is_free and not self._is_better_stored(node) or result in self.scalars or result in self.positions:
            for stage, reads in readers.items():
                self._add(node, stage, reads)
            return True
        if len(readers) != 1 or node.op == "reshape" or is_free:
            return False
        ((stage, reads),) = readers.items()
        if self.pins.get(node) != self.pins.get(stage.root):
            return False
        if any(read.hot for read in reads) and not (node.op == "cast" and node.inputs[0].node.kind is None):
            return False
        whole = len(reads) == 1 and all(read.reader is stage.core and stage.is_whole(read) for read in reads)
        if result in self.epilogues and not (whole and not stage.locals and sum(reads.values()) <= MAX_COPIES):
            return False
        if not self._inlines(node, stage, reads):
            return self._add_local(node, stage, list(reads))
        self._add(node, stage, reads)
        return True

    def _is_better_stored(self, view: Node) -> bool:
        """A contraction can store its result in any order for nothing, so it takes a transpose that several read."""
        return view.op == "transpose" and view.output in self.epilogues and len(self.reads[view.output]) > 1

    def _inlines(self, node: Node, stage: Stage, reads: Mapping[Read, int]) -> bool:
        """The price to beat is that of a local. Padding keeps a reader from using whole vectors, so it is done once."""
        if node.op == "pad" and (len(reads) > 1 or any(read.repeated for read in reads)):
            return False
        uses = [Use(stage, read.repeated, copies) for read, copies in reads.items()]
        return inlining_pays(self.producers[node.output], uses, in_cache=True)

    def _add_local(self, node: Node, stage: Stage, reads: list[Read]) -> bool:
        result, ties, shape = node.output, common_ties(reads), stage.core.extents
        if stage.contraction is not None or len(stage.locals) >= _MOST_LOCALS:
            return False
        depth = next((axis for axis, size in enumerate(shape) if size != build.ONE and axis not in ties), len(shape))
        ties = tuple(tie if tie is not None and tie < depth else None for tie in ties)
        local = self.costs.elements(untied(result.extents, ties)) * result.dtype.size
        is_nested = any(tie is not None for tie in ties)
        if node.kind is Kind.CONTRACTION and untied(result.extents, ties) != (build.ONE,) * ties.count(None):
            return False
        if not self.costs.stays_in_cache(local, 1 if is_nested else 0):
            return False
        if (
            not is_nested
            and self.costs.elements(result.extents) > 1
            and node.kind is not Kind.REDUCTION
            and not stage.locals
        ):
            return False  # every thread would wait for it
        stage.locals[result] = ComputeLocation(depth, ties)
        stage.contraction = node if node.kind is Kind.CONTRACTION else None
        self._add(node, stage, {Read(result, (), ties): 1})
        return True

    def _start_stage(self, node: Node) -> Stage:
        has_border = node.op == "pad" and node.attributes.get("mode", "constant") == "constant"
        stage = Stage(node, node.inputs[0] if has_border else node.output)
        read = Read(stage.core, (), identity_ties(stage.core.extents))
        if has_border:
            stage.nodes.append(node)
            self.reads[stage.core][stage] = {read: 1}
        elif node.kind in (Kind.REDUCTION, Kind.CONTRACTION):
            stage.locals[stage.core] = ComputeLocation(stage.core.ndim, read.ties)
            stage.contraction = node if node.kind is Kind.CONTRACTION else None
            self._add(node, stage, {read: 1})
        else:
            self._add(node, stage, {read: 1})
        return stage

    def _add(self, node: Node, stage: Stage, reads: Mapping[Read, int]) -> None:
        """Make the node a member, and pass the reads of its result, with their numbers of copies, to its operands."""
        stage.nodes.append(node)
        pattern = self.patterns[node]
        for operand, access in zip(node.inputs, pattern.accesses):
            mentions = max(1, sum(pattern.element.reads[load] for load in access.loads))
            passed = self.reads[operand].setdefault(stage, {})
            for read, copies in reads.items():
                through = _through(read, node, access)
                passed[through] = passed.get(through, 0) + copies * mentions


def _through(read: Read, node: Node, access: Access) -> Read:
    return replace(
        read,
        route=read.route if node.kind is Kind.ELEMENTWISE else (*read.route, node),
        ties=tuple(None if axis is None else read.ties[axis] for axis in access.ties),
        repeated=read.repeated or access.repeated,
        hot=read.hot or node.kind in (Kind.CONTRACTION, Kind.OPAQUE),
    )
