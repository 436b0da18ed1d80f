"""Loops around more statements than the scheduler takes apart."""

import random
import runpy

import numpy as np
import pytest

import polyc
from polyc.poly.analysis import dependences
from polyc.poly.auto.table import MOST_STATEMENTS
from tests.poly.test_auto import AVX2, AVX512


def down_the_columns(tmp_path, lines):
    head = ["def f(c, d):", "    for j in range(1, c.shape[2] - 1):", "        for i in range(1, c.shape[1]):"]
    path = tmp_path / f"body{len(lines)}.py"
    path.write_text("\n".join([*head, *(" " * 12 + line for line in lines)]))
    return runpy.run_path(str(path))["f"]


def chain(length):
    return [f"c[{k + 1}, i, j] += 0.5 * c[{k}, i, j]" for k in range(length)]


def arrays(*shape):
    return np.random.default_rng(0).random(shape), np.ones(shape[1:])


@pytest.mark.parametrize("machine", [AVX2, AVX512], ids=["256", "512"])
def test_a_long_body_is_reordered_vectorized_and_threaded(tmp_path, machine):
    function = down_the_columns(tmp_path, chain(MOST_STATEMENTS + 1))
    schedule = polyc.program(function, *arrays(MOST_STATEMENTS + 2, 300, 350)).autoschedule(machine=machine)
    assert [step.kind for step in schedule.steps] == ["reorder", "vectorize", "parallel"]
    small = arrays(MOST_STATEMENTS + 2, 6, 13)
    polyc.program(function, *small).replay(schedule.to_json()).compile(threads=2).check(*small)


def test_one_dependence_in_a_long_body_forbids_the_interchange(tmp_path):
    function = down_the_columns(tmp_path, [*chain(MOST_STATEMENTS), "c[0, i, j] = c[7, i - 1, j + 1]"])
    with pytest.raises(polyc.IllegalScheduleError):
        polyc.program(function, *arrays(MOST_STATEMENTS + 1, 9, 9)).schedule().interchange("S0.j", "S0.i")


def test_the_pairs_of_statements_grow_linearly(tmp_path):
    scop = polyc.program(down_the_columns(tmp_path, chain(60)), *arrays(61, 9, 9))._scop
    assert sum(map(len, dependences.partners(scop, list(scop.statements)).values())) == 60 + 2 * 59


@pytest.mark.parametrize("extra", ["d[i, j] = c[3, i, j]", "c[i, 2, j] = d[i, j]", "assert d[i, j] > 0"])
def test_no_dependence_is_left_out(tmp_path, extra):
    pick = random.Random(extra).randrange
    lines = [f"c[{pick(9)}, i, j] = c[{pick(9)}, i - {pick(2)}, j] + d[i - 1, j]" for _ in range(18)]
    scop = polyc.program(down_the_columns(tmp_path, [*lines[:9], extra, *lines[9:]]), *arrays(9, 9, 9))._scop
    statements = scop.statements.values()
    every = [each for a in statements for b in statements for each in dependences.between(scop, a, b)]
    assert list(dependences.among(scop, scop.statements)) == every


def test_statements_that_touch_their_arrays_alike_share_their_pairs(tmp_path):
    lines = ["d[i, j] = d[i - 1, j]", "d[i, j] = d[i - 1, j] * 2", "d[i, j] = d[i, j - 1]"]
    scop = polyc.program(down_the_columns(tmp_path, lines), *arrays(9, 9, 9))._scop
    first, second, third = (
        next(each for each in dependences.between(scop, statement, statement) if each.kind == "flow")
        for statement in list(scop.statements.values())[-3:]
    )
    assert first.pairs is second.pairs and not first.pairs.is_equal(third.pairs)


def sums_of_digits(x, counts):
    for i in range(len(counts)):
        for a in range(max(0, i - 7), min(i + 1, 9)):
            for b in range(min(i, 2)):
                for c in range(max(0, i - 8), min(i, 10)):
                    for d in range(max(0, 3 - i), 4):
                        for e in range(min(i, 3)):
                            counts[i] += x[a + b + c + d + e]


def test_loops_that_differ_between_lanes_are_split_only_so_deep():
    arguments = np.arange(40), np.zeros(11, np.int64)
    kernel = polyc.program(sums_of_digits, *arguments).schedule().vectorize("i").compile()
    kernel.check(*arguments)
    assert 1 < kernel.stages["vectors"].count("for b") == kernel.stages["vectors"].count("for a")
