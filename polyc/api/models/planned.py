"""Models that polyc runs whole, as one plan of kernels."""

from __future__ import annotations

import json
import statistics
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polyc.api.models.model import Model, ModelKernel, Part
from polyc.api.models.profiles import Profile, ones, profile_of
from polyc.call.graph_runner import Binding, Code, Frame, specialized
from polyc.deferred import deferred
from polyc.driver import calibration
from polyc.driver.lock import compiling
from polyc.driver.topology import thread_count
from polyc.errors import ScheduleError, UnsupportedError
from polyc.graph.arguments import input_arrays, results
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag
from polyc.graph.evaluation import bind_sizes
from polyc.graph.kernels.plan import ExecutionPlan, make_plan
from polyc.graph.storage import aligned_empty, in_c_order
from polyc.hardware import Machine
from polyc.ir import FloatMode
from polyc.ir.analysis.work import operations_worth_threads

if TYPE_CHECKING:
    from polyc.api.schedule import Schedule
    from polyc.driver import pipeline
    from polyc.export import exporter
    from polyc.poly.schedule import serialization
else:  # a model from the cache needs no ISL
    exporter = deferred("polyc.export.exporter")
    pipeline = deferred("polyc.driver.pipeline")
    serialization = deferred("polyc.poly.schedule.serialization")

#: The first sets of sizes get code of their own. All later ones share code in which the sizes are symbolic.
_SPECIALIZATIONS = 2
_MOST_BINDINGS = 256
_SCHEDULES_FORMAT = 1

KernelKey = tuple[tuple[str, ...], int]


@dataclass(frozen=True)
class Options:
    """How a model was compiled. `schedules` holds the JSON of those that the user chose, by the kernel's number."""

    machine: Machine
    mode: FloatMode
    threads: int | None
    cache: bool
    groups: tuple[tuple[str, ...], ...]
    schedules: Mapping[int, str]


