"""Scans in vectors: loops that use every partial result of an associative operation.

    for i in range(n):       =>   for i in range(0, n - 3, 4):
        s += x[i]                     t = x[i:i+4]
        y[i] = s                      t[1::2] += t[0::2]; t[2:] += t[1]
                                      y[i:i+4] = s + t
                                      s = y[i + 3]
                                  (the last n % 4 iterations)

Only the last two lines wait for the vector before. The operands keep their order, so no value changes. This needs no
permission, since it takes only loops that touch each array that they write at one element for each iteration.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from polyc.ir import (
    Allocate,
    Body,
    Buffer,
    DType,
    Expr,
    For,
    If,
    Load,
    Op,
    Reduce,
    Select,
    Shuffle,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.node import Node
from polyc.ir.operations import REDUCTIONS
from polyc.ir.traversal import buffers_read, find, is_pure, substitute, walk
from polyc.vector.analysis.effects import (
    Region,
    aliases,
    always_loaded,
    element,
    has_loops,
    may_stop,
    mentions,
    statements,
    unconditional_loads,
)
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds, runs
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.expressions import Lanes, Ramp
from polyc.vector.lanes.lockstep import write_body
from polyc.vector.lanes.masks import Mask, splat
from polyc.vector.lanes.stores import neutral

#: A loop of fewer vectors than this is left as it is.
_FEWEST_VECTORS = 4

#: Shuffles are quick within so many bytes. With fewer lanes than this, they take as long as the plain loop.
_QUICK_BYTES, _FEWEST_LANES = 16, 4

#: Shorter lags gain nothing from lanes, and a schedule can give longer ones whole vectors.
_SHORTEST_LAG, _LONGEST_LAG = 4, 64

_FLAGS = {flag.size: flag for flag in (DType.INT8, DType.INT16, DType.INT32, DType.INT64)}


@dataclass(frozen=True)
class _Update:
    """`scalar = operation(scalar, term)`; or with no operation, `scalar = term` where `when` holds."""

    scalar: Buffer
    term: Expr
    operation: str | None = None
    when: Expr = build.TRUE


def scan_in_lanes(out: Emitter, loop: For) -> Body | None:
    """The vectors for a plain loop whose one recurrence is a scan. None for no change."""
    if not _is_plain(loop):
        return None
    try:
        return out.collect(partial(_write, out, loop))
    except Unvectorizable:
        return None


def with_lanes_up_to_lag(out: Emitter, loop: For) -> For | None:
    """`y[i] = f(y[i - 4])` is four recurrences in turns, so it may have four lanes, though vectors have more."""
    store = loop.body[0] if len(loop.body) == 1 else None
    if not isinstance(store, Store) or not _is_plain(loop) or not all(map(is_pure, store.indices)):
        return None
    target, lanes = element(store), out.machine.lanes(store.buffer.dtype.size)
    if not (others := aliases(target, store)) or not _is_contiguous(loop, [target, *find(store, Load)]):
        return None
    lags: dict[Node, int] = {
        substitute(target, {loop.var: loop.var - lag}): lag for lag in range(_SHORTEST_LAG, _LONGEST_LAG)
    }
    if not all(other in lags for other in others):
        return None
    lanes = min(lanes, 1 << min(lags[other] for other in others).bit_length() - 1)
    return replace(loop, lanes=lanes) if _is_long(loop, lanes) else None


def _is_plain(loop: For) -> bool:
    """Is it an innermost loop of scalar code, in unit steps, that cannot stop early?"""
    if loop.parallel or loop.step != 1 or not has_pure_bounds(loop) or has_loops(loop.body) or may_stop(loop):
        return False
    return not any(isinstance(node, Expr) and node.lanes > 1 for node in walk(loop.body))


def _is_long(loop: For, lanes: int) -> bool:
    longest = constant_upper_bound(loop.stop - loop.start)
    return longest is None or longest >= _FEWEST_VECTORS * lanes


def _is_contiguous(loop: For, accesses: Iterable[Load]) -> bool:
    """Does each move to the next element in every iteration, or stay at one that the loop does not write?"""
    region, lanes = Region(loop), Lanes(Mask.full(2), {loop.var: Ramp(loop.start, build.ONE)})
    return all(
        all(map(is_pure, access.indices))
        and access.buffer not in region.local
        and region.named.isdisjoint(find(access, Var))
        and constant(lanes.address(access).step) in ((1, -1) if region.changes(access) else (1, -1, 0))
        for access in accesses
        if access.indices
    )


def _write(out: Emitter, loop: For) -> None:
    """`y[i] = f(y[i - 1])` is `s = f(s); y[i] = s`, where `s` starts as the element before the first."""
    out.location = loop.location
    match loop.body:
        case (Store() as store,) if store.indices and all(map(is_pure, store.indices)):
            before = substitute(element(store), {loop.var: loop.var - 1})
            if before not in unconditional_loads(store.value):
                raise Unvectorizable
            scalar = Buffer(out.name("running"), store.buffer.dtype)
            update = Store(scalar, (), substitute(store.value, {before: Load(scalar)}), store.location)
            scan = _Scan(out, replace(loop, body=(update, replace(store, value=Load(scalar), reduction=None))))
            first = Store(scalar, (), substitute(before, {loop.var: loop.start}), store.location)
            out.emit(If(runs(loop), (Allocate(scalar, (first, *out.collect(scan.write))),), (), loop.location))
        case _:
            _Scan(out, loop).write()


class _Scan:
    def __init__(self, out: Emitter, loop: For) -> None:
        self.out, self.loop, self.local, body = out, loop, list[Buffer](), loop.body
        while len(body) == 1 and isinstance(body[0], Allocate) and not body[0].buffer.shape:
            self.local.append(body[0].buffer)
            body = body[0].body
        region = Region(loop)
        carried = [s for s in statements(body, Store) if not s.indices and s.buffer not in region.local]
        if len(carried) != 1:
            raise Unvectorizable
        position = next(k for k, statement in enumerate(body) if mentions(statement, carried[0]))
        self.update = update = _update(body[position])
        self.before, self.after = body[:position], body[position + 1 :]
        #: Whether the old value is used too, so that the terms must be known from the start.
        self.is_exclusive = update.scalar in buffers_read(self.before)
        is_used = self.is_exclusive or update.scalar in buffers_read(self.after)
        if not is_used or self.is_exclusive and Region(self.before).changes((update.term, update.when)):
            raise Unvectorizable
        size = max(each.dtype.size for each in find(body, Buffer))
        #: A running extreme seldom changes, and a vector that leaves it alone needs no shuffles.
        self.is_extreme = (update.operation or "").endswith(("min", "max"))
        self.lanes = out.machine.lanes(size) if self.is_extreme else _QUICK_BYTES // size
        accesses = [*find(body, Load), *map(element, statements(body, Store))]
        if not self._pays() or not _is_contiguous(loop, accesses):
            raise Unvectorizable
        if any(region.changes(access) and aliases(access, body) for access in accesses):
            raise Unvectorizable

    def _pays(self) -> bool:
        """Floating-point sums and products would round differently, and are left alone."""
        dtype, operation = self.update.scalar.dtype, self.update.operation
        if dtype.is_storage_only or not _is_long(self.loop, self.lanes):
            return False
        is_exact = not (operation and dtype.is_float) or self.is_extreme and not self.out.mode.is_strict
        return is_exact and self.lanes >= _FEWEST_LANES

    def _lanes(self, first: Expr) -> Lanes:
        return Lanes(Mask.full(self.lanes), {self.loop.var: Ramp(first, build.ONE)})

    def write(self) -> None:
        out, loop, scalar = self.out, self.loop, self.update.scalar
        count = out.bind("vectors", build.maximum(loop.stop - loop.start, 0) // self.lanes)
        carry = Load(out.register("carry", scalar.dtype, self.lanes))

        def write_vectors() -> None:
            out.store(carry, splat(Load(scalar), self.lanes))
            out.repeat(loop, build.ZERO, count, partial(self._write_vector, carry))
            out.store(Load(scalar), Shuffle((carry,), (0,)))

        out.branch(build.lt(0, count), write_vectors)
        first = loop.start + count * self.lanes
        out.emit(replace(loop, start=first, stop=build.minimum(loop.stop, first + (self.lanes - 1))))

    def _write_vector(self, carry: Load, vector: Expr) -> None:
        out, update, width = self.out, self.update, self.lanes
        lanes = self._lanes(self.loop.start + vector * width)
        for buffer in (*self.local, update.scalar):
            lanes = lanes.owning(buffer, out.register(buffer.name, buffer.dtype, width))
        current = Load(lanes.private[update.scalar][0])
        if not self.is_exclusive:
            write_body(out, self.before, [lanes])
        when = lanes.condition(update.when)
        terms = lanes.touching(always_loaded(self.loop.body)).under(lanes.mask & when).vector(update.term)
        terms, old = out.bind("terms", terms), out.let("old", carry)
        results = Load(out.register("scanned", update.scalar.dtype, width))

        def scan() -> None:
            out.store(results, self._joined(old, *self._prefixes(terms, when)))
            out.store(carry, Shuffle((results,), (width - 1,) * width))

        changes = Reduce("or", build.ne(self._joined(old, terms, terms), old)) if self.is_extreme else build.TRUE
        out.branch(changes, scan, partial(out.store, results, old))
        if self.is_exclusive:
            out.store(current, Shuffle((results, old), (width, *range(width - 1))))
            write_body(out, self.before, [lanes])
        out.store(current, results)
        write_body(out, self.after, [lanes])

    def _prefixes(self, terms: Expr, when: Mask) -> tuple[Expr, Expr]:
        """What the terms up to each lane come to, and an integer that is negative if there is any.

        In each round, the upper half of every group of lanes takes in the last lane of its lower half (Sklansky's
        scheme).
        """
        out, update, width = self.out, self.update, self.lanes
        flag = _FLAGS[update.scalar.dtype.size]
        found = build.where(when.vector(), build.const(-1, flag, width), build.const(0, flag, width))
        nothing = neutral(update.operation or "add", update.scalar, width)
        if update.operation in ("keep_min", "keep_max"):  # they are associative once no term is NaN
            terms = build.op(update.operation, nothing, terms)
        is_idempotent = update.operation not in ("add", "mul", "xor")
        for half in (1 << power for power in range(width.bit_length() - 1)):
            terms, found = out.bind("terms", terms), out.bind("found", found)
            idle = 0 if is_idempotent else width
            picks = tuple(lane // half * half - 1 if lane & half else idle + lane for lane in range(width))
            terms = self._joined(Shuffle((terms, nothing), picks), terms, found)
            found = found if update.operation else found | Shuffle((found,), picks)
        return out.bind("terms", terms), out.bind("found", found)

    def _joined(self, earlier: Expr, later: Expr, found: Expr) -> Expr:
        operation = self.update.operation
        return build.op(operation, earlier, later) if operation else build.where(build.lt(found, 0), later, earlier)


def _update(statement: Stmt) -> _Update:
    match statement:
        case If(condition, (Store(scalar, (), term),), ()):
            update = _Update(scalar, term, when=condition)
        case Store(scalar, (), Select(condition, then, other) | Op("where", (condition, then, other))):
            if Load(scalar) not in (then, other):
                raise Unvectorizable
            term, when = (then, condition) if other == Load(scalar) else (other, ~condition)
            update = _Update(scalar, term, when=when)
        case Store(scalar, (), Op(name, (running, term))) if name in REDUCTIONS and running == Load(scalar):
            update = _Update(scalar, term, name)
        case Store(scalar, (), Op(name, (term, running))) if name in REDUCTIONS and running == Load(scalar):
            if name.startswith("keep"):
                raise Unvectorizable
            update = _Update(scalar, term, name)
        case _:
            raise Unvectorizable
    if update.scalar in buffers_read((update.term, update.when)):
        raise Unvectorizable
    return update
