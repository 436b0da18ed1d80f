"""Costly values of the column alone leave the loop over rows."""

import pytest

from polyc.ir import Allocate, Function, If, build
from polyc.ir.traversal import find
from tests.vector.harness import AVX2, AVX512, array, check, i, j, loop, m, n, put

x, y, v = array("x", n, m), array("y", n, m), array("v", m)
root = build.op("sqrt", v[j] * v[j] + 1.0)


def is_hoisted(*body, stop=m, machine=AVX2, rows=9, columns=11, **marks):
    nest = loop(i, 0, n, loop(j, 1, stop, *body, lanes=4), **marks)
    function = Function("kernel", (n, m, x, v, y), (nest,), estimates=(("n", 100), ("m", 100)))
    result = check(function, machine, n=rows, m=columns)
    return any(each.buffer.shape for each in find(result, Allocate))


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize(("rows", "columns"), [(9, 11), (0, 5), (3, 0), (1, 2)])
@pytest.mark.parametrize("unroll", [1, 4])
def test_a_root_is_taken_once_for_each_column(machine, rows, columns, unroll):
    assert is_hoisted(put(y[i, j], x[i, j] / root), machine=machine, rows=rows, columns=columns, unroll=unroll)


@pytest.mark.parametrize(
    "body",
    [
        (put(y[i, j], x[i, j] / root), put(v[j], v[j] + 1.0)),
        (put(y[i, j], x[i, j] * (v[j] + 1.0)),),
        (If(build.lt(j, 3), (put(y[i, j], x[i, j] / root),)),),
        (put(y[i, j], build.select(build.lt(j, 3), root, x[i, j])),),
    ],
)
def test_what_changes_is_cheap_or_may_not_run_stays(body):
    assert not is_hoisted(*body)


def test_a_triangle_stays():
    assert not is_hoisted(put(y[i, j], x[i, j] / root), stop=i)
