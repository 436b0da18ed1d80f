"""One scalar store, made by the lanes of several vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby

from polyc.ir import Buffer, Const, Expr, Load, Reduce, Shuffle, Store, VectorLoad, VectorStore, build
from polyc.ir.analysis.flags import flag_test
from polyc.ir.operations import identity
from polyc.ir.traversal import substitute
from polyc.vector.analysis.effects import element
from polyc.vector.emitter import Emitter
from polyc.vector.lanes.expressions import Lanes, VectorAddress
from polyc.vector.lanes.masks import Mask, splat


def combine(reduction: str, values: Sequence[Expr]) -> Expr:
    return reduce(partial(build.op, reduction), values)


def neutral(reduction: str, like: Buffer, lanes: int = 1) -> Const:
    return build.const(identity(reduction, like.dtype), like.dtype, lanes)


def write_store(out: Emitter, store: Store, gang: Sequence[Lanes]) -> None:
    """Write the store for each vector of the gang, in the form that its address allows.

    y[j] = x[j]           =>   y[j:j+4] = x[j:j+4]
    s += x[j]                  s += sum(x[j:j+4])
    y[index[j]] += x[j]        t = x[j:j+4]; y[index[j + l]] += t[l] for each lane l in turn
    """
    if store.buffer in gang[0].private:
        for lanes in gang:
            _write_private(out, store, lanes)
        return
    for live, row in groupby(gang, lambda lanes: lanes.live):
        out.branch(live, partial(_write_shared, out, store, list(row)))


def is_blended(out: Emitter, store: Store, lanes: Lanes) -> bool:
    """Will inactive lanes simply keep their old value, so that no masked store is needed?"""
    if store.buffer in out.partials or store.buffer in lanes.private and not store.indices:
        return True
    # The scalar code reads this element in every lane, so no other thread is writing it.
    read = lanes.touched.get(element(store))
    if read is None or not read.is_full or out.has_cheap_masked_stores:
        return False
    return lanes.address(element(store)).step in (Const(1), Const(-1))


def _write_private(out: Emitter, store: Store, lanes: Lanes) -> None:
    copy, scope = lanes.private[store.buffer]
    value = lanes.vector(store.value)
    if store.indices:
        _write_vector(out, lanes.address(element(store)), value, lanes.mask)
    else:
        # Lanes that were inactive when the variable was made never read it.
        out.store(Load(copy), value if lanes.mask == scope else lanes.mask.blend(value, Load(copy)))


def _write_shared(out: Emitter, store: Store, gang: Sequence[Lanes]) -> None:
    if store.buffer in out.partials and (test := flag_test(store)):
        is_raised = build.any_of((lanes.mask & lanes.condition(test)).any() for lanes in gang)
        out.store(element(store), element(store) | build.cast(is_raised, store.buffer.dtype))
        return
    if store.buffer in out.partials:
        for lanes in gang:
            _accumulate(out, store, lanes)
        return
    for address, group in groupby(gang, lambda lanes: lanes.address(element(store))):
        if store.reduction and address.is_uniform:
            _reduce_across(out, store, address, list(group))
            continue
        for lanes in group:
            if store.reduction and not address.distinct:
                out.emit(*out.collect(partial(_reduce_lane_by_lane, out, store, address, lanes)))
            else:
                _assign(out, store, address, lanes)


def _assign(out: Emitter, store: Store, address: VectorAddress, lanes: Lanes) -> None:
    value = lanes.value(store.value)
    if address.is_uniform and isinstance(value, Expr) and value.lanes == 1:
        out.branch(lanes.mask.any(), lambda: out.store(Load(address.buffer, address.indices), value))
    elif not lanes.mask.is_full and is_blended(out, store, lanes):
        old = VectorLoad(address.buffer, address.indices, address.step, lanes.count)
        _write_vector(out, address, lanes.mask.blend(lanes.spread(value), old), Mask.full(lanes.count))
    else:
        _write_vector(out, address, lanes.spread(value), lanes.mask)


def _write_vector(out: Emitter, address: VectorAddress, value: Expr, mask: Mask) -> None:
    active = mask.known_run
    if active and active.start == 0 and not mask.is_full and address.step.lanes == 1:
        narrow = Shuffle((value,), tuple(active))
        if len(active) == 1:
            out.store(Load(address.buffer, address.indices), narrow)
        else:
            out.emit(VectorStore(address.buffer, address.indices, address.step, narrow, None, out.location))
    else:
        out.emit(VectorStore(address.buffer, address.indices, address.step, value, mask.operand(), out.location))


def _accumulate(out: Emitter, store: Store, lanes: Lanes) -> None:
    """Each lane folds its terms into a partial result of its own."""
    helpers, key = out.partials[store.buffer], (lanes.count, lanes.part)
    if key not in helpers:
        helpers[key] = Buffer(out.name(store.buffer.name), store.buffer.dtype, lanes=lanes.count)
    value = lanes.owning(store.buffer, helpers[key]).vector(store.value)
    out.store(Load(helpers[key]), lanes.mask.blend(value, Load(helpers[key])))


def _terms(store: Store, lanes: Lanes) -> Expr:
    """What each lane folds into the element."""
    assert store.reduction
    nothing = neutral(store.reduction, store.buffer)
    terms = lanes.vector(substitute(store.value, {element(store): nothing}))
    return lanes.mask.blend(terms, splat(nothing, lanes.count))


def _reduce_across(out: Emitter, store: Store, address: VectorAddress, gang: Sequence[Lanes]) -> None:
    assert store.reduction
    target = Load(address.buffer, address.indices)
    total = Reduce(store.reduction, combine(store.reduction, [_terms(store, lanes) for lanes in gang]))
    value = build.op(store.reduction, target, total)
    out.branch(build.any_of(lanes.mask.any() for lanes in gang), lambda: out.store(target, value))


def _reduce_lane_by_lane(out: Emitter, store: Store, address: VectorAddress, lanes: Lanes) -> None:
    """Lanes may meet at one element, so they update memory in turn."""
    assert store.reduction
    terms = out.let("terms", _terms(store, lanes))
    positions = [out.let("position", lanes.vector(index)) for index in store.indices]
    active = out.bind("active", lanes.mask.vector())
    for lane in range(lanes.count):
        target = Load(address.buffer, tuple(Shuffle((position,), (lane,)) for position in positions))
        value = build.op(store.reduction, target, Shuffle((terms,), (lane,)))
        out.branch(build.TRUE if lanes.mask.is_full else Shuffle((active,), (lane,)), partial(out.store, target, value))
