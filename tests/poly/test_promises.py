"""`prange` puts a loop on threads where only data could tell that this is safe, and not where it is unsafe."""

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, define
from tests.needs import needs_module

N = 40_000
MACHINE = polyc.Machine(cores=2)


def arguments():
    rng = np.random.default_rng(0)
    starts = np.linspace(0, N, 101).astype(np.int64)
    return rng.random(N), np.zeros(N), rng.permutation(N), rng.integers(0, 8, N), starts, np.zeros((N, 2))


def function_of(body):
    lines = "".join(f"    {line}\n" for line in body.strip().split("\n"))
    return define(f"def f(x, out, index, k, starts, rows):\n{lines}", prange=polyc.prange)


def explained(body, **options):
    """The explanation of the automatic schedule, whose results must be Python's."""
    function = function_of(body)
    schedule = polyc.program(function, *arguments(), **options).autoschedule(machine=MACHINE)
    kernel = schedule.compile(threads=2)
    assert_agrees(function, arguments, lambda _, *args, **ignored: kernel(*args))
    return schedule.explain()


BELIEVED = {
    "scatter": "for i in prange(len(x)):\n    out[index[i]] = np.exp(np.sin(x[i]))",
    "rows from data, sums and a private array": """
total, count, both = 0, 0, np.zeros(2)
for i in prange(len(starts) - 1):
    scratch = np.zeros(2)
    for p in range(starts[i], starts[i + 1]):
        out[p] = x[p] + scratch[0]
        scratch[p % 2] += x[p]
        if x[p] > 0.5:
            count += 1
    total += scratch[1]
    both += scratch
return total, count, both
""",
    "ownership of a value": """
for i in prange(2):
    for j in range(len(x)):
        p = k[j]
        if p % 2 != i:
            continue
        out[p] = x[j] - out[p]
""",
    "bounds from data": """
for block in range(2):
    for i in prange(starts[block], starts[block + 1]):
        out[index[i]] = x[i]
        while out[index[i]] > 1e-3:
            out[index[i]] /= 2
""",
    "bounds that are not affine": """
for block in range(3):
    for i in prange(block * block * 1000, (block + 1) * (block + 1) * 1000):
        out[index[i]] = x[i]
        while out[index[i]] > 1e-3:
            out[index[i]] /= 2
""",
}


@pytest.mark.parametrize("name", BELIEVED)
def test_a_promise_brings_threads(name):
    text = explained(BELIEVED[name])
    assert "prange is taken at its word for out\n" in text + "\n"
    assert "i: parallel" in text
    plain = polyc.program(function_of(BELIEVED[name].replace("prange", "range")), *arguments())
    assert "i: parallel" not in plain.autoschedule(machine=MACHINE).explain()


def test_an_error_on_a_thread_is_raised():
    function, args = function_of(BELIEVED["scatter"]), arguments()
    kernel = polyc.program(function, *args).schedule().parallel("i").compile(threads=2)
    args[2][-5] = N
    with pytest.raises(IndexError, match="line 3"):
        kernel(*args)


def test_sums_into_long_rows_are_believed():
    text = explained("for i in prange(len(x)):\n    for d in range(2):\n        rows[index[i], d] += np.exp(x[i] * d)")
    assert "taken at its word for rows" in text and "i: parallel" in text and "partial" not in text


@pytest.mark.parametrize(
    ("body", "through"),
    [
        ("for i in prange(1, len(x)):\n    x[i] += x[i - 1]\n    out[index[i]] = k[i]", "x"),
        ("n = 0\nfor i in prange(len(x)):\n    if x[i] > 0.5:\n        out[n] = x[i]\n        n += 1", "n"),
        ("for i in prange(len(x)):\n    if x[i] > 0.5:\n        out[0] = i", "out"),
        ("for i in prange(99):\n    for j in range(k[i]):\n        out[j] = x[i] - out[j]", "out"),
        ("for i in prange(99):\n    for j in range(99):\n        out[index[j]] = x[i]", "out"),
    ],
)
def test_a_false_promise_keeps_pythons_answer(body, through):
    text = explained(body)
    assert f"the promise is false, since its iterations depend on one another through {through}" in text
    assert "i: parallel" not in text


@pytest.mark.parametrize("strict", [False, True])
def test_a_scatter_add_keeps_pythons_answer(strict):
    text = explained("hist = np.zeros(8)\nfor i in prange(len(x)):\n    hist[k[i]] += x[i]\nreturn hist", strict=strict)
    assert "taken at its word" not in text
    assert ("the updates of hist must keep their order" in text) == strict


def test_a_loop_that_grows_a_list_keeps_its_order():
    body = "found = []\nfor i in prange(99):\n    found.append(i)\n    x[index[i]] = i\nreturn found"
    assert "prange keeps Python's order" in explained(body)


@pytest.mark.parametrize(
    "body",
    [
        "for i in prange(0, 98, 2):\n    out[k[i]] = x[i]\n    out[k[i + 1]] = x[i + 1]",
        "for i in prange(99):\n    out[k[i]] = x[i]\n    if x[i] > 0.9:\n        break",
    ],
)
def test_a_respelled_loop_promises_no_more_than_it_did(body):
    program = polyc.program(function_of(body), *arguments())
    is_as_written = "prange(0, 98, 2)" in program.schedule().compile().stages["normalize"]
    assert ("taken at its word" in program.schedule().explain()) == is_as_written


def test_a_proved_loop_is_scheduled_like_any_other():
    body = "for i in prange(len(x)):\n    for d in range(2):\n        rows[i, d] = x[i] * d"
    promised, plain = (
        polyc.program(function_of(text), *arguments()).autoschedule(machine=MACHINE)
        for text in (body, body.replace("prange", "range"))
    )
    assert promised.steps == plain.steps
    assert "prange is proved independent" in promised.explain()


def test_only_threads_rely_on_the_promise():
    schedule = polyc.program(
        function_of("for i in prange(99):\n    out[k[i]] = x[i] - out[k[i]]"), *arguments()
    ).schedule()
    schedule.parallel("i")
    with pytest.raises(polyc.IllegalScheduleError):
        schedule.vectorize("i")


def test_a_test_of_ownership_is_believed():
    body = "for i in prange(8):\n    for j in range(99):\n        if k[j] == i:\n            out[j] = x[j] - out[j]"
    assert "taken at its word for out" in polyc.program(function_of(body), *arguments()).schedule().explain()


def test_numba_makes_the_promise_only_if_it_is_parallel():
    numba = needs_module("numba")
    for parallel in (False, True):
        callee = numba.njit(parallel=parallel)(function_of(BELIEVED["scatter"]))
        for function in (callee, define("def f(*args):\n    callee(*args)", callee=callee)):
            assert ("prange" in polyc.program(function, *arguments()).schedule().explain()) == parallel
