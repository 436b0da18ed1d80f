"""The NumPy table against NumPy, through `jit` and `trace`: on every dtype, and on empty, infinite and NaN inputs.

Where NumPy raises, polyc must raise or refuse. Where NumPy answers, polyc must agree, or refuse for a known reason.
"""

import ast
import copy
import re
import runpy
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.call.contract import Contract
from polyc.call.invocation import Invoker
from polyc.call.translating import translate_call
from polyc.frontend.numpy import TABLE, Form, entry_of
from polyc.frontend.numpy.table import IS_EXTERNAL, NO_OPERATOR, NOT_HANDED_OVER, SIZE_FROM_DATA
from polyc.frontend.python.library.registry import HANDLERS
from polyc.frontend.trace.primitives import PRIMITIVES
from polyc.frontend.trace.ufuncs import SPECIAL
from polyc.graph import ufuncs
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret
from tests.agreement import define
from tests.frontend import numpy_cases as cases
from tests.needs import needs_module

ERRORS = (ArithmeticError, IndexError, TypeError, ValueError)

#: What `jit` may refuse although NumPy takes it.
KNOWN_REFUSALS = re.compile(
    r"complex|np\.round of booleans|"
    r"np\.arange with a float argument|a size must be an integer, not a value of type bool"
)

#: What `trace` may refuse besides: what no pure graph of known shapes can mean.
UNTRACEABLE = re.compile(f"graphs are pure|{IS_EXTERNAL}|{SIZE_FROM_DATA}|{KNOWN_REFUSALS.pattern}")

#: In these NumPy asks for the value of a traced number, as a Python number or a size, before polyc sees the call.
NEED_A_VALUE = re.compile(r"\.item\(|T\.type\([np]|np\.(arange\(|mgrid\[)p")

UFUNC_CASES = {f"np.{ufunc.__name__}({', '.join('xy'[: ufunc.nin])})": ufunc for ufunc in ufuncs.RULES}

#: Each case, with the kinds of dtype on which it must be exact.
CASES = {
    **{case: "biuf" if cases.EXACT_UFUNCS.fullmatch(ufunc.__name__) else "" for case, ufunc in UFUNC_CASES.items()},
    **dict.fromkeys(["np.add(x, y)", "np.divide(x, y)", "np.reciprocal(x)", *cases.split(cases.EXACT)], "biufc"),
    **dict.fromkeys([*cases.split(cases.EXACT_ON_REALS), "x ** 2", "x ** 2.0", "x ** np.int64(2)"], "biuf"),
    **dict.fromkeys(cases.split(cases.CLOSE), ""),
    **dict.fromkeys(cases.split(cases.MIXED), "biufc"),
    **dict.fromkeys(cases.split(cases.DERIVED_EXACT), "biuf"),
    **dict.fromkeys(cases.split(cases.DERIVED_CLOSE), ""),
}
DERIVED = {*cases.split(cases.DERIVED_EXACT), *cases.split(cases.DERIVED_CLOSE)}


#: Faults of early releases, which polyc does not copy: each case with the release from which it is compared.
MENDED_IN_NUMPY = {
    "x ** c": "2.3.0",  # the type of a power of booleans depended on a float's value
    "np.sinc(0 * p)": "2.3.0",  # NaN in float16
    **dict.fromkeys(["np.add(n, 1, dtype=T)", "np.clip(v, None, None)"], "2.1.0"),
    **dict.fromkeys(["np.bincount(p)[1]", "np.bincount(v[:0], minlength=1)[0]"], "2.3.0"),  # uint64 was an error
}


def function_of(case):
    tree = ast.parse(case)
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and len(node.id) == 1})
    *statements, result = map(ast.unparse, tree.body)
    return define(f"def f_({', '.join(names)}): {'; '.join([*statements, f'return {result}'])}", "f_"), names


