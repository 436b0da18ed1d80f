"""Functions that call themselves, directly or not.

Every call is first inlined. If that would not end, or grows too large, the lesson is learned that the outermost call
with arguments of the same kinds is a procedure. Its body is then translated on trial, as a loop's is, until the places
of its arguments and its result hold those of every call. While no result is known, a call is taken not to return.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from polyc.frontend.python.arrays.externals import note_write
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.control.frames import Frame
from polyc.frontend.python.control.merging import Irreconcilable
from polyc.frontend.python.control.passing import Passing
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.state.draft import Call, Declare, Items, Part, Procedure, Require
from polyc.frontend.python.state.heap import Kind
from polyc.frontend.python.state.refusals import require_known
from polyc.frontend.python.state.values import Array, Container, Masked, Number, leaves, map_leaves, refuse
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import Const, Status, build
from polyc.ir.procedures import Reentry
from polyc.limits import MOST_UNROLLED_CALLS, MOST_UNROLLED_LOOPS, MOST_UNROLLED_STATEMENTS

#: The lessons that a procedure was made of a recursion that might have ended, and that none is to be.
OUTGROWN, UNROLLS = "outgrown", "unrolls"

_MOST_TRIALS = 32
_RESULT = ("result",)
_NO_RESULT = object()


class _Outdated(Exception):
    """A call has widened the arguments of this procedure, so its trial is of no use."""

    def __init__(self, activation: Activation) -> None:
        self.activation = activation


class Activation:
    """A call of a user's function that is being translated. `steps` is the count of statements run before it."""

    def __init__(self, frame: Frame, steps: int, level: int) -> None:
        ws = self._ws = frame.ws
        self.frame, self.steps, self.loop_depth = frame, steps, ws.loop_depth
        #: The lesson that it is a procedure.
        self.subject: Hashable = ws.heap.site, frame.definition.node, level
        self.is_procedure = self.subject in ws.heap.lessons
        self.entry = _dense(ws, frame.env) if self.is_procedure else dict(frame.env)
        self._first_local, self._label = len(ws.locals), ""
        self._inputs, self._outputs = Passing(ws, self._first_local), Passing(ws, self._first_local, is_result=True)
        self._arguments, self._result = self.entry, _NO_RESULT
        self._resized: set[Kind] = set()

    def is_same_function(self, frame: Frame) -> bool:
        own = self.frame
        is_same_scope = own.function is frame.function and own.parent is frame.parent
        return is_same_scope and own.definition.node is frame.definition.node

    def admit(self, given: dict[str, Any]) -> dict[str, Any]:
        """The places of the arguments, widened to hold these. Raises `Irreconcilable` if they cannot."""
        return {name: self._inputs.widened((name,), place, given[name]) for name, place in self._arguments.items()}

    def learn(self, places: dict[str, Any], *subjects: Hashable) -> None:
        """Start over if more scalars vary than was known, since a trial may have compiled them in as sizes."""
        paths = (path for name, place in places.items() for path in self._inputs.varying((name,), place))
        self._ws.heap.lessons.learn(self.subject, *((self.subject, path) for path in paths), *subjects)

    def translate(self, run: Callable[[Frame], Any]) -> Any:
        """Write the procedure, and return its result. `run` inlines a frame."""
        ws, location = self._ws, self._ws.location
        _refuse_in_try(ws)
        self._label = ws.builder.name(self.frame.definition.name.strip("<>"))
        self._arguments = {name: map_leaves((name,), value, self._first_place) for name, value in self.entry.items()}
        body = self._settle(run)
        cells = [cell for name, place in self._arguments.items() for cell in self._inputs.cells((name,), place)]
        for cell in cells + self._outputs.cells(_RESULT, self._result):
            ws.emit(Declare(location, cell))
        self._pass(self.entry)
        ws.emit(Procedure(location, build.TRUE, body, self._label, cells))
        return self._returned()

    def reenter(self, given: dict[str, Any], places: dict[str, Any], levels: int) -> Any:
        """Write a call of the procedure, and return its result. `declare_accesses` fills in its operands."""
        ws = self._ws
        _refuse_in_try(ws)
        if places != self._arguments:
            self.learn(places)
            self._arguments = places
            raise _Outdated(self)
        self._pass(given)
        name = f"recursion of {self.frame.definition.name}"
        routine = Reentry(name, ws.builder.name(f"${self._label}"), label=self._label, levels=levels)
        ws.emit(Call(ws.location, routine, (), (), Const(20), None))
        for cell in self._outputs.cells(_RESULT, self._result):
            note_write(ws, Part(cell[()], (), False, True))
        ws.heap.resizes.update(self._resized)
        return self._returned()

    def _first_place(self, path: Any, part: Any) -> Any:
        varies = isinstance(part, Number) and (self.subject, path) in self._ws.heap.lessons
        return self._inputs.scalar(path, part) if varies else part

    def _settle(self, run: Callable[[Frame], Any]) -> Items:
        ws, guesses = self._ws, len(self._ws.guesses.made)
        for _ in range(_MOST_TRIALS):
            del ws.guesses.made[guesses:]
            before, resizes = self._assumptions(), ws.heap.resizes.copy()
            try:
                body = self._try(run)
            except _Outdated as outdated:
                if outdated.activation is not self:
                    raise
                continue
            self._resized.update(ws.heap.resizes - resizes)
            if self._assumptions() == before:
                return body
        refuse("the types of the arguments and the result of this recursion do not settle")

    def _assumptions(self) -> Any:
        """What the code that follows a call inside the procedure relies on."""
        frozen = {buffer for buffer in self._ws.frozen if self._ws.locals.get(buffer, -1) < self._first_local}
        return self._result, set(self._resized), frozen

    def _try(self, run: Callable[[Frame], Any]) -> Items:
        ws, model, location, value = self._ws, self.frame, self._ws.location, _NO_RESULT
        with ws.loop_body(None, ()) as body, suppress(Fails):
            frame = Frame(ws, model.definition, model.function, model.lines, model.parent)
            frame.env = {name: self._inputs.load((name,), place) for name, place in self._arguments.items()}
            value = held(ws, compressed(ws, run(frame)))
        ws.builder.location = location
        if value is not _NO_RESULT:
            try:
                first = value if self._result is _NO_RESULT else self._result
                self._result = self._outputs.widened(_RESULT, first, value)
            except Irreconcilable as conflict:
                refuse(f"the result of the recursive function {model.definition.name} is {conflict}")
            with ws.inside(body):
                self._outputs.store(_RESULT, self._result, value)
        return body

    def _pass(self, given: dict[str, Any]) -> None:
        for name, place in self._arguments.items():
            self._inputs.store((name,), place, given[name])

    def _returned(self) -> Any:
        ws = self._ws
        ws.epoch += 1
        if self._result is _NO_RESULT:
            ws.emit(Require(ws.location, build.FALSE, ws.fault(Status.RECURSION, "the recursion cannot end")))
            raise Fails
        return self._outputs.load(_RESULT, self._result)


