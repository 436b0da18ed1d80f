import random

import pytest

from tests.vector.harness import MACHINES, check
from tests.vector.programs import RandomNest


@pytest.mark.parametrize("seed", range(90))
def test_vector_code_computes_the_same_and_touches_no_more(seed):
    sizes = random.Random(seed)
    check(RandomNest(seed).function(), MACHINES[seed % 3], m=sizes.randrange(8), n=sizes.randrange(19))
