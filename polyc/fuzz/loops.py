"""Random loop nests: free-form ones, and the families that the scheduler has most to do with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from polyc.fuzz.cases import SIZE_NAMES
from polyc.fuzz.drafts import Draft


class Counter(NamedTuple):
    """A loop's variable, which lies in [0, size)."""

    name: str
    size: str


class LoopWriter:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._random = draft.random
        self._counters: list[Counter] = []
        self._scalars: list[str] = []
        self._repeats = 1
        self._locals = 0

    def program(self) -> None:
        families = {self._free: 5, self._contraction: 3, self._stencil: 2, self._solver: 1, self._filter: 1.5}
        families |= {self._through_temporary: 1, self._paths: 0.5}
        if self._draft.brittle:
            families = {self._elementwise: 6, self._stencil: 1, self._through_temporary: 1}
        for _ in range(self._random.choice((1, 1, 2, 2, 3))):
            self._draft.weighted(families)()

    # Families

    def _free(self) -> None:
        with self._loop(self._size()):
            for _ in range(self._random.choice((1, 1, 2, 3))):
                deeper = 7 / len(self._counters) if len(self._counters) < 3 else 0
                parts = {self._assignment: 4, self._free: deeper, self._accumulation: deeper / 3, self._branch: 1}
                self._draft.weighted(parts | {self._scalar: 0.5, self._search: 0.3 * (not self._draft.plain)})()

    def _elementwise(self) -> None:
        """Each statement writes an element once, and may share it with the next statement or the next iteration."""
        counters = [Counter(name, self._size()) for name in "ij"[: self._random.randint(1, 2)]]
        with self._loops(counters):
            for _ in range(self._random.randint(1, 3)):
                if self._draft.chance(0.3):
                    self._store(name := self._local("s"), "=", self._value(1))
                    self._scalars.append(name)
                shifted = (f"{counter.name} + {self._random.randint(0, self._draft.halo)}" for counter in counters)
                array = self._draft.array("".join(counter.size for counter in counters))
                self._assignment(f"{array}[{', '.join(shifted)}]")

    def _contraction(self) -> None:
        rows, columns, depth = counters = [Counter(name, self._size()) for name in "ijk"]
        if self._draft.chance(0.15):
            counters.append(Counter("b", self._size()))
        free = counters[3:] + ([rows, columns] if self._draft.chance(0.8) else [rows])
        target = self._element(free, reuse=0.3)
        if self._draft.chance(0.5):
            with self._loops(free):
                self._store(target, self._random.choice(("=", "*=")), self._draft.constant())
        pairs = [self._random.sample([outer, depth], 2) for outer in (rows, columns)]
        left, right = (self._element(counters[3:] + pair, reuse=0.3) for pair in pairs)
        with self._loops(self._random.sample(counters, len(counters))):
            if self._draft.chance(0.2):
                self._store(target, "=", f"{self._random.choice(('min', 'max'))}({target}, {left} + {right})")
            else:
                scale = self._random.choice(("", "", f"{self._draft.constant()} * "))
                self._store(target, self._random.choice(("+=", "+=", "-=")), f"{scale}{left} * {right}")

    def _stencil(self) -> None:
        draft, halo = self._draft, self._draft.halo
        counters = [Counter(name, self._size()) for name in "ijk"[: self._random.choice((1, 2, 2, 3))]]
        axes = "".join(counter.size for counter in counters)
        first, second = draft.array(axes), draft.array(axes, reuse=0.2)

        def neighbour(counter: Counter) -> str:
            if halo:
                return f"{counter.name} + {self._random.randint(0, halo)}"
            shifted = (f"({counter.name} + 1) % {counter.size}", f"max({counter.name} - 1, 0)")
            return self._random.choice((counter.name, *shifted))

        self._repeats = self._random.randint(1, 9)
        with draft.block(f"for t in range({self._repeats})"):
            for source, target in [(first, second), (second, first)][: self._random.choice((1, 2, 2))]:
                source = target if draft.chance(0.2) else source
                terms = [f"{source}[{', '.join(map(neighbour, counters))}]" for _ in range(self._random.randint(2, 4))]
                centre = ", ".join(f"{counter.name} + {halo // 2}" for counter in counters)
                with self._loops(counters, regular=True):
                    self._store(f"{target}[{centre}]", "=", f"({' + '.join(terms)}){' * 0.25' * draft.is_float}")
        self._repeats = 1

    def _filter(self) -> None:
        """Taps that gather, gather with clamping, or scatter; with or without interleaved channels."""
        draft, taps = self._draft, self._draft.halo + 1
        pixels = [Counter(name, self._size()) for name in "ij"[: self._random.randint(1, 2)]]
        counters = pixels + [Counter("l", self._random.choice("234"))] * draft.chance(0.5)
        axes, (moving, size) = "".join(counter.size for counter in counters), self._random.choice(pixels)
        source, target = draft.array(axes), draft.array(axes, reuse=0.1)
        here = ", ".join(counter.name for counter in counters)
        scatters, clamps = draft.chance(0.3), draft.chance(0.3)
        shifted = f"min(max({moving} + k - 2, 0), {size} - 1)" if clamps else f"{moving} + k"
        there, tap_loop = here.replace(moving, shifted), partial(self._loop, str(taps), "k", f"range({taps})")
        with self._loops(counters, regular=draft.chance(0.7)):
            if scatters:
                with tap_loop():
                    self._store(f"{target}[{there}]", "+=", f"{source}[{here}] * {draft.constant()}")
                return
            draft.line(f"{(total := self._local('s'))} = {source}[{here}]")
            with tap_loop():
                self._store(total, "+=", f"{source}[{there}]")
            self._store(f"{target}[{here}]", "=", total)

    def _paths(self) -> None:
        """The shape of a search for shortest paths."""
        size = self._size()
        matrix = self._draft.array(size * 2)
        with self._loops([Counter(name, size) for name in "kij"], regular=True):
            self._improvement(f"{matrix}[i, j]", f"max({matrix}[i, k], {matrix}[k, j])")

    def _solver(self) -> None:
        """The shape of a factorization."""
        size = self._size()
        matrix, counters = self._draft.array(size * 2), [Counter(name, size) for name in "ijk"]
        scale = "0.03125 * " * self._draft.is_float
        with self._loop(size, "i", f"range({size})"):
            for span, depth in self._random.sample(
                [("range(i)", "j"), (f"range(i, {size})", "i")], self._random.randint(1, 2)
            ):
                with self._loop(size, "j", span):
                    with self._loop(size, "k", f"range({depth})"):
                        other = self._random.choice(("k, j", "j, k"))
                        self._store(f"{matrix}[i, j]", "-=", f"{scale}{matrix}[i, k] * {matrix}[{other}]")
                    if self._draft.chance(0.5):
                        self._store(f"{matrix}[i, j]", "+=", self._element(counters[1:2] * 2))

    def _through_temporary(self) -> None:
        """A producer and a consumer, which invite fusion and contraction."""
        if self._draft.plain:
            return self._free()
        counters, name = [Counter(name, self._size()) for name in "ij"], self._local("T")
        self._draft.line(f"{name} = np.zeros(({counters[0].size}, {counters[1].size}), np.{self._draft.dtype})")
        with self._loops(counters):
            self._store(f"{name}[i, j]", "=", self._value(2))
        with self._loops(self._random.sample(counters, 2)):
            reads = (f"{name}[{self._random.choice(('i', 'max(i - 1, 0)'))}, {j}]" for j in ("j", "j // 2"))
            self._store(self._load(), "+=", " + ".join(reads))

    # Statements

    def _assignment(self, target: str = "") -> None:
        self._store(target or self._load(), self._random.choice(("=", "=", "+=", "+=", "-=")), self._value(2))

    def _accumulation(self) -> None:
        name = self._local("s")
        self._draft.line(f"{name} = {self._load()}")
        with self._loop(self._size()):
            term = self._value(1)
            update = (f"{name} + {term}", f"{term} + {name}", f"{name} - {term}", f"max({name}, {term})")
            self._store(name, "=", self._random.choice(update))
        self._store(self._load(), "=", name)

    def _scalar(self) -> None:
        name = self._local("s")
        self._store(name, "=", self._value(1))
        self._scalars.append(name)
        self._assignment()

    def _branch(self) -> None:
        first, last = self._random.choice(self._counters).name, self._counters[-1].name
        conditions = (f"{first} % 3 == 1", f"{first} + 2 < 2 * {last}", f"{last} > 2 and {first} != 5", self._test())
        target = self._load()
        if self._draft.chance(0.15):
            return self._improvement(target, self._load())
        with self._draft.block(f"if {self._random.choice(conditions)}"):
            self._assignment(target)
        if self._draft.chance(0.5):
            with self._draft.block("else"):
                self._assignment(target * self._draft.chance(0.6))

    def _improvement(self, target: str, value: str) -> None:
        with self._draft.block(f"if {value} {self._random.choice('<>')} {target}"):
            self._store(target, "=", value)
            if self._draft.chance(0.3):
                self._assignment()

    def _search(self) -> None:
        with self._draft.block(f"if {self._test()}"):
            self._draft.line(self._random.choice(("break", "continue")))
        self._assignment()

    def _store(self, target: str, operator: str, value: str) -> None:
        self._draft.line(f"{target} {operator} {value}")
        self._draft.work.append(("".join(counter.size for counter in self._counters), self._repeats))

    @contextmanager
    def _loop(self, size: str, name: str = "", span: str = "") -> Iterator[None]:
        name, visible = name or "ijkl"[len(self._counters)], len(self._scalars)
        with self._draft.block(f"for {name} in {span or self._range(size)}"):
            self._counters.append(Counter(name, size))
            yield
            self._counters.pop()
        del self._scalars[visible:]

    @contextmanager
    def _loops(self, counters: Sequence[Counter], regular: bool = False) -> Iterator[None]:
        with ExitStack() as stack:
            for name, size in counters:
                stack.enter_context(self._loop(size, name, f"range({size})" * (regular or self._draft.chance(0.5))))
            yield

    def _range(self, size: str) -> str:
        spans = [size] * 5 + [f"1, {size}", f"{size} - 1", f"{size} - 1, -1, -1", f"0, {size}, 2", f"1, {size}, 3"]
        for outer, outer_size in self._counters:
            spans += [f"{outer}, {size}", f"max({outer} - 3, 0), min({outer} + 4, {size})"]
            spans += [outer, f"{outer} + 1", f"{outer} + 1, {size}"] * (outer_size == size)
        return f"range({self._random.choice(spans)})"

    # Expressions

    def _value(self, depth: int) -> str:
        """An expression with an element in it, so that it has a NumPy type."""
        draft = self._draft
        if depth == 0 or draft.chance(0.2):
            return self._random.choice(self._scalars) if self._scalars and draft.chance(0.3) else self._load()
        a, b = self._value(depth - 1), self._value(depth - 1) if draft.chance(0.7) else draft.constant()
        forms = [f"({a} + {b})", f"({a} - {b})", f"({a} * {draft.constant()} + {b})", f"({a} * {b})"] * 2
        forms += [f"min({a}, {self._load()})", f"({a} if {self._test()} else {self._load()})"] * draft.chance(0.5)
        if draft.brittle:
            size, cell = self._counters[-1].size, f"int(abs({self._load()}) / {draft.grid})"
            forms += draft.brittle_forms(a, self._value(depth - 1))
            forms += [f"({a} if {a} * {b} < {b} * {a} else {self._load()})", f"{draft.array(size)}[{cell} % {size}]"]
        elif draft.is_float:
            forms += [f"({b} / (abs({a}) + 1.5))", f"np.sqrt(abs({a}) + 0.5)"]
        else:
            forms += [f"({a} ^ {b})", f"({a} // 3)", f"({a} % 5)", f"({a} >> 1)"]
        return self._random.choice(forms)

    def _test(self) -> str:
        return f"{self._load()} {self._random.choice('<>')} {self._draft.threshold()}"

    def _load(self) -> str:
        """An element of an array, by some of the counters; those of the innermost loop more often than not."""
        rank = self._random.randint(1, min(len(self._counters), 2 + self._draft.chance(0.2)))
        if self._draft.chance(0.5):
            return self._element(self._counters[-rank:], reuse=0.85, irregular=0.3)
        return self._element(self._random.choices(self._counters, k=rank), reuse=0.85, irregular=0.3)

    def _element(self, counters: Sequence[Counter], reuse: float = 0.6, irregular: float = 0.03) -> str:
        name = self._draft.array("".join(counter.size for counter in counters), reuse)
        subscripts = [self._subscript(c) if self._draft.chance(irregular) else c.name for c in counters]
        return f"{name}[{', '.join(subscripts)}]"

    def _subscript(self, counter: Counter) -> str:
        draft, (name, size) = self._draft, counter
        if draft.chance(0.05):
            return f"{draft.array(size, index=size)}[{name}]"
        if not draft.plain and draft.chance(0.01):
            return f"{name} + {draft.halo + 1}"  # out of range, if the loop runs to its end
        forms = [f"{name} + {self._random.randint(0, draft.halo)}"] * 4 + [f"{name} - 1"] * (not draft.plain)
        return self._random.choice([*forms, f"{size} - 1 - {name}", f"{name} // 2", f"({name} + 2) % {size}", "0"])

    def _size(self) -> str:
        return self._random.choice(SIZE_NAMES[0] + SIZE_NAMES)

    def _local(self, stem: str) -> str:
        self._locals += 1
        return f"{stem}{self._locals}"
