"""The checksum that notices writes to weights."""

import numpy as np
import pytest

from polyc.api.models.checksums import checksum


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8"])
def test_edits_change_the_checksum(dtype):
    array = (np.random.default_rng(0).standard_normal((33, 35)) * 20).astype(dtype)
    bumped, balanced = array.copy(), np.zeros_like(array)
    bumped[-1, -1] += 1
    balanced[[0, 3]], balanced[[1, 2]] = 1, -1
    variants = [array, bumped, -array, array[::-1].copy(), array.T.copy(), array + balanced, np.zeros_like(array)]
    assert len(set(map(checksum, variants))) == len(variants)
    assert checksum(array.copy()) == checksum(array)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("length", [4, 8, 64, 256, 1024])
def test_sign_flips_in_a_balanced_pattern_do_not_cancel(dtype, length):
    signs = np.array([(-1) ** position.bit_count() for position in range(length)], dtype)
    assert checksum(signs) != checksum(-signs)


@pytest.mark.parametrize("length", [1, 2, 13])
def test_every_byte_of_an_unaligned_array_counts(length):
    array = np.zeros(20, np.uint8)[1 : 1 + length]
    found = {checksum(array)}
    for position in range(length):
        array[position] = 1
        found.add(checksum(array))
    assert len(found) == length + 1
