"""Lanes that leave a loop or a block at different times.

A lane that has left is switched off until the others have too. A loop ends when no vector of the gang has a lane
left in it, so a single vector may be empty for a while.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, or_

from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Const,
    Exit,
    Expr,
    For,
    If,
    Let,
    Load,
    Reduce,
    Stmt,
    Store,
    While,
    build,
)
from polyc.vector.analysis.effects import Region, always_loaded, labels_left, unconditional_loads
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.expressions import Lanes
from polyc.vector.lanes.masks import Mask

Gang = Sequence[Lanes]

#: Writes a body for a gang.
BodyWriter = Callable[[Emitter, Body, Gang], None]


def any_active(gang: Gang) -> Expr:
    """Whether some vector has an active lane. The masks are joined first, so that there is only one test."""
    if any(lanes.mask.nonempty for lanes in gang):
        return build.TRUE
    if all(lanes.mask.is_run for lanes in gang):
        return build.any_of(lanes.mask.any() for lanes in gang)
    return Reduce("or", reduce(or_, (lanes.mask.vector() for lanes in gang)))


def write_block(out: Emitter, block: Block, gang: Gang, write_body: BodyWriter) -> None:
    """Keep a mask of the lanes that are still in the block. An `Exit` clears the active ones.

    with block:             =>   inside = [True] * 4
        if x[j] < 0:             inside &= ~(x[j:j+4] < 0)
            leave block          if any(inside):
        y[j] = x[j]                  y[j:j+4] = x[j:j+4] under inside
    """
    _require_live(gang)
    entered = []
    for lanes in gang:
        inside = Load(out.register("inside", BOOL, lanes.count))
        out.store(inside, Const(True, BOOL, lanes.count))
        entered.append(replace(lanes, inside={**lanes.inside, block.label: inside}))
    write_body(out, block.body, entered)


def write_exit(out: Emitter, jump: Exit, gang: Gang) -> None:
    for lanes in gang:
        inside = lanes.inside[jump.label]
        out.store(inside, inside & ~lanes.mask.vector())


def remaining(out: Emitter, labels: Collection[str], gang: Gang) -> Gang:
    """The gang without the lanes that have left one of these blocks so far."""
    if not labels:
        return gang
    return [_narrowed(out, lanes, reduce(and_, (lanes.inside[label] for label in sorted(labels)))) for lanes in gang]


def write_while(out: Emitter, loop: While, gang: Gang, write_body: BodyWriter) -> None:
    """Run rounds until the condition holds in no lane.

        while x[j] > 1:   =>   while any(running := x[j:j+4] > 1):
            x[j] /= 2              x[j:j+4] /= 2 under running

    Nothing that a finished lane reads can change, so its condition stays false, and no mask need be carried.
    """
    _require_live(gang)
    labels = labels_left(loop)

    def running(gang: Gang) -> Gang:
        return [_narrowed(out, lanes, lanes.vector(loop.condition)) for lanes in gang]

    def write_round() -> None:
        active = running(remaining(out, labels, gang))
        write_body(out, loop.body, _unless_finished(out, active, finished))

    if loads := _fixed_loads(loop):
        tested = [load for load in unconditional_loads(loop.condition) if Region(loop).is_invariant(load.indices)]
        gang = [lanes.touching(loads) for lanes in running([lanes.touching(tested) for lanes in gang])]
    finished = out.name("finished")
    out.emit(Block(finished, (While(build.TRUE, out.collect(write_round), loop.location),), loop.location))


def write_search(out: Emitter, loop: For, gang: Gang, write_body: BodyWriter) -> None:
    """A loop that lanes may leave early, and whose bounds are the same in all of them. Its counter stays a scalar.

    for k in range(n):      =>   for k in range(n):
        if A[k, j] > 0:              if not any(inside): break
            leave block              inside &= ~(A[k, j:j+4] > 0)
    """
    start, stop, finished = gang[0].value(loop.start), gang[0].value(loop.stop), out.name("finished")
    assert isinstance(start, Expr) and isinstance(stop, Expr)

    def write_round() -> None:
        active = remaining(out, labels_left(loop), [lanes.touching(_fixed_loads(loop)) for lanes in gang])
        write_body(out, loop.body, _unless_finished(out, active, finished))

    rounds = For(loop.var, start, stop, out.collect(write_round), loop.step, loop.label, loop.location)
    out.emit(Block(finished, (rounds,), loop.location))


def as_while(out: Emitter, loop: For) -> Stmt:
    """A loop with pure bounds, rewritten so that each lane counts for itself.

    for k in range(a, b):   =>   k = a
        S(k)                     while k < b:
                                     S(k)
                                     k += 1
    """
    if abs(loop.step) != 1:  # a longer step could wrap past the bound
        raise Unvectorizable
    counter, place = Buffer(out.name(loop.var.name), INDEX), loop.location
    condition = build.lt(Load(counter), loop.stop) if loop.step > 0 else build.lt(loop.stop, Load(counter))
    body = (Let(loop.var, Load(counter), loop.body, place), Store(counter, (), Load(counter) + loop.step, place))
    return Allocate(counter, (Store(counter, (), loop.start, place), While(condition, body, place)), place)


def _narrowed(out: Emitter, lanes: Lanes, condition: Expr) -> Lanes:
    bits = (lanes.mask & Mask.of(condition, lanes.count)).vector()
    return lanes.under(Mask.of(out.bind("running", bits), lanes.count))


def _unless_finished(out: Emitter, gang: Gang, label: str) -> Gang:
    out.emit(If(~any_active(gang), (Exit(label, out.location),), (), out.location))
    return known_active(gang)


def known_active(gang: Gang) -> Gang:
    """The gang, where `any_active` has been found to hold."""
    return [gang[0].under(gang[0].mask.known_nonempty())] if len(gang) == 1 else gang


def _fixed_loads(loop: For | While) -> list[Load]:
    """The elements that a lane reads in its first round, and that it may therefore go on reading after its last."""
    region = Region(loop)
    return [load for load in always_loaded(loop.body) if load.indices and region.is_fixed(load)]


def _require_live(gang: Gang) -> None:
    """Lanes that only repeat others store nothing, and so might never come to an end."""
    if any(lanes.live != build.TRUE for lanes in gang):
        raise Unvectorizable
