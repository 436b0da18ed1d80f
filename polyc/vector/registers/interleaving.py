"""Strided stores that fill one another's gaps become one contiguous store.

    y[2*j : 2*j+8 : 2] = a       =>   y[2*j : 2*j+8] = a0 b0 a1 b1 a2 b2 a3 b3
    y[2*j+1 : 2*j+9 : 2] = b

A store waits for the other channels while their values are worked out. If all channels are the same formula of one
channel each of other arrays, the formula is applied to the interleaved elements, and these are never taken apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from polyc.ir import (
    Allocate,
    Block,
    Body,
    Broadcast,
    Buffer,
    Const,
    Expr,
    For,
    If,
    Iota,
    Let,
    Op,
    Shuffle,
    Stmt,
    Var,
    VectorLoad,
    VectorStore,
    While,
    build,
)
from polyc.ir.traversal import find
from polyc.vector.analysis.effects import Region, labels_left, statements, storage
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.references import Reference
from polyc.vector.emitter import Emitter

_MOST_CHANNELS = 8

#: Whole vectors are loaded if at least one pixel in this many is used.
_WIDEST_GAP = 4


def interleave_stores(out: Emitter, body: Body) -> Body:
    if not any(map(_pattern, statements(body, VectorStore))):
        return body
    for pattern in dict.fromkeys(filter(None, map(_pattern, _straight_line(body)))):
        body = _brought_together(out, body, pattern)
    return _merged_runs(out, body)


def _merged_runs(out: Emitter, body: Body) -> Body:
    result: list[Stmt] = []
    for pattern, run in groupby(body, _pattern):
        if pattern is None:
            result += (_inside(out, statement) for statement in run)
        else:
            stores = [store for store in run if isinstance(store, VectorStore)]
            result += _merged(stores, pattern) or stores
    return tuple(result)


def _inside(out: Emitter, statement: Stmt) -> Stmt:
    if isinstance(statement, If):
        then, otherwise = (interleave_stores(out, arm) for arm in (statement.then, statement.otherwise))
        return replace(statement, then=then, otherwise=otherwise)
    if isinstance(statement, For | While | Block):
        return replace(statement, body=interleave_stores(out, statement.body))
    if isinstance(statement, Let | Allocate):
        return replace(statement, body=_merged_runs(out, statement.body))
    return statement


class _Pattern(NamedTuple):
    array: str
    channels: int
    lanes: int


def _pattern(store: Stmt) -> _Pattern | None:
    """That of a store which may be one channel of several."""
    if not isinstance(store, VectorStore) or not 1 < (step := constant(store.step) or 0) <= _MOST_CHANNELS:
        return None
    return _Pattern(store.buffer.name, step, store.value.lanes) if Reference.of(store).exact else None


def _straight_line(body: Body) -> Iterator[Stmt]:
    """The statements in order, with each binding before what it holds."""
    for statement in body:
        if isinstance(statement, Let | Allocate):
            yield replace(statement, body=())
            yield from _straight_line(statement.body)
        else:
            yield statement


def _brought_together(out: Emitter, body: Body, pattern: _Pattern) -> Body:
    """Name the value of each channel where it stands, and store them all after the last, if they can then merge."""
    line = list(_straight_line(body))
    stores = {at: each for at, each in enumerate(line) if isinstance(each, VectorStore) and _pattern(each) == pattern}
    first, last = min(stores), max(stores)
    between = tuple(line[at] for at in range(first, last) if at not in stores)
    touched = {storage(buffer) for buffer in find(between, Buffer)}
    if not between or labels_left(between) or storage(stores[first].buffer) in touched or _binds_twice(body):
        return body
    if not _merged(list(stores.values()), pattern):
        return body
    named = []
    for at, store in stores.items():
        var = Var(out.name("channel"), store.value.dtype, pattern.lanes)
        line[at] = Let(var, store.value, (), store.location)
        named.append(replace(store, value=var))
    body = ()
    for each in reversed([*line[: last + 1], *named, *line[last + 1 :]]):
        body = (replace(each, body=body),) if isinstance(each, Let | Allocate) else (each, *body)
    return body


def _binds_twice(body: Body) -> bool:
    """If so, the scope of a name cannot grow."""
    bound = [each.var.name for each in statements(body, Stmt) if isinstance(each, Let | For)]
    bound += [each.buffer.name for each in statements(body, Allocate)]
    return len(set(bound)) < len(bound)


def _merged(stores: Sequence[VectorStore], pattern: _Pattern) -> list[VectorStore] | None:
    """The stores change order, so none may overlap another, nor read what another writes."""
    _, step, lanes = pattern
    offsets = [Reference.of(store).offset for store in stores]
    by_offset = {offset.constant: store for offset, store in zip(offsets, stores) if offset.terms == offsets[0].terms}
    if len(by_offset) < len(stores) or Region(tuple(stores)).changes(tuple(store.value for store in stores)):
        return None
    firsts = sorted(by_offset)[::step]
    is_whole = set(by_offset) == {first + channel for first in firsts for channel in range(step)}
    if not is_whole or any(later - first < step * lanes for first, later in pairwise(firsts)):
        return None
    merged = []
    for first in firsts:
        channels = tuple(by_offset[first + channel].value for channel in range(step))
        merged.append(replace(by_offset[first], step=build.ONE, value=_interleaved(channels)))
    return merged


def _interleaved(channels: tuple[Expr, ...]) -> Expr:
    count, lanes = len(channels), channels[0].lanes
    places = [divmod(place, count) for place in range(count * lanes)]

    def shuffled(parts: tuple[Expr, ...], chosen: list[tuple[int, int]]) -> Expr:
        return Shuffle(parts, tuple(channel * lanes + lane for lane, channel in chosen))

    @cache
    def joint(parts: tuple[Expr, ...], vector: int) -> Expr | None:
        """One vector of the interleaved parts, if that takes no more shuffles than the parts do."""
        first, chosen = parts[0], places[vector * lanes : (vector + 1) * lanes]
        if all(isinstance(part, Const | Broadcast) for part in parts):
            return first if len(set(parts)) == 1 else shuffled(parts, chosen)
        if all(isinstance(part, Shuffle) and isinstance(part.sources[0], VectorLoad) for part in parts):
            return shuffled(parts, chosen)
        if isinstance(first, VectorLoad) and (layout := _layout(parts)):
            step, starts = layout
            offsets = [lane * step + starts[channel] for lane, channel in chosen]
            least, (*rows, last) = min(offsets), first.indices
            picks = tuple(offset - least for offset in offsets)
            return replace(first, indices=(*rows, last + least), step=Shuffle((Iota(max(picks) + 1),), picks))
        ops = [part for part in parts if isinstance(part, Op)]
        if len(ops) < count or len({(op.name, op.args[-1].dtype) for op in ops}) > 1:
            return None
        args = [arg for column in zip(*(op.args for op in ops)) if (arg := joint(column, vector))]
        return replace(ops[0], args=tuple(args)) if len(args) == len(ops[0].args) else None

    vectors = tuple(found for vector in range(count) if (found := joint(channels, vector)))
    return Shuffle(vectors, tuple(range(len(places)))) if vectors else shuffled(channels, places)


def _layout(parts: tuple[Expr, ...]) -> tuple[int, list[int]] | None:
    """For loads of distinct neighbours, with small gaps between the lanes: their step, and where each starts."""
    loads = [Reference.of(part) for part in parts if isinstance(part, VectorLoad)]
    first, step = loads[0], constant(loads[0].step)
    alike = [load for load in loads if load.exact and (load.buffer, load.step) == (first.buffer, first.step)]
    starts = [distance.constant for load in alike if not (distance := load.offset - first.offset).terms]
    if not step or len(set(starts)) < len(parts) or first.buffer.strides is not None:
        return None
    return (step, starts) if max(starts) - min(starts) < abs(step) <= _WIDEST_GAP * len(parts) else None
