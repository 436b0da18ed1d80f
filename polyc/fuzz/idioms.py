"""Random loops in the shapes that polyc rewrites, and near misses that it must leave alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from polyc.fuzz.families import FamilyWriter

T = TypeVar("T")


class IdiomWriter(FamilyWriter):
    def program(self) -> None:
        families = {self._carried: 4, self._neighbours: 2, self._unrolled: 1, self._exit: 1, self._scan: 3.0}
        families |= {self._filter: 2, self._counted: 1, self._box: 3, self._lookup: 3, self._quotients: 1}
        self._draft.weighted(families | {self._triangle: 3, self._sweep: 1})()

    def _carried(self) -> None:
        """Inductions, and values that are kept for the next iterations."""
        x, y = self._data("n"), self._data("n")
        self._draft.halo = 9
        self._draft.work.append(("n", 8))
        self._line(f"k, q, u, v = {self._pick(0, 1, 'n', -1, 'np.int32(2)')}, {self._pick(0, 'n')}, {x}[0], {y}[1]")
        self._line(f"last = {self._pick(0, -1)}")
        counts = [f"k {self._pick('+= 1', '+= 1', '-= 1', '+= p % 2', '= q + 1', '= i')}", "q = k", "last = i"]
        kept = [f"u = {self._pick(f'{x}[i]', f'{x}[k]', f'{x}[i] * {x}[q]', f'{y}[i]', f'{x}[last]')}", "v = u"]
        stores = [f"{y}[{self._pick('i', 'k', 'q')}] = {self._pick('u', 'v', f'{x}[last]')} - {x}[{self._pick(*'ik')}]"]
        lines = self._some([*counts, *kept, f"{y}[i] = {y}[i + 1] * v"]) + stores
        with self._maybe(f"for t in range({self._pick(2, 'm % 3')})", 0.3), self._block(f"for i in {self._span('n')}"):
            for line in self._draft.random.sample(lines, len(lines)):
                self._jump(f"{x}[i]", 0.04)
                with self._maybe(f"if {self._pick(self._test(f'{x}[i]'), 'i > 2')}", 0.08):
                    self._line(line)
        self._line("return int(k) + 1000 * (int(q) + 1000 * last), u, v")

    def _neighbours(self) -> None:
        """Cycles of dependences at constant, symbolic and shrinking distances."""
        arrays = [self._data("n") for _ in range(self._pick(1, 2, 3))]
        self._draft.halo = 20
        self._draft.work.append(("n", 4))
        far = self._pick("i + 2", "i + 2", "n - i", "i + m % 11", "i + 4", "i + 8", "i + 17", "n // 2")

        def element() -> str:
            return f"{self._pick(*arrays)}[{self._pick('i', 'i', 'i + 1', far)}]"

        with self._block(f"for i in {self._span('n')}"):
            for _ in range(self._pick(1, 2, 2, 3)):
                self._line(f"{element()} = {self._pick('{} * {}', 'min({}, {})').format(element(), element())}")

    def _unrolled(self) -> None:
        x, y, copies, sign = self._data("n"), self._data("n"), self._pick(2, 3, 4), self._pick(1, 1, -1)
        self._draft.halo = 12
        self._draft.work.append(("n", 2))
        step, other, shift = copies * self._pick(1, 1, 2), self._pick(x, y), self._pick(-1, 0, 1)
        with self._block(f"for i in range({f'4, n, {step}' if sign > 0 else f'n, 4, -{step}'})"):
            for copy in range(copies):
                at = sign * copy + self._chance(0.05)
                self._line(f"{y}[i + {at}] = {x}[i + {at}] * {other}[i + {at + shift}]")

    def _exit(self) -> None:
        x, y = self._data("n"), self._data("n")
        self._draft.work.append(("n", 3))
        work = (f"{y}[i] = {y}[i] * {x}[i]", f"{y}[i] = {x}[i - 1]", f"{x}[i] = {y}[i]", "last = i")
        self._line("last = -1")
        with self._block(f"for i in {self._span(self._pick('n', 'n', 'n + 3'))}"):
            self._lines(self._some(work, 0.3))
            with self._block(f"if {self._pick(f'{x}[i] == {x}[n - 3]', f'{x}[i] != {x}[i]', f'{x}[i] > 299')}"):
                self._lines([*self._some(work, 0.3), self._pick("break", "return -i")])
            self._lines(self._some(work, 0.3))
        self._line("return last")

    def _scan(self) -> None:
        x, y, z = self._data("n"), self._data("n"), self._data("n")
        self._draft.work.append(("n", 3))
        forms = ["max({}, {})", "min({}, {})", "np.maximum({}, {})", "np.fmin({}, {})", "max({1}, {0})"]
        forms += [f"{{1}} if {self._test(f'{z}[i]')} else {{0}}"]
        forms += [] if self._draft.is_float else ["{} + {}", "{} + {}", "{} ^ {}", "{} * {}", "{} | {}", "{} - {}"]
        form, term = self._pick(*forms), self._pick(f"{x}[i]", f"{x}[i]", f"{x}[n - 1 - i]", f"{y}[i]", f"{y}[i - 1]")
        if self._chance(0.35):
            lag = self._pick(1, 1, 1, 2, 4, 5, 8, 19)
            with self._block(f"for i in range({lag}, n)"):
                self._line(f"{y}[i] = {form.format(f'{y}[i - {lag}]', term)}")
            return
        self._line(f"s = {x}[0]")
        with self._block(f"for i in range({self._pick('', '1, ')}n)"):
            self._lines(self._some([f"{z}[i] = s", f"{x}[i] = {z}[i]"], 0.2))
            with self._maybe(f"if {self._test(f'{x}[i]')}", 0.2):
                self._line(f"s = {form.format('s', term)}")
            with self._maybe(f"if {self._test('s')}", 0.2):
                self._line(f"{y}[i] = {self._pick('s', 's', f's * {x}[i]')}")
        self._line("return s")

    def _filter(self) -> None:
        x, y = self._data("n"), self._data("n")
        self._draft.work.append(("n", 3))
        tests = (self._test(f"{x}[i]"), f"{x}[i] != {x}[i - 1]", f"{x}[i] != 0", f"not {self._test(f'{y}[i]')}")
        self._line(f"k = {self._pick(0, 0, 0, 'n // 2')}")
        with self._block(f"for i in {self._span('n')}"):
            with self._block("if " + self._pick(" and ", " or ").join(self._some(tests, 0.3) or tests[:1])):
                self._line(self._pick(f"{y}[k] = {x}[i]", f"{y}[k] = {x}[i]", f"{x}[k] = {x}[i]", f"{x}[i] = {y}[k]"))
                with self._maybe(f"if {self._test(f'{y}[i]')}", 0.2):
                    self._line("k += 1")
        self._line("return k")

    def _counted(self) -> None:
        """Insertion sort, and its like."""
        x = self._data("m")
        self._draft.work.append(("mm", 1))
        limit, step = self._pick(("k > 0", -1), ("k >= 1", -1), ("k > -2", -1), ("k < m - 1", 1), ("k <= 9", 1))
        with self._block(f"for i in {self._span('m')}"):
            self._line(f"v, k = {x}[i], i")
            with self._block(f"while {limit} and {x}[k + {step}] {self._pick('>', '<', '!=')} v"):
                with self._maybe(f"if {self._test(f'{x}[k]')}", 0.2):
                    self._line(f"{x}[k] = {x}[k + {step}]")
                self._line(f"k += {step}")
            self._line(f"{x}[k] = v")

    def _box(self) -> None:
        """A reduction over a window of two dimensions."""
        x, y, radius = self._data("8n"), self._data("8n"), self._pick("2", "2", "3", "p % 4")
        self._draft.work.append(("8n", 20))
        way, taps = self._pick("interior", "bounds", "test", "clamp"), f"range(-({radius}), {radius} + 1)"
        margin, sign = radius if way == "interior" else 0, self._pick(*"++-")
        row, column, loops = "i + a", f"j {sign} b", [f"for a in {taps}", f"for b in {taps}"]
        if way == "bounds":
            row, column = "a", "b"
            spans = (("a", "i", 8), ("b", "j", "n"))
            loops = [f"for {v} in range(max({c} - {radius}, 0), min({c} + {radius} + 1, {n}))" for v, c, n in spans]
        elif way == "clamp":
            row, column = f"min(max({row}, 0), 7)", self._pick(f"min(max({column}, 0), n - 1)", f"({column}) % n")
        term = f"{self._pick(x, x, x, x, y)}[{row}, {column}]"
        outer, inner = self._draft.random.sample(loops, 2)
        with self._block(f"for i in range({margin}, 8 - {margin})"):
            with self._block(f"for j in range({margin}, n - {margin})"):
                self._line(f"s = {self._pick(f'{x}[i, j]', f'{y}[i, j]')}")
                with self._block(outer), self._block(inner):
                    with self._maybe(f"if 0 <= {row} < 8 and 0 <= {column} < n", way == "test"):
                        with self._maybe(f"if {self._pick(self._test(term), 'a != 1', 'b != 0')}", 0.2):
                            forms = ("s += {}", "s -= {}", "s = max(s, {})", "s = np.minimum(s, {})", "s = min({}, s)")
                            self._line(self._pick(*forms).format(term))
                self._line(f"{y}[i, j] = s")

    def _lookup(self) -> None:
        """Neighbouring elements of a table, at places that come from floats and may just miss it."""
        channels, dtype = self._pick(1, 2, 3, 4), self._pick("uint8", "uint8", "int16", "float32")
        table, y = self._array(f"9{channels}", dtype), self._array(f"n{channels}", dtype)
        x = self._array("n", self._pick("float32", "float64"), self._pick("usual", "extreme"))
        self._draft.work.append((f"n{channels}", 4))
        low, high = self._pick("0.0", "0.0", "-0.5", "-1.0", "-10.0"), self._pick("7.0", "7.5", "7.999", "8.0")
        tests = (f"{low} <= t < {high}", f"not (t < {low} or t > {high})", f"abs(t) < {high}")
        with self._block(f"for i in {self._span('n')}"):
            self._line(f"t = {x}[i] * {self._pick(4, 9, 12)}")
            is_clamped = self._chance(0.5)
            if is_clamped:
                self._line(f"t = {self._pick('min(max(t, {}), {})', 'min({1}, max({0}, t))').format(low, high)}")
            with self._maybe(f"if {self._pick(*tests)}", not is_clamped):
                self._line(f"k = {self._pick('int(t)', 'int(t)', 'int(np.floor(t))', 'round(t)', 'int(t + 0.5)')}")
                for channel in self._some(range(channels), 0.8) or [0]:
                    first, second = f"{table}[k, {channel}]", f"{table}[k + 1, {self._pick(*range(channels))}]"
                    values = (first, f"max({first}, {second})", f"{second} if t > 3 else {first}")
                    self._line(f"{y}[i, {channel}] = {self._pick(*values)}")

    def _quotients(self) -> None:
        dtype = self._pick("int8", "uint8", "int16", "uint16", "int32", "uint32")
        x, y, z = (self._array("n", dtype, "extreme") for _ in range(3))
        self._draft.work.append(("n", 1))
        forms = ("{} // {}", "{} % {}", "np.fmod({}, {})")
        with self._block("for i in range(n)"):
            self._line(f"{z}[i] = {self._pick(*forms).format(f'{x}[i]', self._pick(f'{y}[i]', f'{y}[0]'))}")

    def _triangle(self) -> None:
        """Reductions of a masked matrix."""
        dtype = self._pick("float32", "float64")
        x, v = (self._array(axes, dtype, self._pick("usual", "extreme")) for axes in ("mp", "p4"))
        self._draft.work.append(("mp", 1))
        self._line("i, j = np.arange(m)[:, None], np.arange(p)[None, :]")
        mask = self._pick("j <= i", "j <= i", "j > i + 2", "i + j < p", "(j <= i) & (i - j < 20)", "j < i")
        fill = self._pick("0.0", "-np.inf", "-np.inf", "1.0", "np.inf")
        self._line(f"s = {self._pick(f'np.where({mask}, {x}, {fill})', f'np.tril({x})', f'{x} * ({mask})')}")
        steps = ("s = np.exp(s - s.max(axis=1, keepdims=True))", "s *= 2", "s = s / s.sum(axis=1, keepdims=True)")
        self._lines(self._some(steps, 0.4))
        self._line(f"return {self._pick(f's @ {v}', f's @ {v}', 's.sum(axis=1)', 's.max(axis=1)', 's.min(axis=0)')}")

    def _sweep(self) -> None:
        """A temporary that every row fills alike, or nearly so."""
        x, c = self._data("mp"), self._data("p")
        self._draft.work.append(("mp", 3))
        with self._block(f"for i in {self._span('m')}"):
            self._line(f"w = np.empty(p, {x}.dtype)")
            self._line(f"w[0] = {self._pick(f'{c}[0]', f'{c}[0]', f'{c}[0]', f'{x}[i, 0]')}")
            with self._block("for j in range(1, p)"):
                self._line(f"w[j] = {self._pick('w[j - 1] * {}', 'max(w[j - 1], {})').format(f'{c}[j]')}")
                self._line(f"{x}[i, j] = {x}[i, j - 1] * w[j]")
            with self._block("for j in range(p - 2, -1, -1)"):
                self._line(f"{self._pick(f'{x}[i, j]', f'{x}[i, j]', f'{c}[j]')} = {x}[i, j + 1] * w[j]")

    def _some(self, options: Sequence[T], probability: float = 0.5) -> list[T]:
        return [option for option in options if self._chance(probability)]

    def _lines(self, lines: Sequence[str]) -> None:
        for line in lines:
            self._line(line)
