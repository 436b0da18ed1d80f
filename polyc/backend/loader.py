"""Loading object code into this process, and calling it."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from polyc.backend.codegen import ENTRY, ObjectCode, compile_text
from polyc.backend.externals import Imports
from polyc.backend.module import STATUS_BITS
from polyc.backend.runtime import PYTHON_EXPORTS, python_runtime_text
from polyc.backend.target import host, target_machine
from polyc.errors import InternalError
from polyc.ir import Buffer, Fault, Status, Var
from polyc.ir.faults import exception_for
from polyc.ir.heap import HeapBuffer

_library_numbers = count()
_startup = threading.Lock()
_started: list[_Runtime] = []


class Library:
    """Loaded code, which is unloaded when this object is dropped. `library[name]` is the address of an export."""

    def __init__(self, tracker: llvm.ResourceTracker) -> None:
        self._tracker = tracker

    def __getitem__(self, name: str) -> int:
        return self._tracker[name]


class Native:
    """A loaded kernel. Keep it for as long as `entry` may be called."""

    def __init__(self, code: ObjectCode) -> None:
        self._imports = Imports(code.externals)
        self._library = link(code.image, [ENTRY], self._imports.addresses)
        self._trim = _runtime().trim
        self.entry = self._library[ENTRY]
        self.faults = code.faults
        self._params = code.params

    def run(self, args: Sequence[Any], threads: int = 1) -> None:
        """Call the kernel with an array or a number for each parameter. Nothing about them is checked."""
        slots = pack_slots(self._params, args)
        raise_for(call(self.entry, slots.ctypes.data, threads), self.faults)

    def __del__(self) -> None:
        if hasattr(self, "_trim"):
            self._trim()


def load(code: ObjectCode) -> Native:
    return Native(code)


def link(image: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None) -> Library:
    """Load an object file, which may use the runtime, the C library, Python's C interface and `imports`."""
    runtime = _runtime()
    return _link(runtime.engine, image, exports, {**runtime.addresses, **(imports or {})})


def runtime_image() -> bytes:
    return compile_text([python_runtime_text(host())], host(), PYTHON_EXPORTS, optimize=False)


def start(image: Callable[[], bytes]) -> None:
    """Load the runtime from a stored `runtime_image`, unless it is loaded already. Otherwise first use compiles it."""
    _runtime(image)


def runtime_address(name: str) -> int:
    return _runtime().addresses[name]


def call(entry: int, slots: int, threads: int) -> int:
    """Run an entry without the GIL, and return its result. An exception from a signal handler passes through."""
    return _runtime().call(entry, slots, threads, 0)


def pack_slots(params: Sequence[Buffer | Var], args: Sequence[Any]) -> np.ndarray:
    """The slots for these arguments. The caller keeps the arrays alive."""
    slots = np.zeros(len(params), np.uint64)
    for position, (param, arg) in enumerate(zip(params, args, strict=True)):
        if isinstance(param, HeapBuffer):  # Its handles count from address 0.
            continue
        if isinstance(param, Buffer):
            slots[position] = arg.ctypes.data
        else:
            slots[position : position + 1].view(param.dtype.numpy)[0] = param.dtype.normalize(arg)
    return slots


def raise_for(result: int, faults: Sequence[Fault]) -> None:
    """Raise the exception that a kernel's result stands for, if any."""
    number, code = divmod(result, 1 << STATUS_BITS)
    if code != Status.OK:
        raise exception_for(faults[number - 1] if number else Status(code))


class _Runtime:
    """The JIT engine, and the one copy of the runtime that all kernels of the process share."""

    def __init__(self, image: bytes) -> None:
        self.engine = llvm.create_lljit_compiler(target_machine(host(), 0), use_jit_link=True, suppress_errors=True)
        library = _link(self.engine, image, PYTHON_EXPORTS, {})
        self.addresses = {name: library[name] for name in PYTHON_EXPORTS}
        # Worker threads run this code until the process ends, so it must outlive even the interpreter's shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self.engine, library)))
        library._tracker.detach()
        pointer, integer = ctypes.c_void_p, ctypes.c_int32
        self.call = ctypes.PYFUNCTYPE(integer, pointer, pointer, integer, integer)(library["polyc_call"])
        self.trim = ctypes.PYFUNCTYPE(None)(library["polyc_trim"])
        self._start = ctypes.PYFUNCTYPE(None, ctypes.c_ulong)(library["polyc_start"])
        self._restart()
        os.register_at_fork(after_in_child=self._restart)

    def _restart(self) -> None:
        self._start(threading.main_thread().ident)


def _runtime(image: Callable[[], bytes] = runtime_image) -> _Runtime:
    if not _started:  # Only the first use takes the lock, so a fork hardly ever finds it held.
        with _startup:
            if not _started:
                _started.append(_Runtime(image()))
    return _started[0]


def _link(engine: llvm.LLJIT, image: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> Library:
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    try:
        return Library(builder.link(engine, f"library{next(_library_numbers)}"))
    except RuntimeError as error:
        raise InternalError(f"cannot load compiled code: {error}") from None
