"""How an operator reads its operands. This is read off its lowering, so operators need not declare it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from polyc.graph.dag import Node
from polyc.graph.ops import Inference, Kind
from polyc.graph.shapes import Extents
from polyc.ir import Buffer, Expr, For, Guard, Load, Select, Var, build
from polyc.ir.algebra import linear
from polyc.ir.analysis.inlining import Summary, repeats, summarize
from polyc.ir.traversal import find, walk

#: For each axis of a tensor, the axis of another whose index it always has, or None. Axes of extent 1 have None.
Ties = tuple[int | None, ...]


@dataclass(frozen=True)
class Access:
    """`ties` lead from the operand's axes to the result's. `repeated` says that an element may be read again."""

    ties: Ties
    repeated: bool
    loads: tuple[Load, ...] = ()


@dataclass(frozen=True)
class Pattern:
    """The access to each operand. It is `affine` if no subscript divides, chooses or depends on data."""

    accesses: tuple[Access, ...]
    affine: bool
    #: What computing one element does, in terms of the accesses' `loads`.
    element: Summary


def patterns(nodes: Iterable[Node]) -> dict[Node, Pattern]:
    """Models repeat their blocks, so each distinct use of an operator is probed once."""
    known: dict[Hashable, Pattern] = {}
    result = {}
    for node in nodes:
        key = node.op, node.attribute_key, *((x.dtype, x.extents) for x in node.inputs)
        result[node] = known[key] = known.get(key) or _pattern(node)
    return result


def _pattern(node: Node) -> Pattern:
    shape = node.output.extents
    if node.kind is Kind.OPAQUE:
        return Pattern(tuple(Access((None,) * x.ndim, True) for x in node.inputs), False, Summary())
    probe = Inference()
    extents = [_aligned(x.extents, shape) if node.kind is Kind.ELEMENTWISE else x.extents for x in node.inputs]
    buffers = [Buffer(f"operand {n}", x.dtype, extents[n]) for n, x in enumerate(node.inputs)]
    counters = [Var(f"axis {n}") for n in range(len(shape))]
    indices = [build.ZERO if size == build.ONE else counter for counter, size in zip(counters, shape)]
    element = probe.lower(node.op, *map(probe.view, buffers), **node.attributes).at(indices)
    code = (element, *probe.builder.finish())
    loops = {loop.var for loop in find(code, For) if loop.stop != build.ONE} | {*indices} - {build.ZERO}
    loads = [load for load in find(code, Load) if load.buffer in buffers]
    accesses = []
    for buffer in buffers:
        own = [load for load in loads if load.buffer == buffer]
        ties = tuple(
            _tie({load.indices[n] for load in own}, size, counters, shape) for n, size in enumerate(buffer.shape)
        )
        once = len(own) == 1 and (node.op == "reshape" or not repeats(own[0].indices, loops))
        accesses.append(Access(ties, not once, tuple(own)))
    atoms = [atom for load in loads for index in load.indices for atom in linear(index).terms]
    affine = all(
        isinstance(atom, Var) or not loops.intersection(find(atom, Var)) and not find(atom, Load) for atom in atoms
    )
    chooses = any(isinstance(part, Select | Guard) for part in walk(code))
    return Pattern(tuple(accesses), affine and not chooses, summarize(element))


def identity_ties(shape: Extents) -> Ties:
    return tuple(None if size == build.ONE else axis for axis, size in enumerate(shape))


def _aligned(operand: Extents, result: Extents) -> Extents:
    """A broadcast operand's extents, spelled as the result's: two symbolic sizes may be equal under different names."""
    return tuple(size if size == build.ONE else result[axis] for axis, size in enumerate(operand, -len(operand)))


def _tie(subscripts: set[Expr], size: Expr, counters: list[Var], shape: Extents) -> int | None:
    return next((n for n, counter in enumerate(counters) if subscripts == {counter} and shape[n] == size), None)
