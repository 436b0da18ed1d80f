"""Random generators at run time: how a kernel is given one, locks it, and finds its state.

Compiled code draws from the generator's own memory, through NumPy's `bitgen_t`. So the generator is always in the state
that plain Python would have left it in, however the kernel ends.
"""

from __future__ import annotations

import ctypes
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import Any, ClassVar

import numpy as np

from polyc.errors import UnsupportedError

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, random.Random)

#: The 32-bit words of a Mersenne twister.
_WORDS = 624

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Shared(Enum):
    """The generators behind the functions of two modules. By these names, a pickled kernel uses its new process's."""

    NUMPY = "np.random"
    STANDARD = "random"

    @property
    def generator(self) -> Any:
        return (np.random if self is Shared.NUMPY else random).random.__self__


def capsule_pointer(capsule: Any, name: bytes) -> int:
    return _capsule_pointer(capsule, name)


def object_at(address: int) -> Any:
    """The object with this `id`, which someone else keeps alive."""
    return ctypes.cast(address, ctypes.py_object).value


class _Spare(ctypes.Structure):
    """The second of a pair of normal numbers, as a `RandomState` keeps it."""

    _fields_ = (("is_set", ctypes.c_int32), ("value", ctypes.c_double))


class Session:
    """A generator of NumPy's while a kernel runs. `bits` is the address of its `bitgen_t`, `spare` of its `_Spare`."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        is_legacy = isinstance(generator, np.random.RandomState)
        source = generator._bit_generator if is_legacy else generator.bit_generator
        self.lock = source.lock
        self.bits = capsule_pointer(source.capsule, b"BitGenerator")
        self.spare = id(generator) + _spare_offset() if is_legacy else 0

    def call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        """One of the generator's own methods, which takes the lock itself."""
        method: Any = np.random.seed if name == "seed" and self.generator is Shared.NUMPY.generator else None
        if name == "seed" and isinstance(self.generator, np.random.Generator):
            method = self._seed
        self.lock.release()
        try:
            return (method or getattr(self.generator, name))(*args, **keywords)
        finally:
            self.lock.acquire()

    def _seed(self, seed: Any = None) -> None:
        self.generator.bit_generator.state = np.random.PCG64(seed).state


class _Twister:
    """NumPy's Mersenne twister, whose state is `_WORDS` words and then a position."""

    def __init__(self) -> None:
        self._source = np.random.MT19937(0)
        self.bits = capsule_pointer(self._source.capsule, b"BitGenerator")
        self.state = (ctypes.c_uint32 * (_WORDS + 1)).from_address(self._source.ctypes.state_address)


class StandardSession:
    """A `random.Random` has no C interface, so a kernel draws from a copy of its state, and puts that back."""

    lock = threading.RLock()
    #: Seeding a new copy would take longer than all else in a short call.
    _idle: ClassVar[list[_Twister]] = []

    def __init__(self, generator: random.Random) -> None:
        self.generator = generator
        self._twister, self._spare = self._new_twister(), _Spare()
        self._words = id(generator) + _words_offset()
        self._position = ctypes.c_int32.from_address(self._words - 4)
        self.bits = self._twister.bits
        self.spare = ctypes.addressof(self._spare)

    def _new_twister(self) -> _Twister:
        try:
            return self._idle.pop()
        except IndexError:
            return _Twister()

    def __del__(self) -> None:
        self._idle.append(self._twister)

    def __enter__(self) -> None:
        state, spare = self._twister.state, self.generator.gauss_next  # type: ignore[attr-defined]
        ctypes.memmove(state, self._words, 4 * _WORDS)
        state[_WORDS] = self._position.value
        self._spare.is_set, self._spare.value = spare is not None, spare or 0.0

    def __exit__(self, *_: object) -> None:
        ctypes.memmove(self._words, self._twister.state, 4 * _WORDS)
        self._position.value = self._twister.state[_WORDS]
        self.generator.gauss_next = self._spare.value if self._spare.is_set else None  # type: ignore[attr-defined]

    def call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        self.__exit__()
        try:
            return getattr(self.generator, name)(*args, **keywords)
        finally:
            self.__enter__()


@dataclass(frozen=True)
class Opening:
    """The routine that starts a kernel which draws. A source is a generator, a class to make one of, or None.

    None stands for an argument, whose `id` the routine takes. It yields three addresses for each source: of its
    session, its `bits` and its `spare`. Locks are taken in the order of their addresses, so that two kernels cannot
    wait for each other.
    """

    sources: tuple[Any, ...]

    def __call__(self, *addresses: int) -> Iterator[list[tuple[int, int, int]]]:
        arguments = map(object_at, addresses)
        generators = [next(arguments) if source is None else _resolved(source) for source in self.sources]
        sessions = {id(x): StandardSession(x) if isinstance(x, random.Random) else Session(x) for x in generators}
        locks = {id(session.lock): session.lock for session in sessions.values()}
        wanted = [locks[key] for key in sorted(locks)] + [x for x in sessions.values() if type(x) is StandardSession]
        entered = []
        try:  # An ExitStack would take as long as all the rest.
            for each in wanted:
                each.__enter__()
                entered.append(each)
            yield [(id(x), x.bits, x.spare) for x in (sessions[id(generator)] for generator in generators)]
        finally:
            for each in reversed(entered):
                each.__exit__(None, None, None)

    @property
    def generators(self) -> list[Any]:
        """Those that outlast the kernel."""
        return [_resolved(source) for source in self.sources if source is not None and not isinstance(source, type)]


def _resolved(source: Any) -> Any:
    if isinstance(source, type):
        return np.random.default_rng(0) if source is np.random.Generator else source(0)
    return source.generator if isinstance(source, Shared) else source


@contextmanager
def rewinding(generators: Sequence[Any]) -> Iterator[None]:
    """Put the generators back as they are now."""
    with ExitStack() as stack:
        for generator in generators:
            if isinstance(generator, random.Random):
                stack.callback(generator.setstate, generator.getstate())
            elif isinstance(generator, np.random.RandomState):
                stack.callback(generator.set_state, generator.get_state(legacy=False))
            else:
                stack.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
        yield


@cache
def _spare_offset() -> int:
    """Where a `RandomState` keeps its spare. NumPy does not say, so one is given a value, and searched for that."""
    specimen, spare = np.random.RandomState(0), _Spare(1, 0.123456789)
    specimen.set_state({**specimen.get_state(legacy=False), "has_gauss": spare.is_set, "gauss": spare.value})
    offset = ctypes.string_at(id(specimen), type(specimen).__basicsize__).find(bytes(spare))
    if offset < 0:
        raise UnsupportedError("this NumPy lays out a RandomState in a way that polyc does not know; use a Generator")
    return offset


@cache
def _words_offset() -> int:
    """Where a `random.Random` keeps its words, which follow its position. It is found as `_spare_offset` is."""
    specimen = random.Random(0)
    specimen.random()
    *words, position = specimen.getstate()[1]
    state = np.array([position, *words], np.uint32).tobytes()
    offset = ctypes.string_at(id(specimen), type(specimen).__basicsize__).find(state)
    if offset < 0:
        raise UnsupportedError("this Python lays out a Random in a way that polyc does not know; use np.random")
    return offset + 4
