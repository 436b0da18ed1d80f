"""Seeded random graphs, and a way to run a plan without compiling it."""

import numpy as np

import polyc
from polyc import ops
from polyc.graph import shapes
from polyc.graph.evaluation import bind_sizes
from polyc.ir import Var
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret

BATCH = 3


class RandomGraph:
    """Grows a graph by random operators, each on a recent tensor. Values stay moderate, so results are comparable."""

    def __init__(self, seed, steps=10, symbolic=False):
        self.rng = np.random.default_rng(seed)
        self.graph = polyc.Graph()
        self.arguments = []
        shape = [self.pick([1, 2, 3, 4, 4, 6]) for _ in range(self.pick([2, 3, 4, 4]))]
        self.tensors = [self.input(["batch", *shape[1:]] if symbolic else shape)]
        moves = [getattr(self, name) for name in vars(RandomGraph) if name.startswith("add_")]
        while len(self.tensors) <= steps:
            result = self.pick(moves)(self.pick(self.tensors[-2:] * 3 + self.tensors))
            if result is not None and np.prod(self.shape(result)) <= 400 and result.ndim <= 5:
                self.tensors.append(result)
        self.graph.output(self.tensors[-1], *(self.pick(self.tensors) for _ in range(self.pick([0, 0, 1, 2]))))

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def shape(self, x):
        return shapes.resolve(x.extents, {"batch": BATCH})

    def array(self, *shape):
        return self.rng.uniform(-1, 1, shape)

    def input(self, shape):
        x = self.graph.input(f"x{len(self.arguments)}", shape, "float64")
        self.arguments.append(self.array(*self.shape(x)))
        return x

    def operand(self, shape):
        """An earlier tensor, a constant or a new input."""
        earlier = [x for x in self.tensors if x.shape == tuple(shape)]
        if earlier and self.rng.random() < 0.7:
            return self.pick(earlier)
        if all(isinstance(size, int) for size in shape) and self.rng.random() < 0.7:
            return self.graph.constant(self.array(*shape))
        return self.input(shape)

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def add_unary(self, x):
        return self.pick([ops.tanh, ops.relu, ops.gelu, ops.sigmoid, ops.negative, ops.abs, ops.sin])(x)

    def add_arithmetic(self, x):
        return self.pick([lambda: x * 1, lambda: x - 0, lambda: x / 3, lambda: ops.tanh(x) ** 2, lambda: 0.5 * x])()

    def add_binary(self, x):
        shape = [1 if self.rng.random() < 0.3 else size for size in x.shape][self.pick([0, 0, 1]) :]
        combine = self.pick([ops.add, ops.subtract, ops.maximum, lambda a, b: ops.tanh(a) * b])
        return combine(*[x, self.operand(shape)][:: self.pick([1, -1])])

    def add_residual(self, x):
        return x + self.operand(x.shape)

    def add_where(self, x):
        return ops.where(x > 0.123, self.operand(x.shape), x)

    def add_transpose(self, x):
        return x.transpose(self.rng.permutation(x.ndim).tolist())

    def add_reshape(self, x):
        if not x.ndim:
            return x.reshape(1, 1)
        axis, shape = self.axis(x), list(x.extents)
        if x.shape[axis] in (4, 6, 8, 12) and self.rng.random() < 0.6:
            return x.reshape(*shape[:axis], 2, -1, *shape[axis + 1 :])
        return x.reshape(*shape[:axis], -1, *shape[axis + 2 :]) if self.rng.random() < 0.7 else ops.expand_dims(x, axis)

    def add_slice(self, x):
        if x.ndim and self.shape(x)[axis := self.axis(x)] > 1:
            item = self.pick([slice(1, None), slice(-1), slice(None, None, -1), slice(None, None, 2), 1, [1, 0, -1]])
            return x[(slice(None),) * axis + (item,)]

    def add_concat(self, x):
        return ops.concat([x, self.operand(x.shape)], self.axis(x)) if x.ndim else None

    def add_pad(self, x):
        pads = self.rng.integers(0, 2, (x.ndim, 2))
        return ops.pad(x, pads, self.pick(["constant", "constant", "edge", "reflect", "wrap"]), 0.5) if x.ndim else None

    def add_broadcast(self, x):
        return x.broadcast_to([2, *x.shape])

    def add_reduction(self, x):
        axes = tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.4)
        return self.pick([ops.mean, ops.max, ops.sum])(x, axes, keepdims=self.rng.random() < 0.5)

    def add_rows(self, x):
        if x.ndim:
            axis = self.pick([-1, -1, self.axis(x)])
            return self.pick([ops.softmax, lambda x, axis: ops.layer_norm(x, axis=axis, epsilon=0.1)])(x, axis)

    def add_matmul(self, x):
        if x.ndim:
            batch = x.shape[:-2] if self.rng.random() < 0.3 else ()
            return x @ self.operand([*batch, x.shape[-1], self.pick([1, 4, 11])])

    def add_attention(self, x):
        return ops.attention(x, self.operand(x.shape), x, causal=self.rng.random() < 0.5) if x.ndim > 2 else None

    def add_conv(self, x):
        if x.ndim in (3, 4) and all(isinstance(size, int) for size in x.shape[1:]):
            groups, taps = self.pick([1, 1, x.shape[1], 2 - x.shape[1] % 2]), self.pick([1, 3])
            filters = groups * self.pick([1, 2, 4] if groups > 1 else [1, 4, 8])
            w = self.array(filters, x.shape[1] // groups, *[taps] * (x.ndim - 2))
            y = ops.conv(x, w, self.array(filters), groups=groups, pads=taps // 2, strides=self.pick([1, 1, 2]))
            return self.add_batch_norm(y) if self.rng.random() < 0.5 else y

    def add_batch_norm(self, x):
        if x.ndim > 1 and isinstance(x.shape[1], int):
            return ops.batch_norm(x, *self.array(3, x.shape[1]), self.array(x.shape[1]) + 2)

    def add_pool(self, x):
        if x.ndim in (3, 4):
            return self.pick([ops.max_pool, ops.avg_pool])(x, 2, strides=self.pick([1, 2]), pads=1)


def interpreted(plan, arguments):
    """The plan's outputs by the reference interpreter, in an arena that starts as NaN."""
    sizes = bind_sizes(plan.graph, [array.shape for array in arguments])
    arena = plan.arena(sizes)
    memory = np.full(arena.size, 255, np.uint8)
    outputs = [np.empty(shapes.resolve(x.extents, sizes), x.dtype.numpy) for x in plan.graph.outputs]
    stored = {"input": arguments, "output": outputs, "constant": plan.constants}
    stored["arena"] = [memory[offset:] for offset in arena.offsets]
    for launch in plan.launches:
        pairs = list(zip(launch.function.params, launch.operands))
        numbers = {p.name: sizes[plan.sizes[x.number]] for p, x in pairs if isinstance(p, Var)}
        arrays = [
            np.ndarray(shapes.resolve(p.shape, numbers), p.dtype.numpy, stored[x.space][x.number])
            for p, x in pairs[len(numbers) :]
        ]
        interpret(verify(launch.function), [*numbers.values(), *arrays])
    return tuple(outputs)


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def assert_close(actual, expected, tolerance=1e-9):
    for ours, theirs in zip(as_list(actual), as_list(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
