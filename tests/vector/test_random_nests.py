import random

import numpy as np
import pytest

from polyc.backend.codegen import compile_function
from polyc.backend.loader import load
from polyc.backend.target import host
from polyc.ir.interpreter import interpret
from polyc.vector import vectorize
from tests.vector.harness import MACHINES, arguments, check, copies
from tests.vector.programs import RandomNest, random_recurrence


def sizes(seed):
    draw = random.Random(seed)
    return {"m": draw.randrange(8), "n": draw.randrange(19)}


@pytest.mark.parametrize("seed", range(90))
def test_vector_code_computes_the_same_and_touches_no_more(seed):
    check(RandomNest(seed).function(), MACHINES[seed % 3], **sizes(seed))


@pytest.mark.parametrize("seed", range(40))
def test_recurrences_survive_windows_and_transposes(seed):
    check(random_recurrence(seed), MACHINES[seed % 3], **sizes(seed))


@pytest.mark.parametrize("seed", range(200, 216))
def test_compiled_vector_code_agrees_with_the_interpreter(seed):
    function = RandomNest(seed).function() if seed % 2 else random_recurrence(seed)
    expected = arguments(function, **sizes(seed))
    actual = copies(expected)
    interpret(function, expected)
    load(compile_function(vectorize(function, MACHINES[seed % 3]), host())).run(actual)
    for got, want in zip(actual, expected):
        np.testing.assert_array_equal(got, want)
