"""Calling, inspecting and rescheduling compiled graphs."""

import gc
import io
import json
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc import ops
from polyc.call import graph_runner
from tests.driver.release_programs import HEADS, attention
from tests.graph.random_graphs import assert_close
from tests.needs import needs_module

rng = np.random.default_rng(0)
W1, W2 = np.random.default_rng(1).standard_normal((2, 24, 24), np.float32) / 5


def network(batch="batch"):
    g = polyc.Graph()
    x = g.input("x", (batch, 24))
    with g.named("hidden"):
        hidden = ops.relu(x @ W1)
    with g.named("logits"):
        g.output(hidden @ W2)
    return g


def data(rows):
    return rng.standard_normal((rows, 24), np.float32)


def assert_right(model, x):
    assert_close(model(x), np.maximum(x @ W1, 0) @ W2, 1e-5)


@pytest.fixture(scope="module")
def model():
    return polyc.compile(network(40))


def test_inputs_may_be_named_strided_or_read_only(model):
    x = data(80)[::-2]
    x.flags.writeable = False
    assert_right(model, x)
    assert_close(model(x=x), model(x.tolist()), 0)


def test_each_output_has_memory_of_its_own():
    g = polyc.Graph()
    x = g.input("x", (2, 2))
    y = x + 1
    g.output(x, y, y, y.reshape(4), g.constant(np.ones(2)))
    model, x = polyc.compile(g), np.ones((2, 2), "f")
    arrays = [x, *model(x), *model(x)]
    assert not any(np.shares_memory(a, b) for n, a in enumerate(arrays) for b in arrays[:n])
    assert_close(model(x), g.evaluate(x))


def test_many_sizes_take_three_compilations():
    model = polyc.compile(network(), cache=False)
    for rows in [*range(1, 51), 0]:
        assert_right(model, data(rows))
    assert model.compilations == 3
    model(data(16))
    assert model.arena_bytes == 16 * 24 * 4


def test_a_second_model_comes_from_the_cache(model):
    assert polyc.compile(network(40)).compilations == 0


def test_concurrent_calls_do_not_share_an_arena():
    model, inputs = polyc.compile(network()), [data(rows) for rows in (700, 900, 800)] * 30
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: assert_right(model, x), inputs))


def test_a_call_allocates_only_its_output():
    model, x = polyc.compile(network()), data(900)
    model(x)
    tracemalloc.start()
    model(x)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert x.nbytes <= most < 1.2 * x.nbytes


def test_a_bad_index_raises_and_the_model_goes_on():
    g = polyc.Graph()
    with g.named("embedding"):
        g.output(g.constant(W1)[g.input("ids", (2,), "int64")])
    model = polyc.compile(g)
    for ids in ([0, 24], [-25, 0], [1 << 62, 0]):
        with pytest.raises(IndexError) as caught:
            model(ids)
        assert caught.value.__notes__ == ["in the kernel of embedding"]
    assert_close(model([-1, 3]), W1[[-1, 3]])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_short_floats_are_summed_in_float32(dtype):
    dtype = needs_module("ml_dtypes").bfloat16 if dtype == "bfloat16" else np.float16
    x = np.ones((2, 4096), dtype)
    g = polyc.trace(lambda x: x @ x.T * 2 + x.sum(1), x)
    for run in (g.evaluate, polyc.compile(g)):
        assert run(x).dtype == dtype and (run(x) == 3 * 4096).all()


def test_capture_gives_the_arguments_of_a_kernel(model):
    x, kernel = data(40), model.kernel_of("logits")
    arguments = model.capture(kernel, x)
    assert_close(arguments[0], np.maximum(x @ W1, 0), 1e-5)
    kernel(*arguments)
    assert_close(arguments[-1], model(x), 0)
    with pytest.raises(KeyError, match="no kernel computes"):
        model.kernel_of("absent")


@pytest.mark.parametrize("batch", [40, "batch"])
def test_a_schedule_goes_back_in_and_survives_saving(batch):
    model = polyc.compile(network(batch))
    model(data(40))
    kernel = model.kernel_of("logits")
    schedule = kernel.program.schedule().tile({"i": 8, "j": 8})
    changed = model.with_schedule(kernel, schedule)
    for result in (changed, pickle.loads(pickle.dumps(changed)), model.with_schedules(changed.schedules_to_json())):
        assert_right(result, data(40))
        assert result.kernel_of("logits").schedule.to_json() == schedule.to_json()
    assert model.kernel_of("logits").schedule.to_json() != schedule.to_json()
    for rows in (3, 11, 21) if batch == "batch" else ():
        assert_right(changed, data(rows))


