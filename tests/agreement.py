"""Running a function under CPython, the IR's interpreter and as compiled code, and comparing all that can be seen."""

import linecache
import math
import textwrap
import warnings
from functools import partial
from itertools import count

import numpy as np

import polyc
from polyc.call.arguments.operands import as_operands
from polyc.call.arguments.signature import Binder
from polyc.call.contract import Contract
from polyc.call.invocation import Invoker
from polyc.call.translating import translate_call
from polyc.driver.lock import compiling
from polyc.ir import FloatMode
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret

ERRORS = (IndexError, ZeroDivisionError, OverflowError, UnboundLocalError, AssertionError, ValueError)

_cells = count()


def define(source, name="f", **names):
    """A function from text, whose source can be found as that of a notebook cell can."""
    source, file = textwrap.dedent(source).lstrip("\n"), f"<cell {next(_cells)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    namespace = {"np": np, "math": math, **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace[name]


def interpreted(function, *args, strict=False, symbolic=False):
    """Translate the function for these arguments, and run that in the interpreter."""
    translation = translate_call(function, args, mode=FloatMode.of(strict), symbolic=symbolic)
    originals = (*Binder(function.__name__, function=function).bind(args, {}), *translation.captured)
    with compiling():
        run = partial(interpret, verify(translation.function))
        return Invoker(Contract(translation))(run, as_operands(originals, translation.names), originals)


def compiled(function, *args, strict=False, symbolic=False):
    return polyc.Kernel(translate_call(function, args, mode=FloatMode.of(strict), symbolic=symbolic))(*args)


def assert_agrees(function, make_args, *runners, strict=False, symbolic=False, exact=False):
    """Compare results, exceptions and the memory behind every argument. Returns Python's result or error type."""
    want, want_args = _outcome(function, make_args)
    for runner in runners or (interpreted, compiled):
        got, got_args = _outcome(partial(runner, function, strict=strict, symbolic=symbolic), make_args)
        if want in ERRORS if isinstance(want, type) else isinstance(got, type) and got in ERRORS:
            assert got is want, f"{runner.__name__}: got {got!r}, and Python {want!r}"
            continue
        assert_same(got, want, exact, f"{runner.__name__}: the result")
        for number, (ours, theirs) in enumerate(zip(got_args, want_args)):
            if isinstance(ours, np.ndarray):
                assert_same(_owner(ours), _owner(theirs), exact, f"{runner.__name__}: argument {number}")
    return want


def assert_same(got, want, exact=False, what=""):
    assert type(got) is type(want), f"{what} is {got!r}, not {want!r}"
    if isinstance(want, np.ndarray | np.void) and want.dtype.names:
        assert got.dtype == want.dtype, what
        got, want = ([np.asarray(records)[name] for name in want.dtype.names] for records in (got, want))
    if isinstance(want, tuple | list):
        assert len(got) == len(want), what
        for number, pair in enumerate(zip(got, want)):
            assert_same(*pair, exact, f"{what}[{number}]")
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{what} is {got!r}, not {want!r}"
    if exact or want.dtype.kind not in "fc":
        np.testing.assert_array_equal(got, want, err_msg=what)
    else:
        tolerance = {16: 4e-3, 32: 1e-5, 64: 1e-11}[np.finfo(want.dtype).bits]
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale, err_msg=what)


def _outcome(call, make_args):
    args = make_args()
    with warnings.catch_warnings(action="ignore"):
        try:
            return call(*args), args
        except ERRORS as error:
            return next(kind for kind in ERRORS if isinstance(error, kind)), args


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