def trials(names, dtypes):
    """Groups of argument lists. Those of one group have the same types and shapes."""
    for dtype in dtypes if set(names) - set("ncjmk") else dtypes[:1]:
        for other in dtypes if "o" in names else [None]:
            yield dtype, cases.argument_lists(names, dtype, other)
        if dtype in ("u1", "f4") and "o" not in names:
            yield from ((dtype, [arguments]) for arguments in cases.empty_argument_lists(names, dtype))


def jitted(function):
    """Runs in the interpreter. A translation serves for as long as its contract admits the arguments."""
    contract = invoke = None

    def call(*args):
        nonlocal contract, invoke
        if contract is None or contract.objection(args):
            translation = translate_call(function, args)
            contract = Contract(translation)
            invoke = partial(Invoker(contract), partial(interpret, verify(translation.function)))
        return invoke(args, args)

    return call


def traced(function):
    graph = None

    def call(*args):
        nonlocal graph
        inputs = [arg for arg in args if not isinstance(arg, np.dtype)]
        graph = graph or polyc.trace(function, *args)
        if len(graph.inputs) < len(inputs):
            fixed, graph = graph, None
            return fixed.evaluate(*(arg for arg in inputs if type(arg) is not int))
        return graph.evaluate(*inputs)

    return call


def outcome(function, args):
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(*map(copy.copy, args))
        except (*ERRORS, polyc.UnsupportedError) as error:
            return error


def difference(got, want, case, is_exact, compares_types):
    """None if they agree."""
    if isinstance(want, tuple | list) and isinstance(got, tuple | list) and len(got) == len(want):
        return next(filter(None, (difference(*pair, case, is_exact, compares_types) for pair in zip(got, want))), None)
    if compares_types and type(got) is not type(want) and not isinstance(want, np.generic):
        return f"got {got!r}, not {want!r}"
    got, want = np.asarray(got), np.asarray(want)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"got {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    with np.errstate(all="ignore"):
        wrong = ~agreement(got, want, case, is_exact)
    return f"at {np.argwhere(wrong)[:4].tolist()} got {got[wrong][:4]}, not {want[wrong][:4]}" if wrong.any() else None


def agreement(got, want, case, is_exact):
    if want.dtype.kind not in "fc":
        return got == want
    if is_exact:
        pairs = [(got.real, want.real), (got.imag, want.imag)]
        # NumPy does not say which of two zeros is the greater.
        any_sign = bool(re.search("max|min|clip|sort", case))
        same = [(a == b) & (any_sign | (np.signbit(a) == np.signbit(b))) | np.isnan(a) & np.isnan(b) for a, b in pairs]
        return same[0] & same[1]
    info = np.finfo(want.dtype)
    is_elementwise = not re.search(r"\b[vwABS]\b", case)
    size = np.where(np.isfinite(want), abs(want), 0)
    slack = (4 if want.itemsize == 2 else 32) * info.eps * (size if is_elementwise else size.max(initial=1))
    if want.dtype.kind == "c" and re.search(r"\*\*|power", case):
        # It is exp(y log x), which magnifies the error of the logarithm.
        slack *= np.maximum(abs(np.log(size + (size == 0))) / 8, 1)
    close = np.isfinite(want) & (abs(got - want) <= slack + info.smallest_subnormal)
    if want.dtype.kind == "f":
        return close | agreement(got, want, case, True)
    if not is_elementwise or re.search(r"\*|multiply|square|power", case):
        # Which parts of an overflowing complex product are NaN depends on how it was fused and ordered.
        return close | ~np.isfinite(got) & ~np.isfinite(want)
    # C leaves the sign beside a NaN open.
    unsigned = [np.where(np.isnan(z), abs(part), part) for z in (got, want) for part in (z.real, z.imag)]
    return close | agreement(unsigned[0], unsigned[2], case, False) & agreement(unsigned[1], unsigned[3], case, False)


