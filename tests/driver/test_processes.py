"""Threads, processes, pickles and signals."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyc
from polyc.driver import compilation
from polyc.driver.lock import interruptibly
from tests.driver.support import ROOT, finish, run_script, start_script
from tests.needs import needs_module


@polyc.jit(threads=2)
def squares(x):
    return x * x


def test_many_threads_compile_and_call_at_once():
    function, start = polyc.jit(squares.py_func, threads=2, cache=False), threading.Barrier(8)

    def work(seed):
        x = np.arange(200_000, dtype=[np.int64, np.float64][seed % 2]) + seed
        start.wait()
        return all((function(x) == x * x).all() for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    assert function.compilations == 2


def test_kernels_and_functions_survive_pickling(monkeypatch):
    factor = 3
    closure = polyc.jit(lambda x, shift=1: squares(x) * factor + shift, strict=True)
    x = np.arange(5)
    kernel = closure.kernel(x)
    for clone in (pickle.loads(pickle.dumps(closure)), pickle.loads(pickle.dumps(kernel)), copy.deepcopy(kernel)):
        assert clone(x).tolist() == clone(x, shift=1).tolist() == [1, 4, 13, 28, 49]
    assert pickle.loads(pickle.dumps(closure)).kernel(x).translation.function.mode.is_strict

    saved = pickle.dumps(kernel)
    monkeypatch.setattr(compilation, "compiler_version", lambda: "another")
    rebuilt = pickle.loads(saved)
    assert rebuilt._executable.compiled.key != kernel._executable.compiled.key and rebuilt(x)[-1] == 49


def test_a_function_from_a_notebook_cell_carries_its_source(tmp_path):
    sender = """
        import linecache, pickle
        cell = "def inner(x):\\n    return x + 1\\n@polyc.jit\\ndef outer(x):\\n    return inner(x) * 2\\n"
        linecache.cache["<cell 1>"] = (len(cell), None, cell.splitlines(True), "<cell 1>")
        exec(compile(cell, "<cell 1>", "exec"))
        print(pickle.dumps(outer).hex())
    """
    receiver = """
        import linecache, pickle
        linecache.cache["<cell 1>"] = (5, None, ["pass\\n"], "<cell 1>")
        print(pickle.loads(bytes.fromhex(sys.argv[1]))(4))
    """
    assert run_script(tmp_path, receiver, *run_script(tmp_path, sender)) == ["10"]


def test_fork_after_a_parallel_call_and_spawn(tmp_path):
    script = """
        import multiprocessing

        @polyc.jit(threads=2)
        def total(x):
            return np.sqrt(x).sum()

        if __name__ == "__main__":
            x = np.ones(1 << 20)
            print(total(x))
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(total.kernel(x), [x]), pool.apply(total, [x[:1000]]))
    """
    assert run_script(tmp_path, script) == ["1048576.0", *["1048576.0", "1000.0"] * 2]


def test_a_running_kernel_frees_the_gil_and_stops_at_ctrl_c(tmp_path):
    script = """
        import signal, threading

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored

        @polyc.jit
        def orbit(x, steps):
            while steps != 0:
                x = 3.9 * x * (1 - x)
                steps -= 1
            return x

        orbit(0.5, 1)
        threading.Timer(0.2, print, ["running"], {"flush": True}).start()
        try:
            orbit(0.5, -1)
        except KeyboardInterrupt:
            print("interrupted", orbit(0.5, 1))
    """
    process = start_script(tmp_path, script)
    watchdog = threading.Timer(120, process.kill)
    watchdog.start()
    try:
        assert process.stdout.readline() == "running\n"
    finally:
        watchdog.cancel()
    process.send_signal(signal.SIGINT)
    assert finish(process) == ["interrupted", "0.975"]


def test_ctrl_c_does_not_wait_for_the_code_generator():
    release = threading.Event()

    def long_work():
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)
        release.clear()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interruptibly(long_work)
        assert any(thread.name == "polyc compiler" for thread in threading.enumerate())
    finally:
        release.set()
        signal.signal(signal.SIGINT, previous)
    assert interruptibly(lambda: 5) == 5
    with pytest.raises(ZeroDivisionError):
        interruptibly(lambda: 1 // 0)


def test_dask_example():
    needs_module("distributed", "dask[array,distributed]")
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, ROOT / "examples/dask_blocks.py"]
    assert "agree with Python" in subprocess.check_output(command, env=environment, text=True, timeout=300)