class PlannedModel(Model):
    """`graph` is the graph after all passes: primitives, in their layouts, with packed weights."""

    _gallery = "planned model"

    def __init__(self, plan: ExecutionPlan, options: Options, eager: bool = True) -> None:
        self.plan = plan
        self.graph = plan.graph
        self.options = options
        self.threads = thread_count(options.threads)
        #: Makes each output, from its shape and type: dense, and aligned as `aligned_empty` does.
        self.new_output = aligned_empty
        self._codes: dict[tuple[int, ...] | None, Code] = {}
        self._kernels: dict[Code, tuple[ModelKernel, ...]] = {}
        self._bindings: dict[tuple[tuple[int, ...], ...], Binding] = {}
        self._latest: Binding | None = None
        self._idle_frames: list[Frame] = []
        if eager and not plan.sizes:
            self._latest = self._binding(tuple(x.shape for x in plan.graph.inputs))  # type: ignore[misc]

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        frame, arrays = self._taken(args, named)  # a context manager would show in a small call
        try:
            frame.run(arrays, self.threads)
        finally:
            self._idle_frames.append(frame)
        return results(self.graph, arrays[len(self.graph.inputs) :])

    @property
    def parts(self) -> tuple[Part, ...]:
        nodes = dict.fromkeys(name for launch in self.plan.launches for name in launch.origins)
        return (Part("polyc", tuple(nodes), self),)

    @property
    def kernels(self) -> tuple[ModelKernel, ...]:
        code = self._latest.code if self._latest else self._code(None if self.plan.sizes else ())
        if code not in self._kernels:
            self._kernels[code] = tuple(
                ModelKernel(launch, number, compiled, self.options.threads, number not in self.options.schedules)
                for number, (launch, compiled) in enumerate(zip(code.launches, code.compiled))
            )
        return self._kernels[code]

    @property
    def arena_bytes(self) -> int:
        return self._latest.arena.size if self._latest else 0

    @property
    def live_bytes(self) -> int:
        return self._latest.arena.live_bytes if self._latest else 0

    @property
    def compilations(self) -> int:
        return sum(not all(kernel.from_cache for kernel in code.compiled) for code in self._codes.values())

    def capture(self, kernel: ModelKernel, /, *args: Any, **named: Any) -> tuple[Any, ...]:
        number = self._number_of(kernel)
        with self._prepared(args, named) as (frame, arrays):
            frame.point_at(arrays)
            for earlier in range(number):
                frame.run_launch(earlier, self.threads)
            is_symbolic = kernel.translation.function == self.plan.launches[number].function
            launch = self.plan.launches[number]
            return frame.arguments(launch if is_symbolic else specialized(launch, self.plan, frame.sizes), arrays)

    def with_schedule(self, kernel: ModelKernel, schedule: Schedule) -> Model:
        number = self._number_of(kernel)
        if schedule.program.translation.function != kernel.translation.function:
            raise ScheduleError("the schedule is for another program than this kernel's")
        return self._rescheduled({**self.options.schedules, number: schedule.to_json()})

    def schedules_to_json(self) -> str:
        chosen = sorted(self.options.schedules.items())
        keys = self._kernel_keys()
        kernels = [{"nodes": keys[n][0], "part": keys[n][1], "schedule": json.loads(text)} for n, text in chosen]
        return json.dumps({"format": _SCHEDULES_FORMAT, "kernels": kernels}, indent=1)

    def with_schedules(self, text: str) -> Model:
        try:
            saved = json.loads(text)
            if saved["format"] != _SCHEDULES_FORMAT:
                raise ScheduleError(f"these schedules have format {saved['format']}, which this polyc does not read")
            chosen = {(tuple(k["nodes"]), k["part"]): json.dumps(k["schedule"]) for k in saved["kernels"]}
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise ScheduleError(f"this is not what schedules_to_json writes: {error!r}") from None
        known = {node for launch in self.plan.launches for node in launch.origins}
        for nodes, _ in chosen:
            if not known.issuperset(nodes):
                raise ScheduleError(f"the model has no kernel of the nodes {', '.join(nodes)}")
        keys = self._kernel_keys()
        chosen = {keys[number]: schedule for number, schedule in self.options.schedules.items()} | chosen
        model = self._with_kernels(chosen.keys())
        numbers, schedules = {key: number for number, key in enumerate(model._kernel_keys())}, {}
        for key, schedule in chosen.items():
            if key in numbers and (fitted := model._fitted(numbers[key], schedule)):
                schedules[numbers[key]] = fitted
            else:
                warnings.warn(
                    f"the nodes {', '.join(key[0])} are computed by other statements than those that were scheduled, "
                    "so polyc schedules them",
                    stacklevel=2,
                )
        return self._rescheduled(schedules, model)

    def profile(self, /, *args: Any, **named: Any) -> Profile:
        if not args and not named:
            args = ones(self.graph, self._latest.input_shapes if self._latest else None)
        with self._prepared(args, named) as (frame, arrays):
            frame.point_at(arrays)
            runs: list[list[float]] = []
            while len(runs) < 4 or len(runs) < 200 and sum(map(sum, runs)) < 0.5:
                runs.append([frame.run_launch(number, self.threads) for number in range(len(self.plan.launches))])
            costs = Costs(calibration.machine(self.threads), frame.sizes)
        return profile_of(self.plan, [statistics.median(times) for times in zip(*runs[1:])], costs)

    def export(self, directory: str | PathLike[str], *, name: str | None = None, cpu: str | None = None) -> list[Path]:
        options = self.options
        item = exporter.Exportable.of_model(self.plan, options.machine, options.schedules)
        return exporter.export_model(item, options.machine, directory, name, cpu, options.threads)

    def __repr__(self) -> str:
        return f"<Model {self.graph.name}: {len(self.plan.launches)} kernels>"

    def __reduce__(self) -> tuple[Any, ...]:
        return planned, (self.graph, self.options)

    @contextmanager
    def _prepared(self, args: Sequence[Any], named: Mapping[str, Any]) -> Iterator[tuple[Frame, list[np.ndarray]]]:
        frame, arrays = self._taken(args, named)
        try:
            yield frame, arrays
        finally:
            self._idle_frames.append(frame)

    def _taken(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Frame, list[np.ndarray]]:
        """A frame for this call alone, and the inputs followed by new outputs."""
        arrays = [in_c_order(array) for array in input_arrays(self.graph, args, named)]
        self._latest = binding = self._binding(tuple([array.shape for array in arrays]))
        arrays += [self.new_output(shape, x.dtype.numpy) for shape, x in zip(binding.output_shapes, self.graph.outputs)]
        try:
            frame = self._idle_frames.pop()
        except IndexError:
            frame = Frame(self.plan)
        frame.bind(binding)
        return frame, arrays

    def _binding(self, given: tuple[tuple[int, ...], ...]) -> Binding:
        binding = self._bindings.get(given)
        if binding is None:
            sizes = bind_sizes(self.graph, given)
            with compiling():
                values = tuple(sizes[name] for name in self.plan.sizes)
                is_special = values in self._codes or len(self._codes.keys() - {None}) < _SPECIALIZATIONS
                binding = Binding.of(self.plan, self._code(values if is_special else None), sizes)
                if not is_special:
                    is_tiny = binding.code.operations(values) < operations_worth_threads(self.options.machine)
                    binding = replace(binding, is_tiny=is_tiny)
                if len(self._bindings) >= _MOST_BINDINGS:
                    del self._bindings[next(iter(self._bindings))]
                self._bindings[given] = binding
        return binding

    def _code(self, values: tuple[int, ...] | None) -> Code:
        with compiling():
            if values not in self._codes:
                launches, sizes = self.plan.launches, dict(zip(self.plan.sizes, values or ()))
                launches = tuple(specialized(launch, self.plan, sizes) for launch in launches) if sizes else launches
                costs = Costs(self.options.machine, sizes)
                seconds = (
                    sum(costs.flops(node) for launch in launches for node in launch.nodes) / costs.machine.core_flops
                )
                awake = len(launches) > 1 and seconds > 4 * costs.machine.wake_seconds
                schedules, cache = self.options.schedules, self.options.cache
                self._codes[values] = Code(launches, schedules, threads=self.threads, cache=cache, awake=awake)
            return self._codes[values]

    def _rescheduled(self, schedules: Mapping[int, str], grouped: PlannedModel | None = None) -> Model:
        grouped = grouped or self
        model = PlannedModel(grouped.plan, replace(grouped.options, schedules=schedules))
        if self.plan.sizes and self._latest is not None:
            model._latest = model._binding(self._latest.input_shapes)
        return model

    def _with_kernels(self, wanted: Set[KernelKey]) -> PlannedModel:
        """The model with its nodes grouped as saved schedules have them, if that gives it more of their kernels."""
        missing = wanted - set(self._kernel_keys())
        pinned = {node for group in self.options.groups for node in group}
        groups = sorted({nodes for nodes, _ in missing if pinned.isdisjoint(nodes)})
        if groups:
            with suppress(UnsupportedError):
                options = replace(self.options, groups=(*self.options.groups, *groups))
                other = planned(self.graph, options, eager=False)
                if len(wanted - set(other._kernel_keys())) < len(missing):
                    return other
        return self

    def _fitted(self, number: int, schedule: str) -> str | None:
        """The schedule for the statements that the kernel has now, or None if they are nothing like the saved ones."""
        source = pipeline.Job(self.plan.launches[number].function, given=schedule).output("model")
        if serialization.is_for(source, schedule):
            return schedule
        with compiling(), suppress(serialization.OtherProgram):
            return serialization.to_json(source, serialization.replay(source, schedule, is_known=True).steps)
        return None

    def _kernel_keys(self) -> list[KernelKey]:
        """What names a kernel in saved schedules: its nodes, and its place among the kernels of just those nodes."""
        parts: defaultdict[tuple[str, ...], Iterator[int]] = defaultdict(count)
        return [(launch.origins, next(parts[launch.origins])) for launch in self.plan.launches]

    def _number_of(self, kernel: ModelKernel) -> int:
        number = getattr(kernel, "number", len(self.plan.launches))
        if number >= len(self.plan.launches) or self.plan.launches[number].origins != kernel.nodes:
            raise ValueError("this kernel is not one of the model's")
        return number


def planned(graph: Dag, options: Options, eager: bool = True) -> PlannedModel:
    """The model of a graph that has been through the passes. Unless it is `eager`, no code is generated yet."""
    with compiling():
        return PlannedModel(make_plan(graph, Costs(options.machine), options.mode, options.groups), options, eager)
