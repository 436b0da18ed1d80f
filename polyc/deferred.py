"""Modules that load on first use, so that a program pays only for what it needs.

This is the one way to put an import off. Call `deferred` at the top of a module with the name written out, so that
`tests/test_layers.py` counts it as an import. To keep the types, put the plain import under `if TYPE_CHECKING:` and
the call under `else:`.
"""

from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred:
    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(load(self), attribute)


def deferred(name: str) -> Any:
    """A stand-in for a module, which imports it when one of its attributes is read."""
    return _Deferred(name)


def load(module: _Deferred) -> ModuleType:
    """The module itself."""
    return import_module(module._module_name)
