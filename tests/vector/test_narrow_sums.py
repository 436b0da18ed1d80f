"""Wide sums of narrow integers are exact, though they are added up in narrow lanes."""

import numpy as np
import pytest

import polyc
from polyc.ir import INDEX, Allocate, DType, Function, build
from polyc.ir.traversal import find
from tests.vector.harness import MACHINES, array, check, i, loop, n, put

NARROW = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("operation", ["add", "sub"])
def test_the_partial_sums_are_narrow(machine, operation):
    x, total = array("x", n, dtype=DType.INT16), array("total", dtype=INDEX)[()]
    step = put(total, build.op(operation, total, build.cast(x[i], INDEX)), reduction="add")
    function = Function("kernel", (n, x, total.buffer), (loop(i, 3, n, step, lanes=4),))
    for size in (0, 40, 601):
        result = check(function, machine, n=size)
    assert any(each.buffer.dtype is DType.INT16 and each.buffer.lanes > 4 for each in find(result, Allocate))


@pytest.mark.parametrize("dtype", NARROW)
def test_no_block_overflows(dtype):
    jitted, limits, size = polyc.jit(lambda x: np.sum(x), threads=1), np.iinfo(dtype), (1 << 21) + 77
    for value in (limits.min, limits.max, limits.min | limits.max):
        assert jitted(np.full(size, value, dtype)) == value * size
    x = np.random.default_rng(0).integers(limits.min, limits.max, size, dtype)
    assert jitted(x) == x.sum()
