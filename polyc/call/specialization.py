"""When to specialize a kernel to its sizes, and when to leave them symbolic.

The first two sets of sizes get kernels of their own, so a small trial call costs the real one nothing. At the third,
the sizes that have changed become symbolic. From the fourth on all do, but for short axes that have never changed.
Extents that have always been equal share a symbol, which lets the scheduler prove subscripts in bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from polyc.frontend.arguments import map_leaves
from polyc.frontend.interface import Argument, ArrayArgument, Path, ScalarArgument, Size, Translation, leaves
from polyc.ir import Var, build

_STATIC_KERNELS = 2
#: Axes up to this length are usually coordinates or channels, and worth unrolling.
_SHORT_AXIS = 4
#: A symbolic kernel serves every size, so it is scheduled for arrays of at least this many elements.
_LARGE_ARRAY = 1 << 20
#: An integer that is no array's extent is taken to be at least the first; one past the second gets a new kernel.
_TYPICAL_COUNT, _LARGE_COUNT = 256, 1 << 16

#: An axis of an array, or with None the value of an integer.
Place = tuple[Path, int | None]
Sample = dict[Place, int]


class SizePolicy:
    """Remembers the sizes that one function has been compiled for."""

    def __init__(self) -> None:
        self._histories: dict[Any, list[Sample]] = {}

    def translate(
        self, arguments: Sequence[Argument], translate: Callable[[tuple[Argument, ...]], Translation]
    ) -> Translation:
        """The translation for a call that no kernel covers."""
        sample = _sample(arguments)
        history = self._histories.get(_family(arguments), [])
        history = history if sample in history else [*history, sample]
        if history.index(sample) < _STATIC_KERNELS:
            translation = translate(tuple(arguments))
        else:
            series = {place: tuple(past[place] for past in history) for place in sample}
            widely = len(history) > _STATIC_KERNELS + 1
            chosen = {
                place: values
                for place, values in series.items()
                if len(set(values)) > 1 or (widely and values[0] > _SHORT_AXIS)
            }
            translation = _for_all_sizes(translate(_with_symbols(arguments, chosen)), chosen)
        self._histories[_family(arguments)] = history
        return translation


def symbolic(arguments: Sequence[Argument]) -> tuple[Argument, ...]:
    """The descriptions with every size symbolic, but extents of 1, which broadcast. Equal extents share a symbol."""
    sample = _sample(arguments)
    return _with_symbols(arguments, {place: (size,) for place, size in sample.items() if size != 1 or place[1] is None})


def _sample(arguments: Sequence[Argument]) -> Sample:
    sample: Sample = {}
    for path, leaf in leaves(arguments):
        if isinstance(leaf, ArrayArgument):
            sample |= {(path, axis): extent for axis, extent in enumerate(leaf.example_shape)}
        elif isinstance(leaf, ScalarArgument) and leaf.dtype.is_integer:
            sample[path, None] = leaf.value
    return sample


def _family(arguments: Sequence[Argument]) -> Any:
    """What calls that differ only in sizes and strides have in common."""
    types = tuple(leaf.dtype for _, leaf in leaves(arguments) if isinstance(leaf, ArrayArgument))
    return tuple(_sample(arguments)), types


def _with_symbols(arguments: Sequence[Argument], chosen: dict[Place, tuple[int, ...]]) -> tuple[Argument, ...]:
    """`chosen` has the values that each place has had. Places with the same values get the same symbol."""
    sample = _sample(arguments)
    distinct = list(dict.fromkeys(values for (_, axis), values in chosen.items() if axis is not None))

    def extent(place: Place) -> int | Size:
        return Size(f"N{distinct.index(chosen[place])}", sample[place]) if place in chosen else sample[place]

    def generalize(path: Path, leaf: Argument) -> Argument:
        if isinstance(leaf, ArrayArgument):
            return replace(leaf, shape=tuple(extent((path, axis)) for axis in range(len(leaf.shape))))
        return replace(leaf, symbolic=True) if isinstance(leaf, ScalarArgument) and (path, None) in chosen else leaf

    return map_leaves(arguments, generalize)


def _for_all_sizes(translation: Translation, chosen: dict[Place, tuple[int, ...]]) -> Translation:
    """The translation with estimates that suit large calls, since small ones lose little by them."""
    typical: dict[tuple[int, ...], int] = {}
    extents: list[int] = []
    for path, leaf in leaves(translation.arguments):
        if isinstance(leaf, ArrayArgument):
            constants = [extent for extent in leaf.shape if not isinstance(extent, Size)]
            free = [chosen[path, axis] for axis in range(len(leaf.shape)) if (path, axis) in chosen]
            extents += constants
            for values in free:
                even = round((_LARGE_ARRAY / max(1, prod(constants))) ** (1 / len(free)))
                typical[values] = max(*values, min(even, typical.get(values, even)))
    longest = max(*extents, *typical.values(), 1) if extents or typical else _TYPICAL_COUNT

    function = translation.function
    estimates, assumptions = dict(function.estimates), function.assumptions
    for param, source in zip(function.params, translation.sources):
        values = chosen.get((source.path, source.index if source.kind == "extent" else None), ())
        if not values or not isinstance(param, Var) or source.kind == "stride":
            continue
        estimates[param.name] = typical.get(values, max(*values, min(_TYPICAL_COUNT, longest)))
        if values not in typical and max(values) < _LARGE_COUNT <= param.dtype.limits[1]:
            assumptions += (build.lt(param, _LARGE_COUNT),)
    function = replace(function, estimates=tuple(estimates.items()), assumptions=assumptions)
    return replace(translation, function=function)
