"""Neighbouring elements, such as the channels of a pixel, come from memory in one word for each lane.

    image[k, 0] + image[k, 1]     =>     words = image[k0, 0:2] image[k1, 0:2] ...
                                         words[0::2] + words[1::2]

Each load picks its own elements from the words. Equal words are then loaded only once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from polyc.ir import Body, Const, Expr, If, Iota, Let, Load, Shuffle, Store, VectorLoad
from polyc.ir.traversal import find
from polyc.vector.analysis.effects import Region, always_loaded, unprotected
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.references import Reference

#: For a load, the elements that are sure to exist if it does, by their distance from it.
Spans = Mapping[Load, range]

#: Elements further apart than this many bytes are not neighbours.
_NEAR = 16

#: The bytes of a word, by those of an element. A wider word would leave more to shuffle than it saves.
_WORD_BYTES = {1: 4, 2: 4, 4: 8}

_MOST_CHANNELS = 4


def spans_ahead(body: Body, known: Spans, exact_shapes: bool, is_gather: Callable[[Load], bool]) -> Spans:
    """What is `known`, and the spans of the loads that the start of the body makes."""
    first = body[0]
    if not isinstance(first, Store | Let | If):
        return known
    expr = first.condition if isinstance(first, If) else first.value
    spans = {load: _pixel(load, exact_shapes) for load in find(expr, Load) if _is_narrow(load)}
    if any(map(is_gather, spans)):
        region = Region(body)
        sure = (*(part for part in unprotected([expr]) if isinstance(part, Load)), *always_loaded(body))
        spans |= _joint_spans([load for load in sure if _is_narrow(load) and region.is_fixed(load)], exact_shapes)
    wider = {load: span for load, span in spans.items() if len(span) > len(known.get(load, range(1)))}
    return {**known, **wider} if wider else known


def _joint_spans(loads: list[Load], exact_shapes: bool) -> dict[Load, range]:
    """What lies between two elements of an array exists too."""
    rows: dict[object, dict[Load, int]] = defaultdict(dict)
    for load in loads:
        offset = Reference.of(load).offset
        rows[load.buffer, frozenset(offset.terms.items())][load] = offset.constant
    spans: dict[Load, range] = {}
    for row in rows.values():
        for run in _runs(row):
            start = min(row[load] + _pixel(load, exact_shapes).start for load in run)
            stop = max(row[load] + _pixel(load, exact_shapes).stop for load in run)
            spans |= {load: range(start - row[load], stop - row[load]) for load in run}
    return spans


def from_words(gather: VectorLoad, span: range) -> Expr:
    """A gather, as elements of the words that cover its span."""
    width = min(_WORD_BYTES[gather.dtype.size] // gather.dtype.size, 1 << len(span).bit_length() - 1)
    start = min(-(-span.start % width), span.stop - width)
    owners = tuple(lane for lane in range(gather.lanes) for _ in range(width))
    inside = Shuffle((Iota(width),), tuple(range(width)) * gather.lanes)
    mask = gather.mask and Shuffle((gather.mask,), owners)
    words = VectorLoad(
        gather.buffer, _moved(gather, start), Shuffle((gather.step,), owners) + inside, len(owners), mask
    )
    return Shuffle((words,), tuple(lane * width - start for lane in range(gather.lanes)))


def from_pixels(load: VectorLoad, span: range) -> Expr:
    """A strided load whose lanes' spans leave no gaps, as elements of one contiguous vector."""
    whole = VectorLoad(load.buffer, _moved(load, span.start), Const(1), load.lanes * len(span))
    return Shuffle((whole,), tuple(lane * len(span) - span.start for lane in range(load.lanes)))


def _moved(load: VectorLoad, distance: int) -> tuple[Expr, ...]:
    return (*load.indices[:-1], load.indices[-1] + distance)


def _is_narrow(load: Load) -> bool:
    buffer = load.buffer
    return bool(load.indices) and buffer.strides is None and buffer.lanes == 1 and buffer.dtype.size in _WORD_BYTES


def _pixel(load: Load, exact_shapes: bool) -> range:
    """A short last axis of small elements is loaded whole, as the other channels are likely to be needed too."""
    channel, channels = constant(load.indices[-1]), constant(load.buffer.shape[-1])
    if exact_shapes and load.dtype.size <= 2 and channel is not None and channels and channels <= _MOST_CHANNELS:
        return range(-channel, channels - channel) if 0 <= channel < channels else range(1)
    return range(1)


def _runs(row: dict[Load, int]) -> Iterator[list[Load]]:
    run: list[Load] = []
    for load in sorted(row, key=row.__getitem__):
        if run and (row[load] - row[run[-1]]) * load.dtype.size > _NEAR:
            yield run
            run = []
        run.append(load)
    yield run
