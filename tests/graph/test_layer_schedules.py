"""The schedules that the layers of networks get."""

import numpy as np

import polyc
from polyc import ops
from polyc.driver.pipeline import Job
from polyc.hardware import Machine
from polyc.ir import Allocate, For
from polyc.ir.traversal import find

MACHINE = Machine(cores=2)


def scheduled(function, *shapes):
    graph = polyc.trace(function, *(np.ones(shape, "float32") for shape in shapes))
    (launch,) = polyc.compile(graph, machine=MACHINE).plan.launches
    return Job(launch.function, MACHINE).output("loops").body


def register_tiles(body):
    rows = (loop for loop in find(body, For) if loop.unroll == MACHINE.register_tile[0])
    return [row for row in rows if any(loop.lanes > 1 for loop in find(row.body, For))]


def test_attention_gives_each_thread_whole_heads_with_two_register_tiles():
    body = scheduled(ops.attention, *[(96, 37, 32)] * 3)
    (heads,) = (loop for loop in find(body, For) if loop.parallel)
    assert len(register_tiles(heads.body)) == 2
    assert find(body, Allocate) == find(heads.body, Allocate)


def test_a_border_stays_out_of_the_loops_of_the_product():
    weights = np.ones((512, 512), "float32")
    body = scheduled(lambda x: np.pad(x @ weights + 1, ((1, 1), (1, 1), (0, 0))), (7, 7, 512))
    assert any(isinstance(loop, For) and loop.parallel and register_tiles(loop.body) for loop in body)


def test_packed_weights_are_summed_whole_and_not_copied():
    weights = np.ones((1536, 384), "float32")
    body = scheduled(lambda x: x @ weights + 1, (296, 1536))
    assert register_tiles(body)
    assert all(allocation.buffer.shape == () for allocation in find(body, Allocate))
