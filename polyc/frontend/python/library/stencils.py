"""Calls of a function under `numba.stencil`: a nest over the interior, around its inlined body.

@stencil                                  out = np.zeros(n)
def mean(a):                      ->      for i in range(1, n - 1):
    return (a[-1] + a[1]) / 2                 out[i] = (a[i - 1] + a[i + 1]) / 2
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyc.frontend.numba import Stencil
from polyc.frontend.python.arrays.indexing import get_item, set_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.library.primitives.creation import filled
from polyc.frontend.python.library.user_ufuncs import for_each, overlaps, result_type, store_item
from polyc.frontend.python.scalars.conversions import held
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import describe, integer, is_array, literal, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Expr


@dataclass(frozen=True, kw_only=True)
class _Neighbourhood(Structure):
    """Its one item is an array, whose subscripts count from the `centre`. It notes them if it has `offsets`."""

    centre: tuple[Expr, ...]
    offsets: list[tuple[int, ...]] | None = field(compare=False)

    def item(self, ws: Workspace, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) != len(self.centre):
            refuse(f"a subscript in this stencil needs {len(self.centre)} offsets; give one for each axis")
        if self.offsets is not None:
            if any(isinstance(each, slice) or not ws.is_static(each) for each in keys):
                refuse("the reach of this stencil is not known; give it a neighborhood")
            self.offsets.append(ws.static(keys, "an offset"))
        return get_item(ws, self.items[0], tuple(_shifted(ws, *pair) for pair in zip(keys, self.centre)))


def call_stencil(ws: Workspace, /, *args: Any, stencil: Stencil, out: Any = None, **others: Any) -> Any:
    name, args, out = stencil.function.__name__, held(ws, compressed(ws, args)), compressed(ws, out)
    if others or not args or not is_array(args[0]) or not (out is None or is_array(out)):
        refuse(f"{name} is not supported with these arguments; pass an array first, and no keyword but out")
    if out is not None and any(is_array(value) and overlaps(value, [out]) for value in args):
        refuse(f"the result of {name} would overwrite its argument; leave out out=")
    shape, names = args[0].shape, stencil.function.__code__.co_varnames

    def element(centre: Sequence[Expr], offsets: list[tuple[int, ...]] | None = None) -> Any:
        given = (
            _Neighbourhood(type=np.ndarray, items=(value,), centre=tuple(centre), offsets=offsets)
            if is_array(value) and parameter not in stencil.absolute
            else value
            for parameter, value in zip(names, args)
        )
        return ws.call(stencil.function, *given)

    # A trial gives the dtype of the result and the offsets that are used.
    offsets, guesses = [(0,) * len(shape)], len(ws.guesses.made)
    with ws.inside([]):
        anywhere = [ws.builder.var("centre") for _ in shape]
        dtype = result_type(name, element(anywhere, None if stencil.reach else offsets))
    del ws.guesses.made[guesses:]
    reach = [(min(0, *axis), max(0, *axis)) for axis in stencil.reach or zip(*offsets)]
    if len(reach) != len(shape):
        refuse(f"the neighborhood of {name} does not fit {describe(args[0])}; give it a pair for each axis")
    if out is None:
        out = filled(ws, shape, dtype, literal(stencil.border or 0))
    elif stencil.border is not None:
        set_item(ws, out, Ellipsis, literal(stencil.border))

    def store(*index: Any) -> None:
        centre = [position.expr - low for position, (low, _) in zip(index, reach)]
        ws.call(store_item, out, tuple(map(integer, centre)), element(centre))

    for_each(ws, tuple(extent - (high - low) for extent, (low, high) in zip(shape, reach)), store)
    return out


def _shifted(ws: Workspace, key: Any, centre: Expr) -> Any:
    if not isinstance(key, slice):
        return integer(centre + ws.position(key))
    return slice(_shifted(ws, key.start, centre), _shifted(ws, key.stop, centre), key.step)
