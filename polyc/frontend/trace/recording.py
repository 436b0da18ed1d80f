"""Running a function on tracers."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import positional_names
from polyc.frontend.trace.interception import intercepted
from polyc.frontend.trace.tracer import Tracer, call
from polyc.graph.dag import Dag
from polyc.source import NOWHERE, Location


def record(graph: Dag, function: Callable[..., Any], examples: Sequence[Any], fix_integers: bool = False) -> None:
    """Fill the graph with what the function does. Arrays and numbers become inputs; other arguments are fixed."""
    arguments = []
    for name, example in zip(positional_names(function, len(examples)), examples):
        if isinstance(example, np.ndarray | np.generic | float) or type(example) is int and not fix_integers:
            tensor = graph.input(name, np.shape(example), np.asarray(example).dtype)
            example = Tracer(
                tensor, weak=type(example) in (int, float), shared=True, is_array=isinstance(example, np.ndarray)
            )
        arguments.append(example)
    try:
        results = intercepted(function, call)(*arguments)
    except UnsupportedError as error:
        raise UnsupportedError(error.cause, _users_line(error)) from None
    if not isinstance(results, tuple | list):
        results = (results,)
    for result in results:
        if not isinstance(result, Tracer | np.ndarray | np.generic | float | int):
            raise UnsupportedError(f"a traced function must return arrays, not {type(result).__name__}")
        graph.output(result.tensor if isinstance(result, Tracer) else graph.constant(result))


def _users_line(error: BaseException) -> Location:
    """The innermost frame outside polyc and NumPy."""
    libraries = (str(Path(__file__).parents[2]), str(Path(np.__file__).parent))
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    return Location(frames[-1].filename, frames[-1].lineno or 0, frames[-1].line or "") if frames else NOWHERE
