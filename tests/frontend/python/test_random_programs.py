"""Random programs mean the same to CPython, the interpreter and compiled code."""

import pytest

from tests.agreement import assert_agrees, compiled, interpreted
from tests.programs import affine_program, branching_program, numpy_program


def runners(seed, compiled_seeds):
    return (interpreted, compiled) if seed < compiled_seeds else (interpreted,)


@pytest.mark.parametrize("seed", range(40))
def test_affine_loops_match_bit_for_bit(seed):
    program = affine_program(seed)
    options = dict(strict=True, exact=True, symbolic=seed % 3 == 2)
    assert not isinstance(assert_agrees(program.function, program.arguments, *runners(seed, 8), **options), type)


@pytest.mark.parametrize("seed", range(60))
def test_branching_programs(seed):
    program = branching_program(seed)
    assert_agrees(program.function, program.arguments, *runners(seed, 8), symbolic=seed % 3 == 2)


@pytest.mark.parametrize("first", range(0, 80, 20))
def test_numpy_programs(first):
    for seed in range(first, first + 20):
        program = numpy_program(seed)
        assert_agrees(program.function, program.arguments, *runners(seed, 6), symbolic=seed % 3 == 2)
