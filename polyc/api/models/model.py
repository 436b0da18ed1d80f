"""What every compiled graph offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polyc.api.kernel import Kernel
from polyc.api.models.profiles import Profile
from polyc.api.pictures.drawable import Drawable
from polyc.driver.compilation import Compiled
from polyc.errors import UnsupportedError
from polyc.frontend.parameters import positional
from polyc.graph.kernels.plan import Launch

if TYPE_CHECKING:
    from polyc.api.schedule import Schedule


class ModelKernel(Kernel):
    """The kernel of one fused group. `nodes` names the nodes that it came from; `number` is its place in its part."""

    _pickled_attributes = ("nodes", "number")

    def __init__(
        self, launch: Launch, number: int, compiled: Compiled, threads: int | None, is_automatic: bool
    ) -> None:
        self._prepare(positional(launch.function), threads, is_automatic=is_automatic)
        self._load(compiled)
        self.nodes = launch.origins
        self.number = number


@dataclass(frozen=True)
class Part:
    """`engine` is "polyc" or a delegate's name. `run` is the `Model`, or the function that the delegate prepared."""

    engine: str
    nodes: tuple[str, ...]
    run: Callable[..., Any]


class Model(Drawable, ABC):
    """A compiled graph. Call it with the inputs, by position or by name, from any number of threads.

    A model runs as a sequence of parts. Most have one. There are more if delegates run some nodes, or if a shape must
    be computed from the inputs first. Such a model reports on all of polyc's parts together, and raises
    `UnsupportedError` when asked to reschedule or export itself.
    """

    _gallery = "model"

    graph: Any
    threads: int

    @abstractmethod
    def __call__(self, /, *args: Any, **named: Any) -> Any:
        """One array, or a tuple for several outputs."""

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]:
        """What runs where, in order."""

    @abstractmethod
    def profile(self, /, *args: Any, **named: Any) -> Profile:
        """The median time of each kernel over some runs, with its GFLOP/s and its share of the roofline.

        Without arguments, the inputs are ones, at the sizes last run.
        """

    @property
    def kernels(self) -> tuple[ModelKernel, ...]:
        """One for each fused group, in the order that they run, at the sizes last run."""
        return tuple(kernel for model in self._own_parts() for kernel in model.kernels)

    @property
    def arena_bytes(self) -> int:
        """The memory planned for the intermediates, at the sizes last run."""
        return sum(model.arena_bytes for model in self._own_parts())

    @property
    def live_bytes(self) -> int:
        """The most memory that the intermediates need at once, at the sizes last run. No arena can be smaller."""
        return max((model.live_bytes for model in self._own_parts()), default=0)

    @property
    def compilations(self) -> int:
        """How many versions of a whole part were generated in this process. One from the cache is not counted."""
        return sum(model.compilations for model in self._own_parts())

    def kernel_of(self, node: str) -> ModelKernel:
        """The kernel that computes the node with this name."""
        for kernel in self.kernels:
            if node in kernel.nodes:
                return kernel
        raise KeyError(f"no kernel computes a node named {node!r}; it may have been folded away")

    def capture(self, kernel: ModelKernel, /, *args: Any, **named: Any) -> tuple[Any, ...]:
        """The arguments that this kernel gets when the model runs on these inputs."""
        raise self._lacks("capture")

    def with_schedule(self, kernel: ModelKernel, schedule: Schedule) -> Model:
        """A new model, in which this one kernel runs by that schedule of its program."""
        raise self._lacks("with_schedule")

    def schedules_to_json(self) -> str:
        """The schedules chosen with `with_schedule`, as text for `with_schedules`."""
        raise self._lacks("schedules_to_json")

    def with_schedules(self, text: str) -> Model:
        """A new model, with the schedules that `schedules_to_json` saved. Every step is checked again."""
        raise self._lacks("with_schedules")

    def export(self, directory: str | PathLike[str], *, name: str | None = None, cpu: str | None = None) -> list[Path]:
        """Write a header, a Fortran module and libraries with the weights inside, and return their paths."""
        raise self._lacks("export")

    def __str__(self) -> str:
        width = max((len(part.engine) for part in self.parts), default=0)
        return "\n".join(f"{part.engine:{width}}  {', '.join(part.nodes)}" for part in self.parts) or repr(self)

    def _own_parts(self) -> list[Model]:
        return [part.run for part in self.parts if part.engine == "polyc" and isinstance(part.run, Model)]

    def _lacks(self, method: str) -> UnsupportedError:
        """The error for a method that needs the whole model to be one plan of kernels."""
        return UnsupportedError(
            f"`{method}` of a model that runs in parts; each of polyc's parts, model.parts[i].run, has it"
        )
