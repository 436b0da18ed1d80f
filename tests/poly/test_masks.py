"""Work under an affine mask is skipped, and NaN and infinity still come out as in NumPy."""

import numpy as np
import pytest

import polyc
from polyc.driver.pipeline import Job
from polyc.poly import sets
from polyc.poly.extraction.arrays.contexts import Context, is_fold, placed
from tests.agreement import assert_same
from tests.poly.test_whole_arrays import compiled_for

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def causal(q, k, v):
    scores = np.where(np.tri(q.shape[-2], k.shape[-2], dtype=bool), q @ k.mT * 0.5, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v


def banded_in_place(q, k, v):
    """The first rows are masked whole."""
    i, j = np.arange(len(q))[:, None], np.arange(len(k))
    s = np.where((i - 9 < j) & (j < i - 1), q @ k.T, -np.inf)
    s -= s.max(-1, keepdims=True)
    np.exp(s, out=s)
    s /= s.sum(-1, keepdims=True)
    return s @ v


def finite_fill(q, k, v):
    s = np.where(np.tril(np.ones((len(q), len(k)))) == 0, -2.0, q @ k.T)
    p = np.exp(s - s.max(-1, keepdims=True))
    return p @ v / p.sum(-1, keepdims=True)


def triangular(q, k, v):
    return np.triu(q @ k.T, 2) @ v


def weights_too(q, k, v):
    s = np.tril(q @ k.T)
    return s @ v, s.T @ q, s + 1


def diagonal(q, k, v):
    return np.diagonal(q @ k.T).copy()


def operands(rows, columns, dtype=np.float64, batch=()):
    rng = np.random.default_rng(0)
    shapes = (rows, 5), (columns, 5), (columns, 11)
    return [rng.uniform(-2, 2, (*batch, *shape)).astype(dtype) for shape in shapes]


def with_each_oddity(arrays):
    yield arrays
    for position, array in enumerate(arrays):
        for value in np.nan, np.inf, -np.inf:
            for rows in [0], [array.shape[-2] // 2], [-1], [1, -2]:
                odd = array.copy()
                odd[..., rows, 2] = value
                yield [*arrays[:position], odd, *arrays[position + 1 :]]


def in_source_order(function, *arguments, **options):
    return polyc.program(function, *arguments, **options).schedule().compile()


def reduced_terms(function, *arguments, **options):
    return most_terms(polyc.program(function, *arguments, **options))


def most_terms(program):
    """The most terms that any reduction has, at constant sizes."""
    normal = Job(program.translation.function).output("normalize")
    folds = (where for node, where in placed(normal.body, Context(sets.UNIVERSE, {})) if is_fold(node, where))
    return max(sets.as_set(where.points, where.counters).count_val().to_python() for where in folds)


@pytest.mark.parametrize(
    "function, bits, arrays",
    [
        (causal, 256, operands(37, 41, np.float32, batch=(2, 1))),
        (banded_in_place, None, operands(43, 35)),
        (finite_fill, None, operands(35, 35)),
        (weights_too, None, operands(33, 39)),
        (diagonal, 512, operands(33, 39)),
    ],
)
def test_nan_and_infinity_keep_their_meaning(function, bits, arrays):
    kernel = compiled_for(bits, function, *arrays) if bits else in_source_order(function, *arrays)
    for each in with_each_oddity(arrays):
        assert_same(kernel(*each), function(*each))


def test_other_sizes_may_mask_all_or_nothing():
    kernel = in_source_order(triangular, *operands(50, 60), symbolic=True)
    for sizes in (9, 2), (2, 17), (13, 13):
        for each in with_each_oddity(operands(*sizes)):
            assert_same(kernel(*each), triangular(*each))
    for sizes in (0, 4), (4, 0):
        assert_same(kernel(*operands(*sizes)), triangular(*operands(*sizes)))


def test_integers_need_no_care():
    arrays = operands(35, 37, np.int32)
    assert_same(in_source_order(triangular, *arrays)(*arrays), triangular(*arrays))


@pytest.mark.parametrize(
    "function, terms",
    [
        (causal, 11 * 40 * 41 // 2),
        (banded_in_place, 11 * (38 * 7 - 21)),
        (triangular, 11 * 38 * 39 // 2),
        (diagonal, 5 * 40),
    ],
)
def test_masked_terms_are_skipped(function, terms):
    assert reduced_terms(function, *operands(40, 40)) == terms


def test_a_strict_sum_keeps_all_its_terms():
    assert reduced_terms(triangular, *operands(40, 40), strict=True) == 11 * 40 * 40


def test_a_thin_mask_is_left_alone():
    def without_diagonal(q, k, v):
        return np.where(np.eye(len(q), dtype=bool), 0, q @ k.T) @ v

    assert reduced_terms(without_diagonal, *operands(40, 40)) == 11 * 40 * 40


def test_an_index_error_under_the_mask_is_raised():
    def gathered(q, k, index):
        return np.tril((q @ k.T)[:, index]).sum(1)

    q, k, _ = operands(40, 40)
    with pytest.raises(IndexError):
        polyc.jit(gathered)(q[:35], k, np.arange(1, 41))


BAND = np.triu(np.tri(260, 270, 3, dtype=bool), -50)


@pytest.mark.parametrize("mask, is_band", [(BAND, True), (~np.tri(260, 270, dtype=bool), True), (BAND[::-1], False)])
def test_a_graph_skips_the_work_under_a_constant_band(mask, is_band):
    def masked(q, k):
        return np.where(mask, q @ k.T, 0)

    q, k, _ = operands(260, 270)
    model = polyc.compile(polyc.trace(masked, q, k))
    (kernel,) = model.kernels
    assert (most_terms(kernel.program) < 0.6 * 260 * 270 * 5) == is_band
    assert_same(model(q, k), masked(q, k))
