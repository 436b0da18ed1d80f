"""A store of bytes on disk: private to its user, safe among processes, and bounded.

It only ever saves time. An entry that is missing, damaged or out of reach reads as None, and a failed write is dropped.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from polyc.driver.settings import positive_integer

#: An entry is this line, the SHA-256 of its key and payload, and the payload.
_HEADER = b"polyc cache entry, version 1\n"
_SUFFIX = ".polyc"
_DEFAULT_MEGABYTES = 512


def read(key: str) -> bytes | None:
    with suppress(OSError):
        path = folder() / (key + _SUFFIX)
        entry = path.read_bytes()
        payload = entry[len(_HEADER) + hashlib.sha256().digest_size :]
        if entry == _entry(key, payload):
            with suppress(OSError):
                os.utime(path)  # the least recently used go first
            return payload
    return None


def write(key: str, payload: bytes) -> None:
    limit = (positive_integer("POLYC_CACHE_MEGABYTES") or _DEFAULT_MEGABYTES) << 20
    with suppress(OSError):
        home = folder()
        draft = home / f"draft-{os.urandom(8).hex()}{_SUFFIX}"
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_entry(key, payload))
            draft.replace(home / (key + _SUFFIX))
        finally:
            draft.unlink(missing_ok=True)
        _trim(home, limit)


def remembered(key: str, make: Callable[[], bytes]) -> bytes:
    """The entry, made and stored if it is missing."""
    payload = read(key)
    if payload is None:
        payload = make()
        write(key, payload)
    return payload


def folder() -> Path:
    """The cache's folder, created if need be. Raises OSError if there is none that only this user can write to.

    Entries are machine code, so in a folder that others can write to polyc uses a private one inside it.
    """
    shared_home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = Path(os.path.expanduser(os.environ.get("POLYC_CACHE_DIR") or f"{shared_home}/polyc"))
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_private(root.stat()):
        return root
    own = root / f"polyc-{os.geteuid()}"
    own.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(own.lstat()):
        raise PermissionError(f"others can write to {own}")
    return own


def _is_private(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o022


def _entry(key: str, payload: bytes) -> bytes:
    return _HEADER + hashlib.sha256(key.encode() + payload).digest() + payload


def _trim(home: Path, limit: int) -> None:
    entries = []
    for entry in os.scandir(home):
        with suppress(OSError):  # another process may be trimming too
            if entry.name.endswith(_SUFFIX):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    excess = sum(size for _, size, _ in entries) - limit
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        Path(path).unlink(missing_ok=True)
        excess -= size
