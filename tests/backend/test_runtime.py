"""Threads, scratch memory, lists of steps, forks and Ctrl-C."""

import ctypes
import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from polyc.backend.codegen import compile_function
from polyc.backend.emit import emit
from polyc.backend.loader import call, load, pack_slots, raise_for, runtime_address
from polyc.backend.target import architecture, host
from polyc.ir import (
    INDEX,
    Allocate,
    Broadcast,
    Buffer,
    Check,
    Const,
    DType,
    Fault,
    For,
    Function,
    If,
    Iota,
    Let,
    Reduce,
    Status,
    Store,
    Var,
    While,
    build,
)
from tests.backend.harness import ONE, native

n, m, i, j, t = map(Var, "nmijt")
ZERO = Const(0)
a = Buffer("a", INDEX, (n,))


def function(*body):
    return Function("f", (n, m, a), body)


def parallel(*body, step=1):
    return (
        For(i, ZERO, n, body, step, parallel=True) if step > 0 else For(i, n - 1, Const(-1), body, step, parallel=True)
    )


def add(value):
    return Store(a, (i,), a[i] + value)


def run(kernel, size, parameter=0, threads=3):
    array = np.zeros(size, np.int64)
    kernel.run([size, parameter, array], threads)
    return array


# The call that the allocation makes stops LLVM from loading the element only once.
WAIT_FOR_LAST = While(build.eq(a[n - 1], 0), (Allocate(Buffer("barrier", INDEX, (n,)), ()),))


def rendezvous(*then, value=ONE):
    """Iteration 0 waits until the last has stored `value`, so another thread must run that."""
    return parallel(If(build.eq(i, 0), (WAIT_FOR_LAST,), (Store(a, (i,), value), *then)))


@pytest.fixture(scope="module")
def repeated():
    return native(function(For(t, ZERO, m, (parallel(add(1)),))))


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_each_iteration_runs_exactly_once(repeated, threads):
    for size in (0, 1, 2, 3, 7, 127, 128, 129, 1000, 100_003):
        assert (run(repeated, size, 200, threads) == 200).all()


@pytest.mark.parametrize("step", [3, -1, -2])
def test_steps(step):
    wanted = np.zeros(50, np.int64)
    wanted[::step] = np.arange(50)[::step] + 1
    np.testing.assert_array_equal(run(native(function(parallel(add(i + 1), step=step))), 50), wanted)


def test_sleeping_workers_wake_and_take_part():
    kernel = native(function(rendezvous()))
    for _ in range(3):
        assert run(kernel, 2, threads=2)[1] == 1
        time.sleep(0.01)


def test_outlined_bodies_see_the_values_and_buffers_around_them():
    flag, vector, scalar = Var("flag", DType.BOOL), Var("vector", INDEX, 3), Buffer("scalar", INDEX)
    shared, private = Buffer("shared", INDEX, (n,)), Buffer("private", INDEX, (n,))
    nested = For(j, ZERO, n, (Store(private, (j,), shared[j] + i),), parallel=True)
    total = build.where(flag, Reduce("add", vector), 0) + scalar[()] + private[n - 1 - i]
    body = (
        For(j, ZERO, n, (Store(shared, (j,), 2 * j),)),
        Store(scalar, (), Const(1000)),
        Let(
            flag,
            build.lt(0, m),
            (Let(vector, Iota(3) + Broadcast(m, 3), (parallel(Allocate(private, (nested, add(total)))),)),),
        ),
    )
    found = run(native(function(Allocate(shared, (Allocate(scalar, body),)))), 2000, 5)
    np.testing.assert_array_equal(found, 18 + 1000 + 2 * 1999 - np.arange(2000))


def test_a_fault_in_a_worker_reaches_the_caller(repeated):
    fault = Check(build.lt(m, 0), Fault(Status.INDEX, "in a worker"))
    kernel = native(function(rendezvous(fault)))
    with pytest.raises(IndexError, match="in a worker"):
        run(kernel, 2, threads=2)
    assert (run(repeated, 100, 3) == 3).all()


