"""The variables that a loop hands from one round to the next.

The head of a loop gives each a fixed place. A scalar gets a cell, of a type that is widened until it is stable.
Arrays that only change places with one another keep their buffers, and the loop is unrolled by the period of that
rotation. An array that is bound anew gets a home, which each round copies its result into. If its
shape changes, or something else keeps it, it is `Moving` instead.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from enum import Enum
from math import lcm
from typing import Any, cast

from polyc.frontend.forms import ArrayForm
from polyc.frontend.python.control.frames import Environment, Frame
from polyc.frontend.python.control.merging import TOO_MANY_KINDS, UNTAGGED, Irreconcilable, differ_in_precision, either
from polyc.frontend.python.control.moving import Mover, Moving, is_on_heap
from polyc.frontend.python.control.peeling import Peel, is_used_as
from polyc.frontend.python.heap.blocks import buffers_in, escape
from polyc.frontend.python.heap.rows import require_heap
from polyc.frontend.python.scalars.choices import Choice, as_choice, is_choosable
from polyc.frontend.python.scalars.conversions import common_type, storage_type
from polyc.frontend.python.scalars.mixtures import (
    as_tagged,
    is_kept_by,
    is_refuted,
    needs_tag,
    options_of,
    origin_here,
    with_cases,
)
from polyc.frontend.python.state.draft import Declare, Items, Write, all_items
from polyc.frontend.python.state.hazards import memory_of
from polyc.frontend.python.state.refusals import UNKNOWN
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    Maybe,
    Number,
    Origin,
    Path,
    Tagged,
    Unusable,
    is_array,
    is_masked,
    is_scalar,
    leaves,
    like,
    literal,
    map_leaves,
    python_type,
    refuse,
)
from polyc.frontend.python.state.variants import (
    MAX_KINDS,
    VARIANTS,
    Step,
    Variant,
    as_variant,
    needs_variant,
    without_steps,
)
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Load, build
from polyc.ir.traversal import substitute

MAX_PERIOD = 6

_ALIASED = (
    "this changes an array that may have two names, after a loop has rebound one of them; "
    "take a .copy() where the name is bound"
)


class Head:
    """The variables at the start of a round. `may_peel` says whether raising `Peel` is an option."""

    def __init__(self, frame: Frame, names: Iterable[str], may_peel: bool) -> None:
        self._frame, self._ws = frame, frame.ws
        self._may_peel = may_peel
        self._origin = origin_here(frame.ws, is_loop=True)
        self.names = sorted(names)
        self.entry = dict(frame.env)
        self._places = {
            name: map_leaves((name,), self.entry[name], self._placed) for name in self.names if name in self.entry
        }
        self._homes: dict[Path, Array] = {}
        self._cycles: dict[Path, list[Array]] = {}
        self._may_rotate = True
        self._body: Items = []
        self._first_local = len(frame.ws.locals)
        #: The arrays that must not be written, each with the lesson that would allow it.
        self._frozen: dict[Buffer, Hashable] = {}
        self._mover, self._site = Mover(frame.ws, self._first_local), frame.ws.heap.site

    @property
    def period(self) -> int:
        return lcm(*map(len, self._cycles.values()))

    @property
    def is_plain(self) -> bool:
        """Does each variable have the type and the memory that it had before the loop?"""
        is_moving = any(isinstance(part, Moving) for part in leaves((), tuple(self._places.values())).values())
        return not self._homes and not is_moving and self.types == scalar_types(self.entry, self.names)

    @property
    def is_mixed(self) -> bool:
        """Does the type of some variable depend on the round?"""
        return any(getattr(part, "mixture", None) for part in leaves((), tuple(self._places.values())).values())

    @property
    def types(self) -> dict[Path, tuple[DType, bool]]:
        return scalar_types(self._places, self.names)

    def assume(self, types: dict[Path, tuple[DType, bool]]) -> None:
        """Start from the types that this loop settled on when it was last translated."""

        def retyped(path: Path, part: Any) -> Any:
            is_new = isinstance(part, Number) and types.get(path, (part.dtype, part.weak)) != (part.dtype, part.weak)
            return self._holder(path, *types[path]) if is_new else part

        self._places = {name: map_leaves((name,), value, retyped) for name, value in self._places.items()}

    def variables(self, phase: int = 0) -> Environment:
        """For a round whose number is `phase` modulo the period."""
        return self._with_arrays({path: cycle[phase % len(cycle)] for path, cycle in self._cycles.items()})

    def after(self, rounds: Expr) -> Environment:
        arrays = {}
        for path, cycle in self._cycles.items():
            arrays[path] = cycle[0]
            for phase, array in enumerate(cycle[1:], 1):
                arrays[path] = either(build.eq(rounds % len(cycle), phase), array, arrays[path])
        return self._with_arrays(arrays)

    def narrowed(self, env: Environment, ends: list[Environment]) -> Environment:
        """The variables after at least one round, which have only the types that a round can end with."""
        endings = [
            {path: x for name in self.names for path, x in leaves((name,), end.get(name)).items()} for end in ends
        ]

        def narrow(path: Path, part: Any) -> Any:
            values = [ending.get(path) for ending in endings]
            if not isinstance(part, Number) or not part.mixture or not all(isinstance(x, Number) for x in values):
                return part
            return with_cases(self._ws, part, cast(list[Number], values), self._origin_of(path))

        return {
            name: map_leaves((name,), value, narrow) if name in self.names else value for name, value in env.items()
        }

    def fits(self, end: Environment, phase: int, body: Items) -> bool:
        """Can the variables at the end of a round start the next? If not, the head adapts, and needs another try."""
        self._body = body
        arrays = self._arrays(end)
        if any(arrays.get(path) != cycle[(phase + 1) % len(cycle)] for path, cycle in self._cycles.items()):
            self._cycles, self._may_rotate = {}, False
            return False
        if not self._cycles and self._may_rotate and self._find_cycles(arrays):
            return False
        before = dict(self._places)
        for name in self.names:
            try:
                if name in end or name in self._places:
                    self._places[name] = self._variable(name, end)
            except Irreconcilable as conflict:
                if self._may_peel:
                    raise Peel from None
                if all(python_type(value) is list for value in conflict.values):
                    require_heap(self._ws, *conflict.values)
                if all(map(is_array, conflict.values)):
                    escape(self._ws, buffers_in(tuple(filter(is_masked, conflict.values))))
                    self._ws.heap.lessons.learn(self._moves(name))
                cause = (
                    str(conflict).replace("on one path", "in one round of a loop").replace("on another", "in the next")
                )
                self._places[name] = Unusable(f"'{name}' is {cause}", VARIANTS)
        return before == self._places

    def check_aliases(
        self, ends: list[Environment], exits: list[Environment], live: frozenset[str], runs: bool, body: Items
    ) -> None:
        """A home is a copy, which is right only if no write can show that two names once shared the array.

        `live` are the variables that outlast a round, and `runs` says that there is at least one round.
        """
        writes = (item for item in all_items(body) if isinstance(item, Write) and not item.defines)
        written = {memory_of(write.target.buffer) for write in writes}
        frozen: dict[Buffer, Hashable] = {}
        for path, home in self._homes.items():
            first = self._arrays(self.entry)[path]
            is_changed = not written.isdisjoint(map(memory_of, home.buffers + first.buffers))
            if self._sharers(first, path, self.entry, live) is not None:
                survives = any(home.buffers[0] in _buffers(env, live) for env in ends + exits)
                if is_changed or survives or not runs:
                    self._give_up(path, is_changed)
                    frozen |= dict.fromkeys(home.buffers + first.buffers, self._moves(path[0]))
            for end in ends:
                last = self._arrays(end).get(path)
                sharers = None if last is None or last == home else self._sharers(last, path, end, live)
                if last is not None and sharers is not None:
                    older = [b for b in last.buffers if self._ws.locals.get(b, -1) < self._first_local]
                    if older or not sharers.isdisjoint(self.names):
                        if not written.isdisjoint(map(memory_of, home.buffers + older)):
                            self._give_up(path, True)
                    frozen |= dict.fromkeys(home.buffers + last.buffers, self._moves(path[0]))
        self._frozen = frozen

    def enter(self) -> None:
        """Put the variables in their places, before the loop."""
        for name, place in self._places.items():
            for part in leaves((name,), place).values():
                if isinstance(part, Number) or isinstance(part, Array) and part in self._homes.values():
                    load = part.expr if isinstance(part, Number) else part.element
                    assert isinstance(load, Load)
                    self._ws.emit(Declare(self._ws.location, load.buffer))
        self.hand_over(self.entry)

    def hand_over(self, env: Environment) -> None:
        """Put the variables in their places, all at once."""
        ws, moves = self._ws, []
        for name, place in self._places.items():
            given = leaves((name,), self._shaped_like(place, env[name])) if name in env else {}
            if isinstance(place, Maybe):
                given.setdefault((name, "bound"), literal(name in env))
            for path, part in leaves((name,), place).items():
                if path in given and isinstance(part, Number):
                    assert isinstance(part.expr, Load)
                    self._frame.put(part.expr.buffer, given[path], ws.items)
                elif path in given and isinstance(part, Moving):
                    self._mover.store(path, part, given[path])
                elif isinstance(part, Moving) and isinstance(part.form, ArrayForm) and without_steps(path) != path:
                    self._mover.clear(path, part)
                elif path in given and path in self._homes and given[path] != part:
                    moves.append((part, ws.define(part.shape, given[path].element, "tmp")))
        for home, copy in moves:
            ws.emit(Write(ws.location, home.element, copy.element, home.shape, ws.facts))
            ws.epoch += 1

    def leave(self) -> None:
        self._ws.frozen.update(dict.fromkeys(self._frozen, _ALIASED))
        self._ws.heap.thaws.update(self._frozen)

    def detached(self, env: Environment, names: Iterable[str]) -> Environment:
        """These variables, with a snapshot in place of each home, which `hand_over` is about to overwrite."""
        kept = {name: env[name] for name in names if name in env}
        homes = [home for home in self._homes.values() if home.buffers[0] in _buffers(kept, kept)]
        copies = {home.buffers[0]: self._ws.copy_of(home, home.buffers[0].label).buffers[0] for home in homes}
        self._ws.heap.births.update({copy: self._ws.heap.births[home] for home, copy in copies.items()})
        self._frozen |= {copies[buffer]: self._frozen[buffer] for buffer in copies if buffer in self._frozen}

        def moved(_: Path, part: Any) -> Any:
            return replace(part, element=substitute(part.element, copies)) if isinstance(part, Array) else part

        return {name: map_leaves((name,), value, moved) for name, value in kept.items()}

    def _shaped_like(self, place: Any, value: Any) -> Any:
        """The value, with a tag wherever its place has one."""
        if isinstance(value, Maybe):
            return Maybe(self._shaped_like(place, value.value), value.bound)
        place = _certain(place)
        if isinstance(place, tuple) and isinstance(value, tuple):
            return tuple(map(self._shaped_like, place, value))
        if isinstance(place, Variant):
            value = as_variant(self._ws, value)
            return Variant.of(value.tag, {n: self._shaped_like(place.options[n], x) for n, x in value.options.items()})
        if isinstance(place, Choice):
            return as_choice(self._ws, value)
        return as_tagged(self._ws, value) if isinstance(place, Tagged) else value

    def _give_up(self, path: Path, is_fatal: bool) -> None:
        if self._may_peel:
            raise Peel
        if is_fatal:
            self._ws.heap.lessons.learn(self._moves(path[0]))
            refuse(_ALIASED)

    def _sharers(self, array: Array, path: Path, env: Environment, live: frozenset[str]) -> set[str] | None:
        """The other variables that share the array's memory, or None if nothing at all does."""
        ws, own = self._ws, set(array.buffers)
        names = {
            name
            for name in live & env.keys()
            for other, part in leaves((name,), env[name]).items()
            if other != path and isinstance(part, Array) and not own.isdisjoint(part.buffers)
        }
        is_known_outside = any(
            ws.locals.get(buffer, -1) < self._frame.first_buffer or buffer in ws.shared or buffer in ws.frozen
            for buffer in own
        )
        return names if names or is_known_outside else None

    def _with_arrays(self, arrays: dict[Path, Array]) -> Environment:
        def present(path: Path, part: Any) -> Any:
            return self._mover.value(path, part) if isinstance(part, Moving) else arrays.get(path, part)

        return self.entry | {name: map_leaves((name,), value, present) for name, value in self._places.items()}

    def _moves(self, name: str) -> Hashable:
        """The lesson that this variable's arrays cannot be copied to a home."""
        return self._site, name

    def _is_moving(self, path: Path, place: Any, end: Any) -> bool:
        if not isinstance(place, Array | Container) or not isinstance(end, Array | Container):
            return isinstance(place, Moving)
        if path in self._cycles or place == end:
            return False
        return is_on_heap(place) or is_on_heap(end) or self._moves(path[0]) in self._ws.heap.lessons

    def _arrays(self, env: Environment) -> dict[Path, Array]:
        found = (item for name in self.names if name in env for item in leaves((name,), env[name]).items())
        return {path: part for path, part in found if isinstance(part, Array)}

    def _find_cycles(self, ends: dict[Path, Array]) -> bool:
        starts = {path: array for path, array in self._arrays(self._places).items() if path not in self._homes}
        successor = {array: ends.get(path) for path, array in starts.items()}
        for path, array in starts.items():
            cycle, following = [array], ends.get(path)
            while following is not None and following != array and len(cycle) <= MAX_PERIOD:
                cycle.append(following)
                following = successor.get(following)
            if following == array and len(cycle) > 1:
                self._cycles[path] = cycle
        if self.period > MAX_PERIOD:
            self._cycles = {}
        return bool(self._cycles)

    def _placed(self, path: Path, part: Any) -> Any:
        if not isinstance(part, Number):
            return part
        first = part.expr if isinstance(part.expr, Const) else part.first
        return replace(self._cell(path, storage_type(part), part.weak), first=first, mixture=part.mixture)

    def _cell(self, path: Path, dtype: DType, weak: bool) -> Number:
        return Number(self._frame.cell(path, dtype)[()], weak)

    def _holder(self, path: Path, dtype: DType, weak: bool) -> Number:
        """A cell of a promoted type, which starts with the value from before the loop."""
        cell, entries = self._cell(path, dtype, weak), leaves(path[:1], self.entry.get(path[0]))
        entry = entries.get(path, entries.get(without_steps(path)))
        if not isinstance(entry, Number):
            return cell
        return with_cases(self._ws, cell, [entry, cell], self._origin_of(path))

    def _origin_of(self, path: Path) -> Origin:
        return self._origin._replace(is_complex=_is_complex_part(path))

    def _scalar(self, path: Path, place: Number | Tagged, end: Number | Tagged) -> Number | Tagged:
        is_part = _is_complex_part(path)
        if not is_part and needs_tag(self._ws, self._origin, [place, end]):
            if self._may_peel and isinstance(place, Number):
                raise Peel
            options = options_of([as_tagged(self._ws, place), as_tagged(self._ws, end)]).values()
            cells = (self._cell((*path, option.label), option.dtype, option.weak) for option in options)
            return Tagged(self._cell((*path, "type"), INDEX, True), tuple(cells))
        assert isinstance(place, Number) and isinstance(end, Number)
        dtype, weak = common_type([place, end])
        if (dtype, weak) == (place.dtype, place.weak) and (end.weak or end.dtype is dtype):
            return with_cases(self._ws, place, [place, end], self._origin_of(path))
        if self._may_peel and not ((dtype, weak) == (end.dtype, end.weak) and is_used_as(self._body, place, dtype)):
            raise Peel
        if is_part and self._may_peel and not is_kept_by(dtype, replace(place, expr=place.first or place.expr)):
            raise Peel
        if (dtype, weak) == (place.dtype, place.weak) and not is_part:
            return with_cases(self._ws, place, [place, end], self._origin)
        # The next trial finds the other cases, in terms of the new cell.
        return self._holder(path, dtype, weak)

    def _variable(self, name: str, end: Environment) -> Any:
        path, flag = (name,), self._placed((name, "bound"), literal(True))
        if name not in self._places:
            if _certain(end[name]) is UNKNOWN:
                return UNKNOWN
            if not all(isinstance(part, Number) for part in leaves(path, end[name]).values()):
                raise Irreconcilable(None, _certain(end[name]))
            return Maybe(map_leaves(path, _certain(end[name]), self._placed), flag)
        place = self._places[name]
        if isinstance(place, Unusable):
            return place
        value = self._widened(path, _certain(place), _certain(end[name])) if name in end else _certain(place)
        is_certain = name in end and not isinstance(place, Maybe) and not isinstance(end[name], Maybe)
        return value if is_certain or isinstance(value, Unusable) else Maybe(value, flag)

    def _widened(self, path: Path, place: Any, end: Any) -> Any:
        if isinstance(end, Unusable):
            return end
        if isinstance(place, Number | Tagged) and isinstance(end, Number | Tagged):
            return self._scalar(path, place, end)
        if needs_variant(self._ws, [_example(place, end), end]):
            return self._variant(path, place, end)
        if is_choosable(place) and is_choosable(end) and place != end:
            if self._may_peel and not isinstance(place, Enum | Choice):  # it often marks the first round
                raise Peel
            return place if isinstance(place, Choice) else map_leaves(path, as_choice(self._ws, place), self._placed)
        if self._is_moving(path, place, end):
            return self._mover.widened(place, end)
        if type(place) is not type(end) or isinstance(place, tuple) and len(place) != len(end):
            raise Irreconcilable(place, end)
        if isinstance(place, tuple):
            return like(place, (self._widened((*path, n), *pair) for n, pair in enumerate(zip(place, end))))
        if isinstance(place, Structure) and place.is_like(end):
            return place.with_items(self._widened(path, place.items, end.items))
        if isinstance(place, Complex):
            if is_scalar(place) and is_scalar(end) and differ_in_precision([place, end]):
                raise Irreconcilable(place, end)
            real = self._widened((*path, "re"), place.real, end.real)
            imag = self._widened((*path, "im"), place.imag, end.imag)
            if is_scalar(place) and (is_refuted(self._ws, real) or is_refuted(self._ws, imag)):
                if self._may_peel:
                    raise Peel
                return Unusable(UNTAGGED)
            return Complex(real, imag)
        if path in self._cycles or place is end or isinstance(place, Array | Container | str) and place == end:
            return place
        if not isinstance(place, Array) or place.dtype is not end.dtype or not self._is_same_shape(place, end):
            raise Irreconcilable(place, end)
        if place.container or end.container:
            raise Irreconcilable(place, end)
        if path not in self._homes:
            home = self._ws.buffer("_".join(map(str, path)), place.dtype, place.shape)
            self._homes[path] = Array.of(home, place.c_order and end.c_order)
            self._ws.heap.births[home] = self._moves(path[0])
        return self._homes[path]

    def _variant(self, path: Path, place: Any, end: Any) -> Variant | Unusable:
        ws = self._ws
        if self._may_peel and not isinstance(place, Variant):
            raise Peel
        if buffers_in((place, end)):
            ws.heap.lessons.learn(self._moves(path[0]))
        if not isinstance(place, Variant):
            first = as_variant(ws, _example(place, end))
            place = map_leaves(path, first.with_items([first.tag, place]), self._placed)
        options = place.options
        for number, option in as_variant(ws, end).options.items():
            inner = (*path, Step.to(number))
            if number in options:
                options[number] = self._widened(inner, options[number], option)
            else:
                options[number] = map_leaves(inner, option, self._vacant)
            if isinstance(options[number], Unusable):
                return options[number]
        return Variant.of(place.tag, options) if len(options) <= MAX_KINDS else Unusable(TOO_MANY_KINDS)

    def _vacant(self, path: Path, part: Any) -> Any:
        """The place for a part that has no value before the loop."""
        if isinstance(part, Number):
            return replace(self._placed(path, part), first=None)
        if isinstance(part, Array):
            return self._mover.widened(None, part)
        if not is_choosable(part) and not callable(part):
            raise Irreconcilable(part if is_array(part) else None, part)
        return part

    def _is_same_shape(self, first: Array, second: Array) -> bool:
        pairs = zip(first.shape, second.shape)
        return len(first.shape) == len(second.shape) and all(self._ws.follows(build.eq(a, b)) for a, b in pairs)


def scalar_types(env: Environment, names: Iterable[str]) -> dict[Path, tuple[DType, bool]]:
    found = (item for name in names if name in env for item in leaves((name,), env[name]).items())
    return {path: (part.dtype, part.weak) for path, part in found if isinstance(part, Number)}


def _example(place: Any, end: Any) -> Any:
    """A value of the kind that the place holds. One that was made for the `end` of a round has no other."""
    if isinstance(place, Complex):
        return Complex(*(_example(part, getattr(end, "real", end)) for part in (place.real, place.imag)))
    return place if not isinstance(place, Moving) else end if place.entry is None else place.entry


def _is_complex_part(path: Path) -> bool:
    return len(path) > 1 and path[-1] in ("re", "im")


def _certain(value: Any) -> Any:
    return value.value if isinstance(value, Maybe) else value


def _buffers(env: Environment, names: Iterable[str]) -> set[Buffer]:
    found = (part for name in names if name in env for part in leaves((name,), env[name]).values())
    return {buffer for part in found if isinstance(part, Array) for buffer in part.buffers}
