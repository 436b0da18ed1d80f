"""The generators that a function draws from. One statement at its start opens them all."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyc.frontend.generators import Opening, Shared, object_at
from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python
from polyc.frontend.python.external.random.primitives import EFFECTS
from polyc.frontend.python.state.values import Array, Borrowed, Number, integer, python_type, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Const, PythonRoutine


class Stream(NamedTuple):
    """A generator's type and name, and the addresses that `Opening` gives for it."""

    kind: type
    name: str
    session: Number
    bits: Number
    spare: Number


class _Made(Borrowed):
    """A generator that the function makes. Its address only tells it from the others."""


def stream_of(ws: Workspace, generator: Any) -> Stream:
    """For a generator that is an argument, or that the function found in its surroundings."""
    shared = next((each for each in Shared if each.generator is generator), None)
    source = shared or generator
    if source not in ws.generators:
        ws.generators[source] = Array.of(ws.buffer("generator", INDEX, [Const(3)]))
        _open(ws)
    kind = python_type(generator)
    addresses = (integer(ws.generators[source].at([Const(number)])) for number in range(3))
    return Stream(kind, shared.value if shared else kind.__name__, *addresses)


def new_generator(kind: type, ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
    """Each place that makes a generator has one object for the whole call, which it seeds anew."""
    seeds = [*args, *keywords.values()]
    if len(seeds) > 1 or keywords.keys() - {"x" if kind is random.Random else "seed"}:
        refuse(f"a {kind.__name__} takes one argument, its seed")
    if kind is np.random.Generator and seeds and python_type(seeds[0]) is kind:
        return seeds[0]
    if ws.procedure_depth:
        refuse("a recursive function cannot make a random generator; pass one in")
    generator = _Made(kind, integer(ws.builder.var("generator")))
    call_method(ws, stream_of(ws, generator), "seed", seeds, {})
    return generator


def _open(ws: Workspace) -> None:
    opening = Opening(tuple(x.kind if type(x) is _Made else None if type(x) is Borrowed else x for x in ws.generators))
    arguments = [source.address for source in ws.generators if type(source) is Borrowed]
    cells = map(Changed, ws.generators.values())
    ws.prologue.body.clear()
    with ws.inside(ws.prologue.body):
        routine = PythonRoutine("lock_generators", "$lock_generators", EFFECTS, function=opening)
        call_routine(ws, routine, [*arguments, *cells], cycles=PYTHON_CYCLES)


def call_method(
    ws: Workspace,
    stream: Stream,
    name: str,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    outputs: Sequence[Output] = (),
    cycles: Any = PYTHON_CYCLES,
) -> list[Any]:
    """Run the generator's own method."""
    label, args = f"{stream.name}.{name}", (stream.session, name, *args)
    return call_python(ws, label, _call, args, keywords, outputs, cycles, effects=EFFECTS)


def _call(session: int, name: str, /, *args: Any, **keywords: Any) -> Any:
    return object_at(session).call(name, *args, **keywords)