def test_many_callers_at_once():
    local = Buffer("local", INDEX, (m,))
    body = Allocate(local, (For(j, ZERO, m, (Store(local, (j,), i + m),)), add(local[i % m])))
    kernel = native(function(For(t, ZERO, Const(20), (parallel(body),))))
    with ThreadPoolExecutor(6) as pool:
        for k, found in enumerate(pool.map(lambda k: run(kernel, 300, k, 1 + k % 4), range(1, 120)), 1):
            np.testing.assert_array_equal(found, 20 * (np.arange(300) + k))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_gets_workers_of_its_own():
    kernel = native(function(rendezvous()))
    run(kernel, 2, threads=2)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        os._exit(40 + int(run(kernel, 2, threads=2)[1]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 41


def test_workers_take_the_callers_rounding_mode():
    third = build.cast(build.cast(m, DType.FLOAT32) / 3.0 * 2.0**25, INDEX)
    kernel = native(function(rendezvous(value=third)))
    toward_zero, libm = {"x86_64": 0xC00, "aarch64": 0xC00000}[architecture(host().triple)], ctypes.CDLL("libm.so.6")
    nearest = run(kernel, 2, 1, threads=2)[1]
    libm.fesetround(toward_zero)
    try:
        truncated = run(kernel, 2, 1, threads=2)[1]
    finally:
        libm.fesetround(0)
    assert (nearest, truncated, run(kernel, 2, 1, threads=2)[1]) == (11184811, 11184810, 11184811)


@pytest.mark.parametrize("order", ["polyc_sequence", "polyc_concurrently"])
def test_lists_of_steps(order):
    source = function(Check(build.le(0, m), Fault(Status.VALUE, "negative")), parallel(add(m)))
    kernel, arrays = native(source), np.zeros((5, 10), np.int64)

    def run_steps(amounts):
        slots = [pack_slots(source.params, [10, amount, array]) for amount, array in zip(amounts, arrays)]
        table = np.array(
            [len(slots), 0, *(word for each in slots for word in (kernel.entry, each.ctypes.data))], np.uint64
        )
        return call(runtime_address(order), table.ctypes.data, 2), table[1]

    assert run_steps([])[0] == run_steps([1, 2, 3, 4, 5])[0] == 0
    assert arrays.tolist() == [[k] * 10 for k in range(1, 6)]
    result, failed = run_steps([1, 1, 1, -1, 1])
    assert failed == 3
    with pytest.raises(ValueError, match="negative"):
        raise_for(result, kernel.faults)


@contextmanager
def interrupted(handler=signal.default_int_handler):
    previous, timer = signal.signal(signal.SIGINT, handler), threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, previous)


CHURN = Store(a, (ZERO,), a[0] * a[0] + 1)
ENDLESS = {
    "while": While(build.le(0, m), ()),
    "innermost": For(t, ZERO, m, (CHURN,)),
    "modular": For(t, ZERO, m, (Store(a, (t % n,), a[t % n] * a[0] + 1),)),
    "outer": For(t, ZERO, m, (For(i, ZERO, n, (add(a[0] * a[i] + t),)),)),
    "repeated parallel": For(t, ZERO, m, (parallel(add(1)),)),
    "last thread only": parallel(If(build.eq(i, n - 1), (While(build.le(0, m), ()),))),
}


@pytest.mark.parametrize("shape", ENDLESS)
def test_ctrl_c_stops_a_kernel(shape, repeated):
    kernel = native(function(ENDLESS[shape]))
    with pytest.raises(KeyboardInterrupt), interrupted():
        run(kernel, 100, 1 << 62)
    assert (run(repeated, 100, 3) == 3).all()


def test_a_handler_that_does_not_raise_lets_the_kernel_finish():
    array = np.zeros(2, np.int64)
    kernel = native(function(WAIT_FOR_LAST, Store(a, (ZERO,), Const(7))))
    with interrupted(lambda *_: array.fill(1)):
        kernel.run([2, 0, array])
    assert array.tolist() == [7, 1]


def test_short_loops_and_small_nests_do_not_poll():
    def polls(loop):
        return emit(function(loop), host(), "f").text.count("call i32 @polyc_attend")

    assert polls(For(i, ZERO, Const(1000), (add(1),))) == 0
    assert polls(For(i, ZERO, n, (For(j, m, build.minimum(m + 8, n), (add(a[j]),)),))) == 0
    assert polls(For(i, ZERO, n, (For(j, ZERO, n, (add(a[j]),)),))) == 1


def test_ctrl_c_stops_one_pass_over_a_vast_array():
    vast = Buffer("vast", INDEX, (m,), (n,))
    kernel = native(Function("f", (n, m, vast), (For(i, ZERO, m, (Store(vast, (i,), vast[i] * vast[i] + 1),)),)))
    with pytest.raises(KeyboardInterrupt), interrupted():
        kernel.run([0, 1 << 60, np.zeros(1, np.int64)])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_scratch_memory_is_kept_up_to_a_bound_and_freed_with_the_kernel():
    local, megabyte = Buffer("local", INDEX, (m,)), 1 << 20
    fill = For(j, ZERO, m, (Store(local, (j,), j),), 512)
    kernel = native(function(Allocate(local, (fill, Store(a, (ZERO,), local[n - 1])))))
    gc.collect()
    load(compile_function(function(), host()))  # Dropping any kernel frees what earlier tests left.
    before = resident_bytes()
    run(kernel, 1, 300 * megabyte // 8)
    assert resident_bytes() - before < 20 * megabyte
    run(kernel, 1, 100 * megabyte // 8)
    assert resident_bytes() - before > 80 * megabyte
    del kernel
    assert resident_bytes() - before < 20 * megabyte


def test_code_is_unloaded_when_dropped():
    def executable_bytes():
        spans = (line.split()[0].split("-") for line in open("/proc/self/maps") if " r-xp 00000000 00:00" in line)
        return sum(int(end, 16) - int(start, 16) for start, end in spans)

    code = compile_function(function(), host())
    kernels = [load(code) for _ in range(50)]
    loaded = executable_bytes()
    kernels.clear()
    assert loaded - executable_bytes() >= 50 * 4096
