"""Exported libraries with symbolic sizes, against the JIT's kernels for constant ones."""

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import polyc
from benchmarks.checking import changed, check_arguments, copies
from benchmarks.kernels import KERNELS
from benchmarks.kernels.workload import Workload
from benchmarks.options import Options
from benchmarks.table import Table
from benchmarks.timing import Failed, alternately, isolated

CHOSEN = ("gemm", "2mm", "syrk", "covariance", "atax", "gemver", "trisolv", "cholesky", "jacobi-2d", "fdtd-2d")


def run(options: Options) -> Table:
    columns = {"kernel": "", "JIT ms": ".3f", "library ms": ".3f", "time over the JIT's": ".2f"}
    table = Table("Exported libraries", columns)
    for name in options.select(KERNELS if options.names else CHOSEN):
        try:
            jit, library = isolated(partial(_measure, KERNELS[name], options))
        except Failed as error:
            table.failures.append(f"{name}: {error}")
            jit = library = None
        ratio = jit and library and library / jit
        table.add(dict(zip(columns, (name, jit and 1e3 * jit, library and 1e3 * library, ratio))))
    speeds = (row["JIT ms"] and row["JIT ms"] / row["library ms"] for row in table.rows)
    table.hold("speed against the JIT (within 15%)", speeds, mean=1 / 1.15, least=1 / 1.15)
    return table


def _measure(workload: Workload, options: Options) -> tuple[float | None, float | None]:
    inputs = workload.arguments(options.size)
    kernel = polyc.jit(workload.function, threads=options.threads).kernel(*inputs)
    expected, found = copies(inputs), copies(inputs)
    exported = _exported(kernel, found)
    kernel(*expected)
    exported()
    check_arguments(found, inputs, changed(inputs, expected))
    if options.build_only:
        return None, None

    def reset() -> None:
        for array, original in zip(found, inputs):
            if isinstance(array, np.ndarray):
                array[...] = original

    jit, library = alternately(partial(kernel, *found), exported, reset=reset)
    return jit, library


def _exported(kernel: polyc.Kernel, inputs: Sequence[Any]) -> Callable[[], None]:
    """A call on `inputs` of the kernel as a library in which every extent is symbolic. Equal extents share a size."""
    sizes = list(dict.fromkeys(extent for x in inputs if isinstance(x, np.ndarray) for extent in x.shape))
    types = [
        f"{x.dtype}[{','.join(f'size{sizes.index(extent)}' for extent in x.shape)}]"
        if isinstance(x, np.ndarray)
        else type(x).__name__
        for x in inputs
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = kernel.export(folder, ", ".join(types), name="exported")
        function = ctypes.CDLL(str(next(path for path in paths if path.suffix == ".so"))).exported

    # Converted once, since a caller in C pays nothing for that.
    values = [
        ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else np.ctypeslib.as_ctypes(np.asarray(x))
        for x in inputs
    ]

    def call() -> None:
        if status := function(*map(ctypes.c_int64, sizes), *values):
            raise RuntimeError(f"the library returned {status}")

    return call
