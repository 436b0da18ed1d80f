"""Scalar statements, run in lock step by a gang of vectors.

A gang lists its vectors in the order of their iterations. Every statement is written for the whole gang before the
next, so that inner loops are shared and their chains of dependences overlap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby

from polyc.ir import (
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Exit,
    Expr,
    External,
    For,
    If,
    Let,
    Op,
    Prefetch,
    Reduce,
    Stmt,
    Store,
    Var,
    While,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import Scope
from polyc.ir.procedures import Procedure
from polyc.ir.traversal import buffers_read, find, free_vars, is_pure, nested, substitute
from polyc.vector.analysis.effects import (
    element,
    has_loops,
    labels_left,
    mentions,
    size,
    statements,
    unconditional_loads,
)
from polyc.vector.analysis.indices import constant, divisor_of, greatest, least, less
from polyc.vector.analysis.loops import ascending, has_pure_bounds
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes import divergence
from polyc.vector.lanes.divergence import Gang, any_active, known_active
from polyc.vector.lanes.expressions import Lanes, Ramp, Value, is_uniform
from polyc.vector.lanes.externals import write_external
from polyc.vector.lanes.masks import Mask
from polyc.vector.lanes.shortcuts import without_shortcuts, write_shortcut
from polyc.vector.lanes.stores import is_blended, write_store
from polyc.vector.lanes.words import spans_ahead
from polyc.vector.scalar.filters import Shortcut

#: Each loop that is split by its lanes' bounds triples the code inside it. Those further out run whole, under a mask.
_MOST_SPLITS = 3

#: A body of up to this many instructions is worth writing twice, if one copy then needs no mask.
_SMALL_BODY = 24

#: So is one of this many, if masks would otherwise be tested lane by lane.
_PIXEL_BODY = 128


def write_body(out: Emitter, body: Body, gang: Gang) -> None:
    """Write each statement for all the vectors of the gang. A branch that differs between lanes becomes a mask.

    if x[j] > 0:      =>   mask = x[j:j+4] > 0
        y[j] = x[j]        if any(mask):
                               y[j:j+4] = x[j:j+4] under mask
    """
    for position, statement in enumerate(body):
        out.location = statement.location
        spans = spans_ahead(body[position:], gang[0].spans, out.exact_shapes, gang[0].is_gather)
        if spans is not gang[0].spans:
            gang = [replace(lanes, spans=spans) for lanes in gang]
        out.emit(*out.collect(partial(_write, out, statement, gang)))
        if gang[0].inside and (rest := body[position + 1 :]) and (labels := labels_left(statement)):
            out.emit(*out.collect(partial(_write_rest, out, rest, labels, gang)))
            return


def _write_rest(out: Emitter, rest: Body, labels: set[str], gang: Gang) -> None:
    """What follows a jump, for the lanes that did not take it."""
    gang = divergence.remaining(out, labels, gang)
    if all(_is_blended(out, rest, lanes) for lanes in gang):
        write_body(out, rest, gang)
    else:
        out.branch(any_active(gang), partial(write_body, out, rest, known_active(gang)))


def _write(out: Emitter, statement: Stmt, gang: Gang) -> None:
    match statement:
        case Store():
            write_store(out, statement, gang)
        case Let():
            _write_let(out, statement, gang)
        case Allocate():
            write_body(out, statement.body, [_allocate(out, statement.buffer, lanes) for lanes in gang])
        case Check():
            for condition in dict.fromkeys(lanes.holds(statement.condition) for lanes in gang):
                out.check(condition, statement.fault)
        case Shortcut():
            write_shortcut(out, statement, gang, write_body)
        case If():
            _write_if(out, statement, gang)
        case For():
            out.branch(any_active(gang), partial(_write_loop, out, statement, known_active(gang)))
        case Procedure():
            raise Unvectorizable
        case While():
            divergence.write_while(out, statement, gang, write_body)
        case Block():
            divergence.write_block(out, statement, gang, write_body)
        case Exit():
            divergence.write_exit(out, statement, gang)
        case External():
            for lanes in gang:
                write_external(out, statement, lanes)
        case Prefetch():
            _write_prefetch(out, statement, gang)
        case _:
            raise Unvectorizable


def _write_let(out: Emitter, let: Let, gang: Gang) -> None:
    values = [lanes.value(let.value) for lanes in gang]
    bound = {value: _bind(out, let.var.name, value) for value in dict.fromkeys(values)}
    write_body(out, let.body, [lanes.binding(let.var, bound[value]) for lanes, value in zip(gang, values)])


def _bind(out: Emitter, stem: str, value: Value) -> Value:
    """Name `value`, so that later stores cannot change it. Pure indices stay inline, as their form shows alignment."""

    def settle(part: Expr) -> Expr:
        return part if part.dtype is INDEX and part.lanes == 1 and is_pure(part) else out.bind(stem, part)

    if isinstance(value, Ramp):
        return Ramp(settle(value.first), settle(value.stride))
    if isinstance(value, Mask):
        return replace(value, low=settle(value.low), high=settle(value.high), bits=settle(value.bits))
    return settle(value)


def _allocate(out: Emitter, buffer: Buffer, lanes: Lanes) -> Lanes:
    if not buffer.shape:
        return lanes.owning(buffer, out.register(buffer.name, buffer.dtype, lanes.count))
    shape = [extent for extent in map(lanes.value, buffer.shape) if isinstance(extent, Expr) and extent.lanes == 1]
    if len(shape) < len(buffer.shape):
        raise Unvectorizable
    return lanes.owning(buffer, out.allocate(buffer.name, buffer.dtype, [*shape, lanes.count]))


def _write_prefetch(out: Emitter, prefetch: Prefetch, gang: Gang) -> None:
    """One prefetch for each cache line, and none in a masked vector."""
    per_line = max(1, out.machine.caches[0].line // (prefetch.buffer.dtype.size * gang[0].count))
    if prefetch.buffer in gang[0].private or any(lanes.live != build.TRUE for lanes in gang):
        return
    leaders = [lanes for lanes in gang if lanes.mask.is_full and lanes.part % per_line == 0]
    prefetches = (substitute(prefetch, lanes.in_lane(build.ZERO)) for lanes in leaders)
    out.emit(*dict.fromkeys(prefetches))


def _write_if(out: Emitter, branch: If, gang: Gang) -> None:
    conditions = [lanes.value(branch.condition) for lanes in gang]

    def separately() -> None:
        for condition, group in groupby(zip(conditions, gang), lambda pair: pair[0]):
            members = [lanes for _, lanes in group]
            if isinstance(condition, Expr) and condition.lanes == 1:
                arms = (partial(write_body, out, arm, members) for arm in (branch.then, branch.otherwise))
                out.branch(condition, *arms)
            else:
                for lanes in members:
                    out.emit(*out.collect(partial(_write_masked_if, out, branch, lanes)))

    if len(set(conditions)) > 1 and has_loops(branch.then):
        everywhere = build.all_of(dict.fromkeys(lanes.holds(branch.condition) for lanes in gang))
        out.branch(everywhere, partial(write_body, out, branch.then, gang), separately)
    else:
        separately()


def _write_masked_if(out: Emitter, branch: If, lanes: Lanes) -> None:
    chosen = _bind(out, "chosen", lanes.condition(branch.condition))
    assert isinstance(chosen, Mask)
    lanes = lanes.touching(unconditional_loads(branch.condition))
    for arm, mask in ((branch.then, lanes.mask & chosen), (branch.otherwise, lanes.mask & ~chosen)):
        _write_arm(out, arm, lanes, mask)


def _write_arm(out: Emitter, arm: Body, lanes: Lanes, mask: Mask) -> None:
    def under(narrower: Mask) -> Callable[[], None]:
        return partial(write_body, out, arm, [lanes.under(narrower)])

    def masked() -> None:
        out.branch(mask.any(), under(mask.known_nonempty()))

    is_small = not has_loops(arm) and size(arm) <= _SMALL_BODY
    blends = _is_blended(out, arm, lanes)
    if blends and is_small and not mask.is_run:
        under(mask)()  # cheaper than a branch that depends on the data
    elif not blends and not out.has_cheap_masked_stores and (is_small or _masks_by_lane(arm)):
        out.branch(mask.all(), under(Mask.full(lanes.count)), masked)
    else:
        masked()


def _masks_by_lane(arm: Body) -> bool:
    """Is it straight code on small elements? No instruction masks those, so each lane takes a test of its own."""
    arm = without_shortcuts(arm)
    is_straight = not any(isinstance(each, For | While | If | Block | Exit) for each in statements(arm, Stmt))
    is_narrow = any(buffer.shape and buffer.dtype.size < 4 for buffer in buffers_read(arm))
    return is_straight and is_narrow and size(arm) <= _PIXEL_BODY


def _is_blended(out: Emitter, body: Body, lanes: Lanes) -> bool:
    return all(isinstance(each, Exit) or isinstance(each, Store) and is_blended(out, each, lanes) for each in body)


def _write_loop(out: Emitter, loop: For, gang: Gang) -> None:
    """An inner loop whose bounds may differ between lanes. The iterations that all lanes have need no mask.

    for k in range(j):  # j is j0 + lane   =>   for k in range(j0):          S(j0:j0+4, k)
        S(j, k)                                 for k in range(j0, j0 + 3):  S(j0:j0+4, k) under k < j
    """
    if not has_pure_bounds(loop):
        _write(out, out.with_pure_bounds(loop), gang)
        return
    starts, stops = ({lanes.value(bound) for lanes in gang} for bound in (loop.start, loop.stop))
    same_start, same_stop = (len(values) == 1 and all(map(is_uniform, values)) for values in (starts, stops))
    if labels_left(loop):
        if same_start and same_stop:
            divergence.write_search(out, loop, gang, write_body)
        else:
            _write(out, divergence.as_while(out, loop), gang)
        return
    if not (same_start and same_stop):
        loop = ascending(loop)
        if loop.step != 1:
            raise Unvectorizable
    first_start, last_start = _span(out, loop.start, gang)
    first_stop, last_stop = _span(out, loop.stop, gang)

    def write(start: Expr, stop: Expr, test: Expr) -> None:
        is_bulk = test == build.TRUE
        if not is_bulk and all(lanes.is_affine for lanes in gang) and scatters(out, loop.body, gang[0]):
            for lanes in _joined(gang):
                _write_lane_by_lane(out, loop, start, stop, lanes)
            return
        body = out.collect(partial(write_body, out, loop.body if is_bulk else (If(test, loop.body),), gang))
        worth_unrolling = is_bulk and loop.lanes == 1 and (has_loops(body) or all(g.mask.is_full for g in gang))
        unroll = loop.unroll if worth_unrolling else 1
        out.emit(For(loop.var, start, stop, body, loop.step, loop.label, loop.location, unroll=unroll))

    started = build.TRUE if same_start else less(loop.start, loop.var + 1)
    unfinished = build.TRUE if same_stop else less(loop.var, loop.stop)
    if not (same_start and same_stop) and _ragged_depth(loop, gang[0]) > _MOST_SPLITS:
        return write(first_start, last_stop, started & unfinished)
    if not same_start:
        write(first_start, build.minimum(last_start, last_stop), started & unfinished)
    write(last_start, first_stop, build.TRUE)
    if not same_stop:
        write(build.maximum(last_start, first_stop), last_stop, unfinished)


def _ragged_depth(statement: Stmt, lanes: Lanes) -> int:
    """How deeply the loops nest whose bounds have a variable that differs between lanes."""
    bounds = free_vars((statement.start, statement.stop)) if isinstance(statement, For) else []
    is_ragged = any(var in lanes.values and not is_uniform(lanes.values[var]) for var in bounds)
    return is_ragged + max((_ragged_depth(inner, lanes) for inner in nested(statement)), default=0)


def _joined(gang: Gang) -> Gang:
    """The gang as one long vector, if its vectors are affine and simply follow one another."""
    first, width = gang[0], gang[0].count
    follow = all(
        lanes.is_affine and lanes.mask.is_full and lanes.in_lane(build.ZERO) == first.in_lane(Const(place * width))
        for place, lanes in enumerate(gang)
    )
    return [first.under(Mask.full(width * len(gang)))] if follow and len({g.live for g in gang}) == 1 else gang


def scatters(out: Emitter, body: Body, lanes: Lanes) -> bool:
    """Does the body store a lane at a time? Under a mask, that is slower and much longer than scalar code."""
    targets = (element(store) for store in statements(body, Store) if all(map(is_pure, store.indices)))
    steps = (lanes.address(target).step for target in targets if target.indices)
    return not out.has_cheap_masked_stores and any(constant(step) not in (-1, 0, 1) for step in steps)


def _write_lane_by_lane(out: Emitter, loop: For, start: Expr, stop: Expr, lanes: Lanes) -> None:
    """The part of the loop between two counter values, for each active lane in turn."""

    def write(lane: Expr) -> None:
        own = substitute(loop, lanes.in_lane(lane))
        low, high = build.maximum(own.start, start), build.minimum(own.stop, stop)
        out.emit(For(loop.var, low, high, own.body, 1, loop.label, loop.location))

    out.branch(lanes.live, partial(out.repeat, loop, lanes.mask.low, lanes.mask.high, write))


def _span(out: Emitter, bound: Expr, gang: Gang) -> tuple[Expr, Expr]:
    """The least and the greatest value that a loop bound may have in an active lane."""
    spans = [_span_of_vector(bound, lanes) for lanes in gang]
    low, high = least(span[0] for span in spans), greatest(span[1] for span in spans)
    return (low, high) if low == high else (out.bind("least", low), out.bind("greatest", high))


def _span_of_vector(bound: Expr, lanes: Lanes) -> tuple[Expr, Expr]:
    value = lanes.value(bound)
    if isinstance(value, Expr) and value.lanes == 1:
        return value, value
    lane = Var("%lane")
    positions = lanes.in_lane(lane)
    if all(var in positions or var not in lanes.values for var in find(bound, Var)):
        moving = substitute(bound, positions)
        scope = Scope(set(find(moving, Var)) - {lane}, {lane: (build.ZERO, Const(lanes.count - 1))})
        low, high = scope.lower(moving), scope.upper(moving)
        if low is not None and high is not None and _is_piecewise_affine(moving, lane):
            return low, high
    vector, (smallest, largest) = lanes.spread(value), INDEX.limits
    return (
        Reduce("min", lanes.mask.blend(vector, Const(largest, INDEX, lanes.count))),
        Reduce("max", lanes.mask.blend(vector, Const(smallest, INDEX, lanes.count))),
    )


def _is_piecewise_affine(expr: Expr, var: Var) -> bool:
    """Only then are symbolic bounds close to the true extremes. Loose ones would add many masked iterations."""
    for atom in linear(expr).terms:
        if isinstance(atom, Op) and (atom.name in ("min", "max") or divisor_of(atom, "floordiv")):
            if not all(_is_piecewise_affine(arg, var) for arg in atom.args):
                return False
        elif atom != var and mentions(atom, var):
            return False
    return True
