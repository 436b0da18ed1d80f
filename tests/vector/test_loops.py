"""Single loops: how they are cut, masked and reduced."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.backend.codegen import assembly_text
from polyc.ir import (
    INDEX,
    Address,
    Allocate,
    Block,
    Check,
    Const,
    DType,
    Exit,
    Fault,
    FloatMode,
    For,
    Function,
    Guard,
    If,
    Let,
    Load,
    Op,
    Reduce,
    Shuffle,
    Status,
    Var,
    VectorLoad,
    VectorStore,
    build,
)
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import find
from polyc.source import NOWHERE
from polyc.vector import vectorize
from tests.vector.harness import AVX2, AVX512, F32, I32, MACHINES, arguments, array, check, i, j, loop, m, n, put

x, y, total = array("x", n), array("y", n), array("total")


def kernel(*body, params=(n, x, y, total), **options):
    return Function("kernel", params, body, **options)


def masked(function):
    return [access for kind in (VectorLoad, VectorStore) for access in find(function, kind) if access.mask is not None]


def operations(tree):
    return {op.name for op in find(tree, Op)}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("unroll", [1, 3])
@pytest.mark.parametrize("value", [x[i] * 2, y[i] + x[i]], ids=["idempotent", "update"])
def test_every_trip_count_is_right(machine, unroll, value):
    function = kernel(loop(i, 1, n, put(y[i], value), lanes=4, unroll=unroll))
    for size in range(18):
        assert find(check(function, machine, n=size), VectorStore)


def test_an_idempotent_loop_ends_with_an_overlapping_vector_unless_masks_are_cheap():
    function = kernel(loop(i, 0, n, put(y[i], x[i] * 2), lanes=4))
    assert not masked(check(function, AVX2, n=7))
    assert masked(check(function, AVX512, n=7))


def test_a_known_trip_count_needs_no_masked_store_and_no_scalar_loop():
    result = check(kernel(loop(i, 0, 11, put(y[i], y[i] + x[i]), lanes=4)), n=11)
    assert sorted((store.value.lanes, store.mask) for store in find(result, VectorStore)) == [(3, None), (4, None)]
    assert len(find(result, For)) == 1


def test_a_descending_loop_reads_reversed_vectors():
    result = check(kernel(loop(i, n - 1, -1, put(y[i], x[i]), step=-1, lanes=4)), n=9)
    assert {load.step for load in find(result, VectorLoad)} == {Const(-1)}


def test_lanes_load_before_they_store():
    check(kernel(loop(i, 0, n - 1, put(y[i], y[i + 1] + 1), lanes=4, unroll=2)), n=23)


def test_unrolled_vectors_keep_their_order():
    check(kernel(loop(i, 4, n, put(y[i], y[i - 4] + 1), lanes=4, unroll=3)), n=31)


def test_a_load_that_the_condition_makes_is_not_masked():
    result = check(kernel(loop(i, 0, 16, If(build.lt(x[i], y[i]), (put(y[i], x[i]),)), lanes=4)), n=16)
    assert find(result, VectorStore) and not masked(result)


def test_padding_is_not_read():
    padded = build.select(build.le(2, i) & build.lt(i, m + 2), x[i - 2], 0.0)
    check(kernel(loop(i, 0, n, put(y[i], padded), lanes=4), params=(m, n, x, y)), m=5, n=13)


@pytest.mark.parametrize("limit", [-(1 << 63), -1, 5, (1 << 63) - 1])
@pytest.mark.parametrize("compare", [build.lt, build.le, build.eq])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_counter_compares_rightly_with_any_integer(limit, compare, sign):
    body = put(y[i], build.where(compare(sign * (i - 3), m), x[i], 0.0) + build.where(compare(m, sign * i), x[i], 9.0))
    check(kernel(loop(i, 0, n, body, lanes=4), params=(m, n, x, y)), m=limit, n=12)


@pytest.mark.parametrize("offset", [0, 1 << 31, -(1 << 35)])
def test_a_counter_converts_to_a_float_at_any_size(offset):
    check(kernel(loop(i, 0, n, put(y[i], build.cast(i + m, y.dtype)), lanes=4), params=(m, n, y)), m=offset, n=9)


def test_only_active_lanes_fail():
    where = array("where", n, dtype=INDEX)
    source = x[build.python_subscript(where[i], n, "x", NOWHERE)]
    body = If(build.lt(where[i], 50), (put(y[i], source),))
    function = kernel(loop(i, 0, n, body, lanes=4), params=(n, x, y, where))
    args = arguments(function, n=10)
    args[-1][[2, 9]] = 99
    check(function, args=args)
    args[-1][5] = 10
    with pytest.raises(IndexError):
        interpret(vectorize(function, AVX2), args)


def test_a_check_fails_in_the_last_lane():
    function = kernel(loop(i, 0, n, Check(build.lt(i, 6), Fault(Status.INDEX, "too far")), put(y[i], 1), lanes=4))
    check(function, AVX512, n=6)
    with pytest.raises(IndexError):
        interpret(vectorize(function, AVX512), arguments(function, n=7))


def test_a_loop_that_can_be_left_runs_plainly():
    search = loop(i, 0, n, If(build.lt(x[i], -2), (Exit("found"),)), put(y[i], 1), lanes=4, unroll=2)
    assert not find(check(kernel(Block("found", (search,))), n=20), VectorStore)


def test_accumulators_are_combined_once_after_the_outermost_loop():
    add = put(total[()], total[()] + x[i] * y[j], reduction="add")
    result = check(kernel(loop(i, 0, n, loop(j, 0, n, add, lanes=4, unroll=3))), n=29)
    assert len([local for local in find(result, Allocate) if local.buffer.lanes == 4]) == 3
    assert len(find(result, Reduce)) == 1 and not find(tuple(find(result, For)), Reduce)


@pytest.mark.parametrize("operation", ["min", "max", "fmin", "fmax", "keep_min", "keep_max", "mul"])
@pytest.mark.parametrize("nan_at", [None, 0, 9])
def test_reductions_keep_the_meaning_of_nan(operation, nan_at):
    fold = put(total[()], build.op(operation, total[()], x[i]), reduction=operation)
    function = kernel(loop(i, 0, n, fold, lanes=4, unroll=2))
    args = arguments(function, n=11)
    if nan_at is not None:
        args[1][nan_at] = np.nan
    check(function, args=args)


def test_a_reduction_that_never_runs_leaves_its_element_alone():
    add = If(build.lt(9.0, x[i]), (put(y[n], y[n] + x[i], reduction="add"),))
    check(kernel(loop(i, 0, n, add, lanes=4)), n=9)


def test_a_histogram_loses_no_update():
    bins, counts = array("bins", n, dtype=I32), array("counts", 9, dtype=I32)
    cell = counts[build.cast(bins[i], INDEX) + 4]
    check(kernel(loop(i, 0, n, put(cell, cell + 1, reduction="add"), lanes=8), params=(n, bins, counts)), n=37)


def test_narrow_products_are_summed_in_a_wide_type():
    a, s = array("a", n, dtype=DType.INT8), array("s", dtype=I32)
    square = build.cast(a[i], I32) * build.cast(a[n - 1 - i], I32)
    check(kernel(loop(i, 0, n, put(s[()], s[()] + square, reduction="add"), lanes=16), params=(n, a, s)), n=41)


def test_an_index_held_in_a_scalar_stays_contiguous():
    held = array("held", dtype=INDEX)
    result = check(kernel(loop(i, 1, n, Allocate(held, (put(held[()], i - 1), put(y[i], x[held[()]]))), lanes=4)), n=9)
    assert {load.step for load in find(result, VectorLoad)} == {build.ONE}


def test_a_named_value_is_not_read_again_after_a_store():
    old = Var("old", x.dtype)
    check(kernel(loop(i, 0, n, Let(old, x[i], (put(x[i], y[i]), put(y[i], old))), lanes=4, unroll=2)), n=19)


def test_division_by_a_constant_is_a_multiplication_only_under_fastmath():
    function = kernel(loop(i, 0, n, put(y[i], x[i] / 4), lanes=4))
    assert "div" in operations(check(function, n=9))
    assert "div" not in operations(check(replace(function, mode=FloatMode.FAST), n=9))


def test_a_quotient_that_is_rounded_stays_exact():
    function = kernel(loop(i, 0, n, put(y[i], build.op("floor", x[i] * 49 / 49)), lanes=4))
    assert "div" in operations(check(replace(function, mode=FloatMode.FAST), n=30))


@pytest.mark.parametrize("divisor", [8.0, 0.0, np.inf, np.nan, 2.0**-140, 2.0**127])
def test_a_reciprocal_is_used_only_if_it_is_a_normal_number(divisor):
    a, b, d = array("a", n, dtype=F32), array("b", n, dtype=F32), Var("d", F32)
    function = kernel(loop(i, 0, n, put(b[i], a[i] / d), lanes=8), params=(n, d, a, b))
    function = replace(function, mode=FloatMode.FAST)
    args = arguments(function, n=20, d=divisor)
    args[2] *= np.float32(2.0**-140 if divisor == 2.0**-140 else 1)
    assert "div" not in operations(tuple(find(check(function, args=args), VectorStore)))


def test_a_pivot_is_loaded_once_only_if_the_store_is_isolated():
    def pivots_in_loops(isolated, start):
        result = check(kernel(loop(i, start, n, put(y[i], y[i] * y[0], isolated=isolated), lanes=4)), n=14)
        return y[0] in find(tuple(find(result, For)), Load)

    assert not pivots_in_loops(True, 1)
    assert pivots_in_loops(False, 1)


def test_the_second_arm_of_a_branch_sees_the_first_arm_of_other_lanes():
    pairs = If(build.eq(i % 2, 0), (put(y[i], x[i]),), (put(y[i], y[i - 1] + 1),))
    check(kernel(loop(i, 0, n, pairs, lanes=4)), n=14)


def test_arms_that_store_to_one_element_need_no_mask():
    clip = If(build.lt(x[i], 0), (put(y[i], 0),), (put(y[i], x[i]),))
    assert not masked(check(kernel(loop(i, 0, 16, clip, lanes=4)), n=16))


def test_a_few_taps_are_written_out():
    blur = loop(j, 0, 3, put(y[i], y[i] + x[i + j], reduction="add"))
    result = check(kernel(loop(i, 0, 16, put(y[i], 0), blur, lanes=4)), n=18)
    assert len(find(result, For)) == 1


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("size", [3, 9, 61, 62, 63, 64])
def test_repeated_sweeps_align_their_stores(machine, in_place, size):
    forth = loop(i, m, n, put(y[i], (y if in_place else x)[i] + 1), lanes=4, unroll=2)
    function = kernel(loop(j, 0, 2, forth, put(x[0], y[n - 1])), params=(m, n, x, y))
    for start in range(4):
        assert find(check(function, machine, m=start, n=size), Address)


def test_the_order_of_a_sum_does_not_depend_on_alignment():
    sweep = loop(i, 0, n, put(y[i], y[i] + 1), put(total[()], total[()] + x[i], reduction="add"), lanes=4)
    assert not find(check(kernel(loop(j, 0, 2, sweep)), n=60), Address)


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 13])
def test_border_tests_are_peeled_off(size):
    left, right = build.select(build.le(2, i), x[i - 2], 0.0), build.select(build.eq(i, n - 1), 7.0, x[i + 1])
    result = check(kernel(loop(i, 0, n, put(y[i], left + build.where(build.ne(0, i), right, 1.0)), lanes=4)), n=size)
    assert (
        find(result, VectorStore) and not masked(result) and "where" not in operations(tuple(find(result, VectorStore)))
    )


def test_a_row_that_the_loop_around_keeps_short_gets_no_code_for_long_rows():
    update = loop(i, j + 1, m + 8, put(y[i], y[i] + x[j]), lanes=4, unroll=4)
    result = check(kernel(loop(j, m, m + 8, update), params=(m, n, x, y)), m=2, n=10)
    assert not find(result, Address) and len(find(result, VectorStore)) == 1


@pytest.mark.parametrize("dtype", [F32, I32])
def test_a_blend_is_not_compiled_to_a_masked_store(dtype):
    a, b = array("a", 64, dtype=dtype), array("b", 64, dtype=dtype)
    clip = If(build.lt(a[i], b[i]), (put(b[i], a[i] + 1),))
    function = kernel(loop(i, 0, 64, clip, put(a[i], build.maximum(a[i], b[i])), lanes=8), params=(a, b))
    assert "maskmov" not in assembly_text(vectorize(function, AVX2), AVX2)


@pytest.mark.parametrize("machine", MACHINES)
def test_lanes_share_one_flag(machine):
    flag = array("flag", dtype=INDEX)
    raised = put(Load(flag), Load(flag) | build.cast(build.eq(x[i], 0), INDEX), reduction="or")
    function = kernel(loop(i, 0, n, raised, lanes=4, unroll=2), params=(n, x, flag))
    for zero in range(12):
        values = np.arange(11.0) - zero
        result = check(function, machine, [11, values, np.array(4)])
        assert all(allocation.buffer.lanes == 1 for allocation in find(result, Allocate))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("start", [0, 1])
def test_lanes_that_share_neighbouring_elements_need_no_gather(start, machine):
    x, y = array("x", 40), array("y", 75)
    function = Function("f", (x, y), (loop(i, start, 75, put(y[i], x[i // 2]), lanes=machine.lanes(8)),))
    loads = find(check(function, machine), VectorLoad)
    assert loads and all(isinstance(load.step, Shuffle | Const) for load in loads)


def test_a_core_that_splits_vectors_interleaves_half_vectors():
    x, y = array("x", 37, dtype=F32), array("y", 74, dtype=F32)
    function = Function("f", (x, y), (loop(i, 0, 37, put(y[2 * i], x[i]), put(y[2 * i + 1], -x[i]), lanes=8),))
    for cpu, lanes in ("znver1", 4), ("znver2", 8):
        assert max(load.lanes for load in find(check(function, replace(AVX2, cpu=cpu)), VectorLoad)) == lanes


def test_a_row_from_data_is_checked_once_and_only_if_it_is_used():
    rows, x, y = array("rows", 1, dtype=DType.INT64), array("x", 3, n), array("y", n)
    row = build.python_subscript(rows[0], build.const(3), "x", NOWHERE)
    function = Function("f", (n, rows, x, y), (loop(i, 0, n, put(y[i], x[row, i]), lanes=4),))
    for size, position in (9, -1), (0, 7):
        result = check(
            function, args=[size, np.array([position]), np.arange(3.0 * size).reshape(3, size), np.ones(size)]
        )
        assert not any(find(each, Guard) for each in find(result, For))


def median_of_five(x, y):
    for at in range(len(y)):
        window = np.empty(5, x.dtype)
        for tap in range(5):
            window[tap] = x[at + tap]
        for p in range(3):
            for q in range(p + 1, 5):
                least = min(window[p], window[q])
                window[q] = max(window[p], window[q])
                window[p] = least
        y[at] = window[2]


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_sorting_network_runs_in_registers(dtype):
    x = np.random.default_rng(0).integers(0, 256, 5007).astype(dtype)
    expected, actual = np.zeros((2, 5003), dtype)
    median_of_five(x, expected)
    kernel = polyc.jit(median_of_five).kernel(x, actual)
    kernel(x, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "lanes(window" in kernel.stages["vectors"] and "for q" not in kernel.stages["vectors"]
