"""What may be passed, and what is refused before anything is written."""

import array
from fractions import Fraction

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import polyc
from tests.driver.support import natively


@polyc.jit
def accumulate(x, y):
    for i in range(1, len(y)):
        y[i] = y[i - 1] + x[i - 1]


@polyc.jit
def add_transposed(a, b):
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            b[i, j] += a[j, i]


def unaligned(values):
    result = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    result[...] = values
    assert not result.flags.aligned
    return result


def field(values):
    records = np.zeros(values.shape, [("value", values.dtype), ("tag", "u1")])
    records["value"] = values
    return records["value"]


LAYOUTS = {
    "C": np.copy,
    "Fortran": np.asfortranarray,
    "rows": lambda a: np.hstack([a, a])[:, : a.shape[1]],
    "every other": lambda a: np.repeat(a, 2, 1)[:, ::2],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "record field": field,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(layout):
    a, b = np.random.default_rng(0).random((2, 6, 6))
    for _ in range(3):
        target = layout(b)
        add_transposed(layout(a), target)
        np.testing.assert_array_equal(target, b + a.T)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:8], a[8:16]),
        lambda a: (a[:8], a[:8]),
        lambda a: (a[1:9], a[:8]),
        lambda a: (a[:8], a[3:11]),
        lambda a: (a[7::-1], a[:8]),
        lambda a: (a[0:16:2], a[1:16:2]),
        lambda a: (a[1:17:2], a[3:19:2]),
        lambda a: (a[:0], a[:0]),
        lambda a: (np.broadcast_to(a[2:3], 8), a[:8]),
    ],
)
def test_overlapping_views_mean_what_they_do_in_python(views):
    for _ in range(3):
        ours, theirs = np.arange(20.0), np.arange(20.0)
        accumulate(*views(ours))
        accumulate.py_func(*views(theirs))
        np.testing.assert_array_equal(ours, theirs)


def test_arrays_that_are_only_read_may_overlap_without_a_new_kernel():
    dot = polyc.jit(lambda x, y: (x * y).sum())
    x = np.arange(9.0)
    assert dot.kernel(x[1:], x[:-1]) is dot.kernel(x[1:], np.ones(8))
    assert dot(x[1:], x[:-1]) == x[1:] @ x[:-1]


def test_a_general_kernel_does_not_capture_later_plain_calls():
    fresh, x = polyc.jit(accumulate.py_func), np.ones(16)
    general = fresh.kernel(x[:8], x[4:12]), fresh.kernel(x[::2], np.ones(8))
    assert fresh.kernel(x[:8], x[8:]) not in general


def test_a_read_only_array_may_be_read_but_not_written():
    frozen, y = np.ones(8), np.zeros(8)
    frozen.flags.writeable = False
    accumulate(frozen, y)
    natively(accumulate, frozen, y)
    with pytest.raises(ValueError, match="y is read-only"):
        accumulate(y, frozen)
    assert frozen.tolist() == [1] * 8


def test_an_array_that_overlaps_itself_is_not_written():
    add_transposed(np.ones((6, 6)), np.ones((6, 12))[:, :6])
    with pytest.raises(polyc.UnsupportedError, match="overlap one another"):
        add_transposed(np.ones((6, 6)), as_strided(np.zeros(11), (6, 6), (8, 8)))


def test_unaligned_arrays_that_overlap_are_refused():
    x = unaligned(np.ones(9))
    with pytest.raises(polyc.UnsupportedError, match="not aligned"):
        accumulate(x[1:], x[:8])


def test_memory_mapped_files(tmp_path):
    mapped = np.memmap(tmp_path / "y", np.float64, "w+", shape=8)
    accumulate(np.ones(8), mapped)
    mapped.flush()
    assert np.fromfile(tmp_path / "y").tolist() == list(range(8))
    with pytest.raises(ValueError, match="read-only"):
        accumulate(np.ones(8), np.memmap(tmp_path / "y", np.float64, "r"))


