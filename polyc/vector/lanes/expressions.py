"""Scalar expressions, evaluated for several iterations at once.

A value is kept in the cheapest form that describes it: a scalar if it is the same in all lanes, a `Ramp` if it is an
index that grows evenly, a `Mask` if it is a condition on such indices, and a vector only otherwise.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from math import gcd

from polyc.ir import (
    BOOL,
    INDEX,
    Buffer,
    Const,
    DType,
    Expr,
    Guard,
    Iota,
    Load,
    Op,
    Select,
    Shuffle,
    Var,
    VectorLoad,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import has_moderate_constants
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import find, free_vars, is_pure, substitute
from polyc.vector.analysis.effects import unconditional_loads
from polyc.vector.analysis.indices import constant, divisor_of, is_moderate, residue
from polyc.vector.analysis.references import Reference
from polyc.vector.emitter import Unvectorizable
from polyc.vector.lanes.borders import interior_load
from polyc.vector.lanes.masks import Mask, lanes_below, splat
from polyc.vector.lanes.words import Spans, from_pixels, from_words
from polyc.vector.scalar.conversions import converted_float, plain_conversion
from polyc.vector.scalar.subscripts import plain_subscript


@dataclass(frozen=True)
class Ramp:
    """The index `first + stride * l` in lane l."""

    first: Expr
    stride: Expr


Value = Expr | Ramp | Mask


@dataclass(frozen=True)
class VectorAddress:
    """Where the lanes of an access lie, as `VectorLoad` takes it. `distinct` says that no two of them meet."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    step: Expr
    distinct: bool

    @property
    def is_uniform(self) -> bool:
        return self.step == build.ZERO


def is_uniform(value: Value) -> bool:
    return isinstance(value, Expr) and value.lanes == 1


