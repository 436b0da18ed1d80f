"""Writing kernels and models out as libraries. `Kernel.export`, `Model.export` and `polyc compile` all end here."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from polyc import toolchain
from polyc.backend import codegen, target
from polyc.call.translating import python_function
from polyc.driver import pipeline
from polyc.driver.lock import compiling, interruptibly
from polyc.driver.size_check import check_limits
from polyc.driver.topology import detect
from polyc.errors import PolycError
from polyc.export import provenance, publishing, routines
from polyc.export.declarations import parse_signature
from polyc.export.externals import without_externals
from polyc.export.interface import Call, Routine
from polyc.export.llvm.library import Library
from polyc.export.objects import Destination
from polyc.export.text import c_program, fortran, header
from polyc.export.text.names import c_identifier
from polyc.frontend.interface import Translation
from polyc.graph.cost import Costs
from polyc.graph.kernels.plan import ExecutionPlan
from polyc.hardware import Machine
from polyc.ir import Function

#: What can be written as text, and the ends of the files' names. Beside the pipeline's stages there are the graph that
#: comes before them, the schedule as an ISL tree, and the loops as C.
STAGES = {name: f".{name}.txt" for name in ("graph", *pipeline.STAGE_NAMES, "isl")}
STAGES |= {"c": ".c", "llvm": ".ll", "asm": ".s"}


@dataclass(frozen=True)
class Exportable:
    """A routine, the JSON of the schedules chosen for it by the number of the call, and the graph that it came from."""

    routine: Routine
    schedules: Mapping[int, str] = field(default_factory=dict)
    graph: str | None = None

    @staticmethod
    def of_model(plan: ExecutionPlan, machine: Machine, schedules: Mapping[int, str]) -> Exportable:
        stacking = plan.stacking(Costs(machine)) if plan.sizes else []
        return Exportable(routines.model_routine(plan, stacking), schedules, str(plan.graph))

    def named(self, name: str) -> Exportable:
        return replace(self, routine=replace(self.routine, name=c_identifier(name)))


class Export:
    """One library on its way out. `name` is the stem of its files, and `prefix` goes before each of its symbols."""

    def __init__(self, name: str, items: Sequence[Exportable], destination: Destination, prefix: str = "") -> None:
        self.name = name
        self._items = [item.named(prefix + item.routine.name) for item in items]
        self._destination = destination
        self._library = Library(c_identifier(prefix + name), tuple(x.routine for x in self._items), destination.threads)
        self._known_jobs: dict[tuple[Function, str | None], pipeline.Job] = {}

    def write(
        self,
        directory: str | os.PathLike[str],
        stages: Sequence[str] = (),
        link: bool = True,
        inputs: Iterable[str | Path] = (),
    ) -> list[Path]:
        """Write the header, the Fortran module, the stages, and the libraries or else the object file.

        Nothing is written if that would replace one of the `inputs`, or any file that polyc did not write.
        """
        library, name = self._library, self.name
        family = target.architecture(self._destination.described().triple)
        link = link and family == target.architecture(target.host().triple)
        files = [name + suffix for suffix in (".h", ".f90", *(STAGES[stage] for stage in stages))]
        files += [f"lib{name}.so", f"lib{name}.a"] if link else [f"{name}.o"]
        paths = [Path(directory, file) for file in sorted(set(files))]
        publishing.protect(inputs, paths)
        if foreign := [str(path) for path in paths if not provenance.is_replaceable(path)]:
            cure = "choose another folder or name"
            raise PolycError(f"this would replace {', '.join(foreign)}, which polyc did not write; {cure}")
        texts = {name + STAGES[stage]: self.text(stage) for stage in stages}
        texts[f"{name}.h"] = header.header_text(library.name, library.routines, self._machine, library.is_threaded)
        texts[f"{name}.f90"] = fortran.module_text(library.name, library.routines)
        with compiling():
            texts_for_llvm = self._modules
            image = interruptibly(lambda: codegen.compile_text(texts_for_llvm, self._machine, library.symbols))
        with publishing.staged(Path(directory)) as folder:
            for file, text in texts.items():
                (folder / file).write_text(text, "utf-8")
            (folder / f"{name}.o").write_bytes(library.with_constants(image))
            if link:
                toolchain.link_shared(folder / f"{name}.o", folder / f"lib{name}.so", library.is_threaded)
                toolchain.archive(folder / f"{name}.o", folder / f"lib{name}.a")
                (folder / f"{name}.o").unlink()
        return paths

    def text(self, stage: str) -> str:
        with compiling():
            if stage in ("llvm", "asm"):
                generate = codegen.module_text if stage == "llvm" else codegen.module_assembly
                return generate(self._modules, self._machine, self._library.symbols)
            if stage == "graph":
                if any(item.graph is None for item in self._items):
                    raise PolycError("only a model has a graph; try the stage 'loops'")
                return "\n".join(f"{item.graph}\n" for item in self._items)
            if stage == "c":
                loops = [(item.routine, self._outputs(item, "loops")) for item in self._items]
                return c_program.program_text(loops)
            calls = (pair for item in self._items for pair in zip(item.routine.calls, self._jobs(item)))
            jobs = dict.fromkeys(job for call, job in calls if not call.is_marginal)
            return "\n".join(_kernel_text(job, stage) for job in jobs)

    @cached_property
    def _machine(self) -> Machine:
        return self._destination.measured()

    @cached_property
    def _modules(self) -> list[str]:
        return self._library.texts([self._outputs(item, "vectors") for item in self._items], self._machine)

    def _outputs(self, item: Exportable, stage: str) -> list[Function]:
        return [job.output(stage) for job in self._jobs(item)]

    def _jobs(self, item: Exportable) -> list[pipeline.Job]:
        return [self._job(call, item.schedules.get(number)) for number, call in enumerate(item.routine.calls)]

    def _job(self, call: Call, steps: str | None) -> pipeline.Job:
        """Calls of equal functions with equal schedules share one."""
        if (call.function, steps) not in self._known_jobs:
            check_limits(call.function)
            job = pipeline.Job(
                without_externals(call.function),
                self._machine,
                given=steps,
                may_give_up=steps is None,
                threads_by_size=True,
            )
            if call.is_marginal and steps is None:
                job.leave_as_written()
            self._known_jobs[call.function, steps] = job
        return self._known_jobs[call.function, steps]


def _kernel_text(job: pipeline.Job, stage: str) -> str:
    if stage == "loops":
        return f"# In source order\n{job.text('source')}\n\n# As scheduled\n{job.text('loops')}\n"
    if stage == "isl":
        return f"# {job.function.name}\n{job.isl_text()}\n"
    return f"# polyc's stage {stage}, for {job.function.name}\n{job.text(stage)}\n"


def export_kernel(
    translation: Translation,
    directory: str | os.PathLike[str],
    signature: str | None,
    steps: str | None,
    name: str | None,
    cpu: str | None,
    threads: int | None,
) -> list[Path]:
    """`steps` is the schedule that the user chose, if any."""
    if signature is None:
        routine = routines.translated_routine(translation)
    elif translation.py_func is None:
        raise PolycError("only a kernel that came from a Python function can be given another signature")
    else:
        function, declared = python_function(translation.py_func), parse_signature(signature)
        typical = routines.sizes_seen(translation, declared)
        routine = routines.declared_routine(
            function, declared, translation.function.mode, typical, translation.parallel
        )
    item = Exportable(routine, {} if steps is None else {0: steps}).named(name or routine.name)
    return Export(item.routine.name, [item], Destination(cpu, threads=threads)).write(directory)


def export_model(
    item: Exportable,
    planned_for: Machine,
    directory: str | os.PathLike[str],
    name: str | None,
    cpu: str | None,
    threads: int | None,
) -> list[Path]:
    """A model that was planned for another computer is exported for that one."""
    item = item.named(name or item.routine.name)
    machine = None if planned_for == detect(threads) else planned_for
    return Export(item.routine.name, [item], Destination(cpu, None, threads, machine)).write(directory)
