"""What the command line asks of a suite."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

PEERS = ("gcc", "polly", "numba", "prange", "library")


class UsageError(Exception):
    """The command line names something that does not exist."""


@dataclass(frozen=True)
class Options:
    threads: int
    #: Names or shell patterns; none means every row.
    names: tuple[str, ...] = ()
    size: str = "LARGE"
    peers: tuple[str, ...] = PEERS
    #: Seconds that one run of a peer may take.
    limit: float = 6.0
    #: Compile and fill the caches, but time nothing.
    build_only: bool = False

    def select(self, available: Iterable[str]) -> list[str]:
        """Those of a suite's rows that were asked for, in the suite's order."""
        rows = list(available)
        for pattern in self.names:
            if not any(fnmatchcase(row, pattern) for row in rows):
                raise UsageError(f"nothing matches {pattern!r}; choose from {', '.join(rows)}")
        return [row for row in rows if not self.names or any(fnmatchcase(row, pattern) for pattern in self.names)]
