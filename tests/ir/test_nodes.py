"""Equal expressions are one object, however they were made."""

import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from polyc.ir import BOOL, INDEX, Buffer, Const, DType, Load, Op, Store, Var
from polyc.ir.heap import HeapBuffer


def test_every_spelling_gives_one_object():
    i = Var("i")
    assert i is Var("i", INDEX, 1) is Var(lanes=1, name="i") is replace(Var("j"), name="i")
    load = Buffer("x", DType.FLOAT32, (Const(8),))[i + 1]
    assert load is pickle.loads(pickle.dumps(load)) is copy.deepcopy(load)


def test_different_values_stay_apart():
    assert Var("i") != Var("i", BOOL) and Buffer("x", INDEX) != HeapBuffer("x", INDEX)
    assert Const(0.0, DType.FLOAT64) != Const(-0.0, DType.FLOAT64)
    assert Const(float("nan"), DType.FLOAT64) is Const(float("nan"), DType.FLOAT64)


def test_a_constant_does_not_keep_the_python_type_of_its_first_use():
    first = Const(np.int64(987_654_321)), Const(True, DType.UINT16, 7), Const(1, BOOL, 7)
    assert [type(constant.value) for constant in first] == [int, int, bool]
    assert first == (Const(987_654_321), Const(1, DType.UINT16, 7), Const(True, BOOL, 7))


def test_equal_statements_keep_their_identities():
    first, second = (Store(Buffer("x", INDEX), (), Const(1)) for _ in range(2))
    assert first == second and hash(first) == hash(second) and first is not second


@pytest.mark.parametrize("values, named", [((), {}), (("i", INDEX, 1, 2), {}), (("i",), {"name": "j"})])
def test_wrong_fields_are_refused(values, named):
    with pytest.raises(TypeError, match="Var takes name, dtype, lanes"):
        Var(*values, **named)


def test_unused_nodes_are_freed_and_the_others_stay_unique():
    kept = Op("neg", (Var("kept"),), INDEX)
    child = weakref.ref(Load(Buffer("dropped", INDEX)).buffer)
    for number in range(2_000_000):
        Var(f"filler{number}")
        if child() is None:
            break
    assert child() is None and kept is Op("neg", (Var("kept"),), INDEX)


def test_threads_agree():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: [Var(f"shared{number}") for number in range(10_000)], range(4))
    assert all(other == first for other in others)
