"""Writing output files so that no input is lost, and a failure leaves the earlier ones whole."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from polyc.errors import PolycError


def protect(inputs: Iterable[str | Path], outputs: Iterable[str | Path]) -> None:
    """Raise if an output is one of the inputs, however the two are spelled or linked."""
    existing = {identity: output for output in outputs if (identity := _identity(output))}
    if not existing:
        return
    for path in inputs:
        if (identity := _identity(path)) and identity in existing:
            raise PolycError(f"writing {existing[identity]} would replace the input {path}; choose another output")


def _identity(path: str | Path) -> tuple[int, int] | None:
    """What tells a regular file from all others. `new/../file` counts, since its folder would be made."""
    try:
        status = os.stat(os.path.realpath(path))
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def staged(directory: Path) -> Iterator[Path]:
    """An empty folder. If all goes well, each file in it then replaces its namesake in `directory`, in one step."""
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".polyc-", dir=directory) as folder:
        yield Path(folder)
        drafts = sorted(Path(folder).iterdir())
        for draft in drafts:
            if (directory / draft.name).is_dir():
                raise IsADirectoryError(21, "Is a directory", str(directory / draft.name))
        for draft in drafts:
            draft.replace(directory / draft.name)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Where to write a file that the user has named. Links are followed, and a device or a pipe is written directly."""
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    with staged(path.parent) as folder:
        yield folder / path.name
