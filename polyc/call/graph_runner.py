"""Running a graph's plan: the machine code of its launches, and the memory that one call works in."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from polyc.backend import loader
from polyc.deferred import deferred
from polyc.driver.compilation import Compiled, compile_function
from polyc.graph import shapes
from polyc.graph.kernels.arena import Arena
from polyc.graph.kernels.lowering import identified
from polyc.graph.kernels.plan import ExecutionPlan, Launch
from polyc.graph.storage import aligned_empty
from polyc.ir import Buffer, Const, Expr, Var, build
from polyc.ir.analysis.work import most_operations
from polyc.ir.external.c_api import data_address
from polyc.ir.interpreter import evaluate
from polyc.ir.traversal import substitute

tqdm = deferred("tqdm")  # most runs never need it

#: A compilation that has taken this many seconds shows its progress.
_PATIENCE = 1.5


def specialized(launch: Launch, plan: ExecutionPlan, sizes: Mapping[str, int]) -> Launch:
    """The launch with numbers in place of its size parameters."""
    pairs = list(zip(launch.function.params, launch.operands))
    values = {param: Const(sizes[plan.sizes[operand.number]]) for param, operand in pairs if isinstance(param, Var)}
    if not values:
        return launch
    arrays = [(param, operand) for param, operand in pairs if isinstance(param, Buffer)]
    function = substitute(replace(launch.function, params=tuple(param for param, _ in arrays), estimates=()), values)
    function = replace(function, assumptions=tuple(a for a in function.assumptions if a != build.TRUE))
    operands = tuple(operand for _, operand in arrays)
    return replace(launch, function=identified(function, launch.nodes), operands=operands)


class Code:
    """The launches of a plan, compiled and loaded. Equal functions with equal schedules share their code."""

    def __init__(self, launches: Sequence[Launch], schedules: Mapping[int, str], **options: Any) -> None:
        """`schedules` are JSON, by the launch's number. `options` are those of `compile_function`."""
        self.launches = launches
        keys = [(launch.function, schedules.get(n)) for n, launch in enumerate(launches)]
        first = {key: number for number, key in reversed(list(enumerate(keys)))}
        compiled = {
            keys[n]: compile_function(launches[n].function, schedules.get(n), **options)
            for n in _with_progress(sorted(first.values()))
        }
        natives = {key: kernel.load() for key, kernel in compiled.items()}
        self.compiled: list[Compiled] = [compiled[key] for key in keys]
        self.natives = [natives[key] for key in keys]

    def operations(self, sizes: Sequence[int]) -> int:
        """A bound on the work of a call. `sizes` are in the order of the plan's."""
        total = 0
        for launch, work in zip(self.launches, self._work):
            pairs = zip(launch.function.params, launch.operands)
            total += int(evaluate(work, {p.name: sizes[x.number] for p, x in pairs if isinstance(p, Var)}))
        return total

    @cached_property
    def _work(self) -> list[Expr]:
        return [most_operations(launch.function) for launch in self.launches]


@dataclass(frozen=True)
class Binding:
    """What follows from the shapes of a call's inputs."""

    code: Code
    sizes: Mapping[str, int]
    input_shapes: tuple[tuple[int, ...], ...]
    output_shapes: tuple[tuple[int, ...], ...]
    arena: Arena
    #: Whether the call is too small for the threads that code for any sizes has.
    is_tiny: bool = False

    @staticmethod
    def of(plan: ExecutionPlan, code: Code, sizes: Mapping[str, int]) -> Binding:
        inputs, outputs = (tuple(x.extents for x in tensors) for tensors in (plan.graph.inputs, plan.graph.outputs))
        return Binding(code, sizes, shapes.resolve(inputs, sizes), shapes.resolve(outputs, sizes), plan.arena(sizes))


