"""A lowering may mark its loops, and the scheduler takes the marks that are legal."""

from polyc.driver.pipeline import Job
from polyc.hardware import Machine
from polyc.ir import Buffer, Const, DType, For, Function, Store, Var
from polyc.ir.traversal import find


def test_only_legal_marks_are_kept():
    a, i, j = Buffer("a", DType.FLOAT32, (Const(64), Const(64))), Var("i"), Var("j")
    row = For(j, Const(0), Const(64), (Store(a, (i, j), a[i - 1, j]),), label="j", lanes=8, unroll=3)
    function = Function("copy_down", (a,), (For(i, Const(1), Const(64), (row,), label="i", parallel=True),))
    loops = find(Job(function, Machine(cores=2)).output("loops").body, For)
    assert [(loop.parallel, loop.lanes, loop.unroll) for loop in loops] == [(False, 1, 1), (False, 8, 3)]
