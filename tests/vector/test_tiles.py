"""Register tiles, and unroll-and-jam."""

from dataclasses import replace

import pytest

from polyc.ir import (
    Allocate,
    FloatMode,
    For,
    Function,
    If,
    Load,
    Op,
    Prefetch,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    build,
)
from polyc.ir.traversal import buffers_read, buffers_written, find
from polyc.vector import vectorize
from polyc.vector.analysis.effects import has_loops
from tests.vector.harness import AVX2, MACHINES, array, check, i, j, k, loop, m, n, put

A, B, C = array("A", m, n), array("B", n, n), array("C", m, n)
panels = array("panels", (n + 7) // 8, n, 8)
PACKED = panels[j // 8, k, j % 8]


def tile(*body, columns=(0, n), params=(m, n, A, B, C, panels), aligned=False):
    inner = loop(j, *columns, *body, lanes=4, unroll=2, aligned=True)
    return Function("tile", params, (loop(i, 0, m, inner, unroll=3, aligned=aligned),))


def add(target, term, **marks):
    return put(target, target + term, **{"reduction": "add", **marks})


def innermost(function):
    return [each for each in find(function, For) if not has_loops(each.body)]


@pytest.mark.parametrize("rows, columns", [(0, 5), (1, 1), (3, 8), (4, 9), (7, 13), (8, 20)])
@pytest.mark.parametrize("operand", [B[k, j], PACKED], ids=["in place", "packed"])
@pytest.mark.parametrize("reduction", ["add", None])
def test_products_of_any_size(rows, columns, operand, reduction):
    function = tile(loop(k, 0, n, add(C[i, j], A[i, k] * operand, reduction=reduction)))
    check(function, MACHINES[rows % 3], padded=["panels"], m=rows, n=columns)


def test_the_inner_loop_holds_accumulators_in_registers_and_has_no_mask_even_at_the_edges():
    whole, edge = innermost(vectorize(tile(loop(k, 0, n, add(C[i, j], A[i, k] * PACKED))), AVX2))
    for inner, accumulators, vectors in ((whole, 6, 2), (edge, 3, 1)):
        assert [buffer.lanes for buffer in buffers_written(inner)] == [4] * accumulators
        assert [(load.step, load.mask) for load in find(inner, VectorLoad)] == [(build.ONE, None)] * vectors
        assert C not in buffers_read(inner) and not find(inner, If)


@pytest.mark.parametrize("columns", [(0, i + 1), (i, n), (build.maximum(i - 2, 0), build.minimum(i + 3, n)), (0, n)])
@pytest.mark.parametrize("depth", [(0, n), (i + 1, n), (0, j), (j, i + 1), (0, build.minimum(i, j))])
def test_triangles_and_bands(columns, depth):
    function = tile(loop(k, *depth, add(C[i, j], A[i, k] * PACKED)), columns=columns)
    check(function, padded=["panels"], m=17, n=18)


def test_an_update_in_place_stays_in_registers_if_it_is_isolated():
    update = loop(
        k, 0, build.minimum(n, 4), put(B[i + 4, j], B[i + 4, j] - B[i + 4, k] * B[k, j], reduction="add", isolated=True)
    )
    result = check(tile(update, columns=(4, n)), m=13, n=21)
    assert not find(tuple(innermost(result)), VectorStore)


def test_an_accumulator_with_an_epilogue():
    best = array("best")
    search = loop(k, 0, n, put(best[()], build.op("min", best[()], A[i, k] + B[k, j]), reduction="min"))
    finish = put(C[i, j], build.select(build.lt(best[()], -6), best[()] * B[0, j], C[i, j]))
    check(tile(Allocate(best, (put(best[()], 99), search, finish))), m=8, n=13)


def test_rows_that_share_an_element_lose_no_update():
    check(tile(loop(k, 0, n, add(B[0, j], A[i, k] * C[i, j]))), m=8, n=13)


def test_packed_rows():
    rows = array("rows", (m + 2) // 3, n, 3)
    body = loop(k, 0, n, add(C[i, j], rows[i // 3, k, i % 3] * PACKED))
    result = check(tile(body, params=(m, n, rows, C, panels), aligned=True), padded=["panels"], m=8, n=13)
    assert not {"mod", "floordiv"} & {
        op.name for load in find(innermost(result)[0], Load) for op in find(load.indices, Op)
    }


def test_under_fastmath_a_sum_of_products_is_a_chain_of_multiply_adds():
    function = tile(loop(k, 0, n, add(C[i, j], A[i, k] * B[k, j] + A[i, 0] * B[0, j])))
    result = check(replace(function, mode=FloatMode.FAST), m=5, n=9)
    for store in find(tuple(innermost(result)), Store):
        assert store.value.args[0] == Load(store.buffer) and store.value.args[1].name == "mul"


def test_large_operands_are_prefetched():
    result = vectorize(tile(loop(k, 0, n, add(C[i, j], A[i, k] * PACKED))), AVX2)
    assert {hint.buffer for hint in find(result, Prefetch)} == {A, C}


@pytest.mark.parametrize("size", [1, 4, 11])
def test_jamming_a_skewed_sweep_overlaps_its_rows(size):
    at = j - 2 * i
    relax = put(B[i, at], build.op("min", B[i - 1, at + 1] + B[i, at - 1] - B[i + 1, at], 9))
    sweep = loop(i, 1, n - 1, loop(j, 2 * i + 1, 2 * i + n - 1, relax), unroll=3)
    result = check(Function("sweep", (n, B), (sweep,)), n=size)
    stores = [[s for s in find(inner, Store) if s.buffer == B] for inner in innermost(result) if not find(inner, If)]
    assert max(map(len, stores)) == 3


def test_jammed_dot_products_each_get_their_accumulators():
    y = array("y", m)
    dot = loop(j, 0, n, add(y[i], A[i, j] * B[0, j]), lanes=4, unroll=2)
    result = check(Function("matvec", (m, n, A, B, y), (loop(i, 0, m, put(y[i], 0), dot, unroll=4),)), m=7, n=19)
    assert max(len(buffers_written(inner)) for inner in innermost(result)) == 8


@pytest.mark.parametrize("cut", [m - 5, i], ids=["same for all rows", "diagonal"])
def test_a_product_under_a_condition_on_the_column(cut):
    product = If(build.le(cut, j), (loop(k, 0, n, add(C[i, j], A[i, k] * PACKED)),))
    for body in ((product,), (product, If(build.lt(j, cut), (put(C[i, j], 1),)))):
        result = check(tile(*body), padded=["panels"], m=11, n=21)
        if len(body) == 1 or cut != i:
            assert len([inner for inner in innermost(result) if panels in buffers_read(inner)]) == 2


@pytest.mark.parametrize("width", [6, 8, 7])
def test_packing_goes_a_panel_at_a_time(width):
    packed = array("packed", (n + width - 1) // width, n, width)
    copy = loop(k, 0, n, loop(j, 1, n, put(packed[j // width, k, j % width], B[k, j]), lanes=4, aligned=True))
    result = check(Function("pack", (n, B, packed), (copy,)), n=20)
    assert width == 7 or {store.step for store in find(result, VectorStore)} == {build.ONE}


def heights(function):
    return sorted(len(buffers_written(inner)) // 2 for inner in innermost(function))


@pytest.mark.parametrize("rows, expected", [(12, [6]), (16, [4, 6]), (14, [4, 6]), (13, [4, 6]), (7, [4]), (2, [2])])
def test_a_thin_last_tile_borrows_rows_from_the_one_before(rows, expected):
    columns = loop(j, 0, 16, loop(k, 0, n, add(C[i, j], A[i, k] * B[k, j])), lanes=4, unroll=2)
    assert (
        heights(check(Function("tile", (m, n, A, B, C), (loop(i, 0, rows, columns, unroll=6),)), m=rows, n=16))
        == expected
    )


@pytest.mark.parametrize("rows", range(0, 13))
def test_an_unknown_number_of_rows_ends_with_lower_tiles(rows):
    columns = loop(j, 0, 8, loop(k, 0, n, add(C[i, j], A[i, k] * B[k, j])), lanes=4, unroll=2)
    assert heights(check(Function("tile", (m, n, A, B, C), (loop(i, 1, m, columns, unroll=6),)), m=rows, n=8)) == [4, 6]


@pytest.mark.parametrize("reads_row_above", [False, True])
def test_short_rows_are_joined_if_they_are_plainly_independent(reads_row_above):
    y, image = Var("y"), array("image", 5, 3, 8)
    source = image[y - 1, 2 - i, j] if reads_row_above else A[y + i, 0]
    columns = loop(
        j,
        0,
        8,
        put(image[y, i, j], source),
        loop(k, 0, n, add(image[y, i, j], A[y + i, k] * B[k, j])),
        lanes=4,
        unroll=2,
    )
    result = check(Function("layer", (m, n, A, B, image), (loop(y, 1, 5, loop(i, 0, 3, columns, unroll=6)),)), m=7, n=8)
    assert (heights(result) == [6]) != reads_row_above


def test_the_next_panels_of_a_packed_parameter_are_fetched_in_the_inner_loop():
    group = Var("group")
    columns = loop(
        j, 8 * group, 8 * group + 8, loop(k, 0, n, add(C[i, j], A[i, k] * PACKED)), lanes=4, unroll=2, aligned=True
    )
    nest = loop(group, 0, n // 8, loop(i, 0, 12, columns, unroll=3))
    (inner,) = innermost(check(Function("layer", (m, n, A, C, panels), (nest,)), m=12, n=16))
    (hint,) = find(inner, Prefetch)
    assert hint.indices == (group + 1, build.ZERO, build.ZERO)