def disagreements(case, front_end, dtypes, may_refuse):
    if np.lib.NumpyVersion(np.__version__) < MENDED_IN_NUMPY.get(case, "2.0.0"):
        pytest.skip("this release of NumPy has a fault here")
    function, names = function_of(case)
    for dtype, group in trials(names, dtypes):
        ours = front_end(function)
        for args in group:
            want, got = outcome(function, args), outcome(ours, args)
            if isinstance(got, polyc.UnsupportedError) and (isinstance(want, Exception) or may_refuse(got.cause)):
                continue
            if isinstance(want, Exception) or isinstance(got, Exception):
                found = isinstance(want, Exception) != isinstance(got, Exception) and f"got {got!r}, not {want!r}"
            else:
                found = difference(got, want, case, dtype.kind in CASES[case], front_end is jitted)
            if found:
                yield f"{dtype}: {found}, for {dict(zip(names, args))}"
                break


def named_in(case):
    return [eval(name) for name in re.findall(r"np(?:\.\w+)+", case)]


def test_each_entry_has_a_case():
    covered = {id(x) for case in CASES for x in named_in(case)}
    assert {name for name, entry in TABLE.items() if id(entry.function) not in covered} == set()


def test_the_front_ends_take_the_functions_of_the_table_and_no_others():
    modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == "numpy"]
    handled = [x for module in modules for x in vars(module).values() if id(x) in HANDLERS]
    own = {id(x) for x in handled if x.__module__.startswith("numpy")} | {id(np.mgrid), id(np.ogrid)}
    iterators = {id(np.ndindex), id(np.ndenumerate), id(np.nditer)}
    assert own - iterators == {id(entry.function) for entry in TABLE.values()}
    assert {id(x) for x in PRIMITIVES} <= {id(x.function) for x in TABLE.values() if x.form is Form.PRIMITIVE}


def test_the_list_in_the_docs_is_current():
    tool = runpy.run_path(Path(__file__).parents[2] / "tools" / "list_numpy_functions.py")
    page = tool["PAGE"].read_text()
    assert page == tool["updated"](page), "run tools/list_numpy_functions.py"


def test_trace_takes_each_entry_unless_the_table_says_why_not():
    pending = {id(entry.function): entry for entry in TABLE.values()}
    for case in CASES:
        if pending.keys() & set(map(id, named_in(case))):
            function, names = function_of(case)
            for dtype in map(np.dtype, ("f8", "i8")):
                if not isinstance(outcome(traced(function), cases.argument_lists(names, dtype, dtype)[0]), Exception):
                    pending = {key: x for key, x in pending.items() if key not in map(id, named_in(case))}
                    break
    assert {entry.name for entry in pending.values()} == {name for name, x in TABLE.items() if x.untraceable}


#: Each function meets every dtype in the first case that names it. Its further cases leave out the middle widths.
FIRST_CASES = set({id(x): case for case in reversed(CASES) for x in named_in(case)}.values())


def dtypes_for(case):
    if case in DERIVED:
        return [np.dtype("i1"), np.dtype("f4")]
    return [dtype for dtype in cases.DTYPES if case in FIRST_CASES or dtype not in ("i2", "i4", "u2", "u4", "c8")]


@pytest.mark.parametrize("case", CASES)
def test_jit(case):
    assert list(disagreements(case, jitted, dtypes_for(case), KNOWN_REFUSALS.search)) == []


@pytest.mark.parametrize(
    "case, dtype", [("x ** c", "f4"), ("x ** n", "c16"), ("np.sin(x)", "c8"), ("np.sort(x)", "f4")]
)
def test_as_machine_code(case, dtype):
    assert list(disagreements(case, polyc.jit, [np.dtype(dtype)], KNOWN_REFUSALS.search)) == []


