"""Strided stores that fill one another's gaps become one contiguous store.

y[2*j : 2*j+8 : 2] = a       =>   y[2*j : 2*j+8] = a0 b0 a1 b1 a2 b2 a3 b3
y[2*j+1 : 2*j+9 : 2] = b
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from polyc.ir import Allocate, Block, Body, For, If, Let, Shuffle, Stmt, VectorStore, While, build
from polyc.vector.analysis.effects import Region
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.references import Reference

_MOST_CHANNELS = 8


def interleave_stores(body: Body) -> Body:
    result: list[Stmt] = []
    for pattern, run in groupby(body, _pattern):
        if pattern is None:
            result += map(_inside, run)
        else:
            stores = [store for store in run if isinstance(store, VectorStore)]
            result += _merged(stores, *pattern[1:]) or stores
    return tuple(result)


def _inside(statement: Stmt) -> Stmt:
    if isinstance(statement, If):
        then, otherwise = map(interleave_stores, (statement.then, statement.otherwise))
        return replace(statement, then=then, otherwise=otherwise)
    if isinstance(statement, For | While | Block | Let | Allocate):
        return replace(statement, body=interleave_stores(statement.body))
    return statement


def _pattern(store: Stmt) -> tuple[str, int, int] | None:
    """The array, the step and the lanes of a store that may be one channel of several."""
    if not isinstance(store, VectorStore) or not 1 < (step := constant(store.step) or 0) <= _MOST_CHANNELS:
        return None
    return (store.buffer.name, step, store.value.lanes) if Reference.of(store).exact else None


def _merged(stores: Sequence[VectorStore], step: int, lanes: int) -> list[VectorStore] | None:
    """The stores change order, so none may overlap another, nor read what another writes."""
    offsets = [Reference.of(store).offset for store in stores]
    by_offset = {offset.constant: store for offset, store in zip(offsets, stores) if offset.terms == offsets[0].terms}
    if len(by_offset) < len(stores) or Region(tuple(stores)).changes(tuple(store.value for store in stores)):
        return None
    firsts = sorted(by_offset)[::step]
    is_whole = set(by_offset) == {first + channel for first in firsts for channel in range(step)}
    if not is_whole or any(later - first < step * lanes for first, later in pairwise(firsts)):
        return None
    picks = tuple(channel * lanes + lane for lane in range(lanes) for channel in range(step))
    merged = []
    for first in firsts:
        channels = tuple(by_offset[first + channel].value for channel in range(step))
        merged.append(replace(by_offset[first], step=build.ONE, value=Shuffle(channels, picks)))
    return merged