class Frame:
    """An arena, and the table of calls that works in it. A call has a frame to itself, so calls may be concurrent."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self.plan = plan
        self.binding: Binding | None = None
        self.memory = aligned_empty((0,), np.uint8)

    @property
    def sizes(self) -> Mapping[str, int]:
        return self.binding.sizes if self.binding else {}

    def bind(self, binding: Binding) -> None:
        """Fill in everything but the addresses of the inputs and outputs."""
        if binding is self.binding:
            return
        self.binding, plan, launches = None, self.plan, binding.code.launches
        if self.memory.size < binding.arena.size:
            self.memory = aligned_empty((binding.arena.size,), np.uint8)
        known = {
            "size": [binding.sizes[name] for name in plan.sizes],
            "constant": [array.ctypes.data for array in plan.constants],
            "arena": [self.memory.ctypes.data + offset for offset in binding.arena.offsets],
        }
        operands = [operand for launch in launches for operand in launch.operands]
        self._slots = np.array([known[x.space][x.number] if x.space in known else 0 for x in operands], np.uint64)
        first = {"input": 0, "output": len(plan.graph.inputs)}
        self._open_slots = [(n, first[x.space] + x.number) for n, x in enumerate(operands) if x.space in first]
        starts = self._slots.ctypes.data + 8 * np.cumsum([0, *(len(launch.operands) for launch in launches)])
        self._calls = [(native.entry, int(start)) for native, start in zip(binding.code.natives, starts)]
        self._waves = [list(wave) for _, wave in groupby(range(len(launches)), lambda number: launches[number].wave)]
        self._branches = {n: _table([self._calls[k] for k in wave]) for n, wave in enumerate(self._waves) if wave[1:]}
        together = loader.runtime_address("polyc_concurrently")
        self._table = _table(
            [
                (together, self._branches[number].ctypes.data) if wave[1:] else self._calls[wave[0]]
                for number, wave in enumerate(self._waves)
            ]
        )
        self._sequence = loader.runtime_address("polyc_sequence"), self._table.ctypes.data
        self.binding = binding

    def run(self, arrays: Sequence[np.ndarray], threads: int) -> None:
        """The whole model in one native call. `arrays` are the inputs, then the outputs."""
        self.point_at(arrays)
        result = loader.call(*self._sequence, self._threads(threads))
        if result:
            wave = min(int(self._table[1]), len(self._waves) - 1)
            self._fail(self._waves[wave][int(self._branches[wave][1]) if wave in self._branches else 0], result)

    def point_at(self, arrays: Sequence[np.ndarray]) -> None:
        slots = self._slots.data
        for slot, number in self._open_slots:
            slots[slot] = data_address(arrays[number])

    def run_launch(self, number: int, threads: int) -> float:
        """Run one launch, and return the seconds that it took."""
        start = time.perf_counter()
        result = loader.call(*self._calls[number], self._threads(threads))
        seconds = time.perf_counter() - start
        if result:
            self._fail(number, result)
        return seconds

    def arguments(self, launch: Launch, arrays: Sequence[np.ndarray]) -> tuple[Any, ...]:
        """Copies of what a launch is about to be given. What it only writes is zero."""
        assert self.binding is not None
        binding, inputs = self.binding, len(self.plan.graph.inputs)
        pairs = list(zip(launch.function.params, launch.operands))
        sizes = {p.name: binding.sizes[self.plan.sizes[x.number]] for p, x in pairs if isinstance(p, Var)}
        stored = {"input": arrays[:inputs], "output": arrays[inputs:], "constant": self.plan.constants}
        stored["arena"] = [self.memory[offset:] for offset in binding.arena.offsets]

        def copied(buffer: Buffer, source: np.ndarray) -> np.ndarray:
            result = aligned_empty(shapes.resolve(buffer.shape, sizes), buffer.dtype.numpy)
            raw = result.reshape(-1).view(np.uint8)
            raw[:] = 0 if buffer.name.startswith("out") else source.reshape(-1).view(np.uint8)[: raw.size]
            return result

        return tuple(sizes[p.name] if isinstance(p, Var) else copied(p, stored[x.space][x.number]) for p, x in pairs)

    def _threads(self, most: int) -> int:
        return 1 if self.binding and self.binding.is_tiny else most

    def _fail(self, number: int, result: int) -> None:
        assert self.binding is not None
        code = self.binding.code
        try:
            loader.raise_for(result, code.natives[number].faults)
        except Exception as error:
            error.add_note(f"in the kernel of {', '.join(code.launches[number].origins)}")
            raise


def _table(calls: Sequence[tuple[int, int]]) -> np.ndarray:
    """What the runtime runs a list of kernels from: their number, room for the one that fails, and (entry, slots)s."""
    return np.array([len(calls), 0, *(word for call in calls for word in call)], np.uint64)


def _with_progress(items: Sequence[int]) -> Iterator[int]:
    """The items, with a bar on a terminal or in a notebook once the work has proved long."""
    start, rest = time.perf_counter(), iter(items)
    is_watched = "ipykernel" in sys.modules or sys.stderr is not None and sys.stderr.isatty()
    for done, item in enumerate(rest, 1):
        yield item
        if is_watched and done < len(items) and time.perf_counter() - start > _PATIENCE:
            yield from _bar(rest, done, len(items))


def _bar(rest: Iterable[int], done: int, total: int) -> Iterable[int]:
    return tqdm.tqdm(rest, "polyc: compiling", total, leave=False, unit="kernel", initial=done)
