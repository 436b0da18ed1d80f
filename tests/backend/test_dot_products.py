"""Dot products of words reach each processor's instruction."""

import numpy as np
import pytest

from polyc.backend.codegen import assembly_text
from polyc.backend.target import host, retarget
from polyc.ir import DType, build
from tests.backend.harness import apply, elementwise


@pytest.mark.parametrize(
    ("cpu", "name", "instruction"),
    [
        ("x86-64-v2", "dot2", "pmaddwd"),
        ("x86-64-v3", "dot2", "vpmaddwd"),
        ("x86-64-v4", "dot2", "vpmaddwd"),
        ("alderlake", "dot4u", "vpdpbusd"),
        ("cascadelake", "dot4u", "vpdpbusd"),
        ("neoverse-n1", "dot4", "sdot"),
        ("neoverse-v2", "dot4u", "usdot"),
    ],
)
def test_the_instruction_is_used(cpu, name, instruction):
    machine = retarget(host(), cpu, "aarch64-linux-gnu" if "neoverse" in cpu else "x86_64-linux-gnu")
    function = elementwise([lambda total, a, b: total + build.op(name, a, b)], [DType.INT32] * 3, machine.lanes(4))
    assert f"\t{instruction}\t" in assembly_text(function, machine)


@pytest.mark.parametrize("lanes", [1, 4, 8, 16])
@pytest.mark.parametrize(
    ("name", "first", "second"), [("dot2", "i2", "i2"), ("dot4", "i1", "i1"), ("dot4u", "u1", "i1")]
)
def test_the_fields_are_those_of_a_view(name, first, second, lanes):
    total, a, b = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (3, 48), np.int32)
    (found,) = apply([lambda total, a, b: total + build.op(name, a, b)], [total, a, b], lanes)
    wanted = total + (a.view(first).astype(int) * b.view(second)).reshape(48, -1).sum(1)
    np.testing.assert_array_equal(found, wanted.astype(np.int32))
