import ast
import random

from polyc import ir
from polyc.ir import Buffer, Const, DType, Var, build
from polyc.ir.interpreter import evaluate
from polyc.ir.printer import to_text

I, N = Var("i"), Var("n")


def test_a_function_reads_as_python():
    x, total = Buffer("x", DType.FLOAT32, (N,)), Buffer("total", DType.FLOAT32)
    update = ir.Store(total, (), total[()] + x[I] * 0.1, reduction="add")
    branch = ir.If(build.lt(I, 3) & ~build.eq(I, N), (update,), (ir.If(build.eq(I, 5), ()),))
    loop = ir.For(I, Const(0), N, (branch,), parallel=True, lanes=8)
    text = to_text(ir.Function("f", (N, x), (ir.Allocate(total, (loop,)),)))
    assert text.splitlines() == [
        "def f(n: int64, x: float32[n]):",
        "    total: float32[()]",
        "    for i in range(n):  # parallel, vector of 8",
        "        if i < 3 and not i == n:",
        "            total += x[i] * 0.1  # reduction",
        "        elif i == 5:",
        "            pass",
    ]
    ast.parse(text)


def test_parentheses_keep_the_meaning():
    rng = random.Random(0)

    def tree(depth):
        if depth == 0:
            return rng.choice([I, N, Const(-3)])
        name = rng.choice(["add", "sub", "mul", "and", "or", "xor", "min", "neg", "not", "select"])
        if name == "select":
            return ir.Select(ir.Op("lt", (tree(depth - 1), tree(0)), ir.BOOL), tree(depth - 1), tree(depth - 1))
        return ir.Op(name, tuple(tree(depth - 1) for _ in range(1 if name in ("neg", "not") else 2)), ir.INDEX)

    for _ in range(200):
        expr = tree(3)
        assert eval(to_text(expr), {"i": 5, "n": -11}) == evaluate(expr, {"i": 5, "n": -11})
