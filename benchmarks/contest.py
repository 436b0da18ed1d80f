"""Run polyc and its peers on one workload: compile, check against the reference, then time."""

import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from time import perf_counter
from types import FunctionType, ModuleType

import numpy as np

import polyc
from benchmarks import native
from benchmarks.c_source import to_c
from benchmarks.checking import changed, check_arguments, copies
from benchmarks.kernels import Size, Tool, Workload
from benchmarks.timing import (
    LONG_SECONDS,
    Failed,
    OutOfTime,
    best_seconds,
    isolated,
    seconds_of,
    spread_threads,
    time_limit,
)

#: Polly crashes on some kernels and miscompiles others. It then gets further tries, with less of it switched on.
_FALLBACKS = {"polly": ("polly without stripmine", "polly on one thread")}
_TURN_SECONDS = 0.1
#: Numba on one thread, and with `prange` on all.
NUMBAS = ("numba", "prange")


@dataclass(frozen=True)
class Measurement:
    """A checked time; or, if `capped`, the limit that the run exceeded; or the `problem` that left no time."""

    seconds: float | None = None
    compile_seconds: float | None = None
    capped: bool = False
    problem: str | None = None
    remark: str | None = None


@cache
def _load_numba() -> ModuleType:
    """Numba sets itself up on its first compilation. Doing that before a fork saves every child the wait."""
    os.environ["NUMBA_CACHE_DIR"] = str(native.cache_directory() / "numba")
    try:
        import numba
    except ImportError as error:
        raise ImportError("this peer needs Numba: pip install -e '.[bench]'") from error
    numba.njit(lambda: None)()
    return numba


def with_prange(function: Callable[..., None], prange: type) -> Callable[..., None]:
    copy = FunctionType(function.__code__, {**function.__globals__, "prange": prange})
    copy.__qualname__ += "_parallel"  # Numba's cache goes by name, not by options
    return copy


class Contest:
    """One workload at one size. Every contestant starts each run from the same `inputs`."""

    def __init__(self, workload: Workload, size: Size) -> None:
        self.workload = workload
        self.inputs = workload.arguments(size)

    @cached_property
    def outputs(self) -> dict[int, np.ndarray]:
        """What the reference writes, by position: the library call where there is one, or else the plain C build."""
        if self.workload.library:
            arguments = copies(self.inputs)
            self.workload.library(*arguments)
            self._convert("library", arguments)
            return changed(self.inputs, arguments)
        library = native.build(to_c(self.workload.function, self.inputs), "plain")
        checksums = (str(zlib.crc32(np.asarray(argument))) for argument in self.inputs)
        saved = library.with_name(f"outputs-{native.digest(library.name, *checksums)}.npz")
        if not saved.exists():
            arguments = copies(self.inputs)
            native.bind(library, arguments)()
            unfinished = saved.with_suffix(f".{os.getpid()}.npz")
            np.savez(unfinished, **{str(position): new for position, new in changed(self.inputs, arguments).items()})
            unfinished.replace(saved)
        with np.load(saved) as arrays:
            return {int(position): array for position, array in arrays.items()}

    def prepare(self, contestant: str, arguments: tuple, threads: int) -> Callable[[], object]:
        """Compile without running, and return the call. Use it inside `isolated`."""
        os.environ["OMP_NUM_THREADS"] = str(threads)  # OpenMP reads these when the first library loads
        if contestant.startswith("polly"):
            os.environ["OMP_PROC_BIND"] = "spread"
        function = self.workload.function
        if contestant == "polyc":
            function = polyc.jit(function, threads=threads)
            for size in self.workload.earlier_sizes:
                function.kernel(*self.workload.arguments(size))
            function.kernel(*arguments)
        elif contestant in NUMBAS:
            numba, is_parallel = _load_numba(), contestant == "prange"
            if is_parallel:
                function = with_prange(function, numba.prange)
                numba.set_num_threads(threads)
            function = numba.njit(function, parallel=is_parallel, fastmath=True, error_model="numpy", cache=True)
            function.compile(tuple(map(numba.typeof, arguments)))
        elif tool := self._tool(contestant):
            return tool.prepare(threads, *arguments)
        elif contestant == "library":
            function = self.workload.library
        else:
            return native.bind(native.build(to_c(function, arguments), contestant), arguments)
        return partial(function, *arguments)

    def build(self, contestant: str, threads: int) -> Measurement:
        """Fill the contestant's cache, and the reference's."""

        def compile_only(name: str, outputs: dict) -> Measurement:
            return Measurement(compile_seconds=seconds_of(partial(self.prepare, name, self.inputs, threads)))

        return self._attempt(contestant, compile_only)

    def measure(self, contestant: str, threads: int, limit: float | None = None) -> Measurement:
        """Check, then time. The first run may take `limit` seconds."""
        return self._attempt(contestant, partial(self._measure, threads=threads, limit=limit), limit)

    def _attempt(self, contestant: str, job: Callable[..., Measurement], limit: float | None = None) -> Measurement:
        """Run `job` in a process of its own, with the first of the contestant's settings that works."""
        problem = None
        for name in (contestant, *_FALLBACKS.get(contestant, ())):
            remark = problem and f"used {name}, after {problem}"
            try:
                if name in NUMBAS:
                    _load_numba()
                return replace(isolated(partial(job, name, outputs=self.outputs)), remark=remark)
            except OutOfTime:
                return Measurement(limit, capped=True, remark=remark)
            except (Failed, ImportError, native.BuildError) as error:
                problem = problem or str(error)
        return Measurement(problem=problem)

    def _measure(self, contestant: str, threads: int, limit: float | None, outputs: dict) -> Measurement:
        arguments = copies(self.inputs)
        start = perf_counter()
        call = self.prepare(contestant, arguments, threads)
        compile_seconds = perf_counter() - start
        with time_limit(limit):
            start = perf_counter()
            result = call()
            seconds = perf_counter() - start
        tool = self._tool(contestant)
        if tool and tool.returns_result:
            np.copyto(arguments[-1], np.asarray(result))
        self._convert(contestant, arguments)
        check_arguments(arguments, self.inputs, outputs, self.workload.levels)

        def reset() -> None:
            for position in outputs:
                np.copyto(arguments[position], self.inputs[position])

        if contestant in ("library", "prange") and not (tool and tool.has_own_pool):
            spread_threads()
        if seconds <= LONG_SECONDS:
            seconds = min(seconds, best_seconds(call, reset, budget=_TURN_SECONDS, least=2))
        return Measurement(seconds, compile_seconds)

    def _tool(self, contestant: str) -> Tool | None:
        return self.workload.tool if contestant == "library" else None

    def _convert(self, contestant: str, arguments: tuple) -> None:
        if contestant == "library" and self.workload.convert_library_result:
            self.workload.convert_library_result(*arguments)
