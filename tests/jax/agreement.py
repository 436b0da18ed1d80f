"""Comparing a graph and its model with `jax.jit`."""

import numpy as np

import polyc
from tests.needs import needs_module

jax = needs_module("jax")
jnp, lax = jax.numpy, jax.lax


def assert_agrees(found, expected, tolerance=1e-4):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for number, (ours, theirs) in enumerate(zip(jax.tree.leaves(found), jax.tree.leaves(expected))):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if jax.dtypes.issubdtype(theirs.dtype, jax.dtypes.prng_key):
            ours, theirs = jax.random.key_data(ours), jax.random.key_data(theirs)
        if tolerance and theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10, err_msg=f"leaf {number}")
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=f"leaf {number}")


def check(function, *args, tolerance=1e-4, compiled=True):
    """Returns the model, if it is compiled."""
    graph, expected = polyc.from_jax(function, *args), jax.jit(function)(*args)
    assert_agrees(graph.evaluate(*args), expected, tolerance)
    if compiled:
        model = polyc.compile(graph)
        assert_agrees(model(*args), expected, tolerance)
        return model
