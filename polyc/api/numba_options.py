"""The options of Numba's decorators."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from polyc.errors import UnsupportedError

#: polyc does what any value of these asks, or they permit what it never needs. `locals` would change Python's types.
_ALWAYS_MET = ("nopython", "nogil", "boundscheck", "inline", "forceinline", "looplift", "locals", "identity")

#: The values that can be honoured, and why the others cannot.
_LIMITED: dict[str, tuple[tuple[Any, ...], str]] = {
    "error_model": (("numpy",), "a float division by zero gives infinity or NaN, as with error_model='numpy'"),
    "forceobj": ((False,), "polyc never runs the interpreter; leave the function undecorated"),
    "debug": ((False, None), "polyc writes no debug information; read kernel.stages instead"),
    "target": (("cpu", "parallel"), "polyc compiles for the CPU"),
    "pipeline_class": ((None,), "Numba's passes do not run here"),
}

_FLAGS = {"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"}

#: What `fastmath=True` makes use of.
_FAST = {"arcp", "contract", "reassoc"}


def check_options(decorator: str, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in _ALWAYS_MET and name not in _LIMITED:
            raise TypeError(f"{decorator}() has no option {name!r}")
        if name in _LIMITED and value not in _LIMITED[name][0]:
            raise UnsupportedError(f"{name}={value!r} is not supported: {_LIMITED[name][1]}")


def is_fast(fastmath: bool | Collection[str]) -> bool:
    """LLVM's flags are permissions. A set that lacks some of those that the fast mode needs gets the default mode."""
    if not isinstance(fastmath, Collection):
        return fastmath
    if unknown := set(fastmath) - _FLAGS:
        raise ValueError(f"fastmath has no flag {min(unknown)!r}")
    flags = {flag for flag in fastmath if not isinstance(fastmath, Mapping) or fastmath[flag]}
    return "fast" in flags or flags >= _FAST
