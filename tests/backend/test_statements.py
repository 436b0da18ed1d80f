"""Control flow, scopes, aliasing, faults and local buffers."""

import numpy as np
import pytest

from polyc.backend.codegen import compile_function, compile_text, llvm_text
from polyc.backend.emit import emit
from polyc.backend.loader import load
from polyc.backend.target import host
from polyc.errors import InternalError, UnsupportedError
from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Block,
    Broadcast,
    Buffer,
    Check,
    Const,
    DType,
    Exit,
    Fault,
    For,
    Function,
    Guard,
    If,
    Let,
    Op,
    Reduce,
    Select,
    Status,
    Store,
    Var,
    While,
    build,
)
from polyc.source import Location
from tests.backend.harness import guarded, native

n, m, i, j = map(Var, "nmij")
ZERO = Const(0)
out = Buffer("out", INDEX, (Const(4),))


def put(position, value):
    return Store(out, (build.index(position),), build.index(value))


def results(body, *sizes, threads=1):
    found = np.zeros(4, np.int64)
    native(Function("f", (*(n, m)[: len(sizes)], out), body)).run([*sizes, found], threads)
    return found.tolist()


@pytest.mark.parametrize("step", [1, -1, 3, -4, 1 << 62])
def test_loops_count_as_range_does_even_at_the_ends_of_int64(step):
    kernel = native(Function("f", (n, m, out), (For(i, n, m, (put(0, out[0] + 1), put(1, i)), step),)))
    low, high = INDEX.limits
    bounds = [
        (0, 10),
        (10, 0),
        (0, 1 << 14),
        (70_001, -3),
        (-3, 70_001),
        (5, 5),
        (high - 7, high),
        (low + 7, low),
        (high, high - 9),
        (low, high),
        (high, low),
    ]
    for start, stop in bounds[: None if step == 1 << 62 else -2]:
        found, counted = np.zeros(4, np.int64), range(start, stop, step)
        kernel.run([start, stop, found])
        assert found[:2].tolist() == ([len(counted), counted[-1]] if counted else [0, 0])


def test_bounds_are_evaluated_once():
    assert results((put(0, 3), For(i, ZERO, out[0], (put(0, out[0] + 1),))))[0] == 6


def test_while_with_break_and_continue():
    body = (
        put(0, out[0] + 1),
        If(build.eq(out[0] % 2, 0), (Exit("continue"),)),
        If(build.lt(n, out[0]), (Exit("break"), put(2, 99))),
        put(1, out[1] + out[0]),
    )
    loop = Block("break", (While(build.lt(out[0], 100), (Block("continue", body),)), put(3, 1)))
    assert results((loop,), 6) == [7, 9, 0, 0]
    assert results((loop,), 1000) == [100, 2500, 0, 1]


def test_values_are_not_reused_across_stores_branches_or_bindings():
    square = Op("mul", (i, i), INDEX)
    body = (
        If(build.lt(n, 0), (put(0, n * n),)),
        put(0, n * n),
        Let(i, n + 1, (put(1, square),)),
        Let(i, out[1], (put(1, out[1] + 1), put(2, square), put(3, out[1] + 1))),
    )
    assert results(body, 3) == [9, 17, 256, 18]


def test_only_the_chosen_arm_loads_or_fails():
    a = Buffer("a", INDEX, (n,))
    refusal = Guard(build.lt(m, 0), m, Fault(Status.VALUE, "not negative"))
    function = Function("f", (n, m, a, out), (put(0, Select(build.lt(0, n), a[0], refusal)),))
    kernel, found = native(function), np.zeros(4, np.int64)
    kernel.run([0, -5, guarded(np.zeros(0, np.int64), "end"), found])
    assert found[0] == -5
    kernel.run([1, 5, np.array([8]), found])
    assert found[0] == 8
    with pytest.raises(ValueError, match="not negative"):
        kernel.run([0, 5, found, found])


