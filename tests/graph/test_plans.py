"""The kernels that fusion finds, their order, and their memory."""

import itertools

import numpy as np
import pytest

import polyc
from polyc import ops
from polyc.graph import shapes
from polyc.graph.cost import Costs
from polyc.graph.kernels.arena import place
from polyc.graph.kernels.launch_order import Task, low_memory_order, peak
from polyc.hardware import Machine
from polyc.ir import For
from polyc.ir.traversal import find
from tests.graph.random_graphs import RandomGraph, assert_close, interpreted

rng = np.random.default_rng(0)


def planned(function, *shapes, **options):
    """The plan of a function, checked against NumPy."""
    arguments = [rng.normal(size=shape) for shape in shapes]
    graph = polyc.trace(function, *arguments)
    plan = polyc.compile(graph, machine=Machine(), **options).plan
    assert_close(interpreted(plan, arguments), graph.evaluate(*arguments))
    return plan


def groups(plan):
    return [launch.origins for launch in plan.launches]


def loops(step):
    return [loop.label for loop in find(step.function.body, For)]


def test_convolution_batch_norm_and_relu_are_one_kernel():
    w, statistics = rng.normal(size=(8, 2, 3, 3)), rng.uniform(1, 2, (4, 8))
    plan = planned(lambda x: ops.relu(ops.batch_norm(ops.conv(x, w, pads=1), *statistics)), (1, 2, 4, 4))
    assert groups(plan) == [("conv", "batch_norm", "relu")]


def test_a_product_takes_its_epilogue_and_a_normalization_stands_alone():
    w = rng.normal(size=(6, 6))
    plan = planned(lambda x: ops.layer_norm(ops.gelu(x @ w + w[0]) + x), (2, 3, 6))
    assert groups(plan) == [("matmul", "add", "gelu", "add_2"), ("layer_norm",)]
    assert loops(plan.launches[0]) == ["i", "j", "k"]  # the batch and the rows are one loop


def test_attention_is_one_kernel_however_it_is_spelled():
    def spelled(q, k, v):
        scores = q @ k.swapaxes(-1, -2) * 0.5
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True) @ v

    one, many = (planned(f, *[(2, 3, 4)] * 3) for f in (lambda q, k, v: ops.attention(q, k, v, scale=0.5), spelled))
    assert len(one.launches) == len(many.launches) == 1
    assert one.launches[0].function == many.launches[0].function


def test_costly_work_is_not_repeated():
    assert len(planned(lambda a, b: np.exp(a) @ b, (4, 4), (4, 4)).launches) == 2
    assert len(planned(lambda a, b: a.T[::2] @ b, (4, 4), (4, 4)).launches) == 1


def test_repeated_blocks_share_one_function():
    def layers(x):
        for _ in range(4):
            x = np.tanh(x @ rng.normal(size=(5, 5)))
        return x

    plan = planned(layers, (3, 5))
    assert len(plan.launches) == 4 and len({launch.function for launch in plan.launches}) == 1
    assert plan.arena({}).size == 2 * 128


def test_an_expression_that_doubles_does_not_explode():
    def squares(x):
        for _ in range(60):
            x = np.tanh(x * x + x)
        return x

    assert len(planned(squares, (2, 2)).launches) < 12


def test_a_group_can_be_pinned():
    def function(x):
        return np.sin(np.tanh(np.exp(x @ x) @ x))

    pinned = [["matmul", "exp", "matmul_2"], ["tanh"]]
    assert groups(planned(function, (3, 3), groups=pinned)) == [("matmul", "exp", "matmul_2"), ("tanh",), ("sin",)]
    with pytest.raises(polyc.UnsupportedError, match="lies between"):
        planned(function, (3, 3), groups=[["matmul", "tanh"]])


def test_a_dying_input_is_updated_in_place():
    assert len(planned(lambda x: ops.softmax(x @ x) @ x, (4, 4)).intermediates) == 1
    assert len(planned(lambda x: (lambda y: y + y.T)(x @ x) @ x, (4, 4)).intermediates) == 2


def test_independent_small_kernels_share_a_wave():
    x = np.ones((40, 40), "f")
    graph = polyc.trace(lambda a, b: (a @ a) @ (b @ b), x, x)
    assert [launch.wave for launch in polyc.compile(graph, machine=Machine(cores=2)).plan.launches] == [0, 0, 1]
    assert [launch.wave for launch in polyc.compile(graph, machine=Machine(cores=1)).plan.launches] == [0, 1, 2]
    np.testing.assert_array_equal(polyc.compile(graph, threads=2)(x, 2 * x), np.full_like(x, 4 * 40**3))


def test_branches_are_finished_one_at_a_time():
    tasks = [Task((), (f"big{n}",)) for n in range(4)] + [Task((f"big{n}",), (f"small{n}",)) for n in range(4)]
    tasks.append(Task(tuple(f"small{n}" for n in range(4)), ()))
    sizes = {f"{kind}{n}": size for n in range(4) for kind, size in (("big", 100), ("small", 1))}
    assert peak(tasks, sizes) == 401
    assert peak([tasks[n] for n in low_memory_order(tasks, sizes)], sizes) == 104


def assert_disjoint(lifetimes, offsets, sizes):
    for a, b in itertools.combinations(range(len(sizes)), 2):
        if lifetimes[a][0] <= lifetimes[b][1] and lifetimes[b][0] <= lifetimes[a][1] and sizes[a] and sizes[b]:
            assert offsets[a] + sizes[a] <= offsets[b] or offsets[b] + sizes[b] <= offsets[a]


@pytest.mark.parametrize("seed", range(10))
def test_live_tensors_never_overlap(seed):
    random = np.random.default_rng(seed)
    lifetimes = [(start, start + int(random.integers(1, 6))) for start in range(30)]
    sizes = random.integers(0, 5000, 30).tolist()
    arena = place(lifetimes, sizes)
    assert_disjoint(lifetimes, arena.offsets, sizes)
    assert arena.live_bytes <= arena.size < sum(sizes) / 2


@pytest.mark.parametrize("seed", range(5))
def test_a_stacking_is_valid_at_any_size(seed):
    plan = polyc.compile(RandomGraph(seed, steps=25, symbolic=True).graph, machine=Machine()).plan
    sizes, offsets = shapes.resolve(plan.intermediates, {"batch": 1000}), {}
    for number, below in plan.stacking(Costs(Machine())):
        offsets[number] = max((offsets[other] + sizes[other] for other in below), default=0)
    assert len(offsets) == len(sizes)
    assert_disjoint(plan.lifetimes, offsets, sizes)
