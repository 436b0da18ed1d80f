"""Views, and the ways that a set of them leaves polyc: into a notebook, a page, or a file for a paper."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

from polyc.extras import MissingExtraError
from polyc.viz import canvas, markup
from polyc.viz.markup import escape
from polyc.viz.mime import is_wanted

_STILL_FORMATS = ("svg", "pdf", "png")

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
</head>
<body style="max-width: 1180px; margin: 1.5em auto; padding: 0 1em">
<div class="polyc"><style>{style}</style><h1>{title}</h1>{sections}<script>{script}</script></div>
</body>
</html>
"""

# Viewers that run no scripts, as GitHub, drop both script elements and leave the still picture.
_CELL = """<div class="polyc tex2jax_ignore mathjax_ignore"><div class="polyc-still">{still}</div>
<script type="text/html"><style>{style}</style><div class="polyc-tabs">{sections}</div></script>
<script>{script}</script></div>"""


@dataclass(frozen=True)
class View:
    """One drawing. `text` stands in for it where a library is missing."""

    title: str
    html: Callable[[], str]
    paint: canvas.Painter
    text: Callable[[], str]


class Picture:
    """One or more views of something. It shows itself in a notebook, and `save` writes it to a file."""

    def __init__(self, title: str, views: Sequence[View]) -> None:
        self.title = title
        self._views = tuple(views)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write a page with every view (.html), or a still figure of the first (.svg, .pdf or .png)."""
        path = Path(path)
        kind = path.suffix.lower().removeprefix(".")
        if kind not in ("html", *_STILL_FORMATS):
            raise ValueError(f"cannot save a picture as {path.name!r}; the name must end in .html, .svg, .pdf or .png")
        path.write_bytes(self.to_html().encode() if kind == "html" else canvas.rendered(self._views[0].paint, kind))
        return path

    def figure(self) -> Any:
        """The still figure of the first view, as a `matplotlib.figure.Figure` to adjust."""
        with canvas.styled():
            return canvas.painted(self._views[0].paint)

    def to_html(self) -> str:
        """A page that needs no network."""
        return _PAGE.format(
            title=escape(self.title), style=_asset("style.css"), sections=self._sections, script=_script()
        )

    def __repr__(self) -> str:
        return (
            f"<polyc.Picture of {markup.legible(self.title)}: {', '.join(view.title.lower() for view in self._views)}>"
        )

    def _repr_html_(self) -> str:
        if isinstance(self._still, MissingExtraError):
            still = _without_extra(self._views[0], self._still)
        else:
            source = f"data:image/png;base64,{self._still}"
            still = f'<img alt="{escape(self.title)}" style="max-width: 100%" src="{source}">'
        return _CELL.format(still=still, style=_asset("style.css"), sections=self._sections, script=_script())

    def _repr_mimebundle_(self, include: Collection[str] | None = None, exclude: Collection[str] | None = None) -> Any:
        bundle = {}
        if is_wanted("text/html", include, exclude):
            bundle["text/html"] = self._repr_html_()
        if is_wanted("image/png", include, exclude) and isinstance(self._still, str):
            bundle["image/png"] = self._still
        return bundle

    @cached_property
    def _still(self) -> str | MissingExtraError:
        try:
            return b64encode(canvas.small_png(self._views[0].paint)).decode()
        except MissingExtraError as error:
            return error

    @cached_property
    def _sections(self) -> str:
        sections = []
        for view in self._views:
            try:
                content = view.html()
            except MissingExtraError as error:
                content = _without_extra(view, error)
            sections.append(f"<section><h2>{escape(view.title)}</h2>{content}</section>")
        return "".join(sections)


def text_view(title: str, text: str) -> View:
    """Words, where there is nothing to draw."""

    def paint() -> Any:
        figure = canvas.new_figure(6, 1)
        figure.text(0.5, 0.5, text, ha="center", va="center", wrap=True)
        return figure

    return View(title, lambda: markup.preformatted(text), paint, lambda: text)


def _without_extra(view: View, error: MissingExtraError) -> str:
    return markup.preformatted(view.text()) + markup.note(f"To be drawn, {error}")


@cache
def _asset(name: str) -> str:
    return files("polyc.viz").joinpath(name).read_text(encoding="utf-8")


def _script() -> str:
    """One function's scope, so that any number of pictures can share a page."""
    return "(() => {\n" + "\n".join(map(_asset, ("scene.js", "space.js", "page.js"))) + "})();"
