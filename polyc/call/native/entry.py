"""The base of the objects that users call: a native entry where that can serve, and Python behind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from polyc.backend import target
from polyc.backend.dispatcher import Bytecode, Dispatcher
from polyc.call.arguments.signature import Binder
from polyc.call.executable import Executable
from polyc.call.native import fast_path
from polyc.driver.images import host_image
from polyc.driver.lock import compiling
from polyc.ir.external import c_api

#: Each program that refuses a call delays it by some tens of nanoseconds.
_MOST_PROGRAMS = 12


class Entry:
    """Subclasses make calls in `_call`, and tell `_expect` of each, so that the next one like it skips Python."""

    # As a slot, `__call__` belongs to the instance, and Python reaches the native code with no frame in between.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    def __init__(self) -> None:
        self._forget()

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _forget(self) -> None:
        """Send every call through Python again."""
        self.__call__ = self._call
        self._table: list[Any] = [self.__call__]
        #: The newest first, each with the number of its executable.
        self._programs: list[tuple[int, Bytecode]] = []
        self._misses: Counter[Any] = Counter()

    def _expect(self, executable: Executable, binder: Binder, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        kind = (id(executable), len(args), *kwargs)
        self._misses[kind] += 1
        # Some calls will never suit the dispatcher, so programs are written ever more seldom: at powers of two.
        if not c_api.is_supported() or self._misses[kind].bit_count() > 1:
            return
        program = fast_path.assemble(executable, binder, args, kwargs)
        if program is not None:
            others = [pair for pair in self._programs if pair[1][:2] != program[:2]]
            self._programs = [(executable.number, program), *others][:_MOST_PROGRAMS]
            # The oldest kernel that is right for a call takes it, here as in Python.
            self._table[1:] = [program for _, program in sorted(self._programs, key=itemgetter(0))]
            self.__call__ = _dispatcher().callable(self._table)


@cache
def _dispatcher() -> Dispatcher:
    with compiling():
        return Dispatcher(host_image("dispatcher", lambda: Dispatcher.compile(target.host())))
