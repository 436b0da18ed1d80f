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
