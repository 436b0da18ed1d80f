"""Seeded random Python programs, for comparing CPython, the interpreter and compiled code.

    program = affine_program(seed)
    assert_agrees(program.function, program.arguments, strict=True, exact=True)

`arguments()` gives the same fresh arrays at each call. Each generator takes a `size`, the extent of its arrays.
"""

import random
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tests.agreement import define


@dataclass(frozen=True)
class RandomProgram:
    """`parameters` has a (shape, dtype) for each array, and the value of each other argument."""

    source: str
    parameters: tuple
    seed: int

    @cached_property
    def function(self):
        return define(self.source)

    def arguments(self):
        rng = np.random.default_rng(self.seed)

        def array(shape, dtype):
            numbers = rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "f" else rng.integers(-9, 10, shape)
            return numbers.astype(dtype)

        return [array(*given) if isinstance(given, tuple) else given for given in self.parameters]


class _Writer:
    def __init__(self, seed, size):
        self.rng, self.seed, self.size = random.Random(seed), seed, size
        self.lines, self.depth = [], 1

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def block(self, header, write, most=3):
        self.line(header)
        self.depth += 1
        for _ in range(self.rng.randint(1, most)):
            write()
        self.depth -= 1

    def program(self, **parameters):
        source = "\n".join([f"def f({', '.join(parameters)}):", *self.lines, ""])
        return RandomProgram(source, tuple(parameters.values()), self.seed)


# Affine loops


def affine_program(seed, size=9, dtype="float64"):
    """Imperfect nests with triangular and strided loops, conditions and scalars. Every subscript is in range."""
    writer = _Affine(seed, size, np.dtype(dtype).kind == "f")
    writer.line("s, t = x[0], x[1]")
    for _ in range(writer.rng.randint(1, 2)):
        writer.loop()
    writer.line("return s, t")
    matrix, vector = ((size + 4,) * 2, dtype), ((size + 4,), dtype)
    return writer.program(n=size, A=matrix, B=matrix, C=matrix, x=vector, y=vector)


class _Affine(_Writer):
    """Counters stay in [0, n), and arrays have n + 4 elements along each axis."""

    def __init__(self, seed, size, is_float):
        super().__init__(seed, size)
        self.counters, self.is_float = [], is_float

    def loop(self):
        outer = self.pick(*self.counters) if self.counters else "n // 2"
        bounds = self.pick(
            *("n", "n", "n", "1, n - 1", "n - 1, -1, -1", "0, n, 2", "n - 2, 0, -3", outer, f"{outer} + 1, n"),
            f"max(0, {outer} - 2), min(n, {outer} + 3)",
        )
        self.counters.append("ijk"[len(self.counters)])
        self.block(f"for {self.counters[-1]} in range({bounds}):", self.statement, most=2)
        self.counters.pop()

    def statement(self):
        if len(self.counters) < 3 and self.chance(0.75 - 0.2 * len(self.counters)):
            self.loop()
        elif self.chance(0.15):
            i, j = self.pick(*self.counters), self.pick(*self.counters, "3")
            test = self.pick(f"{i} < {j}", f"{i} + {j} >= n", f"{i} % 2 == 0", f"{i} != {j}", f"{self.element()} > 0")
            self.block(f"if {test}:", self.assignment, most=1)
            if self.chance(0.4):
                self.block("else:", self.assignment, most=1)
        else:
            self.assignment()

    def assignment(self):
        target = self.pick("s", "t") if self.chance(0.2) else self.element()
        scale = " / 4" if self.is_float else ""
        self.line(f"{target} {self.pick('=', '=', '+=', '+=', '-=')} ({self.expression(2)}){scale}")

    def expression(self, depth):
        if not depth or self.chance(0.2):
            return self.pick("s", "t") if self.chance(0.15) else self.element()
        a, b = self.expression(depth - 1), self.expression(depth - 1)
        bounded = f"max(min({b}, x.dtype.type(1)), x.dtype.type(-1))" if self.chance(0.1) else self.element()
        return self.pick(f"({a} + {b})", f"({a} - {b})", f"{a} * {bounded}", f"max({a}, {b})")

    def element(self):
        name = self.pick("A", "B", "C", "A", "B", "x", "y")
        return f"{name}[{', '.join(self.subscript() for _ in range(1 + name.isupper()))}]"

    def subscript(self):
        i, j = self.pick(*self.counters), self.pick(*self.counters)
        if self.chance(0.8):
            return f"{i} + {self.pick(1, 2, 2, 2, 3)}"
        return self.pick(f"n - {i}", f"{i} // 2", f"({i} + {j}) % n", f"{i} - 1", "0", "-1", f"{i} - {j}")


