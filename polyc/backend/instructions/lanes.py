"""Shuffles of vectors, and constant folding of masks and offsets lane by lane."""

from collections.abc import Sequence

from polyc.backend.writer import Value
from polyc.ir import Broadcast, Const, Expr, Iota, Op, Shuffle, VectorLoad, build
from polyc.ir.arithmetic import meaning
from polyc.ir.traversal import is_pure

_FOLDED = ("add", "sub", "mul", "neg", "eq", "ne", "lt", "le", "and", "or", "cast")


def shuffle(sources: Sequence[Value], picks: Sequence[int]) -> Value:
    """The lanes `picks` of the sources laid end to end."""
    origins = [(source, lane) for source in sources for lane in range(source.lanes)]
    chosen = [origins[pick] for pick in picks]
    used = list(dict.fromkeys(source for source, _ in chosen))
    first = used[0]
    if len(picks) == 1 or any(source.lanes == 1 for source in used):
        return first.writer.vector([source.lane(lane) for source, lane in chosen])
    if len(used) <= 2 and first.lanes == used[-1].lanes:
        return first.shuffle([lane if source is first else first.lanes + lane for source, lane in chosen], used[-1])
    # Move each source's lanes to their places, and blend.
    placed = [each.shuffle([lane if source is each else None for source, lane in chosen]) for each in used]
    result = placed[0]
    for each, moved in zip(used[1:], placed[1:]):
        blend = [place + len(picks) * (source is each) for place, (source, _) in enumerate(chosen)]
        result = result.shuffle(blend, moved)
    return result


def by_words(load: VectorLoad) -> tuple[Expr, Expr | None] | None:
    """Where groups of lanes each read consecutive elements, the offsets and the mask of the groups."""
    match load.step:
        case Op("add", (Shuffle((offsets,), owners), inside)) if offsets.lanes > 1:
            width = load.lanes // offsets.lanes
            is_word = width * load.dtype.size in (2, 4, 8)
            if not is_word or owners != tuple(lane // width for lane in range(load.lanes)):
                return None
            if known_lanes(inside) != list(range(width)) * offsets.lanes:
                return None
            match load.mask:
                case None:
                    return offsets, None
                case Shuffle((mask,), picks) if picks == owners and mask.lanes == offsets.lanes:
                    return offsets, mask
    return None


def nearby_offsets(step: Expr) -> tuple[int, ...] | None:
    """The offsets of a vector access, if they are picked from a short run of numbers."""
    match step:
        case Shuffle((Iota(),), picks) if len(picks) > 1:
            return picks
    return None


def loaded_lanes(expr: Expr) -> list[Expr] | None:
    """Each lane as a scalar, for a vector that is a contiguous load, perhaps converted."""
    match expr:
        case VectorLoad(buffer, (*outer, last), build.ONE, lanes, None) if build.strides(buffer)[-1] == build.ONE:
            return [buffer[(*outer, last + lane)] for lane in range(lanes)] if is_pure(last) else None
        case Op("cast", (narrow,)) if parts := loaded_lanes(narrow):
            return [build.cast(part, expr.dtype) for part in parts]
    return None


def known_lanes(expr: Expr, depth: int = 8) -> list[int] | None:
    """The value in each lane, for a mask or a vector of offsets that is plainly constant."""
    if expr.dtype.is_float or not depth:
        return None
    if isinstance(expr, Const):
        return [int(expr.value)] * expr.lanes
    if isinstance(expr, Iota):
        return [int(expr.dtype.normalize(lane)) for lane in range(expr.lanes)]
    if isinstance(expr, Broadcast):
        value = known_lanes(expr.value, depth - 1)
        return value and value * expr.lanes
    if not isinstance(expr, Shuffle) and not (isinstance(expr, Op) and expr.name in _FOLDED):
        return None
    inputs = expr.sources if isinstance(expr, Shuffle) else expr.args
    operands = []
    for operand in inputs:
        if (lanes := known_lanes(operand, depth - 1)) is None:
            return None
        operands.append(lanes)
    if isinstance(expr, Shuffle):
        joined = [number for lanes in operands for number in lanes]
        return [joined[pick] for pick in expr.picks]
    fold = meaning(expr.name, expr.args[0].dtype, expr.dtype)
    return [int(fold(*numbers)) for numbers in zip(*operands)]
