"""Products of several arrays are made in the cheapest order, where the program leaves the order open."""

import numpy as np
import pytest

import polyc
from polyc.graph.contraction_order import contract_in_order
from tests.poly.harness import loops_of, random_arrays


def order_of(equation, **sizes):
    inputs, output = equation.split("->")

    def bracket(terms, kept):
        return f"({' '.join(text for text, _ in terms)})", kept

    return contract_in_order([(x, list(x)) for x in inputs.split(",")], list(output), sizes, bracket)[0]


def test_the_order_follows_the_sizes():
    assert order_of("ij,jk,kl->il", i=100, j=2, k=100, l=100) == "(ij (jk kl))"
    assert order_of("ij,jk,kl->il", i=100, j=100, k=2, l=100) == "((ij jk) kl)"
    assert order_of("ia,jb,ij->ab", i=50, j=50, a=9, b=50) == "((ia ij) jb)"


def test_one_nest_stays_where_partial_products_gain_nothing_or_are_too_large():
    assert order_of("i,i,i->", i=100) == "(i i i)"
    assert order_of("ia,ib,ic->abc", i=1000, a=20, b=20, c=20) == "(ia ib ic)"


def test_a_long_chain_is_ordered_too():
    letters = "abcdefghijklmnopqrstu"
    equation = ",".join(letters[n : n + 2] for n in range(20)) + ",u->a"
    assert order_of(equation, **dict.fromkeys(letters, 30)).endswith("(tu u" + ")" * 20)


def change_of_basis(u, a, v):
    return np.einsum("ia,ij,jb->ab", u, a, v, optimize=True)


def in_one_nest(u, a, v):
    return np.einsum("ia,ij,jb->ab", u, a, v)


def chain(u, a, v):
    return np.linalg.multi_dot([u.T, a, v])


def core(x, a, b, c):
    return np.einsum("ijk,ia,jb,kc->abc", x, a, b, c, optimize="greedy")


def trace_with_weights(x, a, w):
    return np.einsum("...ii,ij,j->...", x, a, w, optimize=["einsum_path", (1, 2), (0, 1)])


def test_only_an_open_order_is_changed():
    def depth(function, **options):
        program = polyc.program(function, *random_arrays((30, 20), (30, 31), (31, 21))(), **options)
        return max(len(loops.split()) for loops in loops_of(program.schedule()).values())

    assert depth(change_of_basis) == depth(chain) == depth(in_one_nest, fastmath=True) == 3
    assert depth(in_one_nest) == 4


@pytest.mark.parametrize(
    "function, shapes, dtypes",
    [
        (change_of_basis, [(7, 5), (7, 9), (9, 3)], "ddd"),
        (change_of_basis, [(7, 5), (7, 0), (0, 3)], "fff"),
        (change_of_basis, [(7, 5), (7, 9), (9, 3)], "DdF"),
        (chain, [(7, 5), (7, 9), (9,)], "qqq"),
        (core, [(5, 6, 7), (5, 2), (6, 3), (7, 4)], "dddd"),
        (trace_with_weights, [(3, 5, 5), (5, 7), (7,)], "ddd"),
    ],
)
def test_the_result_is_numpys(function, shapes, dtypes):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(-5, 6, shape).astype(dtype) for shape, dtype in zip(shapes, dtypes)]
    np.testing.assert_array_equal(polyc.jit(function)(*arrays), function(*arrays), strict=True)


def test_a_partial_product_has_the_type_of_the_result():
    u, a, v = np.full((7, 2), 100, np.int8), np.full((7, 9), 100, np.int8), np.ones((9, 30))
    np.testing.assert_array_equal(polyc.jit(change_of_basis)(u, a, v), in_one_nest(u, a, v))
