"""Each stage keeps the reference result of a random graph."""

from dataclasses import replace

import pytest

import polyc
from polyc.graph.passes import PASSES
from polyc.hardware import Machine
from tests.graph.random_graphs import RandomGraph, assert_close, interpreted

WIDE = replace(Machine(cores=4), vector_bits=512, vector_registers=32)


@pytest.mark.parametrize("seed", range(25))
def test_each_pass_keeps_the_result(seed):
    case = RandomGraph(seed, symbolic=seed % 3 == 0)
    expected = case.graph.evaluate(*case.arguments)
    for passes in (None, *([name] for name in PASSES), list(PASSES)):
        graph = polyc.optimize(case.graph, passes)
        graph.verify()
        assert_close(graph.evaluate(*case.arguments), expected)


@pytest.mark.parametrize("seed", range(100, 160))
def test_fused_kernels_in_one_arena_keep_the_result(seed):
    case = RandomGraph(seed, steps=12, symbolic=seed % 3 == 0)
    model = polyc.compile(case.graph, strict=seed % 5 == 0, machine=WIDE if seed % 2 else Machine())
    assert_close(interpreted(model.plan, case.arguments), case.graph.evaluate(*case.arguments))


@pytest.mark.parametrize("seed", range(200, 212))
def test_compiled_code_keeps_the_result(seed):
    case = RandomGraph(seed, steps=8, symbolic=seed % 3 == 0)
    assert_close(polyc.compile(case.graph)(*case.arguments), case.graph.evaluate(*case.arguments))
