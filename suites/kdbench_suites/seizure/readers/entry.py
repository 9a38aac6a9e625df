"""What a reader says of one recording."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    # The file need not exist: its seizures still count.
    path: Path
    case: str
    # Each one's onset and end, in seconds from the start of the recording.
    seizures: tuple[tuple[float, float], ...] = ()
    # In seconds since 1970, where a table gives it. Otherwise the file's header does.
    start: float | None = None
    # The source lists a case's recordings in time order, which locates one that cannot be read.
    in_order: bool = False
    # Why nobody can say when its seizures are, if so.
    doubt: str = ""
    # Why the whole case has to be left out, if so.
    fatal: str = ""
    # Cases of one name are different people if they are of different studies.
    study: str = ""
