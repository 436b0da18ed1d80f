"""Which functions draw from a generator."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.generators import GENERATOR_TYPES, Shared
from polyc.frontend.python.external.random import numpy_methods, standard
from polyc.frontend.python.external.random.streams import new_generator, stream_of
from polyc.frontend.python.state.values import Borrowed, Method

#: The functions of `np.random` that are no bound methods.
_WRAPPERS = {id(np.random.seed): "seed", id(np.random.ranf): "random_sample", id(np.random.sample): "random_sample"}

_MAKERS: dict[int, type] = {
    id(np.random.default_rng): np.random.Generator,
    id(np.random.RandomState): np.random.RandomState,
    id(random.Random): random.Random,
}


def handler_for(function: Any) -> Callable[..., Any] | None:
    if id(function) in _MAKERS:
        return partial(new_generator, _MAKERS[id(function)])
    if isinstance(function, Method) and isinstance(function.owner, Borrowed):
        generator, name = function.owner, function.name
    elif type(getattr(function, "__self__", None)) in GENERATOR_TYPES:
        generator, name = function.__self__, function.__name__
    elif id(function) in _WRAPPERS:
        generator, name = Shared.NUMPY.generator, _WRAPPERS[id(function)]
    else:
        return None

    def handler(ws: Any, /, *args: Any, **keywords: Any) -> Any:
        stream = stream_of(ws, generator)
        return (standard if stream.kind is random.Random else numpy_methods).call(name, ws, stream, *args, **keywords)

    return handler
