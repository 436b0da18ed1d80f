"""Operators defined outside polyc: one by an index expression, and one by loops."""

import numpy as np

import polyc
from polyc import ops


@ops.index_operator
def rotate_half(x):
    """Part of a rotary position embedding: (a, b) becomes (-b, a)."""
    half = x.shape[1] // 2
    return x.shape, lambda i, j: ops.where(j < half, -1, 1).astype("float32") * x[i, (j + half) % x.shape[1]]


@ops.loop_operator(shape=lambda x: x)
def moving_average(x, out):
    out[0] = x[0]
    for t in range(1, x.shape[0]):
        for j in range(x.shape[1]):
            out[t, j] = 0.9 * out[t - 1, j] + 0.1 * x[t, j]


g = polyc.Graph()
x = g.input("x", ("steps", 64), "float32")
g.output(moving_average(ops.tanh(rotate_half(x) + x)))
print(g)

model = polyc.compile(g)
data = np.random.default_rng(0).standard_normal((100, 64), np.float32)
np.testing.assert_allclose(model(data), g.evaluate(data), atol=1e-5)
print([kernel.nodes for kernel in model.kernels])
