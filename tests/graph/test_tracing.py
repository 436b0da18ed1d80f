"""Traced NumPy functions mean what NumPy makes them mean."""

import numpy as np
import pytest

import polyc
from tests.graph.random_graphs import assert_close

A, B = np.random.default_rng(0).uniform(0.1, 1, (2, 3, 4)).astype("float32")


def updates(a, b):
    c = a * 2
    alias = c
    c += b
    c[c > 2] = 0
    return alias


FUNCTIONS = [
    lambda a, b: (a @ b.T, a.dot(b[0]), np.outer(a, b[0]), np.tensordot(a, b), np.dot(a.T, b[None])),
    lambda a, b: (a.sum(), a.mean(0), np.max(a, axis=(0, 1), keepdims=True), a.var(1, ddof=1), np.std(b), a.prod(-1)),
    lambda a, b: ((a > b).sum(0), (a > b).any(1), np.add.reduce(a), np.linalg.norm(a, axis=1), a.sum(dtype="float64")),
    lambda a, b: (np.where(a > 0.5, a, 0), np.clip(a, 0.3, b), a.clip(max=0.5), np.sign(a - b), np.round(a * 9)),
    lambda a, b: (a[1], a[::-1, None, 1:3], a[..., -1], a[[2, 0]], a[:, np.array([[1], [3]])], np.take(a, [5, 7])),
    lambda a, b: (np.concatenate([a, b], 1), np.stack([a, B], -1), np.vstack([a, b[0]]), *np.split(a, 2, 1)),
    lambda a, b: (np.tile(a, (2, 1, 2)), np.repeat(a, 2, 0), np.pad(a, ((1, 2), (0, 5)), "reflect"), np.flip(a)),
    lambda a, b: (np.tril(a, 1), np.triu(a), np.moveaxis(a[None], 0, -1).squeeze(), a.reshape(2, -1).flatten()),
    lambda a, b: (B @ a.T, 2**a, a // b, a % b, np.arctan2(a, b), np.zeros_like(a, int), (a * 9).astype(int) << 2),
    lambda a, b: (sum(row for row in a) / len(a), np.ones(a.shape[1], a.dtype) - b, np.isfinite(a) & ~np.isnan(b)),
    lambda a, b: (np.einsum("ik,jk->ji", a, b), a.argmax(), np.argmin(a, 0), (a > b).cumsum(1), np.cumprod(a)),
    updates,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_graph_agrees_with_numpy(function):
    assert_close(polyc.trace(function, A, B).evaluate(B, A), function(B, A), 1e-5)


def test_a_python_number_is_an_input_that_takes_the_type_beside_it():
    g = polyc.trace(lambda a, rate, count: a * (1 - rate) + count, A, 0.5, 2)
    assert_close(g.evaluate(A, 0.25, 3), A * 0.75 + 3)


def test_an_integer_whose_value_is_needed_is_fixed():
    assert_close(polyc.trace(lambda a, axis: a.sum(axis), A, 1).evaluate(A), A.sum(1), 1e-6)


@pytest.mark.parametrize("function", [np.max, np.amin, np.argmax, np.minimum.reduce, lambda a: a.max(axis=(0, 1))])
def test_an_extreme_of_no_elements_is_an_error(function):
    with pytest.raises(ValueError, match="no elements"):
        polyc.trace(lambda a: function(a), np.zeros((0, 3)))


def writes_to_argument(a):
    a += 1


def writes_under_a_view(a):
    view = (b := a + 1).T; b *= 2  # fmt: skip  # noqa: E702
    return view


def writes_to_array(a):
    np.zeros((3, 4))[:] = a


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda a: a if a.sum() > 0 else -a, "a branch"),
        (lambda a: float(a[0, 0]), "Python number"),
        (lambda a: np.linalg.svd(a), "np.svd cannot be traced"),
        (lambda a: np.sum(a, where=a > 0), "these arguments"),
        (lambda a: a[a > 0], "integers"),
        (writes_to_argument, "in place"),
        (writes_under_a_view, "in place"),
        (writes_to_array, "assignment"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(function, words):
    with pytest.raises(polyc.UnsupportedError, match=words) as caught:
        polyc.trace(function, A)
    assert caught.value.line == function.__code__.co_firstlineno + (function.__name__ != "<lambda>")
