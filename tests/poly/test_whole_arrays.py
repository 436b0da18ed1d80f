"""Whole-array spellings get the loops that one would write by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.backend import target
from polyc.driver import compilation
from polyc.ir import For, Op, Select
from polyc.ir.traversal import find
from polyc.vector import vectorize
from tests.agreement import assert_same
from tests.poly.test_auto import _TINY_CACHES, AVX2, kinds, nests, register_tiles, scratch_bytes


def rotary(x):
    half = x.shape[1] // 2
    return 2 * x + np.concatenate([-x[:, half:], x[:, :half]], axis=1)


def features(x):
    return np.hstack([x, x * x, x[:, ::-1], 1 - x])


def stacked(x):
    return np.stack([x[:, k : x.shape[1] - 14 + k] for k in range(15)]).max(axis=0)


def shifted_slices(x):
    m, n = x.shape[0] - 2, x.shape[1] - 2
    out = x[:m, :n].copy()
    for a in range(3):
        for b in range(3):
            np.maximum(out, x[a : a + m, b : b + n], out=out)
    return out


def summed_slices(x):
    m, n = x.shape[0] - 2, x.shape[1] - 2
    return sum(x[a : a + m, b : b + n] for a in range(3) for b in range(3))


def lengths(x):
    return np.linalg.norm(x[:, :3], axis=1)


def pooled(x):
    return x.reshape(x.shape[0] // 2, 2, x.shape[1] // 2, 2).sum(3).sum(1)


def scheduled(function, *shape):
    return polyc.program(function, np.ones(shape)).autoschedule(machine=AVX2)


def compiled_for(bits, function, *inputs, **options):
    """With vectors of this width, and with tiles and threads even at small sizes."""
    machine = replace(target.host(), cores=3, caches=_TINY_CACHES, wake_seconds=0, dispatch_seconds=0, vector_bits=bits)
    program = polyc.program(function, *inputs, **options)
    kernel = program.autoschedule(machine=machine).compile(threads=3)
    kernel._load(compilation.compile_function(program.translation.function, kernel.schedule, machine=machine))
    return kernel


@pytest.mark.parametrize("bits, dtype", [(256, np.int16), (512, np.float32)])
@pytest.mark.parametrize("function", [rotary, features, stacked, shifted_slices, summed_slices, lengths, pooled])
def test_they_agree_with_numpy(function, bits, dtype):
    x = np.random.default_rng(0).integers(-99, 99, (74, 86)).astype(dtype)
    assert_same(compiled_for(bits, function, x)(x), function(x))


@pytest.mark.parametrize("function", [rotary, features])
def test_pieces_may_be_thin_or_empty_at_other_sizes(function):
    kernel = compiled_for(256, function, np.ones((300, 90)), symbolic=True)
    assert "split" in kinds(kernel.schedule)
    for shape in (0, 8), (5, 2), (3, 3), (7, 61):
        x = np.random.default_rng(0).random(shape)
        assert_same(kernel(x), function(x), exact=True)


@pytest.mark.parametrize("function, pieces", [(rotary, 2), (features, 4)])
def test_each_piece_of_a_concatenation_has_its_own_vector_loop(function, pieces):
    stores = nests(scheduled(function, 500, 128))
    assert len({id(loops[-1]) for _, loops in stores}) == pieces
    assert all(loops[-1].lanes > 1 and not find(store, Select) for store, loops in stores)


def test_a_reduction_over_a_stack_makes_no_choices():
    code = vectorize(scheduled(stacked, 500, 414).lower(AVX2), AVX2)
    assert find(code, For) and not find(code, Select)


def test_short_loops_around_a_whole_array_update_go_inside_it():
    _, loops = nests(scheduled(shifted_slices, 500, 600))[-1]
    assert [loop.label for loop in loops[-2:]] == ["a", "b"] and loops[-3].lanes > 1


def test_a_sum_of_slices_in_nested_loops_copies_no_partial_sum():
    assert scratch_bytes(scheduled(summed_slices, 500, 600)) < 8 * 600


@pytest.mark.parametrize("function", [stacked, shifted_slices])
def test_a_run_of_maxima_passes_nan_on_with_one_test(function):
    x = np.random.default_rng(0).random((41, 103))
    x[x < 0.02], x[x > 0.97] = np.nan, np.inf
    kernel = compiled_for(256, function, x)
    assert_same(kernel(x), function(x), exact=True)
    assert any(op.name == "keep_max" for op in find(vectorize(kernel.schedule.lower(AVX2), AVX2), Op))


def test_a_short_sum_and_its_square_root_run_in_lanes():
    assert all(any(loop.lanes > 1 for loop in loops) for _, loops in nests(scheduled(lengths, 100_000, 3)))


def test_pooling_is_not_taken_for_a_matrix_product():
    assert "pack" not in kinds(scheduled(pooled, 800, 1000))


def extremes(x):
    return x.argmax(0), x.argmin(1)


@pytest.mark.parametrize("bits, dtype, symbolic", [(256, "f4", False), (512, "f8", True), (256, "u1", True)])
def test_positions_of_extremes_are_the_first_and_nan_is_extreme(bits, dtype, symbolic):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, (67, 45)).astype(dtype)
    if x.dtype.kind == "f":
        x[rng.random(x.shape) < 0.02] = np.nan
        x[5], x[:, 7] = np.inf, -np.inf
    kernel = compiled_for(bits, extremes, x, symbolic=symbolic)
    for each in [x, x[:1].copy(), x[:3, :2].copy()] if symbolic else [x]:
        assert_same(kernel(each), extremes(each))


@pytest.mark.parametrize("axis", [0, 1])
def test_positions_of_extremes_are_kept_in_lanes_of_32_bits(axis):
    schedule = polyc.program(lambda x: x.argmax(axis), np.ones((500, 600), np.float32)).autoschedule(machine=AVX2)
    rounds = [(store, loops) for store, loops in nests(schedule) if any(loop.label == "i" for loop in loops)]
    assert max(store.buffer.dtype.size for store, _ in rounds) == 4
    assert all(any(loop.lanes > 1 for loop in loops) for _, loops in rounds)


def attention(q, k, v):
    s = q @ k.mT * 0.125
    p = np.exp(s - s.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    return p @ v


@pytest.mark.parametrize("batch", [(1, 2), (2, 3)])
def test_attention_keeps_only_a_strip_of_its_scores(batch):
    schedule = polyc.program(attention, *np.ones((3, *batch, 8192, 16), np.float32)).autoschedule(machine=AVX2)
    assert scratch_bytes(schedule) < 500 * 8192 * 4
    assert len(register_tiles(schedule)) == 2
    assert [loops[-1].lanes for store, loops in nests(schedule) if "exp" in {op.name for op in find(store, Op)}] == [8]


def test_a_graph_of_long_attention_is_one_kernel():
    arrays = np.random.default_rng(0).random((3, 1, 2, 701, 8), np.float32)
    model = polyc.compile(polyc.trace(attention, *arrays))
    assert len(model.kernels) == 1
    assert_same(model(*arrays), attention(*arrays))


def test_an_axis_of_length_one_has_no_loop_but_a_saved_schedule_may_name_it():
    x = np.random.default_rng(0).random((1, 50))
    program = polyc.program(lambda x: x + 1, x)
    assert [statement.loops for statement in program.statements] == [("ax1",)]
    saved = json.loads(program.schedule().to_json())
    saved["statements"][0]["loops"] = ["ax0", "ax1"]
    saved["steps"] = [{"step": "tile", "sizes": {"ax0": 2, "ax1": 8}}]
    assert_same(program.replay(json.dumps(saved)).compile()(x), x + 1)
