"""The views of graphs and models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

from polyc.api.graph import Graph
from polyc.api.models.compilation import compile as compile_graph
from polyc.api.models.model import Model
from polyc.api.models.planned import PlannedModel
from polyc.driver import calibration
from polyc.driver.topology import detect
from polyc.graph.cost import TYPICAL_SIZE
from polyc.graph.passes import COMPILATION, Settings, run_passes
from polyc.graph.passes.engine import Rule
from polyc.ir import FloatMode
from polyc.viz import networks
from polyc.viz.memory import memory_view
from polyc.viz.picture import View, text_view
from polyc.viz.roofline import Entry, roofline_view


def graph(subject: Graph | Model) -> View:
    return networks.graph_view(subject.graph if isinstance(subject, Model) else subject)


def passes(
    source: Graph, *, passes: Iterable[str | Rule] | None = None, strict: bool = False, fastmath: bool = False
) -> View:
    """The graph after each sweep that `compile` makes, or after each of the `passes` given."""
    chosen = [passes] if isinstance(passes, str) else passes
    stages, seen, settings = [("source", source)], set[str](), Settings(FloatMode.of(strict, fastmath), detect(None))
    for sweep in COMPILATION if chosen is None else [(item,) for item in chosen]:
        names = [item if isinstance(item, str) else "a rewrite" for item in sweep]
        # Sweeps repeat the passes that clean up. Each is known by those that are new.
        new = [name for name in names if name not in seen] or names
        stages.append((", ".join(new), run_passes(stages[-1][1], [sweep], settings)))
        seen.update(names)
    return networks.passes_view(stages)


def parts(model: Model) -> View:
    return text_view("Parts", str(model))


def kernels(subject: Graph | PlannedModel) -> View:
    return networks.kernels_view(_planned(subject).plan)


def memory(subject: Graph | PlannedModel, *, sizes: Mapping[str, int] | None = None) -> View:
    """Symbolic sizes are as given, or as last run."""
    model = _planned(subject)
    for name, size in (sizes or {}).items():
        if name not in model.plan.sizes or not isinstance(size, int) or size < 0:
            raise ValueError(f"`sizes` must give counts for some of the symbolic sizes {list(model.plan.sizes)}")
    known = {**(model._latest.sizes if model._latest else {}), **(sizes or {})}
    return memory_view(model.plan, {name: known.get(name, TYPICAL_SIZE) for name in model.plan.sizes})


def roofline(model: PlannedModel, *, args: Sequence[Any] | None = None) -> View:
    """With `args`, the model is profiled on them."""
    measured = [row.seconds for row in model.profile(*args)] if args is not None else [None] * len(model.plan.steps)
    # The threads are woken once for the whole model, and not for each kernel.
    machine, entries, widths = replace(calibration.machine(model.threads), wake_seconds=0.0), [], []
    for kernel, seconds in zip(model.kernels, measured):
        e = kernel.schedule.estimate(machine)
        entries.append(
            Entry(f"kernel {kernel.number}: {kernel.nodes[0]}", e.flops, e.bytes, e.bound, e.seconds, seconds)
        )
        widths.append(e.element_bytes)
    return roofline_view(entries, machine, mode(widths))


def _planned(subject: Graph | PlannedModel) -> PlannedModel:
    """A graph is planned as `compile` would plan it, with no code generated."""
    model = subject if isinstance(subject, Model) else compile_graph(subject, machine=detect(None))
    assert isinstance(model, PlannedModel)
    return model