class Tensor:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def test_buffer_and_dlpack_objects():
    for _ in range(2):
        y = array.array("d", [0] * 8)
        accumulate(Tensor(np.ones(8)), y)
        assert y.tolist() == list(range(8))
        accumulate(memoryview(np.full(8, 2.0)), memoryview(y))
        assert y.tolist() == list(range(0, 16, 2))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: np.ones(8, np.dtype(float).newbyteorder()), "byte order"),
        (lambda: np.ones(8, object), "dtype object"),
        (lambda: np.ones(8, "M8[s]"), "dtype datetime64"),
        (lambda: np.ones(8, "U2,U2"), "dtype"),
        (lambda: np.ones(8, "U2"), "dtype <U2"),
        (lambda: np.timedelta64(1, "s"), "dtype timedelta64"),
        (lambda: np.ma.masked_array(np.ones(8)), "MaskedArray"),
        (lambda: np.matrix(np.ones(8)), "matrix"),
        (lambda: [1.0, np.ones(2)], "holds both"),
        (lambda: Fraction(1, 2), "Fraction"),
    ],
)
def test_other_values_are_refused_by_name(make, cause):
    accumulate(np.ones(8), np.ones(8))
    with pytest.raises(polyc.UnsupportedError, match=f"x .*{cause}"):
        accumulate(make(), np.ones(8))


def test_keywords_defaults_and_star_arguments():
    @polyc.jit
    def affine(x, /, scale=2.0, *terms, shift=0.5):
        for term in terms:
            x += term
        return x * scale + shift

    calls = [
        ((1.0,), {}),
        ((1.0, 3.0), {}),
        ((1.0,), {"scale": 3.0, "shift": 7.0}),
        ((1.0,), {"shift": 3.0, "scale": 7.0}),
        ((1.0, 3.0, 4.0, 5.0), {"shift": 1.0}),
    ]
    for args, kwargs in calls * 3:
        assert affine(*args, **kwargs) == affine.py_func(*args, **kwargs)
    assert natively(affine, 2.0, shift=3.0, scale=7.0) == 17
    assert affine.kernel(1.0)(1.0, shift=2.0) == 4
    affine.py_func.__defaults__ = (10.0,)
    assert affine(1.0) == 10.5
    affine.py_func.__kwdefaults__["shift"] = 0.0
    assert affine(1.0) == 10
    for args, kwargs in [((), {}), ((1.0,), {"size": 1}), ((1.0, 2.0), {"scale": 1.0})]:
        with pytest.raises(TypeError, match="affine"):
            affine(*args, **kwargs)


def test_a_python_int_past_64_bits_is_refused():
    following = polyc.jit(lambda n: n + 1)
    assert [following(n) for n in (1, -(2**63), 2**63 - 2)] == [2, 1 - 2**63, 2**63 - 1]
    with pytest.raises(OverflowError, match="64 bits"):
        following(2**63)


@pytest.mark.parametrize(
    "args, error, cause",
    [
        ((np.ones(9), np.ones(8)), polyc.ShapeError, r"x of shape \(8,\), not \(9,\)"),
        ((np.ones((8, 1)), np.ones(8)), polyc.ShapeError, "1 axes, not 2"),
        ((np.ones(8, np.int64), np.ones(8)), polyc.UnsupportedError, "float64, not an array of int64"),
        ((1.0, np.ones(8)), polyc.UnsupportedError, "not a Python float"),
        ((np.ones(16)[::2], np.ones(8)), polyc.UnsupportedError, "C order"),
        ((np.ones(8),) * 2, polyc.UnsupportedError, "overlap"),
        ((np.ones(8),), TypeError, "missing"),
    ],
)
def test_a_kernel_refuses_what_it_was_not_built_for(args, error, cause):
    kernel = polyc.jit(accumulate.py_func).kernel(np.ones(8), np.ones(8))
    kernel(np.ones(8), np.ones(8))
    with pytest.raises(error, match=cause):
        kernel(*args)
    assert (args[-1] == 1).all()


def test_bad_options():
    with pytest.raises(ValueError, match="threads"):
        polyc.jit(accumulate.py_func, threads=0)
    with pytest.raises(polyc.UnsupportedError, match="def or lambda"):
        polyc.jit(np.add)


def test_an_index_past_two_to_the_31():
    @polyc.jit
    def mark_end(a):
        for j in range(a.shape[1] - 3, a.shape[1]):
            a[-1, j] = 7

    huge = np.zeros((2**16 + 1, 2**15), np.uint8)  # only the last page is ever touched
    mark_end(huge)
    assert huge[-1, -4:].tolist() == [0, 7, 7, 7]
