"""Random loops whose lengths, branches or subscripts depend on data, on data with every awkward value."""

from __future__ import annotations

from contextlib import nullcontext

from polyc.fuzz.families import FamilyWriter


class IrregularWriter(FamilyWriter):
    """Every `while` counts its `rounds`, and so comes to an end whatever the data."""

    def program(self) -> None:
        families = {self._iteration: 3, self._extreme: 2, self._first_hit: 2, self._ragged: 2, self._window: 3.0}
        families |= {self._pixels: 3, self._flat: 1.5, self._table: 1, self._conditional_product: 1, self._tally: 1.5}
        self._draft.weighted(families)()

    # Families

    def _iteration(self) -> None:
        """Each element iterates for as long as its own data say."""
        x, y, table = self._data("n"), self._data("n"), self._data("m")
        self._draft.work.append(("n", 40))
        step = f"v * {self._draft.constant()} + {x}[i]" if self._draft.is_float else "v // 2 + v % 3"
        steps = (f"v = {step}", f"v = {table}[rounds % m] - v", f"{y}[i] = v", f"v = max(v, {table}[rounds])")
        self._line("total = 0")
        with self._block(f"for i in {self._span('n')}"):
            self._line(f"v = {x}[i]")
            self._line("rounds = 0")
            self._jump("v", 0.2)
            limit = self._pick("9", "min(m, 12)", "i % 7", f"{self._positions('n', 'm')}[i] % 11")
            loops = (f"while rounds < {limit}", f"while rounds < {limit} and {self._test('v')}")
            with self._block(self._pick(*loops, f"for k in range({limit})")):
                self._line("rounds += 1")
                for _ in range(self._pick(1, 2, 3)):
                    self._jump(self._pick("v", "v", f"{y}[i]", f"{table}[rounds - 1]"), 0.5)
                    inner = self._pick(f"if {self._test('v')}", "for t in range(rounds % 3)", "for t in range(2)")
                    with self._maybe(inner, 0.4):
                        self._jump("v", 0.2)
                        self._line(self._pick(steps[0], *steps))
            if self._chance(0.2):
                with self._block("else"):
                    self._line(f"v = {y}[i]")
            self._line(f"{y}[i] {self._pick('=', '+=')} v")
            self._line(self._pick(f"{self._array('n', 'int64')}[i] = rounds", "total += rounds"))
        self._line("return total")

    def _extreme(self) -> None:
        """The least or the greatest of each row, or both, and where they are."""
        x, other = self._data("2n"), self._data("n")
        self._draft.work.append(("2n", 4))
        term = self._pick(f"{x}[i, j]", f"{x}[i, j]", f"abs({x}[i, j])", f"{x}[i, j] - {other}[j]", f"{x}[i, j - 1]")
        names = self._pick(["best"], ["best", "best2"])
        with self._block("for i in range(2)"):
            for name in names:
                self._line(f"{name}, at_{name} = {self._pick(f'{x}[i, 0]', f'{other}[i]')}, -1")
            with self._block(f"for j in {self._span('n')}"):
                self._line(f"v = {term}")
                for name in names:
                    keyword, sign = self._pick("if", "if", "if" if name == "best" else "elif"), self._pick(*"<>")
                    tests = (f"v {sign} {name}", f"v {sign}= {name}", f"not v {sign}= {name} and {name} == {name}")
                    with self._block(f"{keyword} {self._pick(*tests)}"):
                        self._line(f"{name}, at_{name} = v, j")
            for name in names:
                self._line(f"{self._data('2')}[i], {self._array('2', 'int64')}[i] = {name}, at_{name}")

    def _first_hit(self) -> None:
        """A search that may be told to look past the end, which is an error only if it gets there."""
        x, keys, found = self._data("n"), self._data("4"), self._array("4", "int64")
        self._draft.work.append(("4n", 2))
        here, key = self._pick(f"{x}[j]", f"{x}[j]", f"{x}[j - 2]", f"{x}[n - 1 - j]"), f"{keys}[i]"
        tests = (f"{here} == {key}", f"{here} != {here}", f"{here} > {key} and {x}[j + 1] == {key}", f"{here} > {key}")
        span = self._span(self._pick("n", "n", "n - 1", "n + 70"))
        with self._block("for i in range(4)"), self._block(f"for j in {span}"), self._block(f"if {self._pick(*tests)}"):
            self._line(self._pick(f"{found}[i] = j", f"{found}[i] += j"))
            self._line(self._pick("break", "break", "return", f"{x}[(j + 3) % n] = {key}", f"{key} = {x}[j // 2]"))

    def _tally(self) -> None:
        """Whether, or how often, a test holds."""
        x, bins, places = self._data("n"), self._array("p", "int64"), self._positions("n", "p")
        self._draft.work.append(("n", 2))
        test = self._pick(self._test(f"{x}[i]"), f"{x}[i] != {x}[i]", f"{x}[i] == {x}[i - 1]", "i == n - m")
        first, update = self._pick(
            ("False", f"s |= {test}"),
            ("True", f"s &= not {test}"),
            ("False", f"s = s or {test}"),
            ("0", f"s |= int({test})"),
            ("0", f"s += int({test})"),
            ("0", f"{bins}[{places}[i]] += int({test})"),
        )
        self._line(f"s = {first}")
        with self._block(f"for i in {self._span('n')}"), self._maybe(f"if {self._test(f'{places}[i]')}", 0.3):
            self._line(update)
        self._line("return s")

    def _ragged(self) -> None:
        """The rows of a sparse matrix."""
        starts, columns = self._array("m", "int32", "ascending", "n"), self._positions("n", "p")
        entries, x, y = self._data("n"), self._data("p"), self._data("m")
        self._draft.work.append(("n", 8))
        first, last = f"{starts}[i]", f"{starts}[i + 1]"
        span = self._pick(*[f"{first}, {last}"] * 3, f"{first} - 2, {last}", f"{last}, {first}, -1", f"{last} % 9")
        entry = f"{entries}[{self._pick('e', 'e', 'e - 1', 'e + 1', f'e - {first}')}]"
        with self._block("for i in range(m - 1)"):
            self._line(f"s = {y}[i]")
            with self._block(f"for e in range({span})"):
                self._jump(entry, 0.25)
                gathered = f"{x}[{columns}[e]]"
                sums = (f"s += {entry} * {gathered}", f"s += {entry}", f"{gathered} += {entry}")
                self._line(self._pick(*sums, f"s = max(s, {gathered})", f"{entry} = s"))
            self._line(f"{y}[i] = s")

    def _window(self) -> None:
        """Taps that meet the border in each of the usual ways."""
        x, y, radius = self._data("mn"), self._data("mn"), self._pick("1", "2", "3", "p % 4")
        self._draft.work.append(("mn", 14))
        row = self._pick("i", "i", "max(i - 1, 0)", "(i + 1) % m")
        tap, taps = self._pick("j + k", "j + k", "j - k", "j + 2 * k"), f"range(-({radius}), {radius} + 1)"
        clamps = [f"min(max({tap}, 0), n - 1)", f"({tap}) % n", f"min(abs({tap}), n - 1)", f"min({tap}, n - 1)"]
        clamps += [f"{tap} if 0 <= {tap} < n else j"]
        with self._block("for i in range(m)"), self._block(f"for j in {self._span('n')}"):
            self._line(f"s = {x}[i, j]")
            way = self._pick("bounds", "subscript", "test", "skip")
            bounded = f"range(max(j - {radius}, 0), min(j + {radius} + 1, n))"
            with self._block(f"for k in {bounded if way == 'bounds' else taps}"):
                if way == "skip":
                    with self._block(f"if {tap} < 0 or {tap} >= n"):
                        self._line(self._pick("continue", "continue", "break"))
                with self._block(f"if 0 <= {tap} < n") if way == "test" else nullcontext():
                    column = {"bounds": "k", "subscript": self._pick(*clamps)}.get(way, tap)
                    self._line(self._pick("s += {}", "s = max(s, {})", "s = {} - s").format(f"{x}[{row}, {column}]"))
            with self._maybe(f"if {self._pick('j != 0', 'j != n - 1', '1 < j < n - 2', 'j == 0 or i == m - 1')}", 0.3):
                self._line(f"{y}[i, j] = s")

    def _pixels(self) -> None:
        """Interleaved channels of small integers, in arithmetic that is wider."""
        channels, dtype = self._pick(2, 3, 3, 4, 5), self._pick("uint8", "uint8", "uint8", "int8", "int16", "uint16")
        x, y = (self._array(f"n{channels}", dtype, "extreme") for _ in range(2))
        self._draft.work.append((f"n{channels}", 10))
        with self._block(f"for i in {self._span('n')}"):
            self._line(f"s = {self._pick(0, 0, 128, -300)}")
            with self._maybe(f"for k in range({self._pick(2, 3, 9)})", 0.6):
                self._line(f"s {self._pick('+=', '+=', '-=')} {self._integer(x, channels, 1)}")
            for channel in self._draft.random.sample(range(channels), channels - self._chance(0.2)):
                value = f"{self._integer(self._pick(x, x, x, y), channels, 2)} + {self._pick('s', 's // 9', '1')}"
                fitted = (f"min(max({value}, 0), 127)", f"({value}) & 127", f"np.int64({value}).astype(np.{dtype})")
                self._line(f"{y}[i, {channel}] = {self._pick(*fitted)}")

    def _flat(self) -> None:
        """Matrices in vectors, with subscripts that may leave their rows."""
        x, y = (self._array("mn", self._draft.dtype, flat=True) for _ in range(2))
        self._draft.work.append(("mn", 2))
        places = ["i * n + j"] * 4 + ["j * m + i", "i * n + j - 1", "(i - 1) * n + j", "i * n + n - 1 - j"]
        places += ["i * (n - 1) + j", "i * min(n, p) + j", "(i * n + j) // 2", "(i * n + j) % m", "i * n + j + 1"]
        loops = [f"for i in {self._span('m')}", f"for j in {self._span('n')}"]
        for _ in range(self._pick(1, 1, 2)):
            outer, inner = self._draft.random.sample(loops, 2)
            with self._block(outer), self._block(inner):
                target, first, second = (self._pick(*places) for _ in range(3))
                self._line(f"{y}[{target}] = {x}[{first}] - {self._pick(x, y)}[{second}]")

    def _table(self) -> None:
        """Subscripts that a formula gives, some of which are then changed."""
        x, y = self._data("mn"), self._data("mn")
        self._draft.work.append(("mn", 2))
        formulas = ("(j + 1) % n", "j - 1", "n - 1 - j", "max(j - 2, 0)", "j // 2", "min(j + p, n - 1)", "j + 1")
        allocation = self._pick("empty", "empty", "zeros")
        self._line(f"table = np.{allocation}(n, np.{self._pick('int64', 'int64', 'int32')})")
        with self._block(f"for j in {self._span('n') if allocation == 'zeros' else 'range(n)'}"):
            self._line(f"table[j] = {self._pick(*formulas)}")
        if self._chance(0.2):
            self._line("table[n - 1] = 0")
        with self._block("for i in range(m)"), self._block(f"for j in {self._span('n')}"):
            target, first, second = (self._pick("j", "table[j]", "table[j]", "table[j - 1]") for _ in range(3))
            self._line(f"{y}[i, {target}] = {x}[i, {first}] - {self._pick(x, y)}[i, {second}]")

    def _conditional_product(self) -> None:
        """A skipped term must leave no trace, even if it is not finite."""
        a, b, c = self._data("mp"), self._data("pn"), self._data("mn")
        self._draft.work.append(("mnp", 1))
        rows, depth = (f"range({self._pick('', '', '1, ')}{size})" for size in "mp")
        test = self._pick(f"{a}[i, k] != 0", self._test(f"{a}[i, k]"), self._test(f"{self._data('mp')}[i, k]"))
        with self._block(f"for i in {rows}"), self._block(f"for k in {depth}"), self._block(f"if {test}"):
            with self._block("for j in range(n)"):
                self._line(f"{c}[i, j] {self._pick('+=', '-=')} {a}[i, k] * {b}[k, j]")

    # Parts

    def _integer(self, pixels: str, channels: int, depth: int) -> str:
        """A Python int that stays well within 64 bits."""
        if depth == 0:
            return f"int({pixels}[{self._pick('i', 'i', 'i', 'max(i - 1, 0)')}, {self._pick(*range(channels))}])"
        a, b = (self._integer(pixels, channels, depth - 1) for _ in range(2))
        number = self._pick(2, 3, 77, 128, 129, 255, 256, 257, 1000, -1, -7, -256)
        forms = [f"({a} {operator} {b})" for operator in "+--^|&"] + [f"min({a}, {b})", f"abs({a} - {b})", f"(~{a})"]
        forms += [f"({a} {operator} {number})" for operator in ("*", "*", "*", "//", "%", "-")]
        forms += [f"({a} >> {self._pick(1, 8, 17, f'({b} & 31)')})", f"({a} << {self._pick(1, 7, 8)})"]
        forms += [f"({a} // ({b} | 1))", f"({a} if {a} - {b} < {number} else {b})", f"int({a} * {number / 10})"]
        return self._pick(*forms, f"round(np.float32({a}) * np.float32({number / 4}))")
