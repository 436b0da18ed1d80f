"""A graph rewrite defined outside polyc."""

import numpy as np

import polyc
from polyc import ops


@ops.register
@ops.rewrite("mul", exact=False)
def product_of_exponentials(node):
    """exp(a) · exp(b) = exp(a + b)"""
    a, b = node.inputs
    if a.op == b.op == "exp":
        return ops.exp(a.node.inputs[0] + b.node.inputs[0])


a, b = np.random.default_rng(0).standard_normal((2, 1000))
g = polyc.trace(lambda a, b: np.exp(a) * np.exp(b), a, b)
print(polyc.optimize(g))
np.testing.assert_allclose(polyc.compile(g)(a, b), np.exp(a) * np.exp(b))