def test_each_fault_raises_its_own_exception_with_its_line():
    body = (
        Check(build.ne(n, 0), Fault(Status.ZERO_DIVISION, "by zero", Location("a.py", 3))),
        put(build.python_subscript(n, Const(4), "out", Location("a.py", 4)), 1),
    )
    assert results(body, -1) == [0, 0, 0, 1]
    with pytest.raises(ZeroDivisionError, match="line 3"):
        results(body, 0)
    with pytest.raises(IndexError, match="out.*line 4"):
        results(body, 4)


def test_scalar_parameters_of_each_type():
    values = {BOOL: True, DType.INT8: -3, DType.UINT32: 4e9, DType.FLOAT16: 1.5, DType.FLOAT32: 0.25, INDEX: -(1 << 40)}
    params = [Var(dtype.label, dtype) for dtype in values]
    floats, found = Buffer("floats", DType.FLOAT64, (Const(6),)), np.zeros(6)
    body = tuple(Store(floats, (Const(k),), build.cast(param, floats.dtype)) for k, param in enumerate(params))
    native(Function("f", (*params, floats), body)).run([*values.values(), found])
    assert found.tolist() == list(values.values())


def test_buffers_of_one_overlap_group_see_each_others_writes():
    a, b = (Buffer(name, INDEX, (n,), overlap="group") for name in "ab")
    array = np.ones(5, np.int64)
    native(Function("f", (n, a, b), (For(i, ZERO, n, (Store(a, (i,), a[i] + b[0]),)),))).run([5, array, array])
    assert array.tolist() == [2, 3, 3, 3, 3]


def test_separate_buffers_let_a_sum_stay_in_a_register():
    a = Buffer("a", INDEX, (n,))
    text = llvm_text(Function("f", (n, a, out), (For(i, ZERO, Const(99), (put(0, out[0] + a[i]),)),)), host())
    (loop,) = (block for block in text.split("\n\n") if "phi" in block and "load" in block)
    assert loop.count("load") == 1 and "store" not in loop