# Whole arrays


def numpy_program(seed, size=5, dtype="int64"):
    """Slices, views, masks, products and reductions, on arrays that are aliased, rebound and swapped in loops."""
    writer = _Arrays(seed, size)
    writer.line("P, Q, u, v = A + 1, B.copy(), x * 2, y[::-1]")
    for _ in range(writer.rng.randint(2, 6)):
        writer.statement()
    writer.line(f"return {', '.join(writer.rng.sample('PQuv', 2))}")
    matrix, vector = ((size, size), dtype), ((size,), dtype)
    return writer.program(n=size, m=seed % 4, A=matrix, B=matrix, x=vector, y=vector)


class _Arrays(_Writer):
    def __init__(self, seed, size):
        super().__init__(seed, size)
        self.counters = []

    def statement(self):
        kind, rank = self.rng.random(), self.pick(1, 2)
        if kind < 0.2 and self.depth < 3:
            self.counters.append("ij"[len(self.counters)])
            self.block(f"for {self.counters[-1]} in range({self.pick('n', 'm', '1, n', 'm, -1, -1')}):", self.statement)
            self.counters.pop()
        elif kind < 0.27 and self.depth < 3:
            self.block(f"if {self.pick(self.value(0, 0), self.position())} % 2:", self.statement, most=2)
        elif kind < 0.32:
            self.line(self.pick("P, Q = Q, P", "u, v = v, u", "A, B = B, A", "x, y, u = y, u, x"))
        elif kind < 0.5:
            self.line(f"{self.pick(*('uv' if rank == 1 else 'PQ'))} = {self.value(rank, 2)}")
        elif kind < 0.57:
            name = self.name(rank)
            mask = f"{self.pick(name, self.name(rank))} % 3 == 0"
            self.line(
                f"{name}[{mask}] {self.pick('=', '+=')} {self.pick(self.value(0, 1), f'{self.name(rank)}[{mask}] * 2')}"
            )
        elif kind < 0.65:
            self.line(f"{self.value(0, 0)} {self.pick('=', '+=', '-=')} {self.value(0, 2)}")
        elif kind < 0.82:
            length = self.pick("n - 1", "2", self.position())
            first, second, third = (f"{self.view(rank)}[{self.window(length)}]" for _ in range(3))
            value = self.pick(second, f"{second} - {third}", f"{second} * {self.value(0, 0)}")
            self.line(f"{first} {self.pick('=', '+=')} {value}")
        else:
            self.line(f"{self.view(rank)}[...] {self.pick('=', '+=', '-=')} {self.value(rank, 2)}")

    def name(self, rank):
        return self.pick(*("xyuv" if rank == 1 else "ABPQ"))

    def position(self):
        return self.pick(*self.counters, *self.counters, "0", "1", "m")

    def window(self, length):
        return self.pick(f":{length}", f"n - ({length}):", f"1:{length} + 1")

    def view(self, rank):
        name, matrix, i = self.name(rank), self.name(2), self.position()
        if rank == 2:
            return self.pick(name, name, name, f"{name}.T", f"{name}[::-1]", f"{name}[:, ::-1]")
        return self.pick(name, name, f"{name}[::-1]", f"{matrix}[{i}]", f"{matrix}[:, {i}]", f"{matrix}[{i} - 1]")

    def value(self, rank, depth):
        if not depth or self.chance(0.15):
            return self.view(rank) if rank else f"{self.view(1)}[{self.position()}]"
        same, vector, matrix = (lambda r=r: self.value(r, depth - 1) for r in (rank, 1, 2))
        forms = [
            lambda: f"({same()} {self.pick('+', '-', '*')} {self.value(self.rng.randint(0, rank), depth - 1)})",
            lambda: f"({same()} + {same()})",
            lambda: f"np.maximum({same()}, {same()})",
        ]
        if rank == 0:
            i = self.position()
            forms += [lambda: f"np.dot({vector()}[:{i}], {vector()}[:{i}])", lambda: f"{matrix()}.sum()"]
        else:
            forms += [
                lambda: f"({matrix()} @ {same()})",
                lambda: f"{same()}.copy()",
                lambda: f"np.where({same()} > 0, {same()}, 1)",
                lambda: f"{same()}[{self.view(1)} % n]",
                lambda: f"np.roll({same()}, {self.position()}, 0)",
                lambda: f"{matrix()}.max(axis=0)" if rank == 1 else f"np.outer({vector()}, {vector()})",
            ]
        return self.pick(*forms)()


