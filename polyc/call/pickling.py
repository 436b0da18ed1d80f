"""Pickling functions together with their source, which the front end needs in the receiving process."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
import sys
from types import CodeType
from typing import Any

import cloudpickle

from polyc.frontend.python.source import lookup


class _SourcePickler(cloudpickle.Pickler):
    """Closures, lambdas and functions of a script or a notebook go by value, and here their source goes with them."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            lines = linecache.getlines(obj.co_filename)
            is_source = lookup.definition_in("".join(lines), obj) is not None
            return _code_with_source, (marshal.dumps(obj), lines, is_source)
        if isinstance(obj, WithSource):  # inside this pickle already, where functions may refer to one another
            return _itself, (obj.function,)
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    """A pickle that `pickle.loads` reads."""
    file = io.BytesIO()
    _SourcePickler(file).dump(value)
    return file.getvalue()


class WithSource:
    """Unpickles as the function that it holds."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (dumps(self.function),)


def is_importable(value: Any) -> bool:
    """Will its module and qualified name lead another process to it?"""
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    if module is None or getattr(module, "__spec__", None) is None:
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _itself(value: Any) -> Any:
    return value


def _code_with_source(marshalled: bytes, lines: list[str], is_source: bool) -> CodeType:
    code = marshal.loads(marshalled)
    name = code.co_filename
    while lines and linecache.getlines(name) not in ([], lines):  # this process has other text under that name
        name += "'"
    if lines and not linecache.getlines(name):
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)  # without a time, it is never evicted
    code = _in_file(code, name)
    if is_source:  # another patch release of Python may compile it to other instructions
        lookup.vouch("".join(lines), code)
    return code


def _in_file(code: CodeType, name: str) -> CodeType:
    constants = tuple(_in_file(item, name) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=name, co_consts=constants)
