"""Keys for the cache, which are the same in every process."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from importlib.util import find_spec
from typing import Any

from polyc.ir.node import Node
from polyc.source import Location
from polyc.version import VERSION


def digest(*parts: Any, locations: bool = True, without: str = "") -> str:
    """A hash of IR trees and of plain values with a faithful `repr`, with or without their places in the source.

    The field of nodes that is named `without` is skipped.
    """
    done: dict[int, str] = {}

    def text(value: Any) -> str:
        if type(value) is tuple:
            return f"({','.join(map(text, value))})"
        if not isinstance(value, Node):
            return repr(value) if locations or not isinstance(value, Location) else ""
        if id(value) not in done:  # shared nodes are hashed once, so a deep DAG stays cheap
            fields = ",".join([text(getattr(value, name)) for name in value.field_names if name != without])
            done[id(value)] = _hash(f"{type(value).__name__}({fields})")
        return done[id(value)]

    return _hash(text(parts))


@cache
def compiler_version() -> str:
    """Changes whenever polyc's source does, or the ISL or LLVM beneath it, with or without a new version number."""
    package = os.path.dirname(os.path.dirname(__file__))
    files = [os.path.join(home, name) for home, _, names in os.walk(package) for name in names if ".pyc" not in name]
    files += [spec.origin for spec in map(find_spec, ("islpy", "llvmlite")) if spec and spec.origin]
    return digest(VERSION, [(status.st_size, status.st_mtime_ns) for status in map(os.stat, sorted(files))])


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=20).hexdigest()
