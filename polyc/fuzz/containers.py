"""Random programs in which containers, growing arrays, recursion, generators, draws and exceptions meet."""

from __future__ import annotations

import re

from polyc.fuzz.cases import Array
from polyc.fuzz.drafts import Draft

#: Each variable, with the ways to start it. The lists `a` and `b` may be one, and so may the arrays `u` and `w`.
_VARIABLES = {
    "a": ("[]", "[1, 2]", "[int(x) for x in A0[:5]]", "[3] * (n % 4)"),
    "b": ("[4]", "[int(x) for x in A1[:4] if x > 2]"),
    "heap": ("[]", "[(2, 2)]"),
    "table": ("{}", "{1: 5}", "{int(x): 1 for x in A1[:4]}"),
    "seen": ("set()",),
    "groups": ("{}",),
    "u": ("A0[A0 > 4]", "np.arange(m % 5)", "A1[:6].copy()", "A1[:6]"),
    "w": ("np.zeros(3, np.int64)", "np.flatnonzero(A1[:9] > 3)"),
    "rows": ("[np.arange(3)]", "[np.full(x, 2) for x in A0[:3]] + [np.arange(2)]"),
    "rng": ("np.random.default_rng(5)",),
}

#: In these, `#` stands for a number below 100, and `@` for one of the lists.
_STATEMENTS = {
    "lists": (
        "@.append(#)",
        "@.append(#)",
        "@.insert(# - 3, #)",
        "if @: s += @.pop()",
        "if @: @[# % len(@)] += #",
        "@.extend(@[:2])",
        "del @[: # % 3]",
        "@.reverse()",
        "@.sort()",
        "a, b = b, a",
        "a = b",
        "@ = @[1:] + [#]",
        "@ = sorted([x % 7 for x in @ if x != #], reverse=True)",
        "for k in range(1, len(a)): a[k] = (a[k - 1] + #) % 97",
        "for k in prange(len(b)): b[k] += k",
    ),
    "heap": (
        "heapq.heappush(heap, (#, #))",
        "heapq.heappush(heap, (#, 0))",
        "if heap: s += heapq.heappop(heap)[1]",
        "s += heapq.heappushpop(heap, (#, #))[0]",
    ),
    "tables": (
        "table[#] = #",
        "table[# % 5] = table.get(#, 0) % 97 + 1",
        "s += table.pop(#, 3)",
        "for key in table: table[key] += key",
        "seen.add(#)",
        "seen.discard(#)",
        "groups.setdefault(# % 3, []).append(#)",
        "groups[# % 3] = @",
        "@ = groups.get(# % 3, @)",
    ),
    "arrays": (
        "u = np.append(u, #)",
        "w = np.concatenate((u[:3], w[1:]))",
        "u = u[1:]",
        "w = u[::2]",
        "u, w = w, u",
        "u = u[u % 3 != 0]",
        "w = np.full(# % 6, #)",
        "w = (w * 2 + #) % 97",
        "u += 1",
        "w[:2] = #",
        "u = np.sort(u)",
        "w.sort()",
        "w = np.unique(u)",
        "u = np.array(@, np.int64)",
        "for k in prange(len(u)): u[k] = (u[k] + k) % 97",
    ),
    "rows": (
        "rows.append(u)",
        "rows.append(w[1:] + #)",
        "w = rows[# % len(rows)]",
        "rows[# % len(rows)] = u[::-1]",
        "rows[-1] += 1",
        "if len(rows) > 1: u = rows.pop(0)",
        "for row in rows: row[:1] = #",
    ),
    "draws": ("s += int(rng.integers(9))", "rng.random()", "w = rng.integers(0, 9, # % 4)", "rng.shuffle(u)"),
}

#: A block too large for the heap's slack, so that the loop around it collects in its next round.
_BALLAST = "s += len([np.empty(40_000 + #)][: s % 2 + 1])"

_FAILURES = ("@.remove(#)", "@.append(table[#])", "@.append(int(u[# % 7]))", "del @[# % 5]", "b.append(7 // (# % 3))")

