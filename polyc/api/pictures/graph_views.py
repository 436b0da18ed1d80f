"""The views of graphs and models. A `subject` is a graph, or a model that is one plan of kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import mode
from typing import Any

from polyc.driver import calibration
from polyc.driver.topology import detect
from polyc.errors import PolycError
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag
from polyc.graph.kernels.plan import ExecutionPlan, make_plan
from polyc.graph.passes import COMPILATION, Settings, one_by_one, run_passes
from polyc.graph.passes.engine import Rule
from polyc.graph.shapes import TYPICAL_SIZE
from polyc.ir import FloatMode
from polyc.viz import networks
from polyc.viz.memory import memory_view
from polyc.viz.picture import View, text_view
from polyc.viz.roofline import Entry, roofline_view


def graph(subject: Any) -> View:
    return networks.graph_view(subject if isinstance(subject, Dag) else subject.plan.graph)


def passes(
    source: Dag, *, passes: Iterable[str | Rule] | None = None, strict: bool = False, fastmath: bool = False
) -> View:
    """The graph after each sweep that `compile` makes, or after each of the `passes` given."""
    sweeps = COMPILATION if passes is None else one_by_one(passes)
    stages, seen, settings = [("source", source)], set[str](), Settings(FloatMode.of(strict, fastmath), detect(None))
    for sweep in sweeps:
        names = [item if isinstance(item, str) else "a rewrite" for item in sweep]
        # Sweeps repeat the passes that clean up. Each is known by those that are new.
        new = [name for name in names if name not in seen] or names
        stages.append((", ".join(new), run_passes(stages[-1][1], [sweep], settings)))
        seen.update(names)
    return networks.passes_view(stages)


def parts(model: object) -> View:
    return text_view("Parts", str(model))


def kernels(subject: Any) -> View:
    return networks.kernels_view(_plan(subject))


def memory(subject: Any, *, sizes: Mapping[str, int] | None = None) -> View:
    """Symbolic sizes are as given, or as last run."""
    plan, latest = _plan(subject), None if isinstance(subject, Dag) else subject._latest
    for name, size in (sizes or {}).items():
        if name not in plan.sizes or not isinstance(size, int) or size < 0:
            raise ValueError(f"`sizes` must give counts for some of the symbolic sizes {list(plan.sizes)}")
    known = {**(latest.sizes if latest else {}), **(sizes or {})}
    return memory_view(plan, {name: known.get(name, TYPICAL_SIZE) for name in plan.sizes})


def roofline(model: Any, *, args: Sequence[Any] | None = None) -> View:
    """With `args`, the model is profiled on them."""
    measured = [row.seconds for row in model.profile(*args)] if args is not None else [None] * len(model.plan.launches)
    # The threads are woken once for the whole model, and not for each kernel.
    machine, entries, widths = replace(calibration.machine(model.threads), wake_seconds=0.0), [], []
    for kernel, seconds in zip(model.kernels, measured):
        e = kernel.schedule.estimate(machine)
        entries.append(
            Entry(f"kernel {kernel.number}: {kernel.nodes[0]}", e.flops, e.bytes, e.bound, e.seconds, seconds)
        )
        widths.append(e.element_bytes)
    return roofline_view(entries, machine, mode(widths))


def _plan(subject: Any) -> ExecutionPlan:
    """A graph is planned as `compile` would plan it, with no code generated."""
    if not isinstance(subject, Dag):
        return subject.plan
    if not subject.outputs:
        raise PolycError(f"{subject.name} has no outputs; name them with Graph.output")
    machine, mode = detect(None), FloatMode.DEFAULT
    return make_plan(run_passes(subject, COMPILATION, Settings(mode, machine)), Costs(machine), mode, ())