# Control flow


def branching_program(seed, size=7):
    """Python ints under `while`, `break`, `continue`, `else` and early returns. Some variables may be unbound."""
    writer = _Branching(seed, size)
    writer.line("a, b, c, d, i = 0, 1, m, 0, 0")
    writer.line(writer.pick("del d, i", "del i", "pass", "pass"))
    for _ in range(writer.rng.randint(2, 4)):
        writer.statement()
    writer.line(f"return a, b, {writer.pick('c', 'c', 'd', 'i')}")
    return writer.program(n=size, m=seed % 3, x=((size,), "int64"))


class _Branching(_Writer):
    def __init__(self, seed, size):
        super().__init__(seed, size)
        self.loops = 0

    def statement(self):
        kind, is_shallow = self.rng.random(), self.depth < 4
        if kind < 0.25 and is_shallow:
            self.loop()
        elif kind < 0.42 and is_shallow:
            self.block(f"if {self.test()}:", self.statement, most=2)
            if self.chance(0.5):
                self.block("else:", self.statement, most=2)
        elif kind < 0.55:
            jumps = ["break", "continue"] * 2 * bool(self.loops) + [f"return {self.number()}"]
            self.block(f"if {self.test()}:", lambda: self.line(self.pick(*jumps)), most=1)
        elif kind < 0.65:
            self.line(f"x[{self.number()} % n] {self.pick('=', '+=')} {self.number()}")
        elif kind < 0.72:
            self.line(f"{', '.join(self.rng.sample('abcd', 2))} = {self.number()}, {self.number()}")
        else:
            self.line(f"{self.pick(*'abcabcd')} {self.pick('=', '=', '+=')} {self.number()}")

    def loop(self):
        self.loops += 1
        if self.chance(0.75):
            bounds = self.pick("n", "m", "n - 1, 0, -2", "a % 4", "b % 3, c % 5", "0, n, 1 + a % 2")
            self.block(f"for {self.pick(*'iij')} in range({bounds}):", self.statement)
        else:
            fuel, counts = f"fuel{self.depth}", self.chance(0.4)
            self.line(f"{fuel} = 0")
            self.line(f"while {fuel} < {self.pick('m', '3') if counts else f'4 and {self.test()}'}:")
            self.depth += 1
            self.line("pass" if counts else f"{fuel} += 1")
            self.loops, outer = 0 if counts else self.loops, self.loops
            for _ in range(self.rng.randint(1, 3)):
                self.statement()
            self.line(f"{fuel} += 2" if counts else "pass")
            self.loops, self.depth = outer, self.depth - 1
        self.loops -= 1
        if self.chance(0.2):
            self.block("else:", self.statement, most=1)

    def test(self):
        a, b = (
            f"{self.number()} {self.pick('<', '>', '!=', '% 2 ==')} {self.pick('1', self.atom())}" for _ in range(2)
        )
        return self.pick(a, a, f"({a} and {b})", f"({a} or {b})", f"0 <= {self.atom()} < {self.atom()}")

    def atom(self):
        return self.pick("d", "i") if self.chance(0.04) else self.pick(*"abc", *"abc", "2", "-3", "n", "int(x[a % n])")

    def number(self):
        a, b = self.atom(), self.atom()
        return self.pick(
            a,
            a,
            f"({a} + {b}) % 50",
            f"({a} - {b}) // 3",
            f"{a} * {b} % 11",
            f"({a} if {b} > 1 else 4)",
            f"min({a}, {b})",
        )
