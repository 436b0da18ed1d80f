"""How polyc's objects show themselves in a notebook."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar

from polyc.deferred import deferred
from polyc.viz.mime import is_wanted

if TYPE_CHECKING:
    from polyc.api.pictures import galleries
else:
    galleries = deferred("polyc.api.pictures.galleries")


class Drawable:
    """In a notebook it appears as `polyc.draw(self)`."""

    #: Which views it has: a key of the table in `galleries`.
    _gallery: ClassVar[str]

    def _repr_html_(self) -> str:
        return galleries.draw(self)._repr_html_()

    def _repr_mimebundle_(self, include: Collection[str] | None = None, exclude: Collection[str] | None = None) -> Any:
        is_seen = any(is_wanted(kind, include, exclude) for kind in ("text/html", "image/png"))
        return galleries.draw(self)._repr_mimebundle_(include, exclude) if is_seen else {}
