"""`polyc.compile`: from a graph to the kind of model that it needs."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from polyc.api.graph import Graph
from polyc.api.models.delegates import Delegate
from polyc.api.models.model import Model
from polyc.api.models.partitioned import PartitionedModel
from polyc.api.models.planned import Options, planned
from polyc.api.models.staged import StagedGraph, StagedModel
from polyc.driver.topology import detect
from polyc.errors import PolycError
from polyc.graph.dag import Dag
from polyc.graph.passes import COMPILATION, Settings, run_passes
from polyc.graph.passes.layout import LAYOUTS
from polyc.hardware import Machine
from polyc.ir import FloatMode

#: Bytes of weights.
_WORTH_COLLECTING = 16 << 20


def compile(
    graph: Graph | StagedGraph,
    strict: bool = False,
    threads: int | None = None,
    *,
    fastmath: bool = False,
    cache: bool = True,
    groups: Iterable[Iterable[str]] = (),
    layouts: Mapping[str, str] | None = None,
    machine: Machine | None = None,
    delegates: Sequence[str | Delegate] = (),
) -> Model:
    """Optimize a graph, fuse it into kernels and compile them. Those with symbolic sizes wait for the first call.

    Each of `groups` names nodes that must be one kernel, apart from all others. `layouts` gives convolutions, by
    name, the layout "nchw", "nhwc" or "blocked". With `machine`, the model is laid out for export to that computer,
    and no code is generated yet. With `delegates`, other engines run the nodes that they take.
    """
    mode = FloatMode.of(strict, fastmath)
    compile_part = partial(compile, strict=strict, fastmath=fastmath, threads=threads, cache=cache)
    pinned_groups = tuple(map(tuple, groups))
    is_pinned = bool(pinned_groups or layouts or machine)
    if isinstance(graph, StagedGraph):
        if is_pinned:
            raise graph.lacks("nodes")
        return StagedModel(graph, partial(compile_part, delegates=delegates), threads)
    if not isinstance(graph, Dag):
        raise TypeError(f"expected a Graph, not {type(graph).__name__}; polyc.trace makes one from a function")
    if not graph.outputs:
        raise PolycError(f"{graph.name} has no outputs; name them with Graph.output")
    if delegates:
        if is_pinned:
            raise ValueError("delegates cannot be combined with groups, layouts or machine")
        return PartitionedModel(graph, delegates, compile_part, threads)
    options = Options(machine or detect(threads), mode, threads, cache, pinned_groups, {})
    _check_pins(graph, options.groups, layouts or {})
    settings = Settings(options.mode, options.machine, layouts or {})
    graph = run_passes(graph, COMPILATION, settings)
    if sum(x.array.nbytes for node in graph.nodes for x in node.outputs if x.array is not None) > _WORTH_COLLECTING:
        gc.collect()  # graphs are cyclic, so the weights from before packing would linger
    return planned(graph, options, eager=machine is None)


def _check_pins(graph: Dag, groups: Sequence[Sequence[str]], layouts: Mapping[str, str]) -> None:
    grouped = [name for names in groups for name in names]
    known = {name for node in graph.nodes for name in node.origins}
    convolutions = {name for node in graph.nodes if node.op == "conv" for name in node.origins}
    for name in grouped:
        if name not in known or grouped.count(name) > 1:
            raise ValueError(f"node {name!r} is in two groups" if name in known else f"no node is named {name!r}")
    for name, layout in layouts.items():
        if name not in convolutions:
            raise ValueError(f"no convolution is named {name!r}")
        if layout not in LAYOUTS:
            raise ValueError(f"there is no layout {layout!r}; the layouts are {', '.join(LAYOUTS)}")
