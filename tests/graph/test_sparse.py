"""Products with constants that are mostly zeros."""

import numpy as np
import pytest

import polyc
from tests.graph.random_graphs import assert_close
from tests.needs import needs_module

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def same_data_in_any_order():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def pruned(density, block=1, shape=(200, 203)):
    kept = (rng.random(shape) < density).repeat(block, 1)[:, : shape[1]]
    return rng.normal(size=shape) * kept


def product(weights, x, on_left=False):
    g = polyc.Graph()
    operands = g.input("x", x.shape, x.dtype), g.constant(weights)
    g.output(operands[1] @ operands[0] if on_left else operands[0] @ operands[1])
    model = polyc.compile(g)
    return model, next((node for node in model.graph.nodes if node.op == "sparse_matmul"), None)


@pytest.mark.parametrize("density, block, width", [(0.05, 1, 1), (0.1, 4, 4), (0.9, 1, None)])
def test_zeros_are_skipped_where_it_pays(density, block, width):
    weights, x = pruned(density, block), rng.normal(size=(2, 45, 200))
    model, node = product(weights, x)
    assert (node and node.inputs[1].shape[1]) == width
    assert_close(model(x), x @ weights)


def test_one_row_is_summed_in_several_chains():
    weights, x = pruned(0.04), rng.normal(size=200)
    model, node = product(weights, x)
    assert node.attributes["chains"] > 1
    assert_close(model(x), x @ weights)


def test_a_skipped_zero_still_makes_nan_of_infinity():
    weights, x = pruned(0.05), rng.normal(size=(2, 45, 200))
    x[0, 3, 5], x[1, 7, 9], x[1, 7, 10] = np.inf, -np.inf, np.nan
    model, node = product(weights, x)
    assert node is not None
    with np.errstate(invalid="ignore"):
        assert_close(model(x), (x[..., None] * weights).sum(-2))


@pytest.mark.parametrize("kind", ["csr_array", "coo_matrix", "bsr_array"])
def test_a_constant_may_come_from_scipy(kind):
    weights, x = pruned(0.02, shape=(300, 300)), rng.normal(size=(300, 20))
    model, node = product(getattr(needs_module("scipy.sparse"), kind)(weights), x, on_left=True)
    assert node is not None
    assert_close(model(x), weights @ x)


def test_a_sparse_constant_serves_any_operator():
    weights, g = pruned(0.02, shape=(300, 300)), polyc.Graph()
    g.output(g.input("x", (), "float64") + g.constant(needs_module("scipy.sparse").csr_array(weights)))
    assert_close(polyc.compile(g)(1.0), weights + 1)
