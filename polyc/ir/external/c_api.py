"""The functions of CPython and NumPy that compiled code calls, and where it finds the fields of their objects.

CPython moves fields between releases, so its objects are read through functions or at measured offsets. NumPy's
structures belong to its binary interface, whose version is checked, and they are tried on specimens before use.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API

_HEADER = object.__basicsize__
_NUMPY_ABI = 0x2000000

#: Positions in NumPy's table of C functions.
_NUMPY_API = {
    "PyArray_GetNDArrayCVersion": 0,
    "PyArray_Scalar": 60,
    "PyArray_NewFromDescr": 94,
    "PyArray_Empty": 184,
    "PyArray_SetBaseObject": 282,
    "_PyDataType_GetArrFuncs": 365,
}

#: Positions in a dtype's table of functions. Each is followed by a heap sort, and that by a stable sort.
_SORT, _ARGSORT = 33, 36

#: Bits of `ArrayFields.flags`.
C_ORDER, F_ORDER, ALIGNED, WRITABLE = 0x1, 0x2, 0x100, 0x400


class ArrayFields(ctypes.Structure):
    """The start of a PyArrayObject."""

    _fields_ = [
        ("header", ctypes.c_byte * _HEADER),
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int32),
    ]


_DATA_OFFSET = ArrayFields.data.offset
_word_at = ctypes.c_size_t.from_address


class DTypeFields(ctypes.Structure):
    """The start of a PyArray_Descr. `code` has the kind, the character, the byte order, a spare byte and the number."""

    _fields_ = [("header", ctypes.c_byte * _HEADER), ("scalar_type", ctypes.c_void_p), ("code", ctypes.c_int64)]


#: Leaves out the spare byte.
DTYPE_CODE_MASK = ~(0xFF << 24)


def dtype_code(dtype: np.dtype) -> int:
    """What `DTypeFields.code` holds under the mask."""
    return int.from_bytes(f"{dtype.kind}{dtype.char}{dtype.byteorder}".encode(), "little") | dtype.num << 32


@cache
def address_of(function: str) -> int:
    """The address of a function of CPython's or NumPy's C interface."""
    if function not in _NUMPY_API:
        return ctypes.cast(getattr(ctypes.pythonapi, function), ctypes.c_void_p).value or 0
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)[_NUMPY_API[function]]


def data_address(array: np.ndarray) -> int:
    """`array.ctypes.data`, several times sooner."""
    return _word_at(id(array) + _DATA_OFFSET).value if is_supported() else array.ctypes.data


@cache
def is_supported() -> bool:
    """Is this a 64-bit, little-endian CPython with a GIL, and are NumPy's objects as described here?"""
    if sys.implementation.name != "cpython" or sys.byteorder != "little" or sys.maxsize < 2**32 or "t" in sys.abiflags:
        return False
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(address_of("PyArray_GetNDArrayCVersion"))() != _NUMPY_ABI:
        return False
    unaligned = np.frombuffer(bytes(9), ">f4", offset=1)
    specimens: list[np.ndarray] = [np.empty((2, 3, 5), np.int16), np.empty((3, 2)).T, unaligned]
    return all(map(_is_as_described, specimens))


@cache
def sort_function(dtype: np.dtype, is_indirect: bool, is_stable: bool) -> int:
    """The address of the function behind `np.sort` or `np.argsort`, or 0 if the dtype's table does not hold it."""
    if not is_supported() or dtype.isbuiltin != 1:
        return 0
    table = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)(address_of("_PyDataType_GetArrFuncs"))
    address = table(dtype)[(_ARGSORT if is_indirect else _SORT) + 2 * is_stable]
    if not address:
        return 0
    # Another algorithm would break this many ties differently.
    keys, positions = (np.arange(300) ** 2 % 11).astype(dtype), np.arange(300)
    expected = np.argsort(keys, stable=is_stable) if is_indirect else np.sort(keys)
    arguments = [keys.ctypes.data, *([positions.ctypes.data] if is_indirect else []), len(keys), None]
    ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))(address)(*arguments)
    return address if np.array_equal(positions if is_indirect else keys, expected) else 0


@cache
def type_offset() -> int | None:
    """Where every object has the address of its type."""
    return _offset((value, id(type(value)).to_bytes(8, "little")) for value in (object(), 0.5, np.empty(1)))


@cache
def number_offset(kind: type) -> int | None:
    """Where a `float`, a `complex` or a NumPy scalar has its bits."""
    return _offset((value, np.array(value).tobytes()) for value in map(kind, (0, 1, 101)))


def _offset(specimens: Iterable[tuple[Any, bytes]]) -> int | None:
    """The first word at which each of these objects holds its bytes."""
    images = [(ctypes.string_at(id(value), type(value).__basicsize__), field) for value, field in specimens]
    for offset in range(0, min(len(image) for image, _ in images), 8):
        if all(image.startswith(field, offset) for image, field in images):
            return offset
    return None


def _is_as_described(array: np.ndarray) -> bool:
    """The pointers are followed last, once the fields around them have been found in place."""
    fields, flags = ArrayFields.from_address(id(array)), array.flags
    bits = C_ORDER * flags.c_contiguous | F_ORDER * flags.f_contiguous
    bits |= ALIGNED * flags.aligned | WRITABLE * flags.writeable
    return (
        (fields.data, fields.ndim, fields.dtype) == (array.ctypes.data, array.ndim, id(array.dtype))
        and fields.flags & (C_ORDER | F_ORDER | ALIGNED | WRITABLE) == bits
        and DTypeFields.from_address(id(array.dtype)).code & DTYPE_CODE_MASK == dtype_code(array.dtype)
        and (*fields.shape[: array.ndim], *fields.strides[: array.ndim]) == array.shape + array.strides
    )
