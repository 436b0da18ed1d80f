"""Every entry point runs the one list of stages, and a kernel can show each without searching again."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import polyc
from polyc.driver import pipeline
from polyc.poly import auto

NAMES = ["source", "normalize", "model", "schedule", "loops", "vectors", "llvm", "asm"]


def column_sums(A, out):
    for j in range(A.shape[1]):
        for i in range(A.shape[0]):
            out[j] += A[i, j]


def arguments():
    return np.ones((300, 200)), np.zeros(200)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    polyc.machine()  # measured while the shared cache is still in use
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))


def forbid_searching(monkeypatch):
    monkeypatch.setattr(auto, "autoschedule", lambda *args: pytest.fail("it searched again"))


def test_a_kernel_shows_each_stage():
    kernel = polyc.program(column_sums, *arguments()).schedule().interchange("j", "i").vectorize("j").compile()
    stages = kernel.stages
    assert list(stages) == NAMES and all(stages.values())
    assert (stages["source"], stages["loops"]) == (str(kernel.program), str(kernel.schedule))
    assert "S0[j, i] -> out[" in stages["model"]
    assert stages["schedule"].startswith('.interchange("j", "i")\n.vectorize("j")\n')
    assert stages["vectors"] != stages["loops"]
    assert (stages["llvm"], stages["asm"]) == (kernel.llvm_ir, kernel.assembly)


def test_the_reasons_are_kept_with_the_code(monkeypatch):
    expected = polyc.program(column_sums, *arguments()).autoschedule().explain()
    fresh = polyc.jit(column_sums).kernel(*arguments())
    forbid_searching(monkeypatch)
    cached = polyc.jit(column_sums).kernel(*arguments())
    assert cached.from_cache and not fresh.from_cache and "chose" in expected
    for kernel in (fresh, cached, pickle.loads(pickle.dumps(cached))):
        assert kernel.schedule.explain() == expected
    assert cached.stages == fresh.stages


def test_the_kernels_of_a_model_show_each_stage(monkeypatch):
    model = polyc.compile(polyc.trace(lambda x: x * x + 1, np.ones((8, 40))))
    forbid_searching(monkeypatch)
    (kernel,) = model.kernels
    assert list(kernel.stages) == NAMES and all(kernel.stages.values())


def test_a_model_from_the_cache_loads_neither_isl_nor_networkx():
    assert polyc.compile(polyc.trace(lambda x: x + 1, np.ones(9))).compilations == 1
    script = """
import sys, numpy as np, polyc
model = polyc.compile(polyc.trace(lambda x: x + 1, np.ones(9)))
print(model(np.ones(9))[0], model.kernels[0].from_cache, *{"islpy", "networkx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2.0", "True"]


@pytest.mark.parametrize(
    "enter, count",
    [
        (lambda: polyc.jit(column_sums).kernel(*arguments()), 8),
        (lambda: polyc.program(column_sums, *arguments()).autoschedule(), 4),
        (lambda: polyc.program(column_sums, *arguments()).schedule().compile(), 8),
        (lambda: polyc.compile(polyc.trace(lambda x: x + 1, np.ones(9))), 8),
    ],
    ids=["jit", "autoschedule", "schedule", "graph"],
)
def test_each_stage_runs_once_and_in_order(enter, count, monkeypatch):
    ran = []

    def noted(name, function):
        return name, lambda job: ran.append(name) or function(job)

    monkeypatch.setattr(pipeline, "STAGES", [noted(*stage) for stage in pipeline.STAGES])
    enter()
    assert ran == NAMES[:count]