_RESULTS = {
    "a": "a",
    "b": "b",
    "heap": "heap",
    "table": "list(table.items())",
    "seen": "sorted(seen)",
    "groups": "[key + 3 * sum(group) for key, group in groups.items()]",
    "u": "u",
    "w": "w",
    "rows": "np.concatenate(rows)",
    "rng": "rng.integers(1000)",
}

_DEFINITIONS = {
    "descend": """\
def descend(depth, items, x):
    if depth < 2:
        return x[1:]
    own = np.full(40_000 + depth, depth)
    y = descend(depth - 2, items, own[:3])
    items.append(len(descend(depth // 2, items, x)))
    return y + own[-1]""",
    "pieces": """\
def pieces(items):
    for position, item in enumerate(items):
        if position > 4:
            return
        held = [item, position]
        yield held
        items[0] = held[0] % 97""",
}


class ContainerWriter:
    """All values are small integers, so results are exact. No loop has more than a few rounds."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._pick = draft, draft.random.choice
        self._topics = draft.random.sample(list(_STATEMENTS), 2)
        self._numbers = ["s % 11", "2"]
        self._used: set[str] = set()
        draft.halo, draft.brittle = 0, False
        draft.arrays += [Array("A0", "int64", "n"), Array("A1", "int64", "m")]

    def program(self) -> None:
        draft = self._draft
        self._simple(0)
        self._loop(0)
        self._simple(0)
        body, draft.lines = draft.lines, ["import heapq", "from polyc import prange", "s = int(A0.sum() + A1.sum())"]
        draft.lines += [text for name, text in _DEFINITIONS.items() if name in self._used]
        names = [name for name in _VARIABLES if name in self._used]
        draft.lines += [f"{name} = {self._pick(_VARIABLES[name])}" for name in names]
        draft.lines += [*body, f"return {', '.join(['s', *(_RESULTS[name] for name in names)])}"]

    def _statements(self, depth: int) -> None:
        compound = {self._loop: 1, self._branch: 1.5, self._try: 0.8, self._recursion: 0.6} if depth == 1 else {}
        for _ in range(self._pick((2, 3) if depth == 1 else (1, 1, 2))):
            self._draft.weighted({self._simple: 8, **compound})(depth)

    def _simple(self, depth: int) -> None:
        self._line(self._pick(_STATEMENTS[self._pick(self._topics)]))

    def _loop(self, depth: int) -> None:
        counter = f"i{depth}"
        headers = {
            f"for {counter} in range(min(n, 7))": counter,
            f"for {counter} in A1[:6]": f"int({counter})",
            f"for {counter} in @[:5] + [1]": f"{counter} % 97",
            f"for {counter} in pieces(@)": f"{counter}[0] % 97",
        }
        (header,) = self._draft.random.choices(list(headers), (3, 3, 1, 1))
        with self._draft.block(self._filled(header)):
            self._numbers += [headers[header]] * 2
            if self._draft.chance(0.6):
                self._line(_BALLAST)
            self._statements(depth + 1)
            if self._draft.chance(0.2):
                self._line(f"if # > 6: {self._pick(('break', 'continue'))}")
                self._simple(depth)
            del self._numbers[-2:]

    def _branch(self, depth: int) -> None:
        for header in ("if # % 2", "else")[: self._pick((1, 2))]:
            with self._draft.block(self._filled(header)):
                self._statements(depth + 1)

    def _try(self, depth: int) -> None:
        with self._draft.block("try"):
            self._line(self._pick(_FAILURES))
            self._line(self._pick(("@.append(#)", "if # > 4: raise KeyError(s)")))
        for header in ("except (LookupError, ValueError, ZeroDivisionError)", "else")[: self._pick((1, 1, 2))]:
            with self._draft.block(header):
                self._simple(depth)

    def _recursion(self, depth: int) -> None:
        self._line(f"{self._pick('uw')} = descend(# % 6, @, {self._pick('uw')})")

    def _line(self, template: str) -> None:
        self._draft.line(self._filled(template))

    def _filled(self, template: str) -> str:
        text = template.replace("@", self._pick("aab"))
        while "#" in text:
            text = text.replace("#", f"({self._pick(self._numbers)})", 1)
        self._used.update(re.findall(r"\w+", text))
        return text
