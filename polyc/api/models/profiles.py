"""Where a model's time goes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.errors import PolycError
from polyc.graph import shapes
from polyc.graph.arguments import arguments_for
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Node
from polyc.graph.kernels.plan import ExecutionPlan, Launch
from polyc.graph.ops.lazy import computing_type
from polyc.graph.partition import Piece
from polyc.hardware import Machine
from polyc.ir import Buffer, Var


@dataclass(frozen=True)
class KernelProfile:
    """`roofline` is the least time that the machine's peak and bandwidth allow, as a share of `seconds`."""

    name: str
    nodes: tuple[str, ...]
    shape: tuple[int, ...]
    seconds: float
    flops: int
    bytes: int
    roofline: float

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9


@dataclass(frozen=True)
class Profile:
    """A row for each kernel, in the order that they run."""

    kernels: tuple[KernelProfile, ...]

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self.kernels)

    def __iter__(self) -> Iterator[KernelProfile]:
        return iter(self.kernels)

    def __len__(self) -> int:
        return len(self.kernels)

    def __getitem__(self, number: int) -> KernelProfile:
        return self.kernels[number]

    def __repr__(self) -> str:
        lines = [f"{'':>4} {'kernel':<34} {'result':<22} {'µs':>10} {'time':>6} {'GFLOP/s':>8} {'roofline':>8}  node"]
        lines += [
            f"{number:>4} {row.name[:34]:<34} {'×'.join(map(str, row.shape)):<22} {row.seconds * 1e6:>10.1f} "
            f"{row.seconds / self.seconds:>6.1%} {row.gflops:>8.1f} {row.roofline:>8.0%}  {row.nodes[0]}"
            for number, row in enumerate(self.kernels)
        ]
        return "\n".join([*lines, f"{'':>4} {'total':<57} {self.seconds * 1e6:>10.1f}"])


def profile_of(plan: ExecutionPlan, seconds: Sequence[float], costs: Costs) -> Profile:
    return Profile(tuple(_row(plan, launch, taken, costs) for launch, taken in zip(plan.launches, seconds)))


def delegate_row(engine: str, nodes: tuple[str, ...], piece: Piece, seconds: float, costs: Costs) -> KernelProfile:
    """All that a delegate runs in one go counts as one kernel."""
    traffic = sum(map(costs.bytes, (*piece.inputs, *piece.outputs)))
    return _rated(engine, nodes, piece.nodes, seconds, traffic, costs)


def ones(graph: Dag, input_shapes: Sequence[tuple[int, ...]] | None) -> tuple[Any, ...]:
    """Inputs to profile with, in the shapes last run."""
    if input_shapes is None:
        raise PolycError("the model has symbolic sizes and has not run yet, so pass it inputs to profile")
    return arguments_for(graph, [np.ones(shape, x.dtype.numpy) for shape, x in zip(input_shapes, graph.inputs)])


def _row(plan: ExecutionPlan, launch: Launch, seconds: float, costs: Costs) -> KernelProfile:
    pairs = list(zip(launch.function.params, launch.operands))
    sizes = {param.name: costs.sizes[plan.sizes[x.number]] for param, x in pairs if isinstance(param, Var)}
    own = Costs(costs.machine, sizes)
    traffic = sum(own.elements(param.shape) * param.dtype.size for param, _ in pairs if isinstance(param, Buffer))
    # A gather reads no more of its table than it yields.
    traffic -= sum(max(0, costs.bytes(n.inputs[0]) - costs.bytes(n.output)) for n in launch.nodes if n.op == "gather")
    main = max(launch.nodes, key=costs.flops)
    names = tuple(dict.fromkeys(main.origins + launch.origins))
    return _rated(launch.function.name, names, launch.nodes, seconds, traffic, costs)


def _rated(
    name: str, names: tuple[str, ...], nodes: Sequence[Node], seconds: float, traffic: int, costs: Costs
) -> KernelProfile:
    flops = sum(map(costs.flops, nodes))
    peak = costs.machine.peak_flops(computing_type(max(nodes, key=costs.flops).output.dtype).size)
    least = max(flops / peak, traffic / _bandwidth(costs.machine, traffic))
    shape = shapes.resolve(nodes[-1].output.extents, costs.sizes)
    return KernelProfile(name, names, shape, seconds, flops, max(traffic, 0), least / seconds)


def _bandwidth(machine: Machine, size: int) -> float:
    """Of the innermost level of memory that holds so many bytes, to all cores."""
    for cache in machine.caches:
        if size <= cache.size * (1 if cache.shared else machine.cores):
            return cache.bandwidth * machine.cores
    return machine.memory_bandwidth
