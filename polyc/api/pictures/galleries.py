"""`polyc.draw` and `polyc.report`: which views each kind of object has."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from polyc.api.pictures import graph_views, loop_views
from polyc.api.pictures.loop_views import gallery_of
from polyc.driver.lock import compiling
from polyc.errors import IllegalScheduleError, PolycError
from polyc.viz.picture import Picture, View, text_view


@dataclass(frozen=True)
class _Gallery:
    """The views of one kind of object. A notebook shows the `usual` ones, and a report adds the `further` ones."""

    title: Callable[[Any], str]
    views: Mapping[str, Callable[..., View]]
    usual: tuple[str, ...]
    further: tuple[str, ...] = ()


_GALLERIES: dict[str | None, _Gallery] = {
    "program": _Gallery(
        lambda program: program.name,
        {
            "space": lambda program, **options: loop_views.space(program.schedule(), **options),
            "dependences": loop_views.dependences,
            "tree": lambda program: loop_views.tree(program.schedule()),
            "roofline": lambda program, **options: loop_views.roofline(program.schedule(), **options),
        },
        ("space", "dependences", "tree"),
        ("roofline",),
    ),
    "schedule": _Gallery(
        lambda schedule: schedule.program.name,
        {
            "change": loop_views.change,
            "space": loop_views.space,
            "steps": loop_views.steps,
            "tree": loop_views.tree,
            "dependences": lambda schedule: loop_views.dependences(schedule.program),
            "roofline": loop_views.roofline,
        },
        ("change", "tree", "dependences"),
        ("roofline",),
    ),
    "refusal": _Gallery(lambda refusal: f"illegal {refusal.step}", {"space": loop_views.refusal}, ("space",)),
    "estimate": _Gallery(lambda estimate: estimate.name, {"roofline": loop_views.roofline}, ("roofline",)),
    "several": _Gallery(lambda _: "schedules", {"roofline": loop_views.roofline}, ("roofline",)),
    "graph": _Gallery(
        lambda graph: graph.name,
        {name: getattr(graph_views, name) for name in ("graph", "passes", "kernels", "memory")},
        ("graph",),
        ("passes", "kernels", "memory"),
    ),
    "planned model": _Gallery(
        lambda model: model.graph.name,
        {name: getattr(graph_views, name) for name in ("kernels", "memory", "graph", "roofline", "parts")},
        ("kernels", "memory"),
        ("graph", "roofline"),
    ),
    "model": _Gallery(lambda model: model.graph.name, {"parts": graph_views.parts}, ("parts",)),
}


def draw(subject: Any, view: str | None = None, **options: Any) -> Picture:
    """A picture of a program, schedule, kernel, estimate, illegal step, graph or model; or of several schedules.

    It shows itself in a notebook, and has `save(path)`. Without a `view` it holds what a notebook shows of the subject,
    and the options apply to the first of those views.
    """
    subject, gallery = _resolved(subject)
    if view is not None and view not in gallery.views:
        raise ValueError(f"there is no view {view!r} of this; choose from {', '.join(gallery.views)}")
    first, *rest = gallery.usual if view is None else (view,)
    with compiling():
        views = [_view(gallery, first, subject, options), *(gallery.views[name](subject) for name in rest)]
    return Picture(gallery.title(subject), views)


def report(subject: Any, path: str | PathLike[str]) -> Path:
    """Write every view of something that `draw` takes, or a picture that it made, as one page that needs no network."""
    if not isinstance(subject, Picture):
        subject, gallery = _resolved(subject)
        with compiling():
            views = [gallery.views[name](subject) for name in gallery.usual]
            for name in gallery.further:
                try:
                    views.append(gallery.views[name](subject))
                except PolycError as error:  # a graph is worth seeing most when it does not compile
                    views.append(text_view(name.capitalize(), f"{type(error).__name__}: {error}"))
        subject = Picture(gallery.title(subject), views)
    Path(path).write_text(subject.to_html(), encoding="utf-8")
    return Path(path)


def _resolved(subject: Any) -> tuple[Any, _Gallery]:
    if isinstance(subject, IllegalScheduleError):
        if subject.illustration is None:
            raise ValueError("only the error of a step taken on a Schedule, in this process, can be drawn")
        subject = subject.illustration
    if gallery_of(subject) == "kernel":
        subject = subject.schedule
    name = "several" if isinstance(subject, Mapping | list | tuple) else gallery_of(subject)
    if name in _GALLERIES:
        return subject, _GALLERIES[name]
    raise TypeError(
        f"cannot draw a {type(subject).__name__}; pass a Program, Schedule, Kernel, estimate, IllegalScheduleError, "
        "Graph or Model, or a dict of schedules"
    )


def _view(gallery: _Gallery, name: str, subject: Any, options: Mapping[str, Any]) -> View:
    try:
        inspect.signature(gallery.views[name]).bind(subject, **options)
    except TypeError as error:
        raise TypeError(f"the view {name!r} {error}") from None
    return gallery.views[name](subject, **options)
