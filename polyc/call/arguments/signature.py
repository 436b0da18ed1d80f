"""From positional and keyword arguments to one value for each parameter."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from polyc.frontend.interface import LENGTH, Lookup

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Binder:
    """The signature of a Python function as it now stands, or plain parameters with these names."""

    def __init__(self, title: str, names: Sequence[str] = (), function: FunctionType | None = None) -> None:
        self._title = title
        self._function = function
        self._signature = function and inspect.signature(function, follow_wrapped=False)
        parameters = self._signature.parameters if self._signature else {}
        self.names = tuple(parameters if self._signature else names)
        self._is_plain = all(parameter.kind in _POSITIONAL for parameter in parameters.values())
        self._lookups: list[Lookup] = []
        if function is not None:
            self._lookups += [
                Lookup(function, key, getattr(function, key), True) for key in ("__defaults__", "__kwdefaults__")
            ]
            if (defaults := function.__kwdefaults__) is not None:
                self._lookups += [Lookup(defaults, *item) for item in ((LENGTH, len(defaults)), *defaults.items())]
        self._code = function and function.__code__

    def refreshed(self) -> Binder:
        """This binder, or a new one if the function's code or defaults have been replaced."""
        function = self._function
        if function is None or (function.__code__ is self._code and all(x.current() is x.value for x in self._lookups)):
            return self
        return Binder(self._title, function=function)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if self._is_plain and not kwargs and len(args) == len(self.names):
            return tuple(args)
        if self._signature is None:
            if len(args) > len(self.names) or set(kwargs) != set(self.names[len(args) :]):
                raise TypeError(f"{self._title}() takes the {len(self.names)} arguments ({', '.join(self.names)})")
            return (*args, *(kwargs[name] for name in self.names[len(args) :]))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._title}() {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def unbind(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Arguments that bind to these values."""
        if self._signature is None:
            return tuple(values), {}
        bound = inspect.BoundArguments(self._signature, dict(zip(self.names, values)))
        return bound.args, bound.kwargs

    def default_lookups(self, passed: int) -> list[Lookup]:
        """What the binding of so many arguments depends on."""
        return [] if self._is_plain and passed == len(self.names) else self._lookups