@dataclass(frozen=True, eq=False)
class Lanes:
    """The iterations in one vector, at some point of the loop's body."""

    mask: Mask
    values: Mapping[Var, Value]
    #: The place of this vector in its block.
    part: int = 0
    #: False if these lanes only repeat others to fill a tile. They may then read, but must not write.
    live: Expr = build.TRUE
    #: What stands for each buffer that is allocated inside the loop, and the mask in force where it was allocated.
    private: Mapping[Buffer, tuple[Buffer, Mask]] = field(default_factory=dict)
    #: Elements that the scalar code reads anyway, and in which lanes.
    touched: Mapping[Load, Mask] = field(default_factory=dict)
    #: For each block around this point, the register that says which lanes have not left it.
    inside: Mapping[str, Load] = field(default_factory=dict)
    #: The elements around some loads that exist in every active lane.
    spans: Spans = field(default_factory=dict)
    #: True for code that runs only after a quick test has failed, and is not worth more such tests.
    is_rare: bool = False
    _known: dict[Expr, Value] = field(default_factory=dict, init=False)

    @property
    def count(self) -> int:
        return self.mask.lanes

    @property
    def is_affine(self) -> bool:
        """Can any one lane be described by scalars, as `in_lane` does?"""
        has_registers = self.private or self.inside
        return self.mask.is_run and not has_registers and len(self.in_lane(build.ZERO)) == len(self.values)

    def in_lane(self, lane: Expr) -> dict[Var, Expr]:
        """The values in one lane of the variables that are uniform or ramps."""
        return {
            var: value.first + value.stride * lane if isinstance(value, Ramp) else value
            for var, value in self.values.items()
            if isinstance(value, Ramp) or isinstance(value, Expr) and value.lanes == 1
        }

    def binding(self, var: Var, value: Value) -> Lanes:
        return replace(self, values={**self.values, var: value})

    def owning(self, buffer: Buffer, copy: Buffer) -> Lanes:
        return replace(self, private={**self.private, buffer: (copy, self.mask)})

    def under(self, mask: Mask) -> Lanes:
        return replace(self, mask=mask)

    def touching(self, loads: Iterable[Load | VectorLoad]) -> Lanes:
        fixed = (load for load in loads if isinstance(load, Load) and all(map(is_pure, load.indices)))
        return replace(self, touched={**dict.fromkeys(fixed, self.mask), **self.touched})

    def value(self, expr: Expr) -> Value:
        if expr not in self._known:
            self._known[expr] = self._evaluate(expr)
        return self._known[expr]

    def vector(self, expr: Expr) -> Expr:
        return self.spread(self.value(expr))

    def condition(self, expr: Expr) -> Mask:
        value = self.value(expr)
        assert not isinstance(value, Ramp)
        return Mask.of(value, self.count)

    def spread(self, value: Value, dtype: DType = INDEX) -> Expr:
        """`value` as a vector. A ramp is computed in the integer type `dtype`."""
        if isinstance(value, Mask):
            return value.vector()
        if not isinstance(value, Ramp):
            return splat(value, self.count)
        first, stride = (splat(build.cast(part, dtype), self.count) for part in (value.first, value.stride))
        steps = Iota(self.count, dtype)
        return first + (steps if value.stride == build.ONE else steps * stride)

    def is_gather(self, load: Load) -> bool:
        return any(isinstance(position, Expr) and position.lanes > 1 for position in map(self.value, load.indices))

    def address(self, target: Load) -> VectorAddress:
        buffer, positions = target.buffer, [self.value(index) for index in target.indices]
        if buffer in self.private:
            buffer = self.private[buffer][0]
            positions.append(Ramp(build.ZERO, build.ONE))
        indices: list[Expr] = []
        step: Expr = build.ZERO
        scattered: list[Expr] = []
        for index, position, stride in zip((*target.indices, build.ZERO), positions, build.strides(buffer)):
            assert not isinstance(position, Mask)
            if isinstance(position, Ramp):
                indices.append(position.first)
                step += position.stride * stride
            elif position.lanes == 1:
                indices.append(position)
            else:
                # The constant stays out of the lanes, so that neighbouring gathers share their offsets.
                shift = linear(index).constant if has_moderate_constants(index) else 0
                position = self.vector(index - shift) if shift else position
                indices.append(Const(shift))
                scattered.append(position if stride == build.ONE else position * splat(stride, self.count))
        if scattered and (address := self._even_address(target)):
            return address
        if scattered:
            even = [] if step == build.ZERO else [self.spread(Ramp(build.ZERO, step))]
            step = sum(scattered[1:] + even, scattered[0])
        distinct = step != build.ZERO and any(isinstance(p, Ramp) and isinstance(p.stride, Const) for p in positions)
        return VectorAddress(buffer, tuple(indices), step, distinct)

    def _even_address(self, target: Load) -> VectorAddress | None:
        """Subscripts may jump about while their offset grows evenly, as in `A[x // 3, x - 3 * (x // 3)]`."""
        first = self.in_lane(build.ZERO)
        is_known = all(var in first or var not in self.values for var in free_vars(target.indices))
        if target.buffer in self.private or not is_known or not all(map(is_pure, target.indices)):
            return None
        offset = self.value(Reference.of(target).offset.expr())
        if not isinstance(offset, Ramp) or not isinstance(offset.stride, Const):
            return self._nearby_address(target)
        return VectorAddress(target.buffer, substitute(target.indices, first), offset.stride, True)

    def _nearby_address(self, target: Load) -> VectorAddress | None:
        """Lanes that share a few neighbouring elements in a fixed pattern, as in `x[j // 2]`."""
        offset, first = build.offset(target.buffer, target.indices), self.in_lane(build.ZERO)
        start = substitute(offset, first)
        gaps = (constant(substitute(offset, self.in_lane(Const(lane))) - start) for lane in range(self.count))
        picks = tuple(takewhile(lambda gap: gap is not None and 0 <= gap < self.count, gaps))
        if len(picks) < self.count or self.count == 1:
            return None
        step = Shuffle((Iota(self.count),), tuple(pick or 0 for pick in picks))
        return VectorAddress(target.buffer, substitute(target.indices, first), step, False)

    def _evaluate(self, expr: Expr) -> Value:
        match expr:
            case Const():
                return expr
            case Var():
                return self.values.get(expr, expr)
            case Load():
                return self._load(expr)
            case Op():
                return self._operation(expr)
            case Select():
                return self._select(expr)
            case Guard():
                return self._guard(expr)
        raise Unvectorizable

    def _load(self, load: Load) -> Value:
        if load.buffer in self.private and not load.indices:
            return Load(self.private[load.buffer][0])
        address, mask = self.address(load), self.touched.get(load, self.mask)
        if address.is_uniform:
            return build.select(mask.any(), Load(address.buffer, address.indices), build.const(0, load.dtype))
        operand = None if mask.nonempty and self._is_padded(load) else mask.operand()
        vector = VectorLoad(address.buffer, address.indices, address.step, self.count, operand)
        if address.step.lanes > 1:
            interior, conditions = interior_load(load, lambda expr: not is_uniform(self.value(expr)))
            if conditions and self.address(interior).step.lanes == 1 and mask is self.mask:
                return build.select(build.all_of(map(self.holds, conditions)), self.vector(interior), vector)
        span = self.spans.get(load) if load.buffer not in self.private and mask is self.mask else None
        if span and address.step.lanes > 1:
            return from_words(vector, span)
        return from_pixels(vector, span) if span and operand is None and address.step == Const(len(span)) else vector

    def _is_padded(self, load: Load) -> bool:
        """Do all lanes lie in one row of a panel, `buffer[..., j % width]`, so that all are in bounds if one is?"""
        *outer, last = load.indices
        width, extent = divisor_of(last, "mod"), constant(load.buffer.shape[-1])
        return (
            bool(width and extent and width <= extent)
            and not isinstance(load.buffer, HeapBuffer)
            and isinstance(self.value(last), Ramp)
            and all(is_uniform(self.value(index)) and is_pure(index) for index in outer)
        )

    def _select(self, select: Select) -> Value:
        condition = self.value(select.condition)
        if isinstance(condition, Expr) and condition.lanes == 1:
            then, otherwise = self.value(select.then), self.value(select.otherwise)
            if isinstance(then, Ramp) and isinstance(otherwise, Ramp) and then.stride == otherwise.stride:
                return Ramp(build.select(condition, then.first, otherwise.first), then.stride)
            if isinstance(then, Expr) and isinstance(otherwise, Expr) and then.lanes == otherwise.lanes:
                return build.select(condition, then, otherwise)
            return build.select(condition, self.spread(then), self.spread(otherwise))
        chosen, inside = self.condition(select.condition), self.touching(unconditional_loads(select))
        return chosen.blend(
            inside.under(self.mask & chosen).vector(select.then),
            inside.under(self.mask & ~chosen).vector(select.otherwise),
        )

    def holds(self, condition: Expr) -> Expr:
        """Whether `condition` is true in every active lane."""
        value = self.value(condition)
        if isinstance(value, Expr) and value.lanes == 1:
            return value | ~self.mask.any()
        true = self.condition(condition)
        return true.all() if self.mask.is_full else ~(self.mask & ~true).any()

    def _guard(self, guard: Guard) -> Value:
        if not self.is_rare and (converted := self._conversion(guard)):
            return converted
        safe, value = self.holds(guard.condition), self.value(guard.value)
        if isinstance(value, Ramp) and is_pure(value.stride):
            return Ramp(build.guard(safe, value.first, guard.fault), value.stride)
        checked = build.guard(safe, value if isinstance(value, Expr) else self.spread(value), guard.fault)
        if checked.lanes > 1 and (plain := plain_subscript(guard)):
            position, is_plain = plain
            return build.select(self.holds(is_plain), self.vector(position), checked)
        return checked

    def _conversion(self, guard: Guard) -> Expr | None:
        """One test of a float stands for all the checks of its conversion. They run only if it fails."""
        source = converted_float(guard)
        if source is None or is_uniform(self.value(source)):
            return None
        number = Var("%number", source.dtype)
        checked = substitute(guard, {source: number})
        if len(find(checked, Guard)) < 2 or not (plain := plain_conversion(checked, number)):
            return None
        lanes = replace(self.binding(number, self.value(source)), is_rare=True)
        return build.select(lanes.holds(plain[1]), lanes.vector(plain[0]), lanes.vector(checked))

    def _operation(self, op: Op) -> Value:
        values = [self.value(arg) for arg in op.args]
        if all(map(is_uniform, values)):
            return _rebuild(op, [value for value in values if isinstance(value, Expr)])
        cheap = self._on_ramps(op, values) if op.args[0].dtype is INDEX else self._on_masks(op, values)
        return cheap or _rebuild(op, [self.spread(value) for value in values])

    def _on_masks(self, op: Op, values: list[Value]) -> Value | None:
        if op.dtype is not BOOL or not any(isinstance(value, Mask) for value in values):
            return None
        if op.name == "and":
            return self.condition(op.args[0]) & self.condition(op.args[1])
        return ~self.condition(op.args[0]) if op.name == "not" else None

    def _on_ramps(self, op: Op, values: list[Value]) -> Value | None:
        if any(isinstance(value, Expr) and value.lanes > 1 for value in values):
            return None
        ramps = [Ramp(value, build.ZERO) if isinstance(value, Expr) else value for value in values]
        a, b = ramps[0], ramps[-1]
        assert isinstance(a, Ramp) and isinstance(b, Ramp)
        if op.name in ("add", "sub", "neg"):
            pairs = ((a.first, b.first), (a.stride, b.stride))
            return _ramp(*(build.op(op.name, *pair[: len(ramps)]) for pair in pairs))
        if op.name == "mul" and build.ZERO in (a.stride, b.stride):
            return _ramp(a.first * b.first, a.first * b.stride + a.stride * b.first)
        if op.name == "cast":
            return self._cast(a, op.dtype)
        if not all(_cannot_wrap(ramp) for ramp in (a, b) if ramp.stride != build.ZERO):
            return None
        if op.name in ("min", "max") and a.stride == b.stride:
            return Ramp(build.op(op.name, a.first, b.first), a.stride)
        if op.name in ("lt", "le", "eq", "ne"):
            return self._compare(op.name, a, b)
        divisor = divisor_of(op, "floordiv") or divisor_of(op, "mod")
        return self._divide(op.name, a, divisor) if divisor else None

    def _cast(self, ramp: Ramp, dtype: DType) -> Expr | None:
        if dtype.is_integer:
            return self.spread(ramp, dtype)
        if not dtype.is_float or not _cannot_wrap(ramp):
            return None
        # Most vector units convert only 32-bit integers to floats.
        small = build.lt(-(1 << 30), ramp.first) & build.lt(ramp.first, 1 << 30)
        return build.select(small, *(build.cast(self.spread(ramp, width), dtype) for width in (DType.INT32, INDEX)))

    def _compare(self, name: str, a: Ramp, b: Ramp) -> Value:
        slope = constant(a.stride - b.stride)
        assert slope is not None
        if not slope:
            return build.op(name, a.first, b.first)
        if name in ("eq", "ne"):
            both = Mask.of(self._ordered(True, a, b), self.count) & Mask.of(self._ordered(True, b, a), self.count)
            return both if name == "eq" else ~both
        return self._ordered(name == "le", a, b)

    def _ordered(self, or_equal: bool, a: Ramp, b: Ramp) -> Mask:
        slope = constant(a.stride - b.stride)
        assert slope
        if slope < 0:
            return ~self._ordered(not or_equal, b, a)
        # The offset for `or_equal` goes on a side that is a ramp, since the other may be any integer at all.
        if a.stride != build.ZERO:
            count = lanes_below(a.first - int(or_equal), b.first, self.count, slope)
        else:
            last = b.first + int(or_equal) - slope * (self.count - 1)
            count = self.count - lanes_below(last, build.minimum(a.first, b.first + 1) + 1, self.count, slope)
        return Mask.run(self.count, build.ZERO, count)

    def _divide(self, name: str, ramp: Ramp, divisor: int) -> Value | None:
        stride = constant(ramp.stride)
        assert stride is not None
        if stride % divisor == 0:
            return Ramp(ramp.first // divisor, Const(stride // divisor)) if name == "floordiv" else ramp.first % divisor
        # The quotient is the same in all lanes if they lie between neighbouring multiples of a factor of the divisor.
        for factor in (divisor, gcd(divisor, *linear(ramp.first).terms.values()), gcd(divisor, self.count)):
            offset = residue(ramp.first, factor)
            if offset is not None and 0 <= offset + stride * (self.count - 1) < factor:
                return ramp.first // divisor if name == "floordiv" else Ramp(ramp.first % divisor, ramp.stride)
        return None


def _ramp(first: Expr, stride: Expr) -> Value:
    return first if stride == build.ZERO else Ramp(first, stride)


def _cannot_wrap(ramp: Ramp) -> bool:
    """Is the stride a small constant, and does no lane wrap?"""
    stride = constant(ramp.stride)
    return stride is not None and abs(stride) < 1 << 20 and is_moderate(ramp.first)


def _rebuild(op: Op, args: list[Expr]) -> Expr:
    if op.name == "bitcast":
        return Op(op.name, tuple(args), op.dtype, args[0].lanes)
    return build.cast(args[0], op.dtype) if op.name == "cast" else build.op(op.name, *args)
