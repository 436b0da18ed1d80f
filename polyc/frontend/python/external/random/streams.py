"""The generators that a function draws from. One statement at its start opens them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polyc.frontend.generators import Opening, Shared, object_at
from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, call_python
from polyc.frontend.python.external.random.primitives import EFFECTS
from polyc.frontend.python.state.values import Array, Borrowed, Number, integer, python_type
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, PythonRoutine


class Stream(NamedTuple):
    """A generator's type and name, and the addresses that `Opening` gives for it."""

    kind: type
    name: str
    session: Number
    bits: Number
    spare: Number


def stream_of(ws: Workspace, generator: Any) -> Stream:
    """For a generator that is an argument, or that the function found in its surroundings."""
    shared = next((each for each in Shared if each.generator is generator), None)
    source = shared or generator
    if source not in ws.generators:
        ws.generators[source] = [Array.of(ws.buffer(stem, INDEX)) for stem in ("session", "bits", "spare")]
        _open(ws)
    kind = python_type(generator)
    return Stream(kind, shared.value if shared else kind.__name__, *(integer(x.element) for x in ws.generators[source]))


def _open(ws: Workspace) -> None:
    opening = Opening(tuple(None if isinstance(source, Borrowed) else source for source in ws.generators))
    arguments = [source.address for source in ws.generators if isinstance(source, Borrowed)]
    cells = [Changed(cell) for cells in ws.generators.values() for cell in cells]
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
