"""Python, the native dispatcher and exported functions accept and refuse the same calls."""

import random
from collections import Counter

import numpy as np
import pytest

import polyc
from polyc import ir
from polyc.call import preconditions
from polyc.call.arguments.operands import address
from polyc.call.contract import Contract
from polyc.export.argument_checks import pointer_checks
from polyc.export.interface import Parameter, Routine
from polyc.frontend import interface
from polyc.frontend.arguments import describe
from polyc.frontend.parameters import Parameters
from polyc.ir import build
from polyc.ir.builder import Builder
from polyc.ir.interpreter import evaluate
from tests.driver.support import python_calls

MEMORY = np.zeros(4000)


def scaling(layout):
    """y = k x, for two matrices of any one shape, and a k that is less than their number of rows."""
    builder = Builder()
    matrix = interface.ArrayArgument(ir.DType.FLOAT64, (interface.Size("m", 3), interface.Size("n", 3)), layout)
    parameters = Parameters([matrix, matrix, describe(1)], ["x", "y", "k"], builder.name)
    x, y, k = parameters.array((0,)), parameters.array((1,)), parameters.scalar((2,))
    parameters.decide(build.lt(k, x.shape[0]))
    with builder.loops("ij", x.shape) as at:
        builder.store(y[at], x[at] * build.cast(k, x.dtype))
    return parameters.finish("scale", builder.finish())


def matrix(layout, shape, start, strides=None, dtype="f8"):
    usual = {"C": (shape[1], 1), "F": (1, shape[0]), "rows": (-7, 1), "strided": (11, -2)}[layout]
    return np.ndarray(shape, dtype, MEMORY, int(8 * start), [8 * stride for stride in strides or usual])


def random_call(rng, layout):
    """Mostly a good call, which now and then breaks a condition or two."""
    shape, arrays = (rng.randint(1, 4), rng.randint(1, 4)), []
    for start in (1000, rng.choice([2000, 2000, rng.randint(980, 1020)])):
        array = matrix(
            layout,
            shape if rng.random() < 0.9 else (rng.randint(0, 4), rng.randint(0, 4)),
            start + 0.5 * (rng.random() < 0.05),
            None if rng.random() < 0.75 else (rng.randint(-4, 4), rng.randint(-1, 2)),
            rng.choices(["f8", "i8"], [30, 1])[0],
        )
        array.flags.writeable = rng.random() < 0.95
        arrays.append(array if rng.random() < 0.97 else array[None])
    return (*arrays, rng.choices([0, 3, 0.0], [25, 4, 1])[0])


def refusal(contract, call):
    """Python's verdict: its message, or None."""
    try:
        if error := contract.objection(call):
            raise error
        contract.check_writes(call)
    except (polyc.PolycError, ValueError) as error:
        return str(error)
    return None


def is_native(kernel, call):
    """Does the call run without passing through Python?"""
    before = python_calls(kernel)
    try:
        kernel(*call)
    except (polyc.PolycError, ValueError):
        return False
    return python_calls(kernel) == before


def needs_python(contract, call):
    """To copy an array, to find a faster kernel, or to tell that arrays within one another's bounds do not meet."""
    x, y, _ = call
    is_plain = x.flags.aligned and y.flags.aligned and x.size > 0 and not np.may_share_memory(x, y)
    return not is_plain or contract.is_too_general(call)


@pytest.mark.parametrize(
    "layout, causes",
    [
        ("C", ["in C order"]),
        ("F", ["in Fortran order"]),
        ("rows", ["with contiguous rows", "overlap one another"]),
        ("strided", ["overlap one another"]),
    ],
)
def test_native_code_accepts_and_refuses_what_python_does(layout, causes):
    kernel, rng, refusals, accepted = polyc.Kernel(scaling(layout)), random.Random(0), [], 0
    contract = kernel._executable.contract
    kernel(matrix(layout, (3, 3), 1000), matrix(layout, (3, 3), 2000), 0)
    for _ in range(800):
        call = random_call(rng, layout)
        if message := refusal(contract, call):
            assert not is_native(kernel, call), message
            refusals.append(message)
        elif not needs_python(contract, call):
            assert is_native(kernel, call)
            accepted += 1
    assert accepted > 50
    for cause in [*causes, "int64", "Python float", "axes", "of shape", "x and y overlap", "read-only", "calls where"]:
        assert any(cause in message for message in refusals), cause


def exported_faults(translation, call):
    """The messages of the checks that an exported function would fail."""
    contract, params = Contract(translation), translation.function.params
    arrays = [Parameter(b.name, "array", b, path in contract.written) for path, b in contract.buffers.items()]
    numbers = [Parameter(param.name, "scalar", param) for param in params if isinstance(param, ir.Var)]
    values = contract.environment(call) | {array.var.name: address(x) for array, x in zip(arrays, call)}
    checks = pointer_checks(Routine("scale", (*numbers, *arrays), ()))
    return [check.fault.message for check in checks if not evaluate(check.condition, values)]


def test_an_exported_function_refuses_the_overlaps_that_python_does():
    translation, rng, seen = scaling("strided"), random.Random(0), Counter()
    contract = Contract(translation)
    for _ in range(200):
        shape, pitch = (rng.randint(1, 3), rng.randint(0, 3)), rng.randint(-9, 9)
        x, y = (matrix("strided", shape, rng.randint(990, 1010), (pitch, rng.choice([1, 1, -1, 0]))) for _ in "xy")
        refused, faults = bool(refusal(contract, (x, y, 0))), exported_faults(translation, (x, y, 0))
        seen[refused, np.may_share_memory(x, y), bool(faults)] += 1
    assert not seen[True, False, False] and not seen[True, True, False] and not seen[False, False, True]
    assert seen[True, False, True] and seen[True, True, True] and seen[False, True, False]


def test_a_new_condition_reaches_every_kind_of_caller(monkeypatch):
    def of_writing(array, function):
        fault = ir.Fault(ir.Status.VALUE, "odd")
        yield preconditions.Precondition(build.eq(array.address % 16, 0), ValueError, lambda _: "odd", fault)

    monkeypatch.setattr(preconditions, "of_writing", of_writing)
    translation, even = scaling("C"), 2000 + address(MEMORY) // 8 % 2
    kernel, x = polyc.Kernel(translation), matrix("C", (3, 3), 1000)
    good, bad = ((x, matrix("C", (3, 3), start), 0) for start in (even, even + 1))
    kernel(*good)
    assert is_native(kernel, good) and not exported_faults(translation, good)
    assert exported_faults(translation, bad) == ["odd"]
    with pytest.raises(ValueError, match="odd"):
        kernel(*bad)