def test_a_schedule_found_at_one_size_serves_the_others():
    model = polyc.compile(network())
    model(data(200))
    kernel = model.kernel_of("hidden")
    changed = model.with_schedule(kernel, kernel.program.autoschedule())
    for rows in (1, 7, 300):
        assert_right(changed, data(rows))


def test_saved_schedules_tell_apart_the_kernels_of_one_node():
    g = polyc.Graph()
    x = g.input("x", (40, 24))
    with g.named("block"):
        g.output(x @ W1 @ W2)
    model = polyc.compile(g)
    changed = model.with_schedule(model.kernels[0], model.kernels[0].program.schedule().reverse("i"))
    assert list(model.with_schedules(changed.schedules_to_json()).options.schedules) == [0]


def test_saved_schedules_stay_readable(model):
    changed = model.with_schedules((Path(__file__).parent / "schedules_v1.json").read_text())
    assert "i_tile" in str(changed.kernel_of("logits").schedule)
    assert_right(changed, data(40))


def normalized(x):
    centred = x @ W1 - (x @ W1).mean(-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(-1, keepdims=True))


def step_counts(text):
    return {tuple(kernel["nodes"]): len(kernel["schedule"]["steps"]) for kernel in json.loads(text)["kernels"]}


def test_schedules_saved_for_kernels_that_are_now_one():
    saved = (Path(__file__).parent / "attention_schedules_v1.json").read_text()
    model = polyc.compile(polyc.trace(attention, *HEADS))
    restored = model.with_schedules(saved)
    assert (len(model.kernels), len(restored.kernels)) == (1, 3)
    assert step_counts(restored.schedules_to_json()) == step_counts(saved)
    np.testing.assert_allclose(restored(*HEADS), attention(*HEADS), atol=1e-5)


def test_schedules_saved_for_a_quotient_that_was_a_product():
    """Version 1 saved them for every kernel, where a division by a root had become a product with a reciprocal."""
    saved, x = (Path(__file__).parent / "quotient_schedules_v1.json").read_text(), data(16)
    graph = polyc.trace(normalized, x)
    fast = polyc.compile(graph, fastmath=True).with_schedules(saved)
    assert len(fast.options.schedules) == len(fast.kernels) == 2
    default = polyc.compile(graph).with_schedules(saved)
    assert step_counts(default.schedules_to_json()) == step_counts(saved)
    for result in (fast, default):
        np.testing.assert_allclose(result(x), normalized(x), atol=1e-5)


def test_a_schedule_for_something_else_is_refused(model):
    first, second = model.kernels
    with pytest.raises(polyc.ScheduleError, match="another program"):
        model.with_schedule(first, second.program.schedule())
    elsewhere = '{"format": 1, "kernels": [{"nodes": ["other"], "part": 0, "schedule": {}}]}'
    for text in ("{", "[]", '{"format": 9}', elsewhere):
        with pytest.raises(polyc.ScheduleError):
            model.with_schedules(text)


def test_profile_has_a_row_for_each_kernel(model):
    profile = model.profile(data(40))
    assert [(row.nodes, row.flops) for row in profile] == [(("hidden",), 40 * 24 * 49), (("logits",), 40 * 24 * 48)]
    assert all(row.seconds > 0 and row.roofline > 0 for row in model.profile())
    assert "GFLOP/s" in str(profile)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_progress_bar(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(graph_runner, "_PATIENCE", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    polyc.compile(network(40))
    assert ("compiling" in stream.getvalue()) == is_terminal


def test_weights_that_nobody_holds_are_freed_once_they_are_packed():
    def layer():
        g = polyc.Graph()
        g.output(g.input("x", (8, 2200)) @ g.constant(np.ones((2200, 2200), "f")))
        return g

    polyc.compile(layer())  # the modules that it loads would count too
    gc.disable()
    tracemalloc.start()
    try:
        model = polyc.compile(layer())
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < 1.5 * 4 * 2200**2
    assert (model(np.ones((8, 2200), "f")) == 2200).all()
