"""Loads and stores, with the instructions that suit each pattern of lanes on each target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from polyc.backend.instructions.lanes import shuffle
from polyc.backend.writer import SIGNED, Value, Writer, mangled, type_name
from polyc.ir import BOOL, INDEX, DType

#: Up to this constant step, loading whole vectors and shuffling beats loading lane by lane.
_WIDEST_SHUFFLED_STEP = 4

#: So it does for narrow elements up to this many bytes apart, of which one shuffle of 16 bytes picks several.
_WIDEST_SHUFFLED_BYTES, _SHUFFLE_BYTES = 8, 16

_AVX_BYTES = 32


@dataclass(frozen=True)
class Pointer:
    """An address in a buffer. `tag` is the metadata that tells LLVM which other accesses it may overlap."""

    writer: Writer
    name: str
    dtype: DType
    tag: str

    def __str__(self) -> str:
        return f"ptr {self.name}"

    @property
    def stored(self) -> DType:
        """The type in memory, where a bool is a byte."""
        return DType.UINT8 if self.dtype is BOOL else self.dtype

    def __add__(self, elements: Value | int) -> Pointer:
        # Not `inbounds`: masked lanes, prefetches and partial sums of an offset may all lie outside the buffer.
        offset = elements if isinstance(elements, Value) else self.writer.constant(elements)
        if offset.known == 0:
            return self
        return replace(self, name=self.writer.assign(f"getelementptr {type_name(self.stored)}, {self}, {offset}"))

    def load(self, lanes: int = 1) -> Value:
        instruction = f"load {type_name(self.stored, lanes)}, {self}, align 1, {self.tag}"
        return self.from_memory(self.writer.value(instruction, self.stored, lanes))

    def store(self, value: Value) -> None:
        self.writer.write(f"store {self.to_memory(value)}, {self}, align 1, {self.tag}")

    def from_memory(self, value: Value) -> Value:
        return value.ne(0) if self.dtype is BOOL else value

    def to_memory(self, value: Value) -> Value:
        return value.resize(self.stored) if self.dtype is BOOL else value

    def only_if(self, condition: Value, dummy: str) -> Pointer:
        """This address if the condition holds, and otherwise `dummy`. It masks an access without a branch."""
        return replace(self, name=self.writer.assign(f"select {condition}, {self}, ptr {dummy}"))


@dataclass(frozen=True)
class Mask:
    """`known` lists the lanes, if they are constant."""

    value: Value
    known: list[int] | None = None

    def reversed(self) -> Mask:
        return Mask(_reversed(self.value), self.known and self.known[::-1])

    def runs(self) -> list[range]:
        """The stretches of lanes that are known to be on."""
        known = self.known or []
        groups = (list(lanes) for on, lanes in groupby(range(len(known)), known.__getitem__) if on)
        return [range(lanes[0], lanes[-1] + 1) for lanes in groups]


def load_vector(pointer: Pointer, step: Value, lanes: int, mask: Mask | None) -> Value:
    """The meaning of `VectorLoad`."""
    stride = int(step.known) if step.lanes == 1 and step.known is not None else None
    if lanes == 1:
        return _gather(pointer, step, lanes, mask)
    if stride == 1:
        return _load_masked(pointer, lanes, mask) if mask else pointer.load(lanes)
    if stride == -1:
        return _reversed(load_vector(pointer + (1 - lanes), step.like(1), lanes, mask and mask.reversed()))
    if stride == 0 and mask:
        element = pointer.only_if(mask.value.any(), _zeros(pointer.writer)).load()
        return mask.value.choose(element.broadcast(lanes), 0)
    if stride == 0:
        return pointer.load().broadcast(lanes)
    if stride is not None and _shuffles_pay(abs(stride), lanes, pointer.dtype):
        if mask:
            return pointer.writer.either(
                mask.value.all(),
                lambda: _load_and_shuffle(pointer, [stride * lane for lane in range(lanes)]),
                lambda: _gather(pointer, step, lanes, mask),
            )
        return _load_and_shuffle(pointer, [stride * lane for lane in range(lanes)])
    return _gather(pointer, step, lanes, mask)


def load_nearby(pointer: Pointer, offsets: Sequence[int]) -> Value:
    """The elements at constant offsets. Byte shuffles stay within 16 bytes, so each such part is put together alone."""
    half, is_odd = divmod(len(offsets), 2)
    if len(offsets) * pointer.dtype.size <= _SHUFFLE_BYTES or pointer.dtype.size >= 4 or is_odd:
        return _load_and_shuffle(pointer, offsets)
    return load_nearby(pointer, offsets[:half]).shuffle(range(2 * half), load_nearby(pointer, offsets[half:]))


def gather_words(pointer: Pointer, offsets: Value, lanes: int, mask: Mask | None) -> Value:
    """Consecutive elements at each of the offsets, `lanes` in all, with one load for each offset."""
    word, writer = SIGNED[lanes // offsets.lanes * pointer.stored.bits], pointer.writer
    pointers = [replace(each, dtype=word) for each in _lane_pointers(pointer, offsets, offsets.lanes)]
    words = _load_each(pointers, mask)
    bits = f"bitcast {words} to {type_name(pointer.stored, lanes)}"
    return pointer.from_memory(writer.value(bits, pointer.stored, lanes))


def store_vector(pointer: Pointer, step: Value, value: Value, mask: Mask | None) -> None:
    """The meaning of `VectorStore`."""
    stride = step.known if step.lanes == 1 and value.lanes > 1 else None
    if stride == -1:
        store_vector(pointer + (1 - value.lanes), step.like(1), _reversed(value), mask and mask.reversed())
    elif stride != 1:
        _scatter(pointer, step, value, mask)
    elif mask:
        _store_masked(pointer, value, mask)
    else:
        pointer.store(value)


def without_masked_store(pointer: Pointer, value: Value) -> Value:
    """A blend that is about to be stored, fenced off. LLVM would make it a masked store, which is slow under AVX."""
    if value.lanes == 1 or _has_mask_registers(pointer) or not _has_masked_moves(pointer):
        return value
    return fenced(value)


def fenced(value: Value) -> Value:
    """The same lanes of four or eight bytes, of which LLVM then knows nothing. It takes no instruction."""
    floats = DType.FLOAT32 if value.dtype.size == 4 else DType.FLOAT64
    hidden = (value if value.dtype is floats else value.view(floats)).apply("arithmetic.fence")
    return hidden if value.dtype is floats else hidden.view(value.dtype)


def _reversed(value: Value) -> Value:
    return value.shuffle(range(value.lanes)[::-1])


def _has_mask_registers(pointer: Pointer) -> bool:
    return "avx512bw" in pointer.writer.machine.features


def _has_masked_moves(pointer: Pointer) -> bool:
    return _has_mask_registers(pointer) or ("avx" in pointer.writer.machine.features and pointer.dtype.size >= 4)


def _zeros(writer: Writer) -> str:
    writer.declarations["zeros"] = "@zeros = private unnamed_addr constant i64 0"
    return "@zeros"


def _masked_read(pointer: Pointer, intrinsic: str, address: str, mask: Mask) -> Value:
    zero = pointer.writer.constant(0, pointer.stored, mask.value.lanes)
    call = pointer.writer.call(zero.type, intrinsic, (address, mask.value, zero))
    return pointer.from_memory(zero.derive(f"{call}, {pointer.tag}"))


def _load_masked(pointer: Pointer, lanes: int, mask: Mask) -> Value:
    writer = pointer.writer
    is_narrower_vector = [len(run).bit_count() for run in mask.runs()] == [1]
    if _has_masked_moves(pointer) and not is_narrower_vector:
        if not mask.known and not _has_mask_registers(pointer) and lanes * pointer.dtype.size > _AVX_BYTES:
            # LLVM splits this load. If it only then finds that a part has no lane on, it may load all of that part.
            signs = mask.value.convert("sext", SIGNED[pointer.dtype.bits])
            mask = Mask(fenced(signs) < 0)
        return _masked_read(pointer, f"llvm.masked.load.{mangled(pointer.stored, lanes)}.p0", str(pointer), mask)
    if mask.known:
        pieces = [(pointer + run.start).load(len(run)) for run in mask.runs()]
        picks = [lanes + sum(mask.known[:lane]) if on else lane for lane, on in enumerate(mask.known)]
        return shuffle([writer.constant(0, pointer.dtype, lanes), *pieces], picks)
    return writer.either(
        mask.value.all(), lambda: pointer.load(lanes), lambda: _gather(pointer, writer.constant(1), lanes, mask)
    )


def _store_masked(pointer: Pointer, value: Value, mask: Mask) -> None:
    writer = pointer.writer

    def store_some() -> None:
        if not _has_masked_moves(pointer):
            return _scatter(pointer, writer.constant(1), value, mask)
        intrinsic = f"llvm.masked.store.{mangled(pointer.stored, value.lanes)}.p0"
        call = writer.call("void", intrinsic, (pointer.to_memory(value), str(pointer), mask.value))
        writer.write(f"{call}, {pointer.tag}")

    if _has_mask_registers(pointer):
        store_some()
    elif mask.known:
        for run in mask.runs():
            (pointer + run.start).store(value.shuffle(run))
    else:
        # AVX's masked store takes a dozen cycles on AMD's cores, and NEON has none.
        writer.either(mask.value.all(), lambda: pointer.store(value), store_some)


def _shuffles_pay(stride: int, lanes: int, dtype: DType) -> bool:
    is_close = lanes >= 4 and stride * dtype.size <= _WIDEST_SHUFFLED_BYTES
    return is_close or stride <= min(_WIDEST_SHUFFLED_STEP, lanes // 2)


def _load_and_shuffle(pointer: Pointer, offsets: Sequence[int]) -> Value:
    """Cover the span with whole vectors. The last overlaps the one before, so nothing past the last lane is read."""
    lowest, span = min(offsets), max(offsets) - min(offsets) + 1
    width = max(min(len(offsets), span), min(_SHUFFLE_BYTES // pointer.dtype.size, 1 << span.bit_length() - 1))
    starts = [min(start, span - width) for start in range(0, span, width)]
    positions = [offset - lowest for offset in offsets]
    picks = [position // width * width + position - starts[position // width] for position in positions]
    return shuffle([(pointer + (lowest + start)).load(width) for start in starts], picks)


def _lane_pointers(pointer: Pointer, step: Value, lanes: int) -> list[Pointer]:
    if step.lanes > 1:
        return [pointer + step.lane(lane).resize(INDEX) for lane in range(lanes)]
    pointers = [pointer]
    while len(pointers) < lanes:
        pointers.append(pointers[-1] + step)
    return pointers


def _gather(pointer: Pointer, step: Value, lanes: int, mask: Mask | None) -> Value:
    writer, features = pointer.writer, pointer.writer.machine.features
    # A gather instruction is no faster than scalar loads on most cores, unless it also saves testing each lane.
    if mask and not mask.known and lanes >= 4 and pointer.dtype.size >= 4 and "avx512f" in features:
        offsets = step if step.lanes > 1 else step.broadcast(lanes) * writer.constants(range(lanes), INDEX)
        addresses = writer.assign(f"getelementptr {type_name(pointer.stored)}, {pointer}, {offsets.resize(INDEX)}")
        intrinsic = f"llvm.masked.gather.{mangled(pointer.stored, lanes)}.v{lanes}p0"
        return _masked_read(pointer, intrinsic, f"<{lanes} x ptr> {addresses}", mask)
    return pointer.from_memory(_load_each(_lane_pointers(replace(pointer, dtype=pointer.stored), step, lanes), mask))


def _load_each(pointers: list[Pointer], mask: Mask | None) -> Value:
    writer = pointers[0].writer
    if mask:
        pointers = [each.only_if(mask.value.lane(lane), _zeros(writer)) for lane, each in enumerate(pointers)]
    return writer.vector([each.load() for each in pointers])


def _scatter(pointer: Pointer, step: Value, value: Value, mask: Mask | None) -> None:
    pointers = _lane_pointers(replace(pointer, dtype=pointer.stored), step, value.lanes)
    if mask:
        sink = pointer.writer.assign_on_entry("alloca i64")
        pointers = [each.only_if(mask.value.lane(lane), sink) for lane, each in enumerate(pointers)]
    value = pointer.to_memory(value)
    for lane, each in enumerate(pointers):
        each.store(value.lane(lane))
