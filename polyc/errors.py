"""The exceptions that polyc raises."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from polyc.source import NOWHERE, Location


class PolycError(Exception):
    """The base of every error of polyc's own."""


class UnsupportedError(PolycError):
    """The input uses something that polyc cannot compile. `line` is its line in the user's file, if it has one.

    `advice` is the nearest thing that works, unless `cause` says that. `refusals` are this one and all `others` found.
    """

    def __init__(
        self,
        cause: str,
        location: Location = NOWHERE,
        advice: str | None = None,
        others: Sequence["UnsupportedError"] = (),
    ) -> None:
        super().__init__(cause, location)
        self.cause = cause
        self.location = location
        self.line = location.line or None
        self.advice = advice
        self._others = tuple(others)

    @property
    def refusals(self) -> tuple["UnsupportedError", ...]:
        return (self, *self._others)

    def __str__(self) -> str:
        heading = [f"{len(self.refusals)} things cannot be compiled"] if self._others else []
        return "\n".join(heading + [refusal._entry() for refusal in self.refusals])

    def _entry(self) -> str:
        if self.location == NOWHERE:
            return self.cause
        quoted = f"\n    {self.location.text.strip()}" if self.line and self.location.text else ""
        return f"{self.location}: {self.cause}{quoted}" + (f"\n  try: {self.advice}" if self.advice else "")


class ScheduleError(PolycError, ValueError):
    """A step or a saved schedule makes no sense for this program: an unknown loop, a bad size, a damaged file."""


class IllegalScheduleError(ScheduleError):
    """A step would change the result. `witness` is a pair of iterations whose order would flip."""

    #: What draws the broken dependence, if the step was taken on a `Schedule`.
    illustration: Any = None

    def __init__(
        self,
        message: str,
        array: str | None = None,
        source_line: int | None = None,
        sink_line: int | None = None,
        witness: Any = None,
    ) -> None:
        super().__init__(message)
        self.array = array
        self.source_line = source_line
        self.sink_line = sink_line
        self.witness = witness
        #: Looks for a repair. That waits until the message is read, since a search discards most refusals unread.
        self.advise: Callable[[], str | None] | None = None

    def __str__(self) -> str:
        advise, self.advise = self.advise, None
        if repair := advise and advise():
            self.args = (f"{self.args[0]}\n  try: {repair}",)
        return super().__str__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self),), {**vars(self), "illustration": None}

    def _repr_html_(self) -> str | None:
        return self.illustration and self.illustration._repr_html_()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return self.illustration._repr_mimebundle_(include, exclude) if self.illustration else {}

    def _render_traceback_(self) -> list[str]:
        """IPython calls this for an error that is not caught. A notebook then shows the picture too."""
        ipython = sys.modules["IPython"]
        if bundle := self._repr_mimebundle_():
            ipython.display.display(bundle, raw=True)
        return ipython.get_ipython().InteractiveTB.structured_traceback(type(self), self, self.__traceback__)


class ShapeError(PolycError, ValueError):
    """Shapes do not fit together."""


class InvalidModelError(PolycError, ValueError):
    """A model's file is damaged, or breaks the rules of its format."""


class MismatchError(PolycError):
    """Compiled code and its reference disagree."""


class InternalError(PolycError):
    """polyc broke one of its own invariants. This is a fault in polyc, whatever the input."""
