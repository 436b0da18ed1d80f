"""Translating `for` and `while`.

A body is translated on trial until the head of the loop (see `carrying`) fits its end. If the first round is of
another kind than the rest, it is peeled off.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from polyc.frontend.python.control.carrying import Head, scalar_types
from polyc.frontend.python.control.frames import Edge, Environment, Frame, Jumps
from polyc.frontend.python.control.merging import merge
from polyc.frontend.python.control.peeling import Peel
from polyc.frontend.python.source.syntax import read_in
from polyc.frontend.python.state.draft import Branch, Items, Loop, Repeat, is_empty
from polyc.frontend.python.state.facts import facts_of, range_facts
from polyc.frontend.python.state.heap import Kind
from polyc.frontend.python.state.values import Array, Number, Series, leaves, map_leaves, refuse
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import Expr, Var, build
from polyc.ir.traversal import is_pure, substitute

MAX_PEELS = 2
MAX_TRIALS = 16


class Runner(Protocol):
    """What a loop needs of the interpreter."""

    ws: Workspace
    frame: Frame
    #: The types that loops have settled on, which keeps nested trials from multiplying.
    settled_types: dict[Hashable, Any]

    def run(self, body: Sequence[ast.stmt]) -> None: ...
    def condition(self, node: ast.expr) -> Expr: ...
    def assign(self, target: ast.expr, value: Any) -> None: ...
    def variant_among(self, names: Iterable[str]) -> str | None: ...
    def split(self, name: str, action: Callable[[], Any], live: Any) -> None: ...
    def fork(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any], live: Any) -> None: ...


@dataclass
class _Trial:
    body: Items = field(default_factory=list)
    counter: Var | None = None
    condition: Expr = build.TRUE
    #: The end of each round that reaches its end.
    ends: list[Edge] = field(default_factory=list)
    fits: bool = True


class LoopTranslation:
    """`target` is what each round assigns its item to. A `while` has one if it merely counts."""

    def __init__(self, runner: Runner, node: ast.For | ast.While, target: ast.expr | None) -> None:
        self._runner, self._ws, self._frame = runner, runner.ws, runner.frame
        self._node = node
        self._target = target
        self._names = self._frame.definition.loops[node]
        if isinstance(target, ast.Name):
            self._names = replace(self._names, live_in=self._names.live_in - {target.id})
        self._location = self._ws.location
        #: The lesson that a container may end the loop, in any round. What is live after it must then be carried.
        self._may_stop = "stopped", self._ws.heap.site
        if self._may_stop in self._ws.heap.lessons:
            self._names = replace(self._names, live_in=self._names.live_in | self._names.live_out)
        self._watched: dict[tuple[Hashable, Kind], int] = {}
        self._breaks = Jumps(self._ws.builder.name("break"))
        #: The paths on which the test of a `while` fails, where that needs a jump.
        self._exits = Jumps(self._ws.builder.name("done"))

    def translate(self, items: Series | tuple[Any, ...] | None) -> None:
        """`items` is what a `for` iterates over."""
        frame, names, before, mark = self._frame, self._names, dict(self._frame.env), self._ws.mark()
        with frame.pinned(names.assigned & (names.live_in | names.live_out | names.live_after)):
            if isinstance(items, tuple):
                for item in items:
                    if frame.is_reachable:
                        self._round(lambda: item)  # noqa: B023
            else:
                self._iterate(items, MAX_PEELS)
                heap = self._ws.heap
                for (subject, kind), resizes in self._watched.items():
                    if heap.resizes[kind] != resizes:
                        heap.lessons.learn(subject, self._may_stop)
                self._meet(self._exits, mark, before, names.live_out)
            self._runner.run(self._node.orelse)
            self._meet(self._breaks, mark, before, names.live_after)

    def _meet(self, jumps: Jumps, mark: Any, before: Environment, live: frozenset[str]) -> None:
        if jumps.edges:
            edges = jumps.edges + ([self._frame.edge()] if self._frame.is_reachable else [])
            self._ws.enclose(mark, jumps.label)
            merge(self._frame, before, edges, live)

    def _round(self, item: Callable[[], Any] | None) -> None:
        ws, frame, names = self._ws, self._frame, self._names
        continues, before, mark = Jumps(ws.builder.name("continue")), dict(frame.env), ws.mark()
        ws.builder.location = self._location
        frame.loops.append((self._breaks, continues))
        try:
            if item is not None and self._target is not None:
                self._runner.assign(self._target, self._next(item))
                self._forget_slot(self._target)
            self._runner.run(self._node.body)
        except Fails:
            frame.is_reachable = False
        finally:
            frame.loops.pop()
        ws.builder.location = self._location
        self._meet(continues, mark, before, names.live_in | names.live_out)

    def _next(self, item: Callable[[], Any]) -> Any:
        heap, frame = self._ws.heap, self._frame
        outer = heap.stop_if, heap.watched
        heap.stop_if = lambda ends: self._runner.fork(ends, lambda: frame.jump(self._exits), lambda: None, frame.env)
        heap.watched = self._watched
        try:
            return item()
        finally:
            heap.stop_if, heap.watched = outer

    def _forget_slot(self, target: ast.expr) -> None:
        """A counter that outlives its loop is stored where the loop is left, and not in every round."""
        value = self._frame.env.get(target.id) if isinstance(target, ast.Name) else None
        if isinstance(target, ast.Name) and isinstance(value, Number):
            self._frame.env[target.id] = Number(value.expr, value.weak, mixture=value.mixture)

    def _test(self, trial: _Trial | None) -> None:
        """Leave a `while` if its condition is false. The trial takes it for its own, if it is a plain expression."""
        assert isinstance(self._node, ast.While)
        ws, frame = self._ws, self._frame
        if name := self._runner.variant_among(read_in(self._node.test)):
            return self._runner.split(name, lambda: self._test(None), frame.locals)
        try:
            condition = self._runner.condition(self._node.test)
        except Fails:
            frame.is_reachable = False
            return
        binds = any(isinstance(node, ast.NamedExpr) for node in ast.walk(self._node.test))
        if trial is not None and is_empty(ws.items) and not binds and condition != build.FALSE:
            trial.condition = condition
            ws.facts += facts_of(condition)
        else:
            self._runner.fork(~condition, lambda: frame.jump(self._exits), lambda: None, frame.env)

    def _iterate(self, series: Series | None, peels: int) -> None:
        names, frame, entry = self._names, self._frame, dict(self._frame.env)
        undo = self._checkpoint()
        try:
            head, trial = self._settle(series, names.assigned & names.live_in, peels > 0)
            if head.period > 1 and series and names.assigned & names.live_out - names.live_in:
                undo()
                frame.env = dict(entry)
                head, trial = self._settle(series, names.assigned & (names.live_in | names.live_out), peels > 0)
        except Peel:
            undo()
            frame.env, frame.is_reachable = entry, True
            self._peel(series, peels)
            return
        if series is None:
            self._finish_while(head, trial)
        else:
            self._finish_for(head, trial, series)
        head.leave()

    def _checkpoint(self) -> Callable[[], None]:
        """A function that forgets what trials have done since now."""
        ws, frame = self._ws, self._frame
        lists: list[list[Any]] = [jumps.edges for jumps in (self._breaks, self._exits, frame.returns)]
        lists.append(ws.guesses.made)
        lengths, counters, frozen = [len(edges) for edges in lists], ws.counter_mark(), dict(ws.frozen)

        def undo() -> None:
            for edges, length in zip(lists, lengths):
                del edges[length:]
            ws.release_counters(counters)
            ws.frozen = dict(frozen)
            frame.is_reachable = True

        return undo

    def _settle(self, series: Series | None, carried: frozenset[str], may_peel: bool) -> tuple[Head, _Trial]:
        names, frame = self._names, self._frame
        head, undo, key = Head(frame, carried, may_peel), self._checkpoint(), self._signature(may_peel)
        head.assume(self._runner.settled_types.get(key, {}))
        earlier = [len(jumps.edges) for jumps in (self._breaks, self._exits, frame.returns)]
        for _ in range(MAX_TRIALS):
            trial = self._try(head, series)
            if trial.fits:
                jumps = (self._breaks, self._exits, frame.returns)
                exits = [edge.env for each, count in zip(jumps, earlier) for edge in each.edges[count:]]
                live = names.live_in | names.live_out | names.live_after | {"$result"}
                runs = series is not None and not head.is_plain and self._ws.holds(series.span - 1)
                head.check_aliases([end.env for end in trial.ends], exits, live, runs, trial.body)
                self._runner.settled_types[key] = head.types
                return head, trial
            undo()
        refuse("the types of the variables in this loop do not settle")

    def _signature(self, may_peel: bool) -> Hashable:
        env, names = self._frame.env, sorted(self._names.live_in)
        found = [item for name in names if name in env for item in leaves((name,), env[name]).items()]
        others = tuple((path, _kind(part)) for path, part in found)
        return self._node, may_peel, tuple(scalar_types(env, names).items()), others

    def _try(self, head: Head, series: Series | None) -> _Trial:
        ws, frame, trial, period = self._ws, self._frame, _Trial(), head.period
        counter = trial.counter = ws.counter(self._label()) if series else None
        facts = range_facts(counter, series.start, series.stop, series.step * period) if series and counter else ()
        with ws.loop_body(counter, facts) as trial.body, ExitStack() as later_rounds:
            for phase in range(period):
                frame.env = head.variables(phase)
                if series and counter:
                    position = counter + phase * series.step
                    if phase:
                        ahead = build.lt(position, series.stop) if series.step > 0 else build.lt(series.stop, position)
                        ws.emit(branch := Branch(self._location, ahead, []))
                        later_rounds.enter_context(ws.inside(branch.then, facts_of(ahead)))
                    self._round(lambda: series.item(position))  # noqa: B023
                else:
                    self._test(None if phase else trial)
                    if frame.is_reachable:
                        self._round(None)
                if not frame.is_reachable:
                    break
                trial.ends.append(frame.edge())
                trial.fits = head.fits(frame.env, phase, trial.body)
                if not trial.fits:
                    break
        return trial

    def _label(self) -> str:
        assert self._target is not None
        names = [node.id for node in ast.walk(self._target) if isinstance(node, ast.Name)]
        return names[0] if names else "i"

    def _peel(self, series: Series | None, peels: int) -> None:
        frame = self._frame
        if series is None:
            self._test(None)
            if frame.is_reachable:
                self._round(None)
            if frame.is_reachable:
                self._iterate(None, peels - 1)
            return

        def rounds() -> None:
            self._round(lambda: series.item(series.start))
            if frame.is_reachable:
                self._iterate(replace(series, start=series.start + series.step, bounds=None), peels - 1)

        runs = build.TRUE if self._ws.holds(series.span - 1) else series.has_items
        self._runner.fork(runs, rounds, lambda: None, self._names.live_out)

    def _close_rounds(self, head: Head, trial: _Trial, leaving: frozenset[str]) -> Environment:
        """Hand the variables over at the end of each round. Returns the `leaving` ones, as the last round has them."""
        last: Environment = {}
        for end in trial.ends:
            with self._ws.inside(end.items):
                last = head.detached(end.env, sorted(leaving))
                head.hand_over(end.env)
        head.enter()
        return last

    def _finish_while(self, head: Head, trial: _Trial) -> None:
        self._close_rounds(head, trial, frozenset())
        self._ws.emit(Repeat(self._location, trial.condition, trial.body))
        self._frame.env = self._surviving(head, head.variables())
        self._frame.is_reachable = trial.condition != build.TRUE

    def _finish_for(self, head: Head, trial: _Trial, series: Series) -> None:
        ws, frame, names = self._ws, self._frame, self._names
        assert trial.counter is not None
        leaving = names.assigned & names.live_out - set(head.names)
        last = self._close_rounds(head, trial, leaving)
        skipped = ws.slot()
        step = series.step * head.period
        bounds, is_prange = (
            (series.start, series.stop, step),
            series.is_prange and head.period == 1 and not self._may_leave(),
        )
        ws.emit(Loop(self._location, trial.counter, *bounds, self._label(), trial.body, is_prange))
        frame.is_reachable = True
        if not head.is_plain or leaving:
            if ws.holds(-series.span):
                frame.env = dict(head.entry)
                return
        after = self._surviving(head, head.after(ws.not_negative(series.count) if head.period > 1 else build.ZERO))
        if trial.ends and head.is_mixed and ws.holds(series.span - 1):
            after = head.narrowed(after, [end.env for end in trial.ends])
        runs = (leaving or not trial.ends) and ws.holds(series.span - 1)
        edges = [] if runs else [Edge(after | {n: head.entry[n] for n in leaving if n in head.entry}, skipped.body)]
        if trial.ends:
            final = {trial.counter: series.counter(series.count - 1)}
            values = {name: map_leaves((name,), value, lambda _, x: _at_end(x, final)) for name, value in last.items()}
            edges.insert(0, Edge(after | values, trial.ends[-1].items))
        merge(frame, after, edges, names.live_out, series.has_items)

    def _may_leave(self) -> bool:
        """Numba runs such a `prange` in order, so its author has promised nothing."""
        return bool(self._breaks.edges) or any(isinstance(node, ast.Return) for node in ast.walk(self._node))

    def _surviving(self, head: Head, env: Environment) -> Environment:
        """Without the values from before the loop that it has replaced."""
        return {name: value for name, value in env.items() if name in head.names or name not in self._names.assigned}


def _at_end(part: Any, final: dict[Var, Expr]) -> Any:
    """A value of the last round, in terms of that round's counter."""
    if isinstance(part, Number) and is_pure(part.expr):
        return Number(substitute(part.expr, final), part.weak, mixture=part.mixture)
    if isinstance(part, Array) and all(substitute(buffer, final) == buffer for buffer in part.buffers):
        return replace(
            part, shape=substitute(part.shape, final), element=substitute(part.element, final), is_dense=False
        )
    return part


def _kind(part: Any) -> Any:
    """What of a value can bear on the types in a loop."""
    if isinstance(part, Array):
        return part.dtype, len(part.shape)
    if isinstance(part, Number):
        return part.constant, part.mixture
    return part if part is None or isinstance(part, str) else id(part) if callable(part) else type(part)
