"""Casts between element types. None gives poison, and none needs a compiler's support library."""

from functools import partial

from polyc.backend.target import architecture
from polyc.backend.writer import LIKELY, Value, type_name
from polyc.ir import BOOL, DType

_F32, _F64, _U32 = DType.FLOAT32, DType.FLOAT64, DType.UINT32


def cast(value: Value, dtype: DType) -> Value:
    source = value.dtype
    if source is dtype:
        return value
    if source.is_storage_only:
        return cast(_from_float16(value) if source is DType.FLOAT16 else _from_bfloat16(value), dtype)
    if dtype is DType.FLOAT16:
        return _to_float16(_round_to_odd(value) if source is _F64 else cast(value, _F32))
    if dtype is DType.BFLOAT16:
        return _to_bfloat16(cast(value, _F32))
    if dtype is BOOL:
        return value.ne(0)
    if source.is_float and dtype.is_float:
        return value.convert("fpext" if dtype is _F64 else "fptrunc", dtype)
    if not (source.is_float or dtype.is_float):
        return value.resize(dtype)
    if DType.INT64 in (source, dtype) and _converts_int64_lane_by_lane(value):
        fits = abs(value) < 2.0**31 if source.is_float else (value + (1 << 31)).compare("ult", 1 << 32)
        narrow = partial(_through_int32, value, dtype)
        return value.writer.either(fits.all(), narrow, partial(_between_kinds, value, dtype), LIKELY)
    return _between_kinds(value, dtype)


def _between_kinds(value: Value, dtype: DType) -> Value:
    """From a float to an integer, or back."""
    if dtype.is_float:
        return value.convert("sitofp" if value.dtype.is_signed else "uitofp", dtype)
    wide = dtype if dtype.bits >= 32 else DType.INT32
    converted = value.convert("fptosi" if wide.is_signed else "fptoui", wide)
    return converted.derive(f"freeze {converted}").resize(dtype)


def _through_int32(value: Value, dtype: DType) -> Value:
    return cast(cast(value, DType.INT32), dtype)


def _converts_int64_lane_by_lane(value: Value) -> bool:
    """Before AVX-512, x86 converts whole vectors only to and from 32-bit integers."""
    features = value.writer.machine.features
    return value.lanes >= 4 and "avx" in features and "avx512dq" not in features


def _from_bfloat16(value: Value) -> Value:
    return (value.view(DType.UINT16).resize(_U32) << 16).view(_F32)


def _to_bfloat16(value: Value) -> Value:
    bits = value.view(_U32)
    nearest_even = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
    return value.is_nan().choose((bits >> 16) | 0x40, nearest_even).resize(DType.UINT16).view(DType.BFLOAT16)


def _round_to_odd(value: Value) -> Value:
    """A float32 that rounds to float16 as the float64 would: the bits cut off survive as a sticky last bit."""
    bits, cut = value.bits(), (1 << 29) - 1
    return ((bits | ((bits & cut) + cut)) & ~cut).view(_F64).convert("fptrunc", _F32)


def _converts_float16(value: Value) -> bool:
    machine = value.writer.machine
    return "f16c" in machine.features or architecture(machine.triple) == "aarch64"


def _half_type(value: Value) -> str:
    return "half" if value.lanes == 1 else f"<{value.lanes} x half>"


def _from_float16(value: Value) -> Value:
    if _converts_float16(value):
        half = value.writer.assign(f"bitcast {value} to {_half_type(value)}")
        return value.derive(f"fpext {_half_type(value)} {half} to {type_name(_F32, value.lanes)}", _F32)
    bits = value.view(DType.UINT16).resize(_U32)
    magnitude = bits & 0x7FFF
    subnormal = (magnitude.convert("sitofp", _F32) * 2.0**-24).view(_U32)
    rebiased = (magnitude << 13) + (magnitude >= 0x7C00).choose(bits.like(224 << 23), 112 << 23)
    return ((magnitude < 0x400).choose(subnormal, rebiased) | ((bits & 0x8000) << 16)).view(_F32)


def _to_float16(value: Value) -> Value:
    if _converts_float16(value):
        half = value.writer.assign(f"fptrunc {value} to {_half_type(value)}")
        target = type_name(DType.FLOAT16, value.lanes)
        return value.derive(f"bitcast {_half_type(value)} {half} to {target}", DType.FLOAT16)
    magnitude = abs(value)
    bits = magnitude.view(_U32)
    # One ulp of 0.5 is 2^-24, the spacing of float16's subnormals, so this sum rounds to one of them.
    subnormal = (magnitude + 0.5).view(_U32) - 0x3F000000
    normal = ((bits + ((bits >> 13) & 1) + (0xFFF - (112 << 23))) >> 13).at_most(0x7C00)
    unsigned = value.is_nan().choose(0x7E00, (magnitude < 2.0**-14).choose(subnormal, normal))
    return (unsigned | ((value.view(_U32) >> 16) & 0x8000)).resize(DType.UINT16).view(DType.FLOAT16)
