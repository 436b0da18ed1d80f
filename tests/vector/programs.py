"""Random loop nests whose permissions are true by construction.

A statement writes an element that belongs to its own iteration, a local scalar, or a reduction target; and it reads
inputs, its own element and locals. So every order of the iterations gives the same result.
"""

import random
from itertools import count

from polyc.ir import INDEX, Allocate, Buffer, Const, DType, For, Function, If, Let, Var, build
from tests.vector.harness import array, m, n, put

SIDE, MIDDLE = 96, 40


class RandomNest:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice([DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64])
        self.numbers = count()
        self.params = [m, n]
        self.inputs = [self.buffer(2), self.buffer(2), self.buffer(1, DType.INT16)]
        self.table = self.buffer(1, DType.INT32)

    def buffer(self, rank, dtype=None):
        self.params.append(array(f"A{next(self.numbers)}", *[SIDE] * rank, dtype=dtype or self.dtype))
        return self.params[-1]

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def function(self):
        i, j = Var("i"), Var("j")
        lanes = {"lanes": self.pick(2, 4, 8), "unroll": self.pick(1, 1, 2, 3), "aligned": self.chance(0.3)}
        rows = {"unroll": self.pick(1, 2, 3, 4), "aligned": self.chance(0.2)}
        outer, inner = self.pick((rows, lanes), (rows, lanes), (rows, lanes), (lanes, rows), (rows, {}))
        body = [self.loop(j, [i], self.body([i, j], [self.own([i, j])], 2), inner)]
        for position in range(2):
            if self.chance(0.2):
                body.insert(position, *self.body([i], [self.own([i])], 0)[:1])
        return Function("nest", tuple(self.params), (self.loop(i, [], body, outer),))

    def own(self, counters):
        subscripts = [self.pick(c, c, c, -c, 2 * c) + MIDDLE for c in counters]
        return self.buffer(len(counters))[tuple(subscripts[:: self.pick(1, 1, -1)])]

    def loop(self, var, outer, body, permissions):
        near = [self.pick(*outer) + self.pick(-2, 0, 1)] if outer else []
        low = self.pick(Const(0), Const(0), Const(0), Const(3), m - 4, *near)
        high = self.pick(Const(self.random.randrange(18)), n, n, *near)
        if self.chance(0.2):
            low, high = build.maximum(low, self.pick(m - 3, Const(1))), build.minimum(high, m + 6)
        if outer and self.chance(0.08):
            high = self.looked_up(self.pick(*outer)) + 2
        step = self.pick(1, 1, 1, 1, 1, 1, -1, 2, -3)
        return For(var, *((low, high) if step > 0 else (high, low)), tuple(body), step, **permissions)

    def looked_up(self, counter):
        return build.cast(self.table[counter + MIDDLE], INDEX)

    def subscript(self, counters):
        a, b = self.pick(*counters), self.pick(*counters)
        return MIDDLE + self.pick(a, a, a, a, a + 1, a - b, a + b, -a, 2 * a, a // 4, a % 8, m, self.looked_up(a))

    def condition(self, counters, values):
        a, b = self.pick(*counters), self.pick(*counters)
        compare = self.pick(build.lt, build.le, build.lt, build.eq, build.ne)
        if self.chance(0.2):
            first, second = (self.condition(counters, values) for _ in range(2))
            return self.pick(first & second, first | second, ~first)
        if self.chance(0.3):
            return compare(self.value(counters, values, 0), 1)
        return compare(*[self.pick(a, a, -a, 3 * a, a % 2), self.pick(b, m, Const(5), 7 - b)][:: self.pick(1, -1)])

    def value(self, counters, values, depth=2):
        if depth and self.chance(0.7):
            a, b = (self.value(counters, values, depth - 1) for _ in range(2))
            if self.chance(0.25):
                return self.pick(build.select, build.where)(self.condition(counters, values), a, b)
            return build.op(self.pick("add", "sub", "min", "max"), a, self.pick(b, b * 2))
        if values and self.chance(0.3):
            return build.op("min", build.op("abs", self.pick(*values)), 9)
        source = self.pick(*self.inputs)
        load = source[tuple(self.subscript(counters) for _ in source.shape)]
        return build.cast(load if self.chance(0.9) else self.pick(*counters), self.dtype)

    def body(self, counters, places, depth, names=()):
        return tuple(self.statement(counters, places, depth, names) for _ in range(self.pick(1, 1, 2)))

    def statement(self, counters, places, depth, names):
        values = [*places, *names]
        kind = self.pick("store", "reduce", *(("loop", "loop", "sum", "if", "let", "local") if depth else ()))
        value, fresh = self.value(counters, values), f"t{next(self.numbers)}"
        if kind == "store":
            return put(self.pick(*places), value)
        if kind == "reduce":
            operation, rank = self.pick("add", "add", "max"), self.pick(0, 1, 1)
            target = self.buffer(rank)[tuple(self.subscript(counters) for _ in range(rank))]
            return put(target, build.op(operation, target, value), reduction=operation)
        if kind == "if":
            otherwise = self.body(counters, places, depth - 1, names) if self.chance(0.4) else ()
            return If(self.condition(counters, values), self.body(counters, places, depth - 1, names), otherwise)
        if kind == "let":
            var = Var(fresh, self.dtype)
            return Let(var, value, self.body(counters, places, depth, [*names, var]))
        if kind == "local":
            local = Buffer(fresh, self.dtype, self.pick((), (), (Const(2),)))
            place = local[(1,) * len(local.shape)]
            inside = self.body(counters, [*places, place], depth, names)
            return Allocate(local, (put(place, value), *inside, put(places[0], place)))
        inner = [*counters, Var(fresh)]
        if kind == "sum":
            target = self.pick(*places)
            body = [put(target, target + self.value(inner, names), reduction=self.pick("add", None))]
        else:
            body = self.body(inner, places, depth - 1, names)
        return self.loop(inner[-1], counters, body, {"unroll": self.pick(1, 1, 2) if kind == "sum" else 1})


def random_recurrence(seed):
    """A serial loop along rows that reads and writes its own row at nearby places, maybe transposed or skewed."""
    choose = random.Random(seed).choice
    i, j, skew = Var("i"), Var("j"), choose([0, 0, 0, 2, 3, 5])
    dtype, side = choose([DType.FLOAT32, DType.FLOAT64, DType.INT16]), choose([Const(40), m + 36])
    rows, columns, source = (array(name, side, side, dtype=dtype) for name in ("rows", "columns", "source"))
    position = j - skew * i

    def own(shift):
        return choose([rows[i + 1, position + shift], rows[i + 1, position + shift], columns[position + shift, i]])

    def term():
        shift = choose([-2, -1, -1, 0, 1])
        above = [rows[i, position + shift]] * 2 if skew else []
        return choose([own(shift), own(shift), source[i + choose([0, 1]), position + shift], rows[i + 1, 0], *above])

    def update():
        value = build.op("min", build.op("abs", term() - term()) + term(), 9)
        return put(own(choose([0, 0, 0, 1])), choose([value, value, build.select(build.lt(term(), 1), value, term())]))

    body, last = tuple(update() for _ in range(choose([1, 2, 3]))), choose([n, Const(13)]) + skew * i
    inner = For(j, 2 + skew * i, last + 2, body) if skew or choose([0, 1]) else For(j, last + 1, Const(1), body, -1)
    outer = For(i, Const(0), choose([n, Const(17)]), (inner,), lanes=choose([1, 2, 4, 8]), unroll=choose([1, 2]))
    return Function("recurrence", (m, n, rows, columns, source), (outer,))
