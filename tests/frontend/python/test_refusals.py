"""What cannot be compiled is refused at its line. In each case that line ends in `# here`."""

import functools
import pickle

import numpy as np
import pytest

import polyc
from tests.agreement import define, interpreted
from tests.needs import needs_module

CASES = {
    "input is not supported": "x[0] = 1\ninput(x)  # here",
    "np.gradient is not supported": "y = (x +\n     np.gradient(x))  # here",
    "'try' is not supported": "try:  # here\n    pass\nexcept* ValueError:\n    pass",
    "'global' is not supported": "global g  # here",
    "cannot be a key": "d = {}\nd[x] = 1  # here",
    "yield is not supported": "yield x  # here",
    "cannot hold both": "items = [x]\nitems[0] = 1  # here",
    "only arrays and containers can be changed": "items = (0,)\nitems[0] = 1  # here",
    "the name 'missing' is not defined": "for i in range(3):\n    x[i] = missing  # here",
    "cannot be a subscript": "x[x[0]] = 1  # here",
    "must be an integer": "for i in range(x[0]):  # here\n    pass",
    "truth of an array is ambiguous": "if x > 0:  # here\n    pass",
    "cannot put this float64 result back": "k = np.arange(3)\nk += 0.5  # here",
    "cannot store complex numbers": "x[0] = 1j  # here",
    "an axis must be known at compile time": "A.sum(axis=int(x[0]))  # here",
    "np.sum is not supported with these arguments": "np.sum(x, initial=1)  # here",
    "at least two axes": "np.linalg.det(x)  # here",
    "more than 6 kinds of value": "while x.sum() < 9:  # here\n    x = x[None]",
    "the order of a set is not known": "s = {1, 2}\ns.discard(x[0])  # here\nfor i in s:\n    x[i] = 0",
    "a view or a copy": "B = A.T * 2\nflat = B.reshape(-1)  # here\nflat[0] = 1\nreturn B",
    "cannot return a set": "return {1, 2} | {int(x[0])}  # here",
    "an iterator can be used only where it is made": "pairs = zip(x, x)  # here",
    "64 bits wide": "x[0] = int(x[1]) + 2**3000  # here",
    "nested more than 250 deep": "x[0] = 1\nx[0] = " + " + ".join(["x[1]"] * 300) + "  # here",
    "cannot raise": "raise x  # here",
}


@pytest.mark.parametrize("cause", CASES)
def test_refused_at_its_line(cause):
    lines = ["def f(A, x):", *(f"    {line}" for line in CASES[cause].split("\n"))]
    with pytest.raises(polyc.UnsupportedError) as caught:
        interpreted(define("\n".join(lines)), np.ones((3, 3)), np.ones(3))
    assert cause in caught.value.cause
    assert lines[caught.value.line - 1].endswith("# here")
    assert len(caught.value.refusals) == 1


def refusals_of(source, *args):
    with pytest.raises(polyc.UnsupportedError) as caught:
        interpreted(define(source), *args)
    return caught.value


def test_every_refused_line_is_listed_and_no_other():
    source = """def f(x):
    a = input(x)  # here
    b = a + 1
    for i, j in a.pairs():
        x[i] = b[j]
        if a[i]:
            c = id(x)  # here
        elif x[0]:
            return x[x[0]]  # here
    while b < c:
        x[0] = helper(b, x)
    with open(x):  # here
        for i in range(3):
            x[i] = hash(i) + vars(b)  # here # here
    y = x
    if x[1]:
        y = slice(1)
    x[0] = y.sum()  # here
    x[1] = y.sum()
    return helper(y, x) + dir(b)  # here
def helper(v, x):
    w = v * 2
    return w + x.ctypes  # here
"""
    error = refusals_of(source, np.ones(3))
    marked = [number for number, line in enumerate(source.split("\n"), 1) for _ in range(line.count("# here"))]
    assert sorted(refusal.line for refusal in error.refusals) == marked
    assert all(refusal.advice and refusal.advice in str(error) for refusal in error.refusals)
    assert (error.line, error.cause) == (2, "input is not supported")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_refusal_that_a_wrong_guess_causes_is_not_listed():
    source = "def f(x, k):\n    v = k[0] if x[0] else True\n    x[0] = -v\n    open(x)"
    assert [refusal.line for refusal in refusals_of(source, np.ones(3), np.ones(3, np.int8)).refusals] == [4]


