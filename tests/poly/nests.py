"""Random loop nests with few enough dependences that many steps are legal."""

import random

from tests.programs import RandomProgram


def sparse_nest(seed, size=6, dtype="float64", plain=False):
    """Triangles, strides, downward loops and reductions; unless `plain`, also scalars, temporaries and opaque code."""
    writer = _Writer(random.Random(seed), plain, dtype)
    if not plain:
        writer.lines += ["    s = x[0]", "    T = np.zeros_like(A)", "    u = np.zeros_like(x)"]
    for _ in range(writer.pick(1, 1, 2, 2, 3)):
        writer.loop()
    writer.lines += [] if plain else ["    return s"]
    side = size + 5
    matrix, vector = ((side, side), dtype), ((side,), dtype)
    source = "\n".join(["def f(n, m, A, B, C, D, x, y):", *writer.lines, ""])
    return RandomProgram(source, (size, size - seed % 3, matrix, matrix, matrix, matrix, vector, vector), seed)


def pipeline(seed, size=6):
    """Stages that each read shifted elements of the input and of earlier stages, which are temporaries."""
    rng, lines, sources = random.Random(seed), ["def f(n, m, A, B):"], ["A"]

    def read():
        i, j = rng.choice(("ij", "ij", "ij", "ji"))
        spellings = ("{} + 0", "{} + 0", "{} + 1", "{} + 2", "{} // 2", "n - {}")
        return f"{rng.choice(sources[-2:])}[{rng.choice(spellings).format(i)}, {rng.choice(spellings[:5]).format(j)}]"

    for stage in [*"PQ"[: rng.randint(1, 2)], rng.choice("BBBA")]:
        lines += [f"    {stage} = np.zeros_like(A)"] if stage in "PQ" else []
        lines += [f"    for i in range({rng.choice(('n', 'n', 'n - 1, -1, -1', '0, n, 2'))}):"]
        lines += [f"        for j in range({rng.choice(('m', 'm', 'n', 'i + 1'))}):"]
        plain = [f"{stage}[i, j] {rng.choice(('=', '+='))} {read()} - {read()}"]
        summed = [f"s = {read()}", "for k in range(2):", f"    s += {read()} * k", f"{stage}[i, j] = s / 2"]
        lines += ("            " + line for line in rng.choice((plain, plain, summed)))
        sources.append(stage)
    array = ((size + 3, size + 3), "float64")
    return RandomProgram("\n".join([*lines, ""]), (size, size - seed % 3, array, array), seed)


class _Writer:
    """Counters stay in [0, n), and arrays have n + 5 elements along each axis."""

    def __init__(self, rng, plain, dtype):
        self.rng, self.plain, self.scale = rng, plain, " / 2" if dtype.startswith("float") else ""
        self.lines, self.counters, self.indent, self.locals = [], [], 1, []
        self.arrays = ["A", "B", "C", "D", "x", "y"] + ([] if plain else ["T", "T", "u"])

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, probability):
        return self.rng.random() < probability

    def line(self, text):
        self.lines.append("    " * self.indent + text)

    def block(self, header, write, count=1):
        self.line(header)
        self.indent, scope = self.indent + 1, len(self.locals)
        for _ in range(count):
            write()
        self.indent -= 1
        del self.locals[scope:]

    def loop(self):
        outer = self.pick(*self.counters) if self.counters else "m // 2"
        rare = ("0, n, 2", "n - 1, 0, -2", "1, m, 3", f"max(0, {outer} - 1), min(n, {outer} + 2)", f"{outer}, -1, -1")
        bounds = self.pick("n", "n", "n", "m", "m", "1, n", "n - 1, -1, -1", outer, f"{outer}, n", self.pick(*rare))
        self.counters.append("ijk"[len(self.counters)])
        self.block(f"for {self.counters[-1]} in range({bounds}):", self.statement, self.pick(1, 1, 1, 2, 2))
        self.counters.pop()

    def statement(self):
        i, j, kind = self.counters[-1], self.pick(*self.counters), self.rng.random()
        if len(self.counters) < 3 and self.chance(1.1 - 0.35 * len(self.counters)):
            self.loop()
        elif kind < 0.1:
            self.block(
                f"if {self.pick(f'{i} != {j} + 1', f'{i} + {j} < n', f'{i} % 2 == 0', f'{i} > 1')}:", self.assign
            )
        elif self.plain or kind > 0.4:
            self.assign()
        elif kind < 0.24:
            name = self.pick("a", "b")
            self.line(f"{name} = {self.value()}")
            self.locals.append(name)
            self.assign()
        elif kind < 0.3:
            self.line(f"s {self.pick('=', '+=')} {self.value()}")
        elif kind < 0.34:
            self.block(f"if {self.element()} > 0:", self.assign)
        elif kind < 0.37:
            self.block(f"for q in range(int(abs({self.element()}) * 3) % 3):", self.assign)
        else:
            self.line(f"{self.pick('y', 'u')}[int(abs({self.element()}) * 5) % 4] += {self.value()}")

    def assign(self):
        self.line(f"{self.element()} {self.pick('=', '=', '+=')} {self.value()}")

    def value(self):
        first = (
            self.pick(*self.locals) if self.locals else "s" if not self.plain and self.chance(0.1) else self.element()
        )
        return f"({first} {self.pick('+', '-', '*')} {self.element()}){self.scale}"

    def element(self):
        name = self.pick(*self.arrays)
        rank = 1 + name.isupper()
        counters = (self.counters * 2)[-rank:] if self.chance(0.6) else self.rng.choices(self.counters, k=rank)
        return f"{name}[{', '.join(map(self.subscript, counters))}]"

    def subscript(self, counter):
        if self.chance(0.92):
            return f"{counter} + {self.pick(2, 2, 2, 2, 2, 1, 3, 0)}"
        return self.pick(f"n - {counter}", f"{counter} // 2", "1", f"{counter} - 1")
