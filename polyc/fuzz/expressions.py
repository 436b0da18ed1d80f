"""Random whole-array programs. An expression is asked for by its axes, so shapes always fit."""

from __future__ import annotations

from contextlib import nullcontext

from polyc.fuzz.cases import SIZE_NAMES
from polyc.fuzz.drafts import Draft


class ExpressionWriter:
    """A `pure` program writes to no argument, and so can be traced to a graph."""

    def __init__(self, draft: Draft, pure: bool) -> None:
        self._draft = draft
        self._random = draft.random
        self._pure = pure
        self._temporaries: list[tuple[str, str]] = []

    def program(self) -> None:
        draft, repeats = self._draft, not (self._pure or self._draft.brittle) and self._draft.chance(0.25)
        with draft.block(f"for t in range({self._random.randint(2, 4)})") if repeats else nullcontext():
            for _ in range(self._random.randint(1, 3)):
                (self._temporary if self._pure or draft.chance(0.3) else self._update)()
        if self._pure or draft.chance(0.5):
            axes = self._temporaries[-1][1] if self._temporaries else self._axes()
            results = [self._value(axes, 2), *(name for name, _ in self._temporaries[-1:])]
            draft.line(f"return {', '.join(results)}")

    def _temporary(self) -> None:
        name, axes = f"T{len(self._temporaries)}", self._axes()
        self._draft.line(f"{name} = {self._value(axes, 2)} + {self._draft.constant()}")
        self._temporaries.append((name, axes))

    def _update(self) -> None:
        draft, axes = self._draft, self._axes()
        target = self._window(axes)
        if draft.chance(0.1):
            draft.line(f"{target}[{self._test(axes)}] = {draft.constant()}")
        else:
            draft.line(f"{target}[...] {self._random.choice(('=', '=', '+=', '-='))} {self._value(axes, 3)}")

    def _value(self, axes: str, depth: int) -> str:
        self._draft.work.append((axes, 1))
        if depth == 0 or self._draft.chance(0.1):
            return self._leaf(axes)
        forms = {self._binary: 5, self._unary: 2, self._selection: 1, self._reduction: 2 * (len(axes) < 3)}
        forms |= {self._product: 2, self._rearranged: 1}
        if self._draft.brittle:
            forms |= {self._brittle: 8, self._unary: 0, self._product: 0}
        return self._draft.weighted(forms)(axes, depth - 1)

    def _brittle(self, axes: str, depth: int) -> str:
        draft, a = self._draft, self._value(axes, depth)
        forms = draft.brittle_forms(a, self._value(axes, 0))
        forms += [f"({a} / {a}.max(axis=-1, keepdims=True))", f"np.sqrt({a} - {a}.min(axis=0))"]
        forms += [f"({self._window(axes)} / {draft.grid}).clip(-99, 99).astype(np.int32).astype(np.{draft.dtype})"]
        return self._random.choice(forms)

    def _binary(self, axes: str, depth: int) -> str:
        a, b = self._value(axes, depth), self._broadcast(axes, depth)
        forms = [f"({a} + {b})", f"({b} - {a})", f"({a} * {b})", f"np.maximum({a}, {b})"]
        return self._random.choice([*forms, f"({b} / (np.abs({a}) + 1.5))" if self._draft.is_float else f"({a} ^ {b})"])

    def _unary(self, axes: str, depth: int) -> str:
        a = self._value(axes, depth)
        if self._draft.is_float:
            return self._random.choice((f"np.tanh({a})", f"np.exp(-np.abs({a}))", f"np.log({a} ** 2 + 1.5)", f"(-{a})"))
        return self._random.choice((f"({a} // 3)", f"({a} % 7)", f"np.abs({a})", f"np.clip({a}, 2, 9)"))

    def _selection(self, axes: str, depth: int) -> str:
        return f"np.where({self._test(axes)}, {self._value(axes, depth)}, {self._broadcast(axes, depth)})"

    def _reduction(self, axes: str, depth: int) -> str:
        axis = self._random.randint(0, len(axes))
        name = self._random.choice(("sum", "sum", "max", "min", "mean" if self._draft.is_float else "sum"))
        name = self._random.choice(("max", "min")) if self._draft.brittle else name
        return f"{self._value(axes[:axis] + self._random.choice(SIZE_NAMES) + axes[axis:], depth)}.{name}(axis={axis})"

    def _product(self, axes: str, depth: int) -> str:
        inner, batched = self._random.choice(SIZE_NAMES), len(axes) == 3 and self._draft.chance(0.5)
        self._draft.work.append((axes + inner, 1))
        right = self._value(axes[:batched] + inner + axes[-1], self._random.randint(0, min(depth, 1)))
        return f"({self._value(axes[:-1] + inner, depth)} @ {right})"

    def _rearranged(self, axes: str, depth: int) -> str:
        if self._draft.chance(0.3):
            return f"{self._value(axes, depth)}[::-1]"
        if self._draft.chance(0.2):
            return f"np.cumsum({self._value(axes, depth)}, axis={self._random.randrange(len(axes))})"
        order = self._random.sample(range(len(axes)), len(axes))
        inner = "".join(axes[order.index(axis)] for axis in range(len(axes)))
        return f"{self._value(inner, depth)}.transpose({', '.join(map(str, order))})"

    def _broadcast(self, axes: str, depth: int) -> str:
        """A value that broadcasts to these axes."""
        if self._draft.chance(0.15):
            return self._draft.constant()
        if len(axes) == 1 or self._draft.chance(0.5):
            return self._value(axes, depth)
        gone = self._random.randrange(len(axes))
        return f"{self._value(axes[:gone] + axes[gone + 1 :], depth)}[{':, ' * gone}None]"

    def _test(self, axes: str) -> str:
        return f"{self._window(axes)} > {self._draft.threshold()}"

    def _leaf(self, axes: str) -> str:
        known = [name for name, known_axes in self._temporaries if known_axes == axes]
        return self._random.choice(known) if known and self._draft.chance(0.6) else self._window(axes)

    def _window(self, axes: str) -> str:
        """An argument, less its halo."""
        name, halo = self._draft.array(axes, reuse=0.8), self._draft.halo
        starts = [self._random.randint(0, halo) for _ in axes]
        return f"{name}[{', '.join(f'{start}:{start - halo or None}' for start in starts)}]" if halo else name

    def _axes(self) -> str:
        return "".join(self._random.choices(SIZE_NAMES[0] + SIZE_NAMES, k=self._random.choice((1, 2, 2, 2, 3))))
