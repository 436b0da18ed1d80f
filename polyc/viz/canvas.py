"""Matplotlib figures, made without pyplot and so without touching the user's backend or settings."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from polyc.extras import require
from polyc.viz.markup import legible
from polyc.viz.palette import INK

#: Makes a `matplotlib.figure.Figure`. It is called inside `styled`.
Painter = Callable[[], Any]

#: Of CSS. Diagrams are laid out in pixels.
PIXELS_PER_INCH = 96
_LARGEST_BITMAP = 4000

_STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a name may hold dollar signs
    "text.hinting": "no_hinting",  # or letters come out wider than a diagram allowed for
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", extra="viz")


@contextmanager
def styled() -> Iterator[None]:
    library = require("matplotlib", extra="viz")
    with library.rc_context(), warnings.catch_warnings():
        library.rcParams.update(
            {key: value for key, value in library.rcParamsDefault.items() if key != "backend"} | _STYLE
        )
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def new_figure(width: float, height: float, layout: str | None = "constrained") -> Any:
    """The size is in inches."""
    return matplotlib("figure").Figure(figsize=(width, height), layout=layout)


def painted(paint: Painter) -> Any:
    """The figure, with all its text made legible. Matplotlib would copy a control character into an SVG."""
    figure = paint()
    for text in figure.findobj(matplotlib("text").Text):
        text.set_text(legible(text.get_text()))
    return figure


def rendered(paint: Painter, kind: str, **options: Any) -> bytes:
    """The figure as "svg", "pdf" or "png"."""
    stream = BytesIO()
    with styled():
        figure = painted(paint)
        dots = min(options.pop("dpi", 200), _LARGEST_BITMAP / max(figure.get_size_inches()))
        figure.savefig(stream, format=kind, dpi=dots, **options)
    return stream.getvalue()


def small_png(paint: Painter) -> bytes:
    """The figure at the size of the screen, with a palette: a third of the bytes, for a notebook to store."""
    stream, bitmap = BytesIO(), rendered(paint, "png", dpi=PIXELS_PER_INCH, pil_kwargs={"compress_level": 0})
    image = require("PIL.Image", extra="viz")  # Matplotlib brings it
    image.open(BytesIO(bitmap)).convert("RGB").quantize(method=image.Quantize.MAXCOVERAGE, dither=0).save(stream, "png")
    return stream.getvalue()


def inline_svg(paint: Painter) -> str:
    """The figure as part of a page: with no ground, and its ink the colour of the page's text."""
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    text = rendered(paint, "svg", transparent=True, metadata=metadata).decode()
    # Its style sheet would apply to the whole page.
    text = re.sub(r"<style.*?</style>|<!--.*?-->", "", text[text.index("<svg") :], flags=re.DOTALL)
    text = re.sub(r"<[^>]*>", lambda tag: tag[0].replace(f": {INK}", ": currentColor"), text)
    return f'<div class="polyc-plot">{text}</div>'
