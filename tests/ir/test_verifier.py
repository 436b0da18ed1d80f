import pytest

from polyc import ir
from polyc.errors import InternalError
from polyc.ir import Buffer, Const, DType, Var
from polyc.ir.analysis.verifier import verify

I, N, ZERO = Var("i"), Var("n"), Const(0)
X = Buffer("x", ir.INDEX, (N,))
USES_I = ir.Store(X, (ZERO,), I + 1)


@pytest.mark.parametrize(
    "body, problem",
    [
        ((ir.For(I, ZERO, N, (USES_I,)), USES_I), "not in scope"),
        ((ir.For(N, ZERO, N, ()),), "bound again"),
        ((ir.For(I, ZERO, N, (), step=0),), "step"),
        ((ir.Store(X, (), N),), "number of subscripts"),
        ((ir.Store(X, (ZERO,), Const(1.0, DType.FLOAT64)),), "expected int64x1"),
        ((ir.Store(X, (ZERO,), ir.Iota(4)),), "found int64x4"),
        ((ir.Store(X, (ZERO,), Const(1 << 63)),), "not a int64"),
        ((ir.Store(X, (ZERO,), ir.Op("sqrt", (N,), ir.INDEX)),), "on int64"),
        ((ir.Store(X, (ZERO,), ir.Shuffle((ir.Iota(4),), (4,))),), "no such lane"),
        ((ir.Store(Buffer("x", ir.INDEX, (ZERO,)), (ZERO,), N),), "differs from its declaration"),
        ((ir.If(N, ()),), "expected bool"),
        ((ir.Exit("nowhere"),), "no such block"),
        ((ir.Block("b", (ir.For(I, ZERO, N, (ir.Exit("b"),), parallel=True),)),), "parallel loop"),
    ],
)
def test_bad_ir_is_named(body, problem):
    with pytest.raises(InternalError, match=problem):
        verify(ir.Function("f", (N, X), body))


def test_sibling_loops_may_share_a_name():
    loop = ir.For(I, ZERO, N, (USES_I,))
    function = ir.Function("f", (N, X), (loop, loop))
    assert verify(function) is function
