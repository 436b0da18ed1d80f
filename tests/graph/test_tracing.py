"""Traced NumPy functions mean what NumPy makes them mean."""

import operator
import pickle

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
    lambda a, b: (np.concatenate(a), np.take(B, a.argmax(0), 1), np.full((2, 4), b[0]), np.array([a[0], b[1]])),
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
        (lambda a: np.linalg.svd(a), "np.linalg.svd cannot be traced"),
        (lambda a: np.sum(a, where=a > 0), "these arguments"),
        (lambda a: a[a > 0], "integers"),
        (lambda a: np.nonzero(a), "depends on the data"),
        (lambda a: np.linspace(0, 1, a.argmax()), "depends on the data"),
        (lambda a: (a + 1).sort(), "in place"),
        (lambda a: np.sum(a, 0, None, a[0] + 1), "in place"),
        (lambda a: np.asarray(a).__iadd__(1), "in place"),
        (lambda a: np.ascontiguousarray(a.T * 2).__iadd__(1), "in place"),
        (lambda a: a * 1j, "complex"),
        (writes_to_argument, "in place"),
        (writes_under_a_view, "in place"),
        (writes_to_array, "assignment"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(function, words):
    with pytest.raises(polyc.UnsupportedError, match=words) as caught:
        polyc.trace(function, A)
    assert caught.value.line == function.__code__.co_firstlineno + (function.__name__ != "<lambda>")


def test_functions_without_an_operator_are_compiled_as_loops():
    def function(a, b):
        square = a @ a.T + np.eye(3, dtype=a.dtype)
        counts, edges = np.histogram(a, 3, (0, 1), weights=b)
        rolled = np.diff(np.roll(a, 1, 1)) * np.diagonal(b)[:, None]
        return np.linalg.solve(square, b) * 2, counts, edges, np.maximum.accumulate(a, 1), rolled, a.max(initial=0.5)

    graph = pickle.loads(pickle.dumps(polyc.trace(function, A, B)))
    assert [node.op for node in graph.nodes].count("call") == 4
    assert_close(polyc.compile(graph)(B, A), function(B, A), 1e-5)


def test_calls_that_differ_in_the_type_of_a_constant_are_not_merged():
    def function(a):
        return np.array([a[0], 1]), np.array([a[0], 1.0]), np.array([a[0], True])

    flags = np.array([True, False])
    assert_close(polyc.optimize(polyc.trace(function, flags)).evaluate(flags), function(flags))


def as_doubles(a):
    return np.asarray(a, "float64")


def test_a_helper_may_make_an_array_of_a_traced_one():
    assert_close(polyc.trace(lambda a: as_doubles(a) + 1, A).evaluate(B), as_doubles(B) + 1)


@pytest.mark.parametrize("function", [lambda a, n: a[:n], lambda a, n: a.reshape(n, -1), lambda a, n: np.tile(a, n)])
def test_an_integer_that_shapes_the_graph_is_fixed(function):
    assert_close(polyc.trace(function, A, 2).evaluate(B), function(B, 2))


def test_a_shift_or_a_diagonal_stays_an_input():
    def function(a, n):
        return np.roll(a, n), np.roll(a, (n, 1), (0, 1)), np.tril(a, n), np.triu(a, n)

    graph = polyc.trace(function, A, 1)
    for n in (-5, -1, 0, 2):
        assert_close(graph.evaluate(B, n), function(B, n))


def test_scalars_and_arrays_are_told_apart_as_in_numpy():
    def function(a, s, z, n):
        t = a.sum()
        values = [a, s, z, n, n + 1, n > 1, n / 3, t, z + 1, a[0, 0], a[0, 0, ...], z[()], z.copy(), t.copy(), t.T]
        values += [np.asarray(t), np.where(t, t, t), np.squeeze(a[:1, :1]), np.squeeze(t), t.astype(int), np.copy(t)]
        values += [z.astype(int), z.reshape(()), np.zeros_like(t), np.tensordot(a, a), a[0] @ a[0], np.take(a, 0)]
        return np.array([[np.isscalar(x), *(isinstance(x, k) for k in (np.ndarray, int, float))] for x in values])

    args = A, np.float32(2), np.array(3.0), 4
    np.testing.assert_array_equal(polyc.trace(function, *args).evaluate(*args), function(*args))


def test_an_augmented_assignment_to_a_scalar_leaves_its_other_names_alone():
    def function(a):
        total = before = a.sum()
        total += np.float64(1)
        return total, before

    assert_close(polyc.trace(function, A).evaluate(B), function(B), 1e-6)


def test_a_python_int_is_compared_and_divided_by_its_exact_value():
    def function(n, m, x):
        tests = (operator.eq, operator.lt, operator.ge)
        return *(test(n, x) for test in tests), x < n, n > 2.0**53, x == 2**53 + 1, n / m, n / 3, n / 4

    model = polyc.compile(polyc.trace(function, 1, 1, 1.0))
    for n in (5, 2**53, 2**53 + 1, -(2**53) - 1, 3 * (2**53 + 1), 2**63 - 1):
        for m, x in ((3, float(n)), (2**53 + 1, np.nan)):
            assert [result.item() for result in model(n, m, x)] == list(function(n, m, x))
    with pytest.raises(ZeroDivisionError):
        model(1, 0, 1.0)
