"""What a reader says of one scan."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    path: Path
    # Empty where the source does not say.
    subject: str = ""
    site: str = ""
    fold: str = ""
    age: float | None = None
    # Why the scan has to be left out, if the reader knows of a reason.
    problem: str = ""
