"""What the tuner found, kept by source, sizes, CPU and threads. Each record is a JSON file in the cache's folder.

Unlike machine code, records outlive a change of polyc and are never evicted. One that cannot be read is ignored, and
the steps of any other are checked again before they are used. POLYC_TUNING_RECORDS=0 ignores them all.

A record is named after `Function.identity`. One that the first release wrote is named after the loop IR, and holds
neither the source nor the sizes. When a function has that very IR, the record gets it as its "owner". Until then it is
*unclaimed*, and may be for any function of its name.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from polyc.driver import cache
from polyc.driver.fingerprint import digest
from polyc.hardware import Machine
from polyc.ir import FloatMode, Function

_HEADER = {"format": "polyc-tuning", "version": 1}
_PREFIX = "source-"

#: How a name made from the IR spells the floating-point mode.
_MODES: dict[FloatMode, Any] = {FloatMode.STRICT: True, FloatMode.DEFAULT: False, FloatMode.FAST: "fastmath"}


class Unclaimed(NamedTuple):
    """A schedule as JSON, and the time that it took."""

    schedule: str
    seconds: float


def read(function: Function, machine: Machine) -> str | None:
    """The schedule that is known to be recorded for this function, as JSON."""
    if not _is_enabled():
        return None
    own = path(function, machine)
    record = _load(own)
    if record is None and (namesakes := _namesakes(function, machine)):
        by_ir = _path_by_ir(function, machine, function.mode)
        record = namesakes.get(by_ir) or next((r for r in namesakes.values() if r.get("owner") == own.stem), None)
        if record is not None and "owner" not in record:
            with suppress(OSError):
                _store(by_ir, {**record, "owner": own.stem})
    return None if record is None else json.dumps(record["schedule"])


def unclaimed(function: Function, machine: Machine) -> tuple[Unclaimed, ...]:
    """The records that may be this function's, from when it was translated in another way."""
    if not _is_enabled() or not (namesakes := _namesakes(function, machine)):
        return ()
    exact = {_path_by_ir(function, machine, mode) for mode in FloatMode}
    return tuple(
        Unclaimed(json.dumps(record["schedule"]), seconds)
        for file, record in namesakes.items()
        if file not in exact and "owner" not in record
        if isinstance(seconds := record.get("seconds"), int | float) and 0 < seconds < inf
    )


def write(function: Function, machine: Machine, schedule: str, seconds: float) -> None:
    """Raises OSError if the record cannot be kept."""
    about = {**_about(function, machine), "seconds": seconds}
    _store(path(function, machine), {**_HEADER, **about, "schedule": json.loads(schedule)})


def path(function: Function, machine: Machine) -> Path:
    """Moving a function, in its file or to another, does not lose its record. IR built by hand is its own source."""
    source = function.identity or function
    key = digest(function.name, source, function.mode.name, machine.name, machine.cpu, machine.cores, locations=False)
    return _folder() / f"{_PREFIX}{key}.json"


def _path_by_ir(function: Function, machine: Machine, mode: FloatMode) -> Path:
    keyed = replace(function, mode=_MODES[mode])
    key = digest(keyed, machine.name, machine.cpu, machine.cores, locations=False, without="identity")
    return _folder() / f"{key}.json"


def _namesakes(function: Function, machine: Machine) -> dict[Path, dict[str, Any]]:
    """The records named after IR that are for a function of this name, on this machine."""
    try:
        files = [_folder() / name for name in sorted(os.listdir(_folder())) if not name.startswith(_PREFIX)]
    except OSError:
        return {}
    about = _about(function, machine).items()
    records = {file: _load(file) for file in files if file.suffix == ".json"}
    return {file: record for file, record in records.items() if record and record.items() >= about}


def _about(function: Function, machine: Machine) -> dict[str, Any]:
    return {"program": function.name, "cpu": machine.cpu, "threads": machine.cores}


def _load(file: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, RecursionError):
        record = _parsed(file.read_bytes())
        if isinstance(record, dict) and record.items() >= _HEADER.items() and "schedule" in record:
            return record
    return None


_parsed = lru_cache(maxsize=4096)(json.loads)


def _store(file: Path, record: dict[str, Any]) -> None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    draft = file.with_suffix(f".{os.urandom(8).hex()}")
    try:
        draft.write_text(json.dumps(record, indent=1) + "\n")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _is_enabled() -> bool:
    with suppress(OSError):
        return os.environ.get("POLYC_TUNING_RECORDS", "").strip() != "0" and _folder().is_dir()
    return False


def _folder() -> Path:
    return cache.folder() / "tuning"
