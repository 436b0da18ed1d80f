"""Lanes that leave loops and blocks at different times."""

import random
from itertools import count

import numpy as np
import pytest

from polyc.ir import (
    INDEX,
    Allocate,
    Block,
    Buffer,
    Check,
    Exit,
    Fault,
    For,
    Function,
    If,
    Status,
    Var,
    VectorLoad,
    VectorStore,
    While,
    build,
)
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import find
from polyc.vector import vectorize
from tests.vector.harness import AVX2, F32, F64, I32, MACHINES, arguments, array, check, i, k, loop, n, put

x, y, table, total = (
    array("x", n, dtype=INDEX),
    array("y", n, dtype=INDEX),
    array("table", 5, n, dtype=INDEX),
    array("total", dtype=INDEX),
)


def kernel(*body, lanes=4, unroll=1, params=(n, x, y, table, total)):
    return Function("kernel", params, (loop(i, 0, n, *body, lanes=lanes, unroll=unroll),))


class RandomBody:
    """Nested loops, branches and jumps, in which each iteration of i keeps to its own elements."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()
        self.own = Buffer("own", INDEX)

    def whole(self):
        return Allocate(self.own, (put(self.own[()], x[i]), *self.body(3, (), ()), put(x[i], self.own[()])))

    def value(self, counters):
        elements = [self.own[()], x[i], y[i], table[0, 0], table[self.own[()] % 5, i], i, *counters]
        return self.random.choice(elements) + self.random.randint(-2, 2)

    def condition(self, counters):
        return build.lt(self.value(counters) % 5, self.random.randint(1, 4))

    def body(self, depth, labels, counters):
        return tuple(self.statement(depth, labels, counters) for _ in range(self.random.randint(1, 3)))

    def statement(self, depth, labels, counters):
        kinds = ["store", "sum", *["exit"] * 2 * bool(labels), *["if", "for", "while", "block", "block"] * bool(depth)]
        name = f"t{next(self.numbers)}"
        match self.random.choice(kinds):
            case "store":
                return put(self.random.choice([self.own[()], y[i]]), self.value(counters))
            case "sum":
                return put(total[()], total[()] + self.value(counters), reduction="add")
            case "exit":
                return If(self.condition(counters), (*self.body(0, (), counters), Exit(self.random.choice(labels))))
            case "if":
                return If(self.condition(counters), *(self.body(depth - 1, labels, counters) for _ in range(2)))
            case "block":
                return Block(name, self.body(depth - 1, (*labels, name), counters))
            case "for":
                start, stop = (self.random.choice([end, self.value(counters) % 4]) for end in (0, 3))
                return loop(Var(name), start, stop, *self.body(depth - 1, labels, (*counters, Var(name))))
        left = Buffer(name, INDEX)[()]
        rounds = While(build.lt(0, left), (put(left, left - 1), *self.body(depth - 1, labels, counters)))
        return Allocate(left.buffer, (put(left, self.value(counters) % 4), rounds))


@pytest.mark.parametrize("seed", range(45))
def test_any_control_flow_gives_the_same_results_and_touches_no_more_memory(seed):
    function = kernel(RandomBody(seed).whole(), unroll=1 + seed % 2)
    result = check(function, MACHINES[seed % 3], args=arguments(function, seed, n=11))
    assert find(result, VectorStore)


@pytest.mark.parametrize("dtype", [F32, F64, I32])
@pytest.mark.parametrize("unroll", [1, 3])
def test_a_while_loop_is_shared_by_the_whole_gang(dtype, unroll):
    a, b = array("a", n, dtype=dtype), array("b", n, dtype=dtype)
    rounds = While(build.lt(a[i], b[i]), (put(a[i], a[i] + b[i] * b[i] + 1),))
    for size in (0, 1, 4, 13, 27):
        result = check(kernel(rounds, unroll=unroll, params=(n, a, b)), n=size)
    assert len(find(find(result, While)[0], VectorStore)) == unroll


def test_a_search_keeps_a_scalar_counter_and_contiguous_loads():
    search = loop(k, 0, 5, If(build.lt(2, table[k, i]), (put(y[i], k), Exit("found"))))
    result = check(kernel(Block("found", (search,)), unroll=2), n=19)
    assert {load.step for load in find(result, VectorLoad)} == {build.ONE} and not find(result, While)


def test_a_lane_that_has_left_does_not_keep_the_loop_going():
    function = kernel(Block("found", (loop(k, 0, x[i], put(y[i], k), If(build.lt(9, x[i]), (Exit("found"),))),)))
    args = arguments(function, n=8)
    args[1][2] = 1 << 62
    assert find(check(function, args=args), VectorStore)


def test_a_sum_is_stored_when_its_loop_is_left():
    add = put(y[i], y[i] + table[k, i], reduction="add")
    search = loop(k, 0, 5, add, If(build.lt(2, table[k, i]), (Exit("found"),)))
    assert find(check(kernel(Block("found", (search,))), n=13), For)


def test_only_running_lanes_fail():
    small = Check(build.lt(x[i], 3), Fault(Status.OVERFLOW, "too large"))
    function = kernel(While(build.lt(x[i], y[i]), (small, put(x[i], x[i] + 1))), unroll=2)
    args = arguments(function, n=9)
    args[2][:] = np.minimum(args[2], 3)
    check(function, args=args)
    args[1][6], args[2][6] = 0, 4
    with pytest.raises(OverflowError):
        interpret(vectorize(function, AVX2), args)
