"""The external statement, at each stage from the loop IR to machine code."""

import ctypes
import ctypes.util
import math
import threading
from dataclasses import replace

import numpy as np
import pytest

from polyc.driver import pipeline
from polyc.driver.compilation import compile_function
from polyc.driver.topology import detect
from polyc.errors import InternalError, UnsupportedError
from polyc.export.externals import without_externals
from polyc.ir import Buffer, Const, DType, External, Function, NativeRoutine, PythonRoutine, Window
from polyc.ir.analysis.verifier import verify
from polyc.ir.builder import Builder
from polyc.ir.external.nodes import window_axes
from polyc.ir.interpreter import interpret
from polyc.ir.printer import to_text

F64 = DType.FLOAT64
X, Y = (Buffer(name, F64, (Const(64), Const(9))) for name in "xy")
(AXIS,) = window_axes(1)
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def from_libm(name):
    return NativeRoutine("f", "f", address=lambda: ctypes.cast(getattr(LIBM, name), ctypes.c_void_p).value)


def by_rows(function, cycles=100_000, **declared):
    """y[i, ::-1] = function(x[i]), between two loops that fill x and change y."""
    builder, routine = Builder(), PythonRoutine("rows", "rows", function=function, **declared)
    with builder.loop("i", 0, 64) as i:
        with builder.loop("j", 0, 9) as j:
            builder.store(X[i, j], X[i, j] * 2.0)
        windows = Window(X, (i, AXIS), (Const(9),)), Window(Y, (i, 8 - AXIS), (Const(9),), False, True)
        builder.emit(External(routine, windows, cycles=Const(cycles)))
        with builder.loop("k", 0, 9) as k:
            builder.store(Y[i, k], Y[i, k] + 1.0)
    return verify(Function("rows", (X, Y), builder.finish()))


def by_elements(routine):
    builder = Builder()
    with builder.loops("ij", (64, 9)) as (i, j):
        result = builder.allocate("result", F64)
        builder.emit(External(routine, (X[i, j],), (Window(result, reads=False, writes=True),)))
        builder.store(Y[i, j], result[()] + 1.0)
    return verify(Function("elements", (X, Y), builder.finish()))


def natively(function, args):
    compile_function(function, threads=2).load().run(args, 2)


def arrays():
    return [np.random.default_rng(0).random((64, 9)), np.zeros((64, 9))]


def loops_of(function):
    return pipeline.Job(function, replace(detect(2), cores=2)).text("loops")


@pytest.mark.parametrize("run", [interpret, natively])
def test_python_routine_reads_and_writes_windows(run):
    x, y = args = arrays()
    run(by_rows(lambda row: [np.sort(row)]), args)
    assert np.array_equal(y, np.sort(x)[:, ::-1] + 1)


@pytest.mark.parametrize("run", [interpret, natively])
def test_native_routine_is_found_at_each_load(run):
    for name in ("cbrt", "erf"):  # The two functions have one entry in the cache.
        x, y = args = arrays()
        run(by_elements(from_libm(name)), args)
        assert np.allclose(y, np.vectorize(getattr(math, name))(x) + 1, rtol=1e-15)


@pytest.mark.parametrize("run", [interpret, natively])
def test_exception_passes_from_any_thread(run):
    def fail(row):
        raise KeyError(len(row))

    with pytest.raises(KeyError, match="9"):
        run(by_rows(fail), arrays())


@pytest.mark.parametrize("run", [interpret, natively])
def test_generator_is_closed_when_the_kernel_fails(run):
    lock = threading.Lock()

    def hold(row):
        assert not lock.locked()
        with lock:
            yield [row]

    with pytest.raises(AssertionError):
        run(by_rows(hold, effects=("the lock",)), arrays())
    assert not lock.locked()


def test_only_an_effect_keeps_a_loop_serial():
    def loop_around_call(text):
        return [line for line in text.partition("rows(read")[0].splitlines() if line.startswith("    for")][-1]

    assert "parallel" in loop_around_call(loops_of(by_rows(np.sort)))
    assert "parallel" not in loop_around_call(loops_of(by_rows(np.sort, effects=("a stream",))))


def test_text_shows_the_accesses():
    assert "rows(read(x[i, 0:9]), write(y[i, 8:-1:-1]))  # external" in to_text(by_rows(np.sort))


def test_verifier_wants_even_windows():
    call = External(PythonRoutine("f", "f", function=print), (Window(X, (Const(0), AXIS % 3), (Const(9),)),))
    with pytest.raises(InternalError, match="evenly spaced"):
        verify(Function("uneven", (X,), (call,)))


def test_export_refuses_it_by_name():
    with pytest.raises(UnsupportedError, match="rows is an external routine"):
        without_externals(by_rows(np.sort))
