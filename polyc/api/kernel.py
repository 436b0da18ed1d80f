"""Compiled code for one program and one schedule."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

from polyc.call import comparison, timing
from polyc.call.arguments.operands import as_operands, copy_operands
from polyc.call.arguments.signature import Binder
from polyc.call.arguments.unpacking import sources_of
from polyc.call.executable import Executable
from polyc.call.native.entry import Entry
from polyc.deferred import deferred
from polyc.driver import compilation
from polyc.driver.lock import compiling
from polyc.driver.topology import detect, thread_count
from polyc.errors import PolycError
from polyc.frontend.arguments import value_at
from polyc.frontend.interface import Translation
from polyc.ir.interpreter import interpret

if TYPE_CHECKING:
    from polyc.api import programs
    from polyc.api.schedule import Schedule
    from polyc.call import pickling
    from polyc.driver import pipeline
    from polyc.export import exporter
else:  # a kernel from the cache may never need ISL or cloudpickle
    programs = deferred("polyc.api.programs")
    pickling = deferred("polyc.call.pickling")
    pipeline = deferred("polyc.driver.pipeline")
    exporter = deferred("polyc.export.exporter")


class Kernel(Entry):
    """Machine code that is called like the function that it came from.

    It serves the dtypes, sizes and layouts that it was built for, and refuses any others. Without a `schedule`,
    polyc chooses one. `from_cache` says whether the code was found on disk.
    """

    _gallery = "kernel"

    def __init__(
        self, translation: Translation, schedule: Schedule | None = None, threads: int | None = None, cache: bool = True
    ) -> None:
        self._prepare(translation, threads, is_automatic=schedule is None)
        if schedule is not None:
            self.__dict__.update(schedule=schedule, program=schedule.program)
        self._load(compilation.compile_function(translation.function, schedule, threads=self.threads, cache=cache))

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        """Run the kernel and Python on copies of the arguments. Raises MismatchError if they differ.

        A kernel that did not come from Python is compared with the interpreter, on the program in source order.
        """
        operands, captured = self._admit(args, kwargs)[0], self.translation.captured
        executable, py_func = self._executable, self.translation.py_func

        def kernel(copies: tuple[Any, ...]) -> Any:
            args, kwargs = self._binder.unbind(sources_of(copies))
            return self(*args, **kwargs)

        def python(copies: tuple[Any, ...]) -> Any:
            args, kwargs = self._binder.unbind(sources_of(copies))
            return py_func(*args, **kwargs)

        def interpreter(copies: tuple[Any, ...]) -> Any:
            with compiling():
                run = partial(interpret, self.translation.function)
                return executable.invoker(run, copies + captured, copies + captured)

        reference, name = (interpreter, "the interpreter") if py_func is None else (python, "Python")
        comparison.check(executable.contract, operands[: len(self._binder.names)], kernel, reference, name)

    def bench(self, /, *args: Any, **kwargs: Any) -> timing.Timing:
        """Time calls on copies of the arguments: `.seconds` at best, and `.median`."""
        return self._bench(args, kwargs)

    def _bench(self, args: Sequence[Any], kwargs: dict[str, Any], seconds: float = 0.25) -> timing.Timing:
        operands = self._admit(args, kwargs)[0][: len(self._binder.names)]
        copies, contract = copy_operands(operands), self._executable.contract
        written = [path for path in contract.written if path[0] < len(operands)]

        def reset() -> None:
            for path in written:
                value_at(copies, path)[...] = value_at(operands, path)

        args, kwargs = self._binder.unbind(sources_of(copies))
        with comparison.sparing_captured(contract, operands):
            return timing.measure(partial(self, *args, **kwargs), reset, seconds)

    def export(
        self,
        directory: str | PathLike[str],
        signature: str | None = None,
        *,
        name: str | None = None,
        cpu: str | None = None,
    ) -> list[Path]:
        """Write a header, a Fortran module and libraries that need no Python, and return their paths.

        They serve this kernel's own sizes, or those of a `signature` such as "float64[M,K], float64[K], float".
        """
        steps = None if self._is_automatic else self._executable.compiled.choice.steps
        return exporter.export_kernel(self.translation, directory, signature, steps, name, cpu, self._threads)

    @cached_property
    def program(self) -> programs.Program:
        return programs.Program(self.translation, Kernel)

    @cached_property
    def schedule(self) -> Schedule:
        compiled = self._executable.compiled
        return self.program._recall(compiled.choice, compiled.machine)

    @cached_property
    def stages(self) -> dict[str, str]:
        """The output of each stage of the compiler as text, in the order that they run."""
        return {name: self._job.text(name) for name in pipeline.STAGE_NAMES}

    @cached_property
    def llvm_ir(self) -> str:
        """The optimized LLVM IR."""
        return self._job.text("llvm")

    @cached_property
    def assembly(self) -> str:
        return self._job.text("asm")

    def __repr__(self) -> str:
        return f"<polyc.Kernel {self.translation.function.name}({', '.join(self._binder.names)})>"

    def __getstate__(self) -> bytes:
        """The kernel as it stands: the globals that it has read go with it, as constants."""
        self._refuse_if_stale()
        extras = {name: value for name, value in self.__dict__.items() if name in self._pickled_attributes}
        translation = replace(self.translation, lookups=())
        return pickling.dumps((translation, self._executable.compiled, self._threads, self._is_automatic, extras))

    def __setstate__(self, state: bytes) -> None:
        translation, compiled, threads, is_automatic, extras = pickle.loads(state)
        self._prepare(translation, threads, is_automatic)
        self.__dict__.update(extras)
        steps = None if is_automatic else compiled.choice.steps
        with compiling():
            key = compilation.kernel_key(translation.function, steps, detect(compiled.machine.cores))
        if key != compiled.key:  # another computer, or another polyc
            compiled = compilation.compile_function(translation.function, steps, threads=self.threads)
        self._load(compiled)

    #: The attributes of a subclass that are pickled with the kernel.
    _pickled_attributes: tuple[str, ...] = ()

    @cached_property
    def _job(self) -> pipeline.Job:
        compiled = self._executable.compiled
        if compiled.choice.steps is None:
            return pipeline.Job(self.translation.function, compiled.machine).leave_as_written()
        return self.schedule._job(compiled.machine)

    def _prepare(self, translation: Translation, threads: int | None, is_automatic: bool) -> None:
        super().__init__()
        self.translation = translation
        self.threads = thread_count(threads)
        self.__name__ = translation.function.name
        self._threads = threads
        self._is_automatic = is_automatic
        names, function = translation.names[: len(translation.names) - len(translation.captured)], translation.py_func
        has_signature = isinstance(function, FunctionType) and names == tuple(
            inspect.signature(function, follow_wrapped=False).parameters
        )
        self._binder = Binder(translation.function.name, names, function if has_signature else None)

    def _load(self, compiled: compilation.Compiled) -> None:
        self.from_cache = compiled.from_cache
        with compiling():
            threads_when_tiny = 1 if self._is_automatic else self.threads
            self._executable = Executable(self.translation, compiled, self.threads, threads_when_tiny)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        operands, originals = self._admit(args, kwargs)
        self._expect(self._executable, self._binder, args, kwargs)
        return self._executable(operands, originals)

    def _admit(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The operands of a call that this kernel is right for, and the values as they were passed."""
        self._refuse_if_stale()
        self._binder = self._binder.refreshed()
        originals = self._binder.bind(args, kwargs) + self.translation.captured
        operands = as_operands(originals, self.translation.names)
        if error := self._executable.contract.objection(operands):
            raise type(error)(f"this kernel of {self.translation.function.name} cannot take the call: {error}")
        return operands, originals

    def _refuse_if_stale(self) -> None:
        if lookup := self._executable.contract.stale_lookup():
            what = {"cell_contents": "a closure variable", "__code__": "a function"}.get(lookup.key, repr(lookup.key))
            name = self.translation.function.name
            raise PolycError(f"{what} has changed since this kernel of {name} was built; build it again")