def test_strides_may_be_negative_or_symbolic():
    a = Buffer("a", INDEX, (Const(3), Const(4)), (n, m))
    view = np.arange(48).reshape(8, 6).T[::-2, ::2]
    found = np.zeros(4, np.int64)
    function = Function("f", (n, m, a, out), (For(i, ZERO, Const(3), (put(i, a[2 - i, i + 1]),)),))
    native(function).run([*(stride // 8 for stride in view.strides), view, found])
    assert found[:3].tolist() == [view[2 - k, k + 1] for k in range(3)]


@pytest.mark.parametrize("size", [Const(5), Const(5000), n, out[3]], ids=["stack", "large", "symbolic", "loaded"])
def test_local_buffers_alive_together_are_separate(size):
    first, second, third = (Buffer(name, INDEX, (Const(2), size)) for name in ("first", "second", "third"))

    def fill(buffer, value):
        return For(i, ZERO, Const(2), (For(j, ZERO, Const(5), (Store(buffer, (i, j), 10 * i + j + value),)),))

    inner = [
        Allocate(each, (fill(each, 100 * k), put(k, each[1, 4] + first[1, 2]))) for k, each in ((1, second), (2, third))
    ]
    body = (put(3, n), Allocate(first, (fill(first, 0), *inner, put(3, 0), put(0, first[1, 3]))))
    assert results(body, 5) == [13, 126, 226, 0]


def test_a_local_buffer_of_vectors():
    rows = Buffer("rows", INDEX, (n,), lanes=3)
    body = (For(i, ZERO, n, (Store(rows, (i,), Broadcast(i, 3)),)), put(0, Reduce("add", rows[n - 2])))
    assert results((Allocate(rows, body),), 9)[0] == 21


def test_a_buffer_that_grows_each_round():
    local = Buffer("local", INDEX, (1000 * i,))
    body = (For(j, ZERO, 1000 * i, (Store(local, (j,), j),)), put(0, out[0] + local[1000 * i - 1]))
    assert results((For(i, Const(1), n, (Allocate(local, body),)),), 300)[0] == sum(1000 * k - 1 for k in range(1, 300))


@pytest.mark.parametrize("size", [1 << 24, 1 << 31, 1 << 32, 1 << 62])
def test_a_size_that_overflows_or_cannot_be_had_is_a_memory_error(size):
    local = Buffer("local", INDEX, (n, n))
    body = (Allocate(local, (Store(local, (m, m), n), put(0, local[0, 0]))),)
    with pytest.raises(MemoryError):
        results(body, size, 0)
    assert results(body, 3, 0)[0] == 3


def test_a_long_chain_of_bindings_needs_no_recursion():
    body = (put(0, Var("v3000")),)
    for k in range(3000, 0, -1):
        body = (Let(Var(f"v{k}"), Var(f"v{k - 1}") + 1, body),)
    found = np.zeros(4, np.int64)
    load(compile_function(Function("f", (Var("v0"), out), body), host())).run([1, found])
    assert found[0] == 3001


def test_too_deep_a_nest_is_refused():
    body = (put(0, 1),)
    for _ in range(5000):
        body = (If(build.lt(n, 0), body),)
    with pytest.raises(UnsupportedError, match="nested too deeply"):
        compile_function(Function("f", (n, out), body), host())


def test_names_never_reach_llvm():
    name = 'é" { ret void }\n; %0 \\00'
    size, odd = Var(name), Buffer(f"{name}2", INDEX, (Const(1),), overlap=name)
    function = Function(name, (size, odd), (Block(name, (Store(odd, (ZERO,), size), Exit(name))),))
    found = np.zeros(1, np.int64)
    native(function).run([5, found])
    assert found[0] == 5 and "é" not in emit(function, host(), "kernel").text
    with pytest.raises(UnsupportedError):
        emit(function, host(), name)


@pytest.mark.parametrize("text", ["define i32 @f( {", "define i32 @f() {\n%a = add i32 %a, 1\nret i32 %a\n}"])
def test_malformed_llvm_is_an_error_and_not_an_abort(text):
    with pytest.raises(InternalError, match="malformed"):
        compile_text([text], host(), ["f"])


@pytest.mark.parametrize("tie", ["none", "local", "exit", "threads"])
def test_a_long_body_is_cut_into_functions_where_nothing_ties_it(tie):
    total = Buffer("total", INDEX, ())
    nests = [For(i, ZERO, m, (put(0, (out[0] * 3 + i + j + k) % 1009),)) for k in range(50)]
    nests[20] = {
        "none": put(1, 5),
        "local": Store(total, (), Const(5)),
        "exit": If(build.lt(n, m), (Exit("all"),)),
        "threads": For(i, Const(1), Const(2), (put(i, 5),), parallel=True),
    }[tie]
    rounds = Block("all", (For(j, ZERO, n, tuple(nests)),))
    body = (Allocate(total, (Store(total, (), ZERO), rounds, put(2, total[()]))),)
    expected = 0
    for round_ in range(4):
        for k in (k for k in range(50) if k != 20):
            for step in range(3):
                expected = (expected * 3 + step + round_ + k) % 1009
    assert results(body, 4, 3) == [expected, 5 * (tie in ("none", "threads")), 5 * (tie == "local"), 0]
    text = emit(Function("f", (n, m, out), body), host(), "f").text
    assert text.count(") noinline") == (5 if tie == "none" else 4)


def test_a_fault_in_a_long_body_reaches_the_caller():
    nests = [For(i, ZERO, n, (put(0, out[0] + 1),)) for _ in range(40)]
    nests[30] = Check(build.lt(n, 2), Fault(Status.INDEX, "too far", Location()))
    assert results(tuple(nests), 1)[0] == 39
    with pytest.raises(IndexError, match="too far"):
        results(tuple(nests), 2)
