"""Things to draw, and a way to read back what was drawn."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest

import polyc
from polyc import ops

HOSTILE = """</script><script>window.hacked=1</script><!-- "q" 'r' &amp; $x^$"""


def seidel(steps, A):
    for t in range(steps):
        for i in range(1, A.shape[0] - 1):
            A[i] = (A[i - 1] + A[i] + A[i + 1]) / 3


def matmul(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def lu(A):
    for k in range(len(A)):
        for i in range(k + 1, len(A)):
            A[i, k] /= A[k, k]
            for j in range(k + 1, len(A)):
                A[i, j] -= A[i, k] * A[k, j]


def backwards(A, B):
    for i in range(len(A) - 1, 1, -2):
        for j in range(i // 2, len(A)):
            if (i + j) % 3 != 0:
                B[j] = B[j] * 0.5 + A[i - 2]


def quoted(A):
    for i in range(1, len(A)):
        A[i] = A[i - 1] + 1  # </script><script>window.hacked=1</script><!-- "q" 'r' &amp; $x^$


def program(function, *shapes, **options):
    """A number stands for itself, and a tuple for an array of that shape."""
    return polyc.program(function, *(np.zeros(s) if isinstance(s, tuple) else s for s in shapes), **options)


def time_tiled(steps=8, length=12, tile=4):
    return program(seidel, steps, (length,)).schedule().skew("i", by="t").tile({"t": tile, "i": tile})


def refused(step):
    with pytest.raises(polyc.IllegalScheduleError) as caught:
        step()
    return caught.value


def perceptron(name="x", batch=4):
    graph, rng = polyc.Graph(name), np.random.default_rng(0)
    x = graph.input(name, (batch, 16))
    with graph.named(f"{name} layer"):
        for width in (32, 24, 8):
            x = ops.relu(x.T.T @ graph.constant(rng.standard_normal((x.shape[1], width), np.float32)))
    graph.output(x, name=name)
    return graph


def residual_network(blocks=(3, 4, 6, 3), width=4, side=32):
    """By default the layers of ResNet-50, with few channels."""
    graph, rng = polyc.Graph("resnet"), np.random.default_rng(0)

    def layer(x, channels, kernel, stride=1):
        weights = graph.constant(rng.standard_normal((channels, x.shape[1], kernel, kernel), np.float32))
        statistics = (graph.constant(rng.random(channels, np.float32) + 0.5) for _ in range(4))
        return ops.batch_norm(ops.conv(x, weights, strides=stride, pads=kernel // 2), *statistics)

    x = ops.max_pool(ops.relu(layer(graph.input("image", (1, 3, side, side)), width, 7, 2)), 3, strides=2, pads=1)
    for stage, count in enumerate(blocks):
        for block in range(count):
            channels, stride = width << stage, 2 if stage and not block else 1
            y = ops.relu(layer(ops.relu(layer(x, channels, 1)), channels, 3, stride))
            x = ops.relu(layer(y, 4 * channels, 1) + (x if block else layer(x, 4 * channels, 1, stride)))
    graph.output(ops.mean(x, axis=(2, 3)) @ graph.constant(rng.standard_normal((x.shape[1], 10), np.float32)), name="y")
    return graph


class Page(HTMLParser):
    """The `tags` of some HTML with their attributes, its `text`, and the data of its iteration `spaces`."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.spaces = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.spaces += [json.loads(value) for name, value in attributes if name == "data-space"]

    def handle_data(self, data):
        self.text += "" if self.lasttag in ("script", "style") else data


def drawn(subject, view="space", **options):
    """The data that the page draws from, with `instances` added: each a statement's name and its counters."""
    (space,) = Page(polyc.draw(subject, view, **options).to_html()).spaces
    return {**space, "instances": [(s["name"], *point) for s in space["statements"] for point in s["points"]]}
