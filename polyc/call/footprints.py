"""The arrays of a call and the memory that they cover, as expressions of the loop IR."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from polyc.frontend.interface import Path
from polyc.ir import Buffer, Expr, build


@dataclass(frozen=True)
class Footprint:
    """The bytes from `start` up to `stop`. With a `pitch`, only the first `width` in every `pitch` count."""

    start: Expr
    stop: Expr
    is_empty: Expr
    pitch: Expr | None = None
    width: Expr = build.ZERO

    def is_apart_from(self, other: Footprint) -> Expr:
        """True only if no byte is in both. Some footprints that interleave are apart, and not found to be."""
        apart = self.is_empty | other.is_empty | build.le(self.stop, other.start) | build.le(other.stop, self.start)
        if self.pitch is None or other.pitch is None:
            return apart
        # Two blocks of one matrix: their rows repeat at the same pitch, and never meet within it.
        distance = (other.start - self.start) % build.maximum(self.pitch, 1)
        interleave = build.le(self.width, distance) & build.le(distance + other.width, self.pitch)
        return apart | (build.eq(self.pitch, other.pitch) & interleave)


@dataclass(frozen=True, eq=False)
class PassedArray:
    """An array as the caller passed it. Each kind of caller has its own expressions for these, or knows them outright.

    `strides` count bytes. `buffer` is what the code takes the array for, if it uses it.
    """

    name: str
    path: Path
    buffer: Buffer | None
    is_written: bool
    itemsize: int
    #: Equal for two arrays only if they have the very same elements.
    identity: Expr
    address: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    #: May be false of an empty array too, so a condition may only use it as an excuse.
    is_empty: Expr
    in_c_order: Expr
    in_f_order: Expr = build.FALSE
    is_aligned: Expr = build.TRUE
    is_writable: Expr = build.TRUE
    #: The axis that counts rows, if the array may be a block of a larger one.
    row_axis: int | None = None

    @cached_property
    def is_contiguous(self) -> Expr:
        return self.in_c_order | self.in_f_order

    @cached_property
    def footprint(self) -> Footprint:
        if self.is_contiguous == build.TRUE:
            return Footprint(self.address, self.address + self.itemsize * build.product(self.shape), self.is_empty)
        low, high = self._offsets(without=None)
        if self.row_axis is None:
            return Footprint(self.address + low, self.address + high, self.is_empty)
        first, last = self._offsets(without=self.row_axis)
        pitch = build.op("abs", self.strides[self.row_axis])
        return Footprint(self.address + low, self.address + high, self.is_empty, pitch, last - first)

    def has_distinct_elements(self) -> Expr:
        """True if each axis strides past all the axes with smaller strides, so that no two elements share memory."""
        if self.is_contiguous == build.TRUE:
            return build.TRUE
        steps = [build.op("abs", stride) for stride in self.strides]
        axes = []
        for axis, step in enumerate(steps):
            reach: Expr = build.index(self.itemsize)
            for other, other_step in enumerate(steps):
                if other != axis:
                    reach += build.where(build.le(other_step, step), (self.shape[other] - 1) * other_step, 0)
            axes.append(build.le(self.shape[axis], 1) | build.le(reach, step))
        return self.is_contiguous | self.is_empty | build.all_of(axes)

    def _offsets(self, without: int | None) -> tuple[Expr, Expr]:
        """The least offset in bytes, and one past the greatest, over all axes but one."""
        reaches = [(self.shape[axis] - 1) * stride for axis, stride in enumerate(self.strides) if axis != without]
        low = sum((build.minimum(reach, 0) for reach in reaches), build.ZERO)
        return low, sum((build.maximum(reach, 0) for reach in reaches), build.index(self.itemsize))
