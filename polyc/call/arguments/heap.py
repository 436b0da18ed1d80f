"""The heap of one call, as its caller sees it. The runtime's side is in heap.ll."""

from __future__ import annotations

import ctypes
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from polyc.backend import loader
from polyc.backend.externals import array_at
from polyc.frontend.forms import HEAP_WORDS
from polyc.ir.heap import HANDLE_BYTES

_PINNED = HEAP_WORDS - 1


@cache
def _runtime() -> SimpleNamespace:
    pointer, integer = ctypes.c_void_p, ctypes.c_int64
    types: dict[str, Any] = {
        "resize": (integer, pointer, *[integer] * 4),
        "bytes": (integer, pointer, integer),
        "forget": (integer, pointer, integer, pointer),
        "release": (None, pointer),
    }
    functions = {name: ctypes.PYFUNCTYPE(*x)(loader.runtime_address(f"polyc_heap_{name}")) for name, x in types.items()}
    return SimpleNamespace(free=ctypes.PYFUNCTYPE(None, pointer)(("free", ctypes.CDLL(None))), **functions)


def view_block(handle: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """The start of a block, valid until its heap is released."""
    return array_at(handle * HANDLE_BYTES, shape, dtype)


class Heap:
    """Its blocks are freed by `release`, or at the latest when it is dropped."""

    def __init__(self) -> None:
        self._runtime = _runtime()
        self.state = np.zeros(HEAP_WORDS, np.int64)
        self._address = self.state.ctypes.data
        self._adopted: dict[int, np.ndarray] = {}

    def store(self, array: np.ndarray, holds_handles: bool) -> int:
        """The handle of a new block with a copy of a contiguous array."""
        handle = self._runtime.resize(self._address, 0, array.size, array.itemsize, holds_handles)
        if not handle:
            raise MemoryError("cannot allocate the copy of a container")
        ctypes.memmove(handle * HANDLE_BYTES, array.tobytes(), array.nbytes)
        return handle

    def pin(self, handles: list[int]) -> None:
        """Keep these blocks from being collected."""
        self.state[_PINNED] = self.store(np.array(handles, np.int64), holds_handles=True)

    def bytes_of(self, handle: int) -> int:
        return self._runtime.bytes(self._address, handle)

    def adopt(self, handle: int) -> np.ndarray:
        """A block as an array of bytes, which owns it from now on."""
        if handle not in self._adopted:
            block = _Block(self._runtime.free)
            size = self._runtime.forget(self._address, handle, ctypes.byref(block.address))
            block.__array_interface__ = dict(version=3, data=(block.address.value, False), shape=(size,), typestr="u1")
            self._adopted[handle] = np.asarray(block)
        return self._adopted[handle]

    def release(self) -> None:
        self._runtime.release(self._address)
        self._adopted.clear()

    def __del__(self) -> None:
        if hasattr(self, "_adopted"):
            self.release()


class _Block:
    """The runtime stores `address` as it gives up the block, so no interrupt can come in between."""

    __array_interface__: dict[str, Any]

    def __init__(self, free: Any) -> None:
        self._free, self.address = free, ctypes.c_void_p()

    def __del__(self) -> None:
        self._free(self.address)
