"""Vector loads and stores touch the lanes that they should, and no other memory."""

from itertools import product

import numpy as np
import pytest

from polyc.ir import (
    BOOL,
    Broadcast,
    Buffer,
    Const,
    DType,
    Function,
    Iota,
    Prefetch,
    Shuffle,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    build,
)
from tests.backend.harness import ONE, guarded, level, native

ZERO = Const(0)


def random_array(dtype, size, seed=0):
    return (
        np.random.default_rng(seed).integers(dtype is not BOOL, 2 if dtype is BOOL else 100, size).astype(dtype.numpy)
    )


def check_round_trip(dtype, lanes, machine, step, offsets, mask, patterns):
    """Load from one array and store to another. Each holds only the lanes that are on, against a guard page."""
    n, first, stride = Var("n"), Var("first"), Var("stride")
    source, target = Buffer("source", dtype, (n,)), Buffer("target", dtype, (n,))
    loaded, fresh, flags, table = (
        Buffer(name, kind, (Const(lanes),))
        for name, kind in (("loaded", dtype), ("fresh", dtype), ("flags", BOOL), ("table", DType.INT64))
    )
    step = {"symbolic": stride, "table": VectorLoad(table, (ZERO,), ONE, lanes)}.get(step, step)
    mask = VectorLoad(flags, (ZERO,), ONE, lanes) if mask == "loaded" else mask
    body = (
        VectorStore(loaded, (ZERO,), ONE, VectorLoad(source, (first,), step, lanes, mask)),
        VectorStore(target, (first,), step, VectorLoad(fresh, (ZERO,), ONE, lanes), mask),
    )
    kernel = native(Function("f", (n, first, stride, source, target, loaded, fresh, flags, table), body), machine)
    for on, side in product(patterns, ("start", "end")):
        touched = offsets[on]
        low, size = (touched.min(), np.ptp(touched) + 1) if on.any() else (0, 0)
        old, new, found = random_array(dtype, size), random_array(dtype, lanes, 1), random_array(dtype, lanes, 2)
        readable, written = guarded(old, side), guarded(old, side)
        kernel.run([size, -low, offsets[1], readable, written, found, new, on, offsets])
        wanted = np.zeros_like(found)
        wanted[on] = old[touched - low]
        np.testing.assert_array_equal(found, wanted)
        for position, value in zip(touched - low, new[on]):
            old[position] = value
        np.testing.assert_array_equal(written, old)


@pytest.mark.parametrize("step", [1, -1, 0, 2, -3, 9, "symbolic", "table"])
@pytest.mark.parametrize(
    ("dtype", "lanes", "cpu"),
    [
        (DType.FLOAT32, 8, "native"),
        (DType.FLOAT64, 3, "native"),
        (DType.INT32, 16, "native"),
        (BOOL, 8, "native"),
        (DType.FLOAT16, 6, "x86-64"),
    ],
    ids=str,
)
def test_steps_and_masks_against_guard_pages(dtype, lanes, cpu, step):
    lane = np.arange(lanes)
    offsets = {"symbolic": -5 * lane, "table": lane * lane % 5 - 2}[step] if isinstance(step, str) else step * lane
    step = step if isinstance(step, str) else Const(step)
    patterns = [lane >= 0, lane < 0, lane < lanes - 1, lane > 1, lane % 2 == 1]
    for mask, cases in ((None, patterns[:1]), ("loaded", patterns), (build.lt(Iota(lanes), lanes - 1), patterns[2:3])):
        check_round_trip(dtype, lanes, level(cpu), step, offsets, mask, cases)


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
@pytest.mark.parametrize("on", [(0, 0, 0, 0, 0, 0), (0, 1, 1, 0, 0, 1), (0, 0, 1, 0, 0, 0), (1, 1, 1, 1, 1, 1)])
def test_constant_masks_with_holes(on, cpu):
    mask = Shuffle((build.FALSE, build.TRUE), on)
    check_round_trip(DType.FLOAT32, 6, level(cpu), ONE, np.arange(6), mask, [np.array(on, bool)])


def test_shuffles_of_mixed_widths():
    random, kind = np.random.default_rng(0), DType.INT32
    a, out = Buffer("a", kind, (Const(64),)), Buffer("out", kind, (Const(60), Const(9)))
    body, wanted = [], np.zeros((60, 9), np.int32)
    for row in range(60):
        widths = random.choice([1, 2, 4, 4, 5], random.integers(1, 5)).tolist()
        starts = np.cumsum([0, *widths]).tolist()
        sources = tuple(a[s] if w == 1 else VectorLoad(a, (Const(s),), ONE, w) for s, w in zip(starts, widths))
        picks = random.integers(0, starts[-1], random.integers(1, 10)).tolist()
        value, place = Shuffle(sources, tuple(picks)), (Const(row), ZERO)
        body.append(Store(out, place, value) if len(picks) == 1 else VectorStore(out, place, ONE, value))
        wanted[row, : len(picks)] = picks
    found = np.zeros_like(wanted)
    native(Function("f", (a, out), tuple(body))).run([np.arange(64, dtype=np.int32), found])
    np.testing.assert_array_equal(found, wanted)


def test_unaligned_data_and_a_prefetch_out_of_bounds():
    a = Buffer("a", DType.FLOAT64, (Const(8),))
    doubled = VectorLoad(a, (ZERO,), ONE, 8) * Broadcast(Const(2.0, a.dtype), 8)
    body = (Prefetch(a, (ZERO,), Const(1 << 40), 2), VectorStore(a, (ZERO,), ONE, doubled))
    array = np.zeros(65, np.uint8)[1:].view(np.float64)
    array[:] = range(8)
    native(Function("f", (a,), body)).run([array])
    assert array.tolist() == list(range(0, 16, 2))


def test_offsets_past_32_bits():
    n, i = Var("n"), Var("i")
    a = Buffer("a", DType.UINT8, (Const(3), n))
    array = np.zeros((3, 1 << 31), np.uint8)  # Untouched pages take no memory.
    native(Function("f", (n, i, a), (Store(a, (Const(2), i), Const(7, a.dtype)),))).run([1 << 31, (1 << 31) - 1, array])
    assert array[2, -1] == 7
