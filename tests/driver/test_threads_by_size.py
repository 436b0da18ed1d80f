"""Code for symbolic sizes has threads whatever its examples were, and only a large call uses them."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.backend import loader, target
from polyc.driver import calibration, pipeline
from polyc.hardware import Machine
from polyc.ir.analysis.work import is_large
from polyc.ir.interpreter import evaluate
from polyc.poly.auto.large_sizes import has_threads

MACHINE = Machine(cores=2)


@pytest.fixture(autouse=True)
def known_machine(monkeypatch):
    machine = replace(target.host(), cores=2, wake_seconds=MACHINE.wake_seconds)
    monkeypatch.setattr(calibration, "machine", lambda threads=None: machine)


def shift(x, y):
    for i in range(len(x)):
        y[i] = x[i] + 1


def waves(x, y):
    for i in range(len(x)):
        y[i] = np.sin(x[i]) * np.exp(x[i])


def product(a, c):
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(len(a)):
                c[i, j] += a[i, k] * a[k, j]


def total(x):
    return np.sum(x * x)


def symbolic(function, *shape):
    return polyc.program(function, np.ones(shape), np.ones(shape), symbolic=True).translation.function


def plan_of(function, machine=MACHINE):
    return pipeline.Job(function, machine, threads_by_size=True).output("schedule").plan


@pytest.mark.parametrize("function, shape", [(shift, (5,)), (waves, (40,)), (product, (6, 6))])
def test_small_examples_do_not_rule_threads_out(function, shape):
    assert has_threads(plan_of(symbolic(function, *shape)))


def test_small_fixed_sizes_do():
    assert not has_threads(plan_of(polyc.program(shift, np.ones(5), np.ones(5)).translation.function))


@pytest.mark.parametrize("bound", ["n", "n && i < 50"])
def test_a_c_region_has_threads_if_its_loop_can_be_long(tmp_path, bound):
    path = tmp_path / "shift.c"
    loop = f"for (int i = 0; i < {bound}; i++) y[i] = x[i] + 1;"
    path.write_text(f"void f(int n, double *x, double *y) {{\n#pragma scop\n{loop}\n#pragma endscop\n}}\n")
    (program,) = polyc.from_c(path)
    assert has_threads(plan_of(program.translation.function)) == (bound == "n")


def test_the_threshold_follows_the_operations_and_the_wake_up():
    def uses_threads(function, n, machine=MACHINE):
        return evaluate(is_large(symbolic(function, 5), machine), {"N0": n})

    assert [uses_threads(shift, n) for n in (0, 10_000, 10**6, 1 << 62)] == [False, False, True, True]
    assert uses_threads(waves, 10_000)
    assert uses_threads(shift, 10_000, Machine(cores=2, wake_seconds=1e-6))


def test_a_jit_kernel_chooses_at_the_call_and_gives_the_same_bits():
    jitted, x = polyc.jit(total, threads=2, cache=False), np.random.default_rng(0).random(5003)
    for n in (5, 6, 7):
        kernel = jitted.kernel(x[:n])
    executable = kernel._executable
    assert has_threads(kernel.schedule._plan)
    assert [evaluate(executable.is_tiny, {"N0": n}) for n in (len(x), 10**8)] == [True, False]
    assert jitted(x) == kernel.schedule.compile(threads=2)(x) == pytest.approx(total(x))


def test_a_model_chooses_at_the_call(monkeypatch):
    graph = polyc.Graph("squash")
    graph.output(polyc.ops.tanh(graph.input("x", ("n",), "float32")) + 1)
    model = polyc.compile(graph, threads=2)
    used, call = [], loader.call
    for n in range(2, 12):
        model(np.ones(n, np.float32))
    monkeypatch.setattr(loader, "call", lambda *args: used.append(args[-1]) or call(*args))
    for n in (50, 1 << 20):
        np.testing.assert_allclose(model(np.ones(n, np.float32)), np.tanh(1) + 1, rtol=1e-6)
    assert used == [1, 2]
    assert "parallel" in model._latest.code.compiled[0].choice.steps
