"""Pickling functions together with their source, which the front end needs in the receiving process."""

from __future__ import annotations

import io
import linecache
import pickle
import sys
from types import CodeType
from typing import Any

import cloudpickle


class _SourcePickler(cloudpickle.Pickler):
    """Closures, lambdas and functions of a script or a notebook go by value. This notes their source text."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            self.sources[obj.co_filename] = linecache.getlines(obj.co_filename)
        if isinstance(obj, WithSource):  # inside this pickle already, where functions may refer to one another
            return _itself, (obj.function,)
        return super().reducer_override(obj)


def _itself(value: Any) -> Any:
    return value


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    pickler = _SourcePickler(file)
    pickler.dump(value)
    return pickle.dumps((pickler.sources, file.getvalue()))


def loads(data: bytes) -> Any:
    sources, value = pickle.loads(data)
    for name, lines in sources.items():
        if lines and not linecache.getlines(name):
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)  # without a time, it is never evicted
    return pickle.loads(value)


class WithSource:
    """Unpickles as the function that it holds."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return loads, (dumps(self.function),)


def is_importable(value: Any) -> bool:
    """Will its module and qualified name lead another process to it?"""
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    if module is None or getattr(module, "__spec__", None) is None:
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value
