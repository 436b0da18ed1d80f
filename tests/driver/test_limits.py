"""Programs of a real size compile. Past the limits comes a refusal, under a cap on time and memory."""

import re

import pytest

import polyc
from polyc import ir, limits
from polyc.driver.compilation import compile_function
from polyc.graph.shapes import TYPICAL_SIZE
from polyc.source import Location
from tests.driver.support import ROOT, run_script

X = ir.Buffer("x", ir.DType.FLOAT64)
HERE = Location("user.py", 3)
STORE = ir.Store(X, (), X[()] + 1, HERE)


def nested(wrap, inner, times):
    for level in range(times):
        inner = wrap(inner, level)
    return inner


def loop(body, level):
    return (ir.For(ir.Var(f"i{level}"), ir.Const(0), ir.Const(2), body, location=HERE),)


def local(body, level):
    return (ir.Allocate(ir.Buffer(f"t{level}", ir.INDEX), body, HERE),)


def deep_store(depth):
    return (ir.Store(X, (), nested(lambda value, _: value * X[()], X[()], depth), HERE),)


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: nested(loop, (STORE,), limits.MOST_LOOP_DEPTH + 1), "line 3: .* nested loops"),
        (lambda: (STORE,) * (limits.MOST_STATEMENTS + 1), "statements"),
        (lambda: deep_store(limits.MOST_EXPRESSION_DEPTH), "line 3: .* an expression"),
        (lambda: nested(local, (STORE,), 20_000), "line 3: .* local variables"),
    ],
    ids=["loops", "statements", "expression", "locals"],
)
def test_each_limit_is_named(make, cause):
    with pytest.raises(polyc.UnsupportedError, match=cause):
        compile_function(ir.Function("f", (X,), make()))


def test_the_manual_states_the_limits_of_the_code():
    section = (ROOT / "docs/jit.md").read_text("utf-8").split("## Limits")[1].split("\n## ")[0]
    stated = [int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+) \|$", section, re.MULTILINE)]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
    assert f"the sizes last run, or {TYPICAL_SIZE} |" in (ROOT / "docs/pictures.md").read_text("utf-8")


def test_deep_programs_inside_the_limits_compile():
    for body in (deep_store(limits.MOST_EXPRESSION_DEPTH - 5), nested(local, (STORE,), 300)):
        assert compile_function(ir.Function("f", (X,), body)).code.image


def test_huge_python_is_refused_under_a_cap(tmp_path):
    script = """
        import linecache, resource
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        calls = "".join(f"def g{k + 1}(x):\\n    g{k}(x)\\n    g{k}(x)\\n" for k in range(40))
        for number, source in enumerate([
            "def f(x):\\n    x[0] = " + " * ".join(["x[1]"] * 900) + "\\n",
            "def g0(x):\\n    x[0] += x[1]\\n" + calls + "f = g40\\n",
        ]):
            file = f"<program {number}>"
            linecache.cache[file] = (len(source), None, source.splitlines(True), file)
            exec(compile(source, file, "exec"))
            try:
                polyc.jit(f)(np.ones(2))
            except polyc.UnsupportedError:
                print("refused")
    """
    assert run_script(tmp_path, script, OPENBLAS_NUM_THREADS=1) == ["refused"] * 2
