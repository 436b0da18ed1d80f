"""Generators, which run only as part of the `for` statement that consumes them."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import partial
from typing import Any

from polyc.frontend.python.control.frames import Frame
from polyc.frontend.python.control.loops import Runner
from polyc.frontend.python.source.splicing import Source, spliced
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import refuse


@dataclass(frozen=True, kw_only=True)
class Generator(Structure):
    """A call whose body has not begun. The `frame` has its arguments."""

    frame: Frame

    def looped(self, ws: Any) -> Any:
        return self


def run_generator(runner: Runner, loop: ast.For, generator: Generator) -> None:
    """The generator's variables join those of the loop's frame, so that its loops carry both."""
    frame, own = runner.frame, generator.frame
    scope: Frame | None = frame
    while scope is not None and scope is not own.parent:
        scope = scope.parent
    if own.parent is not None and scope is None:
        refuse("an inner generator can be used only in the function that defines it")
    definition, variables = frame.definition, frame.locals
    taken = variables.union(frame.env, frame.function.__code__.co_names, frame.function.__code__.co_freevars)
    splice = spliced(loop, Source(own.definition, own.function, own.lines, own.parent is not None), taken)
    names = definition.loops[loop]
    live = names.live_out | names.live_after | {splice.stopped or ""}
    frame.definition, frame.locals = definition.extended(splice.body, live), variables | splice.locals
    try:
        for name, value in own.env.items():
            frame.bind(splice.names[name], value)
        runner.run(splice.body)
        if frame.is_reachable and splice.stopped and loop.orelse:
            stopped = runner.condition(ast.copy_location(ast.Name(splice.stopped, ast.Load()), loop))
            runner.fork(stopped, lambda: None, partial(runner.run, loop.orelse), names.live_after)
        else:
            runner.run(loop.orelse)
    finally:
        frame.definition, frame.locals = definition, variables
    frame.env = {name: value for name, value in frame.env.items() if name not in splice.locals}
