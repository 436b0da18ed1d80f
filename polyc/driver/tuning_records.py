"""What the tuner found, kept by program, sizes, CPU and threads. Each record is a JSON file in the cache's folder.

Unlike machine code, records outlive a change of polyc and are never evicted. One that cannot be read is ignored, and
the steps of any other are checked again before they are used. POLYC_TUNING_RECORDS=0 ignores them all.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyc.driver import cache
from polyc.driver.fingerprint import digest
from polyc.hardware import Machine
from polyc.ir import FloatMode, Function

_HEADER = {"format": "polyc-tuning", "version": 1}

#: How a record's key spells the floating-point mode. The key names a stored file, so it is part of the format.
_MODES: dict[FloatMode, Any] = {FloatMode.STRICT: True, FloatMode.DEFAULT: False, FloatMode.FAST: "fastmath"}


def read(function: Function, machine: Machine) -> str | None:
    """The recorded schedule, as JSON."""
    with suppress(OSError, ValueError, RecursionError):
        if os.environ.get("POLYC_TUNING_RECORDS", "").strip() != "0" and _folder().is_dir():
            record = json.loads(path(function, machine).read_bytes())
            if isinstance(record, dict) and record.items() >= _HEADER.items() and "schedule" in record:
                return json.dumps(record["schedule"])
    return None


def write(function: Function, machine: Machine, schedule: str, seconds: float) -> None:
    """Raises OSError if the record cannot be kept."""
    about = {"program": function.name, "cpu": machine.cpu, "threads": machine.cores, "seconds": seconds}
    target = path(function, machine)
    target.parent.mkdir(mode=0o700, exist_ok=True)
    draft = target.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_text(json.dumps({**_HEADER, **about, "schedule": json.loads(schedule)}, indent=1) + "\n")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def path(function: Function, machine: Machine) -> Path:
    """Moving a function, in its file or to another, does not lose its record."""
    keyed = replace(function, mode=_MODES[function.mode])
    key = digest(keyed, machine.name, machine.cpu, machine.cores, locations=False)
    return _folder() / f"{key}.json"


def _folder() -> Path:
    return cache.folder() / "tuning"