def test_the_line_is_that_of_the_callee():
    helper = define("def helper(x):\n    x[0] = 1\n    return vars(x)", "helper")
    with pytest.raises(polyc.UnsupportedError, match="line 3: vars is not supported\n    return vars"):
        interpreted(define("def f(x):\n    return helper(x)", helper=helper), np.ones(3))


def test_loops_of_callees_count_towards_the_depth():
    step = "def f{}(x):\n    for i in range(1):\n        for j in range(1):\n            f{}(x)\n    x[0] += 1\n"
    source = "def f0(x):\n    pass\n" + "".join(step.format(n + 1, n) for n in range(17))
    interpreted(define(source, "f16"), x := np.zeros(3))
    assert x[0] == 16
    with pytest.raises(polyc.UnsupportedError, match="loops are nested more than 32 deep"):
        interpreted(define(source, "f17"), np.ones(3))


def test_a_sure_mismatch_of_shapes_is_found_before_anything_is_written():
    x = np.zeros(3)
    with pytest.raises(polyc.ShapeError, match=r"\(3,\) and \(2,\).*line 3"):
        interpreted(define("def f(x):\n    x[:] = 1\n    return x + x[1:]"), x)
    assert not x.any()


def test_code_that_cannot_run_is_not_refused():
    source = "def f(x, verbose=False, log=None):\n    if verbose or log is not None:\n        print(x)\n    return x[0]"
    assert interpreted(define(source), np.ones(3)) == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(x, lazy=False):\n    if lazy:\n        yield x  # here\n    return x", "yield"),
        ("def f(x):\n    return x\n    yield from x  # here", "yield"),
        ("def g(x):\n    y = yield x  # here\ndef f(x):\n    for v in g(x):\n        pass", "yield"),
        ("f = lambda x: x if True else (yield)  # here", "yield"),
        ("async def f(x):  # here\n    return x", "'async'"),
        ("async def g(x):  # here\n    yield x\ndef f(x):\n    return g(x)", "'async'"),
    ],
)
def test_a_generator_or_a_coroutine_is_refused_even_if_it_never_yields(source, cause):
    with pytest.raises(polyc.UnsupportedError, match=f"{cause} is not supported") as caught:
        interpreted(define(source), 1.0)
    assert source.split("\n")[caught.value.line - 1].endswith("# here")


def test_a_generator_cannot_be_returned_or_kept():
    for use, cause in (
        ("return g(x)", "cannot return a value of type generator"),
        ("y = g(x)", "only where it is made"),
    ):
        assert cause in refusals_of(f"def g(x):\n    return x\n    yield\ndef f(x):\n    {use}", 1.0).cause


def test_an_inner_generator_that_is_never_called_does_no_harm():
    assert interpreted(define("def f(x):\n    def g():\n        yield x\n    return x + 1"), 1) == 2


@pytest.mark.parametrize("body", ["pass", "...", '"""See the overload."""', "return None", "return NotImplemented"])
def test_the_stub_of_a_numba_overload_is_refused(body):
    extending = needs_module("numba.extending", "numba")
    clear = define(f"def clear(x):\n    {body}", "clear", __name__=__name__)
    f = define("def f(x):\n    clear(x)\n    return x[0]", clear=clear)
    assert interpreted(f, np.ones(3)) == 1  # an empty function as such is fine
    extending.overload(clear)(lambda x: lambda x: x.fill(0))
    with pytest.raises(polyc.UnsupportedError, match="line 2: clear is an empty stub whose code is a Numba overload"):
        interpreted(f, np.ones(3))


def test_a_function_that_numba_overloads_keeps_its_own_body():
    double = define("def double(x):\n    return 2 * x", "double", __name__=__name__)
    needs_module("numba.extending", "numba").register_jitable(double)
    assert interpreted(lambda x: double(x), 4) == 8


@pytest.mark.parametrize(
    ("test", "cause"),
    [("stages", "cannot take the truth"), ("stages == abs", "cannot compare"), ("logged(x)", "not supported")],
)
def test_an_answer_that_an_object_computes_is_not_compiled_in(test, cause):
    class Stages:
        __call__ = __len__ = __eq__ = lambda self, *args: 0

    class Logged(functools.partial):
        def __call__(self, x):
            return 0

    f = define(f"def f(x):\n    return 1 if {test} else x", stages=Stages(), logged=Logged(abs))
    with pytest.raises(polyc.UnsupportedError, match=cause):
        interpreted(f, 2)
