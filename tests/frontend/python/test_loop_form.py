"""The loops that the front end emits: which temporaries stay, and what the scheduler gets to see."""

import numpy as np
import pytest

from polyc.call.translating import translate_call
from polyc.ir import Allocate, Block, Check, FloatMode, For, Guard, Let, Op, Select, Store
from polyc.ir.printer import to_text
from polyc.ir.traversal import walk
from tests.agreement import define


def translated(source, symbolic=False, mode=FloatMode.DEFAULT):
    """The body's arguments are matrices A, B, C, vectors x, y, an int n and a float a."""
    function = define("def f(A, B, C, x, y, n, a):\n    " + source.strip().replace("\n", "\n    "))
    args = (*np.ones((3, 9, 9)), *np.ones((2, 9)), 9, 0.5)
    return translate_call(function, [np.array(x) if np.ndim(x) else x for x in args], symbolic=symbolic, mode=mode)


def nodes(translation, kind):
    return [node for node in walk(translation.function.body) if isinstance(node, kind)]


def temporaries(translation):
    return [len(node.buffer.shape) for node in nodes(translation, Allocate) if node.buffer.shape]


def lines(translation):
    return [line.strip() for line in to_text(translation.function.body).splitlines()]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "B[1:-1] = (A[:-2] + A[2:]) / 2 - B[1:-1]",
        "t = A * 2 + 1\nu = t * t\nB[:] = u - C",
        "for i in range(1, n):\n    A[i] = A[i - 1] * 2",
        "for i in range(n):\n    for j in range(i):\n        A[i, :j] -= A[i, j] * A[j, :j]",
        "x[:-1] = x[1:] + x[:-1]",
        "x[:-1:2] = x[1::2] * a",
        "for t in range(n):\n    A[(t + 1) % 2, 1:] = A[t % 2, :-1]",
        "C[:] = a * A @ B + a * C",
        "C[:] = np.sum(A[:, :, None] * B, axis=1)",
        "return A @ x + B @ y",
        "A[A < 0] = A[A < 0] ** 2",
        "y[0] = x[x > 0].mean()",
        "old = A.copy()\nB[1:] = old[:-1]",
        "t = np.empty_like(A)\nt[:] = A + 1\nB[:] = t * 2",
        "unused = np.exp(A) @ B",
    ],
)
def test_needs_no_temporary_and_no_check(source, symbolic):
    translation = translated(source, symbolic)
    assert not temporaries(translation)
    assert not nodes(translation, Guard | Check | Let)


@pytest.mark.parametrize(
    "source, ranks",
    [
        ("x[1:] = x[:-1] * 2 + x[:-1] * a + 1", [1]),
        ("A[:] = np.minimum(A, A[0] + A[1])", [1]),
        ("A[:] = A @ B", [2]),
        ("B[:] = np.exp(x) * A", [1]),
        ("t = np.exp(A)\nB[1:] = t[1:] - t[:-1]", [2]),
        ("t = A + 1\nA[0] = 0\nB[:] = t * 2 + C", [2]),
        ("t = x * y + a\nfor i in range(n):\n    A[i] = t", [1]),
    ],
)
def test_keeps_the_one_temporary_that_is_needed(source, ranks):
    assert temporaries(translated(source)) == ranks


def test_scalar_code_has_one_store_for_each_assignment():
    translation = translated("""
for i in range(n):
    total = 0.0
    row = n - 1 - i
    y[i] = a
    for j in range(n):
        term = A[row, j] * x[j]
        total += term
    if total > 0:
        sign = x[i]
    else:
        sign = -1.0
    y[i] = sign
""")
    assert [store.location.line for store in nodes(translation, Store)] == [3, 5, 7, 8, 10, 12, 13]
    assert [loop.label for loop in nodes(translation, For)] == ["i", "j"]
    assert not nodes(translation, Guard | Select)


def test_triangular_slices_are_the_loops_that_one_would_write():
    assert lines(translated("for i in range(n):\n    x[i] -= A[i, i + 1 :] @ x[i + 1 :]")) == [
        "for i in range(9):",
        "for ax0 in range(i + 1, 9):",
        "x[i] -= A[i, ax0] * x[ax0]",
    ]


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_reshape_leaves_no_division(symbolic):
    translation = translated("return A.T.flatten() + B.ravel(), np.repeat(x, n), C.reshape(-1).sum()", symbolic)
    assert not [op for op in nodes(translation, Op) if op.name in ("floordiv", "mod")]


def test_a_strict_sum_is_finished_before_it_is_added():
    translation = translated("x[0] -= y @ y", mode=FloatMode.STRICT)
    assert [store.buffer.name for store in nodes(translation, Store)] == ["tmp", "tmp", "x"]


@pytest.mark.parametrize("symbolic", [False, True])
def test_swapped_buffers_stay_affine(symbolic):
    translation = translated("for t in range(n):\n    y[1:] = x[:-1]\n    x, y = y, x", symbolic)
    assert nodes(translation, For)[0].step == 2
    assert [store.buffer.name for store in nodes(translation, Store)] == ["y", "x"]
    assert not nodes(translation, Allocate | Select)


def test_a_while_loop_that_counts_is_a_for_loop():
    assert lines(translated("i = 1\nwhile i < len(x) - 1:\n    x[i] = y[i + 1]\n    i += 2")) == [
        "for i in range(1, 8, 2):",
        "x[i] = y[i + 1]",
    ]


def test_continue_and_return_become_branches_where_they_can():
    source = "if a < 0:\n    return\nfor i in range(n):\n    if i % 2:\n        continue\n    x[i] = 0"
    assert not nodes(translated(source), Block)


def test_only_integers_that_shape_the_code_are_fixed():
    assert translated("x[:n] = 0").arguments[5].fixed
    assert not translated("x[:] = n").arguments[5].fixed
    assert not translated("x[:n] = 0", symbolic=True).arguments[5].fixed


def test_symbolic_slices_rest_on_assumptions_and_not_on_clamps():
    translation = translated("B[1 : n - 1] = A[2:n] + A[: n - 2]", symbolic=True)
    assert translation.function.assumptions
    assert not [op for op in nodes(translation, Op) if op.name in ("min", "max")]


def test_chains_of_reuse_do_not_grow_exponentially():
    source = "t, k = A, n\n" + "t = t * t + t\nk = k * k + k\n" * 60 + "B[:] = t + k"
    assert len(list(walk(translated(source).function.body))) < 3000


def test_translation_is_repeatable():
    source = "p, q, r = 0, 0.0, x\nfor i in range(n):\n    p, q, r = p + 1, q + y[i], r + y\nreturn p, q, r"
    assert lines(translated(source)) == lines(translated(source))