class CallStack:
    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._active: list[Activation] = []

    @contextmanager
    def entered(self, frame: Frame, steps: int) -> Iterator[Activation]:
        self._active.append(Activation(frame, steps, len(self._calls_of(frame))))
        self._ws.procedure_depth += self._active[-1].is_procedure
        try:
            yield self._active[-1]
        finally:
            self._ws.procedure_depth -= self._active.pop().is_procedure

    def reentry(self, frame: Frame, steps: int) -> Callable[[], Any] | None:
        """What writes this call, whose arguments are in the frame, if it is not to be inlined."""
        ws, earlier = self._ws, self._calls_of(frame)
        if not earlier:
            return None
        require_known(list(frame.env.values()))
        is_endless = any(_outline(ws, each.entry) == _outline(ws, frame.env) for each in earlier)
        is_outgrown = UNROLLS not in ws.heap.lessons and (
            len(self._active) - self._active.index(earlier[0]) > MOST_UNROLLED_CALLS
            or steps - earlier[0].steps > MOST_UNROLLED_STATEMENTS
            or ws.loop_depth - earlier[0].loop_depth > MOST_UNROLLED_LOOPS
        )
        candidates = [each for each in earlier if each.is_procedure or is_endless or is_outgrown]
        given = _dense(ws, frame.env) if candidates else {}
        for activation in candidates:
            if not activation.is_procedure and any(isinstance(x, Masked) for x in _parts(activation.entry)):
                activation.learn({})
            try:
                places = activation.admit(given)
            except Irreconcilable:
                continue
            if not activation.is_procedure:
                activation.learn(places, None if is_endless else OUTGROWN)
            levels = len(self._active) - self._active.index(activation)
            return lambda: activation.reenter(given, places, levels)
        return None

    def _calls_of(self, frame: Frame) -> list[Activation]:
        return [each for each in self._active if each.is_same_function(frame)]


def _dense(ws: Workspace, arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: compressed(ws, value) for name, value in arguments.items()}


def _parts(arguments: dict[str, Any]) -> list[Any]:
    return list(leaves((), tuple(arguments.values())).values())


def _outline(ws: Workspace, arguments: dict[str, Any]) -> Any:
    """What is known of the arguments at compile time. Inlining cannot end if that is the same in an inner call."""

    def known(_: Any, part: Any) -> Any:
        match part:
            case Number():
                return part.label, Number(ws.current(part.expr)).constant
            case Array():
                return str(part.dtype), *(Number(ws.current(extent)).constant for extent in part.shape)
            case Masked() | Container():
                return type(part)
        return part if part is None or isinstance(part, str) else id(part)

    return {path: known(path, part) for path, part in leaves((), tuple(arguments.values())).items()}


def _refuse_in_try(ws: Workspace) -> None:
    if ws.caught:
        refuse("a try cannot hold a call of a recursive function; move the call out of it")