def test_sorting_and_splitting_at_sizes_that_change():
    def function(a):
        left, right = np.split(a, 2, axis=1)
        order = np.argsort(left - right, axis=0, stable=True)
        a[0] = 0
        return np.take_along_axis(right, order, 0), np.sort(a[1:] * 2)

    kernel = polyc.jit(function)
    for shape in [(3, 4), (9, 6), (17, 22), (1, 2)]:
        a = np.random.default_rng(0).integers(0, 9, shape)
        assert difference(kernel(a.copy()), function(a.copy()), "", True, True) is None
    with pytest.raises(ValueError, match="equal parts"):
        kernel(np.ones((4, 5), int))


def test_a_compiled_graph_checks_a_python_int_and_rounds_a_running_sum():
    def function(u, n, h):
        return u + n, np.cumsum(h)

    u, h = np.arange(3, dtype="u1"), np.float16([2048, 1, 1])
    model = polyc.compile(polyc.trace(function, u, 2, h))
    assert difference(model(u, 255, h), function(u, 255, h), "", True, False) is None
    with pytest.raises(OverflowError):
        model(u, 256, h)


def reaches_the_table(case):
    entries = filter(None, map(entry_of, named_in(case)))
    return all(entry.untraceable not in (NO_OPERATOR, NOT_HANDED_OVER) for entry in entries)


@pytest.mark.parametrize("case", list(filter(reaches_the_table, CASES)))
def test_trace(case):
    real = [dtype for dtype in dtypes_for(case) if dtype.kind != "c"]
    if any(entry.form is Form.LOOPS for entry in filter(None, map(entry_of, named_in(case)))):
        # The node holds the loops that `test_jit` runs on every dtype.
        real = [np.dtype("u1"), np.dtype("f4")]
    real = [np.dtype("f8")] if case in DERIVED else real
    may_refuse = re.compile("needs an array's values") if NEED_A_VALUE.search(case) else UNTRACEABLE
    assert list(disagreements(case, traced, real, may_refuse.search)) == []


@pytest.mark.parametrize("name", SPECIAL)
def test_a_traced_ufunc_of_scipy(name):
    ufunc = getattr(needs_module("scipy.special", "scipy"), name)
    for dtype in cases.DTYPES[:-2]:
        x = np.array([0.5, 1, 2.5, 7, np.inf, np.nan] if dtype.kind == "f" else [1, 2, 7], dtype)
        assert difference(traced(lambda x: ufunc(x))(x), ufunc(x), name, False, False) is None


def test_python_divides_complex_numbers_in_its_own_way():
    call = jitted(lambda a, b: (a / b, a**-3))
    for a, b in np.random.default_rng(0).normal(size=(20, 4)).view(complex).tolist():
        assert call(a, b) == (a / b, a**-3)


def test_complex_functions_reach_both_ends_of_the_range():
    info = np.finfo(float)
    sizes = np.array([info.max, -info.max, info.smallest_subnormal]) * (1 + 1j)
    for ufunc, z in [(f, sizes) for f in (np.sqrt, np.log)] + [(np.exp, 710 + 0.8j), (np.cosh, 710.6 + 0.8j)]:
        got, want = jitted(lambda f, z: f(z))(ufunc, z), ufunc(z)
        np.testing.assert_allclose([got.real, got.imag], [want.real, want.imag], rtol=1e-14)


def test_a_sum_of_float16_is_not_bounded_by_the_type():
    """Added one by one in float16, ones would stop counting at 2048. And it holds no count beyond 65504."""
    ones = np.ones(2100, np.float16)
    assert jitted(lambda x: np.convolve(x, x, "valid"))(ones) == 2100
    signs = np.tile(np.float16([0.5, -0.5]), 35_000)
    assert polyc.jit(lambda x: x.var())(signs) == traced(lambda x: x.var())(signs) == 0.25


@pytest.mark.parametrize(
    "function", [lambda n: n * n * n, lambda n: n << 23, lambda n: (-n) ** 2, lambda n: -(-n << 23)]
)
def test_a_traced_python_int_does_not_wrap(function):
    call = traced(function)
    assert call(5) == function(5)
    with pytest.raises(OverflowError):
        call(2**40)
