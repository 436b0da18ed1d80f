"""Writing output files so that a failure leaves the earlier ones whole."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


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


def write_text(path: Path, text: str) -> None:
    with staged(path.parent) as folder:
        (folder / path.name).write_text(text, "utf-8")
