"""How polyc's objects show themselves in a notebook."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from polyc.errors import IllegalScheduleError
from polyc.viz.mime import is_wanted

if TYPE_CHECKING:
    from polyc.api.schedule import Schedule
    from polyc.poly.plan import Step
    from polyc.viz.picture import Picture


class Drawable:
    """In a notebook it appears as `polyc.draw(self)`."""

    def _repr_html_(self) -> str:
        return self._picture()._repr_html_()

    def _repr_mimebundle_(self, include: Collection[str] | None = None, exclude: Collection[str] | None = None) -> Any:
        is_seen = any(is_wanted(kind, include, exclude) for kind in ("text/html", "image/png"))
        return self._picture()._repr_mimebundle_(include, exclude) if is_seen else {}

    def _picture(self) -> Picture:
        from polyc.api.pictures.galleries import draw  # it imports every class that derives from this one

        return draw(self)


@dataclass(frozen=True)
class Refusal(Drawable):
    """An illegal step, with its error."""

    schedule: Schedule
    step: Step
    error: IllegalScheduleError
