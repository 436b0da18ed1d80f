"""Places in the user's source."""

from dataclasses import dataclass
from os.path import basename


@dataclass(frozen=True, slots=True)
class Location:
    """A line of a file, with its text. A graph node has line 0, and its name as the text."""

    file: str = ""
    line: int = 0
    text: str = ""

    def __str__(self) -> str:
        return f"{basename(self.file)}, line {self.line}" if self.line else self.text or "generated code"


NOWHERE = Location()
